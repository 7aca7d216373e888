"""One request through each real client, to a loopback address, with no retries."""

import asyncio
import json
import struct
from functools import cache
from zlib import crc32

HELLO = [{"role": "user", "content": "hello"}]


@cache
def _tls():
    """Loading the certificates takes longer than a request."""
    import ssl

    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def ask_openai(url, timeout=30, stream=False):
    import openai

    http = openai.DefaultHttpxClient(verify=_tls(), trust_env=False)
    with openai.OpenAI(base_url=url, api_key="test", max_retries=0, http_client=http) as client:
        list(
            client.chat.completions.create(
                model="m", messages=HELLO, stream=stream, timeout=timeout
            )
        )


def ask_anthropic(url, timeout=30, stream=False):
    import anthropic

    http = anthropic.DefaultHttpxClient(verify=_tls(), trust_env=False)
    with anthropic.Anthropic(
        base_url=url, api_key="test", max_retries=0, http_client=http
    ) as client:
        list(
            client.messages.create(
                model="m", max_tokens=1, messages=HELLO, stream=stream, timeout=timeout
            )
        )


def ask_httpx(url, timeout=30):
    import httpx

    httpx.post(url, json={}, timeout=timeout, verify=_tls(), trust_env=False).raise_for_status()


def ask_requests(url, timeout=30):
    import requests

    with requests.Session() as session:
        session.trust_env = False
        session.post(url, json={}, timeout=timeout).raise_for_status()


def ask_aiohttp(url, timeout=30):
    import aiohttp

    async def post():
        limits = aiohttp.ClientTimeout(sock_connect=timeout, sock_read=timeout)
        async with aiohttp.ClientSession(timeout=limits, raise_for_status=True) as session:
            await (await session.post(url, json={})).read()

    asyncio.run(post())


@cache
def _aws_session():
    import botocore.session

    session = botocore.session.Session()
    session.set_credentials("test", "test")
    return session


def ask_bedrock(url, timeout=30, stream=False):
    from botocore.config import Config

    config = Config(
        retries={"total_max_attempts": 1},
        connect_timeout=timeout,
        read_timeout=timeout,
        proxies={},
        defaults_mode="legacy",
    )
    client = _aws_session().create_client(
        "bedrock-runtime", "us-east-1", endpoint_url=url, config=config
    )
    request = {"modelId": "m", "messages": [{"role": "user", "content": [{"text": "hello"}]}]}
    try:
        list(client.converse_stream(**request)["stream"] if stream else client.converse(**request))
    finally:
        client.close()


def ask_gemini(url, timeout=30, stream=False):
    from google import genai

    options = {
        "base_url": url,
        "timeout": int(timeout * 1000),
        "client_args": {"verify": _tls(), "trust_env": False},
    }
    with genai.Client(vertexai=False, api_key="test", http_options=options) as client:
        ask = client.models.generate_content_stream if stream else client.models.generate_content
        list(ask(model="m", contents="hello"))


def aws_exception_event(name, message):
    """A frame of AWS's binary event stream."""
    fields = {
        ":message-type": "exception",
        ":exception-type": name,
        ":content-type": "application/json",
    }
    headers = b"".join(
        bytes([len(key)]) + key.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for key, value in fields.items()
    )
    payload = json.dumps({"message": message}).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame = prelude + struct.pack(">I", crc32(prelude)) + headers + payload
    return frame + struct.pack(">I", crc32(frame))
