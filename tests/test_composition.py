"""Too many or too few pieces fail, wherever they lie."""

import dataclasses

import cv2
import numpy as np
import pytest
from msgspec.structs import replace
from support import marked

from superad import Detector
from superad.method.terms.composition import Composition


def tray(seed, nuts=3, caps=3):
    """Steel nuts and red caps, each in one of nine places."""
    random = np.random.default_rng(seed)
    scene = np.full((224, 224, 3), 70, np.uint8)
    for number, place in enumerate(random.permutation(9)[: nuts + caps]):
        centre = (np.array(divmod(place, 3)) * 68 + 44 + random.integers(-8, 9, 2)).tolist()
        if number < nuts:
            cv2.circle(scene, centre, 16, (190, 190, 195), 11, cv2.LINE_AA)
        else:
            cv2.circle(scene, centre, 19, (190, 50, 40), -1, cv2.LINE_AA)
    return (scene + random.normal(0, 2, scene.shape)).clip(0, 255).astype(np.uint8)


@pytest.fixture(scope="module")
def counting():
    return Detector.fit([tray(seed) for seed in range(24)], short_side=224)


def test_the_right_pieces_pass_in_any_places(counting):
    assert sum(counting.predict(tray(seed)).passed for seed in range(100, 110)) >= 9


@pytest.mark.parametrize("pieces", [{"nuts": 1, "caps": 5}, {"nuts": 5, "caps": 1}, {"nuts": 1}])
def test_wrong_amounts_of_good_pieces_fail_and_only_by_that_term(counting, pieces):
    others = tuple(term for term in counting.model.terms if not isinstance(term, Composition))
    without = Detector(replace(counting.model, terms=others), counting.engine, counting.runtime)
    trays = [tray(seed, **pieces) for seed in range(200, 205)]
    assert [counting.predict(each).reason for each in trays] == ["defect"] * 5
    assert sum(without.predict(each).passed for each in trays) >= 3


@pytest.mark.parametrize("pieces", [{"nuts": 1, "caps": 5}, {"nuts": 1}])
def test_a_least_area_excuses_a_speck_but_no_wrong_amount(counting, pieces):
    settings = dataclasses.replace(counting.model.settings, min_area=20_000)
    lenient = Detector(
        replace(counting.model, settings=settings), counting.engine, counting.runtime
    )
    trays = [tray(seed, **pieces) for seed in range(200, 205)]
    assert [lenient.predict(each).reason for each in trays] == ["defect"] * 5
    specked = marked(tray(100), 112, 78, 4, (250, 250, 0))
    assert not counting.predict(specked).passed
    assert lenient.predict(specked).passed
