"""Reads a request's body, within limits."""

import asyncio

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

_UPLOAD_S = 300


async def read_body(request: Request, most_bytes: int, too_large: str) -> bytes:
    if request.headers.get("content-encoding", "identity").lower() != "identity":
        raise HTTPException(415, "send the body uncompressed")
    if int(request.headers.get("content-length", 0)) > most_bytes:
        raise HTTPException(413, too_large)
    body = bytearray()
    try:
        async with asyncio.timeout(_UPLOAD_S):
            async for chunk in request.stream():
                body += chunk
                if len(body) > most_bytes:
                    raise HTTPException(413, too_large)
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, f"the body did not arrive within {_UPLOAD_S} s") from None
    return bytes(body).removeprefix(b"\xef\xbb\xbf")
