"""Scores that were given to a sealed run's transcripts later. They are not evidence."""

from dfah_protocol.formats.base import Stored
from dfah_protocol.formats.plan import Scorer
from dfah_protocol.scores import Scores

RESCORING_FORMAT = 1


class RescoredAttempt(Stored, frozen=True):
    episode: int
    attempt: int
    # Of the transcript and the case's metadata. None if the transcript was missing.
    content_sha256: str | None
    scores: Scores
    doubts: tuple[str, ...] = ()


class Rescoring(Stored, frozen=True):
    format: int
    at_us: int
    # Of the seal whose episodes were scored.
    root_sha256: str
    # Of the suite that gave the ground truth.
    fixture_hash: str
    scorers: tuple[Scorer, ...]
    # What the judge was charged for the scores that no earlier record had.
    charged_micros: int
    # Those that gave an answer.
    attempts: tuple[RescoredAttempt, ...]
