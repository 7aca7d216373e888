"""The parts of a policy that are checked on episodes: rules on paths, and limits on scores."""

from dfah_protocol.records.base import Number, Record, Share, Text


class PathRule(Record, frozen=True, kw_only=True):
    """A tool that each episode must call with success (`require`), or must not call (`forbid`)."""

    require: Text | None = None
    forbid: Text | None = None
    # The required call must have ended before this tool is first called, if it is called.
    before: Text | None = None
    when_decision: Text | None = None
    task: Text | None = None
    # The share of the episodes that it applies to which may break it.
    max_rate: Share = 0.0

    def _check(self) -> None:
        if (self.require is None) == (self.forbid is None):
            raise ValueError("a rule needs one of require and forbid; write a rule for each tool")
        if self.before is not None and self.require is None:
            raise ValueError("before goes with require, as in {require: screen, before: pay}")
        if self.before is not None and self.before == self.require:
            raise ValueError(f"{self.before!r} cannot be required before itself")
        # A pattern or a list would match no call, and so forbid nothing.
        for tool in self.tools:
            if tool != tool.strip() or not {"*", ","}.isdisjoint(tool):
                raise ValueError(
                    f"a rule takes the exact name of one tool, not {tool!r}; write a rule for each"
                )

    @property
    def tools(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.require, self.forbid, self.before)))

    @property
    def name(self) -> str:
        """Of its check."""
        words = [
            f"{key} {value}"
            for key, value in [
                ("require", self.require),
                ("forbid", self.forbid),
                ("before", self.before),
                ("when", self.when_decision),
            ]
            if value is not None
        ]
        return f"{task_prefix(self.task)}rule[{' '.join(words)}]"


class ScoreLimit(Record, frozen=True, kw_only=True):
    """Limits on the mean of a score, or on an end of that mean's 95% interval."""

    score: Text
    task: Text | None = None
    min: Number | None = None
    max: Number | None = None
    min_low: Number | None = None
    max_high: Number | None = None

    def _check(self) -> None:
        if not self.bounds:
            raise ValueError(f"give the score {self.score!r} a min, max, min_low or max_high")

    @property
    def bounds(self) -> dict[str, float]:
        """The limits that are set, by key."""
        given = {key: getattr(self, key) for key in ("min", "max", "min_low", "max_high")}
        return {key: limit for key, limit in given.items() if limit is not None}

    def name(self, bound: str) -> str:
        """Of the check of one of its bounds."""
        return f"{task_prefix(self.task)}score[{self.score}].{bound}"


def task_prefix(task: str | None) -> str:
    return "" if task is None else f"task[{task}]."
