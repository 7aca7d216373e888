#!/usr/bin/env bash
# Puts the npm packages that the tests' Node programs use in TOOLS/node/node_modules.
set -uo pipefail
folder=$1/node
packages=(
  openai@6.49.0
)
[ "$(cat "$folder/installed" 2>/dev/null)" = "${packages[*]}" ] && exit 0
if command -v npm >/dev/null && mkdir -p "$folder" &&
  npm install --prefix "$folder" --ignore-scripts --no-audit --no-fund --no-update-notifier \
    --no-package-lock --save-exact --loglevel=error "${packages[@]}" >&2; then
  echo "${packages[*]}" >"$folder/installed" && exit 0
fi
echo "The tests of Node programs will be skipped. Install Node.js and npm, and run this again." >&2
# CI must never pass by skipping them.
[ -z "${CI:-}" ]
