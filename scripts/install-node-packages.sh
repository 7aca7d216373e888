#!/usr/bin/env bash
# Puts the npm packages that the tests' Node programs use in TOOLS/node/node_modules.
set -uo pipefail
folder=$1/node
packages=(
  @ai-sdk/openai@3.0.141
  @ai-sdk/otel@1.0.185
  @opentelemetry/api@1.9.1
  @opentelemetry/exporter-trace-otlp-http@0.223.3
  @opentelemetry/instrumentation-http@0.223.3
  @opentelemetry/sdk-trace-node@2.12.2
  ai@7.0.185
  openai@6.49.0
  zod@4.6.7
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
