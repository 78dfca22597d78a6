"""A part of the wrong colour fails, and the same scene in other light passes."""

import numpy as np
import pytest
from support import lever

from superad import Detector

WRONG = {"green": (110, 200, 60), "grey": (133, 133, 133), "burnt": (100, 70, 30)}


@pytest.mark.parametrize("name", WRONG)
def test_a_part_of_the_wrong_colour_or_shade_fails_and_the_mask_shows_it(located, name):
    found = located.predict(lever(70, 105, 120, 20, colour=WRONG[name]))
    part = lever(70, 105, 120, 20)[..., 0] > 130
    assert found.reason == "defect"
    assert found.mask[part].mean() > 0.8
    assert found.mask.mean() < 3 * part.mean()


@pytest.mark.parametrize("light", [0.7, 1.25, (1.08, 1, 0.92), np.linspace(0.7, 1.3, 224)[:, None]])
def test_the_whole_scene_in_other_light_passes(located, light):
    assert located.predict((lever(71, 105, 120, 20) * light).clip(0, 255).astype("u1")).passed


def test_a_burnt_part_that_fills_the_frame_fails_too(detector, good):
    burnt = np.where(good[..., :1] > 90, good // 2, good)
    assert detector.predict(burnt).reason == "defect"


@pytest.mark.parametrize("fault", ["swapped", "grey"])
def test_swapped_or_grey_channels_never_pass_and_are_named(located, fault):
    image = lever(72)
    image = image[..., ::-1] if fault == "swapped" else image.mean(axis=2).astype(np.uint8)
    found, lenient = located.predict(image), located.predict(image, threshold=1e6)
    assert (found.verdict, lenient.reason) == ("fail", "channels")
    assert all(fault in each.warnings[0] for each in (found, lenient))
    assert not located.predict(lever(72)).warnings


def test_a_product_that_comes_in_three_colours_fails_once_it_has_faded():
    colours = np.array([(200, 60, 50), (60, 170, 70), (60, 90, 210)])
    poses = np.random.default_rng(0).uniform((100, 100, -30), (124, 124, 30), (24, 3))

    def part(number, kept=1.0):
        colour = colours[number % 3]
        faded = colour.mean() + kept * (colour - colour.mean())
        return lever(number, *poses[number], colour=faded.round().astype(int).tolist())

    fitted = Detector.fit([part(number) for number in range(18)], short_side=224)
    assert all(fitted.predict(part(number)).passed for number in range(18, 24))
    assert all(fitted.predict(part(number, 0.15)).reason == "defect" for number in range(18, 24))
