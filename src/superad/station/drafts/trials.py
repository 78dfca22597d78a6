"""What a checked draft would do at a threshold. Nothing is inspected again for this."""

from typing import TypeVar

from superad.detector import Detector
from superad.evaluation.image_metrics import rate
from superad.evaluation.thresholds import check_promise
from superad.station.drafts.schemas import Check, Image, Share, Trial
from superad.station.schemas import Outcome

Judged = TypeVar("Judged", bound=Outcome)


def trial(detector: Detector, check: Check, images: list[Image], threshold: float) -> Trial:
    def at_the_threshold(outcome: Judged) -> Judged:
        if threshold == detector.threshold or outcome.error:
            return outcome
        if not outcome.fails_at(threshold):
            return outcome.model_copy(update={"verdict": "pass", "reason": None})
        return outcome.model_copy(update={"verdict": "fail", "reason": outcome.reason or "defect"})

    tested, uses = [*map(at_the_threshold, check.images)], {each.id: each.use for each in images}
    # An image that cannot be inspected says nothing about the model, for better or worse.
    rejected, caught = (
        rate([t.verdict == "fail" for t in tested if uses[t.image] == use and not t.error])
        for use in ("test_good", "test_defect")
    )
    recent = (r.model_copy(update={"after": at_the_threshold(r.after)}) for r in check.recent)
    changed = [each for each in recent if each.before.verdict != each.after.verdict]
    promise = check_promise(detector.model, threshold, rejected)
    return Trial(
        threshold=threshold,
        images=tested,
        good_rejected=Share(**rejected),
        defects_caught=Share(**caught),
        expected_rejects=promise["expected"],
        promise=promise["finding"],
        known_defects_passed=detector.defects_at_risk(threshold),
        replayed=len(check.recent),
        changed=sorted(changed, key=lambda each: each.after.verdict != "pass"),
    )
