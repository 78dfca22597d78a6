"""The metrics against scikit-learn, and against cases worked by hand."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from superad.evaluation.image_metrics import auroc, class_f1, rate
from superad.evaluation.pixel_metrics import PixelCounts

scores = st.lists(st.integers(0, 12).map(float), min_size=1, max_size=30)


@given(scores, scores)
def test_image_auroc_is_scikit_learns_even_with_ties(good, bad):
    expected = metrics.roc_auc_score([0] * len(good) + [1] * len(bad), good + bad)
    assert auroc(good, bad) == pytest.approx(expected)


@settings(max_examples=20)
@given(st.integers(0, 10**6), st.sampled_from([1e-3, 1, 500]))
def test_pooled_pixel_figures_are_scikit_learns(seed, unit):
    random = np.random.default_rng(seed)
    truth = random.random((3, 40, 50)) < 0.1
    maps = (unit * (random.random(truth.shape) + truth * random.random())).astype(np.float32)
    masks = maps > 0.9 * unit
    counts = PixelCounts()
    for each in zip(maps, masks, truth, strict=True):
        counts.add(*each)
    figures, truth, maps = counts.figures(), truth.ravel(), maps.ravel()
    precision, recall, _ = metrics.precision_recall_curve(truth, maps)
    best = (2 * precision * recall / (precision + recall + 1e-12)).max()
    assert figures["seg_f1"] == pytest.approx(metrics.f1_score(truth, masks.ravel()))
    assert figures["best_f1"] == pytest.approx(best, abs=3e-3)
    expected = metrics.roc_auc_score(truth, maps, max_fpr=0.05)
    assert figures["pixel_auroc_005"] == pytest.approx(expected, abs=1e-3)


def test_au_pro_weighs_a_small_region_like_a_large_one():
    truth = np.zeros((100, 100), bool)
    truth[:40, :40] = truth[90, 90] = truth[91, 91] = True  # The diagonal pair is one region.
    anomaly_map = np.full(truth.shape, 0.5, np.float32)
    anomaly_map[:40, :40], anomaly_map[90, 90], anomaly_map[91, 91] = 1, 1, 0.1
    counts = PixelCounts()
    counts.add(anomaly_map, anomaly_map > 0.7, truth)
    assert counts.figures()["au_pro_005"] == pytest.approx((1 + 0.5) / 2)


def test_rates_have_wilson_intervals():
    assert rate([False] * 20)["high"] == pytest.approx(0.1611, abs=1e-4)
    eight = rate([True] * 8 + [False] * 2)
    assert (eight["low"], eight["high"]) == pytest.approx((0.4902, 0.9433), abs=1e-4)
    expected = metrics.f1_score([1] * 10 + [0] * 3, [1] * 8 + [0, 0, 1, 0, 0])
    assert class_f1(eight, rate([True, False, False])) == pytest.approx(expected)
