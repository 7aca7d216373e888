"""A field of the cases that a plan keeps, because its suite asks to be sliced by it."""

from dfah_protocol.formats.base import Stored


class SliceField(Stored, frozen=True):
    name: str
    # In the order of the plan's cases. None for a case that lacks the field.
    values: tuple[str | None, ...]
