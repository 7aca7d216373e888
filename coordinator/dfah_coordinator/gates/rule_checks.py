"""Adds the rulings on a run's episodes up into the check of a rule."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from difflib import get_close_matches
from itertools import chain

from dfah_coordinator.gates.rules import (
    KEPT_UNLESS_FAILED,
    Standing,
    has_answered,
    is_decision,
    judge_group,
)
from dfah_coordinator.measures.groups import Group
from dfah_protocol.formats.pack import Outcome
from dfah_protocol.plan import Plan
from dfah_protocol.records.gate import FailedEpisode, GateCheck
from dfah_protocol.records.limits import PathRule
from dfah_protocol.wording import counted

MOST_LISTED = 100
_MOST_IN_A_SENTENCE = 5


def suggestion(name: str, known: Collection[str]) -> str:
    close = get_close_matches(name.lower(), {each.lower() for each in known}, 1)
    meant = [each for each in sorted(known) if each.lower() in close]
    # Frameworks put a server's name before that of its tool.
    meant = meant or [each for each in sorted(known) if each.endswith(name)]
    return f"; is {meant[0]!r} meant?" if meant else ""


def unknown_task(task: str | None, plan: Plan) -> str | None:
    if task is None or task in plan.tasks:
        return None
    return f"undefined (the run has no task {task!r}{suggestion(task, set(plan.tasks))})"


def tools_named(outcome: Outcome) -> Iterable[str]:
    """Those that an attempt called or was offered."""
    if (extras := outcome.extras) is None:
        return outcome.tool_names
    seen = [name for name, _ in extras.seen_calls]
    return chain(outcome.tool_names, seen, extras.nested_tools, extras.offered_tools)


class RuleTally:
    """An observer."""

    def __init__(self, rule: PathRule, plan: Plan) -> None:
        self._rule, self._plan = rule, plan
        self._standings: Counter[Standing] = Counter()
        self._listed: dict[Standing, list[FailedEpisode]] = {
            Standing.BROKEN: [],
            Standing.UNKNOWN: [],
        }
        self._has_answer = False
        self._unflagged = self._unseen_attempts = 0
        self._known_tools = set(plan.tool_names)
        # A value is no label of the suite, so it is known only if an episode gave it.
        self._knows_decision = rule.when_decision is None or any(
            is_decision(rule.when_decision, label) for label in plan.manifest.decision_ontology
        )

    def __call__(self, group: Group) -> None:
        rule = self._rule
        if not self._knows_decision and rule.when_decision is not None:
            decisions = [each.decision for each in group.replays if each and each.decision]
            self._knows_decision = any(is_decision(rule.when_decision, d) for d in decisions)
        for outcome in filter(None, (*group.replays, *group.superseded)):
            self._known_tools.update(tools_named(outcome))
        if rule.task not in (None, group.task):
            return
        self._unseen_attempts += sum(not a.trajectory_state.observed for a in group.superseded)
        self._has_answer = self._has_answer or any(map(has_answered, filter(None, group.replays)))
        for replay, ruling in judge_group(rule, group):
            self._standings[ruling.standing] += 1
            self._unflagged += ruling is KEPT_UNLESS_FAILED
            if ruling.counts_against and len(listed := self._listed[ruling.standing]) < MOST_LISTED:
                listed.append(
                    FailedEpisode(case_id=group.case_id, replay=replay, reason=ruling.reason)
                )

    def check(self) -> GateCheck:
        rule, standings = self._rule, self._standings
        against = standings[Standing.BROKEN] + standings[Standing.UNKNOWN]
        applied = against + standings[Standing.KEPT]
        rate = against / applied if applied else 0.0
        undefined = self._why_undefined(applied)
        # Those that surely broke it come first.
        listed = [*self._listed[Standing.BROKEN], *self._listed[Standing.UNKNOWN]][:MOST_LISTED]
        return GateCheck(
            name=rule.name,
            passed=undefined is None and rate <= rule.max_rate,
            observed=undefined or rate,
            expected=rule.max_rate,
            detail=None if undefined else self._detail(applied, against, listed),
            episodes=() if undefined else tuple(listed),
            warnings=tuple(self._warnings(is_idle=not applied and not undefined)),
        )

    def _why_undefined(self, applied: int) -> str | None:
        if task := unknown_task(self._rule.task, self._plan):
            return task
        if not self._knows_decision:
            wanted = str(self._rule.when_decision)
            hint = suggestion(wanted, self._plan.manifest.decision_ontology)
            return f"undefined (the run has no decision {wanted!r}{hint})"
        return None if applied or self._has_answer else "undefined (no episode gave an answer)"

    def _detail(self, applied: int, against: int, listed: list[FailedEpisode]) -> str:
        text = f"{self._standings[Standing.BROKEN]:,} of {counted(applied, 'episode')} broke it"
        if unknown := self._standings[Standing.UNKNOWN]:
            text += f", and {unknown:,} cannot be shown to have kept it"
        named = [
            f"{each.case_id} replay {each.replay} ({each.reason})"
            for each in listed[:_MOST_IN_A_SENTENCE]
        ]
        more = f" and {against - len(named):,} more" if against > len(named) else ""
        return f"{text}: {', '.join(named)}{more}" if named else text

    def _warnings(self, *, is_idle: bool) -> Iterator[str]:
        for tool in self._rule.tools:
            if tool not in self._known_tools:
                yield (
                    f"a rule names the tool {tool!r}, which the run never knew"
                    + suggestion(tool, self._known_tools)
                )
        # Plans have held their cases' hashes since the release that began to record such calls.
        if not self._plan.case_hashes and (self._rule.before or self._rule.forbid):
            yield (
                "the run is from a release that did not record which calls were made at once or "
                "inside other tools, so `before` and `forbid` may miss a breach; play it again"
            )
        if self._unflagged:
            yield (
                f"{self._rule.name} takes an answered call for one that succeeded in "
                f"{counted(self._unflagged, 'episode')}, whose traces do not show failures"
            )
        if self._unseen_attempts:
            yield (
                f"the rules may have missed calls of {counted(self._unseen_attempts, 'attempt')} "
                "that were lost without a whole path, and then refilled"
            )
        if is_idle:
            yield f"{self._rule.name} applied to no episode, so its pass shows nothing"
