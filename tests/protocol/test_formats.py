"""Stored formats keep their layout, and do not follow the public records."""

import pkgutil
from collections import defaultdict
from importlib import import_module

import msgspec
import pytest

import dfah
from dfah_coordinator.evidence.reports import stored_report
from dfah_coordinator.shadow import batches
from dfah_protocol import formats
from dfah_protocol.canonical import bytes_hash, content_hash
from dfah_protocol.formats.gate import StoredGateRecord, StoredPolicy, StoredTaskPolicy
from dfah_protocol.formats.manifest import StoredManifest
from dfah_protocol.formats.pack import Extras
from dfah_protocol.formats.plan import Attempt
from dfah_protocol.formats.report import StoredCaseReport, StoredReport
from dfah_protocol.formats.suite import StoredCase, StoredSuite, StoredToolSpec
from dfah_protocol.records.base import unchecked_copy
from dfah_storage import keys
from dfah_storage.frozen_plans import decode_staged_run, encode_staged_run
from dfah_storage.memory import MemoryStore
from dfah_storage.packs import read_packs
from dfah_tracing import spans
from support.processes import DATA
from support.scripted import make_suite

GOLDEN = DATA / "golden"
A_RUN = GOLDEN / "0.2.0"
PAIRS = [
    (dfah.Manifest, StoredManifest),
    (dfah.Case, StoredCase),
    (dfah.ToolSpec, StoredToolSpec),
    (dfah.Suite, StoredSuite),
    (dfah.Report, StoredReport),
    (dfah.CaseReport, StoredCaseReport),
    (dfah.GatePolicy, StoredPolicy),
    (dfah.TaskGatePolicy, StoredTaskPolicy),
    (dfah.GateRecord, StoredGateRecord),
]


def layouts():
    """Each field of each stored struct, as a line of formats.txt."""
    names = [f"{formats.__name__}.{each.name}" for each in pkgutil.iter_modules(formats.__path__)]
    found = defaultdict(list)
    for module in [*map(import_module, names), batches, spans]:
        for kind in vars(module).values():
            if isinstance(kind, msgspec.StructMeta) and kind.__module__ == module.__name__:
                config = kind.__struct_config__
                name = f"{kind.__name__}({config.tag})" if config.tag else kind.__name__
                for at, field in enumerate(msgspec.structs.fields(kind)):
                    place = f"[{at}]" if config.array_like else ""
                    default = "" if field.default is msgspec.NODEFAULT else f" = {field.default!r}"
                    need = " required" if field.required else ""
                    found[name].append(f"{name}{place} {field.encode_name}{default}{need}")
    return {line for lines in found.values() for line in lines}


def test_no_stored_field_is_renamed_moved_or_given_another_default():
    listed = set((GOLDEN / "formats.txt").read_text().splitlines())
    now = layouts()

    assert listed - now == set()
    known = {line.split()[0].partition("[")[0] for line in listed}
    added = {line for line in now - listed if line.split()[0].partition("[")[0] in known}
    assert not {line for line in added if line.endswith(" required")}, "old data lacks these"
    assert now - listed == set(), "add these lines to formats.txt"


@pytest.mark.parametrize(("record", "stored"), PAIRS)
def test_each_field_of_a_public_record_is_stored(record, stored):
    derived_on_reading = {"first_divergent_turn"} if record is dfah.CaseReport else set()
    assert set(record.__struct_fields__) - derived_on_reading == set(stored.__struct_fields__)


def test_a_new_public_field_changes_no_hash_and_no_stored_report():
    class LaterCase(dfah.Case, frozen=True, kw_only=True):
        later: int | None = None

    class LaterManifest(dfah.Manifest, frozen=True, kw_only=True):
        later: int | None = None

    class LaterReport(dfah.Report, frozen=True, kw_only=True):
        later: int | None = None

    suite = make_suite()
    later_suite = unchecked_copy(
        make_suite(), cases=tuple(LaterCase(**dict(c)) for c in suite.cases)
    )
    assert later_suite.fixture_hash == suite.fixture_hash
    file = min(GOLDEN.glob("0.2.0/stored/runs/*/reports/*.json"))
    report = dfah.Report.from_json(file)
    manifest = LaterManifest(**dict(report.manifest))
    later = unchecked_copy(LaterReport(**dict(report), later=1), manifest=manifest)
    assert manifest.hash == report.manifest.hash
    assert stored_report(later) == file.read_bytes()
    assert later.verify_artifacts(file.parents[1]).artifacts_verified


async def test_every_field_of_a_released_outcome_reads_back():
    stored, run = (A_RUN / "every-field.pack").read_bytes(), MemoryStore()
    await run.create(key := keys.pack(0, bytes_hash(stored)), stored)

    ((outcome,),) = (await read_packs(run, "run", [key])).values()

    assert outcome.attempt == Attempt(episode=1, number=2)
    assert (outcome.status, outcome.error_kind, outcome.decision) == ("tool_error", "kind", "yes")
    assert (outcome.started_us, outcome.latency_us, outcome.tool_latencies_us) == (3, 4, (7,))
    assert (outcome.cost_usd, outcome.cost_known, outcome.tokens) == (0.5, True, (11, 12, 13, 14))
    assert (outcome.payload_hash, outcome.trajectory_state) == (b"\5" * 32, "observed_nonempty")
    assert list(outcome.steps()) == [
        ("screen", content_hash({"a": 1}), "ab" * 32, "executed", "observed_nonempty")
    ]
    assert outcome.extras == Extras(
        arguments_json=('{"a":1}',),
        call_ids=("id",),
        provider_usage_json='{"model_calls":6}',
        typed_decision=True,
        retry_after_s=1.5,
        refused_status=401,
        scores={"accuracy": 0.25},
    )


def test_a_released_staged_run_reads_back():
    staged = decode_staged_run((A_RUN / "staged-run.zst").read_bytes())

    assert staged.suite.fixture_hash == staged.plan.manifest.fixture_hash
    assert (staged.controls.reservation_micros, staged.plan.episodes) == (500_000, 6)
    assert decode_staged_run(encode_staged_run(staged)) == staged


RECORDS = [getattr(dfah, name) for name in dfah.__all__]


@pytest.mark.parametrize("record", [r for r in RECORDS if isinstance(r, msgspec.StructMeta)])
def test_a_public_record_has_a_json_schema(record):
    schema = msgspec.json.schema(record)

    own = schema["$defs"][schema["$ref"].rpartition("/")[2]]
    assert tuple(own["properties"]) == record.__struct_fields__
