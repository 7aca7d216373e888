"""Encodes a prepared run with its inputs: as a file for `dfah submit`, or for a shadow window."""

import msgspec
import zstandard
from msgspec import Struct
from msgspec.structs import asdict

from dfah_protocol.canonical import bytes_hash
from dfah_protocol.errors import ConfigurationError
from dfah_protocol.formats.base import as_stored, json_line
from dfah_protocol.formats.frozen_plan import FROZEN_PLAN_FORMAT, FrozenPlan, StagedRun
from dfah_protocol.plan import Plan, PreparedRun
from dfah_storage.plans import encode_plan


class _Versioned(Struct):
    dfah_plan_format: int


def plan_hash(plan: Plan) -> str:
    return bytes_hash(encode_plan(plan))


def encode_frozen_plan(prepared: PreparedRun) -> bytes:
    staged = as_stored(prepared, StagedRun)
    return json_line(
        FrozenPlan(
            **asdict(staged),
            dfah_plan_format=FROZEN_PLAN_FORMAT,
            plan_sha256=plan_hash(prepared.plan),
            suite_is_bound=prepared.suite_is_bound,
        )
    )


def decode_frozen_plan(name: str, stored: bytes) -> PreparedRun:
    remedy = "freeze it again with `dfah plan`"
    try:
        if msgspec.json.decode(stored, type=_Versioned).dfah_plan_format != FROZEN_PLAN_FORMAT:
            raise ConfigurationError(f"the plan {name} is from a newer release; upgrade dfah-fleet")
        plan_sha256 = msgspec.json.decode(stored, type=FrozenPlan).plan_sha256
        prepared = msgspec.json.decode(stored, type=PreparedRun)
    except (ValueError, RecursionError) as error:
        raise ConfigurationError(f"the plan {name} is malformed ({error}); {remedy}") from None
    plan, suite = prepared.plan, prepared.suite
    if (
        plan_hash(plan) != plan_sha256
        or suite.fixture_hash != plan.manifest.fixture_hash
        or suite.tool_schema_hash != plan.manifest.tool_schema_hash
        or plan.design.episode_timeout_s is None
    ):
        raise ConfigurationError(f"the plan {name} was edited after it was frozen; {remedy}")
    return prepared


def encode_staged_run(prepared: PreparedRun) -> bytes:
    return zstandard.compress(json_line(as_stored(prepared, StagedRun)))


def decode_staged_run(staged: bytes) -> PreparedRun:
    return msgspec.json.decode(zstandard.decompress(staged), type=PreparedRun)
