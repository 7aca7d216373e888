"""Machines as network namespaces on a bridge, with a second bridge to cut some of them off."""

import os
import subprocess
import sys

_INSIDE = "CLUSTER_TRIAL_IS_INSIDE"
_SUBNET = "10.77.0"


def _ip(words):
    subprocess.run(["ip", *words.split()], check=True)


def enter_sandbox():
    """Run this program again in namespaces of its own, which have no way out.

    It needs no root. However it ends, the kernel removes every process, link and mount.
    """
    if os.environ.get(_INSIDE):
        return
    unshare = "unshare --user --map-root-user --net --mount --pid --fork --kill-child --mount-proc"
    inside = {_INSIDE: "1", "PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"}
    os.execvpe("unshare", [*unshare.split(), *sys.orig_argv], os.environ | inside)


class Network:
    def __init__(self):
        assert os.environ.get(_INSIDE), "call enter_sandbox first"
        self.addresses = {}
        subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "/run"], check=True)
        _ip("link set dev lo up")
        for bridge in ("mainland", "island"):
            _ip(f"link add name {bridge} up type bridge")
        _ip(f"address add {_SUBNET}.1/24 dev mainland")

    def add(self, machine):
        self.addresses[machine] = f"{_SUBNET}.{len(self.addresses) + 2}"
        _ip(f"netns add {machine}")
        _ip(f"link add name {machine} type veth peer name eth0 netns {machine}")
        _ip(f"link set dev {machine} master mainland up")
        _ip(f"-n {machine} address add {self.addresses[machine]}/24 dev eth0")
        _ip(f"-n {machine} link set dev eth0 up")
        _ip(f"-n {machine} link set dev lo up")

    def on(self, machine):
        """What to put before a command to run it there."""
        return ["ip", "netns", "exec", machine]

    def move(self, machines, bridge):
        """Packets between the two bridges vanish, so no connection is told that it broke."""
        for machine in machines:
            _ip(f"link set dev {machine} master {bridge}")
