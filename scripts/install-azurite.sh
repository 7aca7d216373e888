#!/usr/bin/env bash
# Puts azurite-blob, Microsoft's emulator of Azure Blob Storage, in TOOLS/bin, unless it is on PATH.
set -uo pipefail
tools=$1
command -v azurite-blob >/dev/null && exit 0
[ -x "$tools/bin/azurite-blob" ] && exit 0
# Later releases need Node.js 22.
if command -v npm >/dev/null && mkdir -p "$tools/bin" "$tools/azurite" && tools=$(cd "$tools" && pwd) &&
  npm install --prefix "$tools/azurite" --ignore-scripts --no-audit --no-fund --no-update-notifier \
    --no-package-lock --loglevel=error azurite@3.35.0 >&2; then
  ln -sf "$tools/azurite/node_modules/.bin/azurite-blob" "$tools/bin/azurite-blob" && exit 0
fi
echo "The Azure tests will be skipped: they need azurite-blob on PATH. Install Node.js and npm, and run this again." >&2
# CI must never pass by skipping them.
[ -z "${CI:-}" ]
