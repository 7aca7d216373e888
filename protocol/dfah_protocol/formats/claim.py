"""A claim: a few words that say who took an attempt."""

from dfah_protocol.formats.base import Stored

CLAIM_FORMAT = 1


class Claim(Stored, frozen=True):
    format: int
    owner: str
    nonce: str
    # Tells a late claim for a deleted run from those of a run that has taken its name.
    run_id: str = ""

    def encode(self) -> bytes:
        return f"{self.format} {self.owner} {self.nonce} {self.run_id}".rstrip().encode()


def decode_claim(stored: bytes) -> Claim:
    """A word that cannot be read is empty."""
    _, owner, nonce, run_id, *_ = *stored.decode(errors="replace").split(" "), "", "", ""
    return Claim(CLAIM_FORMAT, owner, nonce, run_id)
