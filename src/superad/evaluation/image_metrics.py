"""Figures on whole images: how scores rank, and how often verdicts are right."""

import math
from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from superad.support.arrays import Doubles

_Z_95 = 1.959964


class Rate(TypedDict):
    count: int
    total: int
    value: float | None
    low: float | None
    high: float | None


def rate(events: Sequence[bool]) -> Rate:
    """The share of true values, with its 95% Wilson interval."""
    count, total = sum(events), len(events)
    if not total:
        return Rate(count=0, total=0, value=None, low=None, high=None)
    centre = (count + _Z_95**2 / 2) / (total + _Z_95**2)
    half = _Z_95 * math.sqrt(count * (total - count) / total + _Z_95**2 / 4) / (total + _Z_95**2)
    low, high = max(0.0, centre - half), min(1.0, centre + half)
    return Rate(count=count, total=total, value=count / total, low=low, high=high)


def roc_curve(good: Sequence[float], bad: Sequence[float]) -> tuple[Doubles, Doubles]:
    """The shares of good and of defective images at or above each score, from the top down."""
    levels = np.unique([*good, *bad])[::-1]
    false, true = (
        np.append(0, 1 - np.searchsorted(np.sort(scores), levels) / len(scores))
        for scores in (good, bad)
    )
    return false, true


def auroc(good: Sequence[float], bad: Sequence[float]) -> float | None:
    if not (good and bad):
        return None
    false, true = roc_curve(good, bad)
    return float(np.trapezoid(true, false))


def mean_recall(good: Sequence[float], bad: Sequence[float]) -> float | None:
    """Recall averaged over false rejects of 1 to 10%. It needs no threshold of the model's."""
    if not (good and bad):
        return None
    thresholds = np.quantile(good, 1 - np.arange(1, 11) / 100)
    return float(np.mean(np.array(bad)[:, None] > thresholds))


def class_f1(recall: Rate, false_rejects: Rate) -> float | None:
    if not recall["total"]:
        return None
    return 2 * recall["count"] / (recall["count"] + false_rejects["count"] + recall["total"])
