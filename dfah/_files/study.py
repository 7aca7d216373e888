"""What a study's file says, with its grids expanded into variants."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from math import prod
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from dfah._files import Document
from dfah._files.shapes import ShapeError, fit, plain
from dfah._files.specs import with_paths_beside
from dfah._files.text import normal_name, suggestion
from dfah_coordinator.planning.settings import FLEET_TIMEOUT_S, controls_for
from dfah_protocol.canonical import content_hash
from dfah_protocol.errors import ConfigurationError
from dfah_protocol.formats.plan import ToolFaults
from dfah_protocol.options import OPTIONS, RunOptions, Scope, make_options, option_names
from dfah_protocol.records.base import Text

MOST_VARIANTS = 64
# Their ordinary value is a list, so only a list of lists makes a grid of them.
_LIST_KEYS = ("tools", "stop")
_FAULTS = "tool_faults"
_Keys = tuple[str, ...]


class SnapshotEntry(Struct, frozen=True, forbid_unknown_fields=True):
    file: Text | None = None
    record_with: tuple[str, ...] = ()
    live_tools: tuple[str, ...] = ()


class PrimaryEntry(Struct, frozen=True, forbid_unknown_fields=True):
    measure: Text
    margin: Annotated[float, Meta(ge=0, le=1e15)] = 0.0
    variants: tuple[str, ...] = ()


class _OwnKeys(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    suite: Text
    variants: Annotated[dict[str, str | dict[str, Any] | None], Meta(min_length=1)]
    name: str | None = None
    agent: Text | None = None
    baseline: Text | None = None
    snapshot: bool | SnapshotEntry = False
    primary: PrimaryEntry | None = None

    episode_timeout_s: float = FLEET_TIMEOUT_S


# The other keys mean what they do in a run spec.
_File: Any = msgspec.defstruct(
    "_File",
    [
        (name, OPTIONS[name].type, OPTIONS[name].default)
        for name in option_names(Scope.DESIGN, Scope.LIMIT)
        if name not in _OwnKeys.__struct_fields__
    ],
    bases=(_OwnKeys,),
    kw_only=True,
)


def _as_folder(name: str) -> str:
    """Part of a run's name. Different names stay different, whatever the file system."""
    safe = re.sub(r"[^a-z0-9_]+", "-", name.lower()).strip("-_")[:48]
    return safe if safe and safe == name else f"{safe}-{content_hash(name)[:6]}".lstrip("-")


@dataclass(frozen=True)
class VariantEntry:
    name: str
    # Its key under `variants`, which a grid shares.
    entry: str
    agent: str
    # As parsed, so that the ready agent's reader can still tell `1.10` from 1.1.
    overrides: dict[str, Any]
    tool_faults: ToolFaults | None

    @property
    def slug(self) -> str:
        return _as_folder(self.name)


@dataclass(frozen=True)
class StudyFile:
    document: Document
    name: str
    variants: tuple[VariantEntry, ...]
    baseline: VariantEntry
    snapshot: SnapshotEntry | None
    run: RunOptions
    primary: PrimaryEntry | None

    @property
    def slug(self) -> str:
        return _as_folder(self.name)

    def named(self, name: str, *where: str | int) -> list[VariantEntry]:
        return _named(self.document, self.variants, name, where)


def _named(
    document: Document, variants: tuple[VariantEntry, ...], name: str, where: tuple[str | int, ...]
) -> list[VariantEntry]:
    """The variant of this name, or all of a grid's."""
    if found := [each for each in variants if name in (each.name, each.entry)]:
        return found
    hint = suggestion(name, [each.name for each in variants])
    raise document.error(where, f"there is no variant {name!r}; {hint}")


def entries_of(document: Document) -> Any:
    """What stands under `variants`, as parsed. None if the file is no study."""
    fields = document.value if isinstance(document.value, dict) else {}
    return next((value for key, value in fields.items() if normal_name(key) == "variants"), None)


