import copy
import json
import math
import re
from decimal import Decimal
from random import Random

import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dfah
from dfah_protocol.canonical import canonical_json, content_hash
from dfah_protocol.money import cap_micros, cost_micros, format_usd
from dfah_protocol.redaction import REDACTED, mask
from support.scripted import answer, make_agent

json_values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner, max_size=4),
    max_leaves=12,
)
CASE = dfah.Case(case_id="c", input=1)
SUITE = {"suite_id": "s", "suite_version": "1.0.0", "decisions": ["a", "b"], "cases": [CASE]}


@pytest.mark.parametrize(
    ("record", "fields", "named"),
    [
        (dfah.Case, {"case_id": "", "input": 1}, "case_id"),
        (dfah.Case, {"case_id": 7, "input": 1}, "case_id"),
        (dfah.Case, {"input": 1}, "case_id"),
        (dfah.Case, {"case_id": "c", "input": 1, "colour": 2}, "colour"),
        (dfah.Case, {"case_id": "c", "input": [math.nan]}, "input"),
        (dfah.Case, {"case_id": "c", "input": {1: 2}}, "input"),
        (dfah.Case, {"case_id": "c", "input": 1, "metadata": []}, "metadata"),
        (dfah.Usage, {"input_tokens": -1}, "input_tokens"),
        (dfah.Decision, {"label": "a", "confidence": math.nan}, "confidence"),
        (dfah.ToolSpec, {"name": "t"}, "object"),
        (dfah.ToolSpec, {"name": "t", "input_schema": {"type": "object", "$ref": "x"}}, "itself"),
        (dfah.ToolCall, {"name": "t"}, "output_hash"),
        (dfah.Trajectory, {"state": "observed_nonempty"}, "tool_calls"),
        (dfah.TARReport, {"seq": 1, "bag": 0.5, "set": 1, "strong": 1}, "seq <= bag"),
        (dfah.Suite, SUITE | {"suite_version": "1.0"}, "suite_version"),
        (dfah.Suite, SUITE | {"decisions": ["a", " A"]}, "decision 'a'"),
        (dfah.Suite, SUITE | {"cases": [CASE, CASE]}, "case id 'c'"),
    ],
)
def test_a_bad_field_is_refused_by_name_when_the_record_is_constructed(record, fields, named):
    with pytest.raises(ValueError, match=named):
        record(**fields)


def test_an_input_cannot_be_changed_through_the_case_or_through_its_source():
    source = {"ids": [1]}
    case = dfah.Case(case_id="c", input=source)
    source["ids"].append(2)

    assert case.input == {"ids": (1,)}
    assert copy.deepcopy(case) == case
    with pytest.raises(TypeError):
        case.input["ids"] = ()


@given(json_values)
def test_canonical_json_is_sorted_compact_python_json(value):
    expected = json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False)

    assert canonical_json(value).decode() == expected
    assert canonical_json(dfah.Case(case_id="c", input=value).input).decode() == expected


def test_floats_of_every_magnitude_keep_their_python_text():
    random = Random(1)
    for exponent in range(-320, 308):
        for value in (10.0**exponent, -random.uniform(1, 9) * 10.0**exponent):
            for shape in (value, [value], {"a": value, "b": "\x7f\x1f\u2028"}):
                expected = json.dumps(shape, separators=(",", ":"), ensure_ascii=False)
                assert canonical_json(shape).decode() == expected


@pytest.mark.parametrize("value", [math.inf, {1: 2}, b"x", {1}, Decimal("NaN"), object()])
def test_a_value_with_no_stable_form_has_no_hash(value):
    with pytest.raises(ValueError):
        content_hash([value])


@pytest.mark.parametrize("cases", [1, 256, 257, 600])
def test_the_fixture_hash_is_that_of_the_whole_fixture(cases):
    suite = make_agent(answer, cases=cases).suite
    names = ("suite_id", "suite_version", "decisions", "cases", "required_channels")

    assert suite.fixture_hash == content_hash({name: getattr(suite, name) for name in names})


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "integer", "minimum": 1}, 1, 0),
        ({"type": "array", "prefixItems": [{"type": "string"}]}, ("a",), (1,)),
        ({"type": "string", "pattern": "^a$"}, "a", "planted"),
        ({"pattern": "^a$"}, "a", "a\n"),
        ({"multipleOf": 0.01}, 19.99, 19.995),
        ({"pattern": r"^\p{L}+$"}, "Zoë", "Z0"),
        ({"pattern": r"^[\p{L}\p{Zs}]{2,}$"}, "Zoë Ng", "Z"),
        ({"pattern": r"^\d+$"}, "3", "\N{ARABIC-INDIC DIGIT THREE}"),
        ({"properties": {"const": {"pattern": r"^a\Z"}}}, {"const": "a"}, {"const": "ab"}),
        ({"const": {"pattern": r"\w"}}, {"pattern": r"\w"}, {}),
        ({"patternProperties": {r"^\w\Z": {"type": "string"}}}, {"é": "a"}, {"é": 1}),
    ],
)
def test_arguments_are_checked_without_being_quoted(schema, good, bad):
    spec = dfah.ToolSpec(name="t", input_schema={"type": "object", "properties": {"x": schema}})
    spec.validate_arguments({"x": good})

    with pytest.raises(ValueError, match="x.* broke") as refused:
        spec.validate_arguments({"x": bad})
    assert "planted" not in str(refused.value)


