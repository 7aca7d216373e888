import csv
import io
import json

import pytest
import yaml
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from dfah import Case, ConfigurationError, GatePolicy, Suite
from dfah._files.specs import read_spec
from dfah._files.text import MAX_DEPTH, MAX_FILE_BYTES
from dfah.cli import cli

HEAD = "suite_id: s\nsuite_version: 1.0.0\ndecisions: [yes, no]\n"
CLEAN = 'case_id,task,risk_tier,note\n007,kyc,high,"Müller, café"\n7,aml,low,"two\nlines"\n'
CASES = [
    {"case_id": "007", "task": "kyc", "input": {"risk_tier": "high", "note": "Müller, café"}},
    {"case_id": "7", "task": "aml", "input": {"risk_tier": "low", "note": "two\nlines"}},
]


def suite_of(cases):
    return Suite(suite_id="s", suite_version="1.0.0", decisions=("yes", "no"), cases=cases)


def write(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def load(folder, name, content):
    """A suite file, or a suite whose cases are in the named file."""
    path = write(folder / name, content)
    if not name.startswith("suite"):
        path = write(folder / "suite.yaml", f"{HEAD}cases: {name}\n")
    return Suite.load(path)


def resaved(**dialect):
    out = io.StringIO()
    csv.writer(out, **dialect).writerows(csv.reader(io.StringIO(CLEAN)))
    return out.getvalue()


SAME_CASES = {
    "clean.csv": CLEAN,
    "bom-crlf.csv": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "old-mac.csv": CLEAN.replace("\n", "\r"),
    "windows.csv": CLEAN.encode("cp1252"),
    "unicode.txt": resaved(delimiter="\t").encode("utf-16"),
    "no-bom.tsv": resaved(delimiter="\t").encode("utf-16-le"),
    "semicolons.CSV": "sep=;\n" + resaved(delimiter=";", quoting=csv.QUOTE_ALL),
    "header.csv": CLEAN.replace("case_id,task,risk_tier,note", " Case ID ,TASK, Risk Tier,Note"),
    "title.csv": f"Cases, March,,\n,,,\n\n{CLEAN},,,\n\n",
    "joined.csv": CLEAN.replace("\n7,", "\ncase_id,task,risk_tier,note\n7,"),
    "formula.csv": CLEAN.replace("007", '="007"'),
    "index.csv": "," + CLEAN.replace("\n007", "\n0,007").replace("\n7,", "\n1,7,"),
    "pasted.csv": f"```csv\n{CLEAN}```\n",
    "list.jsonl": json.dumps(CASES, indent=1),
    "lines.json": "\n".join(map(json.dumps, CASES)),
    "nested.json": json.dumps(CASES),
    "commented.json": "// March\n" + json.dumps(CASES, indent=1).replace("}\n]", "},\n]"),
    "flat.jsonl": "\r\n\r\n".join(
        json.dumps({"Case ID": case["case_id"], "task": case["task"], **case["input"]})
        for case in CASES
    ),
    "suite.yml": (HEAD + yaml.safe_dump({"cases": CASES})).encode("utf-16"),
}


@pytest.mark.parametrize("name", SAME_CASES)
def test_a_file_as_people_save_it_gives_the_clean_hash(tmp_path, name):
    assert load(tmp_path, name, SAME_CASES[name]).fixture_hash == suite_of(CASES).fixture_hash


def test_ids_survive_as_typed(tmp_path):
    ids = ["007", "7", "9007199254740993", "1.10", "no"]
    table = "\ufeffcase_id,input\r\n" + "".join(f"{each},x\r\n" for each in ids)
    listed = HEAD + "cases:\n" + "".join(f"- {{case_id: {each}, input: x}}\n" for each in ids)
    for suite in (load(tmp_path, "cases.csv", table), load(tmp_path, "suite.yaml", listed)):
        assert [case.case_id for case in suite.cases] == ids
        assert suite.decisions == ("yes", "no")


def test_an_input_column_holds_json_or_text(tmp_path):
    table = 'case_id,input,expected\na,"{""n"": 1}",4\nb,[URGENT] call,\nc,12,\n'
    cases = load(tmp_path, "cases.csv", table).cases
    assert [case.input for case in cases] == [{"n": 1}, "[URGENT] call", "12"]
    assert [case.metadata for case in cases] == [{"expected": "4"}, {}, {}]


def test_expected_answers_never_reach_the_input(tmp_path):
    (case,) = load(tmp_path, "cases.csv", "case_id,question,Expected,tolerance\na,2+2,4,0\n").cases
    assert (case.input, case.metadata) == ({"question": "2+2"}, {"expected": "4", "tolerance": "0"})


def test_inputs_are_read_as_pyyaml_reads_them(tmp_path):
    text = "{a: &a {n: 007, on_: yes, e: 1e3, t: 1:30, z: ~}, b: {<<: *a, n: !!str 1}, c: [*a]}"
    suite = load(tmp_path, "suite.yaml", f"{HEAD}cases:\n- case_id: a\n  input: {text}\n")
    expected = suite_of([Case(case_id="a", input=yaml.safe_load(text))])
    assert suite.fixture_hash == expected.fixture_hash


TEXT = st.text(st.characters(exclude_categories=["Cs"]), max_size=8)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)


