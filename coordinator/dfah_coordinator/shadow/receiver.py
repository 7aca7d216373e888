"""The OTLP/HTTP endpoint."""

import asyncio
import hmac
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from google.protobuf.json_format import MessageToJson
from google.protobuf.message import Message
from google.rpc import code_pb2, status_pb2  # type: ignore[import-untyped]
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from dfah_coordinator.shadow.intake import LARGEST_BODY_BYTES, OverloadError, Receipt
from dfah_coordinator.shadow.stalls import frames_of
from dfah_protocol.errors import QueueError, StoreError
from dfah_protocol.log import log
from dfah_tracing.otlp import OtlpError, OtlpTooLargeError

_PROTOBUF, _JSON = "application/x-protobuf", "application/json"
# Over all requests under way. One of the largest size always fits on its own.
_MOST_HELD_BYTES = LARGEST_BODY_BYTES + 32 * 2**20
_MOST_REQUESTS = 256
_UPLOAD_S = 60
_CODES = {
    401: code_pb2.UNAUTHENTICATED,
    404: code_pb2.NOT_FOUND,
    408: code_pb2.DEADLINE_EXCEEDED,
    413: code_pb2.RESOURCE_EXHAUSTED,
    429: code_pb2.RESOURCE_EXHAUSTED,
    503: code_pb2.UNAVAILABLE,
}


def _media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


def _answer(request: Request, message: Message, status: int = 200) -> Response:
    if _media_type(request) == _JSON:
        return Response(MessageToJson(message, indent=None), status, media_type=_JSON)
    return Response(message.SerializeToString(), status, media_type=_PROTOBUF)


def _busy() -> HTTPException:
    return HTTPException(429, "the receiver is overloaded; send it again", {"Retry-After": "1"})


def _too_large(cause: object) -> HTTPException:
    return HTTPException(413, f"the request is too large: {cause}; send smaller batches")


class Destination(Protocol):
    async def take(self, body: bytes, *, is_json: bool, is_gzip: bool) -> Receipt: ...


class Receiver:
    def __init__(self, intake: Destination, token: str | None) -> None:
        self._intake = intake
        self._token = token
        self._requests = 0
        self._held_bytes = 0
        self._is_store_failing = False
        self.answers: Counter[int] = Counter({200: 0})

    def app(self, *more: Route) -> Starlette:
        return Starlette(
            routes=[Route("/v1/traces", self.export, methods=["POST"]), *more],
            exception_handlers={HTTPException: self.refuse, Exception: self.refuse},
        )

    async def export(self, request: Request) -> Response:
        self._authorise(request)
        encoding = request.headers.get("content-encoding", "").strip().lower()
        if _media_type(request) not in (_PROTOBUF, _JSON):
            raise HTTPException(415, f"send {_PROTOBUF} or {_JSON}")
        if encoding not in ("", "identity", "gzip"):
            raise HTTPException(415, "compress with gzip, or not at all")
        with self._room() as chunks:
            await self._read(request, chunks)
            chunks[:] = [b"".join(chunks)]
            response = await self._take(chunks[0], _media_type(request) == _JSON, encoding)
        self.answers[200] += 1
        return _answer(request, response)

    async def refuse(self, request: Request, error: Exception) -> Response:
        """Every error is a google.rpc.Status. A bug gets 503, since clients drop data on a 500."""
        if not isinstance(error, HTTPException):
            log.error("request_failed", error=type(error).__name__, exception=frames_of(error))
            error = HTTPException(503, "the receiver failed; see its log")
        code = _CODES.get(error.status_code, code_pb2.INVALID_ARGUMENT)
        status = status_pb2.Status(code=code, message=error.detail)
        response = _answer(request, status, error.status_code)
        response.headers.update(error.headers or {})
        self.answers[error.status_code] += 1
        return response

    def _authorise(self, request: Request) -> None:
        if self._token is None:
            return
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        is_right = hmac.compare_digest(given.strip().encode("latin-1"), self._token.encode())
        if scheme.lower() != "bearer" or not is_right:
            challenge = {"WWW-Authenticate": "Bearer"}
            raise HTTPException(401, "send the header `Authorization: Bearer TOKEN`", challenge)

    @contextmanager
    def _room(self) -> Iterator[list[bytes]]:
        """A place for a request's body, which counts as held until it has been answered."""
        if self._requests >= _MOST_REQUESTS:
            raise _busy()
        self._requests += 1
        chunks: list[bytes] = []
        try:
            yield chunks
        finally:
            self._requests -= 1
            self._held_bytes -= sum(map(len, chunks))
            chunks.clear()

    async def _read(self, request: Request, chunks: list[bytes]) -> None:
        size, declared = 0, int(request.headers.get("content-length", 0))
        too_large = f"it is over {LARGEST_BODY_BYTES >> 20} MiB"
        if declared > LARGEST_BODY_BYTES:
            raise _too_large(too_large)
        try:
            async with asyncio.timeout(_UPLOAD_S):
                async for chunk in request.stream():
                    if (size := size + len(chunk)) > LARGEST_BODY_BYTES:
                        raise _too_large(too_large)
                    if self._held_bytes + len(chunk) > _MOST_HELD_BYTES:
                        raise _busy()
                    self._held_bytes += len(chunk)
                    chunks.append(chunk)
        except (TimeoutError, ClientDisconnect):
            raise HTTPException(408, f"the body did not arrive within {_UPLOAD_S} s") from None

    async def _take(self, body: bytes, is_json: bool, encoding: str) -> Message:
        try:
            receipt = await self._intake.take(body, is_json=is_json, is_gzip=encoding == "gzip")
        except OtlpTooLargeError as error:
            raise _too_large(error) from None
        except OtlpError as error:
            raise HTTPException(400, f"cannot read the request: {error}") from None
        except OverloadError:
            raise _busy() from None
        except QueueError as error:
            raise HTTPException(503, str(error), {"Retry-After": "1"}) from None
        except StoreError as error:
            if not self._is_store_failing:
                log.warning("store_unavailable", cause=str(error), action="answering 503")
            self._is_store_failing = True
            raise HTTPException(503, "the store did not answer", {"Retry-After": "1"}) from None
        self._is_store_failing = False
        response = ExportTraceServiceResponse()
        if receipt.rejected:
            response.partial_success.rejected_spans = receipt.rejected
            response.partial_success.error_message = receipt.problem
        return response
