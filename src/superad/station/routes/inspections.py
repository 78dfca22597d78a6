"""Inspect an upload, and list the history."""

from datetime import UTC, datetime, timedelta
from typing import Annotated
from zoneinfo import ZoneInfo

from fastapi import APIRouter, Form, Query, Request, Response, UploadFile
from fastapi.responses import StreamingResponse

from superad.errors import SettingsError
from superad.line.frames import Frame
from superad.reports.spreadsheet import csv_lines
from superad.station import schemas
from superad.station.routes.common import Number, answer_for, stored_inspection
from superad.station.station import Station
from superad.station.uploads import Uploads

_CSV_COLUMNS = (
    *("id", "time", "part_id", "image", "verdict", "reason", "score", "threshold", "error"),
    *("model", "model_version", "feedback", "product", "view", "source", "trigger", "cause"),
    "decision",
)
_REPEATED_FIELDS, _SINGLE_FIELDS = ("image", "view"), ("part_id", "product", "model")


def routes(station: Station, uploads: Uploads) -> APIRouter:
    router = APIRouter(prefix="/inspections", tags=["inspections"])

    @router.post("")
    async def inspect(
        request: Request,
        image: list[UploadFile],
        view: Annotated[list[str] | None, Form(description="One for each image.")] = None,
        part_id: Annotated[str | None, Form(max_length=200)] = None,
        product: Annotated[str | None, Form(description="Unless given, the active one.")] = None,
        model: Annotated[str | None, Form()] = None,
    ) -> schemas.Inspection:
        """Inspect one part. A file that cannot be read gets the verdict `error`."""
        await _refuse_what_would_be_ignored(request)
        frames = [Frame((each.filename or "upload")[-255:], each.file.read) for each in image]
        part = uploads.submit(frames, view or [], part_id, product, model)
        return await answer_for(part, with_pictures=True)

    @router.get("")
    def list_inspections(wanted: Annotated[schemas.PagedFilter, Query()]) -> schemas.InspectionPage:
        return station.history.page(wanted, wanted.limit)

    @router.get(".csv", response_class=Response)
    def export_csv(wanted: Annotated[schemas.TableFilter, Query()]) -> Response:
        rows = (_csv_row(part, wanted.time_zone) for part in station.history.every(wanted))
        lines = csv_lines((*_CSV_COLUMNS, "kinds", "utc_offset"), rows, wanted.decimal_comma)
        headers = {"Content-Disposition": 'attachment; filename="inspections.csv"'}
        return StreamingResponse(lines, media_type="text/csv", headers=headers)

    @router.get("/latest")
    def list_latest(limit: Annotated[int, Query(ge=1, le=100)] = 10) -> list[schemas.Inspection]:
        """The newest first. Unlike the list, it counts nothing."""
        return station.history.newest(schemas.Filter(), limit)

    @router.get("/{number}")
    def get_inspection(number: Number) -> schemas.Inspection:
        return stored_inspection(station, number)

    return router


def _csv_row(part: schemas.Inspection, zone: ZoneInfo | None) -> list[object]:
    """A spreadsheet takes a local time for a date only if no offset follows it."""
    cells = {column: getattr(part, column) for column in _CSV_COLUMNS}
    moment = datetime.fromisoformat(part.time).astimezone(zone or UTC)
    if zone:
        cells["time"] = f"{moment:%Y-%m-%d %H:%M:%S}"
    hours = (moment.utcoffset() or timedelta()) / timedelta(hours=1)
    return [*cells.values(), ", ".join(part.kinds), hours]


async def _refuse_what_would_be_ignored(request: Request) -> None:
    form = await request.form()
    stray = [name for name in form if name not in _REPEATED_FIELDS + _SINGLE_FIELDS]
    stray += [name for name in _SINGLE_FIELDS if len(form.getlist(name)) > 1]
    if stray := [*stray, *request.query_params]:
        raise SettingsError(
            f"{stray[0]!r} would be ignored. Send the form fields image and view, and at most one "
            f"each of {', '.join(_SINGLE_FIELDS)}."
        )
