"""A connection to NATS that outlives any outage."""

import asyncio
import logging
import re
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription
from nats.errors import Error as NatsError
from nats.errors import SecureConnWantedError

from dfah_protocol.errors import DFAHError, QueueError
from dfah_protocol.log import log
from dfah_protocol.queue.settings import NatsSettings
from dfah_protocol.redaction import mask

__all__ = ["BROKER_ERRORS", "Connection", "NatsSettings", "connected"]

BROKER_ERRORS = (NatsError, TimeoutError, OSError)
_Receiver = Callable[[Msg], Awaitable[None]]
_CONNECT_S = 5.0
_CONNECT_TO_ONE_S = 2
_CLOSE_S = 2.0
_WATCH_S = 1.0
# The client's own reconnection knows the whole cluster, so it gets the first try.
_WATCHES_BEFORE_REPLACING = 10
# The client lowers the case of what a server says, but a subject's case matters.
_CAPITALS = re.compile(r"_inbox|\$js(\.(?!build-)[a-z]+)*")


class _UnreachableError(QueueError):
    """No server answered. Unlike a refusal, that may change by waiting."""


class Connection:
    """Holds a client, and replaces it when it closes for good or cannot get back in.

    nats-py closes for good on most errors that a server sends, and never rereads a secret.
    """

    client: Client

    def __init__(self, settings: NatsSettings) -> None:
        self.settings = settings
        # What the server last refused for want of a permission. It never answers such a request.
        self.denied: str | None = None
        self._denials: set[str] = set()
        self._receivers: list[tuple[str, _Receiver]] = []
        self._subscriptions: dict[str, Subscription] = {}

    async def subscribe(self, subject: str, receive: _Receiver) -> None:
        self._receivers.append((subject, receive))
        with suppress(*BROKER_ERRORS):  # The next client will subscribe.
            self._subscriptions[subject] = await self.client.subscribe(subject, cb=receive)

    async def unsubscribe(self, subject: str) -> None:
        """Messages that are on their way are still received."""
        self._receivers = [each for each in self._receivers if each[0] != subject]
        subscription = self._subscriptions.pop(subject, None)
        if subscription is not None and self.client.is_connected:
            with suppress(*BROKER_ERRORS):
                async with asyncio.timeout(_CLOSE_S):
                    await subscription.drain()  # type: ignore[no-untyped-call]

    async def send(self, subject: str, body: bytes = b"", reply: str = "") -> bool:
        """False if it was certainly not sent. Nothing is saved up during an outage."""
        if self.client.is_connected:
            with suppress(*BROKER_ERRORS):
                await self.client.publish(subject, body, reply)
                return True
        return False

    async def open(self) -> None:
        """Connect with a new client. QueueError and ConfigurationError say what to fix."""
        self.client = await self._dial()
        for subject, receive in list(self._receivers):
            with suppress(*BROKER_ERRORS):
                self._subscriptions[subject] = await self.client.subscribe(subject, cb=receive)

    async def open_when_up(self) -> None:
        """`open`, with as much patience for a late server as the settings give."""
        while True:
            try:
                return await self.open()
            except _UnreachableError as error:
                if (left_s := self.settings.awaited_until - time.monotonic()) <= 0:
                    raise
                log.warning("nats_awaited", cause=str(error), seconds_left=round(left_s))
            await asyncio.sleep(min(_WATCH_S, left_s))

    async def keep_open(self) -> None:
        watches_down, told = 0, None
        while True:
            await asyncio.sleep(_WATCH_S)
            watches_down = 0 if self.client.is_connected else watches_down + 1
            if not self.client.is_closed and watches_down < _WATCHES_BEFORE_REPLACING:
                continue
            if told is None and self.client.is_closed:
                log.warning("nats_disconnected", cause=str(self.client.last_error))
            await _close(self.client)
            try:
                await self.open()
            except DFAHError as error:
                if told != (told := str(error)):
                    log.warning("nats_unavailable", cause=told, action="retrying")
            else:
                watches_down, told = 0, None
                log.info("nats_reconnected")

    async def _dial(self) -> Client:
        settings, client = self.settings, Client()
        addresses, options = settings.addresses(), settings.client_options()
        errors: list[Exception] = []
        deadline: asyncio.Timeout | None

        async def note_error(error: Exception) -> None:
            if "permissions violation" in str(error):
                self._note_denial(error)
            elif deadline is not None and not deadline.expired():
                errors.append(error)
                # Once every server has had its turn, a refusal will not change by waiting.
                if len(errors) >= len(settings.servers) and any(map(_refusal, errors)):
                    deadline.reschedule(0)

        async def note_disconnect() -> None:
            if client.is_reconnecting:
                log.warning("nats_disconnected")

        async def note_reconnect() -> None:
            log.info("nats_reconnected")

        try:
            wait_s = max(_CONNECT_S, _CONNECT_TO_ONE_S * len(settings.servers) + 1)
            async with asyncio.timeout(wait_s) as deadline:
                await client.connect(
                    **options,
                    name="dfah",
                    connect_timeout=_CONNECT_TO_ONE_S,
                    max_reconnect_attempts=-1,
                    reconnect_time_wait=1,
                    ping_interval=5,
                    error_cb=note_error,
                    disconnected_cb=note_disconnect,
                    reconnected_cb=note_reconnect,
                )
        except (*BROKER_ERRORS, ValueError) as error:
            causes = errors or [error]
            kind = QueueError if any(map(_refusal, causes)) else _UnreachableError
            raise kind(mask(_explain(addresses, causes))) from None
        finally:
            deadline = None
            if not client.is_connected:
                await _close(client)
        return client

    def _note_denial(self, error: Exception) -> None:
        prefix = self.settings.api_prefix
        said = str(error).removeprefix("nats: ").replace(prefix.lower(), "$js.api")
        said = _CAPITALS.sub(lambda match: match[0].upper(), said)
        self.denied = said.replace("$JS.API", prefix)
        if self.denied not in self._denials and len(self._denials) < 100:
            self._denials.add(self.denied)
            log.error("nats_denied", cause=self.denied, hint="grant it to this NATS user")


