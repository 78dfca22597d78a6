"""Lessons: correct a model by example, without undoing what it was taught before."""

from collections.abc import Collection, Sequence

import numpy as np
from msgspec.structs import replace

from superad.errors import LessonError
from superad.inspection.measure import Scorer
from superad.learning.defect_lessons import relearned
from superad.learning.examining import Examined, examine, remembering, with_examples
from superad.learning.good_lessons import absorb
from superad.learning.lookalikes import lookalikes_of, without_lookalikes
from superad.model.learned import Lesson, Model
from superad.prediction import SCORE_REASONS
from superad.support.progress import Progress, track

# A defect is like the others if the regression gives it this much without having seen it.
_ALIKE = 0.25


class Teaching:
    """One round of lessons. Its scorer holds the model as it is so far."""

    def __init__(self, scorer: Scorer, progress: Progress | None) -> None:
        if scorer.model.threshold is None:
            raise LessonError("The model has no threshold to teach. Fit it on more than one image.")
        self.scorer, self._progress = scorer, progress
        self._lookalikes_changed = False
        self.left_out: list[str] = []
        """Why each lesson that was not taught was not."""
        self.doubts: list[str] = []

    @property
    def model(self) -> Model:
        return self.scorer.model

    def teach(self, lessons: Sequence[Lesson], skips_good: bool = False) -> None:
        """Defects that cannot be learned are left out. A good lesson that cannot is an error."""
        before, known = self._threshold, len(self.model.lessons)
        self._teach_defects([each for each in lessons if each.label == "defect"])
        for lesson in track([x for x in lessons if x.label == "good"], "Teaching", self._progress):
            try:
                self._teach_good(lesson)
            except LessonError as error:
                if not skips_good:
                    raise
                self.left_out.append(str(error))
        if not (new := self.model.lessons[known:]):
            return
        if any(each.label == "good" for each in new):
            self.become(relearned(self.model)[0])
        subject = new[0].picture.name if len(new) == 1 else f"these {len(new)} images"
        self.replay(f"The lesson on {subject}")
        change = "The threshold stayed at {1:.4g}."
        if f"{before:.4g}" != f"{self._threshold:.4g}":
            change = "The threshold went from {0:.4g} to {1:.4g}."
        told = [
            replace(
                x, effect=f"{x.effect} to {x.score:.3g}. {change.format(before, self._threshold)}"
            )
            for x in self.model.lessons[known:]
        ]
        self.become(replace(self.model, lessons=(*self.model.lessons[:known], *told)))

    def forget(self, numbers: Collection[int]) -> None:
        """Take lessons out. If a good one is among them, the other good ones are taught again."""
        model = self.model
        kept = [each for number, each in enumerate(model.lessons) if number not in numbers]
        if all(model.lessons[number].label == "defect" for number in numbers):
            self.become(relearned(replace(model, lessons=tuple(kept)))[0])
            self.replay("Removing that lesson")
            return
        fitted = model.fitted_sources
        bare = replace(
            model,
            bank=model.bank.only(model.bank.source < fitted),
            sources=model.sources[:fitted],
            terms=tuple(term.without_examples() for term in model.fitted_terms),
            lessons=(),
        )
        self.become(relearned(bare)[0])
        self.teach(kept)
        if self.left_out:
            raise LessonError(f"Removing that lesson would lose another. {self.left_out[0]}")
        order = {(x.picture.name, x.time): number for number, x in enumerate(kept)}
        again = sorted(self.model.lessons, key=lambda x: order[x.picture.name, x.time])
        self.become(replace(self.model, lessons=tuple(again)))

    def replay(self, subject: str, everything: bool = False) -> None:
        """Make sure that every lesson holds. Only those in doubt go through the network."""
        # What is remembered of the lessons holds only for the bank that they were checked with.
        everything |= self._lookalikes_changed
        lessons = []
        for lesson in track(self.model.lessons, "Checking the lessons", self._progress):
            if not everything and (score := self._sure_score(lesson)) is not None:
                lessons.append(replace(lesson, score=score))
                continue
            seen = examine(self.scorer, lesson.label, lesson.picture)
            if not seen.check.ok:
                raise LessonError(f"{subject} was refused: it would {self._harm(lesson, seen)}.")
            lessons.append(remembering(self.scorer, lesson, seen))
        self.become(replace(self.model, lessons=tuple(lessons)))

    def become(self, model: Model) -> None:
        self._lookalikes_changed |= model.good_set.lookalikes != self.model.good_set.lookalikes
        self.scorer = Scorer(model, self.scorer.engine, self.scorer.searcher)

    @property
    def _threshold(self) -> float:
        return self.model.threshold or 0

    def _teach_defects(self, lessons: list[Lesson]) -> None:
        start = self.model
        new: list[Lesson] = []
        for lesson in track(lessons, "Measuring the defects", self._progress):
            seen = examine(self.scorer, "defect", lesson.picture)
            lesson = replace(lesson, effect=f"Its score went from {seen.check.score:.3g}")
            lesson = remembering(self.scorer, lesson, seen)
            if start.was_fitted_on(lesson.picture.pixels()):
                self.left_out.append(
                    f"The defect {lesson.picture.name} is among the good parts that the model was "
                    "fitted on. Fit again without it."
                )
            elif seen.check.reason in (None, *SCORE_REASONS):
                new.append(self._with_lookalikes_and_examples(lesson, seen, new))
            else:  # It fails the frame check, which is kept but teaches nothing.
                new.append(lesson)
        while new:  # Leaving one out changes what is learned from the others.
            model, likeness = relearned(replace(start, lessons=(*start.lessons, *new)))
            self.become(model)
            if not (hopeless := [x for x in new if self._is_hopeless(x, likeness.get(x, 0))]):
                break
            self.left_out += [
                f"The defect {each.picture.name} scores as good parts do ({each.score:.3g}), and "
                "will be missed. If it is one, outline it, fit with a smaller --smallest-defect, "
                "or light it better."
                for each in hopeless
            ]
            new = [each for each in new if each not in hopeless]
            self.become(start)
        margin = start.recipe.lessons.defect_margin
        scored = [each for each in new if each.reason in (None, *SCORE_REASONS)]
        lowest = [margin * self._score(each) for each in scored]
        self.become(replace(self.model, threshold=min([self._threshold, *lowest])))
        self.doubts += [
            f"The defect {x.picture.name} passed before, and is like no other known defect. It was "
            "taught. If it is a good part, remove the lesson."
            for x in new
            if x.reason is None and likeness.get(x, 1) < _ALIKE and len(likeness) > 1
        ]

    def _with_lookalikes_and_examples(
        self, lesson: Lesson, seen: Examined, others: list[Lesson]
    ) -> Lesson:
        """A lookalike in the bank hides the defect, so it is measured again without those."""
        lesson = replace(lesson, lookalikes=lookalikes_of(self.model, seen.evidence))
        model = without_lookalikes(self.model, [*self.model.lessons, *others, lesson])
        if model is not self.model:
            self.become(model)
            seen = examine(self.scorer, "defect", lesson.picture, seen.encoded)
            lesson = remembering(self.scorer, lesson, seen)
        return with_examples(self.scorer, lesson, seen)

    def _is_hopeless(self, lesson: Lesson, likeness: float) -> bool:
        """Whether catching it would reject too many good parts, or it may well be one of them."""
        model, recipe = self.model, self.model.recipe.lessons
        if lesson.reason not in (None, *SCORE_REASONS) or not len(scores := model.good_set.scores):
            return False
        is_ordinary = lesson.score < np.median(scores) and likeness < _ALIKE
        if is_ordinary and lesson.reason is None and not any(x.mask for x in lesson.outlines):
            return True
        lowest = model.calibrated_threshold()
        if recipe.most_rejected:
            lowest = float(np.quantile(scores, 1 - recipe.most_rejected))
        return recipe.defect_margin * self._score(lesson) < min(self._threshold, lowest)

    def _teach_good(self, lesson: Lesson) -> None:
        name, seen = lesson.picture.name, examine(self.scorer, "good", lesson.picture)
        if seen.encoded.strays is not None and seen.encoded.strays.any():
            raise LessonError(
                f"{name} has values outside the model's window, or pixels without a measurement, "
                "so it cannot be taught as good. Fit again with such images, or a wider --window."
            )
        if (fault := seen.check.reason) not in (None, *SCORE_REASONS):
            raise LessonError(
                f"{name} fails the frame check ({fault}), so it cannot be taught as good. If the "
                "line has changed for good, fit again with such images."
            )
        entries, effect = len(self.model.bank), f"its score went from {seen.check.score:.3g}"
        self.become(absorb(self.scorer, lesson, seen))
        effect = f"It added {len(self.model.bank) - entries} patches to the bank, and {effect}"
        lesson = replace(lesson, effect=effect, high=None)
        lesson = remembering(
            self.scorer, lesson, examine(self.scorer, "good", lesson.picture, seen.encoded)
        )
        self.become(replace(self.model, lessons=(*self.model.lessons, lesson)))

    def _score(self, lesson: Lesson) -> float:
        """From what was kept of it: at least a good lesson's score, and at most a defect's."""
        if lesson.high is None:
            return lesson.score
        if (term := self.model.known_defects) is None:
            return lesson.plain_score
        examples = lesson.examples
        kept = (
            examples
            if examples and len(examples.values) >= term.recipe.top_patches
            else lesson.high
        )
        return max(lesson.plain_score, term.score_of(kept))

    def _sure_score(self, lesson: Lesson) -> float | None:
        if lesson.high is None or self.model.zones or self.model.settings.min_area:
            return None
        score, margin = self._score(lesson), self.model.recipe.lessons.defect_margin
        if lesson.label == "good":
            return score if lesson.reason is None and score < margin * self._threshold else None
        surely_fails = lesson.reason in SCORE_REASONS and margin**2 * score > self._threshold
        return score if surely_fails else None

    def _harm(self, lesson: Lesson, seen: Examined) -> str:
        if lesson.label == "defect":
            return f"pass the known defect {lesson.picture.name}"
        harm, recipe = f"reject the good part {lesson.picture.name}", self.model.recipe.defects
        if recipe and (defects := [each for each in self.model.lessons if each.examples]):
            own = recipe.high_patches(seen.evidence).descriptions.astype(np.float32)
            likeness = [(own @ x.examples.descriptions.T).max() for x in defects if x.examples]
            harm += f", which is like the known defect {defects[np.argmax(likeness)].picture.name}"
        return harm
