"""Which sizes of image a model can judge: those near the fitted ones, and strips of any length."""

from superad.errors import ImageError
from superad.model.learned import Model
from superad.support.arrays import Shape


def check_size(model: Model, shape: Shape, name: str) -> None:
    """Raise an ImageError if an image of this size cannot be judged."""
    mismatch = size_mismatch(model, shape)
    if mismatch and not model.geometry.recipe.takes_any_size:
        raise ImageError(f"{name} {mismatch}. Fit a model on images of this size.")
    model.geometry.layout(shape, name)  # This refuses an image with too many patches.


def size_mismatch(model: Model, shape: Shape) -> str | None:
    """What was expected, if the model is not meant for this size."""
    mismatch = model.geometry.mismatch(shape)
    if mismatch is None or not model.geometry.is_strip(shape):
        return mismatch
    if cause := _why_length_is_fixed(model):
        return f"{mismatch}, and this model takes no other length because {cause}"
    return None


def _why_length_is_fixed(model: Model) -> str | None:
    """Whatever is stored as shares of the frame would be stretched along with the strip."""
    if model.roi is not None:
        return "it has a region of interest"
    if model.zones:
        return "it has zones"
    return None