@given(JSON)
def test_any_input_survives_yaml_and_json(tmp_path_factory, value):
    folder, suite = tmp_path_factory.mktemp("any"), suite_of([Case(case_id="a", input=value)])
    fields = suite.model_dump(mode="json")
    assert load(folder, "suite.yaml", yaml.safe_dump(fields)).fixture_hash == suite.fixture_hash
    assert load(folder, "suite.json", json.dumps(fields)).fixture_hash == suite.fixture_hash


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
REFUSED = [
    ("c.csv", "1,x\n2,y\n", "c.csv, line 1: this row does not look like a header"),
    ("c.csv", "case_id,a,A\n1,x,y\n", "line 1: two columns are named 'a'"),
    ("c.csv", "case_id,a\n1,x\n\n1,y\n", "line 4: the case id '1' is on line 2 too"),
    ("c.csv", 'case_id,a\n1,"x\ny"\n2,x,y\n', "line 4: the header has 2 cells and this row has 3"),
    ("c.csv", "case_id,a,b\n1,x\n", "line 2: the header has 3 cells and this row has 2"),
    ("c.csv", 'case_id,a\n1,"x\n2,y\n', "line 2: a quoted cell"),
    ("c.csv", "case_id,a,b\n1,x,2\nTotal,,2\n", "line 3: this looks like a row of totals"),
    ("c.csv", "case_id,a\n,x\n", "line 2: case_id is empty"),
    ("c.csv", "case_id,a\n1,x\nExported today,\n", "line 3: the case 'Exported today' has no in"),
    ("c.csv", "case_id,a\n9.0072E+15,x\n", "line 2: a spreadsheet has rounded the id"),
    ("c.csv", "case_id,input,a\n1,x,y\n", "line 2: there is both `input` and 'a'"),
    ("c.csv", "case_id,input\n1,{'a': 1}\n", "line 2: input: this is not valid JSON"),
    ("c.csv", "case_id,a\n1,Привет\n".encode("cp1251"), "line 2: the encoding of this text"),
    ("c.csv", "case_id,a\n", "c.csv: there are no cases"),
    ("c.csv", b"PK\x03\x04", "this is a workbook"),
    ("c.jsonl", '{"case_id": "a", "input": 1}\n{"case_id"', "line 2: this is not valid JSON"),
    ("c.jsonl", '{"case_id": "a", "input": "\\ud800"}', "line 1: input: the text holds half"),
    ("c.json", '[\n{"case_id": "a",\n"input": NaN}]', "line 3: input: JSON has no NaN"),
    ("c.json", '[{"a": 1},\n{"a": 1,\n"a": 2}]', "line 3: the key 'a' is given twice"),
    ("c.json", "[" * 100_000, "nested more than 256 deep"),
    ("suite.yaml", "a: " + "[" * 100_000, "line 1: values are nested more than 256 deep"),
    ("suite.yaml", BOMB, "aliases expand past the limit"),
    ("suite.yaml", "a: &a [*a]", "line 1: *a names no finished anchor"),
    ("suite.yaml", "a: !!python/name:os.system ''", "has no JSON form"),
    ("suite.yaml", HEAD + "cases: gone.csv", "line 4: cases: there is no file"),
    ("suite.yaml", HEAD + "caces: []", "line 4: caces: unknown key; did you mean 'cases'?"),
    ("suite.yaml", HEAD + "cases:\n- case_id: a\n  imput: 1", "line 6: imput: unknown key"),
    ("suite.yaml", HEAD + "suite_id: t", "line 4: the key 'suite_id' is given twice"),
    ("suite.yaml", HEAD + "---\na: 1", "line 4: a second document"),
    ("suite.yaml", HEAD + "cases:\n\t- a", "indent with spaces"),
    ("suite.yaml", "# nothing\n", "the file is empty"),
]


