"""Stores a run's plan and, apart from the evidence, its raw inputs."""

from typing import NamedTuple

import msgspec
import zstandard

from dfah_protocol.canonical import bytes_hash, canonical_json, to_plain
from dfah_protocol.errors import ArtifactError, ConfigurationError
from dfah_protocol.plan import PLAN_FORMAT, Plan
from dfah_protocol.records.suite import Suite
from dfah_storage import keys
from dfah_storage.store import Store


class StoredPlan(NamedTuple):
    plan: Plan
    sha256: str


class _Versioned(msgspec.Struct):
    format: int


def require_format(key: str, stored: bytes, supported: int) -> None:
    """Tell a JSON value written by a newer release from a damaged one."""
    try:
        found = msgspec.json.decode(stored, type=_Versioned).format
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if found != supported:
        raise ArtifactError(
            f"{key} has format {found} and this release reads format {supported}; "
            "upgrade dfah-fleet"
        )


def encode_plan(plan: Plan) -> bytes:
    return canonical_json(msgspec.to_builtins(plan, enc_hook=to_plain)) + b"\n"


def decode_plan(stored: bytes) -> StoredPlan:
    try:
        require_format(keys.PLAN, stored, PLAN_FORMAT)
        return StoredPlan(msgspec.json.decode(stored, type=Plan), bytes_hash(stored))
    except ValueError as error:
        raise ArtifactError(f"{keys.PLAN} is damaged: {error}") from None


async def refuse_foreign_files(run: Store) -> None:
    """Files that lie where a new run puts its evidence would spoil it after it was paid for."""
    if await run.get(keys.PLAN) is not None:
        return
    found = [key for folder in keys.EVIDENCE_FOLDERS for key in await run.keys(folder)]
    # Read again: a run that someone else is opening writes its plan first.
    if found and await run.get(keys.PLAN) is None:
        raise ConfigurationError(
            f"{run.url} holds {found[0]} but no {keys.PLAN}, so a run cannot start there; "
            "choose an empty folder"
        )


async def read_plan(run: Store) -> StoredPlan | None:
    stored = await run.get(keys.PLAN)
    return None if stored is None else decode_plan(stored)


def encode_suite(suite: Suite) -> bytes:
    return zstandard.compress(canonical_json(suite))


def decode_suite(stored: bytes) -> Suite:
    try:
        return msgspec.json.decode(zstandard.decompress(stored), type=Suite)
    except (ValueError, zstandard.ZstdError):
        raise ArtifactError(f"{keys.SUITE_INPUTS} is damaged") from None


async def write_inputs(run: Store, suite: Suite) -> None:
    await run.create_checked(keys.SUITE_INPUTS, encode_suite(suite))


async def read_inputs(run: Store) -> Suite | None:
    stored = await run.get(keys.SUITE_INPUTS)
    return None if stored is None else decode_suite(stored)
