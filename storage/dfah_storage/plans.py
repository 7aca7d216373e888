"""Stores a run's plan and, apart from the evidence, its raw inputs."""

from typing import NamedTuple

import msgspec
import zstandard

from dfah_protocol.canonical import bytes_hash, encode_plain
from dfah_protocol.errors import ArtifactError
from dfah_protocol.formats.base import as_stored, json_line, plain_fields, require_format
from dfah_protocol.formats.plan import NEWEST_PLAN_FORMAT, StoredPlan
from dfah_protocol.formats.suite import StoredSuite
from dfah_protocol.plan import Plan
from dfah_protocol.records.suite import Suite
from dfah_storage import keys
from dfah_storage.store import Store


class HashedPlan(NamedTuple):
    plan: Plan
    sha256: str


def encode_plan(plan: Plan) -> bytes:
    return json_line(as_stored(plan, StoredPlan))


def decode_plan(stored: bytes) -> HashedPlan:
    try:
        require_format(keys.PLAN, stored, NEWEST_PLAN_FORMAT)
        return HashedPlan(msgspec.json.decode(stored, type=Plan), bytes_hash(stored))
    except ValueError as error:
        raise ArtifactError(f"{keys.PLAN} is damaged: {error}") from None


async def read_plan(run: Store) -> HashedPlan | None:
    stored = await run.get(keys.PLAN)
    return None if stored is None else decode_plan(stored)


def encode_suite(suite: Suite) -> bytes:
    return zstandard.compress(encode_plain(plain_fields(as_stored(suite, StoredSuite))))


def decode_suite(stored: bytes) -> Suite:
    try:
        return msgspec.json.decode(zstandard.decompress(stored), type=Suite)
    except (ValueError, zstandard.ZstdError):
        raise ArtifactError(f"{keys.SUITE_INPUTS} is damaged") from None


def suite_bytes(stored: bytes) -> int:
    """The size of a stored suite as JSON."""
    return zstandard.frame_content_size(stored)


async def write_inputs(run: Store, suite: Suite) -> None:
    await run.create_checked(keys.SUITE_INPUTS, encode_suite(suite))


async def read_inputs(run: Store) -> Suite | None:
    stored = await run.get(keys.SUITE_INPUTS)
    return None if stored is None else decode_suite(stored)
