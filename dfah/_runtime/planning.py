"""Makes the plan that a spec asks for, with everything that it pins."""

from functools import partial

from msgspec.structs import replace

from dfah._runtime.prices import price_of
from dfah._runtime.scorers import check_truth
from dfah._runtime.spec import RunSpec
from dfah_coordinator.runs.freeze import freeze
from dfah_protocol.plan import Plan
from dfah_protocol.production import production_of
from dfah_protocol.recording import has_recordings
from dfah_protocol.records.manifest import Manifest
from dfah_protocol.records.suite import Suite
from dfah_worker.path_rules import identifying


def plan_for(spec: RunSpec, manifest: Manifest, suite: Suite) -> Plan:
    plan = freeze(manifest, suite, spec.design())
    check_truth(plan.design.scorers, suite)
    if has_recordings(suite):
        plan = _with_production(plan, suite)
    return replace(plan, price=price_of(manifest, spec.prices))


def _with_production(plan: Plan, suite: Suite) -> Plan:
    counted = partial(identifying, ignored=plan.design.ignore_arguments)
    if (production := production_of(suite, plan.case_ids, counted)) is None:
        return plan
    # An error that production got past is replayed too, and must not cost the case.
    design = replace(plan.design, tool_errors_as_steps=True)
    return replace(plan, design=design, production=production)
