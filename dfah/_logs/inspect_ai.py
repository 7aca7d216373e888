"""Inspect's logs. A sample is a case, an epoch is a replay, and one score is the outcome."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from math import isclose
from pathlib import Path
from statistics import fmean
from typing import Any

from dfah._logs.calls import (
    NO_MESSAGES,
    UNKNOWN_CONTENT,
    calls_among,
    has_unknown_role,
    request,
    result,
)
from dfah._logs.records import (
    BadRecord,
    Log,
    LoggedEpisode,
    amount_of,
    index_of,
    name_of,
    number_of,
    objects_of,
    outcome_of,
    part_of,
    printable,
)
from dfah_protocol.canonical import bytes_hash
from dfah_protocol.formats.pack import HARNESS_ERROR
from dfah_tracing.runs import TracedCall

_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_AVERAGES = {"accuracy", "mean"}
_ATTACHMENT = "attachment://"
_Exchanges = list[dict[str, Any]]


def _score(value: Any) -> float | None:
    """As Inspect reads a score's value. None for what is neither a grade nor a number."""
    if isinstance(value, str):
        value = _GRADES.get(value, _WORDS.get(value.lower(), value))
    with suppress(BadRecord):
        return number_of(value, "value")
    return None


def _values(sample: Mapping[str, Any]) -> dict[str, Any]:
    """By scorer, or by SCORER.KEY where a scorer gives several values."""
    values: dict[str, Any] = {}
    scores = part_of(sample, "scores", dict)
    for scorer in scores:
        if isinstance(value := part_of(scores, scorer, dict).get("value"), dict):
            values |= {printable(f"{scorer}.{key}"): each for key, each in value.items()}
        else:
            values[name_of(scorer, "scores")] = value
    return values


def _resolved(value: Any, attachments: Mapping[str, Any]) -> Any:
    """Inspect stores a long text once, and refers to it."""
    if isinstance(value, str) and value.startswith(_ATTACHMENT):
        return attachments.get(value.removeprefix(_ATTACHMENT), value)
    if isinstance(value, dict):
        return {key: _resolved(each, attachments) for key, each in value.items()}
    return [_resolved(each, attachments) for each in value] if isinstance(value, list) else value


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(map(_text, content))
    if isinstance(content, dict):
        is_text = content.get("type") == "text"
        return str(content.get("text")) if is_text else json.dumps(content, sort_keys=True)
    return "" if content is None else str(content)


def _result(call_id: Any, content: Any, error: Any) -> dict[str, Any]:
    return result(call_id, _text(content), failed=bool(error))


