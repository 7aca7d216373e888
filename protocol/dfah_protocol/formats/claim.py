"""A claim: three words that say who took an attempt."""

from dfah_protocol.formats.base import Stored

CLAIM_FORMAT = 1


class Claim(Stored, frozen=True):
    format: int
    owner: str
    nonce: str

    def encode(self) -> bytes:
        return f"{self.format} {self.owner} {self.nonce}".encode()


def claim_owner(stored: bytes) -> str:
    """Empty if the claim cannot be read."""
    words = stored.decode(errors="replace").split(" ")
    return words[1] if len(words) > 1 else ""
