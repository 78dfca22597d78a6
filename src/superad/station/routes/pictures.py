"""The pictures of a part. Without `view`, they are those of the view that decided."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from starlette.exceptions import HTTPException

from superad.station.pictures import OVERLAY_SIDE, Pictures, draw_overlay, explanation, media_type
from superad.station.routes.common import Number, stored_inspection
from superad.station.station import Station, view_of


def routes(station: Station) -> APIRouter:
    router = APIRouter(prefix="/inspections", tags=["pictures"], default_response_class=Response)

    def stored(number: int, view: str | None) -> Pictures:
        history, name = station.history, view_of(stored_inspection(station, number), view).view
        if not (pictures := history.pictures.get(history.view_id(number, name))):
            raise HTTPException(404, f"No picture of inspection {number} is stored.")
        return pictures

    @router.get("/{number}/original")
    def original(number: Number, view: str | None = None) -> Response:
        content = stored(number, view).original
        return Response(content, media_type=media_type(content))

    @router.get("/{number}/mask")
    def mask(number: Number, view: str | None = None) -> Response:
        return Response(stored(number, view).mask, media_type="image/png")

    @router.get("/{number}/overlay")
    def overlay(
        number: Number,
        view: str | None = None,
        heat: bool = True,
        outline: bool = True,
        side: Annotated[int, Query(ge=16, le=OVERLAY_SIDE)] = OVERLAY_SIDE,
    ) -> Response:
        served = station.store.served.get(view_of(stored_inspection(station, number), view).model)
        model, limit = served.detector.model if served else None, station.store.runtime.max_pixels
        with station.decode_slots:
            picture = draw_overlay(stored(number, view), model, limit, heat, outline, side)
        return Response(picture, media_type="image/jpeg")

    @router.get("/{number}/why")
    def why(
        number: Number, view: str | None = None, region: Annotated[int, Query(ge=0)] = 0
    ) -> Response:
        if not (picture := explanation(stored(number, view), region)):
            raise HTTPException(404, f"Inspection {number} has no explanation of such a defect.")
        return Response(picture, media_type="image/jpeg")

    return router
