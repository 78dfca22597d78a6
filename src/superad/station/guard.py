"""What a request must satisfy before any of it is read."""

import asyncio
import re
import time
from http import HTTPStatus

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from superad.line.addresses import is_loopback
from superad.station.access import Tokens
from superad.station.health import Monitor
from superad.station.schemas import Refusal

UPLOAD_PATH = "/api/inspections"
# An upload has stalled after this long without a byte, or this far behind the slowest rate.
STALL_SECONDS = 10.0
SLOWEST_BYTES_PER_SECOND = 10_000
# These take a file too, though not a part.
_FILE_PATHS = re.compile(r"/api/drafts/\d+/images|/api/products/import")
_PART_PATHS = (UPLOAD_PATH, "/api/trigger")
_MAX_JSON_BYTES = 262_144
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def refusal(status: int, message: str, can_confirm: bool = False) -> JSONResponse:
    headers = {503: {"Retry-After": "1"}, 401: {"WWW-Authenticate": "Bearer"}}.get(status)
    body = Refusal(error=message, can_confirm=can_confirm).model_dump()
    return JSONResponse(body, status, headers)


class Guard:
    """ASGI middleware: who may ask, and how much they may send.

    Uploads on their way are limited by their bytes and not by their number, so that stalled ones
    keep no other part out.
    """

    def __init__(
        self, app: ASGIApp, tokens: Tokens, monitor: Monitor, max_bytes: int, queue: int
    ) -> None:
        self._app, self._tokens, self._monitor = app, tokens, monitor
        self._max_bytes, self._free_bytes = max_bytes, queue * max_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request, started = Request(scope), time.monotonic()
        posted = scope["path"] if request.method == "POST" else ""
        is_upload = posted == UPLOAD_PATH or bool(_FILE_PATHS.fullmatch(posted))
        limit, received = self._max_bytes if is_upload else _MAX_JSON_BYTES, 0
        too_large = HTTPException(413, f"The request is larger than {limit / 1e6:g} MB.")

        async def limited_receive() -> Message:
            nonlocal received
            behind = max(0, time.monotonic() - started - received / SLOWEST_BYTES_PER_SECOND)
            try:
                async with asyncio.timeout(STALL_SECONDS - behind if is_upload else None):
                    message = await receive()
            except TimeoutError as error:
                raise HTTPException(408, "The upload stalled.") from error
            received += (size := len(message.get("body", b"")))
            self._free_bytes -= size
            if received > limit:
                raise too_large
            if is_upload and self._free_bytes < 0:
                raise HTTPException(503, "The queue is full. The file was not taken.")
            return message

        async def marked_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
                if posted in _PART_PATHS and (status := message["status"]) >= 400:
                    why = f"Its request was refused: {status} {HTTPStatus(status).phrase}."
                    self._monitor.lapse.note("fault", f"The last part was not inspected. {why}")
                    if is_upload:
                        self._monitor.refused_uploads.labels(status).inc()
            await send(message)

        request.state.role = self._tokens.role_of(request)
        problem = self._stranger(request)
        if not problem and int(request.headers.get("content-length", 0)) > limit:
            problem = too_large
        if problem:
            return await refusal(problem.status_code, problem.detail)(scope, receive, marked_send)
        try:
            await self._app(scope, limited_receive, marked_send)
        finally:
            self._free_bytes += received

    def _stranger(self, request: Request) -> HTTPException | None:
        headers, path = request.headers, request.scope["path"]
        host, site = headers.get("host", ""), headers.get("sec-fetch-site", "none")
        # Without this, a web page could point a name of its own at 127.0.0.1 and read the answers.
        if not self._tokens.operator and not is_loopback(re.sub(r":\d+$", "", host)):
            return HTTPException(403, "Without a token, the station answers only as localhost.")
        is_page = path == "/" or path.startswith("/static/")
        is_ours = headers.get("origin", f"http://{host}") in (f"http://{host}", f"https://{host}")
        # A proxy may replace Host. The browser still knows that the page is the station's own.
        is_ours |= bool(self._tokens.operator) and site == "same-origin"
        if not is_ours or (site not in ("same-origin", "none") and not is_page):
            return HTTPException(403, "Other websites may not use the station.")
        if request.state.role or is_page or (request.method, path) == ("POST", "/api/session"):
            return None
        return HTTPException(401, "Send the station's token as Authorization: Bearer TOKEN.")
