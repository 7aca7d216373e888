"""Ids for cases that come without any."""

from collections import defaultdict
from pathlib import Path

from dfah_protocol.canonical import content_hash
from dfah_protocol.log import log
from dfah_protocol.records.suite import Case

_ID_DIGITS = 16
# The truth is left out, so that correcting it edits a case, and so that an id tells nothing of it.
_NOT_IN_ID = ("case_id", "artifact_case_id", "metadata", "task", "schema_version")


def with_content_ids(path: Path, cases: list[Case]) -> list[Case]:
    """Each id follows from what the agent is given, whatever the order of the cases."""
    alike: defaultdict[str, list[int]] = defaultdict(list)
    for position, case in enumerate(cases):
        given = {name: getattr(case, name) for name in case.__struct_fields__}
        content = {name: given[name] for name in given if name not in _NOT_IN_ID and given[name]}
        alike[content_hash(content)[:_ID_DIGITS]].append(position)
    named = list(cases)
    for stem, positions in alike.items():
        if len(positions) > 1:
            positions.sort(key=lambda at: content_hash([cases[at].task, cases[at].metadata]))
        for count, position in enumerate(positions, 1):
            case_id = f"case-{stem}" if count == 1 else f"case-{stem}-{count}"
            named[position] = cases[position].model_copy(update={"case_id": case_id})
    if repeats := len(cases) - len(alike):
        hint = "each counts as a case, so the intervals are too narrow if there are many"
        log.warning("repeated_inputs", file=str(path), repeats=repeats, hint=hint)
    return named
