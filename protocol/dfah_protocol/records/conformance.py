"""What a preflight found out about an agent's integration."""

from dfah_protocol.errors import AgentContractError
from dfah_protocol.records.base import Amount, Count, Record, Text
from dfah_protocol.states import ConformanceStatus


class ConformanceCheck(Record, frozen=True, kw_only=True):
    name: Text
    status: ConformanceStatus
    detail: str

    @property
    def passed(self) -> bool:
        """A skipped check has not failed."""
        return self.status is not ConformanceStatus.FAIL

    @property
    def skipped(self) -> bool:
        return self.status is ConformanceStatus.SKIP


class ConformanceReport(Record, frozen=True, kw_only=True, dict=True):
    checks: tuple[ConformanceCheck, ...]
    cases_selected: Count = 0
    episodes_planned: Count = 0
    estimated_cost_ceiling_usd: Amount | None = None
    selected_case_ids: tuple[str, ...] = ()

    @property
    def warnings(self) -> list[str]:
        """Of the run that the check played. It is no field, so that dumps stay dfah-bench's."""
        return list(self.__dict__.get("_warnings", ()))

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    def raise_for_failures(self) -> None:
        if failed := [f"{each.name}: {each.detail}" for each in self.checks if not each.passed]:
            raise AgentContractError(f"agent conformance failed: {'; '.join(failed)}")