def read_study(path: Path, flags: dict[str, Any] | None = None) -> StudyFile:
    """Flags win over the file's keys."""
    document = Document.read(path.expanduser())
    file: _OwnKeys = document.fit(_File)
    given = {key: value for key, value in (flags or {}).items() if value is not None}
    name = given.pop("name", None) or file.name or path.stem
    variants = _variants(document, file)
    baseline = _named(document, variants, file.baseline or variants[0].name, ("baseline",))
    if len(baseline) > 1:
        raise document.error(("baseline",), f"name one of the grid, such as {baseline[0].name!r}")
    settings = with_paths_beside(document.path, msgspec.structs.asdict(file) | {"agent": None})
    try:
        controls_for(run := make_options(settings | given))
    except ConfigurationError as error:
        raise document.error((), str(error)) from None
    snapshot = SnapshotEntry() if file.snapshot is True else file.snapshot or None
    return StudyFile(document, name, variants, baseline[0], snapshot, run, file.primary)


def _variants(document: Document, file: _OwnKeys) -> tuple[VariantEntry, ...]:
    variants: list[VariantEntry] = []
    for entry, parsed in entries_of(document).items():
        fitted, where = file.variants[entry], ("variants", entry)
        written = parsed if isinstance(fitted, dict) else {"agent": fitted} if fitted else {}
        axes = dict(_axes(written, ()))
        if not (size := prod(map(len, axes.values()))):
            raise document.error(where, "an empty list expands to nothing; write [[]] for one")
        if len(variants) + size > MOST_VARIANTS:
            raise document.error(where, f"a study holds at most {MOST_VARIANTS} variants")
        for values in product(*axes.values()):
            chosen = dict(zip(axes, values, strict=True))
            overrides = _with(written, chosen, ())
            if not isinstance(agent := overrides.pop("agent", file.agent), str):
                raise document.error(where, "name its `agent`, or one for the whole study")
            name = _grid_name(entry, {keys: v for keys, v in chosen.items() if len(axes[keys]) > 1})
            if any(each.name == name for each in variants):
                raise document.error(where, f"two variants are named {name!r}; remove one")
            key = next((key for key in overrides if normal_name(key) == _FAULTS), _FAULTS)
            faults = _faults(document, file, overrides.pop(key, None), (*where, key))
            variants.append(VariantEntry(name, entry, agent, overrides, faults))
    return tuple(variants)


def _faults(document: Document, file: Any, given: Any, where: _Keys) -> ToolFaults | None:
    try:
        if plain(given) is None:
            return None
        faults = fit(given, ToolFaults)
    except ShapeError as mismatch:
        raise document.error((*where, *mismatch.where), mismatch.cause) from None
    if not file.snapshot:
        raise document.error(where, "faults are put into the snapshot; set `snapshot: true`")
    if faults.kind != "empty" and not file.tool_errors_as_steps:
        raise document.error(
            where,
            "an episode would fail even if its agent got past the fault; "
            "set `tool_errors_as_steps: true`",
        )
    return faults


def _axes(overrides: dict[str, Any], above: _Keys) -> Iterator[tuple[_Keys, list[Any]]]:
    for key, value in overrides.items():
        if isinstance(value, dict) and not above:
            # One level down, as in `settings`. Deeper lists belong to their value, as in a schema.
            yield from _axes(value, (key,))
        elif isinstance(value, list):
            is_nested = bool(value) and all(isinstance(item, list) for item in value)
            if is_nested or key not in _LIST_KEYS:
                yield (*above, key), value


def _with(overrides: dict[str, Any], chosen: dict[_Keys, Any], above: _Keys) -> dict[str, Any]:
    return {
        key: _with(value, chosen, (*above, key))
        if isinstance(value, dict)
        else chosen.get((*above, key), value)
        for key, value in overrides.items()
    }


def _grid_name(entry: str, chosen: dict[_Keys, Any]) -> str:
    def shown(value: Any) -> str:
        if isinstance(value, (dict, list)):
            text = json.dumps(plain(value), separators=(",", ":"))
        else:
            text = str(value)
        # A prompt is too long for a name.
        return text if len(text) <= 32 and text.isprintable() else content_hash(text)[:8]

    parts = ",".join(f"{keys[-1]}={shown(value)}" for keys, value in chosen.items())
    return f"{entry}[{parts}]" if parts else entry
