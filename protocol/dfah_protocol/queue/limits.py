"""Creates the stream and its consumers within the limits of a NATS account, or names the limit."""

import re
from typing import Any

from nats.js import JetStreamContext, api
from nats.js.errors import APIError

# For an account that wants a size. A full stream drops its oldest tickets, and the sweep replaces
# them. Even the smallest holds thousands.
_STREAM_BYTES = (64 << 20, 16 << 20, 4 << 20, 1 << 20)
# It counts across the whole fleet, and the default is too low.
_MOST_UNACKED = 1_000_000
# The keys are the server's error codes.
_SIZE_REMEDIES = {
    10113: "let the account have a stream of 1 MiB (max_bytes_required)",
    10122: "raise the account's disk_max_stream_bytes to 1 MiB or more",
    10047: "raise the account's max_file, or the server's max_file_store",
    10028: "raise the account's max_mem, or the server's max_memory_store",
}
_TOO_MANY_UNACKED = 10121
_REMEDIES = {
    **_SIZE_REMEDIES,
    _TOO_MANY_UNACKED: "raise max_ack_pending",
    10002: "raise the account's max_file",
    10026: (
        "raise the account's max_consumers: each build takes one, until five minutes after its "
        "last worker has stopped"
    ),
    10027: "raise the account's max_streams",
    10039: "enable JetStream for this user's account",
    10065: "another stream takes dfah.tickets.*; give dfah an account of its own",
    10074: "check --nats-replicas",
    10005: "check --nats-replicas",
    10023: "check --nats-replicas, and the server's max_file_store",
    10120: "the account has no limits for that many replicas; check --nats-replicas",
}


def remedy_for(error: Exception) -> str | None:
    return _REMEDIES.get(error.err_code or 0) if isinstance(error, APIError) else None


async def add_stream(jetstream: JetStreamContext, **config: Any) -> None:
    for size in (-1, *_STREAM_BYTES):
        try:
            await jetstream.add_stream(max_bytes=size, **config)
            return
        except APIError as error:
            if error.err_code not in _SIZE_REMEDIES or size == _STREAM_BYTES[-1]:
                raise


async def add_consumer(jetstream: JetStreamContext, stream: str, **config: Any) -> api.ConsumerInfo:
    """The server and the account each have a limit, and a refusal names one of them."""
    most = _MOST_UNACKED
    while True:
        try:
            return await jetstream.add_consumer(stream, max_ack_pending=most, **config)
        except APIError as error:
            limit = re.search(r"limit of (\d+)", error.description or "")
            if error.err_code != _TOO_MANY_UNACKED or not limit or not 0 < int(limit[1]) < most:
                raise
            most = int(limit[1])
