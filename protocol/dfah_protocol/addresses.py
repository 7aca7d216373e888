"""An address to listen on."""

import re

_ADDRESS = re.compile(r"(?:\[([\da-fA-F:.]+)\]|([\w-]+(?:\.[\w-]+)*)):(\d{1,5})", re.ASCII)


def parse_address(text: str) -> tuple[str, int]:
    parts = _ADDRESS.fullmatch(text)
    if parts is None or int(parts[3]) > 65535:
        raise ValueError(f"{text!r} is not HOST:PORT, such as 0.0.0.0:8080 or [::]:8080")
    return parts[1] or parts[2], int(parts[3])
