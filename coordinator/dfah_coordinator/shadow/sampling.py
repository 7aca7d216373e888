"""Picks traces by their id alone, so that every span and every receiver picks the same ones."""

from hashlib import blake2b


def rank(trace_id: bytes) -> float:
    """A trace's place in [0, 1). A sample at some rate holds the traces that rank below it."""
    # Hashed, because a sampler upstream has already chosen by the id's own bits.
    return (int.from_bytes(blake2b(trace_id, digest_size=8).digest()) >> 11) / 2**53
