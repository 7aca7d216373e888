"""How much work each agent has. The queue cannot say: it holds only what live workers can take."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from dfah_coordinator.runs.decide import next_release
from dfah_coordinator.runs.ledger import Ledger

_MANIFEST_FIELDS = ("provider", "model", "adapter", "adapter_version", "library_version")
SELECTORS = ("build", *_MANIFEST_FIELDS)


class AgentBacklog(Struct):
    build: str
    provider: str
    model: str
    adapter: str
    adapter_version: str | None
    library_version: str
    episodes: int = 0


def admitted_episodes(ledger: Ledger) -> int:
    """Those under way, and those that the budget would release now if workers had room."""
    if ledger.history.seal is not None:
        return 0
    release = next_release(ledger, ledger.plan.episodes)
    if release is None:
        return ledger.open_count
    first = release.first_episodes(ledger.plan.design.replays)
    return ledger.open_count + len(first) + len(release.refills)


def backlog_of(ledger: Ledger, build: str) -> AgentBacklog:
    fields = {name: getattr(ledger.plan.manifest, name) for name in _MANIFEST_FIELDS}
    return AgentBacklog(build, **fields, episodes=admitted_episodes(ledger))


def backlog_by_agent(runs: Iterable[AgentBacklog]) -> list[AgentBacklog]:
    agents: dict[str, AgentBacklog] = {}
    for run in runs:
        agents.setdefault(run.build, replace(run, episodes=0)).episodes += run.episodes
    return [agents[build] for build in sorted(agents)]
