"""Models and their versions, and the log. Without `model`, the active one is meant."""

import tempfile
from pathlib import Path
from typing import Annotated
from urllib.parse import quote
from weakref import WeakKeyDictionary

from fastapi import APIRouter, Query, Request, Response

from superad.detector import Detector
from superad.imaging.drawing import encode_jpeg
from superad.station import schemas
from superad.station.places import portrait
from superad.station.routes.common import Editor
from superad.station.station import Station


def routes(station: Station, editor: Editor) -> APIRouter:
    router, store = APIRouter(tags=["models"]), station.store
    portraits = WeakKeyDictionary[Detector, bytes]()

    def portrait_of(detector: Detector) -> bytes:
        if detector not in portraits:
            portraits[detector] = encode_jpeg(portrait(detector))
        return portraits[detector]

    @router.get("/models")
    def list_models() -> list[schemas.ModelState]:
        return store.states()

    @router.post("/models/active")
    def change_over(request: Request, wanted: schemas.Changeover) -> schemas.Version:
        """The answer is the version of the model of the product's first view."""
        author, product = editor(request, wanted), store.product(wanted.name)
        station.change_over(product, author)
        return store.current(product.views[0].model_name)

    @router.get("/models/portrait", response_class=Response)
    def show_portrait(model: str | None = None) -> Response:
        """A good part, as the places of defects refer to it."""
        return Response(portrait_of(store.model(model).detector), media_type="image/jpeg")

    @router.get("/versions")
    def list_versions(model: str | None = None) -> list[schemas.Version]:
        return store.versions(model or store.model(None).name)

    @router.get("/versions/current/file", response_class=Response)
    def download_model(model: str | None = None) -> Response:
        """A model with all that it has been taught, for predict or export."""
        served = store.model(model)
        with tempfile.TemporaryDirectory() as folder:
            served.detector.save(path := Path(folder, "taught.superad"))
            content = path.read_bytes()
        name = quote(served.name, safe="", errors="replace")
        headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{name}.superad"}
        return Response(content, media_type="application/octet-stream", headers=headers)

    @router.get("/threshold/preview")
    def preview(
        value: Annotated[float, Query(gt=0)], model: str | None = None
    ) -> schemas.ThresholdPreview:
        return station.preview(value, model)

    @router.post("/threshold")
    def set_threshold(request: Request, new: schemas.NewThreshold) -> schemas.Version:
        return station.set_threshold(new, editor(request, new))

    @router.post("/undo")
    def undo(request: Request, edit: schemas.Edit | None = None) -> schemas.Version:
        edit = edit or schemas.Edit.model_validate({})
        return station.undo(edit, editor(request, edit))

    @router.post("/left-out/clear")
    def clear_left_out(request: Request, edit: schemas.Edit) -> schemas.Version:
        """Drop the lessons, zones and thresholds that the model holds but could not apply."""
        return station.clear_left_out(edit, editor(request, edit))

    @router.get("/drift")
    def drift(model: str | None = None) -> schemas.Drift:
        return station.drift(model)

    @router.get("/log")
    def read_log(
        limit: Annotated[int, Query(ge=1, le=1000)] = 50,
        before: Annotated[int | None, Query(ge=0, lt=2**63)] = None,
    ) -> list[schemas.LogEntry]:
        """Every change, the newest first."""
        return station.logbook.entries(limit, before)

    router.post("/self-check")(station.self_check)
    return router
