"""The HTTP API. Each route is one call to the station."""

import hmac
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, FastAPI, Form, Query, Request, Response, UploadFile
from fastapi import Path as InPath
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, StreamingResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException

from superad.errors import EngineError, LessonError, OutputError, SuperADError
from superad.reports.spreadsheet import csv_lines
from superad.station import schemas
from superad.station.guard import COOKIE, refusal, session_value
from superad.station.pictures import Pictures, draw_overlay
from superad.station.station import Station

STATIC = Path(__file__).parent / "static"
_CSV_COLUMNS = (
    *("id", "time", "part_id", "image", "verdict", "reason", "score", "threshold", "error"),
    *("model", "model_version", "feedback"),
)
_REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"model": schemas.Refusal} for status in ("4XX", "5XX")
}
Number = Annotated[int, InPath(ge=0, lt=2**63)]


def create_app(station: Station, token: str | None) -> FastAPI:
    # FastAPI's own documentation pages load scripts from a CDN.
    app = FastAPI(
        title="superad station", version=version("superad"), docs_url=None, redoc_url=None
    )
    for router in (_inspections(station), _pictures(station)):
        app.include_router(router, prefix="/api/inspections", responses=_REFUSALS)
    app.include_router(_models(station), prefix="/api", responses=_REFUSALS)
    app.mount("/static", StaticFiles(directory=STATIC))
    for kind in (SuperADError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, _refuse)

    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(STATIC / "index.html")

    @app.get("/health")
    async def health(response: Response) -> schemas.Health:
        """503 while the history cannot be written or the watched folder cannot be read."""
        problem = " ".join([*station.problems.values()]) or None
        response.status_code = 503 if problem else 200
        return schemas.Health(ok=not problem, problem=problem)

    @app.get("/metrics", response_class=Response)
    def metrics() -> Response:
        return Response(generate_latest(station.metrics), media_type=CONTENT_TYPE_LATEST)

    @app.post("/api/session", include_in_schema=False)
    async def sign_in(offer: schemas.SignIn, response: Response) -> dict[str, str]:
        if not hmac.compare_digest(session_value(offer.token), session_value(token or "")):
            raise HTTPException(401, "That is not the station's token.")
        response.set_cookie(COOKIE, session_value(offer.token), httponly=True, samesite="strict")
        return {}

    return app


def _inspections(station: Station) -> APIRouter:
    router = APIRouter(tags=["inspections"])

    @router.post("")
    def inspect(
        image: UploadFile, part_id: Annotated[str | None, Form(max_length=200)] = None
    ) -> schemas.Inspection:
        """Inspect one image. A file that cannot be read gets the verdict `error`."""
        name = (image.filename or "upload")[-255:]
        return station.record(station.examine(image.file.read, name, part_id))

    @router.get("")
    def list_inspections(wanted: Annotated[schemas.PagedFilter, Query()]) -> schemas.InspectionPage:
        return station.history.page(wanted, wanted.limit)

    @router.get(".csv", response_class=Response)
    def export_csv(wanted: Annotated[schemas.Filter, Query()]) -> Response:
        parts = station.history.every(wanted)
        lines = csv_lines(_CSV_COLUMNS, ([getattr(p, c) for c in _CSV_COLUMNS] for p in parts))
        headers = {"Content-Disposition": 'attachment; filename="inspections.csv"'}
        return StreamingResponse(lines, media_type="text/csv", headers=headers)

    @router.get("/{number}")
    def get_inspection(number: Number) -> schemas.Inspection:
        return _inspection(station, number)

    @router.post("/{number}/feedback")
    def give_feedback(number: Number, feedback: schemas.Feedback) -> schemas.Version:
        """Teach the model. 409 if the lesson is refused."""
        return station.give_feedback(_inspection(station, number).id, feedback)

    return router


def _pictures(station: Station) -> APIRouter:
    router = APIRouter(tags=["pictures"], default_response_class=Response)

    def stored(number: int) -> Pictures:
        if not (pictures := station.history.pictures(number)):
            raise HTTPException(404, f"No picture of inspection {number} is stored.")
        return pictures

    @router.get("/{number}/mask")
    def mask(number: Number) -> Response:
        return Response(stored(number).mask, media_type="image/png")

    @router.get("/{number}/overlay")
    def overlay(number: Number, heat: bool = True, outline: bool = True) -> Response:
        name = _inspection(station, number).model
        detector = station.store.served.get(name, station.store.active).detector
        with station.decode_slots:
            picture = draw_overlay(stored(number), detector, heat, outline)
        return Response(picture, media_type="image/jpeg")

    @router.get("/{number}/why")
    def why(number: Number) -> Response:
        if not (picture := stored(number).why):
            raise HTTPException(404, f"Inspection {number} found no defect to explain.")
        return Response(picture, media_type="image/jpeg")

    return router


def _models(station: Station) -> APIRouter:
    router = APIRouter(tags=["models"])

    @router.get("/models")
    def list_models() -> list[schemas.ModelState]:
        return station.store.states()

    @router.post("/models/active")
    def change_over(wanted: schemas.Changeover) -> schemas.Version:
        return station.change_over(wanted.name)

    @router.get("/versions")
    def list_versions(model: str | None = None) -> list[schemas.Version]:
        return station.store.versions(model or station.store.active.name)

    @router.get("/versions/current/file", response_class=Response)
    def download_model() -> Response:
        """The active model with all that it has been taught, for predict or export."""
        with tempfile.TemporaryDirectory() as folder:
            station.store.active.detector.save(path := Path(folder, "taught.superad"))
            content = path.read_bytes()
        headers = {"Content-Disposition": 'attachment; filename="taught.superad"'}
        return Response(content, media_type="application/octet-stream", headers=headers)

    @router.get("/threshold/preview")
    def preview(value: Annotated[float, Query(gt=0)]) -> schemas.ThresholdPreview:
        return station.preview(value)

    router.post("/threshold")(station.set_threshold)
    router.post("/undo")(station.undo)
    router.post("/self-check")(station.self_check)
    router.get("/drift")(station.drift)
    return router


def _inspection(station: Station, number: int) -> schemas.Inspection:
    if not (inspection := station.history.get(number)):
        raise HTTPException(404, f"There is no inspection {number}.")
    return inspection


async def _refuse(_: Request, error: Exception) -> Response:
    """Every refusal has the verdict `error`, so that no client can take it for a pass."""
    match error:
        case HTTPException():
            return refusal(error.status_code, error.detail)
        case RequestValidationError():
            faults = (f"{each['loc'][-1]}: {each['msg']}." for each in error.errors())
            return refusal(422, " ".join(faults))
        case LessonError():
            return refusal(409, str(error))
        case OutputError() | EngineError():
            return refusal(503, str(error))
        case SuperADError():
            return refusal(422, str(error))
    return refusal(500, "The station failed. Its log has the cause.")
