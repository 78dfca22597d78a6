"""Good images as they would look in other light."""

import cv2
import numpy as np

from superad.support.arrays import Floats, Pixels, Shape
from superad.support.records import NotNegative, Parameters, Share

_GOLDEN = 0.618


class LightingRecipe(Parameters, frozen=True):
    images: int
    """How many good images are relit."""
    exposure: NotNegative
    """The natural logarithm of the whole frame's gain lies within plus or minus this."""
    unevenness: NotNegative
    """The standard deviation of that logarithm over the frame, as from a lamp to one side."""
    glare: NotNegative
    """Glare moves pixels some share of the way to white. This is its standard deviation."""
    most_glare: Share


def in_other_light(recipe: LightingRecipe, image: Pixels, light: int) -> Pixels:
    """Lights are numbered so that any run of them spreads evenly over the exposures."""
    random, shape = np.random.default_rng(light), (image.shape[0], image.shape[1])
    exposure = recipe.exposure * (2 * (light * _GOLDEN % 1) - 1)
    lit = image * np.exp(exposure + recipe.unevenness * _smooth_noise(random, 3, shape))
    if light % 2:
        glare = recipe.glare * _smooth_noise(random, 4, shape)
        lit += (255 - lit) * np.clip(glare, 0, recipe.most_glare)
    return np.asarray(lit.round().clip(0, 255), np.uint8)


def _smooth_noise(random: np.random.Generator, knots: int, shape: Shape) -> Floats:
    noise = random.standard_normal((knots, knots), np.float32)
    smooth = cv2.resize(noise, shape[::-1], interpolation=cv2.INTER_CUBIC)
    return np.asarray(smooth[..., None], np.float32)
