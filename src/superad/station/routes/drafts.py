"""Set a product up: collect, draw, fit, check and go live. Changes are the engineer's."""

from typing import Annotated

from fastapi import APIRouter, Depends, Form, Request, Response, UploadFile

from superad.station.drafts import schemas
from superad.station.drafts.workshop import Workshop
from superad.station.routes.common import Editor, Number
from superad.station.schemas import Positive, Signed, Version


def routes(workshop: Workshop, editor: Editor) -> APIRouter:
    def may_edit(request: Request) -> None:
        editor(request, Signed())

    router = APIRouter(prefix="/drafts", tags=["set-up"])
    edits = APIRouter(dependencies=[Depends(may_edit)])
    shelf, collector = workshop.shelf, workshop.collector

    @router.get("")
    def list_drafts() -> list[schemas.Draft]:
        return [workshop.describe(each.id) for each in shelf.all()]

    @edits.post("/{draft}/camera/preview")
    def preview_camera(draft: Number) -> schemas.Preview:
        """The camera's picture, with hints on its focus and exposure. Nothing is stored."""
        return collector.preview(shelf.get(draft))

    @router.post("", dependencies=[Depends(may_edit)])
    def start_draft(wanted: schemas.NewDraft) -> schemas.Draft:
        """For a view that has a draft, the answer is that draft."""
        return workshop.describe(workshop.start(wanted))

    @router.get("/{draft}")
    def get_draft(draft: Number) -> schemas.Draft:
        return workshop.describe(draft)

    @edits.patch("/{draft}")
    def change_draft(draft: Number, wanted: schemas.DraftChange) -> schemas.Draft:
        """Only the fields that are sent change."""
        workshop.change(draft, wanted)
        return workshop.describe(draft)

    @edits.delete("/{draft}", status_code=204)
    def discard_draft(draft: Number) -> None:
        """Remove it with its images. What has gone live stays."""
        workshop.jobs.cancel(draft)
        shelf.remove(draft)

    @edits.post("/{draft}/images")
    def add_image(
        draft: Number, image: UploadFile, use: Annotated[schemas.Use, Form()] = "good"
    ) -> schemas.Image:
        name = (image.filename or "upload")[-200:]
        return collector.add(shelf.get(draft), name, image.file.read(), use)

    @edits.post("/{draft}/images/capture")
    def capture_image(draft: Number, wanted: schemas.ImageUse) -> schemas.Image:
        return collector.capture(shelf.get(draft), wanted.use)

    @edits.post("/{draft}/images/copy")
    def copy_image(draft: Number, wanted: schemas.FromHistory) -> schemas.Image:
        return collector.copy(shelf.get(draft), wanted)

    @edits.patch("/{draft}/images/{image}", status_code=204)
    def change_image(draft: Number, image: Number, wanted: schemas.ImageUse) -> None:
        shelf.set_use(draft, image, wanted.use)

    @edits.delete("/{draft}/images/{image}", status_code=204)
    def drop_image(draft: Number, image: Number) -> None:
        shelf.drop(draft, image)

    @router.get("/{draft}/images/{image}/thumbnail", response_class=Response)
    def show_thumbnail(draft: Number, image: Number) -> Response:
        return Response(shelf.thumbnail(draft, image), media_type="image/jpeg")

    @router.get("/{draft}/images/{image}/picture", response_class=Response)
    def show_picture(draft: Number, image: Number, heat: bool = False) -> Response:
        """With `heat`, as the fitted model sees it."""
        return Response(workshop.picture(draft, image, heat), media_type="image/jpeg")

    @router.get("/{draft}/images/{image}/outlines")
    def find_outlines(draft: Number, image: Number) -> schemas.Outlines:
        """Where the fitted model finds the part."""
        return workshop.outlines(draft, image)

    @edits.post("/{draft}/fit", status_code=202)
    def fit(draft: Number) -> schemas.Draft:
        """Start to fit, or only to apply zones and lessons if the images are as they were."""
        workshop.fit(draft)
        return workshop.describe(draft)

    @edits.post("/{draft}/check", status_code=202)
    def check(draft: Number) -> schemas.Draft:
        """Start to judge the test images and, for a refit, recent parts."""
        workshop.check(draft)
        return workshop.describe(draft)

    @router.get("/{draft}/trial")
    def try_threshold(draft: Number, threshold: Positive | None = None) -> schemas.Trial:
        """The last check's results at a threshold. Unless given, the draft's own."""
        return workshop.trial(draft, threshold)

    @edits.post("/{draft}/cancel")
    def cancel(draft: Number) -> schemas.Draft:
        workshop.jobs.cancel(draft)
        return workshop.describe(draft)

    @router.post("/{draft}/live")
    def go_live(request: Request, draft: Number, wanted: schemas.GoLive) -> Version:
        """For a refit, this is the model's next version, and an undo leads back."""
        return workshop.go_live(draft, wanted, editor(request, wanted))

    router.include_router(edits)
    return router
