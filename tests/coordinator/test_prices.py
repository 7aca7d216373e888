"""Cost from tokens and a pinned price."""

import json
import pickle
from decimal import Decimal

import genai_prices
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dfah
from dfah._files.prices import read_price_table
from dfah_coordinator.planning import prepare
from dfah_coordinator.planning.prices import price_of
from dfah_protocol.formats.plan import Price, Rates
from dfah_protocol.price import priced_usd, why_unpriced
from support.runs import outcomes_of
from support.scripted import answer, make_agent

USED = dfah.Usage(
    input_tokens=1000, cached_input_tokens=900, output_tokens=200, reasoning_tokens=150
)


def spending(usage=USED, cost_usd=None):
    async def play(case, context):
        return answer(case, context, cost_usd=cost_usd).model_copy(update={"usage": usage})

    return make_agent(play, cases=1)


def replay(agent, folder, table=None, **settings):
    if table is not None:
        (folder / "prices.yaml").write_text(table)
        settings["prices"] = folder / "prices.yaml"
    return dfah.Replay(suite=agent.suite, out=folder / "run", **settings).run(agent)


def listed(provider, model, endpoint=None):
    fields = {"provider": provider, "model": model, "endpoint": endpoint}
    return price_of(spending().manifest.model_copy(update=fields), {})


def test_cached_and_reasoning_tokens_are_counted_once(tmp_path):
    replay(spending(), tmp_path, "m: {input: 2, cached_input: $0.20, output: 10}")
    assert USED.total_tokens == 1200
    assert {(o.cost_usd, o.cost_known) for o in outcomes_of(tmp_path / "run")} == {(0.00238, True)}
    assert json.loads((tmp_path / "run/plan.json").read_text())["price"] == {
        "source": "user table",
        "tiers": [{"input": "2", "cached_input": "0.2", "output": "10"}],
    }


@pytest.mark.parametrize(
    ("agent", "table"),
    [
        (spending(), "other: {input: 1, output: 1}"),
        (spending(dfah.Usage()), "m: {input: 1, output: 1}"),
    ],
)
def test_an_unknown_cost_is_charged_its_reservation(tmp_path, agent, table):
    replay(agent, tmp_path, table, budget_usd=1, estimated_max_episode_cost_usd=0.25)
    assert {(o.cost_usd, o.cost_known) for o in outcomes_of(tmp_path / "run")} == {(0.25, False)}


def test_a_reported_cost_goes_before_the_price(tmp_path):
    report = replay(spending(cost_usd=0.5), tmp_path, "m: {input: 1, output: 1}")
    assert report.total_cost_usd == 1.5


def reporting(**fields):
    """An adapter whose result has only these optional fields."""

    async def play(case, context):
        given = answer(case, context)
        needed = {name: getattr(given, name) for name in ("trajectory", "wire_request")}
        result = dfah.AgentResult(output_text=given.output_text, **needed, **fields)
        assert result.cost_usd == result.model_dump()["cost_usd"] == 0.0
        return result.model_copy(update={"provider_response_id": "copied"})

    return make_agent(play, cases=1)


def tokens(fed, made, cached=0, reasoning=0, **details):
    counts = {"cached_input_tokens": cached, "reasoning_tokens": reasoning}
    return {
        "usage": dfah.Usage(input_tokens=fed, output_tokens=made, **counts, provider_usage=details)
    }


PLAIN = "m: {input: 1, cached_input: 0.1, output: 10}"
CACHING = "m: {input: 1, cached_input: 0.1, output: 10, cache_write: 1.25, cache_write_1h: 2}"
ANTHROPIC = {
    "input_tokens": 500,
    "cache_creation_input_tokens": 200,
    "cache_read_input_tokens": 100,
}


