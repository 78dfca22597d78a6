"""Good images as they would look in other light."""

import cv2
import numpy as np

from superad.support.arrays import Floats, Pixels, Shape

# Natural logarithms of gains: the whole frame's lies within the first, and a lamp's unevenness has
# the second as its standard deviation.
EXPOSURE, UNEVENNESS = 0.4, 0.13
# Glare moves pixels towards white: the standard deviation of that share, and its limit.
GLARE, MOST_GLARE = 0.15, 0.4
_GOLDEN = 0.618


def in_other_light(image: Pixels, light: int) -> Pixels:
    """Lights are numbered so that any run of them spreads evenly over the exposures."""
    random, shape = np.random.default_rng(light), (image.shape[0], image.shape[1])
    exposure = EXPOSURE * (2 * (light * _GOLDEN % 1) - 1)
    lit = image * np.exp(exposure + UNEVENNESS * _smooth_noise(random, 3, shape))
    if light % 2:
        lit += (255 - lit) * np.clip(GLARE * _smooth_noise(random, 4, shape), 0, MOST_GLARE)
    return np.asarray(lit.round().clip(0, 255), np.uint8)


def _smooth_noise(random: np.random.Generator, knots: int, shape: Shape) -> Floats:
    noise = random.standard_normal((knots, knots), np.float32)
    smooth = cv2.resize(noise, shape[::-1], interpolation=cv2.INTER_CUBIC)
    return np.asarray(smooth[..., None], np.float32)
