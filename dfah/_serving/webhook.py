"""Sends the outbox to a webhook, signed so that the Standard Webhooks libraries can check it."""

import base64
import hmac
import time
from functools import partial
from typing import NamedTuple

import aiohttp

from dfah._serving.requests import cause_of, http_url
from dfah_coordinator.runs.outbox import Due, Outbox
from dfah_protocol import __version__
from dfah_protocol.errors import ConfigurationError, StoreError
from dfah_protocol.log import log
from dfah_storage.store import for_each_key
from dfah_worker.agents.http_client import open_session

_ENCODED = "whsec_"
_TIMEOUT = aiohttp.ClientTimeout(total=15)
_AT_ONCE = 8
# For what another coordinator left behind.
_POLL_S = 30.0
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 1.0, 300.0


class _Retry(NamedTuple):
    at: float
    pause_s: float


def _key_of(secret: str) -> bytes:
    if not secret.startswith(_ENCODED):
        return secret.encode()
    try:
        if key := base64.b64decode(secret.removeprefix(_ENCODED) + "=="):
            return key
    except ValueError:
        pass
    raise ConfigurationError(f"the webhook's secret starts with {_ENCODED}, so base64 must follow")


class Webhook:
    def __init__(self, url: str, secret: str) -> None:
        self._url = http_url(url, "--webhook")
        self._key = _key_of(secret)
        self._retries: dict[str, _Retry] = {}

    async def deliver(self, outbox: Outbox) -> None:
        """Until cancelled. A message that is refused holds up no other."""
        headers = {"Content-Type": "application/json", "User-Agent": f"dfah/{__version__}"}
        async with open_session(str(self._url), headers=headers) as session:
            while True:
                try:
                    due = {each.id: each for each in await outbox.due()}
                    self._retries = {key: v for key, v in self._retries.items() if key in due}
                    offer = partial(self._offer, session, outbox, due)
                    await for_each_key(list(due), offer, _AT_ONCE)
                    waits = [each.at - time.monotonic() for each in self._retries.values()]
                except StoreError as error:
                    log.warning("store_unavailable", cause=str(error), action="retrying")
                    waits = []
                await outbox.wakeup.wait(max(0, min([_POLL_S, *waits])))

    async def _offer(
        self, session: aiohttp.ClientSession, outbox: Outbox, due: dict[str, Due], message_id: str
    ) -> None:
        retry = self._retries.get(message_id)
        if retry is not None and time.monotonic() < retry.at:
            return
        pause_s = _FIRST_PAUSE_S if retry is None else min(2 * retry.pause_s, _LONGEST_PAUSE_S)
        self._retries.pop(message_id, None)
        if (body := await outbox.body_of(due[message_id])) is None:
            return
        # The rest of the URL may be a secret.
        about = {"id": message_id, "host": self._url.host}
        if cause := await self._post(session, message_id, body):
            self._retries[message_id] = _Retry(time.monotonic() + pause_s, pause_s)
            log.warning("webhook_failed", **about, cause=cause, retry_in_s=pause_s)
        else:
            await outbox.mark_sent(due[message_id])
            log.info("webhook_sent", **about)

    async def _post(
        self, session: aiohttp.ClientSession, message_id: str, body: bytes
    ) -> str | None:
        """Why it was not taken, if it was not."""
        now = str(int(time.time()))
        signature = hmac.digest(self._key, f"{message_id}.{now}.".encode() + body, "sha256")
        headers = {
            "webhook-id": message_id,
            "webhook-timestamp": now,
            "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
        }
        try:
            async with session.post(
                self._url, data=body, headers=headers, allow_redirects=False, timeout=_TIMEOUT
            ) as response:
                return None if 200 <= response.status < 300 else f"it answered {response.status}"
        except Exception as error:  # Whatever a receiver does, the coordinator goes on.
            return cause_of(error)
