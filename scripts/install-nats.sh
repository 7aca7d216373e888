#!/usr/bin/env bash
# Puts nats-server in TOOLS/bin, unless it is on PATH already.
set -uo pipefail
tools=$1
command -v nats-server >/dev/null && exit 0
source "$(dirname "$0")/debian.sh"
if ! unpack_debian "$tools/nats" nats-server; then
  echo "The tests need nats-server on PATH: install it with your package manager (brew install nats-server)." >&2
  exit 1
fi
mkdir -p "$tools/bin"
ln -sf "$tools/nats/usr/sbin/nats-server" "$tools/bin/nats-server"
