"""Parts so alike that their own scores say nothing about play still fail when they should."""

import cv2
import numpy as np
import pytest
from support import marked

from superad import Detector
from superad.reports.summary import promise


def connector(seed, missing=None, degrees=0):
    """A row of pins on a black body, in a fixture."""
    image = np.full((112, 336, 3), 200, np.uint8)
    cv2.rectangle(image, (10, 26), (326, 86), (40, 40, 40), -1)
    for pin in set(range(10)) - {missing}:
        cv2.circle(image, (33 + 30 * pin, 56), 8, (210, 180, 90), -1, cv2.LINE_AA)
    turn = cv2.getRotationMatrix2D((168, 56), degrees, 1)
    image = cv2.warpAffine(image, turn, (336, 112), borderMode=cv2.BORDER_REPLICATE)
    noise = np.random.default_rng(seed).normal(0, 2, image.shape)
    return (image + noise).clip(0, 255).astype(np.uint8)


@pytest.fixture(scope="module")
def fixed():
    return Detector.fit([connector(seed) for seed in range(16)], short_side=112)


def test_one_missing_pin_fails(fixed):
    assert fixed.model.good_set.raised_for_play > 1
    assert all(fixed.predict(connector(seed)).passed for seed in range(20, 24))
    assert [fixed.predict(connector(30, pin)).reason for pin in (1, 4, 8)] == ["defect"] * 3


def test_a_zone_over_everything_changes_nothing(fixed):
    shape = {"label": "all", "shape_type": "rectangle", "points": [[0, 0], [336, 112]]}
    zoned = fixed.with_zones({"shapes": [shape]}, connector(20))
    found = zoned.predict(marked(connector(21), 168, 36, 5))
    assert found.zones["all"].threshold == pytest.approx(fixed.threshold, rel=0.1)
    assert found.reason == "defect"


def test_a_higher_rate_rejects_about_that_share(fixed):
    lenient = fixed.with_false_reject_rate(0.15)
    assert lenient.threshold < fixed.threshold
    assert ["was raised" in promise(each.model) for each in (fixed, lenient)] == [True, False]
    assert sum(lenient.predict(connector(seed)).passed for seed in range(20, 30)) >= 6


def test_one_stray_image_does_not_make_the_others_one_part():
    images = [*map(connector, range(14)), connector(14, degrees=10)]
    good = Detector.fit(images, short_side=112).model.good_set
    assert good.distinct > 10
    assert [each.name for each in good.suspects] == ["image 14"]
