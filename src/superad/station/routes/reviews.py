"""Decide about parts, which anyone may, and teach from them, which the engineer may."""

from fastapi import APIRouter, Request

from superad.station import reviewing, schemas
from superad.station.logbook import Author
from superad.station.routes.common import Editor, Number, stored_inspection
from superad.station.station import Station, view_of
from superad.station.teaching import Teacher


def routes(station: Station, editor: Editor) -> APIRouter:
    router, teacher = APIRouter(prefix="/inspections", tags=["review"]), Teacher(station)
    database = station.history.database

    @router.post("/dismiss")
    def dismiss_all(request: Request, wanted: schemas.Dismissal) -> int:
        """Empty the review queue. The answer is how many parts it held."""
        author = Author(request.state.role, wanted.who, wanted.why)
        return reviewing.dismiss_all(database, min(wanted.up_to, station.history.latest), author)

    @router.post("/{number}/review")
    def decide(request: Request, number: Number, review: schemas.Review) -> schemas.Inspection:
        """Record a decision. Neither the verdict nor the model changes."""
        part = stored_inspection(station, number)
        author = Author(request.state.role, review.who, review.why)
        reviewing.decide(database, part, view_of(part, review.view).view, review, author)
        return stored_inspection(station, number)

    @router.post("/{number}/feedback/preview")
    def preview_feedback(
        request: Request, number: Number, feedback: schemas.Feedback
    ) -> schemas.LessonPreview:
        """What the lesson would change. The model stays as it is."""
        author = editor(request, feedback)
        return teacher.preview(stored_inspection(station, number), feedback, author)

    @router.post("/{number}/feedback")
    def give_feedback(
        request: Request, number: Number, feedback: schemas.Feedback
    ) -> schemas.Version:
        """Teach the model. 409 if the lesson is refused."""
        author = editor(request, feedback)
        return teacher.teach(stored_inspection(station, number), feedback, author)

    return router
