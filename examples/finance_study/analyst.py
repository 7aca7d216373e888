"""A scripted finance agent. No model is called: its habits and its token counts are planted.

Without tools it answers from a memory that is good only for the best-known company. With them it
is always right, and every round trip sends the whole conversation again.
"""

import asyncio
import hashlib
from pathlib import Path

from filings import ACCOUNTS, TOOLS

import dfah

WELL_KNOWN = "Cedar"
PROMPT_TOKENS, TOKENS_A_CALL, REASONING_TOKENS, ROUND_TRIP_S = 400, 60, 25, 0.01


def figures_needed(question):
    """The accounts' entries that answer a question. Of two, the answer is their ratio."""
    company, year, ask = question["company"], int(question["year"]), question["ask"]
    entries = {
        "revenue": [("revenue", year)],
        "profit": [("profit", year)],
        "margin": [("profit", year), ("revenue", year)],
        "revenue multiple": [("revenue", year), ("revenue", year - 1)],
        "profit multiple": [("profit", year), ("profit", year - 1)],
    }[ask]
    return [{"company": company, "year": when, "item": item} for item, when in entries]


def recalled(entry, replay):
    value = ACCOUNTS[entry["company"]][entry["year"]][entry["item"] == "profit"]
    drift = (1 + replay % 2) * (0.2 if entry["item"] == "profit" else 0.05)
    return value if entry["company"] == WELL_KNOWN else value * (1 + drift * (entry["year"] - 2022))


def written(values):
    if len(values) == 1:
        return f"The figure is about ${values[0] / 1e6:,.0f}m.\nANSWER: ${values[0] / 1e6:,.2f}m"
    return f"ANSWER: {100 * values[0] / values[1]:.1f}%"


async def look_up(needed, session, calls_a_turn):
    """The figures, and how many calls each turn made."""
    calls = [("figure", entry) for entry in needed]
    if calls_a_turn == 1:  # Feeling its way, it first reads a profile that it does not need.
        calls.insert(0, ("profile", {"company": needed[0]["company"]}))
    results, turns = [], []
    for start in range(0, len(calls), calls_a_turn):
        batch = calls[start : start + calls_a_turn]
        results += await asyncio.gather(*(session.call(name, **given) for name, given in batch))
        turns.append(len(batch))
    values = results[-len(needed) :]
    if len(values) == 2:
        await session.call("divide", top=values[0], bottom=values[1])
        turns.append(1)
    return values, turns


def usage_of(turns):
    trips = len(turns) + 1
    return dfah.Usage(
        input_tokens=sum(PROMPT_TOKENS + TOKENS_A_CALL * sum(turns[:n]) for n in range(trips)),
        output_tokens=20 * sum(turns) + REASONING_TOKENS * trips + 15,
        reasoning_tokens=REASONING_TOKENS * trips,
        provider_usage={"model_calls": trips, "time_to_first_token_ms": 1000 * ROUND_TRIP_S},
    )


def make_analyst(calls_a_turn):
    """With 0 it has no tools."""
    tools, parameters = dfah.ToolRegistry(), {"calls_a_turn": calls_a_turn}
    for spec, function in TOOLS if calls_a_turn else ():
        tools.register(spec, function)
    suite = dfah.Suite.load(Path(__file__).with_name("suite.yaml"))
    identity = {"provider": "example", "model": "scripted-analyst", "adapter": "finance-study"}
    manifest = dfah.build_manifest(
        suite.model_copy(update={"tools": tools.specs}),
        **identity,
        request_parameters=parameters,
        implementation_hash=hashlib.sha256(Path(__file__).read_bytes()).hexdigest(),
    )

    @dfah.agent(manifest=manifest, tools=tools)
    async def analyst(case, context):
        needed = figures_needed(case.input)
        if calls_a_turn:
            values, turns = await look_up(needed, context.tools, calls_a_turn)
        else:
            values, turns = [recalled(entry, context.replay_index) for entry in needed], []
        await asyncio.sleep(ROUND_TRIP_S * (len(turns) + 1))
        payload = {"input": case.input, **parameters}
        return dfah.AgentResult(
            output_text=written(values),
            trajectory=context.tools.trajectory(),
            wire_request=dfah.WireRequest.from_payload(
                **identity, payload=payload, parameters=parameters
            ),
            usage=usage_of(turns),
            cost_usd=None,
        )

    return analyst
