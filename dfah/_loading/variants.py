"""The agents of a study. `STUDY#VARIANT` names one wherever an agent is named."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from dfah._files import Document
from dfah._files.shapes import plain
from dfah._files.specs import beside
from dfah._files.study import StudyFile, VariantEntry, entries_of, read_study
from dfah._files.text import normal_name
from dfah._loading.agent_files import agent_in
from dfah._loading.modules import find_modules_in, import_object, is_file
from dfah._loading.scorers import load_scorers
from dfah_protocol.errors import AgentContractError, ConfigurationError
from dfah_protocol.options import listed_names
from dfah_worker.agents.adapter.agent import require_agent
from dfah_worker.agents.interface import Agent
from dfah_worker.agents.served import ServedAgent, one_for_each_build


def load_variants(
    study: StudyFile, variants: Sequence[VariantEntry], *, to_run: bool
) -> list[tuple[Agent, ServedAgent]]:
    """Each agent as its author made it, and as a worker holds it."""
    find_modules_in(study.document.path.parent)
    load_scorers(listed_names(study.run.scorers), to_run=to_run)
    loaded = []
    first_on_route: dict[str, tuple[VariantEntry, Agent]] = {}
    for variant in variants:
        agent = _load(study, variant, to_run)
        served = ServedAgent.of(agent, reference=f"{study.document.path}#{variant.name}")
        twin, its_agent = first_on_route.setdefault(served.route, (variant, agent))
        is_same = (twin.agent, twin.overrides) == (variant.agent, variant.overrides)
        if not (is_same or agent is its_agent or served.agent.abilities.is_fully_pinned):
            raise study.document.error(
                ("variants", variant.entry),
                f"{twin.name} and {variant.name} have one manifest, so workers cannot tell them "
                "apart; put what differs in its model, request_parameters or implementation_hash",
            )
        loaded.append((agent, served))
    return loaded


def _load(study: StudyFile, variant: VariantEntry, to_run: bool) -> Agent:
    try:
        if not is_file(variant.agent):
            return _from_python(variant)
        document = Document.read(Path(beside(study.document.path, variant.agent)))
        overridden = replace(document, value=_merged(document.value, variant.overrides))
        return agent_in(overridden, to_run=to_run)
    except (ConfigurationError, AgentContractError) as error:
        raise study.document.error(("variants", variant.entry), str(error)) from None


def _merged(base: Any, overrides: dict[str, Any]) -> Any:
    if not isinstance(base, dict):
        return base
    merged = {normal_name(key): value for key, value in base.items()}
    for key, value in overrides.items():
        before = merged.get(name := normal_name(key))
        if isinstance(before, dict) and isinstance(value, dict):
            # A null takes a setting out, for a model that refuses it.
            value = {k: v for k, v in (before | value).items() if plain(v) is not None}
        merged[name] = value
    return merged


def _from_python(variant: VariantEntry) -> Agent:
    found = import_object(variant.agent)
    if isinstance(found, Agent) or not callable(found):
        if variant.overrides:
            raise ConfigurationError(
                f"{variant.agent} takes no overrides; name a function that returns an agent"
            )
        return require_agent(found)
    try:
        made = found(**plain(variant.overrides))
    except Exception as error:
        raise ConfigurationError(f"{variant.agent}: {type(error).__name__}: {error}") from None
    return require_agent(made)


def load_variant(path: str, name: str, *, to_run: bool) -> Agent:
    study = read_study(Path(path))
    variants = study.named(name, "variants")
    if len(variants) > 1:
        raise ConfigurationError(f"{name} is a grid; name one of it, such as {variants[0].name!r}")
    return load_variants(study, variants, to_run=to_run)[0][0]


def agents_of_study(path: str) -> list[ServedAgent] | None:
    """What a worker needs to serve every variant. None if the file is no study."""
    if entries_of(Document.read(Path(path).expanduser())) is None:
        return None
    study = read_study(Path(path))
    loaded = load_variants(study, study.variants, to_run=True)
    return one_for_each_build(served for _, served in loaded)
