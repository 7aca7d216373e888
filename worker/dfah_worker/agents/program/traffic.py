"""What the gateway saw of one run of a program."""

from dataclasses import dataclass, field
from time import time_ns

from dfah_tracing.apis import Reply, Request
from dfah_tracing.exchanges import Exchange
from dfah_worker.agents.program.routes import Purpose
from dfah_worker.provider_errors import provider_failure


@dataclass(slots=True)
class Forwarded:
    """One request of the program, and what became of it."""

    purpose: Purpose
    path: str
    body: bytes
    started_ns: int
    ended_ns: int = 0
    # Only of a model call.
    request: Request | None = None
    reply: Reply | None = None
    error: Exception | None = None
    # It reached the endpoint and was not turned down, so it may have cost money.
    was_taken: bool = False


@dataclass(slots=True)
class Traffic:
    # In the order of their arrival.
    requests: list[Forwarded] = field(default_factory=list)
    reached_cost_limit: bool = False
    # Why it cannot be measured: a stable name, and what to tell the operator.
    problem: tuple[str, str] | None = None

    def exchanges(self) -> list[Exchange]:
        return [
            Exchange(each.request, each.reply, each.started_ns, each.ended_ns or time_ns())
            for each in self.requests
            if each.request is not None
        ]

    def unpriced(self) -> int:
        """The requests that may have cost money, and have no reply to count tokens in."""
        return sum(each.was_taken and each.reply is None for each in self.requests)

    def lost_to(self) -> Exception | None:
        """A provider's failure that no retry made good. What followed is not the agent's doing."""
        return next(filter(provider_failure, reversed(self.lasting_errors())), None)

    def lasting_errors(self) -> list[Exception]:
        """Of each request whose last try failed."""
        failed: dict[tuple[str, bytes], Exception] = {}
        for each in sorted(self.requests, key=lambda each: each.ended_ns):
            if each.error is not None:
                failed[each.path, each.body] = each.error
            elif failed and each.was_taken:
                failed.pop((each.path, each.body), None)
        return list(failed.values())
