"""Teach a model from a part in the history, after showing what the lesson would change."""

from dataclasses import dataclass
from pathlib import Path

from superad.detector import Detector
from superad.errors import LessonError, SettingsError
from superad.imaging.labels.shapes import Annotation, Mark, Outline, as_points
from superad.inspection.promise import Promise
from superad.prediction import Verdict
from superad.station.logbook import Author
from superad.station.replaying import outcome_of, replay
from superad.station.schemas import Feedback, Inspection, LessonPreview, Version, ViewResult
from superad.station.station import Station, view_of
from superad.station.store import Served

# A good lesson can only harm by passing rejects, and a defect by failing passes.
REPLAYED: dict[str, dict[Verdict, int]] = {
    "good": {"fail": 10, "pass": 2},
    "defect": {"pass": 10, "fail": 2},
}


@dataclass(frozen=True)
class _Lesson:
    served: Served
    view: ViewResult
    row: int
    original: bytes
    feedback: Feedback
    taught: Detector


class Teacher:
    def __init__(self, station: Station) -> None:
        self._station, self._store, self._history = station, station.store, station.history
        self._previewed: _Lesson | None = None
        """Kept so that the lesson which was shown is applied at once."""

    def preview(self, part: Inspection, feedback: Feedback, author: Author) -> LessonPreview:
        with self._station.edit(f"Marking inspection {part.id} as {feedback.label}", author):
            self._previewed = lesson = self._learn(part, feedback)
        live, taught = lesson.served, lesson.taught
        replayed = replay(self._history, live, taught, REPLAYED[feedback.label])
        others = [
            each for each in replayed if (each.inspection, each.view) != (part.id, lesson.view.view)
        ]
        return LessonPreview(
            model=live.name,
            version=live.version,
            effect=taught.model.lessons[-1].effect,
            doubts=[*_contradictions(part, feedback), *taught.doubts],
            threshold_before=live.detector.threshold or 0,
            threshold=taught.threshold or 0,
            expected_rejects_before=_expected_rejects(live.detector),
            expected_rejects=_expected_rejects(taught),
            before=outcome_of(live.detector, lesson.original),
            after=outcome_of(taught, lesson.original),
            replayed=len(others),
            changed=[each for each in others if each.before.verdict != each.after.verdict],
        )

    def teach(self, part: Inspection, feedback: Feedback, author: Author) -> Version:
        with self._station.edit(f"Marking inspection {part.id} as {feedback.label}", author):
            lesson, self._previewed = self._learn(part, feedback), None
            what = "good" if feedback.label == "good" else "a defect"
            kind = f" ({feedback.kind})" if feedback.kind and feedback.label == "defect" else ""
            change = f"{part.part_id or lesson.view.image} (inspection {part.id}) is {what}{kind}"
            self._store.add_lesson(
                lesson.served, lesson.taught, change, author, lesson.row, feedback
            )
            return self._store.current(lesson.served.name)

    def _learn(self, part: Inspection, feedback: Feedback) -> _Lesson:
        """The lesson goes to the model that judged the view."""
        view = view_of(part, feedback.view)
        row = self._history.view_id(part.id, view.view)
        if not (pictures := self._history.pictures.get(row)):
            raise LessonError("No picture of this part is stored, so it cannot be taught.")
        if view.model not in self._store.served:
            raise LessonError(f"The model {view.model} is not being served.")
        served = self._station.as_expected(view.model, feedback.version)
        for version in self._store.since_the_fit(served.name):
            if version["view"] == row:
                raise LessonError(
                    f"This part is marked {version['label']}. Undo that lesson first."
                )
        feedback, shown = feedback.model_copy(update={"version": None}), self._previewed
        if shown and shown.served is served and (shown.row, shown.feedback) == (row, feedback):
            return shown
        name = f"{view.image} (inspection {part.id})"
        taught = _taught(served.detector, name, pictures.original, feedback)
        return _Lesson(served, view, row, pictures.original, feedback, taught)


def _contradictions(part: Inspection, feedback: Feedback) -> list[str]:
    if (part.decision, feedback.label) == ("defect", "good"):
        return ["This part was confirmed as a defect. Taught as good, such defects will pass."]
    if (part.decision, feedback.label) == ("good", "defect"):
        return ["This part was marked as good. Taught as a defect, parts like it will fail."]
    return []


def _expected_rejects(detector: Detector) -> float | None:
    model = detector.model
    return Promise(model).rejects(model.threshold or 0) if len(model.good_set.scores) else None


def _taught(detector: Detector, name: str, original: bytes, feedback: Feedback) -> Detector:
    who, why = feedback.who, feedback.why
    if feedback.label == "good":
        return detector.teach(good={name: original}, who=who, why=why)
    masks = {}
    if feedback.outline:
        marks = tuple(Mark("defect", Outline(as_points(each, 3))) for each in feedback.outline)
        height, width, _ = detector.read(original).shape
        masks[name] = Annotation(Path(name), marks).draw((height, width))
        if not masks[name].any():
            raise SettingsError("The outline lies outside the image.")
    return detector.teach(bad={name: original}, kind=feedback.kind, masks=masks, who=who, why=why)
