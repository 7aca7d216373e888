"""Reads graders' sheets: a column for each criterion, or a row for each."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from dfah._files.rubrics import SHEET_COLUMNS
from dfah._files.tables import Row, read_table
from dfah._files.text import FileError, normal_name, shown, suggestion
from dfah_coordinator.measures.grading import Item, usual_range
from dfah_protocol.scores import UNSUPPORTED_CLAIMS
from dfah_worker.scoring.rubric import MOST_CRITERIA, Rubric

MOST_GRADERS = 50
# The column of a sheet with only one grade in a row.
SCORE = "score"
_SCORE = re.compile(r"[-+]?\d{1,9}([.,]\d{1,20})?([eE][-+]?0?\d)?")
_REPLAY = re.compile(r"(\d{1,9})([.,]0+)?")
_UNGRADED = ("", "-", "na", "n/a", "#n/a")
_MOST_FLAGGED = 10


class Grades(NamedTuple):
    # By criterion, and then by grader.
    given: dict[str, dict[str, dict[Item, float]]]
    warnings: list[str]


class _Grade(NamedTuple):
    path: Path
    line: int
    criterion: str
    grader: str
    item: Item
    value: float


def range_in(rubric: Rubric, criterion: str) -> tuple[float, float]:
    return (0, 1) if criterion == UNSUPPORTED_CLAIMS else (rubric.lowest, rubric.highest)


def read_grades(
    paths: Sequence[Path], items: Mapping[str, Item], rubric: Rubric | None = None
) -> Grades:
    """`items` are the episodes by their codes. An empty cell is a grade that was not given."""
    reader = _Reader(items, rubric, _file_names(paths))
    by_criterion: defaultdict[str, list[_Grade]] = defaultdict(list)
    for path in paths:
        if not (found := list(reader.grades_in(path))):
            cause = "; ".join(["there are no scores in it", *reader.unread.get(path, ())])
            raise FileError(path, None, cause)
        for grade in found:
            by_criterion[grade.criterion].append(grade)
        if len(by_criterion) > MOST_CRITERIA + 1:
            raise FileError(path, None, f"there are more than {MOST_CRITERIA} criteria")
    warnings = [f"{path}: {text}" for path, texts in reader.unread.items() for text in texts]
    given = {name: _checked(each, rubric, warnings) for name, each in by_criterion.items()}
    if rubric and (ungraded := [name for name in rubric.criteria if name not in given]):
        warnings.append(f"nobody graded {', '.join(ungraded)}")
    return Grades(given, warnings)


def _file_names(paths: Sequence[Path]) -> dict[Path, str]:
    """The grader of a file that names none. Copies in two folders are two graders."""
    stems = Counter(path.stem.casefold() for path in set(paths))
    return {path: path.stem if stems[path.stem.casefold()] == 1 else str(path) for path in paths}


def _checked(
    grades: list[_Grade], rubric: Rubric | None, warnings: list[str]
) -> dict[str, dict[Item, float]]:
    """One criterion's grades by grader. Only a rubric makes it certain that a grade is a slip."""
    criterion = grades[0].criterion
    if rubric:
        low, high = range_in(rubric, criterion)
        remark = f"is outside {low:g} to {high:g}, and was left out"
    else:
        low, high = usual_range([grade.value for grade in grades])
        remark = "is far from the other grades, and was counted; correct it, or give --rubric"
    by_grader: defaultdict[str, dict[Item, float]] = defaultdict(dict)
    flagged = []
    for path, line, _, grader, item, value in grades:
        if not low <= value <= high:
            flagged.append(f"{path}, line {line}: the {criterion} {value:g} {remark}")
            if rubric:
                continue
        if by_grader[grader].setdefault(item, value) != value:
            cause = f"{shown(grader)} has given this episode another {criterion} above; keep one"
            raise FileError(path, line, cause)
    warnings += flagged[:_MOST_FLAGGED]
    if more := len(flagged[_MOST_FLAGGED:]):
        warnings.append(f"the same holds for {more} more grades of {criterion}")
    return dict(by_grader)


