"""What every kind of agent gets from the worker, and gives to the planner."""

import msgspec

import dfah
from dfah_coordinator.planning.prepare import prepare_run
from dfah_coordinator.planning.settings import RunSettings, controls_for, design_for
from dfah_protocol.agent_description import AgentDescription
from dfah_protocol.canonical import to_plain
from dfah_protocol.options import make_options
from dfah_worker.agents.interface import BaseAgent
from dfah_worker.agents.served import ServedAgent
from support.scripted import answer, make_agent


class Logging(BaseAgent):
    def __init__(self):
        self._inner = make_agent(print)
        self.tools, self.suite, self.events = self._inner.tools, self._inner.suite, []

    @property
    def manifest(self):
        return self._inner.manifest

    async def start(self):
        self.events.append("start")

    async def stop(self):
        self.events.append("stop")

    async def arun(self, case, context):
        self.events.append("episode")
        return answer(case, context)


def test_an_agent_is_started_before_its_episodes_and_stopped_after_them(tmp_path):
    agent = Logging()

    for _ in range(2):  # The second finds the run sealed, and needs no agent.
        dfah.Replay(suite=agent.suite, out=tmp_path, replays=2, concurrency=4).run(agent)

    assert agent.events == ["start", *["episode"] * 4, "stop"]


def test_a_description_that_was_sent_as_json_prepares_the_same_run():
    served, options = ServedAgent.of(Logging()), make_options({})
    settings = RunSettings(design_for(options, ()), controls_for(options), {})
    sent = msgspec.json.encode(served.describe(), enc_hook=to_plain)

    received = msgspec.json.decode(sent, type=AgentDescription)

    here, there = (
        prepare_run(each, served.agent.suite, settings) for each in (served.describe(), received)
    )
    assert here == there and there.suite_is_bound
