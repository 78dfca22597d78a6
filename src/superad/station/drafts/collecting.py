"""Bring images into a draft: from an upload, from its camera, or from the history."""

import base64
import time

from superad.errors import ImageError, LessonError, SettingsError
from superad.imaging.decoding import decode
from superad.imaging.drawing import encode_jpeg, shrink
from superad.line.cameras.camera import Camera
from superad.line.frames import CameraError, Content, Frame
from superad.station.drafts.looks import hints_for, look_at
from superad.station.drafts.schemas import FITTED_USES, FromHistory, Image, Preview, Record, Use
from superad.station.drafts.shelf import Missing, Shelf
from superad.station.equipment import Equipment
from superad.station.pictures import as_file, for_the_eye
from superad.station.station import Station, view_of
from superad.support.arrays import Pixels

THUMBNAIL_SIDE, PREVIEW_SIDE = 240, 960
_FRAME_SECONDS = 3.0


class Collector:
    def __init__(self, station: Station, equipment: Equipment, shelf: Shelf) -> None:
        self._station, self._equipment, self._shelf = station, equipment, shelf

    def add(self, draft: Record, name: str, content: bytes, use: Use) -> Image:
        pixels = self.pixels(content, name)
        look, thumbnail = look_at(pixels), encode_jpeg(shrink(pixels, THUMBNAIL_SIDE))
        image = self._shelf.add_image(draft.id, name, content, use, look, thumbnail)
        return next(each for each in self._shelf.images(draft.id) if each.id == image)

    def capture(self, draft: Record, use: Use) -> Image:
        camera = self._camera(draft)
        frame = _frame(camera, self._equipment.triggers.may_borrow(camera))
        return self.add(draft, frame.name, as_file(frame.read()), use)

    def preview(self, draft: Record) -> Preview:
        """A recording is not played on by a look at it."""
        camera = self._camera(draft)
        is_new = self._equipment.triggers.may_borrow(camera) and camera.plan.kind != "replay"
        frame = _frame(camera, is_new)
        look = look_at(pixels := self.pixels(frame.read(), frame.name))
        good = [each for each in self._shelf.images(draft.id) if each.use in FITTED_USES]
        picture = base64.b64encode(encode_jpeg(shrink(pixels, PREVIEW_SIDE))).decode()
        address, hints = f"data:image/jpeg;base64,{picture}", next(hints_for([look], good))
        return Preview(picture=address, is_new=is_new, hints=hints, **dict(look))

    def copy(self, draft: Record, wanted: FromHistory) -> Image:
        history, number = self._station.history, wanted.inspection
        if not (part := history.get(number)):
            raise Missing(f"There is no inspection {number}.")
        view = view_of(part, wanted.view or (draft.view if len(part.views) > 1 else None))
        if view.decision == "defect" and wanted.use != "test_defect":
            raise LessonError(f"Inspection {number} is marked as a defect, so it is no good image.")
        if not (pictures := history.pictures.get(history.view_id(number, view.view))):
            raise Missing(f"No picture of inspection {number} is stored.")
        return self.add(draft, f"{view.image} (inspection {number})", pictures.original, wanted.use)

    def pixels(self, content: Content, name: str = "The image") -> Pixels:
        try:
            with self._station.decode_slots:
                return for_the_eye(decode(content, self._station.store.runtime.max_pixels))
        except ImageError as error:
            raise ImageError(str(error).replace("The image", name, 1)) from error

    def _camera(self, draft: Record) -> Camera:
        if not (camera := self._equipment.cameras.get(draft.camera or "")):
            raise SettingsError(f"{draft.product} has no camera on this line.")
        return camera


def _frame(camera: Camera, is_new: bool) -> Frame:
    if is_new:
        request = camera.request(now := time.monotonic(), now + _FRAME_SECONDS)
        try:
            return request.result(2 * _FRAME_SECONDS)
        except TimeoutError as error:
            raise CameraError(f"Camera {camera.plan.name} does not answer.") from error
    if not (camera.is_connected and camera.last_frame):
        raise CameraError(camera.fault or "The camera has given no picture yet.")
    return camera.last_frame
