"""When first requests differ between replays, the evidence says in which part."""

import pytest

import dfah
from dfah_protocol.request_parts import differing_parts
from support.runs import outcomes_of
from support.scripted import answer, make_agent

SYSTEM, USER = {"role": "system", "content": "Triage."}, {"role": "user", "content": "Acme"}


@pytest.mark.parametrize(
    ("changing", "parts"),
    [
        (lambda n: {}, []),
        (lambda n: {"model": f"fallback-{n}"}, ["model"]),
        (lambda n: {"messages": [SYSTEM | {"content": f"It is {n}:00"}, USER]}, ["instructions"]),
        (lambda n: {"system": f"It is {n}:00"}, ["instructions"]),
        (lambda n: {"messages": [SYSTEM, USER | {"content": f"Acme {n}"}]}, ["input"]),
        (lambda n: {"tools": [{"name": f"t{n}"}], "user": n}, ["settings", "tools"]),
    ],
)
def test_the_part_that_differed_is_named(tmp_path, changing, parts):
    async def play(case, context):
        result = answer(case, context)
        sent = result.wire_request
        payload = {"messages": [SYSTEM, USER], **sent.parameters, **changing(context.replay_index)}
        names = ("provider", "model", "adapter", "adapter_version", "parameters")
        request = dfah.WireRequest.from_payload(
            payload=payload, **{name: getattr(sent, name) for name in names}
        )
        assert request == dfah.WireRequest(**request.model_dump())
        return result.model_copy(update={"wire_request": request})

    agent = make_agent(play, cases=1)
    report = dfah.Replay(suite=agent.suite, out=tmp_path, replays=2).run(agent)
    assert report.ineligible_groups == bool(parts)
    assert differing_parts(outcomes_of(tmp_path)) == parts
