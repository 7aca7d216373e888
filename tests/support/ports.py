"""Ports for servers that must come back on the same one after a restart."""

import secrets
import socket

# Below the range from which the kernel hands ports to clients and to servers that ask for any.
_PORTS = range(15000, 32000)


def free_port():
    while True:
        port = secrets.choice(_PORTS)
        with socket.socket() as trial:
            try:
                trial.bind(("127.0.0.1", port))
            except OSError:
                continue
        return port
