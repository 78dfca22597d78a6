"""The terms for a wrong colour or shade, which DINOv2 was trained to ignore.

Each patch's mean colour is compared with that of the good patches that it matched. The frame's
border says how the light has changed, so a scene in other light passes and a burnt part does not.
"""

from typing import Literal

import numpy as np

from superad.method import ops
from superad.method.terms.interface import Evidence, GoodFeatures, Term, TermRecipe
from superad.support.arrays import Tensor
from superad.support.records import Count, NotNegative, Positive, Share

_PURPOSES = {
    "stain": "an area of the wrong colour",
    "hue": "a part of the wrong colour",
    "shade": "a part that is darker or lighter than its background allows",
}


class ColourRecipe(TermRecipe, frozen=True, tag="colour"):
    aspect: Literal["stain", "hue", "shade"]
    """The first two measure the same, and differ in how many patches must show it."""
    box: Count
    """Differences are averaged over a square this many patches wide, which cancels mismatches."""
    dark_level: Positive
    """This grey level is added before the logarithm, so that noise in the dark counts little."""
    most_cast: NotNegative
    """Light may tint the whole frame until a channel's logarithm has changed by this much."""
    most_glare: Share
    """A patch that is too light may have lost its colour to glare, up to this share of white."""
    border_quantile: Share
    """Glare on a dark border looks like far more light, so a low quantile of its gains counts."""
    lighter_share: Share
    """Glare makes things lighter, so that counts only this share of being darker."""

    def fit(self, good: GoodFeatures) -> "Colour":
        return Colour(self, 1.0)


class Colour(Term, frozen=True, tag="colour"):
    recipe: ColourRecipe

    @property
    def name(self) -> str:
        return self.recipe.aspect

    @property
    def purpose(self) -> str:
        return _PURPOSES[self.recipe.aspect]

    def anomaly_map(self, evidence: Evidence) -> Tensor:
        own = self.recipe
        numbers = (own.box, own.dark_level, own.most_cast, own.most_glare, own.border_quantile)
        return evidence.once((own.aspect == "shade", own.lighter_share, *numbers), self._map)

    def _map(self, evidence: Evidence) -> Tensor:
        recipe, framing, xp = self.recipe, evidence.framing, ops.namespace(evidence.colours)
        light = evidence.once(
            (recipe.dark_level, recipe.most_cast, recipe.border_quantile), self._light
        )
        dark = recipe.dark_level * xp.mean(light)
        expected = xp.minimum(evidence.good_colours * light, 255.0)

        def changes(good: Tensor) -> Tensor:
            return xp.log((evidence.colours + dark) / (good + dark))

        # The background must not dilute the change on a thin part.
        part = np.maximum(framing.usual_part(), 0.1)
        weights, spread = (
            framing.main_grid(evidence.coverage) * part,
            np.sqrt(part) / ops.box_mean(part, recipe.box),
        )

        def smooth(values: Tensor) -> Tensor:
            return ops.box_mean(framing.main_grid(values) * weights, recipe.box) * spread

        if recipe.aspect == "shade":
            shade = smooth(ops.middle(xp.mean(changes(expected), axis=2)))
            return framing.padded(xp.maximum(-shade, recipe.lighter_share * shade))
        # A patch that is too light may be under a nearer lamp or under glare, whichever fits best.
        grey = xp.mean(expected, axis=2, keepdims=True)
        lighter = xp.mean(evidence.colours, axis=1, keepdims=True) - grey
        lamp = xp.minimum(expected * xp.clip(1 + lighter / (grey + 1), 0.5, 2.0), 255.0)
        glare = expected + xp.clip(lighter / (256 - grey), 0.0, recipe.most_glare) * (
            255 - expected
        )
        one, other = (x - xp.mean(x, axis=2, keepdims=True) for x in map(changes, (lamp, glare)))
        is_lamp = xp.sum(one * one - other * other, axis=2, keepdims=True) < 0
        hues = ops.middle(xp.where(is_lamp, one, other))
        return framing.padded(xp.sqrt(sum(xp.square(smooth(hues[:, each])) for each in range(3))))

    def _light(self, evidence: Evidence) -> Tensor:
        """How many times brighter each channel of the frame's border is than in good images."""
        xp, most = ops.namespace(evidence.colours), self.recipe.most_cast
        border = xp.asarray(np.flatnonzero(evidence.framing.border))
        seen, expected = (
            xp.take(each, border, axis=0) for each in (evidence.colours, evidence.expected_colours)
        )
        gains = (xp.mean(seen, axis=1) + 1) / (xp.mean(expected, axis=1) + 1)
        gain = ops.quantile(gains, self.recipe.border_quantile)
        dark = self.recipe.dark_level * gain
        changes = xp.log((seen + dark) / (expected * gain + dark))
        cast = ops.middle(changes - xp.mean(changes, axis=1, keepdims=True))
        return gain * xp.exp(xp.clip(cast, -most, most))
