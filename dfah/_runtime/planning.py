"""Makes the plan that a spec asks for, with everything that it pins."""

from msgspec.structs import replace

from dfah._runtime.prices import price_of
from dfah._runtime.spec import RunSpec
from dfah_coordinator.runs.freeze import freeze
from dfah_protocol.plan import Plan
from dfah_protocol.records.manifest import Manifest
from dfah_protocol.records.suite import Suite


def plan_for(spec: RunSpec, manifest: Manifest, suite: Suite) -> Plan:
    plan = freeze(manifest, suite, spec.design())
    return replace(plan, price=price_of(manifest, spec.prices))
