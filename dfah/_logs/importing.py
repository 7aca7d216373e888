"""Makes a sealed run of logs. It is built apart, and takes its name only when it is whole."""

import os
import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from dfah._files.text import shown
from dfah._logs.collection import Collection, error_at
from dfah._logs.spool import Row, Spool, SpooledCase
from dfah._loops import run_blocking
from dfah_coordinator.runs.imported import write_imported_run
from dfah_protocol import __version__
from dfah_protocol.canonical import content_hash, encode_plain
from dfah_protocol.errors import ConfigurationError
from dfah_protocol.formats.pack import Outcome
from dfah_protocol.formats.plan import (
    MAX_REPLAYS,
    NEWEST_PLAN_FORMAT,
    Design,
    Imported,
    ImportedFile,
)
from dfah_protocol.plan import CASE_HASH_BYTES, MAX_EPISODES, Plan
from dfah_protocol.records.manifest import Manifest
from dfah_protocol.wording import counted
from dfah_storage.directory import DirectoryStore
from dfah_worker.agents.observed import UNSPECIFIED

_decode_outcome = msgspec.msgpack.Decoder(Outcome).decode


def _replays(logs: Collection, most: int, wanted: int | None) -> int:
    if most > MAX_REPLAYS:
        raise ConfigurationError(f"a case has {most:,} repeats, and the limit is {MAX_REPLAYS:,}")
    if most < 2:
        raise ConfigurationError(
            "no case was run more than once, so there is no agreement to measure; record repeats "
            "(Inspect's --epochs, tau-bench's --num-trials), or give the logs of several runs"
        )
    return wanted or min(max(most, logs.declared_replays), MAX_REPLAYS)


def _check_case(case: SpooledCase, paths: Sequence[Path]) -> None:
    def where(row: Row) -> str:
        return f"{paths[row.file]}, {'line ' * isinstance(row.place, int)}{row.place}"

    seen: dict[tuple[int, int], Row] = {}
    first = next((row for row in case.rows if row.input_hash), None)
    for row in case.rows:
        cause = None
        if (
            row.replay is not None
            and (other := seen.setdefault((row.file, row.replay), row)) is not row
        ):
            cause = f"has replay {row.replay} twice, here and at {where(other)}; keep one"
        elif first and row.file != first.file and row.input_hash not in (None, first.input_hash):
            cause = f"has another input at {where(first)}; import each suite by itself"
        if cause:
            raise error_at(paths[row.file], row.place, f"case {shown(case.case_id)} {cause}")


def _has_own_numbers(rows: list[Row]) -> bool:
    return len({row.replay for row in rows} - {None}) == len(rows)


def _placed(rows: list[Row], replays: int, first: int) -> Iterator[tuple[int, Row]]:
    """The first repeats, each with its replay's index. The log's own numbers stay if they fit."""
    if _has_own_numbers(rows):
        rows = sorted(rows, key=lambda row: row.replay or 0)
        if rows and (rows[-1].replay or 0) - first < replays:
            return (((row.replay or 0) - first, row) for row in rows)
    else:
        rows = sorted(rows, key=lambda row: (row.file, row.replay or 0))
    return enumerate(rows[:replays])


def _repeat_notes(counts: Counter[int], replays: int) -> Iterator[str]:
    if short := sum(cases for count, cases in counts.items() if count < replays):
        missing = sum((replays - count) * n for count, n in counts.items() if count < replays)
        best = min(count for count in counts if count >= 2)
        reached = sum(cases for count, cases in counts.items() if count >= best)
        remedy = f"; with --replays {best}, {reached:,} have enough" if best < replays else ""
        yield (
            f"{short:,} of {counted(counts.total(), 'case')} have fewer than {replays} repeats "
            f"({counted(missing, 'episode')} missing), so agreement leaves them out{remedy}"
        )
    if extra := sum((count - replays) * n for count, n in counts.items() if count > replays):
        yield f"{counted(extra, 'episode')} after the first {replays} of a case were left out"


def _manifest(logs: Collection, fixture_hash: str) -> Manifest:
    try:
        return Manifest(
            suite_id=min(logs.suites) if len(logs.suites) == 1 else "logs",
            suite_version="imported",
            decision_ontology=logs.labels,
            provider=UNSPECIFIED,
            model=logs.model or UNSPECIFIED,
            tool_schema_hash=content_hash([]),
            fixture_hash=fixture_hash,
            adapter="dfah-import",
            library_version=__version__,
            implementation_hash=content_hash([file.sha256 for file in logs.files]),
        )
    except ValueError as error:
        raise ConfigurationError(f"the logs cannot be kept as evidence: {error}") from None


