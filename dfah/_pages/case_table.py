"""Every case of a run as a row of CSV that is safe to open in a spreadsheet."""

import csv
import io
import re

from dfah_coordinator.measures.estimates import pairwise_of
from dfah_coordinator.measures.groups import Group
from dfah_coordinator.measures.review import decision_counts, finding_of
from dfah_coordinator.measures.similarity import path_similarity

_COLUMNS = (
    *("case_id", "task", "eligible", "finding", "decisions", "replays", "reasons"),
    *("dar", "tar_seq", "tar_bag", "tar_set", "tar_strong", "gap"),
    *("pairwise_dar", "pairwise_tar_seq", "path_similarity"),
)
_MEASURE_COLUMNS = len(_COLUMNS) - _COLUMNS.index("dar")
# Some locales split cells at semicolons, and some programs obey the full-width signs.
_FORMULA_START = re.compile(r"(?:^|(?<=[;\t\r\n]))(?=[\s\"]*[=+\-@＝＋－＠])|^(?=[\t\r])")


def _inert(text: str) -> str:
    return _FORMULA_START.sub("'", text)


class CaseTable:
    """An observer. An ineligible case has its reasons, and empty cells for its measures."""

    def __init__(self) -> None:
        self._bytes = io.BytesIO()
        self._text = io.TextIOWrapper(self._bytes, encoding="utf-8", newline="")
        self._rows = csv.writer(self._text)
        self._rows.writerow(_COLUMNS)

    def __call__(self, group: Group) -> None:
        finding, measures = "", [""] * _MEASURE_COLUMNS
        if (case := group.report) is not None:
            tar, finding = case.tar, finding_of(case)
            values: tuple[float, ...] = (
                case.dar,
                tar.seq,
                tar.bag,
                tar.set,
                tar.strong,
                case.gap,
                *pairwise_of(group),
            )
            values += (path_similarity(group),)
            measures = [f"{value:.6f}".rstrip("0").rstrip(".") for value in values]
        self._rows.writerow(
            [
                _inert(group.case_id),
                _inert(group.task),
                "true" if case else "false",
                finding,
                " ".join(f"{label}:{count}" for label, count in decision_counts(group)),
                len(group.replays) - group.replays.count(None),
                " ".join(group.reasons),
                *measures,
            ]
        )

    def encoded(self) -> bytes:
        self._text.flush()
        table = self._bytes.getvalue()
        # Excel reads UTF-8 only after this mark. Other readers trip on it, so ASCII goes without.
        return table if table.isascii() else b"\xef\xbb\xbf" + table
