"""Immutable JSON values, so that one replay cannot change the input of the next."""

from collections.abc import ItemsView, Iterator, KeysView, Mapping
from math import isfinite
from typing import Any

_SCALARS = frozenset({str, int, bool, type(None)})


class FrozenDict(Mapping[str, Any]):
    """A JSON object that cannot be changed. Build one with `freeze`."""

    __slots__ = ("_members",)

    def __init__(self, members: dict[str, Any]) -> None:
        self._members = members

    def __getitem__(self, key: str) -> Any:
        return self._members[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)

    def __eq__(self, other: object) -> bool:
        if type(other) is FrozenDict:
            return self._members == other._members
        return isinstance(other, Mapping) and self._members == dict(other)

    def __repr__(self) -> str:
        return f"FrozenDict({self._members!r})"

    def __contains__(self, key: object) -> bool:
        return key in self._members

    def get(self, key: str, default: Any = None) -> Any:
        return self._members.get(key, default)

    def keys(self) -> KeysView[str]:
        return self._members.keys()

    def items(self) -> ItemsView[str, Any]:
        return self._members.items()


EMPTY = FrozenDict({})


def no_members() -> FrozenDict:
    """A field's default. As a plain default, it would keep msgspec from making a JSON Schema."""
    return EMPTY


def freeze(value: Any) -> Any:
    """Copy a JSON value, with objects as FrozenDict and arrays as tuples. ValueError otherwise."""
    kind = type(value)
    if kind in _SCALARS or kind is FrozenDict:
        return value
    if isinstance(value, float):
        if not isfinite(value):
            raise ValueError("JSON has no NaN or infinity")
        return float(value)
    if kind is dict or isinstance(value, Mapping):
        members = {}
        for key, member in value.items():
            if not isinstance(key, str):
                raise ValueError(f"JSON keys are text, not {type(key).__name__}")
            members[key] = member if type(member) in _SCALARS else freeze(member)
        return FrozenDict(members)
    if isinstance(value, (list, tuple)):
        return tuple([freeze(item) for item in value])
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int(value)
    raise ValueError(f"{kind.__name__} is not a JSON value")
