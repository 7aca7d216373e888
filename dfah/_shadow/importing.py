"""Makes a suite of trace files."""

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any

from msgspec import UNSET

from dfah._files import FileError
from dfah._files.traces import read_spans
from dfah._files.writing import private_file
from dfah_coordinator.shadow.cases import CaseRules, ExaminedTrace, pseudonym, without_undecided
from dfah_coordinator.shadow.examining import examine_alone
from dfah_coordinator.shadow.sampling import rank
from dfah_coordinator.shadow.scrubbing import Hook, Scrubber
from dfah_protocol.canonical import to_plain
from dfah_protocol.errors import ConfigurationError
from dfah_protocol.records.suite import Suite
from dfah_protocol.wording import counted
from dfah_tracing.otlp import Decoder
from dfah_tracing.runs import AgentRun, TracedCall
from dfah_tracing.spans import Span

_MOST_SPANS_IN_A_FILE = 2_000_000
SUITE_SUFFIXES = (".json", ".yaml", ".yml")


def examine_files(
    paths: Sequence[Path],
    rules: CaseRules,
    hook: Hook | None,
    sample_rate: float,
    warn: Callable[[str], None],
) -> list[ExaminedTrace]:
    """Each turn of each sampled trace, oldest first. A trace may be spread over the files."""
    traces: defaultdict[str, list[Span]] = defaultdict(list)
    scrubber, seen = Scrubber(hook), 0
    for path in paths:
        decoder = Decoder(
            lambda trace_id: rank(trace_id) < sample_rate,
            base64_ids=True,
            most_spans=_MOST_SPANS_IN_A_FILE,
        )
        for span in read_spans(path, decoder, warn):
            traces[span.trace_id].append(scrubber.span(span))
        seen += decoder.seen
        if decoder.rejected:
            warn(f"{path}: {decoder.rejected:,} of its spans were left out: {decoder.problem}")
        if not decoder.seen and len(paths) > 1:
            warn(f"{path} holds no spans")
    if not seen:
        raise FileError(paths[0], None, "holds no spans; give a file of OTLP traces")
    in_order = sorted(traces.values(), key=lambda spans: min(span.start_ns for span in spans))
    return without_undecided(
        [turn for spans in in_order for turn, _ in examine_alone(spans, rules)]
    )


def key_from(examined: Sequence[ExaminedTrace]) -> bytes:
    """A key that only someone with the same traces can know, so an import can be repeated."""
    roots = sorted(f"{s.root_span_id}@{s.run.started_ns}" for s in examined if s.run)
    return sha256(" ".join(roots).encode()).digest()


def summary_lines(examined: Sequence[ExaminedTrace]) -> list[str]:
    cases = [each for each in examined if each.reason is None]
    traces = sum(each.position == 1 for each in examined)
    turns = f" turns={len(examined)}" if len(examined) > traces else ""
    lines = [f"traces={traces}{turns} cases={len(cases)} skipped={len(examined) - len(cases)}"]
    if later := sum(bool(each.history) for each in cases):
        lines.append(
            f"{counted(later, 'case')} with a history, which the agent must be able to take. "
            "--first-turns leaves such cases out."
        )
    if free := sum(each.decision is None for each in cases):
        lines.append(
            f"{counted(free, 'case')} in free text, with no label: paths are measured, and DAR is "
            "unavailable."
        )
    return lines


def has_examples_for_history(examined: Sequence[ExaminedTrace]) -> bool:
    """Whether every trace opens with the same exchange, as the examples in a prompt do."""
    openings = [each.history[:2] for each in examined if each.run and each.position == 1]
    inputs = {each.run.input for each in examined if each.run}
    return (
        len(inputs) > 2
        and len(openings) > 2
        and all(openings)
        and all(each == openings[0] for each in openings)
    )


def describe_run(run: AgentRun, trace: ExaminedTrace, key: bytes) -> dict[str, Any]:
    return {
        "trace_id": run.trace_id,
        "case_id": None if trace.reason else pseudonym(key, run.trace_id, trace.position),
        "skipped": trace.reason,
        "input": run.input,
        **({"history": trace.history} if trace.history else {}),
        "tool_names": [call.name for call in run.calls or ()],
        "tool_calls": list(map(_describe_call, run.calls or ())),
        "output": run.output,
        "decision": trace.decision and trace.decision.upper(),
    }


def _describe_call(call: TracedCall) -> dict[str, Any]:
    described: dict[str, Any] = {"name": call.name, "arguments": call.arguments}
    if call.failed:
        described["error"] = {"type": call.error_type, "message": call.error_message}
    elif call.result is not UNSET:
        described["result"] = call.result
    return described


def write_suite(suite: Suite, path: Path) -> None:
    """Readable by its owner alone, since it holds production's content."""
    cases = [
        {
            "case_id": case.case_id,
            **({"history": case.history} if case.history else {}),
            "input": case.input,
            "metadata": case.metadata,
        }
        for case in suite.cases
    ]
    named = {name: getattr(suite, name) for name in ("suite_id", "suite_version", "decisions")}
    document = to_plain({**named, "cases": cases})
    if path.suffix.lower() == ".json":
        text = json.dumps(document, indent=2, ensure_ascii=False) + "\n"
    else:
        import yaml

        text = yaml.safe_dump(document, allow_unicode=True, sort_keys=False, width=100)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with private_file(path) as file:
            file.write(text.encode())
    except OSError as error:
        raise ConfigurationError(f"cannot write {path}: {error.strerror}") from None
