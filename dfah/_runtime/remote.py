"""Hands runs to a fleet."""

import asyncio
import secrets
from datetime import UTC, datetime

from dfah._runtime.frozen_runs import FrozenRun
from dfah._runtime.local import slug
from dfah_coordinator.runs.operate import submit
from dfah_coordinator.runs.roster import ROLLCALL_S, Roster
from dfah_coordinator.runs.status import Status
from dfah_coordinator.runs.view import RunView
from dfah_protocol.errors import ConfigurationError
from dfah_protocol.messages import RUN_NAME, Topic
from dfah_protocol.queue import Queue
from dfah_protocol.records.manifest import route_of
from dfah_storage.plans import refuse_foreign_files, write_inputs
from dfah_storage.store import Store, probe
from dfah_worker.admission import LACKS_INPUTS


def new_run_name(suite_id: str) -> str:
    stem = slug(suite_id).lstrip("_-.") or "run"
    return f"{stem}-{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"


async def _workers_hold_inputs(frozen: FrozenRun, queue: Queue) -> bool:
    roster = Roster()
    await roster.follow(queue)
    await asyncio.sleep(ROLLCALL_S)
    serving = roster.serving(route_of(frozen.plan.manifest))
    if not serving:
        return frozen.suite_is_bound
    return all(frozen.suite.fixture_hash in offer.fixture_hashes for _, offer in serving)


async def submit_frozen(frozen: FrozenRun, store: Store, queue: Queue, name: str | None) -> RunView:
    name = name or new_run_name(frozen.suite.suite_id)
    if not RUN_NAME.match(name):
        raise ConfigurationError(
            f"the run name {name!r} must start with a letter or digit, and hold at most 128 "
            "letters, digits, dots, dashes and underscores"
        )
    await probe(store, secrets.token_hex(8))
    await refuse_foreign_files(store.child(name))
    inputs = None if await _workers_hold_inputs(frozen, queue) else frozen.suite
    view = await submit(store, name, frozen.plan, frozen.controls, inputs=inputs)
    await queue.broadcast(Topic.WAKE, name.encode())
    return view


async def supply_inputs_if_asked(view: RunView, frozen: FrozenRun, status: Status) -> None:
    """Workers that came up after the submission may turn out to hold another suite."""
    if LACKS_INPUTS in (status.waiting_for or ""):
        await write_inputs(view.run, frozen.suite)