def _refusal(error: Exception) -> str | None:
    """What is wrong and what to do, if a server answered and would not have us."""
    said = str(error).lower()
    if "authorization violation" in said or "authentication" in said:
        return (
            "refused the credentials; check --nats-token-file, --nats-user and "
            "--nats-password-file, or --nats-creds"
        )
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"has a certificate that is not trusted ({error.verify_message}); check --nats-ca"
    if isinstance(error, ssl.SSLError) and "alert" in said:
        return f"refused the TLS handshake ({error.reason}); check --nats-cert and --nats-key"
    if isinstance(error, SecureConnWantedError):
        return "does not offer TLS; turn it on there, or use nats:// with no TLS options"
    return None


def _explain(addresses: str, errors: list[Exception]) -> str:
    if refusal := next(filter(None, map(_refusal, errors)), None):
        return f"NATS at {addresses} {refusal}"
    cause = str(errors[-1]) or "no answer"
    if "connections exceeded" in cause.lower():
        return f"NATS at {addresses} is full ({cause}); raise its max_connections"
    return (
        f"cannot reach NATS at {addresses} ({cause}); start nats-server with -js, or correct --nats"
    )


def _is_not_tls_noise(record: logging.LogRecord) -> bool:
    """The way that nats-py starts TLS makes asyncio print a harmless warning at every close."""
    return "eof_received() has no effect" not in str(record.msg)


async def _close(client: Client) -> None:
    with suppress(*BROKER_ERRORS):
        async with asyncio.timeout(_CLOSE_S):
            await client.close()


@asynccontextmanager
async def connected(settings: NatsSettings) -> AsyncIterator[Connection]:
    """A connection that comes back for ever, once it has worked."""
    logging.getLogger("asyncio").addFilter(_is_not_tls_noise)
    connection = Connection(settings)
    await connection.open_when_up()
    keeper = asyncio.create_task(connection.keep_open())
    try:
        yield connection
    finally:
        # The client swallows some cancellations, so one is not always enough.
        while keeper.cancel():
            await asyncio.wait([keeper], timeout=0.1)
        await _close(connection.client)
