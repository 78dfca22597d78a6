"""What each threshold would reject and catch, and whether the one in use keeps its promise."""

from collections import defaultdict
from collections.abc import Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import TypedDict

from superad.evaluation.evaluate import Evaluation, Outcome
from superad.evaluation.image_metrics import Rate, rate
from superad.evaluation.tables import Table
from superad.inspection.promise import Promise
from superad.method.thresholds import promised_rate
from superad.model.learned import Model
from superad.prediction import NEVER

_HELD_OUT = "Fit's good images rejected"
RATES = (0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2)
# Suggested thresholds are rounded as they are shown, so that typing one in gives its row.
_UP, _DOWN = (Context(4, rounding) for rounding in (ROUND_CEILING, ROUND_FLOOR))


class Row(TypedDict):
    threshold: float
    in_use: bool
    held_out_rejected: Rate
    """Of the good images of the fit, each scored without itself."""
    false_reject_rate: Rate
    recall: Rate
    notes: list[str]


def threshold_rows(model: Model, evaluation: Evaluation | None, stored: float | None) -> list[Row]:
    """From the lowest to the highest. `stored` is the file's threshold, if another is tried."""
    outcomes = evaluation.overall.outcomes if evaluation else []
    in_use = evaluation.threshold if evaluation else model.threshold
    rows, promise = [], Promise(model)
    for threshold, notes in sorted(_candidates(model, outcomes, in_use, stored).items()):
        fails: dict[bool, list[bool]] = {False: [], True: []}
        for each in outcomes:
            is_failed = (
                each.verdict == "fail" if threshold == in_use else threshold < each.passes_from
            )
            fails[bool(each.defect)].append(is_failed)
        rows.append(
            Row(
                threshold=threshold,
                in_use=threshold == in_use,
                held_out_rejected=rate((promise.scores(threshold) > threshold).tolist()),
                false_reject_rate=rate(fails[False]),
                recall=rate(fails[True]),
                notes=notes,
            )
        )
    return rows


def threshold_table(model: Model, rows: Sequence[Row]) -> Table:
    columns = {
        _HELD_OUT: [row["held_out_rejected"] for row in rows],
        "Good parts rejected": [row["false_reject_rate"] for row in rows],
        "Defects caught": [row["recall"] for row in rows],
    }
    shown = {name: each for name, each in columns.items() if each and each[0]["total"]}
    cells = [
        [f"{row['threshold']:.4g}", *map(counted, rates), "; ".join(row["notes"])]
        for row, *rates in zip(rows, *shown.values(), strict=True)
    ]
    notes = ["Each of the fit's good images was scored without itself."] * (_HELD_OUT in shown)
    if shown.keys() - {_HELD_OUT}:
        notes.append("A threshold that is chosen on these test images must be proved on others.")
    if model.has_min_area and _HELD_OUT in shown:
        notes.append("A least area may excuse some of the fit's images that are counted here.")
    return Table("Thresholds", ["Threshold", *shown, "Note"], cells, " ".join(notes))


def counted(share: Rate) -> str:
    return f"{share['count']} of {share['total']} ({share['value'] or 0:.1%})"


class Finding(TypedDict):
    expected: float | None
    contradicted: bool
    finding: str


def check_promise(model: Model, threshold: float | None, measured: Rate) -> Finding:
    """The promise is contradicted if it lies below the measured rate's 95% interval."""
    scores = model.good_set.scores
    if threshold is None or not len(scores):
        finding = "The model makes no promise about false rejects."
        return Finding(expected=None, contradicted=False, finding=finding)
    expected = Promise(model).rejects(threshold)
    promised = f"the {100 * expected:.3g}% that the fit's good images promise at this threshold"
    found = f"{counted(measured)} good parts were rejected"
    contradicted = (measured["low"] or 0) > expected
    if not measured["total"]:
        finding = f"No good part was tested, so nothing here checks {promised}."
    elif contradicted:
        finding = (
            f"The measured false rejects contradict the promise: {found}, which is more than "
            f"chance explains beside {promised}. These parts or their light differ from the fit's, "
            "or some are not good. Look at the false alarms, then teach them or fit again."
        )
    elif (measured["value"] or 0) > expected:
        finding = f"{found}. That is above {promised}, but chance can explain it with so few."
    else:
        finding = f"{found}, which is no more than {promised}."
    return Finding(expected=expected, contradicted=contradicted, finding=finding)


def _highest_allowed(model: Model) -> float | None:
    """The highest threshold that keeps the margin below every known defect."""
    lowest = min((x.bound for x in model.lessons if x.label == "defect"), default=NEVER)
    return _rounded_down(lowest) if lowest < NEVER else None


def _rounded_down(value: float) -> float:
    return float(_DOWN.create_decimal(value))


def _candidates(
    model: Model, outcomes: Sequence[Outcome], in_use: float | None, stored: float | None
) -> dict[float, list[str]]:
    notes: dict[float, list[str]] = defaultdict(list)
    if stored:
        notes[stored].append("the model's")
    if in_use and in_use != stored:
        notes[in_use].append("chosen")
    count, asked = len(model.good_set.scores), model.settings.false_reject_rate
    for each in sorted({*RATES, asked}) if count else []:
        if promised_rate(count, each) == each:  # Few images cannot promise a low rate.
            value = model.calibrated_threshold(each)
            value = value if value in notes else float(_UP.create_decimal(value))
            notes[value].append(f"false-reject rate {each:g}")
    scored = [each for each in outcomes if each.passes_from < NEVER]
    if good := [each.passes_from for each in scored if not each.defect]:
        notes[float(_UP.create_decimal(max(good)))].append("above every good part's score")
    if bad := [each.passes_from for each in scored if each.defect]:
        below = _rounded_down((1 - model.engine_margin) * min(bad))
        notes[below].append("below every defect's score")
    if limit := _highest_allowed(model):
        if stored and _rounded_down(stored) == limit:  # A lesson has put it there.
            limit = stored
        notes[limit].append("the highest that the known defects allow")
        for value in notes:
            notes[value] += ["too high for a known defect"] * (value > limit)
    return {value: each for value, each in notes.items() if value > 0}
