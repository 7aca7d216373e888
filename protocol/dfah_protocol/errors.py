"""Errors, sorted by what the caller does next."""


class DFAHError(Exception):
    """Base of every error that this package raises on purpose."""


class ConfigurationError(DFAHError):
    """A setting or a file is wrong. Fix it and try again."""


class AgentContractError(DFAHError):
    """The agent broke its interface."""


class ToolExecutionError(DFAHError):
    """A tool call was rejected, raised, or returned something that cannot be hashed."""


class ProviderUnavailableError(DFAHError):
    """Raise this from an agent when its provider is rate limiting or down.

    The episode counts as lost to infrastructure, so it may be refilled.
    """

    def __init__(
        self, message: str = "", *, retry_after_s: float | None = None, rate_limited: bool = False
    ) -> None:
        super().__init__(message)
        self.retry_after_s = retry_after_s
        self.rate_limited = rate_limited


class SetupError(DFAHError):
    """What an episode needs could not be made ready, so its agent was never called."""


class ArtifactError(DFAHError):
    """Stored evidence is missing, damaged or inconsistent. Do not trust it."""


class EpisodeConflictError(ArtifactError):
    """Two different results are stored for one attempt."""


class DesignConflictError(ConfigurationError, EpisodeConflictError):
    """A folder holds a run of another design. dfah-bench's users catch the second base."""


class IncompleteEpisodeError(ArtifactError):
    """An episode that the run counts has no stored result."""


class BudgetExceededError(DFAHError):
    """Spending passed its cap. A run that merely stops at its budget does not raise this."""


class EligibilityError(DFAHError):
    """A measure was asked of a report with no eligible group."""


class GateViolationError(DFAHError):
    """A report failed its policy."""


class ManifestMismatchError(DFAHError):
    """Two runs differ in a way that makes their measures incomparable."""


class SuiteVersionMismatchError(DFAHError):
    """Two runs used different versions of a suite."""


class OptionalDependencyError(DFAHError, ImportError):
    """A feature needs an extra that is not installed."""


class StoreError(DFAHError):
    """The store did not answer. A write may or may not have taken effect."""


class QueueError(DFAHError):
    """The broker did not answer."""


class ValidationError(ValueError, TypeError):
    """A record was given a missing, unknown or invalid field."""
