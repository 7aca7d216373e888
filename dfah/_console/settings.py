"""What an operator decides about a console."""

from dataclasses import dataclass, field

from dfah_protocol.errors import ConfigurationError
from dfah_protocol.plan import MAX_EPISODES


@dataclass(frozen=True)
class ConsoleSettings:
    # Transcripts hold prompts, arguments and results, which evidence never does.
    serves_transcripts: bool = False
    token: str | None = field(default=None, repr=False)
    read_token: str | None = field(default=None, repr=False)
    # The names under which it is reached, in lower case. Addresses and localhost need no entry.
    hosts: frozenset[str] = frozenset()
    max_plan_mb: int = 64
    max_episodes: int = MAX_EPISODES
    max_budget_usd: float | None = None

    def __post_init__(self) -> None:
        if self.token is not None and self.token == self.read_token:
            raise ConfigurationError("the read-only token must differ from the other one")

    @property
    def needs_token(self) -> bool:
        return self.token is not None or self.read_token is not None
