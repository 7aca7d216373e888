import json
import time

import pytest

from dfah_coordinator.runs.outbox import KEPT_S, Event, Outbox
from dfah_coordinator.runs.summary import summarize
from dfah_coordinator.runs.view import RunView
from dfah_protocol.waiting import Sources
from dfah_storage.directory import DirectoryStore
from dfah_storage.memory import MemoryStore
from support.tabled import run_table


@pytest.fixture(scope="module")
def halted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("halted")
    run_table(folder, {f"c{n}": [(None, "")] * 2 for n in range(600)})
    return DirectoryStore(folder)


async def add(outbox, run):
    view = await RunView.open(run)
    await outbox.add("run", view, await summarize(view))


@pytest.mark.parametrize("events", [set(Event), {Event.HALTED}, {Event.GATE_FAILED}])
async def test_a_halted_run_gives_the_events_that_are_wanted(halted, events):
    await add(outbox := Outbox(MemoryStore(), events), halted)

    messages = [json.loads(await outbox.body_of(due)) for due in await outbox.due()]

    assert sorted(each["type"] for each in messages) == sorted(events - {Event.GATE_FAILED})
    for each in messages:
        assert "RuntimeError" in each["data"]["halt_reason"]
        assert each["data"]["summary"]["dar"] is None


async def test_a_message_is_due_until_it_is_sent_or_a_day_old(halted, capsys):
    store = MemoryStore()
    today = Outbox(store, set(Event))
    tomorrow = Outbox(store, set(Event), Sources(lambda: time.time() + KEPT_S + 1))
    await add(today, halted)
    sent, unsent = await today.due()

    await today.mark_sent(sent)
    await add(today, halted)

    assert await today.due() == [unsent] and await today.body_of(sent) is None
    assert await tomorrow.due() == []
    await add(tomorrow, halted)
    assert await store.keys("") == []
    (dropped,) = [line for line in capsys.readouterr().err.splitlines() if "dropped" in line]
    assert unsent.id in dropped
