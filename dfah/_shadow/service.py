"""Runs a stream's receiver and scheduler until it is told to stop."""

import asyncio
import ipaddress
import secrets
import socket
from dataclasses import dataclass

from starlette.applications import Starlette

from dfah._serving.monitoring import Monitor
from dfah._serving.server import Server, listen
from dfah._shadow.metrics import ShadowCollector
from dfah_coordinator.shadow.clock import SteadyClock
from dfah_coordinator.shadow.intake import Intake
from dfah_coordinator.shadow.latest import LONGEST_WAIT, RETENTION, set_latest
from dfah_coordinator.shadow.monitor import StreamMonitor
from dfah_coordinator.shadow.receiver import Receiver
from dfah_coordinator.shadow.scheduler import Scheduler, StreamSettings
from dfah_coordinator.shadow.scrubbing import Hook
from dfah_coordinator.shadow.windows import open_stream
from dfah_protocol.log import log
from dfah_protocol.waiting import Sources, task_group
from dfah_storage.store import Store, probe


@dataclass(frozen=True)
class ReceiverSettings:
    host: str
    port: int
    token: str | None
    sample_rate: float
    hook: Hook | None


def _listen(endpoint: ReceiverSettings) -> socket.socket:
    listener = listen(endpoint.host, endpoint.port, "--host or --port")
    if endpoint.token is None and not ipaddress.ip_address(listener.getsockname()[0]).is_loopback:
        log.warning("no_token", hint="whoever reaches this port can spend; give --token-file")
    return listener


def build_app(stream: Store, receiver: Receiver, collector: ShadowCollector) -> Starlette:
    return receiver.app(*Monitor("shadow", stream, collector).routes())


async def serve(
    store: Store, settings: StreamSettings, endpoint: ReceiverSettings, stop: asyncio.Event
) -> None:
    name = settings.name
    with _listen(endpoint) as listener:
        await probe(store, secrets.token_hex(8))
        stream = await open_stream(store, name)
        sources = Sources(wall_clock=SteadyClock())
        await set_latest(stream, RETENTION, settings.retention_s, sources.wall_clock())
        await set_latest(stream, LONGEST_WAIT, settings.longest_wait_s, sources.wall_clock())
        intake = Intake(stream, endpoint.sample_rate, endpoint.hook, sources)
        receiver = Receiver(intake, endpoint.token)
        scheduler = Scheduler(store, settings, sources)
        monitor = StreamMonitor(store, scheduler, intake, settings.window_s)
        app = build_app(stream, receiver, ShadowCollector(name, intake, receiver, monitor))
        async with task_group() as tasks:
            for job in (intake.run, monitor.run):
                tasks.start_soon(job)
            host, port = listener.getsockname()[:2]
            timing = {"window_s": settings.window_s, "settle_s": settings.settle_s}
            log.info("shadow_ready", host=host, port=port, stream=name, store=store.url, **timing)
            await Server(app).serve_until(stop, listener)
            tasks.cancel_scope.cancel()
    log.info("shadow_stopped", spans_stored=intake.spans["stored"])
