#!/usr/bin/env bash
# Builds both images with buildah, and runs them as their own user. Part of ../check.sh. Needs root.
#   BASE  an image to pull and build on. Without it, debootstrap makes a stand-in with Debian's Python.
set -euo pipefail
[ "$(id -u)" = 0 ] || { echo "The image check needs root." >&2; exit 1; }
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
echo '{"default": [{"type": "insecureAcceptAnything"}]}' >"$work/policy.json"
policy=(--signature-policy "$work/policy.json")
# These work inside a container too, where limits cannot be raised and no runtime can start.
confined=(--isolation chroot --ulimit nofile=4096:4096 --ulimit nproc=4096:4096)

buildah() {
  command buildah --root "$work/root" --runroot "$work/run" --storage-driver vfs "$@"
}

if [ -z "${BASE:-}" ] && ! command -v debootstrap >/dev/null || ! [ -e /usr/lib/podman/netavark -o -e /usr/libexec/podman/netavark ]; then
  apt-get -qq update && DEBIAN_FRONTEND=noninteractive apt-get -qq install debootstrap netavark >/dev/null ||
    { echo "The image check needs debootstrap and netavark: install them." >&2; exit 1; }
fi

make_stand_in() {
  local rootfs=$TOOLS/base-rootfs container trusted=/etc/ssl/certs/ca-certificates.crt
  if [ ! -d "$rootfs" ]; then
    rm -rf "$rootfs.partial"
    debootstrap --variant=minbase --include=python3-venv,python-is-python3,ca-certificates \
      bookworm "$rootfs.partial" >"$work/debootstrap.log" || { tail "$work/debootstrap.log" >&2; return 1; }
    rm -f "$rootfs.partial"/var/cache/apt/archives/*.deb
    mv "$rootfs.partial" "$rootfs"
  fi
  container=$(buildah from scratch)
  buildah add --quiet "$container" "$rootfs" /
  # pip in the build trusts what this machine trusts.
  buildah add --quiet "$container" $trusted $trusted
  buildah config --env PIP_CERT=$trusted --env PATH=/usr/local/bin:/usr/bin:/bin "$container"
  buildah commit "${policy[@]}" --quiet --rm "$container" "$1" >/dev/null
}

# build TAG BASE DOCKERFILE CONTEXT
build() {
  buildah build "${policy[@]}" "${confined[@]}" --tag "$1" --build-arg BASE="$2" --file "$3" "$4" \
    >"$work/build.log" 2>&1 || { tail -30 "$work/build.log" >&2; return 1; }
  echo "built $1"
}

# run_in IMAGE SCRIPT
run_in() {
  local container
  container=$(buildah from "${policy[@]}" "${confined[@]}" --pull=never "$1")
  buildah run --isolation chroot "$container" -- sh -euc "
    [ \$(id -u) = 10001 ] && [ ! -w /opt/dfah/bin/dfah ] || { echo 'not the unprivileged user'; exit 1; }
    touch /tmp/started
    $2
    written=\$(find / -xdev -path /tmp -prune -o -type f -newer /tmp/started -user 10001 -print 2>/dev/null || true)
    [ -z \"\$written\" ] || { echo \"a read-only root would refuse \$written\"; exit 1; }"
  buildah rm "$container" >/dev/null
}

[ -n "${BASE:-}" ] || make_stand_in localhost/base
build localhost/dfah-fleet "${BASE:-localhost/base}" deploy/Dockerfile .
run_in localhost/dfah-fleet '
  dfah run --agent dfah.demo:triage_agent --concurrency 16 --out /tmp/demo
  dfah analyze /tmp/demo --report /tmp/demo.html >/dev/null
  dfah verify /tmp/demo
  python -c "import dfah._console.app, dfah._serving.coordinator, dfah._serving.worker, dfah._shadow.launch"'
build localhost/agent localhost/dfah-fleet deploy/agent.Dockerfile examples/ready_agent
run_in localhost/agent 'dfah plan --agent agent.yaml'
