"""The strict decision parser."""

from dfah_worker.decisions import parse_decision

__all__ = ["parse_decision"]