def test_every_amount_in_cents_is_a_multiple_of_a_cent():
    schema = {"type": "object", "additionalProperties": {"items": {"multipleOf": 0.01}}}
    cents = [*range(-5000, 5000), *range(10**13, 10**13 + 5000)]
    dfah.ToolSpec(name="t", input_schema=schema).validate_arguments({"x": [n / 100 for n in cents]})


@pytest.mark.parametrize(
    "pattern",
    [
        *(r"^\w+\Z", r"^[\w .-]+$", r"^[^\W\d]+$", r"\W", r"^[\w\-]+$", r"^[a-z\d-]+$"),
        *(r"^[\W_]", r"^[^\W]+$", r"[]!]", r"^[^a-z]+$", r"[\W^]"),
        *(r"^(?P<x>a)(?P=x)$", r"^a{,2}$", r"^a{2}$", r"^{a}$", r"(?i)^zo(?#name)", r"^\\w$"),
    ],
)
def test_a_pattern_written_for_python_means_the_same(pattern):
    schema = {"type": "object", "properties": {"x": {"pattern": pattern}}}
    spec = dfah.ToolSpec(name="t", input_schema=schema)
    for text in ("", "aa", "aaa", "{a}", "Zoë", "Zoë Ng", "a-1", "a_b", "東京", "\\w", "a!"):
        assert (spec.argument_problem({"x": text}) is None) == bool(re.search(pattern, text)), text


@given(st.integers(0, 10**9))
def test_whole_micro_dollars_convert_exactly(micros):
    assert cost_micros(micros / 1e6) == cap_micros(micros / 1e6) == micros


def test_costs_round_up_and_caps_round_down_but_float_noise_does_neither():
    assert (cost_micros(1e-7), cap_micros(1.9e-6)) == (1, 1)
    assert (cost_micros(0.1 * 3), cap_micros(0.7 * 3)) == (300_000, 2_100_000)
    assert (format_usd(300_000), format_usd(2380)) == ("$0.30", "$0.00238")


def test_a_manifest_refuses_a_credential_but_not_a_word_that_ends_in_sk():
    manifest = make_agent(answer).manifest

    assert manifest.model_copy(update={"model": "risk-assessment-model-large"})
    with pytest.raises(ValueError, match="request_parameters"):
        manifest.model_copy(update={"request_parameters": {"key": "sk-" + "a" * 30}})


@pytest.mark.parametrize(
    "text",
    ["key sk-ant-{}", "Authorization: Bearer {}", "nats://me:{}@host", "api_key='{}'", "sent {}x"],
)
def test_logs_hide_secrets_by_shape_label_and_value(text, monkeypatch):
    secret = "hunter2hunter2hunter2hunter2"
    if text.startswith("sent"):
        monkeypatch.setenv("VENDOR_TOKEN", secret)

    assert secret not in mask(text.format(secret))
    assert REDACTED in mask(text.format(secret))


def test_a_dump_takes_nested_selections_and_a_record_gives_a_dict():
    cases = [dfah.Case(case_id=name, input={"n": 1, "secret": 2}) for name in "ab"]
    suite = dfah.Suite(suite_id="s", suite_version="1.0.0", decisions=("a", "b"), cases=cases)

    dumped = suite.model_dump(
        include={"suite_id": True, "cases": {"__all__": {"input"}}},
        exclude={"cases": {0: {"input": {"secret"}}}},
    )

    assert dumped == {
        "suite_id": "s",
        "cases": ({"input": {"n": 1}}, {"input": {"n": 1, "secret": 2}}),
    }
    assert dict(suite)["cases"] == suite.cases


def test_a_model_with_urls_sets_and_number_keys_has_a_stable_hash():
    class Page(pydantic.BaseModel):
        url: pydantic.HttpUrl
        tags: set[str]
        lines: dict[int, float]

    page = Page(url="https://a.example/", tags=set("hgfedcba"), lines={1: 0.5})

    plain = {"url": "https://a.example/", "tags": list("abcdefgh"), "lines": {"1": 0.5}}
    assert content_hash(page) == content_hash(plain)
    with pytest.raises(ValueError):
        content_hash(page.model_copy(update={"lines": {1: math.nan}}))
