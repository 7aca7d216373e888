"""A run that is frozen but not yet submitted: what `dfah plan` writes and `dfah submit` reads."""

from pathlib import Path
from typing import Any

import msgspec

from dfah._files.specs import read_spec
from dfah._runtime.loading import load_agent, manifest_for, suite_for
from dfah._runtime.planning import plan_for
from dfah._runtime.spec import RunSpec, make_spec
from dfah_coordinator.runs.freeze import check_controls
from dfah_protocol.canonical import bytes_hash, canonical_json, to_plain
from dfah_protocol.errors import ConfigurationError
from dfah_protocol.plan import Controls, Plan
from dfah_protocol.records.suite import Suite
from dfah_storage.plans import encode_plan
from dfah_worker.jobs import ServedAgent

FROZEN_RUN_FORMAT = 1
# A coordinator can write off a dead worker's claim only if episodes have a time limit.
FLEET_TIMEOUT_S = 300.0


class FrozenRun(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    dfah_plan_format: int = FROZEN_RUN_FORMAT
    plan: Plan
    plan_sha256: str
    controls: Controls
    suite: Suite
    # Whether importing the agent gives this suite, so that its workers hold the inputs already.
    suite_is_bound: bool


class _Versioned(msgspec.Struct):
    dfah_plan_format: int


def freeze_spec(spec: RunSpec) -> FrozenRun:
    if spec.agent is None:
        raise ConfigurationError("name the agent: give --agent, or `agent:` in the spec")
    controls = spec.controls()  # A bad policy is refused before the agent is imported.
    served = ServedAgent.of(load_agent(spec.agent, to_run=False))
    suite = suite_for(served.agent, spec.suite)
    if spec.episode_timeout_s is None:
        spec = msgspec.structs.replace(spec, episode_timeout_s=FLEET_TIMEOUT_S)
    plan = plan_for(spec, manifest_for(served, suite, any_suite=True), suite)
    check_controls(plan, controls)
    return FrozenRun(
        plan=plan,
        plan_sha256=bytes_hash(encode_plan(plan)),
        controls=controls,
        suite=suite,
        suite_is_bound=any(held.fixture_hash == suite.fixture_hash for held in served.suites),
    )


def encode_frozen_run(frozen: FrozenRun) -> bytes:
    return canonical_json(msgspec.to_builtins(frozen, enc_hook=to_plain)) + b"\n"


def _decode_frozen_run(path: Path, stored: bytes) -> FrozenRun:
    remedy = "freeze it again with `dfah plan`"
    try:
        if msgspec.json.decode(stored, type=_Versioned).dfah_plan_format != FROZEN_RUN_FORMAT:
            raise ConfigurationError(f"the plan {path} is from a newer release; upgrade dfah-fleet")
        frozen = msgspec.json.decode(stored, type=FrozenRun)
    except (ValueError, RecursionError) as error:
        raise ConfigurationError(f"the plan {path} is malformed ({error}); {remedy}") from None
    if (
        bytes_hash(encode_plan(frozen.plan)) != frozen.plan_sha256
        or frozen.suite.fixture_hash != frozen.plan.manifest.fixture_hash
        or frozen.suite.tool_schema_hash != frozen.plan.manifest.tool_schema_hash
        or frozen.plan.design.episode_timeout_s is None
    ):
        raise ConfigurationError(f"the plan {path} was edited after it was frozen; {remedy}")
    return frozen


def frozen_run_from(path: Path | None, flags: dict[str, Any]) -> FrozenRun:
    """From a frozen plan, a spec file, or flags alone. Flags win over a spec's keys."""
    given = {name: value for name, value in flags.items() if value is not None}
    if path is None:
        return freeze_spec(make_spec(given))
    try:
        stored = path.read_bytes()
    except OSError as error:
        raise ConfigurationError(f"cannot read {path}: {error.strerror}") from None
    if b'"dfah_plan_format"' not in stored:
        if stored.startswith(b'{"case_ids":'):
            raise ConfigurationError(
                f"{path} belongs to a run and holds no inputs; continue that run with "
                "`dfah resume`, or give a spec or a plan from `dfah plan`"
            )
        try:
            spec = make_spec(read_spec(path) | given)
        except ConfigurationError as error:
            named = str(error).startswith(str(path))
            raise ConfigurationError(str(error) if named else f"{path}: {error}") from None
        return freeze_spec(spec)
    if given:
        flag = "--" + next(iter(given)).replace("_", "-")
        raise ConfigurationError(f"{path} is frozen, so {flag} cannot apply; put it in the spec")
    return _decode_frozen_run(path, stored.removeprefix(b"\xef\xbb\xbf"))
