"""Every error that a caller may want to catch."""

from dfah_protocol.errors import (
    AgentContractError,
    ArtifactError,
    BudgetExceededError,
    ConfigurationError,
    DFAHError,
    EligibilityError,
    EpisodeConflictError,
    GateViolationError,
    IncompleteEpisodeError,
    ManifestMismatchError,
    OptionalDependencyError,
    ProviderUnavailableError,
    SuiteVersionMismatchError,
    ToolExecutionError,
)

__all__ = [
    "AgentContractError",
    "ArtifactError",
    "BudgetExceededError",
    "ConfigurationError",
    "DFAHError",
    "EligibilityError",
    "EpisodeConflictError",
    "GateViolationError",
    "IncompleteEpisodeError",
    "ManifestMismatchError",
    "OptionalDependencyError",
    "ProviderUnavailableError",
    "SuiteVersionMismatchError",
    "ToolExecutionError",
]
