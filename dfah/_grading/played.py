"""The episodes of a run, or of each variant of a study."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct, ValidationError, convert

from dfah._files.documents import read_document
from dfah._files.text import FileError
from dfah_coordinator.evidence.locations import locate, read_report
from dfah_coordinator.evidence.reading import Reading
from dfah_coordinator.measures.grading import Item
from dfah_coordinator.measures.groups import Group
from dfah_protocol.canonical import content_hash
from dfah_protocol.errors import ArtifactError, ConfigurationError
from dfah_protocol.formats.pack import Outcome
from dfah_protocol.formats.transcript import Transcript
from dfah_protocol.states import EpisodeStatus
from dfah_storage import keys
from dfah_storage.locations import open_store
from dfah_storage.store import Store
from dfah_storage.transcripts import read_transcript

STUDY_JSON = "study.json"


class _ListedVariant(Struct):
    name: str
    run: str
    plan_sha256: str


class _StudyListing(Struct):
    baseline: str
    variants: list[_ListedVariant]


class Episode(NamedTuple):
    item: Item
    task: str
    outcome: Outcome

    @property
    def code(self) -> str:
        """Its name on a sheet. It shows no variant, and no other run has it."""
        played = [*self.item, self.outcome.attempt_number, self.outcome.started_us]
        # The letter keeps a spreadsheet from taking it for a number.
        return f"g{content_hash(played)[:12]}"

    @property
    def was_answered(self) -> bool:
        outcome = self.outcome
        has_result = outcome.error_kind is None or outcome.tokens is not None
        return has_result and outcome.status is not EpisodeStatus.CONTRACT_ERROR


@dataclass(frozen=True)
class PlayedRun:
    # Empty for a run that was not given as part of a study.
    variant: str
    is_baseline: bool
    store: Store
    reading: Reading
    groups: list[Group]

    def episodes(self) -> Iterator[Episode]:
        for group in self.groups:
            for replay, outcome in enumerate(group.replays):
                if outcome is not None:
                    yield Episode(Item(group.case_id, replay, self.variant), group.task, outcome)

    def require_transcripts(self) -> None:
        if not self.reading.plan.design.transcripts:
            raise ConfigurationError(
                f"{self.store.url} kept no answers; play it again with --transcripts"
            )

    async def transcript(self, episode: Episode) -> Transcript | None:
        """None if it was deleted. Nothing seals it, so it is checked against the evidence."""
        outcome, key = episode.outcome, keys.transcript(episode.outcome.attempt)
        if (found := await read_transcript(self.store, key)) is None:
            return None
        calls = len(outcome.tool_names)
        is_same = (found.case_id, found.replay) == episode.item[:2]
        if not is_same or (calls and found.tool_calls and len(found.tool_calls) != calls):
            raise ArtifactError(
                f"{self.store.url}/{key} is not the transcript of its episode; restore or delete it"
            )
        return found


async def _played(location: str, variant: str = "", is_baseline: bool = False) -> PlayedRun:
    groups: list[Group] = []
    reading = await read_report(location, [groups.append])
    return PlayedRun(variant, is_baseline, open_store(locate(location)[0]), reading, groups)


def _location_of(run: str, folder: Path, store: str | None) -> str:
    # The listed path holds only where the study ran, and until it is moved.
    name = run.rpartition("/")[2]
    if (beside := folder / "runs" / name).is_dir():
        return str(beside)
    if "://" in run or Path(run).is_dir():
        return run
    if store is None:
        raise ConfigurationError(f"the run {name} is not in {folder / 'runs'}; give its --store")
    return open_store(store).child(name).url


async def read_played(location: str, store: str | None) -> list[PlayedRun]:
    """`location` is a run, a study's folder or its JSON. `store` holds a fleet's runs."""
    path = Path(location).expanduser()
    path = path if path.name == STUDY_JSON else path / STUDY_JSON
    if not path.is_file():
        return [await _played(location)]
    try:
        study = convert(read_document(path), _StudyListing)
    except ValidationError:
        raise FileError(path, None, "it lists no variants; run `dfah study` again") from None
    runs = []
    for each in study.variants:
        where = _location_of(each.run, path.parent, store)
        runs.append(run := await _played(where, each.name, each.name == study.baseline))
        if run.reading.report.run_plan_sha256 != each.plan_sha256:
            raise ArtifactError(f"{where} is not the run that {path} lists for {each.name}")
    return runs
