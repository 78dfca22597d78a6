"""Good images as they would look in other light, or lying a little differently."""

import cv2
import numpy as np

from superad.support.arrays import Doubles, Floats, Pixels, Shape
from superad.support.records import NotNegative, Parameters, Positive, Share

# Multiples of these numbers spread evenly between 0 and 1, and independently of each other.
_EVEN_STEPS = np.array([0.618, 0.4142, 0.7321])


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


class PlayRecipe(Parameters, frozen=True):
    """Ordinary play, which is accepted even if the good images show none."""

    images: int
    """How many good images are moved."""
    shift: Share
    degrees: NotNegative
    """A frame moves by up to this share of its sides, and turns by up to this angle."""
    slip: NotNegative
    """The close-up of a moved part is also off by up to this many patches."""
    room: Positive
    highest_floor: NotNegative
    """Some parts are so alike that their own scores say nothing about play. If their
    threshold is below `highest_floor`, it may rise up to that, until all but one of the moved
    images pass with this factor of `room`."""


def play_matters_at(false_reject_rate: float) -> bool:
    """Whoever accepts more false rejects than play would cause wants the lower threshold."""
    return false_reject_rate <= 0.1 + 1e-9


def in_other_light(recipe: LightingRecipe, image: Pixels, light: int) -> Pixels:
    """Lights are numbered so that any run of them spreads evenly over the exposures."""
    random, shape = np.random.default_rng(light), (image.shape[0], image.shape[1])
    exposure = recipe.exposure * (2 * (light * _EVEN_STEPS[0] % 1) - 1)
    lit = image * np.exp(exposure + recipe.unevenness * _smooth_noise(random, 3, shape))
    if light % 2:
        glare = recipe.glare * _smooth_noise(random, 4, shape)
        lit += (255 - lit) * np.clip(glare, 0, recipe.most_glare)
    return np.asarray(lit.round().clip(0, 255), np.uint8)


def motion(recipe: PlayRecipe, shape: Shape, number: int) -> Doubles:
    """The (2, 3) matrix of a numbered motion. It may go a fifth beyond ordinary play.

    A strip turns only until its ends have moved by a tenth of its width.
    """
    heading, length, turn = (number + 1) * _EVEN_STEPS % 1
    degrees = min(recipe.degrees, np.degrees(0.2 * min(shape) / max(shape)))
    # Shifts and turns are made in turn and together, so that each is learned to its full extent.
    length, turn = np.sqrt(length) * (number % 4 != 1), (2 * turn - 1) * (number % 4 != 0)
    matrix = cv2.getRotationMatrix2D((shape[1] / 2, shape[0] / 2), 1.2 * degrees * turn, 1)
    direction = np.array([np.cos(2 * np.pi * heading), np.sin(2 * np.pi * heading)])
    matrix[:, 2] += 1.2 * length * direction * recipe.shift * np.array(shape[::-1])
    return np.asarray(matrix, np.float64)


def moved(image: Pixels, matrix: Doubles) -> Pixels:
    """What comes into the picture is a mirror image of what is beside it."""
    size = image.shape[1::-1]
    return np.asarray(
        cv2.warpAffine(image, matrix, size, None, cv2.INTER_CUBIC, cv2.BORDER_REFLECT), np.uint8
    )


def _smooth_noise(random: np.random.Generator, knots: int, shape: Shape) -> Floats:
    noise = random.standard_normal((knots, knots), np.float32)
    smooth = cv2.resize(noise, shape[::-1], interpolation=cv2.INTER_CUBIC)
    return np.asarray(smooth[..., None], np.float32)
