"""Suites, and loading them."""

from pathlib import Path
from typing import Self

from dfah_protocol.errors import ConfigurationError
from dfah_protocol.records import suite as records

__all__ = ["Suite"]


class Suite(records.Suite, frozen=True, kw_only=True):
    """The cases to replay, the decisions allowed and the tools on offer."""

    @classmethod
    def load(cls, source: str | Path) -> Self:
        """Read a YAML or JSON suite file."""
        from dfah._files import read_document

        try:
            return cls.model_validate(read_document(Path(source)))
        except ValueError as error:
            raise ConfigurationError(f"{source}: {error}") from None