class _Reader:
    def __init__(
        self, items: Mapping[str, Item], rubric: Rubric | None, names: Mapping[Path, str]
    ) -> None:
        self._file_names = names
        self._by_code = items
        self._items = set(items.values())
        self._variants = {item.variant for item in self._items}
        self._criteria = rubric and [*rubric.criteria, UNSUPPORTED_CLAIMS]
        self._graders: dict[str, str] = {}
        # Why columns were not read.
        self.unread: dict[Path, list[str]] = {}

    def grades_in(self, path: Path) -> Iterator[_Grade]:
        rows = list(read_table(path, ("case_id", "replay"), otherwise=("item",)))
        if self._variants == {""} and len({row.cells.get("variant") for row in rows}) > 1:
            raise FileError(path, None, "it has several variants; give the study's folder")
        columns = self._columns(path, rows)
        for row in rows:
            for column in columns:
                if (text := row.cells.get(column, "")).lower() in _UNGRADED:
                    continue
                if not _SCORE.fullmatch(text):
                    raise FileError(path, row.line, f"the {column} {shown(text)} is not a number")
                about = self._criterion(path, row, column), self._grader(path, row)
                value = float(text.replace(",", "."))
                yield _Grade(path, row.line, *about, self._item(path, row), value)

    def _columns(self, path: Path, rows: list[Row]) -> list[str]:
        """Those that hold grades."""
        filled: defaultdict[str, list[str]] = defaultdict(list)
        for row in rows:
            for name, cell in row.cells.items():
                if cell.lower() not in _UNGRADED:
                    filled[name].append(cell)
        known = SHEET_COLUMNS if "item" in filled else ("variant", "case_id", "replay", "grader")
        columns = []
        for name, cells in filled.items():
            if name in known or name == "criterion":
                continue
            if "criterion" in filled:
                cause = None if name == SCORE else f"beside `criterion`, grades go under `{SCORE}`"
            elif self._criteria:
                cause = None if name in self._criteria else "the rubric has no such criterion"
            else:
                numbers = sum(bool(_SCORE.fullmatch(cell)) for cell in cells)
                cause = None if name == SCORE or 2 * numbers >= len(cells) else "it holds text"
            if cause:
                note = f"the column {shown(name)} was not read: {cause}"
                self.unread.setdefault(path, []).append(note)
            else:
                columns.append(name)
        return columns

    def _criterion(self, path: Path, row: Row, column: str) -> str:
        if column != SCORE or "criterion" not in row.cells:
            return column
        if not (name := normal_name(row.cells["criterion"][:1000])):
            raise FileError(path, row.line, "criterion is empty; say what the score is for")
        if self._criteria and name not in self._criteria:
            cause = f"the rubric has no criterion {shown(name)}; {suggestion(name, self._criteria)}"
            raise FileError(path, row.line, cause)
        return name

    def _grader(self, path: Path, row: Row) -> str:
        if not (grader := row.cells.get("grader", self._file_names[path])):
            raise FileError(path, row.line, "grader is empty; say who gave the score")
        grader = self._graders.setdefault(normalize("NFKC", grader).casefold().rstrip("."), grader)
        if len(self._graders) > MOST_GRADERS:
            raise FileError(path, row.line, f"there are more than {MOST_GRADERS} graders")
        return grader

    def _item(self, path: Path, row: Row) -> Item:
        if "case_id" not in row.cells or "replay" not in row.cells:
            if found := self._by_code.get((code := row.cells["item"]).lower()):
                return found
            cause = f"no episode is {shown(code)}; give the run or study that the sheet was made of"
            raise FileError(path, row.line, cause)
        case_id, text = row.cells["case_id"], row.cells["replay"]
        if not (replay := _REPLAY.fullmatch(text)):
            raise FileError(path, row.line, f"replay cannot be {shown(text)}; count from 0")
        variant = "" if self._variants == {""} else row.cells.get("variant", "")
        if self._variants and variant not in self._variants:
            hint = suggestion(variant, sorted(self._variants))
            raise FileError(path, row.line, f"the variant cannot be {shown(variant)}; {hint}")
        if (item := Item(case_id, int(replay[1]), variant)) not in self._items:
            cause = f"the run has no replay {item.replay} of a case {shown(case_id)}"
            raise FileError(path, row.line, f"{cause}; replays count from 0")
        return item
