"""Run a detector over labelled images and pool the figures."""

import heapq
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from superad.detector import Detector
from superad.errors import DatasetError, ImageError
from superad.evaluation.datasets import Sample
from superad.evaluation.image_metrics import auroc, class_f1, rate
from superad.evaluation.pixel_metrics import PixelCounts
from superad.imaging.decoding import decode
from superad.imaging.drawing import TRUTH_OUTLINE, encode_jpeg, shrink, with_outline
from superad.imaging.masks import read_mask
from superad.prediction import Prediction
from superad.support.arrays import Mask, Shape
from superad.support.prefetch import ahead
from superad.support.progress import Progress, track

EXAMPLES = 6
EXAMPLE_SIDE = 900
STEP = "Evaluating"


@dataclass(frozen=True)
class Outcome:
    image: str
    defect: str | None
    verdict: str
    reason: str | None
    score: float


@dataclass(frozen=True)
class Example:
    """An outcome with its JPEG pictures."""

    outcome: Outcome
    plain: bytes
    overlay: bytes
    why: bytes | None


@dataclass
class Tally:
    """The outcomes of some test images."""

    outcomes: list[Outcome] = field(default_factory=list)
    pixels: PixelCounts = field(default_factory=PixelCounts)

    def scores(self, defective: bool) -> list[float]:
        return [each.score for each in self.outcomes if bool(each.defect) == defective]

    def figures(self) -> dict[str, Any]:
        failed: dict[str | None, list[bool]] = defaultdict(list)
        for each in self.outcomes:
            if each.verdict != "error":
                failed[each.defect].append(each.verdict == "fail")
        false_rejects = rate(failed.pop(None, []))
        recall = rate([each for kind in failed.values() for each in kind])
        return {
            "image_auroc": auroc(self.scores(False), self.scores(True)),
            "recall": recall,
            "false_reject_rate": false_rejects,
            "class_f1": class_f1(recall, false_rejects),
            "recall_by_defect": {kind: rate(events) for kind, events in failed.items()},
            **self.pixels.figures(),
        }


@dataclass
class Evaluation:
    threshold: float | None
    has_masks: bool
    overall: Tally = field(default_factory=Tally)
    by_lighting: dict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))
    errors: list[str] = field(default_factory=list)
    """Images that could not be inspected. No figure includes them."""
    seen_at_fit: list[str] = field(default_factory=list)
    examples: dict[str, list[Example]] = field(default_factory=lambda: defaultdict(list))
    """The worst `missed` defects and `false_alarms`, and the `caught` defects that came closest."""

    def metrics(self) -> dict[str, Any]:
        """The content of metrics.json."""
        figures = self.overall.figures()
        if self.threshold is None:
            figures["seg_f1"] = None
        return {
            "threshold": self.threshold,
            "has_masks": self.has_masks,
            **figures,
            "by_lighting": {name: tally.figures() for name, tally in self.by_lighting.items()},
            "errors": self.errors,
            "seen_at_fit": self.seen_at_fit,
            "images": [vars(outcome) for outcome in self.overall.outcomes],
        }


def check_masks(samples: list[Sample], max_pixels: int, progress: Progress | None = None) -> None:
    """Name a mask that does not fit its image before any long work starts."""
    for sample in track([each for each in samples if each.masks], "Checking masks", progress):
        with suppress(ImageError):  # The evaluation itself reports an unreadable image.
            height, width = decode(sample.image, max_pixels).colour.shape[:2]
            _true_mask(sample, (height, width), max_pixels)


def evaluate(
    detector: Detector,
    samples: list[Sample],
    threshold: float | None = None,
    progress: Progress | None = None,
    predict: Callable[[Path], Prediction] | None = None,
) -> Evaluation:
    """`predict` stands in for the detector's own, for a caller that keeps or alters images."""
    result = Evaluation(threshold or detector.threshold, any(each.masks for each in samples))

    def inspect(sample: Sample) -> Prediction | ImageError:
        try:
            return predict(sample.image) if predict else detector.predict(sample.image, threshold)
        except ImageError as error:
            return error

    predictions = ahead(inspect, samples, detector.concurrency)
    for sample, prediction in zip(track(samples, STEP, progress), predictions, strict=True):
        if isinstance(prediction, ImageError):
            result.errors.append(str(prediction))
        else:
            _add(result, detector, sample, prediction)
    return result


def _add(result: Evaluation, detector: Detector, sample: Sample, prediction: Prediction) -> None:
    name = str(sample.image)
    outcome = Outcome(name, sample.defect, prediction.verdict, prediction.reason, prediction.score)
    truth = _true_mask(sample, prediction.mask.shape, detector.runtime.max_pixels)
    lighting = [result.by_lighting[sample.lighting]] if sample.lighting else []
    for tally in (result.overall, *lighting):
        tally.outcomes.append(outcome)
        if result.has_masks:
            tally.pixels.add(prediction.anomaly_map, prediction.mask, truth)
    if detector.model.was_fitted_on(prediction.image):
        result.seen_at_fit.append(name)
    if sample.defect or prediction.verdict == "fail":
        _offer_example(result, detector, outcome, prediction, truth)


def _offer_example(
    result: Evaluation, detector: Detector, outcome: Outcome, prediction: Prediction, truth: Mask
) -> None:
    defect_kind = "caught" if outcome.verdict == "fail" else "missed"
    examples = result.examples[defect_kind if outcome.defect else "false_alarms"]
    sign = 1 if outcome.defect else -1
    if len(examples) == EXAMPLES and sign * outcome.score >= sign * examples[-1].outcome.score:
        return
    plain = with_outline(shrink(prediction.image, EXAMPLE_SIDE), truth, TRUTH_OUTLINE)
    why = encode_jpeg(detector.explain(prediction)) if prediction.reason == "defect" else None
    overlay = encode_jpeg(prediction.overlay(EXAMPLE_SIDE))
    examples.append(Example(outcome, encode_jpeg(plain), overlay, why))
    examples[:] = heapq.nsmallest(EXAMPLES, examples, lambda each: sign * each.outcome.score)


def _true_mask(sample: Sample, shape: Shape, max_pixels: int) -> Mask:
    truth = np.zeros(shape, bool)
    for path in sample.masks:
        try:
            mask = read_mask(path, max_pixels)
        except ImageError as error:
            raise DatasetError(str(error)) from error
        if mask.shape != shape:
            raise DatasetError(
                f"The mask {path} is {mask.shape[1]}x{mask.shape[0]}, but its image "
                f"{sample.image} is {shape[1]}x{shape[0]}."
            )
        truth |= mask
    return truth
