"""Run a detector over labelled images and pool the figures."""

import heapq
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from superad.detector import Detector
from superad.errors import ImageError
from superad.evaluation.image_metrics import auroc, class_f1, mean_recall, rate
from superad.evaluation.pixel_metrics import PixelCounts
from superad.evaluation.provenance import Provenance
from superad.evaluation.seen import SeenImages
from superad.imaging.decoding import decode
from superad.imaging.drawing import TRUTH_OUTLINE, encode_jpeg, shrink, with_outline
from superad.imaging.labels.samples import Sample
from superad.prediction import NEVER, SCORE_REASONS, Prediction
from superad.support.arrays import Mask
from superad.support.prefetch import ahead
from superad.support.progress import Progress, track

EXAMPLES = 6
EXAMPLE_SIDE = 900
STEP = "Evaluating"
# MVTec AD 2 states the light at the end of each file's name.
_LIGHTING = re.compile(r"_(regular|overexposed|underexposed|shift_\d+)$")


@dataclass(frozen=True)
class Outcome:
    image: str
    defect: str | None
    verdict: str
    reason: str | None
    score: float
    kinds: tuple[str, ...] = ()
    """The class names of its labels, or else its folder's kind."""
    named: tuple[str, ...] = ()
    """The known kinds that the model saw in it."""
    passes_from: float = NEVER
    """The lowest threshold at which it would pass."""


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
    boxes_hit: list[bool] = field(default_factory=list)
    """For each label that is a box, whether the part's mask reaches into it."""

    def scores(self, defective: bool) -> list[float]:
        return [each.score for each in self.outcomes if bool(each.defect) == defective]

    def figures(self) -> dict[str, Any]:
        judged = [each for each in self.outcomes if each.verdict != "error"]
        failed: dict[str, list[bool]] = defaultdict(list)
        for each in judged:
            for kind in each.kinds:
                failed[kind].append(each.verdict == "fail")
        false_rejects = rate([each.verdict == "fail" for each in judged if not each.defect])
        recall = rate([each.verdict == "fail" for each in judged if each.defect])
        return {
            "image_auroc": auroc(self.scores(False), self.scores(True)),
            "mean_recall": mean_recall(self.scores(False), self.scores(True)),
            "recall": recall,
            "false_reject_rate": false_rejects,
            "class_f1": class_f1(recall, false_rejects),
            "recall_by_defect": {kind: rate(events) for kind, events in failed.items()},
            "confusion": _confusion(judged),
            "boxes_hit": rate(self.boxes_hit),
            **self.pixels.figures(),
        }


def _confusion(outcomes: list[Outcome]) -> dict[str, dict[str, Any]]:
    """For each true kind: how many parts were missed, got no kind, and were named as each kind."""
    rows: dict[str, dict[str, Any]] = {}
    for each in outcomes:
        for kind in each.kinds:
            row = rows.setdefault(kind, {"missed": 0, "unknown": 0, "named": Counter()})
            # A part with several kinds is right about each that one of its regions has.
            named = each.named if len(each.kinds) > 1 and kind in each.named else each.named[:1]
            if each.verdict == "pass":
                row["missed"] += 1
            elif named:
                row["named"][kind if kind in named else named[0]] += 1
            else:
                row["unknown"] += 1
    return rows


@dataclass
class Evaluation:
    threshold: float | None
    has_masks: bool
    provenance: Provenance
    overall: Tally = field(default_factory=Tally)
    by_lighting: dict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))
    errors: list[str] = field(default_factory=list)
    """Images that could not be inspected. No figure includes them."""
    seen_at_fit: list[str] = field(default_factory=list)
    taught: list[str] = field(default_factory=list)
    """The images that the model was fitted on, and was taught. No figure includes them."""
    boxed: list[str] = field(default_factory=list)
    unlabelled: list[str] = field(default_factory=list)
    """Defective images with boxes, and those with no label at all. No pixel figure has them."""
    examples: dict[str, list[Example]] = field(default_factory=lambda: defaultdict(list))
    """The worst `missed` defects and `false_alarms`, and the `caught` defects that came closest."""

    def record(self) -> dict[str, Any]:
        """The part of metrics.json that says what was measured, and when."""
        return {"record": asdict(self.provenance)}

    def metrics(self) -> dict[str, Any]:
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
            "taught": self.taught,
            "labelled_with_boxes": self.boxed,
            "without_labels": self.unlabelled,
            "images": [vars(outcome) for outcome in self.overall.outcomes],
        }


def check_masks(samples: list[Sample], max_pixels: int, progress: Progress | None = None) -> None:
    """Name a mask that does not fit its image before any long work starts."""
    labelled = [each for each in samples if each.masks or each.marks]
    for sample in track(labelled, "Checking masks", progress):
        with suppress(ImageError):  # The evaluation itself reports an unreadable image.
            height, width = decode(sample.image, max_pixels).colour.shape[:2]
            sample.truth((height, width), max_pixels)


def evaluate(
    detector: Detector,
    samples: list[Sample],
    threshold: float | None = None,
    progress: Progress | None = None,
    predict: Callable[[Path], Prediction] | None = None,
) -> Evaluation:
    """`predict` stands in for the detector's own, for a caller that keeps or alters images."""
    has_masks = any(each.defect and each.is_outlined for each in samples)
    result = Evaluation(threshold or detector.threshold, has_masks, Provenance.of(detector))
    seen = SeenImages(detector.model)

    def inspect(sample: Sample) -> Prediction | ImageError:
        try:
            return predict(sample.image) if predict else detector.predict(sample.image, threshold)
        except ImageError as error:
            return error

    predictions = ahead(inspect, samples, detector.concurrency)
    for sample, prediction in zip(track(samples, STEP, progress), predictions, strict=True):
        if isinstance(prediction, ImageError):
            result.errors.append(str(prediction))
        elif how := seen.how(prediction.image):
            (result.taught if how == "taught" else result.seen_at_fit).append(str(sample.image))
        else:
            _add(result, detector, sample, prediction)
    return result


def _add(result: Evaluation, detector: Detector, sample: Sample, prediction: Prediction) -> None:
    name = str(sample.image)
    verdict, mask = prediction.verdict, prediction.mask
    outcome = Outcome(
        name,
        sample.defect,
        verdict,
        prediction.reason,
        prediction.score,
        sample.kinds,
        prediction.kinds,
        detector.passes_from(prediction),
    )
    truth = sample.truth(mask.shape, detector.runtime.max_pixels)
    has_pixel_truth = not sample.defect or sample.is_outlined
    if not has_pixel_truth:
        (result.boxed if sample.boxes else result.unlabelled).append(name)
    light = _LIGHTING.search(sample.image.stem)
    for tally in (result.overall, *([result.by_lighting[light[1]]] if light else [])):
        tally.outcomes.append(outcome)
        if verdict != "error":
            tally.boxes_hit += [bool(mask[box.window(mask.shape)].any()) for box in sample.boxes]
        if result.has_masks and has_pixel_truth:
            tally.pixels.add(prediction.anomaly_map, mask, truth)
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
    why = encode_jpeg(detector.explain(prediction)) if prediction.reason in SCORE_REASONS else None
    overlay = encode_jpeg(prediction.overlay(EXAMPLE_SIDE))
    examples.append(Example(outcome, encode_jpeg(plain), overlay, why))
    examples[:] = heapq.nsmallest(EXAMPLES, examples, lambda each: sign * each.outcome.score)
