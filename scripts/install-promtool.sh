#!/usr/bin/env bash
# Puts promtool in TOOLS/bin, unless it is on PATH already. Without it the alerts' tests skip.
set -uo pipefail
tools=$1
command -v promtool >/dev/null && exit 0
[ -x "$tools/bin/promtool" ] && exit 0
source "$(dirname "$0")/debian.sh"
# Debian 13 moved it to a package of its own.
for package in prometheus promtool; do
  if unpack_debian "$tools/prometheus" "$package" && [ -x "$tools/prometheus/usr/bin/promtool" ]; then
    mkdir -p "$tools/bin"
    ln -sf "$tools/prometheus/usr/bin/promtool" "$tools/bin/promtool"
    exit 0
  fi
done
echo "The alerts' tests will be skipped: they need promtool on PATH (brew install prometheus)." >&2
# CI must never pass by skipping them.
[ -z "${CI:-}" ]
