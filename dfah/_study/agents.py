"""The agents of a study. `STUDY#VARIANT` names one wherever an agent is named."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from dfah._files import Document
from dfah._files.shapes import plain
from dfah._files.text import normal_name
from dfah._ready.agent import ReadyAgent
from dfah._ready.loading import ready_agent_from
from dfah._runtime.loading import find_modules_in, import_object, is_file, require_agent
from dfah._runtime.scorers import load_scorers
from dfah._runtime.spec import listed_names
from dfah._study.spec import Study, Variant, entries_of, read_study
from dfah_protocol.errors import AgentContractError, ConfigurationError
from dfah_protocol.records.manifest import route_of
from dfah_worker.agents import Agent


def reference_to(study: Study, variant: Variant) -> str:
    return f"{study.document.path}#{variant.name}"


def load_variants(study: Study, variants: Sequence[Variant], *, to_run: bool) -> list[Agent]:
    find_modules_in(study.document.path.parent)
    load_scorers(listed_names(study.run.scorers))
    agents = [_load(study, variant, to_run) for variant in variants]
    first_on_route: dict[str, tuple[Variant, Agent]] = {}
    for variant, agent in zip(variants, agents, strict=True):
        twin, its_agent = first_on_route.setdefault(route_of(agent.manifest), (variant, agent))
        is_same = (twin.agent, twin.overrides) == (variant.agent, variant.overrides)
        # A ready agent's manifest covers all that it does. Another's is only its author's word.
        if not (is_same or agent is its_agent or isinstance(agent, ReadyAgent)):
            raise study.document.error(
                ("variants", variant.entry),
                f"{twin.name} and {variant.name} have one manifest, so workers cannot tell them "
                "apart; put what differs in its model, request_parameters or implementation_hash",
            )
    return agents


def distinct(
    study: Study, variants: Sequence[Variant], agents: Sequence[Agent]
) -> dict[str, Agent]:
    """One agent for each build, by its reference."""
    by_route = {route_of(a.manifest): (v, a) for v, a in zip(variants, agents, strict=True)}
    return {reference_to(study, variant): agent for variant, agent in by_route.values()}


def _load(study: Study, variant: Variant, to_run: bool) -> Agent:
    try:
        if not is_file(variant.agent):
            return _from_python(variant)
        document = Document.read(Path(study.beside(variant.agent)))
        overridden = replace(document, value=_merged(document.value, variant.overrides))
        return ready_agent_from(overridden, to_run=to_run)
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


def _from_python(variant: Variant) -> Agent:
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
    return load_variants(study, variants, to_run=to_run)[0]


def agents_of_study(path: str) -> dict[str, Agent] | None:
    """What a worker needs to serve every variant. None if the file is no study."""
    if entries_of(Document.read(Path(path).expanduser())) is None:
        return None
    study = read_study(Path(path))
    return distinct(study, study.variants, load_variants(study, study.variants, to_run=True))
