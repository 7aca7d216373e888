"""The cases that a page holds when it is a file, which has to stay small enough to send."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from dfah._pages.analysis import MOST_QUEUED, Analysis, aligned
from dfah._pages.answer_values import AnswerValues, read_answer_values
from dfah._pages.case_filter import USES
from dfah._pages.case_rows import Profile, Profiler, amount_text, profile_of_report
from dfah._pages.links import run_name
from dfah._pages.templating import render
from dfah_coordinator.evidence.reading import open_run, read_run
from dfah_coordinator.measures.groups import Group
from dfah_coordinator.measures.review import Finding, ReviewQueue, finding_of
from dfah_protocol.plan import Plan
from dfah_storage.locations import open_store

# Every other part of a page has a fixed number of rows, and the whole is under 5 MB.
_ENTRY_BYTES = 2_800_000
_NAME_BYTES = 700_000
_MOST_INELIGIBLE = 200
# Hundreds of long tool names in one case would crowd out every other case.
_MOST_TRAIT_CHARACTERS = 30_000
_MOST_LANES = 8
_MOST_STEPS = 40
_OPEN_AT_FIRST = 2


@dataclass
class HeldCases:
    """`entries` are rendered. The cases that find no room are at least named, while names fit."""

    # Labels by the names of the runs, on a page about several.
    runs: dict[str, str] = field(default_factory=dict)
    total: int = 0
    entries: list[str] = field(default_factory=list)
    # Ids by run, and then by finding.
    named: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    unnamed: int = 0
    room: int = _ENTRY_BYTES
    room_for_names: int = _NAME_BYTES

    def hold(self, entries: Iterable[tuple[str, str]], most_bytes: float) -> set[str]:
        """Takes entries, each with its case's id, for as long as they fit. Returns those ids."""
        held, least = set(), self.room - most_bytes
        for case_id, entry in entries:
            if (left := self.room - len(entry.encode())) < least:
                break
            self.room = left
            self.entries.append(entry)
            held.add(case_id)
        return held

    def name(self, findings: Mapping[str, str], held: set[str], run: str = "") -> None:
        self.total += len(findings)
        for case_id, finding in findings.items():
            if case_id in held:
                continue
            if self.room_for_names > 0:
                # A page writes each of these characters as six.
                escapes = 5 * sum(map(case_id.count, "<>&'"))
                self.room_for_names -= len(json.dumps(case_id)) + escapes + len(", ")
                self.named.setdefault(run, {}).setdefault(finding, []).append(case_id)
            else:
                self.unnamed += 1


def _entry(case_id: str, profile: Profile, **more: Any) -> tuple[str, str]:
    context: dict[str, Any] = {
        "group": None,
        "amounts": {},
        "run": "",
        "label": "",
        "is_open": False,
    } | more
    if sum(map(len, profile.traits)) > _MOST_TRAIT_CHARACTERS:
        kept = (each for each in profile.traits if each.partition(":")[0] not in {*USES, "called"})
        profile = profile._replace(traits=frozenset([*kept, "too_many_tools"]))
    return case_id, render("case.html", case_id=case_id, profile=profile, **context)


def _entries(
    plan: Plan,
    profiler: Profiler,
    groups: Iterable[Group],
    values: AnswerValues,
    run: str,
    label: str,
) -> Iterator[tuple[str, str]]:
    for rank, group in enumerate(groups):
        profile, amounts = profiler.profile(group), profiler.amounts(group).items()
        has_varied = profile.finding not in ("none", "ineligible")
        yield _entry(
            group.case_id,
            profile,
            group=group,
            values=values.get(group.case_id),
            alignment=aligned(group, plan, most_lanes=_MOST_LANES, most_steps=_MOST_STEPS),
            amounts={n: (profiler.signs[n] * x, amount_text(n, x)) for n, x in amounts},
            run=run,
            label=label,
            is_open=not run and has_varied and rank < _OPEN_AT_FIRST,
        )


def _hold_run(
    held: HeldCases,
    plan: Plan,
    queue: ReviewQueue,
    values: AnswerValues,
    share: float,
    run: str = "",
    label: str = "",
) -> set[str]:
    """In a share of the room. The cases that varied leave some of it to the ineligible ones."""
    profiler, head, failed = Profiler(plan), queue.head(), queue.ineligible()[:_MOST_INELIGIBLE]
    varied = [each for each in head if each.report and finding_of(each.report) is not Finding.NONE]
    parts = (varied, 0.8 if failed else 1), (failed, 1), (head[len(varied) :], 1)
    kept, ids = held.room * (1 - share), set[str]()
    for groups, part in parts:
        entries = _entries(plan, profiler, groups, values, run, label)
        ids |= held.hold(entries, part * (held.room - kept))
    return ids


def _findings(analysis: Analysis) -> dict[str, str]:
    """Of every case that is known, those that did not vary last."""
    found = {case.case_id: str(finding_of(case)) for case in analysis.report.case_reports}
    if analysis.reading is not None:
        played = analysis.reading.plan.case_ids[: len(found) + analysis.report.ineligible_groups]
        found |= {case_id: "ineligible" for case_id in played if case_id not in found}
    return dict(sorted(found.items(), key=lambda pair: pair[1] == Finding.NONE))


def cases_of_run(analysis: Analysis) -> HeldCases:
    held = HeldCases()
    if analysis.details is None or analysis.reading is None:
        entries = (_entry(case.case_id, profile_of_report(case)) for case, _ in analysis.queued())
        ids = held.hold(entries, held.room)
        held.total = held.unnamed = 0 if analysis.reading else analysis.report.ineligible_groups
    else:
        details = analysis.details
        ids = _hold_run(held, analysis.reading.plan, details.queue, details.values, 1)
    held.name(_findings(analysis), ids)
    return held


async def cases_of_runs(labels: Mapping[str, str]) -> HeldCases:
    """`labels` are by the runs' locations. The runs share the room, and pass on what they leave."""
    held = HeldCases({run_name(location): label for location, label in labels.items()})
    for position, (location, label) in enumerate(labels.items()):
        run, name = open_store(location), run_name(location)
        plan = (await open_run(run))[0].plan
        queue = ReviewQueue(MOST_QUEUED, Profiler(plan).fell_short)
        reading = await read_run(run, [queue])
        values = await read_answer_values(run, plan.design, [*queue.head(), *queue.ineligible()])
        ids = _hold_run(held, plan, queue, values, 1 / (len(labels) - position), name, label)
        held.name(_findings(Analysis(reading.report, reading=reading)), ids, name)
    return held
