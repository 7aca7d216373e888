"""A suite: the cases to replay, the decisions allowed and the tools on offer."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property
from hashlib import sha256
from typing import Annotated, Any, ClassVar

from msgspec import UNSET, Meta, field
from msgspec.structs import force_setattr

from dfah_protocol.canonical import canonical_json, content_hash, encode_plain, to_plain
from dfah_protocol.conversations import read_history, read_turns
from dfah_protocol.formats.base import as_stored, plain_fields
from dfah_protocol.formats.suite import StoredCase, StoredToolSpec
from dfah_protocol.frozen import freeze, no_members
from dfah_protocol.records.base import Json, JsonObject, Message, Record, Text
from dfah_protocol.schemas import ArgumentCheck, compile_schema
from dfah_protocol.scores import ANSWER_TYPE, EXPECTED_FACTS, FREE_TEXT, VALUE_TYPES

_SEMVER = re.compile(
    r"(0|[1-9]\d*)\.(0|[1-9]\d*)\.(0|[1-9]\d*)(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?"
)
_LABEL = re.compile(r"[a-z][a-z0-9_]*")
_CHANNELS = ("decision", "trajectory")
_CASES_PER_CHUNK = 256


def normal_label(label: str) -> str:
    return label.strip().lower()


class Case(Record, frozen=True, kw_only=True):
    """One input, or the user's `turns` of a conversation. Either may follow a fixed `history`.

    Set `artifact_case_id` to keep a sensitive `case_id` out of the evidence.
    """

    _optional: ClassVar = ("turns", "history")

    case_id: Text
    artifact_case_id: Text | None = None
    input: Json = field(default_factory=lambda: UNSET)
    task: Text = "default"
    metadata: JsonObject = field(default_factory=no_members)
    turns: tuple[Message, ...] = ()
    history: tuple[Message, ...] = ()

    def __post_init__(self) -> None:
        if self.input is UNSET:
            if not self.turns:
                raise ValueError("the key 'input' is missing; give it, or user messages as `turns`")
            force_setattr(self, "input", None)
        Record.__post_init__(self)

    def _check(self) -> None:
        if self.history:
            force_setattr(self, "history", read_history(self.history))
        if not self.turns:
            return
        if self.input is not None:
            raise ValueError("give `input` or `turns`, not both")
        turns, facts = read_turns(self.turns)
        force_setattr(self, "turns", turns)
        if facts and EXPECTED_FACTS in self.metadata:
            raise ValueError(f"give the facts in the turns or as {EXPECTED_FACTS}, not both")
        if facts:
            force_setattr(self, "metadata", freeze({**self.metadata, EXPECTED_FACTS: facts}))

    @property
    def effective_case_id(self) -> str:
        return self.artifact_case_id or self.case_id


def is_conversation(case: Case) -> bool:
    return bool(case.turns or case.history)


def given_to_agent(case: Case) -> Any:
    """All that an episode of the case is told."""
    if not is_conversation(case):
        return case.input
    return {"history": case.history, "turns": case.turns or (case.input,)}


def is_free_text(case: Case) -> bool:
    """Whether its answer holds no decision, so that only paths and scores are measured."""
    return case.metadata.get(ANSWER_TYPE) == FREE_TEXT


def value_type(case: Case) -> str | None:
    """The kind of value that answers a case. None if a label or free text does."""
    kind = case.metadata.get(ANSWER_TYPE)
    return kind if kind in VALUE_TYPES else None


class ToolSpec(Record, frozen=True, kw_only=True, dict=True):
    """A tool's name and the JSON Schema (2020-12) of its keyword arguments."""

    name: Text
    description: str = ""
    input_schema: JsonObject = field(default_factory=no_members)

    def _check(self) -> None:
        _ = self._argument_check

    @cached_property
    def _argument_check(self) -> ArgumentCheck:
        return compile_schema(to_plain(self.input_schema))

    def argument_problem(self, plain_arguments: dict[str, Any]) -> str | None:
        """What is wrong with arguments that are plain JSON already, if anything."""
        return self._argument_check(plain_arguments)

    def validate_arguments(self, arguments: Mapping[str, Any]) -> None:
        if problem := self.argument_problem(to_plain(arguments)):
            raise ValueError(f"tool {self.name!r}: {problem}")


def tool_schema_hash(specs: Iterable[ToolSpec]) -> str:
    ordered = sorted(specs, key=lambda spec: spec.name)
    return content_hash(plain_fields([as_stored(spec, StoredToolSpec) for spec in ordered]))


def _require_unique(what: str, values: list[str]) -> None:
    if len(set(values)) != len(values):
        repeated = Counter(values).most_common(1)[0][0]
        raise ValueError(f"{what} {repeated!r} occurs more than once; each must be unique")


class Suite(Record, frozen=True, kw_only=True, dict=True):
    _optional: ClassVar = ("slice_by",)

    suite_id: Text
    suite_version: str
    decisions: tuple[str, ...] = ()
    cases: Annotated[tuple[Case, ...], Meta(min_length=1)]
    tools: tuple[ToolSpec, ...] = ()
    required_channels: tuple[str, ...] = _CHANNELS
    description: str = ""
    # Fields of the cases that a run stores, to show which of their values stand out.
    slice_by: Annotated[tuple[Text, ...], Meta(max_length=20)] = ()

    def _check(self) -> None:
        if not _SEMVER.fullmatch(self.suite_version):
            raise ValueError(f"suite_version {self.suite_version!r} must look like 1.0.0")
        labels = [normal_label(label) for label in self.decisions]
        if len(labels) < 2 and (
            labels or not all(value_type(case) or is_free_text(case) for case in self.cases)
        ):
            raise ValueError(
                "decisions needs at least two labels, unless every case has an answer_type of "
                "number, text or free_text"
            )
        for label in labels:
            if not _LABEL.fullmatch(label):
                raise ValueError(
                    f"decision {label!r} must start with a letter and hold only a-z, 0-9 and _"
                )
        _require_unique("decision", labels)
        _require_unique("case id", [case.effective_case_id for case in self.cases])
        _require_unique("tool", [tool.name for tool in self.tools])
        _require_unique("field of slice_by", list(self.slice_by))
        if tuple(sorted(self.required_channels)) != _CHANNELS:
            raise ValueError("required_channels must be decision and trajectory")

    @cached_property
    def fixture_hash(self) -> str:
        """Identity of the cases and decisions."""
        # Hashed in pieces, so that a large suite is never in memory twice. "cases" sorts first.
        digest = sha256(b'{"cases":[')
        for start in range(0, len(self.cases), _CASES_PER_CHUNK):
            cases = self.cases[start : start + _CASES_PER_CHUNK]
            chunk = encode_plain(plain_fields([as_stored(case, StoredCase) for case in cases]))
            digest.update((b"," if start else b"") + chunk[1:-1])
        rest = {
            "decisions": self.decisions,
            "required_channels": self.required_channels,
            "suite_id": self.suite_id,
            "suite_version": self.suite_version,
        }
        digest.update(b"]," + canonical_json(rest)[1:])
        return digest.hexdigest()

    @cached_property
    def tool_schema_hash(self) -> str:
        return tool_schema_hash(self.tools)


def suite_fields(suite: Suite) -> dict[str, Any]:
    """The fields of a manifest that name its suite's content."""
    return {
        "suite_id": suite.suite_id,
        "suite_version": suite.suite_version,
        "decision_ontology": tuple(map(normal_label, suite.decisions)),
        "fixture_hash": suite.fixture_hash,
    }
