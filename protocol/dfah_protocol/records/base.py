"""The base of every public record: validation on construction, and pydantic-style methods."""

import json
import sys
from collections.abc import Callable, Collection, Iterator, KeysView, Mapping, ValuesView
from datetime import datetime
from enum import Enum
from functools import cache
from operator import is_not
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypeVar

import msgspec
from msgspec import Meta
from msgspec.structs import asdict, astuple, force_setattr

from dfah_protocol.canonical import fields_of, to_plain
from dfah_protocol.errors import ValidationError
from dfah_protocol.frozen import FrozenDict, freeze

Text = Annotated[str, Meta(min_length=1)]
Sha256 = Annotated[str, Meta(pattern=r"^[0-9a-f]{64}\Z")]
Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
# The bounds also keep out NaN and the infinities.
Number = Annotated[float, Meta(ge=-sys.float_info.max, le=sys.float_info.max)]
Amount = Annotated[float, Meta(ge=0, le=sys.float_info.max)]
Share = Annotated[float, Meta(ge=0, le=1)]
Gap = Annotated[float, Meta(ge=-1, le=1)]
Json = Annotated[Any, Meta(title="JSON value")]
Message = Annotated[Any, Meta(title="message")]
JsonObject = Annotated[Mapping[str, Any], Meta(title="JSON object")]

_Kind = TypeVar("_Kind", bound="Record")
_Selection = Collection[str] | None

if TYPE_CHECKING:
    _RecordMeta = msgspec.StructMeta
else:

    class _RecordMeta(msgspec.StructMeta):
        def __call__(cls, *args, **fields):
            try:
                return _construct(cls, *args, **fields)
            except (TypeError, ValueError) as error:
                raise ValidationError(f"{cls.__name__}: {error}") from None

    _construct = msgspec.StructMeta.__call__


def _freeze_object(value: Any) -> Any:
    frozen = freeze(value)
    if type(frozen) is not FrozenDict:
        raise ValueError(f"expected a JSON object, got {type(value).__name__}")
    return frozen


def _loosened(value: Any) -> Any:
    """What pydantic also takes: a generator or a view for a tuple, an enum member for its value."""
    if isinstance(value, (list, tuple, Iterator, KeysView, ValuesView)):
        return [item.value if isinstance(item, Enum) else item for item in value]
    return value.value if isinstance(value, Enum) else value


@cache
def _checks(record: type) -> tuple[type[msgspec.Struct], list[tuple[str, Callable[[Any], Any]]]]:
    """A plain twin of the record, which msgspec can validate into, and the JSON fields."""
    twin_fields: list[tuple[str, Any]] = []
    json_fields: list[tuple[str, Callable[[Any], Any]]] = []
    for field in msgspec.structs.fields(record):
        is_json = field.type in (Json, JsonObject)
        twin_fields.append((field.name, Any if is_json else field.type))
        if is_json:
            json_fields.append((field.name, freeze if field.type == Json else _freeze_object))
    return msgspec.defstruct(record.__name__, twin_fields), json_fields


class Record(
    msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, metaclass=_RecordMeta
):
    """A frozen record. Bad fields raise a ValueError that names the field."""

    schema_version: Literal["1.0"] = "1.0"

    def __post_init__(self) -> None:
        twin, json_fields = _checks(type(self))
        given = astuple(self)
        try:
            checked = astuple(msgspec.convert(self, twin, strict=False, from_attributes=True))
        except msgspec.ValidationError:
            loose = dict(zip(self.__struct_fields__, map(_loosened, given), strict=True))
            checked = astuple(msgspec.convert(loose, twin, strict=False, from_attributes=True))
        if any(map(is_not, given, checked)):
            for name, before, value in zip(self.__struct_fields__, given, checked, strict=True):
                if value is not before:
                    force_setattr(self, name, value)
        for name, frozen in json_fields:
            try:
                if type(value := getattr(self, name)) is not FrozenDict:
                    force_setattr(self, name, frozen(value))
            except (ValueError, RecursionError) as error:
                raise ValueError(f"{name}: {error}") from None
        self._check()

    def _check(self) -> None:
        """Raise ValueError if the fields, each valid alone, do not fit together."""

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        """Names and values, so that `dict(record)` works as in pydantic."""
        return iter(fields_of(self).items())

    def model_dump(
        self,
        *,
        mode: str = "python",
        include: _Selection = None,
        exclude: _Selection = None,
        exclude_none: bool = False,
    ) -> dict[str, Any]:
        """The fields as a dict. With mode="json" it holds JSON types only."""
        dumped: dict[str, Any] = _selected(_dump(self, exclude_none, mode), include, exclude)
        return dict(to_plain(dumped)) if mode == "json" else dumped

    def model_dump_json(
        self,
        *,
        indent: int | None = None,
        include: _Selection = None,
        exclude: _Selection = None,
        exclude_none: bool = False,
    ) -> str:
        dumped = self.model_dump(
            mode="json", include=include, exclude=exclude, exclude_none=exclude_none
        )
        separators = (",", ":") if indent is None else (",", ": ")
        return json.dumps(dumped, indent=indent, separators=separators, ensure_ascii=False)

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """A validated copy with some fields replaced. Fields are immutable, so `deep` is moot."""
        return type(self)(**{**asdict(self), **(update or {})})

    @classmethod
    def model_validate(cls, value: Any) -> Self:
        if isinstance(value, cls):
            return value
        if not isinstance(value, Mapping):
            raise ValidationError(f"{cls.__name__}: expected a mapping, got {type(value).__name__}")
        return cls(**value)

    @classmethod
    def model_validate_json(cls, text: str | bytes) -> Self:
        return cls.model_validate(json.loads(text))


def unchecked_copy(template: _Kind, **fields: Any) -> _Kind:
    """A copy that skips validation, for hot paths whose values are right by construction."""
    record: _Kind = template.__copy__()  # type: ignore[attr-defined]
    for name, value in fields.items():
        force_setattr(record, name, value)
    return record


def _part(selection: Any, key: str | int) -> Any:
    """True if a selection names the whole member, None if nothing of it, or else its parts."""
    if not isinstance(selection, Mapping):
        return selection is not None and key in selection or None
    part = selection.get(key, selection.get("__all__"))
    return True if part is ... else part or None


def _selected(dumped: Any, include: Any, exclude: Any) -> Any:
    """Apply selections as pydantic writes them: a set of keys, or a dict that nests further."""
    if (include is None and exclude is None) or not isinstance(dumped, (dict, list, tuple)):
        return dumped
    kept = {}
    for key, member in dumped.items() if isinstance(dumped, dict) else enumerate(dumped):
        wanted, unwanted = True if include is None else _part(include, key), _part(exclude, key)
        if wanted and unwanted is not True:
            kept[key] = _selected(member, None if wanted is True else wanted, unwanted)
    return kept if isinstance(dumped, dict) else type(dumped)(kept.values())


def _dump(value: Any, exclude_none: bool, mode: str) -> Any:
    if isinstance(value, Record):
        return {
            name: _dump(member, exclude_none, mode)
            for name, member in fields_of(value).items()
            if member is not None or not exclude_none
        }
    if type(value) is FrozenDict:
        return to_plain(value)
    if type(value) is tuple:
        return tuple(_dump(item, exclude_none, mode) for item in value)
    if mode == "json" and isinstance(value, datetime):
        return value.isoformat().replace("+00:00", "Z")
    return value