def _in_messages(messages: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Examples in the prompt may hold calls too, but the agent did not make those."""
    examples = set()
    for message in messages:
        content, calls = message.get("content"), objects_of(message, "tool_calls")
        if message.get("source") == "input":
            examples |= {str(call.get("id")) for call in calls}
        elif message.get("role") == "assistant":
            for block in objects_of(message, "content") if isinstance(content, list) else ():
                if block.get("type") == "tool_use":  # The provider ran it.
                    arguments = {"arguments": block.get("arguments")}
                    yield request(block.get("id"), block.get("name"), arguments)
                    yield _result(block.get("id"), block.get("result"), block.get("error"))
            for call in calls:
                yield request(call.get("id"), call.get("function"), call.get("arguments"))
        elif message.get("role") == "tool" and str(message.get("tool_call_id")) not in examples:
            yield _result(message.get("tool_call_id"), content, message.get("error"))


def _agents_events(parent: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """All but the scorers'. Older logs have steps in place of spans, and nest a subtask's."""
    scoring: set[str] = set()
    open_scorers = 0
    for event in objects_of(parent, "events"):
        kind, is_scorer = event.get("event"), event.get("type") in ("scorers", "scorer")
        if kind == "step" and is_scorer:
            open_scorers += 1 if event.get("action") == "begin" else -1
        elif kind == "span_begin" and (is_scorer or str(event.get("parent_id")) in scoring):
            scoring.add(str(event.get("id")))
        elif open_scorers <= 0 and str(event.get("span_id")) not in scoring:
            yield event
            yield from _agents_events(event)


def _in_events(events: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """The calls that follow one model event were asked for at once, so their results wait."""
    waiting: _Exchanges = []
    has_model = False
    for event in events:
        kind = event.get("event")
        if kind == "model" or not has_model:
            yield from waiting
            waiting, has_model = [], kind == "model"
        if kind == "tool":
            yield request(event.get("id"), event.get("function"), event.get("arguments"))
            waiting.append(_result(event.get("id"), event.get("result"), event.get("error")))
    yield from waiting


def _ids(exchanges: _Exchanges) -> set[str]:
    return {str(each["content"][0]["id"]) for each in exchanges if each["role"] == "assistant"}


def _calls(sample: Mapping[str, Any]) -> Sequence[TracedCall] | str:
    """Agents may drop calls from the messages, and Inspect sees no event for a bridged tool."""
    messages = objects_of(sample, "messages")
    said, ran = [*_in_messages(messages)], [*_in_events(_agents_events(sample))]
    if not messages and not ran:
        return NO_MESSAGES
    if has_unknown_role(messages):
        return UNKNOWN_CONTENT
    if not (_ids(ran) <= _ids(said) or _ids(said) <= _ids(ran)):
        return "the messages and the events each show calls that the other lacks"
    fuller = said if _ids(ran) <= _ids(said) else ran
    return calls_among(_resolved(fuller, part_of(sample, "attachments", dict)))


def _add_usage(episode: LoggedEpisode, by_model: dict[str, Any]) -> None:
    usages = [part_of(by_model, model, dict) for model in by_model]

    def total(key: str) -> int:
        return sum(index_of(each.get(key), key) or 0 for each in usages)

    if usages:
        # Inspect counts cached tokens apart from the input.
        cached = total("input_tokens_cache_read")
        given = total("input_tokens") + cached + total("input_tokens_cache_write")
        episode.tokens = given, total("output_tokens"), cached, total("reasoning_tokens")
        costs = [amount_of(each.get("total_cost"), "total_cost") for each in usages]
        episode.cost_usd = None if None in costs else sum(filter(None, costs), 0.0)


class _Reader:
    def __init__(self, header: Mapping[str, Any], score: str | None) -> None:
        self._header, self._spec = header, part_of(header, "eval", dict)
        self.task = name_of(self._spec.get("task"), "task")
        self.model = name_of(self._spec["model"], "model") if self._spec.get("model") else None
        self._results = objects_of(part_of(header, "results", dict), "scores")
        scorers = [each.get("name") for each in objects_of(self._spec, "scorers")]
        scorers += [each.get("scorer") for each in self._results]
        self._chosen = score or next((str(each) for each in scorers if each), None)
        self._averaged = {
            name
            for each in self._results
            if part_of(each, "metrics", dict).keys() & _AVERAGES
            for name in (str(each.get("name")), f"{each.get('scorer')}.{each.get('name')}")
        }
        # By score and then by sample, to hold their mean against Inspect's own.
        self._given: defaultdict[str, dict[str, list[float]]] = defaultdict(dict)

    def read(self, sample: Mapping[str, Any]) -> LoggedEpisode:
        case_id, epoch = name_of(sample.get("id"), "id"), index_of(sample.get("epoch"), "epoch")
        episode = LoggedEpisode(case_id, self.task, epoch, self.model, calls=_calls(sample))
        episode.latency_s = amount_of(sample.get("total_time"), "total_time")
        _add_usage(episode, part_of(sample, "model_usage", dict))
        asked = _resolved(sample.get("input"), part_of(sample, "attachments", dict))
        if isinstance(asked, list):
            asked = [each.get("content") for each in objects_of({"input": asked}, "input")]
        episode.input_hash = bytes_hash(printable(_text(asked)).encode())
        if task_id := self._spec.get("task_id"):  # A retry keeps it.
            episode.identity = ascii((task_id, case_id, epoch))
        values = _values(sample)
        for name, value in values.items():
            number = _score(value)
            if number is None and isinstance(value, str) and name in self._averaged:
                number = 0.0
                episode.doubt = "have a score that is no grade, which counts as 0 as in Inspect"
            if number is not None:
                episode.scores[name] = number
                self._given[name].setdefault(case_id, []).append(number)
        if sample.get("error"):
            episode.error_kind = HARNESS_ERROR
        else:
            episode.decision = self._outcome(values)
        return episode

    def _outcome(self, values: dict[str, Any]) -> str | None:
        if self._chosen not in values:
            prefix = f"{self._chosen}." if self._chosen else ""
            # Fixed for the rest of the log, so that every outcome is of one score.
            self._chosen = min((n for n in values if n.startswith(prefix)), default=self._chosen)
        value = values.get(self._chosen or "")
        if (number := _score(value)) is not None:
            return outcome_of(number)
        return printable(value) if isinstance(value, str) and value.strip() else None

    def notes(self) -> Iterator[str]:
        if (status := self._header.get("status", "started")) != "success":
            yield f"Inspect did not finish {self.task}: its status is {status!a}"
        if self._header.get("invalidated"):
            yield f"the log of {self.task} has samples that were marked invalid, and they count"
        for each in self._results:
            scorer, name = str(each.get("scorer")), str(each.get("name"))
            name = f"{scorer}.{name}" if f"{scorer}.{name}" in self._given else name
            metrics = part_of(each, "metrics", dict)
            for metric in sorted(metrics.keys() & _AVERAGES):
                stated = _score(part_of(metrics, metric, dict).get("value"))
                if stated is None or name not in self._given:
                    continue
                ours = fmean(map(fmean, self._given[name].values()))
                if not isclose(stated, ours, abs_tol=1e-9):
                    reducer = (
                        f" with the reducer {each['reducer']!a}" if each.get("reducer") else ""
                    )
                    yield (
                        f"Inspect gives {name} the {metric} {stated:.3f}{reducer}, "
                        f"but the mean of its epochs is {ours:.3f}"
                    )


def inspect_log(
    path: Path, header: Mapping[str, Any], samples: Iterable[tuple[Any, Any]], score: str | None
) -> Log:
    reader, spec = _Reader(header, score), part_of(header, "eval", dict)
    sample_ids = part_of(part_of(spec, "dataset", dict), "sample_ids", list)
    return Log(
        path,
        "Inspect",
        reader.task,
        samples,
        reader.read,
        model=reader.model,
        replays=index_of(part_of(spec, "config", dict).get("epochs"), "epochs") or 0,
        case_ids=[name_of(each, "sample_ids") for each in sample_ids],
        task=reader.task,
        notes=reader.notes,
    )
