"""Reads graders' scores: one row for each grader and episode."""

import re
from collections import defaultdict
from collections.abc import Container
from pathlib import Path
from unicodedata import normalize

from dfah._files.tables import Row, read_table
from dfah._files.text import FileError, shown
from dfah_coordinator.measures.grading import Item

MOST_GRADERS = 50
_COLUMNS = ("case_id", "replay", "grader", "score")
_SCORE = re.compile(r"[-+]?\d{1,9}([.,]\d{1,20})?([eE][-+]?0?\d)?")
_REPLAY = re.compile(r"(\d{1,9})([.,]0+)?")
_UNGRADED = ("", "-", "na", "n/a")


def read_grades(path: Path, episodes: Container[Item]) -> dict[str, dict[Item, float]]:
    """By grader. A row with no score is an episode that was not graded."""
    grades: defaultdict[str, dict[Item, float]] = defaultdict(dict)
    spellings: dict[str, str] = {}
    for row in read_table(path, _COLUMNS):
        if (text := row.cells.get("score", "")).lower() in _UNGRADED:
            continue
        if not _SCORE.fullmatch(text):
            raise FileError(path, row.line, f"the score {shown(text)} is not a number")
        if not (grader := row.cells.get("grader", "")):
            raise FileError(path, row.line, "grader is empty; say who gave the score")
        grader = spellings.setdefault(normalize("NFKC", grader).casefold().rstrip("."), grader)
        if len(spellings) > MOST_GRADERS:
            raise FileError(path, row.line, f"there are more than {MOST_GRADERS} graders")
        score = float(text.replace(",", "."))
        if grades[grader].setdefault(_item(path, row, episodes), score) != score:
            cause = f"{shown(grader)} has given this episode another score above; keep one"
            raise FileError(path, row.line, cause)
    if not grades:
        raise FileError(path, None, "there are no scores in it")
    return dict(grades)


def _item(path: Path, row: Row, episodes: Container[Item]) -> Item:
    case_id, text = row.cells.get("case_id", ""), row.cells.get("replay", "")
    if not (replay := _REPLAY.fullmatch(text)):
        raise FileError(path, row.line, f"replay cannot be {shown(text)}; count from 0")
    if (item := (case_id, int(replay[1]))) not in episodes:
        cause = f"the run has no replay {item[1]} of a case {shown(case_id)}; replays count from 0"
        raise FileError(path, row.line, cause)
    return item
