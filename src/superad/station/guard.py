"""What a request must satisfy before any of it is read."""

import asyncio
import hashlib
import hmac
import ipaddress
import re
from contextlib import suppress

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from superad.station.schemas import Refusal

COOKIE = "superad_session"
UPLOAD_PATH = "/api/inspections"
_MAX_JSON_BYTES = 16_384
_STALL_SECONDS = 30
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    return host.lower() == "localhost"


def session_value(token: str) -> str:
    """What the page's cookie holds in place of the token itself."""
    return hashlib.sha256(f"superad session {token}".encode("utf-8", "replace")).hexdigest()


def refusal(status: int, message: str) -> JSONResponse:
    headers = {503: {"Retry-After": "1"}, 401: {"WWW-Authenticate": "Bearer"}}.get(status)
    return JSONResponse(Refusal(error=message).model_dump(), status, headers)


class Guard:
    """ASGI middleware: who may ask, how much they may send, and how many may wait."""

    def __init__(self, app: ASGIApp, token: str | None, max_bytes: int, queue: int) -> None:
        self._app, self._token, self._max_bytes, self._queue = app, token, max_bytes, queue
        self._waiting = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request = Request(scope)
        is_upload = request.method == "POST" and scope["path"] == UPLOAD_PATH
        limit, received = self._max_bytes if is_upload else _MAX_JSON_BYTES, 0
        too_large = HTTPException(413, f"The request is larger than {limit / 1e6:g} MB.")

        async def limited_receive() -> Message:
            nonlocal received
            try:
                # A client that stalls must not keep its place in the queue.
                message = await asyncio.wait_for(receive(), _STALL_SECONDS if is_upload else None)
            except TimeoutError as error:
                raise HTTPException(408, "The upload stalled.") from error
            received += len(message.get("body", b""))
            if received > limit:
                raise too_large
            return message

        async def marked_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        problem = self._stranger(request)
        if not problem and int(request.headers.get("content-length", 0)) > limit:
            problem = too_large
        if not problem and is_upload and self._waiting >= self._queue:
            problem = HTTPException(503, "The queue is full. The part was not inspected.")
        if problem:
            return await refusal(problem.status_code, problem.detail)(scope, receive, marked_send)
        self._waiting += is_upload
        try:
            await self._app(scope, limited_receive, marked_send)
        finally:
            self._waiting -= is_upload

    def _stranger(self, request: Request) -> HTTPException | None:
        headers, path = request.headers, request.scope["path"]
        host = headers.get("host", "")
        # Without this, a web page could point a name of its own at 127.0.0.1 and read the answers.
        if not self._token and not is_loopback(re.sub(r":\d+$", "", host)):
            return HTTPException(403, "Without a token, the station answers only as localhost.")
        is_page = path == "/" or path.startswith("/static/")
        foreign = headers.get("sec-fetch-site", "none") not in ("same-origin", "none")
        origin = headers.get("origin", f"http://{host}")
        if origin not in (f"http://{host}", f"https://{host}") or (foreign and not is_page):
            return HTTPException(403, "Other websites may not use the station.")
        if not self._token or is_page or path == "/api/session":
            return None
        bearer = headers.get("authorization", "").removeprefix("Bearer ")
        offered = (session_value(bearer), request.cookies.get(COOKIE, ""))
        expected = session_value(self._token).encode()
        if any(hmac.compare_digest(each.encode(), expected) for each in offered):
            return None
        return HTTPException(401, "Send the station's token as Authorization: Bearer TOKEN.")
