"""Frames whose colour channels are swapped or merged, as from OpenCV's BGR order or a mono mode.

DINOv2 hardly sees colour, so such a frame still matches the right good patches. Their colours say
what the frame should look like.
"""

from superad.method import ops
from superad.support.arrays import Mask, Tensor
from superad.support.records import Parameters, Positive, Share

WARNINGS = (
    "The red and blue channels look swapped. Give RGB, not OpenCV's BGR.",
    "The channels look grey, but the good images are in colour.",
)


class ChannelRecipe(Parameters, frozen=True):
    least_colour: Positive
    """The checks apply if the good patches' channels differ by this many grey levels."""
    swapped_below: Share
    """Channels are swapped if swapping them back leaves less than this share of the error."""
    grey_below: Share
    """A frame is grey if it has less than this share of the good patches' colour."""


def channel_faults(
    recipe: ChannelRecipe, colours: Tensor, expected: Tensor, coverage: Tensor, border: Mask
) -> Tensor:
    """For each of the warnings, whether it applies. The colours are (patches, 3)."""
    xp = ops.namespace(colours)

    def size(values: Tensor, weights: Tensor = coverage) -> Tensor:
        return xp.sqrt(xp.sum(values * values * weights) / xp.sum(xp.asarray(weights) + 1e-9))

    (warmth, green), (good_warmth, good_green) = (
        (each[:, 0] - each[:, 2], each[:, 1] - (each[:, 0] + each[:, 2]) / 2)
        for each in (colours, expected)
    )
    as_given, swapped_back = warmth - good_warmth, warmth + good_warmth
    # A part of the opposite colour looks swapped too, but the frame's border then does not.
    on_border = border.astype("float32")
    swapped = (
        (size(good_warmth) > recipe.least_colour)
        & (size(swapped_back) < recipe.swapped_below * size(as_given))
        & (size(swapped_back, on_border) < size(as_given, on_border) + recipe.least_colour)
    )
    colour, good_colour = size(warmth) + size(green), size(good_warmth) + size(good_green)
    grey = (good_colour > recipe.least_colour) & (colour < recipe.grey_below * good_colour)
    return xp.stack([swapped, grey])