@pytest.mark.parametrize(("name", "content", "message"), REFUSED, ids=[row[2] for row in REFUSED])
def test_what_is_ambiguous_is_refused_with_its_line(tmp_path, name, content, message):
    with pytest.raises(ConfigurationError) as raised:
        load(tmp_path, name, content)
    assert message in str(raised.value)
    assert str(raised.value).startswith(str(tmp_path / name))


def test_limits_lie_above_long_and_deep_inputs(tmp_path):
    long, deep = "x" * 2_000_000, "[" * MAX_DEPTH + "]" * MAX_DEPTH
    suite = load(tmp_path, "cases.csv", f"case_id,input\na,{long}\nb,{deep}\n")
    expected = [Case(case_id="a", input=long), Case(case_id="b", input=json.loads(deep))]
    assert suite.fixture_hash == suite_of(expected).fixture_hash


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with open(tmp_path / "suite.yaml", "wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(ConfigurationError, match="over the limit of 512 MiB"):
        Suite.load(tmp_path / "suite.yaml")


def test_policies_and_specs_get_suggestions(tmp_path):
    policy = write(tmp_path / "p.yaml", "Min DAR: 1\nby_task:\n- task: 007\n  min_dra: 1\n")
    with pytest.raises(ConfigurationError, match=r"line 4: by_task\[0\].min_dra.*'min_dar'\?"):
        GatePolicy.load(policy)
    write(policy, policy.read_text().replace("dra", "dar"))
    assert GatePolicy.load(policy) == GatePolicy(min_dar=1, by_task=[{"task": "007", "min_dar": 1}])
    with pytest.raises(ConfigurationError, match=r"line 2: replay: .*'replays'\?"):
        read_spec(write(tmp_path / "spec.yaml", "agent: a:b\nreplay: 5\n"))
    spec = read_spec(write(tmp_path / "spec.yaml", "--sample-rate: 5e-1\npolicy: p.yaml\n"))
    assert (spec["sample_rate"], spec["policy"]) == (0.5, str(policy))


def test_built_in_suites_have_the_hashes_of_dfah_bench():
    listed = json.loads(CliRunner().invoke(cli, ["suites", "list", "--json"]).stdout)
    assert {suite["suite_id"]: suite["fixture_hash"] for suite in listed} == {
        "compliance-v1": "9dbc68c772f664588d365e7a931559c74f5b636267617d398065814ec9b5d8df",
        "conformance-v1": "2962ef491aa01733b412b8ffcf1d590733b044bdafd4a0417291b1df0edf48ab",
    }
    valid = CliRunner().invoke(cli, ["suites", "validate", "compliance-v1"])
    assert valid.stdout == "valid compliance-v1@1.0.0 fixture=9dbc68c772f6 tools=4f53cda18c2b\n"
    unknown = CliRunner().invoke(cli, ["suites", "validate", "compliance"])
    assert unknown.exit_code == 1
    assert "compliance-v1, conformance-v1" in unknown.stderr
