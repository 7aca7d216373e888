"""Reads all that a study's file names."""

from msgspec.structs import replace

from dfah._files.study import StudyFile
from dfah._files.text import normal_name, suggestion
from dfah._loading.runs import load_controls, load_settings
from dfah._loading.variants import load_variants
from dfah.suite import Suite
from dfah_coordinator.studies.differences import compared_measures
from dfah_coordinator.studies.study import SnapshotSettings, Study, Variant
from dfah_protocol.formats.plan import Design, Primary
from dfah_worker.agents.served import ServedAgent


def load_study(file: StudyFile, *, to_run: bool) -> tuple[Study, dict[str, ServedAgent]]:
    """The study, and the agent of each variant by its name."""
    loaded = load_variants(file, file.variants, to_run=to_run)
    agents = {each.name: served for each, (_, served) in zip(file.variants, loaded, strict=True)}
    variants = tuple(
        Variant(each.name, each.slug, each.entry, agents[each.name].describe(), each.tool_faults)
        for each in file.variants
    )
    suite = Suite.load(str(file.run.suite))
    settings = load_settings(file.run, load_controls(file.run), suite, to_run=to_run)
    design = replace(settings.design, primary=_primary(file, settings.design))
    study = Study(
        name=file.name,
        slug=file.slug,
        suite=suite,
        variants=variants,
        baseline=file.baseline.name,
        snapshot=_snapshot_settings(file, variants),
        settings=settings._replace(design=design),
        budget_usd=file.run.budget_usd,
        error=file.document.error,
    )
    return study, agents


def _primary(file: StudyFile, design: Design) -> Primary | None:
    if (entry := file.primary) is None:
        return None
    scales = {name: scale for (_, name), (scale, _) in compared_measures(design).items()}
    measure = entry.measure if entry.measure in scales else normal_name(entry.measure)
    if (scale := scales.get(measure)) is None:
        cause = f"the study does not measure {entry.measure!r}; {suggestion(measure, scales)}"
        raise file.document.error(("primary", "measure"), cause)
    if entry.margin >= scale.highest - scale.lowest:
        raise file.document.error(
            ("primary", "margin"),
            f"{measure} lies between {scale.lowest:.3g} and {scale.highest:.3g}, so no loss could "
            f"exceed {entry.margin:g}; five points of a share are 0.05",
        )
    named = [each for name in entry.variants for each in file.named(name, "primary", "variants")]
    if not (tested := {each.name for each in named or file.variants} - {file.baseline.name}):
        raise file.document.error(("primary",), "it needs a variant other than the baseline")
    return Primary(measure, float(entry.margin), file.baseline.name, tuple(sorted(tested)))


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
