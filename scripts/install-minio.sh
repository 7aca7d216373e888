#!/usr/bin/env bash
# Puts minio in TOOLS/bin, unless it is on PATH already. It is AGPL: the tests run it, we never ship it.
set -uo pipefail
tools=$1
command -v minio >/dev/null && exit 0
[ -x "$tools/bin/minio" ] && exit 0
source "$(dirname "$0")/conda.sh"
link_from_conda "$tools" minio-server minio && exit 0
echo "The bucket tests will be skipped: they need minio on PATH. Install micromamba and run this again, or install MinIO yourself (brew install minio)." >&2
# CI must never pass by skipping them.
[ -z "${CI:-}" ]
