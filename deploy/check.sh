#!/usr/bin/env bash
# Checks the deployment without a kubelet, through `make deploy-check`. check/pods needs a cluster.
#   deploy/check.sh [manifests] [image] [processes]     (all three by default)
# Programs that are not on PATH come from conda-forge, into $TOOLS. See docs/testing.md.
set -euo pipefail
cd "$(dirname "$0")/.."
export TOOLS=${TOOLS:-$PWD/.tools}
export PATH=$TOOLS/bin:$PATH
source scripts/conda.sh

# need PACKAGE PROGRAM
need() {
  command -v "$2" >/dev/null || link_from_conda "$TOOLS" "$1" "$2" || {
    echo "This check needs $2: put it on PATH, or install micromamba." >&2
    exit 1
  }
}

[ $# -gt 0 ] || set -- manifests image processes
for part; do
  echo "== $part"
  case $part in
  manifests)
    need kubernetes-helm helm
    need kubernetes-server kube-apiserver
    need kubernetes-client kubectl
    need etcd etcd
    need docker-compose docker-compose
    bash deploy/check/manifests.sh
    ;;
  image)
    need buildah buildah
    bash deploy/check/image.sh
    ;;
  processes)
    # With CI set, a missing program is a failure rather than a skipped test.
    for tool in helm promtool nats minio; do CI=1 bash "scripts/install-$tool.sh" "$TOOLS"; done
    python -m pytest -q tests/system/deploy
    ;;
  *)
    echo "usage: deploy/check.sh [manifests] [image] [processes]" >&2
    exit 2
    ;;
  esac
done
echo "Passed: $*"