def _plan(logs: Collection, wanted_replays: int | None) -> Plan:
    most, episodes = logs.spool.most_repeats()
    replays, shares_ids = _replays(logs, most, wanted_replays), logs.spool.shares_ids()
    case_ids, tasks, fixture, hashes = [], [], sha256(), bytearray()
    counts: Counter[int] = Counter()
    names: dict[str, str] = {}
    spread = 0
    for case in logs.spool.cases():
        _check_case(case, logs.paths)
        case_ids.append(f"{case.task}/{case.case_id}" if shares_ids else case.case_id)
        tasks.append(names.setdefault(case.task, case.task))
        input_hash = min(filter(None, (row.input_hash for row in case.rows)), default=None)
        fixture.update(content := encode_plain([case.task, case.case_id, input_hash]))
        hashes += sha256(content).digest()[:CASE_HASH_BYTES]
        counts[len(case.rows)] += 1
        spread += len({row.file for row in case.rows}) > 1 and not _has_own_numbers(case.rows)
    if shares_ids and len(set(case_ids)) < len(case_ids):
        raise ConfigurationError("two cases have the same TASK/ID; take the slashes out of one")
    if len(case_ids) * replays > MAX_EPISODES:
        raise ConfigurationError(
            f"{len(case_ids):,} cases of {replays:,} replays are over the limit of "
            f"{MAX_EPISODES:,} episodes; give a lower --replays"
        )
    notes = [*_repeat_notes(counts, replays), *logs.notes()]
    if copies := logs.episodes - episodes:
        notes.append(
            f"{counted(copies, 'episode')} had been logged before, and each counts once; "
            "a retry takes the place of an episode that failed"
        )
    if spread:
        notes.append(
            f"{counted(spread, 'case')} have the same replay in several files, "
            "and each counts as a repeat; that is wrong if one file was made from another"
        )
    design = Design(
        replays=replays,
        seed=0,
        sample_rate=1.0,
        episode_timeout_s=None,
        tool_errors_as_steps=True,
        scorers=logs.scorers,
    )
    return Plan(
        format=NEWEST_PLAN_FORMAT,
        manifest=_manifest(logs, fixture.hexdigest()),
        design=design,
        suite_cases_total=len(case_ids),
        case_ids=tuple(case_ids),
        tasks=tuple(tasks),
        case_hashes=bytes(hashes),
        imported=Imported(tuple(logs.files), tuple(notes)),
    )


def _outcomes(logs: Collection, plan: Plan) -> Iterator[Outcome]:
    replays = plan.design.replays
    for group, case in enumerate(logs.spool.cases()):
        for index, row in _placed(case.rows, replays, logs.first_replay or 0):
            outcome = _decode_outcome(row.outcome)
            yield msgspec.structs.replace(outcome, episode=group * replays + index)


def _build(
    scratch: Path, paths: Sequence[Path], model: str | None, score: str | None, replays: int | None
) -> tuple[ImportedFile, ...]:
    with closing(Spool(scratch / "episodes.db")) as spool:
        logs = Collection(spool, model=model, score=score)
        for path in paths:
            logs.add(path)
        logs.check()
        run = DirectoryStore(scratch / "run")
        run_blocking(write_imported_run(run, _plan(logs, replays), partial(_outcomes, logs)))
    return tuple(logs.files)


def import_logs(
    paths: Sequence[Path],
    out: Path,
    *,
    model: str | None = None,
    score: str | None = None,
    replays: int | None = None,
) -> tuple[ImportedFile, ...]:
    target = out.resolve()
    try:
        if target.exists() and (not target.is_dir() or any(target.iterdir())):
            raise ConfigurationError(
                f"{out} is in use; choose another --out, or remove a run with `dfah delete`"
            )
        # On the run's own volume, and in no folder that a failure would leave behind.
        near = next(folder for folder in (target, *target.parents) if folder.exists())
        with TemporaryDirectory(prefix=".importing-", dir=near) as scratch:
            files = _build(Path(scratch), paths, model, score, replays)
            _move(Path(scratch, "run"), target)
    except (OSError, sqlite3.Error) as error:
        raise ConfigurationError(f"cannot import into {out}: {error}") from None
    return files


def _move(run: Path, target: Path) -> None:
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        os.rename(run, target)
        return
    # An empty folder may be a mounted volume, which cannot be replaced.
    for piece in list(run.iterdir()):
        os.rename(piece, target / piece.name)