@pytest.mark.parametrize(
    ("fields", "table", "micros"),
    [
        (tokens(100_000, 10_000), PLAIN, 200_000),
        (tokens(100_000, 10_000) | {"cost_usd": 0.0}, PLAIN, 0),
        (tokens(100_000, 10_000) | {"cost_usd": 0}, None, 0),
        ({}, None, 0),
        (tokens(100, 10, total_tokens=1010), PLAIN, 9200),
        (tokens(100, 10, reasoning=900), PLAIN, 9200),
        (tokens(100, 10, cached=1000), PLAIN, 300),
        (tokens(1000, 0, cache_write_tokens=600, cache_write_1h_tokens=200), CACHING, 1300),
        (tokens(500, 0, **ANTHROPIC), CACHING, 760),
        (tokens(100, 10), None, "has no price"),
        ({}, PLAIN, "neither tokens nor a cost"),
        (tokens(1000, 10, cache_write_tokens=600), PLAIN, "`cache_write`"),
        (tokens(100, 10, reasoning=5, total_tokens=1010), PLAIN, "did not add up"),
    ],
)
def test_an_omitted_cost_is_priced_or_unknown_and_a_stated_zero_stays(
    tmp_path, fields, table, micros
):
    replay(reporting(**fields), tmp_path, table, replays=2, estimated_max_episode_cost_usd=0.25)
    outcome = outcomes_of(tmp_path / "run")[0]
    if isinstance(micros, int):
        assert (outcome.cost_usd, outcome.cost_known) == (micros / 1e6, True)
    else:
        assert (outcome.cost_usd, outcome.cost_known) == (0.25, False)
        price = table and read_price_table(tmp_path / "prices.yaml")["m"]
        assert micros in why_unpriced(price, outcome)


@pytest.mark.slow
@pytest.mark.parametrize(
    "copied", [dfah.AgentResult.model_copy, lambda result: pickle.loads(pickle.dumps(result))]
)
@pytest.mark.parametrize(("stated", "cost"), [({}, 0.001), ({"cost_usd": 0.0}, 0)])
def test_a_copy_of_a_result_keeps_its_cost_omitted_or_stated(tmp_path, copied, stated, cost):
    async def play(case, context):
        fields = {name: value for name, value in answer(case, context) if name != "cost_usd"}
        return copied(
            dfah.AgentResult(**fields | stated | {"usage": dfah.Usage(input_tokens=1000)})
        )

    replay(make_agent(play), tmp_path, "m: {input: 1, output: 1}", replays=2)
    assert {outcome.cost_usd for outcome in outcomes_of(tmp_path / "run")} == {cost}


def test_a_run_keeps_the_price_that_it_pinned(tmp_path, monkeypatch):
    def list_price(version):
        rates = Rates(input=Decimal(version), cached_input=Decimal(0), output=Decimal(0))
        return lambda *_: Price(source=f"genai-prices {version}", tiers=(rates,))

    with monkeypatch.context() as patch:
        patch.setattr(prepare, "price_of", list_price(1))
        before = replay(spending(), tmp_path)
        patch.setattr(prepare, "price_of", list_price(2))
        assert replay(spending(), tmp_path).total_cost_usd == before.total_cost_usd > 0
    with pytest.raises(dfah.ConfigurationError, match="price"):
        replay(spending(), tmp_path, "m: {input: 3, output: 1}")


@given(
    st.sampled_from(
        [
            ("openai", "gpt-4o-mini"),
            ("anthropic", "claude-sonnet-4-5"),
            ("google", "gemini-2.5-pro"),
        ]
    ),
    st.integers(1, 400_000) | st.sampled_from([200_000, 200_001]),
    st.floats(0, 1),
    st.integers(0, 9000),
)
def test_a_list_price_costs_what_the_library_says(model, fed, cached_share, output):
    provider, name = model
    cached = int(fed * cached_share)
    written = (fed - cached) // 2
    theirs = genai_prices.Usage(
        input_tokens=fed, cache_read_tokens=cached, cache_write_tokens=written, output_tokens=output
    )
    ours = tokens(fed, output, cached, cache_write_tokens=written)["usage"]
    expected = genai_prices.calc_price(theirs, name, provider_id=provider).total_price
    assert priced_usd(listed(provider, name), ours) == pytest.approx(float(expected))


def test_a_list_price_needs_the_provider_and_not_only_the_name_of_the_model():
    assert listed("openai-compatible", "gpt-4o", "https://api.openai.com/v1") is not None
    assert listed("openai-compatible", "gpt-4o", "http://127.0.0.1:8080/v1") is None
    assert listed("openai", "a-model-of-our-own") is None


@pytest.mark.parametrize(
    "entry",
    [
        "{input: 1}",
        "{input: -1, output: 1}",
        "{input: free, output: 1}",
        "2",
        "{input: 1, output: 1, cache: 1}",
        "{input: NaN, output: 1}",
    ],
)
def test_a_bad_price_is_refused(tmp_path, entry):
    (tmp_path / "prices.yaml").write_text(f"m: {entry}")
    with pytest.raises(dfah.ConfigurationError, match=r"prices\.yaml, line 1: m"):
        read_price_table(tmp_path / "prices.yaml")
