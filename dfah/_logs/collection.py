"""Reads logs into a spool, and keeps what the plan must say of them."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from dfah._files.text import FileError, shown
from dfah._logs.formats import open_log
from dfah._logs.outcomes import stored_outcome
from dfah._logs.records import BadRecord, Log, LoggedEpisode, printable
from dfah._logs.spool import Spool
from dfah_protocol.errors import ConfigurationError
from dfah_protocol.formats.pack import HARNESS_ERROR, Outcome
from dfah_protocol.formats.plan import ImportedFile, Scorer
from dfah_protocol.wording import counted

_MOST_SCORES = 200
_MOST_LABELS = 100
_MOST_NAMED = 10


def error_at(path: Path, place: int | str, cause: str) -> FileError:
    if isinstance(place, int):
        return FileError(path, place, cause)
    return FileError(path, None, f"in {shown(place)}, {cause}")


def _listed(names: set[str]) -> str:
    return ", ".join(sorted(names)[:_MOST_NAMED]) + ", …" * (len(names) > _MOST_NAMED)


class Collection:
    """`model` keeps only that model's episodes, and names the model of those that name none."""

    def __init__(self, spool: Spool, *, model: str | None, score: str | None) -> None:
        self.spool, self._model, self._score = spool, model, score
        self.paths: list[Path] = []
        self.files: list[ImportedFile] = []
        self.suites: set[str] = set()
        self.episodes = 0
        # The most that any log set out to run of each case.
        self.declared_replays = 0
        self.first_replay: int | None = None
        self._models: set[str] = set()
        self._labels: set[str] = set()
        # Whether each score has stayed between 0 and 1.
        self._shares: dict[str, bool] = {}
        self._unknown_paths: Counter[str] = Counter()
        self._doubts: Counter[str] = Counter()
        self._named_calls = self._unscored_failures = 0
        self._notes: list[str] = []

    def add(self, path: Path) -> None:
        sha256 = self._new_hash(path)
        self.paths.append(path)
        with open_log(path, self._score) as log:
            kept = self._read(log)
            if kept or (log.model is not None and self._keeps(log.model)):
                self.suites.add(log.suite)
                self.declared_replays = max(self.declared_replays, log.replays)
                for case_id in log.case_ids:
                    self.spool.expect(log.task, case_id)
                self._notes += map(printable, log.notes())
        self.files.append(ImportedFile(printable(path.name), log.format, sha256, kept))

    def _new_hash(self, path: Path) -> str:
        if path.exists() and not path.is_file():
            raise FileError(path, None, "this is a folder or a pipe; name the files themselves")
        try:
            with path.open("rb") as file:
                sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        except OSError as error:
            raise ConfigurationError(f"cannot read {path}: {error.strerror}") from None
        for earlier, known in zip(self.paths, self.files, strict=True):
            if known.sha256 == sha256:
                raise FileError(
                    path, None, f"it is a copy of {earlier}, and not a repeat; give one"
                )
        return sha256

    def _keeps(self, model: str | None) -> bool:
        if model is not None and len(self._models) <= _MOST_LABELS:
            self._models.add(model)
        return model is None or self._model in (None, model)

    def _read(self, log: Log) -> int:
        before = self.episodes
        for place, record in log.records:
            try:
                if not isinstance(record, dict):
                    raise BadRecord(f"an episode is an object, and this is {shown(record)}")
                if self._keeps((episode := log.read(record)).model):
                    self._count(episode, outcome := stored_outcome(episode))
                    self.spool.add(len(self.files), place, episode, outcome)
            except BadRecord as error:
                raise error_at(log.path, place, str(error)) from None
            except RecursionError:
                raise error_at(log.path, place, "its values are nested too deeply") from None
        return self.episodes - before

    def _count(self, episode: LoggedEpisode, outcome: Outcome) -> None:
        self.episodes += 1
        if (replay := episode.replay) is not None:
            self.first_replay = min(
                replay, replay if self.first_replay is None else self.first_replay
            )
        if outcome.decision is not None and len(self._labels) <= _MOST_LABELS:
            self._labels.add(outcome.decision)
        for name, value in episode.scores.items():
            self._shares[name] = self._shares.get(name, True) and 0 <= value <= 1
        if len(self._shares) > _MOST_SCORES:
            raise BadRecord(f"the scores have more than {_MOST_SCORES} names, which is the limit")
        if not isinstance(episode.calls, str):
            self._named_calls += sum(type(call) is str for call in episode.calls)
        elif episode.error_kind is None:
            self._unknown_paths[episode.calls] += 1
        if episode.doubt:
            self._doubts[episode.doubt] += 1
        self._unscored_failures += episode.error_kind == HARNESS_ERROR and not episode.scores

    def check(self) -> None:
        """Refuse what cannot be one run."""
        models = _listed(self._models)
        if self._model is None and len(self._models) > 1:
            raise ConfigurationError(
                f"a run is of one model, and these episodes are of several: {models}; "
                "import each with --model NAME"
            )
        if not self.episodes:
            if self._model is None or self._model in self._models or not self._models:
                raise ConfigurationError("the files hold no episode; was the log written without?")
            raise ConfigurationError(
                f"no episode is of the model {self._model!r}, but of: {models}"
            )
        if self._score is not None and self._score not in self._shares and not self._labels:
            scores = _listed(set(self._shares)) or "none"
            raise ConfigurationError(f"no score is named {self._score!r}; the scores are: {scores}")

    @property
    def model(self) -> str | None:
        return self._model or min(self._models, default=None)

    @property
    def labels(self) -> tuple[str, ...]:
        """The decisions, unless they are too many to be labels."""
        return tuple(sorted(self._labels)) if len(self._labels) <= _MOST_LABELS else ()

    @property
    def scorers(self) -> tuple[Scorer, ...]:
        shares = sorted(self._shares.items())
        return tuple(Scorer(name, "imported", is_share=is_share) for name, is_share in shares)

    def notes(self) -> Iterator[str]:
        yield from dict.fromkeys(self._notes)
        for cause, count in self._unknown_paths.most_common():
            yield f"the path of {counted(count, 'episode')} is unavailable: {cause}"
        for doubt, count in self._doubts.most_common():
            yield f"{count:,} of the episodes {doubt}"
        if self._named_calls:
            yield (
                f"the log gives only the names of {counted(self._named_calls, 'tool call')}, "
                "so TARstrong does not cover their arguments"
            )
        if self._unscored_failures:
            yield (
                f"the harness gave no score to {counted(self._unscored_failures, 'episode')} "
                "that failed, which means and pass^k leave out"
            )
        spellings = Counter(label.casefold() for label in self._labels)
        if alike := {label for label in self._labels if spellings[label.casefold()] > 1}:
            yield f"the decisions {_listed(alike)} differ only in capitals, and count as different"
