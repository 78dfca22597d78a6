"""Trigger the cameras, and see the state of the line."""

from fastapi import APIRouter

from superad.station import schemas
from superad.station.equipment import Equipment
from superad.station.routes.common import answer_for
from superad.station.status import Watch


def routes(equipment: Equipment, watch: Watch) -> APIRouter:
    router = APIRouter(tags=["line"])

    @router.post("/trigger")
    async def trigger(wanted: schemas.Trigger | None = None) -> schemas.Inspection:
        """Take a frame for each view of the active product, and inspect the part."""
        part = equipment.triggers.fire("api", wanted.part_id if wanted else None)
        return await answer_for(part, with_pictures=False)

    @router.get("/line")
    async def line_state() -> schemas.LineState:
        return equipment.state()

    @router.get("/status")
    def status() -> schemas.Status:
        """What a screen may show now. One that gets no answer must show no verdict."""
        return watch.status()

    return router
