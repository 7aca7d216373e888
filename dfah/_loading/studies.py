"""Reads all that a study's file names."""

from dfah._files.study import StudyFile
from dfah._loading.runs import load_controls, load_settings
from dfah._loading.variants import load_variants
from dfah.suite import Suite
from dfah_coordinator.studies.study import SnapshotSettings, Study, Variant
from dfah_worker.agents.served import ServedAgent


def load_study(file: StudyFile, *, to_run: bool) -> tuple[Study, dict[str, ServedAgent]]:
    """The study, and the agent of each variant by its name."""
    loaded = load_variants(file, file.variants, to_run=to_run)
    agents = {each.name: served for each, (_, served) in zip(file.variants, loaded, strict=True)}
    variants = tuple(
        Variant(each.name, each.slug, each.entry, agents[each.name].describe())
        for each in file.variants
    )
    suite = Suite.load(str(file.run.suite))
    study = Study(
        name=file.name,
        slug=file.slug,
        suite=suite,
        variants=variants,
        baseline=file.baseline.name,
        snapshot=_snapshot_settings(file, variants),
        settings=load_settings(file.run, load_controls(file.run), suite),
        budget_usd=file.run.budget_usd,
        error=file.document.error,
    )
    return study, agents


def _snapshot_settings(file: StudyFile, variants: tuple[Variant, ...]) -> SnapshotSettings | None:
    if (entry := file.snapshot) is None:
        return None
    chosen = {
        each.name
        for name in entry.record_with
        for each in file.named(name, "snapshot", "record_with")
    }
    return SnapshotSettings(
        file=None if entry.file is None else file.document.path.parent / entry.file,
        recorders=tuple(each for each in variants if not chosen or each.name in chosen),
        live_tools=entry.live_tools,
    )
