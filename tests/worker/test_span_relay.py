"""From the address that takes spans to the inbox of the episode that waits for them."""

import aiohttp
import pytest

from dfah._serving.spans import relaying_spans
from dfah_protocol.queue.memory import MemoryQueue
from dfah_worker.agents.span_inbox import SpanInbox
from support import traffic
from support.ports import free_port


@pytest.mark.slow
async def test_a_sender_needs_the_token_and_is_told_to_retry_while_the_queue_is_down(monkeypatch):
    monkeypatch.setenv("DFAH_SPANS_TOKEN", "collector-secret")
    queue, address, heard_elsewhere = MemoryQueue(), ("127.0.0.1", free_port()), []
    inbox, other, connected = SpanInbox(address), SpanInbox(address), [False]
    await queue.listen(inbox.topic, inbox.hear)
    await queue.listen(other.topic, heard_elsewhere.append)

    async def export(spans, token):
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/x-protobuf"}
        url, body = f"http://127.0.0.1:{address[1]}/v1/traces", traffic.as_protobuf(spans)
        async with aiohttp.request("POST", url, data=body, headers=headers) as answer:
            return answer.status

    async with relaying_spans(address, "--spans-listen", queue, lambda: connected[0]):
        with inbox.expecting() as trace:
            own = traffic.run_spans(1)
            for span in own:
                span.trace_id = bytes.fromhex(trace.trace_id)
            assert await export(own, "guess") == 401
            assert await export(own, "collector-secret") == 503
            assert not trace.spans
            connected[0] = True
            assert await export([*traffic.run_spans(2), *own], "collector-secret") == 200
    assert (len(trace.spans), heard_elsewhere) == (len(own), [])
