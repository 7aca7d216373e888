"""Writes episodes that were played elsewhere as an ordinary sealed run."""

from collections.abc import Callable, Iterable
from itertools import groupby

from dfah_coordinator.runs.lifecycle import open_or_resume
from dfah_coordinator.runs.sealing import seal
from dfah_protocol.formats.journal import Release, Stop
from dfah_protocol.formats.pack import Outcome
from dfah_protocol.formats.plan import Controls
from dfah_protocol.plan import Plan
from dfah_protocol.waiting import SYSTEM, Sources
from dfah_storage.packs import build_pack, encode_outcome
from dfah_storage.store import Store


async def write_imported_run(
    run: Store,
    plan: Plan,
    outcomes_of: Callable[[Plan], Iterable[Outcome]],
    sources: Sources = SYSTEM,
) -> None:
    """`run` is empty and no one else's. The outcomes are in plan order, and any may be missing."""
    view = await open_or_resume(run, plan, Controls(), local=True, sources=sources)
    plan = view.plan  # So that a million case ids are not held twice.
    await view.append(Release(0, plan.groups, 0), sources.now_us())
    size = plan.block_episodes
    for block, found in groupby(outcomes_of(plan), lambda outcome: outcome.episode // size):
        pack = build_pack(view.journal.opening.run_id, block, [*map(encode_outcome, found)])
        await run.create_checked(pack.key, pack.stored)
    await seal(view, Stop.FINISHED, sources.now_us())
