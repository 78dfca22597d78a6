"""What several routes need."""

import asyncio
import math
import time
from collections.abc import Callable
from typing import Annotated, TypeAlias

from fastapi import Path, Request
from starlette.exceptions import HTTPException

from superad.station.logbook import Author
from superad.station.parts import Part
from superad.station.schemas import Inspection, Signed
from superad.station.station import Station

Number = Annotated[int, Path(ge=0, lt=2**63)]
Editor: TypeAlias = Callable[[Request, Signed], Author]
"""Gives the author of a change, or refuses someone who may not make one."""
# How long the record of a missed deadline may take, before the client is told without it.
_RECORDING_SECONDS = 0.25


def stored_inspection(station: Station, number: int) -> Inspection:
    if not (inspection := station.history.get(number)):
        raise HTTPException(404, f"There is no inspection {number}.")
    return inspection


async def answer_for(part: Part, with_pictures: bool) -> Inspection:
    """Neither a hung disk nor the pictures hold the answer beyond the deadline."""
    awaited = asyncio.wrap_future(part.finished if with_pictures else part.recorded)
    awaited.add_done_callback(lambda done: done.exception())  # It is raised below.
    left = None if part.deadline == math.inf else max(0, part.deadline - time.monotonic())
    await asyncio.wait([awaited], timeout=left)
    if not part.recorded.done():
        await asyncio.wait([awaited], timeout=_RECORDING_SECONDS)
    if not part.recorded.done():
        raise HTTPException(503, "The verdict was not ready by the deadline.")
    return (part.finished if part.finished.done() else part.recorded).result()
