"""The kinds of agent, as data. Other code asks what an agent is able to do, never what it is."""

from msgspec import Struct

# Every release from this one on measures an agent alike, but for the changes that its kind lists.
FIRST_RELEASE = "0.2.0"


class Abilities(Struct, frozen=True, kw_only=True):
    # It replays any suite. Otherwise its manifest names the one that it was written for.
    takes_any_suite: bool = False
    # It offers its model its own tools, whichever the suite lists.
    brings_tools: bool = False
    # Its request and path are seen from outside, so there is no attestation to check.
    is_observed: bool = False
    # Its manifest covers all that it does. Otherwise the manifest is its author's word.
    is_fully_pinned: bool = False
    # Its answer is a model's own text, so a decision is read through Markdown and code fences.
    reads_decorated_answers: bool = False
    # Its tools run in another process, where no recording can answer them or stop them.
    runs_tools_elsewhere: bool = False
    # Only its model requests are seen, so no span can say more of its tool calls.
    shows_only_requests: bool = False
    # It can be given earlier messages, so it plays turns and fixed histories.
    takes_history: bool = False
    # It remembers a conversation by its id, so it plays turns.
    keeps_conversation: bool = False

    def cannot_play(self, turns: int, has_history: bool) -> str | None:
        """What keeps it from playing such a case, if anything does."""
        if has_history and not self.takes_history:
            return "cannot be given a history"
        if turns > 1 and not (self.takes_history or self.keeps_conversation):
            return "would forget each turn before the next"
        return None


class AgentKind(Struct, frozen=True):
    name: str
    # What its manifests have as their `adapter`. None where the author chooses that.
    adapter: str | None
    abilities: Abilities
    # The releases that changed how it is measured, oldest first. Runs do not continue across one.
    changed_in: tuple[str, ...] = ()
    # The release since which its hash covers the files that its code reads, if it ever did not.
    covers_files_since: str | None = None


ADAPTER = AgentKind("adapter", None, Abilities())
TRACED = AgentKind(
    "traced",
    "dfah.traced_agent",
    Abilities(takes_any_suite=True, is_observed=True, reads_decorated_answers=True),
    changed_in=("0.3.0",),
)
READY = AgentKind(
    "ready",
    "dfah-ready",
    Abilities(
        takes_any_suite=True,
        brings_tools=True,
        is_fully_pinned=True,
        reads_decorated_answers=True,
        takes_history=True,
    ),
    covers_files_since="0.3.0",
)
PROGRAM = AgentKind(
    "program",
    "dfah-program",
    Abilities(
        takes_any_suite=True,
        is_observed=True,
        reads_decorated_answers=True,
        runs_tools_elsewhere=True,
        shows_only_requests=True,
    ),
)
SERVICE = AgentKind(
    "service",
    "dfah-service",
    Abilities(
        takes_any_suite=True,
        is_observed=True,
        reads_decorated_answers=True,
        runs_tools_elsewhere=True,
    ),
)
KINDS = {kind.adapter: kind for kind in (ADAPTER, TRACED, READY, PROGRAM, SERVICE)}


def kind_of_adapter(adapter: str) -> AgentKind:
    return KINDS.get(adapter) or KINDS[None]
