"""How an error crosses HTTP, and comes out as the same class."""

from typing import NamedTuple

from msgspec import Struct

from dfah_coordinator.evidence.reading import NoRunError
from dfah_protocol.errors import (
    ArtifactError,
    ConfigurationError,
    DesignConflictError,
    DFAHError,
    QueueError,
    StoreError,
)
from dfah_storage.run_folder import RunGoneError

TOKEN_VARIABLE = "DFAH_CONSOLE_TOKEN"


class ServerError(DFAHError):
    """The console did not answer. A change may or may not have taken effect."""


class Problem(Struct, frozen=True):
    """Every error of the API. `error` is for programs, and `message` for people."""

    error: str
    message: str


class Kind(NamedTuple):
    code: str
    status: int
    error: type[DFAHError]


# The first that fits counts.
KINDS = (
    Kind("no_run", 404, NoRunError),
    Kind("run_deleted", 404, RunGoneError),
    Kind("store_unavailable", 503, StoreError),
    Kind("broker_unavailable", 503, QueueError),
    Kind("other_design", 409, DesignConflictError),
    Kind("invalid", 400, ConfigurationError),
    Kind("damaged", 409, ArtifactError),
    Kind("refused", 409, DFAHError),
)


def kind_of(error: DFAHError) -> Kind:
    return next(kind for kind in KINDS if isinstance(error, kind.error))


def error_from(status: int, problem: Problem) -> DFAHError:
    other = ServerError if status >= 500 else ConfigurationError
    return next((kind.error for kind in KINDS if kind.code == problem.error), other)(
        problem.message
    )
