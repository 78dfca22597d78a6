"""The web application: the page, the routes, health, and how errors are answered."""

import mimetypes
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException

from superad.errors import EngineError, LessonError, OutputError, SuperADError
from superad.station import schemas
from superad.station.access import Tokens
from superad.station.drafts.shelf import Missing
from superad.station.drafts.workshop import Workshop
from superad.station.equipment import Equipment
from superad.station.guard import refusal
from superad.station.logbook import Author
from superad.station.routes import (
    drafts,
    inspections,
    line,
    models,
    pictures,
    products,
    reviews,
    sessions,
    statistics,
)
from superad.station.station import Station, Unconfirmed
from superad.station.status import Watch
from superad.station.uploads import Uploads

STATIC = Path(__file__).parent / "static"
_REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"model": schemas.Refusal} for status in ("4XX", "5XX")
}


def create_app(
    station: Station,
    uploads: Uploads,
    equipment: Equipment,
    watch: Watch,
    workshop: Workshop,
    tokens: Tokens,
) -> FastAPI:
    def editor(request: Request, signed: schemas.Signed) -> Author:
        author = Author(request.state.role, signed.who, signed.why)
        if not tokens.may_edit(author.role):
            reason = "Only the engineer's token can change a model, a threshold or the line."
            station.logbook.add("refusal", f"{request.url.path} was refused. {reason}", author)
            raise HTTPException(403, reason)
        return author

    # FastAPI's own documentation pages load scripts from a CDN.
    app = FastAPI(
        title="superad station", version=version("superad"), docs_url=None, redoc_url=None
    )
    for router in (
        inspections.routes(station, uploads),
        reviews.routes(station, editor),
        statistics.routes(station, editor),
        products.routes(station, workshop, editor),
        drafts.routes(workshop, editor),
        pictures.routes(station),
        line.routes(equipment, watch),
        models.routes(station, editor),
        sessions.routes(tokens),
    ):
        app.include_router(router, prefix="/api", responses=_REFUSALS)
    # Python takes these from Windows's registry, where other programs make them text/plain.
    for suffix, name in {".js": "javascript", ".css": "css", ".html": "html"}.items():
        mimetypes.add_type(f"text/{name}", suffix)
    app.mount("/static", StaticFiles(directory=STATIC))
    for kind in (SuperADError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, _refuse)

    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(STATIC / "index.html")

    @app.get("/health")
    async def health(response: Response) -> schemas.Health:
        """503 while something keeps parts from their verdicts or their records."""
        state = station.monitor.health()
        response.status_code = 200 if state.ok else 503
        return state

    @app.get("/metrics", response_class=Response)
    def metrics() -> Response:
        return Response(generate_latest(station.monitor.registry), media_type=CONTENT_TYPE_LATEST)

    return app


async def _refuse(_: Request, error: Exception) -> Response:
    """Every refusal has the verdict `error`, so that no client can take it for a pass."""
    match error:
        case HTTPException():
            return refusal(error.status_code, error.detail)
        case RequestValidationError():
            faults = (f"{_field(each['loc'])}: {each['msg']}." for each in error.errors())
            return refusal(422, " ".join(faults))
        case Missing():
            return refusal(404, str(error))
        case LessonError():
            return refusal(409, str(error), can_confirm=isinstance(error, Unconfirmed))
        case OutputError() | EngineError():
            return refusal(503, str(error))
        case SuperADError():
            return refusal(422, str(error))
    return refusal(500, "The station failed. Its log has the cause.")


def _field(location: tuple[str | int, ...]) -> str:
    return next(step for step in reversed(location) if isinstance(step, str))
