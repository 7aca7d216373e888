"""Tells the operator why episodes fail, without flooding the log."""

import traceback
from collections import Counter

from dfah_protocol.formats.pack import Outcome
from dfah_protocol.log import log
from dfah_worker.execution.jobs import Job

_LOGGED_IN_FULL = 3
_MOST_CAUSES = 10_000
_HINTS = {
    "parse_failure": (
        "the answer needs exactly one line `DECISION: <label>` with an allowed label or, for a "
        "value, `ANSWER: <value>`; reasoning does not count, and a number's sign, scale and unit "
        "must be plain"
    ),
    "tool_capture_incomplete": (
        "the agent answered although a tool call failed or was rejected; "
        "--tool-errors-as-steps measures such episodes"
    ),
    "left_recording": "the agent raised after a call that its recording lacks",
    "turn_limit": "the model was still calling tools at `max_turns`",
    "cost_limit": "the episode had spent its --max-episode-cost-usd, and wanted another request",
    "content_filter": "the provider's content filter stopped the answer",
    "refusal": "the model declined to answer",
    "malformed_tool_call": "the provider could not read the tool call that the model wrote",
    "token_limit": "the model's answer was cut off; allow more tokens in `settings`",
}


def _origin(error: BaseException | None) -> tuple[str, int] | None:
    frames = list(traceback.walk_tb(error.__traceback__)) if error else []
    return (frames[-1][0].f_code.co_filename, frames[-1][1]) if frames else None


class FailureLog:
    """Logs the first few failures of each cause in a run, and then every doubling."""

    def __init__(self) -> None:
        self._seen: Counter[object] = Counter()

    def note(self, job: Job, outcome: Outcome, error: BaseException | None) -> None:
        fields = {"status": str(outcome.status), "kind": outcome.error_kind}
        self._log("episode_failed", job, error, fields)

    def note_tear_down(self, job: Job, error: BaseException) -> None:
        self._log("episode_teardown_failed", job, error, {})

    def _log(
        self, event: str, job: Job, error: BaseException | None, fields: dict[str, str | None]
    ) -> None:
        if len(self._seen) > _MOST_CAUSES:
            self._seen.clear()
        kind = fields.get("kind")
        cause = (job.setup.run_id, kind, _origin(error))
        self._seen[cause] += 1
        times = self._seen[cause]
        if times > _LOGGED_IN_FULL and times.bit_count() > 1:
            return
        detail = {}
        if error is not None and times <= _LOGGED_IN_FULL:
            detail["exception"] = "".join(traceback.format_exception(error)).rstrip()
        if kind in _HINTS:
            detail["hint"] = _HINTS[kind]
        log.warning(
            event,
            run=job.setup.run_name,
            case=job.case.effective_case_id,
            replay=job.replay_index,
            **fields,
            times=times,
            **detail,
        )
