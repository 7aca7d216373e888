#!/usr/bin/env bash
# Puts helm in TOOLS/bin, unless it is on PATH already. Without it the chart's tests skip.
set -uo pipefail
tools=$1
command -v helm >/dev/null && exit 0
[ -x "$tools/bin/helm" ] && exit 0
source "$(dirname "$0")/conda.sh"
link_from_conda "$tools" kubernetes-helm helm && exit 0
echo "The chart's tests will be skipped: they need helm on PATH. Install micromamba and run this again, or install Helm yourself (brew install helm)." >&2
# CI must never pass by skipping them.
[ -z "${CI:-}" ]
