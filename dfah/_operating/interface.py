"""What can be asked about runs, and the answers. The answers are also those of the HTTP API."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any, Literal

from msgspec import Meta, Struct

from dfah_coordinator.runs.status import Detail, RunState, Status
from dfah_protocol.options import Scope, option_names
from dfah_protocol.plan import PreparedRun

if TYPE_CHECKING:
    from dfah._operating.result import RunResult

OnStatus = Callable[[Status], None]
RESUME_OPTIONS = [*option_names(Scope.LIMIT), "stop_early"]


class RunFilter(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    agent: Annotated[str, Meta(description="Only if its adapter or model has this.")] = ""
    suite: Annotated[str, Meta(description="Only if its suite's name has this.")] = ""
    state: Annotated[RunState | None, Meta(description="Only runs in this state.")] = None
    verdict: Annotated[
        Literal["passed", "failed", "damaged", "none"] | None,
        Meta(description="Only runs whose latest verdict is this."),
    ] = None
    since: Annotated[
        datetime | None, Meta(description="Only runs opened since. With no offset, it is UTC.")
    ] = None

    def admits(self, status: Status) -> bool:
        given, since = status.summary and status.summary.verdict, self.since
        return (
            self.agent.casefold() in status.agent.casefold()
            and self.suite.casefold() in status.suite.casefold()
            and self.state in (None, status.state)
            and self.verdict in (None, given or "none")
            and (since is None or status.opened_at >= since.replace(tzinfo=since.tzinfo or UTC))
        )


class Listing(Struct, frozen=True):
    """The runs that match, the oldest first. `total` also counts those that do not."""

    runs: tuple[Status, ...]
    total: int
    # About runs that cannot be read, which no filter leaves out.
    warnings: tuple[str, ...]


class Submitted(Struct, frozen=True):
    """`warning` says if nothing will be played, because the run has been played before."""

    run: str
    plan_sha256: str
    warning: str | None


class Cancelled(Struct, frozen=True):
    """`had_ended` is true if this request found nothing left to cancel."""

    run: str
    cancelled: bool
    had_ended: bool


class Resumed(Struct, frozen=True):
    """`resumed` is false if nothing is left to do within the limits."""

    run: str
    resumed: bool
    warning: str | None


class Operator(ABC):
    """A `run` is the address of exactly one run: its location, or its page on a server."""

    # The store or the server, for messages.
    url: str

    @abstractmethod
    async def locate(self, run: str) -> str:
        """An address, from one or from a name. A name stands for the newest run played under it."""

    @abstractmethod
    async def runs(self, wanted: RunFilter, detail: Detail = Detail.FAILURES) -> Listing:
        """`detail` is the least that is needed."""

    @abstractmethod
    async def status(self, run: str, *, ask_fleet: bool = True) -> Status: ...

    @abstractmethod
    async def follow(
        self, run: str, on_status: OnStatus, submitted: PreparedRun | None = None
    ) -> Status:
        """Wait for the seal, through outages. `submitted` has inputs for workers that lack them."""

    @abstractmethod
    async def result(self, run: str) -> "RunResult": ...

    @abstractmethod
    async def submit(self, prepared: PreparedRun, name: str | None, *, fresh: bool) -> Submitted:
        """The same name again resumes the run, unless `fresh`."""

    @abstractmethod
    async def cancel(self, run: str) -> Cancelled: ...

    @abstractmethod
    async def resume(self, run: str, limits: Mapping[str, Any]) -> Resumed:
        """A limit that is None stays as it was."""

    def folder_of(self, run: str) -> str:
        """How a message names the run's folder, such as before the key of a gate record."""
        return run

    async def final_result(
        self, run: str, on_status: OnStatus, submitted: PreparedRun | None = None
    ) -> "RunResult":
        while True:
            await self.follow(run, on_status, submitted)
            # Someone may have resumed it just now, and then it has no verdict.
            if (result := await self.result(run)).stop is not None:
                return result
