"""Deleting or renaming any attribute of a recorded trace gives the same path or none.

So does losing any one span, if the others show it. The suite tries every span, and a seeded sample
of the attributes. `python tests/tracing/test_damaged_traces.py` tries them all.
"""

import random
import sys
from collections import defaultdict
from pathlib import Path

import pytest
from msgspec import UNSET
from msgspec.structs import replace

from dfah._files.traces import read_spans
from dfah_tracing.otlp import Decoder
from dfah_tracing.reader import read_episode, read_trace
from dfah_tracing.runs import Unavailable

DATA = Path(__file__).parents[1] / "data"
FILES = [
    *sorted(DATA.glob("traces/*/traces.pb")),
    *sorted(path for path in DATA.glob("misread-traces/*") if path.suffix != ".md"),
    *sorted(DATA.glob("frameworks/*/*.pb.gz")),
]
FOLDERS = sorted({path.parent.relative_to(DATA).as_posix() for path in FILES})
RENAMINGS = (
    lambda _key: None,
    lambda key: f"{key}_v2",
    lambda key: f"vendor.{key}",
    lambda key: "_v2.".join(key.rsplit(".", 1)) if "." in key else key.upper(),
)


def runs_in(path):
    spans = list(read_spans(path, Decoder(base64_ids=True), pytest.fail))
    if path.suffix == ".gz":
        return [spans]
    traces = defaultdict(list)
    for span in spans:
        traces[span.trace_id].append(span)
    return list(traces.values())


def places(spans):
    """Each attribute: the position of its span, that of its event if it has one, and its key."""
    for at, span in enumerate(spans):
        yield from ((at, None, key) for key in span.attributes)
        for number, event in enumerate(span.events):
            yield from ((at, number, key) for key in event.attributes)


def damaged(spans, place, rename):
    at, number, key = place

    def changed(holder):
        pairs = ((rename(k) if k == key else k, v) for k, v in holder.attributes.items())
        return replace(holder, attributes={k: v for k, v in pairs if k})

    span = spans[at]
    events = tuple(changed(e) if n == number else e for n, e in enumerate(span.events))
    span = changed(span) if number is None else replace(span, events=events)
    return [*spans[:at], span, *spans[at + 1 :]]


def difference(whole, run):
    """How the path differs. What is shown must be the same, and what is not must be reported."""
    if isinstance(run, Unavailable) or run.calls is None:
        return None
    names = [call.name for call in run.calls]
    if isinstance(whole, Unavailable) or whole.calls is None:
        return f"a path where there was none: {names}"
    if names != [call.name for call in whole.calls]:
        return f"names: {names}"
    for was, call in zip(whole.calls, run.calls, strict=True):
        is_lost = call.arguments is None and "arguments" in run.missing
        if call.arguments != was.arguments and not is_lost:
            return f"arguments of {call.name}: {call.arguments}"
        if call.result is UNSET and "results" in run.missing:
            continue
        if call.failed != was.failed or not (call.failed or call.result == was.result):
            return f"result of {call.name}: {call.result!r}, failed={call.failed}"
    return None


def is_only_sign(whole, key):
    """Where an instrumentation drops the provider's calls, only the tool's offer tells of them.

    Without it the trace is that of an agent with no tools, which no reader could tell apart.
    """
    is_hidden = whole.missing.get("path") is Unavailable.UNSEEN_HOSTED_CALLS
    return is_hidden and key == "gen_ai.tool.definitions"


def faults(spans, trials):
    # A lone span may be one turn of a loop, and so no whole episode.
    readers = [read_episode] * (len(spans) > 1)
    readers += [read_trace] * (len({span.trace_id for span in spans}) == 1)
    for read in readers:
        whole = read(spans)
        # Spans that held several runs, or part of one, have no path to keep.
        for place, rename in () if isinstance(whole, Unavailable) else trials:
            if is_only_sign(whole, place[2]):
                continue
            if found := difference(whole, read(damaged(spans, place, rename))):
                at, _, key = place
                yield f"{read.__name__}, {spans[at].name}, {key} as {rename(key)}: {found}"


@pytest.mark.slow
@pytest.mark.parametrize("folder", FOLDERS)
def test_losing_an_attribute_gives_the_same_path_or_none(folder):
    chance = random.Random(folder)
    runs = [run for path in FILES if path.parent == DATA / folder for run in runs_in(path)]
    for spans in runs:
        chosen = chance.choices(list(places(spans)), k=12)
        assert list(faults(spans, [(place, chance.choice(RENAMINGS)) for place in chosen])) == []


def leaves_no_sign(lost, spans):
    """The two losses after which the trace is that of another run, which lost nothing."""
    # A tool that the model's code calls: the code need not have got as far as the call.
    is_called_by_code = lost.name == "SimpleTool" and any(s.name == "CodeAgent.run" for s in spans)
    # No model was shown the call, so the program may have made it, with a bare argument.
    is_only_reply = [span for span in spans if span.name == "ChatOpenAI"] == [lost]
    return is_called_by_code or (is_only_reply and any(span.failed for span in spans))


def with_stated_doubts(whole, run):
    """A failure that only the lost span showed is reported, as a result that may hide one."""
    if isinstance(run, Unavailable) or run.calls is None or len(run.calls) != len(whole.calls):
        return run
    calls = [
        replace(call, failed=was.failed) if call.may_hide_failure else call
        for was, call in zip(whole.calls, run.calls, strict=True)
    ]
    return replace(run, calls=tuple(calls))


@pytest.mark.slow
@pytest.mark.parametrize("folder", FOLDERS)
def test_losing_a_span_gives_the_same_path_or_none(folder):
    runs = [run for path in FILES if path.parent == DATA / folder for run in runs_in(path)]
    for spans in runs:
        whole = read_episode(spans)
        if isinstance(whole, Unavailable):
            continue
        assert whole.missing.get("path") is not Unavailable.LOST_SPAN
        for lost in spans if whole.calls is not None else ():
            run = read_episode([span for span in spans if span is not lost])
            found = difference(whole, with_stated_doubts(whole, run))
            assert found is None or leaves_no_sign(lost, spans), f"without {lost.name}: {found}"


def test_a_lost_span_is_refused_only_where_it_can_change_the_path():
    spans = runs_in(DATA / "traces/openai_agents_openinference/traces.pb")[6]

    def without(name):
        return read_episode([span for span in spans if span.name != name])

    assert without("triage_agent").calls == read_episode(spans).calls
    run = without("ownership_agent")
    assert (run.calls, run.missing["path"]) == (None, Unavailable.LOST_SPAN)


def test_a_shorter_path_would_be_noticed():
    (spans,) = runs_in(DATA / "misread-traces/smolagents.json")
    without_call = [span for span in spans if span.attributes.get("tool.name") != "screen"]
    assert difference(read_trace(spans), read_trace(without_call)) == "names: []"


if __name__ == "__main__":
    tried = found = 0
    for path in (each for each in FILES if all(word in str(each) for word in sys.argv[1:])):
        for spans in runs_in(path):
            trials = [(place, rename) for place in places(spans) for rename in RENAMINGS]
            tried += len(trials)
            for fault in faults(spans, trials):
                found += 1
                print(path.relative_to(DATA), fault, flush=True)
    print(f"{found} faults in {tried:,} damaged traces")
    sys.exit(bool(found))
