import json
import shutil
from hashlib import sha256
from pathlib import Path

import anyio
import pytest

import dfah
from dfah import ArtifactError, export_every_eval_ever, validate_every_eval_ever
from dfah.exceptions import OptionalDependencyError
from dfah_storage.locations import open_store

TOOL = dfah.ToolSpec(name="look", input_schema={"type": "object"})


def make_run(out, *, suite_id="s", provider="p", model="m", answer="DECISION: yes"):
    """Two cases, of which the second fails once."""
    ids = ("a\u2028b", "fails")
    suite = dfah.Suite(
        suite_id=suite_id,
        suite_version="1.0.0",
        decisions=("yes", "no"),
        cases=[dfah.Case(case_id=each, input="PRIVATE prompt") for each in ids],
        tools=(TOOL,),
    )
    tools = dfah.ToolRegistry()
    tools.register(TOOL, lambda **arguments: "PRIVATE result")
    names = {"provider": provider, "model": model, "adapter": "a"}
    manifest = dfah.build_manifest(
        suite, **names, request_parameters={}, implementation_hash="0" * 64
    )

    @dfah.agent(manifest=manifest, tools=tools)
    async def candidate(case, context):
        await context.tools.call("look", query="PRIVATE argument")
        if (case.case_id, context.replay_index) == ("fails", 1):
            raise RuntimeError("PRIVATE error")
        return dfah.AgentResult(
            output_text=f"PRIVATE answer\n{answer}",
            trajectory=context.tools.trajectory(),
            wire_request=dfah.WireRequest.from_payload(**names, payload={}, parameters={}),
        )

    dfah.Replay(suite=suite, replays=2, out=out, capture_tool_arguments=True).run(candidate)
    return out


def need_validator(schema):
    if not shutil.which(f"every_eval_ever-{schema}"):
        pytest.skip("scripts/install-every-eval-ever.sh found no Python 3.12 for the validator")


def test_an_export_holds_the_measures_and_no_content(tmp_path):
    result = export_every_eval_ever(make_run(tmp_path / "run"), None)
    assert result.aggregate_path.parent == tmp_path / "run/exports/every-eval-ever"
    aggregate, instances = result.aggregate_path.read_bytes(), result.instances_path.read_bytes()
    assert b"PRIVATE" not in aggregate + instances
    assert result.instances_sha256 == sha256(instances).hexdigest()
    scores = [
        each["score_details"]["score"] for each in json.loads(aggregate)["evaluation_results"]
    ]
    assert scores == [1, 1, 1, 1, 1, 0, 0.5, 0]
    rows = {row["sample_id"]: row for row in map(json.loads, instances.splitlines())}
    assert sum(row["evaluation"]["score"] for row in rows.values()) == 2
    failed = rows["fails/replay-1"]
    assert (failed["error"], failed["token_usage"]) == ("RuntimeError", None)
    assert dfah.Report.from_json(tmp_path / "run").artifacts_verified


@pytest.mark.parametrize("schema", ["0.2.2", "0.3.0"])
@pytest.mark.slow
def test_each_schema_passes_its_validator(tmp_path, bench_runs, schema):
    need_validator(schema)
    awkward = make_run(tmp_path / "run", suite_id="../x", provider="data", model="../org/m:8b?.")
    for run, with_rows in ((awkward, True), (bench_runs / "failures", False)):
        result = export_every_eval_ever(
            run, tmp_path / "out", schema_version=schema, validate=True, include_instances=with_rows
        )
        assert result.officially_validated
        assert result.aggregate_path.resolve().is_relative_to(tmp_path / "out")
    record = json.loads(result.aggregate_path.read_bytes())
    del record["model_info"]["name"]
    result.aggregate_path.write_text(json.dumps(record))
    with pytest.raises(ArtifactError, match=f"fails schema {schema}: model_info"):
        validate_every_eval_ever(result.aggregate_path)


def test_a_removed_row_fails_validation(tmp_path, bench_runs):
    result = export_every_eval_ever(bench_runs / "varying", tmp_path)
    result.instances_path.write_bytes(result.instances_path.read_bytes().partition(b"\n")[2])
    with pytest.raises(ArtifactError, match="checksum"):
        validate_every_eval_ever(result.aggregate_path, result.instances_path)


def test_a_refused_export_writes_nothing(tmp_path, bench_runs, monkeypatch):
    out = tmp_path / "out"
    with pytest.raises(ArtifactError, match="no eligible group"):
        export_every_eval_ever(make_run(tmp_path / "run", answer="maybe"), out)
    min((bench_runs / "failures").glob("commits/*")).unlink()
    with pytest.raises(ArtifactError, match="is missing"):
        export_every_eval_ever(bench_runs / "failures", out)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(OptionalDependencyError, match="every-eval-ever==0.3.0"):
        export_every_eval_ever(bench_runs / "varying", out, validate=True, schema_version="0.3.0")
    assert not out.exists()


def test_a_run_in_a_bucket_is_exported_to_this_machine(tmp_path, bucket, monkeypatch):
    local, url = make_run(tmp_path / "run"), f"{bucket.url}/run"

    async def upload():
        for file in filter(Path.is_file, local.rglob("*")):
            await open_store(url).create(str(file.relative_to(local)), file.read_bytes())

    anyio.run(upload)
    monkeypatch.chdir(tmp_path)
    result = export_every_eval_ever(url, None)
    assert result.instance_count == 4
    assert (tmp_path / ".dfah/exports/every-eval-ever" / result.aggregate_path.name).is_file()
