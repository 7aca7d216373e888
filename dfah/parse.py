"""The strict decision parser."""

from dfah_worker.answers.decisions import parse_decision

__all__ = ["parse_decision"]
