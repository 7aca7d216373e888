"""The one list of what makes a run's figures doubtful. Whatever shows a figure shows this too."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping

from dfah_coordinator.evidence.filtered import keeps_no_call, unmatched_patterns
from dfah_coordinator.evidence.reading import Reading
from dfah_coordinator.measures.eligibility import PAYLOAD_MISMATCH
from dfah_coordinator.measures.task_sizes import look_alikes, lopsided
from dfah_protocol.agent_kinds import Abilities, kind_of_adapter
from dfah_protocol.canonical import content_hash
from dfah_protocol.formats.journal import Stop
from dfah_protocol.formats.pack import SETUP_FAILED
from dfah_protocol.money import cost_micros, format_usd
from dfah_protocol.recording import UNLISTED_TOOL
from dfah_protocol.records.report import played_cases
from dfah_protocol.request_parts import REMEDIES
from dfah_protocol.scores import SCORE_DOUBTS
from dfah_protocol.wording import counted
from dfah_tracing.runs import Unavailable

_MOST_NAMED = 8
# A smaller sample misses a fault in a tenth of the cases more than once in twenty times.
_FEWEST_SAMPLED = 29


def warnings_of(reading: Reading, *, with_stop: bool = True) -> list[str]:
    """What a reader of the measures must also know, as sentences.

    Studies and shadow windows say themselves why a run stopped, and so leave that out.
    """
    sources = (_stop, *_SOURCES) if with_stop else _SOURCES
    if reading.plan.imported is not None:
        # Their remedies are for a run that is played here.
        sources = tuple(each for each in sources if each not in (_costs, _trace_gaps))
    return [*_filter(reading), *(each for source in sources for each in source(reading.whole))]


def gathered_warnings(by_run: Mapping[str, Iterable[str]], *, everyone: str) -> list[str]:
    """Each warning of several runs once, after the names of the runs that have it."""
    named: defaultdict[str, list[str]] = defaultdict(list)
    for name, warnings in by_run.items():
        for warning in warnings:
            named[warning].append(name)
    return [
        f"{everyone if len(names) == len(by_run) > 1 else ', '.join(names)}: {warning}"
        for warning, names in named.items()
    ]


def _listed(items: list[str]) -> str:
    more = len(items) - _MOST_NAMED
    return ", ".join(items[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")


def _causes(counts: Counter[str]) -> str:
    ranked = sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))
    return _listed([f"{kind}={count}" for kind, count in ranked])


def _filter(reading: Reading) -> Iterator[str]:
    if not reading.only_tools:
        return
    kept, total = reading.tally.tool_calls.total, reading.whole.tally.tool_calls.total
    yield (
        f"paths hold only the calls of {','.join(reading.only_tools)} ({kept:,} of {total:,}), "
        "so their measures are not the sealed ones"
    )
    yield from unmatched_patterns(reading, reading.only_tools)
    if keeps_no_call(reading):
        yield "no eligible case has such a call, so TAR compares empty paths"


def _stop(reading: Reading) -> Iterator[str]:
    report = reading.report
    if reading.stop is None:
        yield (
            f"the run is unfinished: {report.episodes_completed} of {report.episodes_planned} "
            "episodes are stored, and these measures will change"
        )
    elif reading.stop is Stop.BUDGET:
        yield (
            f"the budget of {format_usd(reading.controls.budget_micros or 0)} stopped the run "
            f"after {format_usd(cost_micros(report.total_cost_usd))}; "
            "a higher --budget-usd continues it"
        )
    elif reading.stop is Stop.SETTLED:
        whole = "suite" if reading.plan.groups == reading.plan.suite_cases_total else "sample"
        yield (
            f"the run stopped early, after {played_cases(report):,} of {report.cases_selected:,} "
            f"cases. Its verdict is on the whole {whole}, but its figures are of those cases "
            "alone, and may lean towards the verdict; `dfah resume` plays the rest"
        )
    elif reading.stop in (Stop.HALTED, Stop.CANCELLED) and report.partial_reason:
        yield report.partial_reason


def _imported(reading: Reading) -> Iterator[str]:
    if (imported := reading.plan.imported) is None:
        return
    tally, gaps = reading.tally, reading.tally.trace_gaps
    formats = " and ".join(sorted({file.format for file in imported.files}))
    yield (
        f"the episodes were imported from {formats} logs, not observed, "
        "so nothing shows that the agent and its requests stayed the same"
    )
    yield from imported.warnings
    if reading.report.metrics_available and not tally.tool_calls.total:
        yield "the logs show no tool call, so TAR compares empty paths"
    if gaps.unflagged_results:
        yield f"the logs do not show whether {counted(gaps.unflagged_results, 'tool call')} failed"
    if gaps.unseen_results:
        yield (
            f"the logs do not show the results of {counted(gaps.unseen_results, 'tool call')}, "
            "so TARstrong does not cover them"
        )
    if tally.unknown_costs:
        yield f"the logs give no cost for {tally.unknown_costs:,} of {tally.attempts:,} episodes"


def _injected_faults(reading: Reading) -> Iterator[str]:
    if faults := reading.plan.design.tool_faults:
        yield (
            f"tool faults were injected ({faults.kind}, at a rate of {faults.rate:g}), "
            "so these are not the agent's figures with working tools"
        )


def _failed_tool_calls(reading: Reading) -> Iterator[str]:
    if failing := reading.tally.tool_calls.failing():
        tools = [
            f"{each.tool} {each.failed:,} of {each.calls:,}"
            + (" (every call)" if each.failed == each.calls else "")
            + each.by_cause
            for each in failing
        ]
        yield (
            f"{sum(each.failed for each in failing):,} of "
            f"{counted(reading.tally.tool_calls.total, 'tool call')} failed: {_listed(tools)}. "
            "Replays that fail alike still agree; a policy can set max_failed_tool_call_rate"
        )


def _unseen_tools(reading: Reading) -> Iterator[str]:
    report, tally = reading.report, reading.tally
    if tally.tool_calls.total or not report.metrics_available:
        return
    abilities = kind_of_adapter(report.manifest.adapter).abilities
    if tally.trace_gaps.were_tools_offered:
        yield (
            "the model was offered tools, but no trace shows a call, so TAR compares empty paths; "
            "if the agent does call them, its instrumentation does not record that"
        )
    elif abilities.runs_tools_elsewhere:
        yield f"no tool call was seen, so TAR compares empty paths; {how_calls_are_seen(abilities)}"
    elif report.manifest.tool_schema_hash != content_hash([]):
        yield (
            "the suite declares tools, but no tool call was captured, so TAR compares empty paths; "
            + how_calls_are_seen(abilities)
        )


def _nested_tools(reading: Reading) -> Iterator[str]:
    if names := sorted(reading.tally.nested_tools):
        yield (
            f"the calls that sub-agents made ({_listed(names)}) are in no path, so TAR would not "
            "show that one was skipped; measure a sub-agent as an agent of its own"
        )


def how_calls_are_seen(abilities: Abilities) -> str:
    if abilities.runs_tools_elsewhere:
        return (
            "dfah sees only the calls that are in a program's model requests, "
            "or in a service's messages or spans"
        )
    if abilities.brings_tools and not abilities.is_observed:
        return "the model asked for none; check the prompt, and that the endpoint supports tools"
    return "call tools through context.tools, or use dfah.traced_agent"


def _failed_episodes(reading: Reading) -> Iterator[str]:
    if not (failures := reading.tally.failures):
        return
    yield f"{failures.total()} of {reading.tally.episodes} episodes failed ({_causes(failures)})"
    remedies = {f"trace_{gap}": gap.remedy for gap in Unavailable}
    remedies["trace_other_model"] = "The agent never called the `model` that dfah was given."
    remedies["trace_other_version"] = "The spans show another service.version than `version`."
    remedies[UNLISTED_TOOL] = "A tool that is not listed as read-only really ran; the log names it."
    for kind, count in sorted(failures.items()):
        if kind in remedies:
            yield f"{counted(count, 'episode')} failed with {kind}. {remedies[kind]}"


def _lost_attempts(reading: Reading) -> Iterator[str]:
    tally = reading.tally
    if lost := tally.lost_attempts:
        refilled = (
            f", and {tally.refilled_attempts} of them refilled; the measures leave those out"
            if tally.refilled_attempts
            else ""
        )
        yield f"{lost.total()} attempts were lost ({_causes(lost)}){refilled}"
    if reading.late_results:
        yield f"{reading.late_results} results came after the seal; resume to count them"


def _state(reading: Reading) -> Iterator[str]:
    if count := reading.tally.lost_attempts[SETUP_FAILED]:
        yield (
            f"the set-up of {counted(count, 'attempt')} failed before the agent was called; "
            "the worker's log says why, and a resume with --refill plays them"
        )
    if count := reading.tally.failed_teardowns:
        yield (
            f"the tear-down of {counted(count, 'episode')} failed, so later replays may have "
            "found its state; the worker's log says why"
        )


def _differing_requests(reading: Reading) -> Iterator[str]:
    if not (cases := reading.tally.reasons[PAYLOAD_MISMATCH]):
        return
    start = f"the replays of {counted(cases, 'case')} sent different requests ({PAYLOAD_MISMATCH})"
    if not (parts := reading.tally.differing_parts):
        yield f"{start}; keep clocks, random ids and fallback models out of the first request"
    for part, count in parts.most_common():
        otherwise = "" if part == "model" else "; if it is meant to, give --varying-requests"
        yield f"{start}: the {part} differed in {count:,}; {REMEDIES[part]}{otherwise}"


def _varied_input(reading: Reading) -> Iterator[str]:
    # Also when all first requests were equal, since later ones are not compared.
    if reading.plan.design.varying_requests and (cases := reading.report.observed_groups):
        yield (
            "requests were expected to differ between replays, so the variation includes that of "
            f"the input; the first request differed in {reading.tally.varied_inputs:,} of "
            f"{counted(cases, 'eligible case')}"
        )


def _free_text(reading: Reading) -> Iterator[str]:
    if 0 < (decided := reading.report.decided_groups) < (cases := reading.report.observed_groups):
        yield (
            f"DAR, the gap, flips and flags cover only {decided:,} of {cases:,} eligible cases; "
            "the others are answered in free text"
        )


def _costs(reading: Reading) -> Iterator[str]:
    controls, tally = reading.controls, reading.tally
    highest = cost_micros(tally.highest_cost_usd)
    if controls.budget_micros is not None and highest > controls.reservation_micros:
        remedy = (
            "; raise --max-episode-cost-usd to continue" if reading.stop is Stop.OVERRUN else ""
        )
        yield (
            f"an episode cost {format_usd(highest)}, more than its reservation of "
            f"{format_usd(controls.reservation_micros)}{remedy}"
        )
    abilities = kind_of_adapter(reading.report.manifest.adapter).abilities
    if abilities.shows_only_requests and controls.reservation_micros and tally.unpriced_episodes:
        yield (
            "--max-episode-cost-usd cannot stop requests of unknown cost in time, so "
            f"{counted(tally.unpriced_episodes, 'episode')} may have spent more than that"
        )
    counted_as = "their reservations" if controls.reservation_micros else "nothing"
    for cause, count in tally.unknown_cost_causes.most_common():
        yield (
            f"the cost of {count} of {tally.attempts} attempts is unknown, "
            f"and the total counts {counted_as} for them: {cause}"
        )


def _trace_gaps(reading: Reading) -> Iterator[str]:
    gaps = reading.tally.trace_gaps
    if gaps.unflagged_results:
        source, remedy = "traces", "run each tool in a span that has the attribute gen_ai.tool.name"
        if kind_of_adapter(reading.report.manifest.adapter).abilities.shows_only_requests:
            source, remedy = "model requests", "read some results with --transcripts"
        yield (
            f"the {source} do not show whether {counted(gaps.unflagged_results, 'tool call')} "
            f"failed, so a dead tool would look steady; {remedy}"
        )
    if gaps.unseen_results:
        yield (
            f"the traces do not show the results of {counted(gaps.unseen_results, 'tool call')}, "
            "which count as empty, so TARstrong does not cover them"
        )
    if gaps.episodes_with_refusals:
        yield (
            f"in {counted(gaps.episodes_with_refusals, 'episode')}, the provider refused a request "
            "and the program answered all the same, so a fixed fallback would look steady; "
            "the log has the error as request_refused"
        )
    if gaps.assumed_traces:
        yield (
            f"{counted(gaps.assumed_traces, 'trace')} counted as whole only because of "
            "spans.assume_complete; a lost span would have shortened such a path unseen"
        )
    if gaps.were_spans_late:
        yield (
            "spans of model or tool calls came after their episode had been counted, so a path "
            "or a cost may be short; raise spans.settle_s, and run again"
        )
    if gaps.provider_calls:
        yield (
            f"the provider ran {counted(gaps.provider_calls, 'tool call')}, "
            "and any fee for that is not in the cost"
        )
    if names := sorted(gaps.unknown_token_counts):
        yield f"the spans count unknown kinds of token ({_listed(names)}), so costs may be wrong"
    for gap in Unavailable:
        if count := gaps.uncounted[gap]:
            yield f"the tokens of {counted(count, 'episode')} could not be counted. {gap.remedy}"


def small_sample(reading: Reading) -> Iterator[str]:
    sampled, total = reading.plan.groups, reading.plan.suite_cases_total
    if reading.plan.design.only_cases and sampled < total:
        yield (
            f"the run holds only {sampled} of the suite's {total:,} cases, picked with --case, "
            "so its figures and its verdict say nothing about the others"
        )
    elif sampled < min(total, _FEWEST_SAMPLED):
        yield (
            f"the run sampled only {sampled} of the suite's {total:,} cases, "
            "which can miss even a common fault; raise --sample-rate"
        )


def _sized(task: str, sizes: Counter[str]) -> str:
    return f"{task!r} ({counted(sizes[task], 'case')})"


def _task_weights(reading: Reading) -> Iterator[str]:
    planned = Counter(reading.plan.tasks)
    if len(planned) == 1:
        return
    if alike := look_alikes(planned):
        named = [" and ".join(_sized(task, planned) for task in each[:3]) for each in alike]
        yield (
            f"the tasks {_listed(named)} look alike, but each weighs as a whole task; "
            "if they are one, spell them alike"
        )
    sizes = Counter(case.task for case in reading.report.case_reports)
    if small := lopsided(sizes):
        largest = max(sizes, key=lambda task: (sizes[task], task))
        named = [_sized(task, sizes) for task in small]
        yield (
            f"every task weighs the same, so a case of {_listed(named)} "
            f"counts up to {sizes[largest] / sizes[small[0]]:,.0f} times as much as one of "
            f"{_sized(largest, sizes)}; merge small tasks, or add cases to them"
        )


def _scorers(reading: Reading) -> Iterator[str]:
    for name, count in sorted(reading.tally.scorer_failures.items()):
        yield f"the scorer {name} failed on {counted(count, 'episode')}, which its mean leaves out"
    for doubt, count in sorted(reading.tally.score_doubts.items()):
        yield f"in {counted(count, 'episode')}, {SCORE_DOUBTS.get(doubt, doubt)}"


_SOURCES: tuple[Callable[[Reading], Iterable[str]], ...] = (
    _imported,
    _injected_faults,
    _failed_tool_calls,
    _unseen_tools,
    _nested_tools,
    _failed_episodes,
    _lost_attempts,
    _state,
    _differing_requests,
    _varied_input,
    _free_text,
    small_sample,
    _task_weights,
    _costs,
    _trace_gaps,
    _scorers,
)
