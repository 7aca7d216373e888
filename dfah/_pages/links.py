"""Where a figure or a case leads: within a page that is a file, or to a page of the console."""

from collections.abc import Mapping
from typing import Self
from urllib.parse import quote, urlencode

# Measures that share the trait of another.
_TRAITS = {
    "pairwise_dar": "dar",
    "flip_rate": "dar",
    "pairwise_tar_seq": "tar_seq",
    "path_similarity": "tar_seq",
    "flag_rate": "flagged",
    "failure_rate": "failure",
}
# Cases are sorted by four amounts, so the other figures of usage go by the nearest.
_SORTED_BY = {
    "cost_usd": "cost_usd",
    **dict.fromkeys(("latency_ms", "time_to_first_token_ms", "model_calls"), "latency_ms"),
    **dict.fromkeys(("input_tokens", "cached_input_tokens", "total_tokens"), "input_tokens"),
    **dict.fromkeys(("output_tokens", "reasoning_tokens"), "output_tokens"),
}


def score_cases(name: str) -> dict[str, str]:
    """The filter for the cases that lowered a score, the worst first."""
    return {"figure": f"score:{name}", "sort": f"score:{name}"}


def measure_cases(name: str) -> dict[str, str]:
    """The filter for the cases behind a measure of agreement or of usage."""
    return {"sort": _SORTED_BY[name]} if name in _SORTED_BY else {"figure": _TRAITS.get(name, name)}


def run_name(location: str) -> str:
    return location.rstrip("/").rpartition("/")[2]


def query_of(fields: Mapping[str, object]) -> str:
    given = {name: value for name, value in fields.items() if value}
    return urlencode(given, quote_via=quote, safe=":", errors="replace")


class Linked(str):
    """Text that leads to a case or to some cases on a page, and is plain text anywhere else."""

    __slots__ = ("case", "chosen")
    case: str
    chosen: dict[str, str]

    def __new__(cls, text: str, *, case: str = "", **chosen: str) -> Self:
        linked = super().__new__(cls, text)
        linked.case, linked.chosen = case, chosen
        return linked


class Links:
    """Those of a file, whose address holds the case and the filter after the `#`.

    `run` is a run's location or name, and is given only on a page about several runs.
    """

    is_served = False

    def cases(self, run: str = "", **chosen: str) -> str:
        """The list of cases, with the fields of a CaseFilter."""
        return f"#{query_of({'run': run_name(run), **chosen}) or 'queue'}"

    def case(self, case_id: str, run: str = "") -> str:
        return f"#{query_of({'run': run_name(run), 'case': case_id})}"

    def difference(self, baseline: str, run: str, measure: str, **chosen: str) -> str:
        """The cases behind a run's difference from its baseline."""
        return self.cases(run, **chosen)

    def follow(self, text: Linked, run: str = "") -> str:
        return self.case(text.case, run) if text.case else self.cases(run, **text.chosen)
