"""A prepared run, with its inputs, that waits to be submitted."""

from dfah_protocol.formats.base import Stored
from dfah_protocol.formats.plan import Controls, StoredPlan
from dfah_protocol.formats.suite import StoredSuite

FROZEN_PLAN_FORMAT = 1


class StagedRun(Stored, frozen=True):
    """The run of a shadow window, in the store."""

    plan: StoredPlan
    controls: Controls
    suite: StoredSuite


class FrozenPlan(StagedRun, frozen=True):
    """The file that `dfah plan` writes."""

    dfah_plan_format: int
    plan_sha256: str
    suite_is_bound: bool
