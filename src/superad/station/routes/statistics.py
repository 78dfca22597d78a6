"""Sums over the history."""

from typing import Annotated

from fastapi import APIRouter, Query, Request

from superad.station import schemas, statistics
from superad.station.routes.common import Editor
from superad.station.station import Station


def routes(station: Station, editor: Editor) -> APIRouter:
    router, history = APIRouter(tags=["statistics"]), station.history

    @router.get("/yield")
    def list_yields(wanted: Annotated[schemas.YieldQuery, Query()]) -> list[schemas.Period]:
        """Each whole hour, shift or day that the range touches, the oldest first."""
        return statistics.yields(history, wanted)

    @router.get("/defects")
    def sum_defects(wanted: Annotated[schemas.Filter, Query()]) -> schemas.Defects:
        return statistics.defects(history, wanted)

    @router.get("/kinds")
    def list_kinds(product: str | None = None) -> list[str]:
        """The names that the latest 2,000 defective parts were given, the commonest first."""
        return statistics.kinds(history, product)

    @router.get("/shifts")
    def list_shifts() -> list[str]:
        return statistics.shifts(history)

    @router.post("/shifts")
    def set_shifts(request: Request, shifts: schemas.Shifts) -> list[str]:
        statistics.set_shifts(history, shifts.starts, editor(request, shifts))
        return statistics.shifts(history)

    return router
