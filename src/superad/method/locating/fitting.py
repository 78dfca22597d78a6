"""Learn from the good images' silhouettes how the part turns, and how much room it needs."""

import dataclasses
import math
from collections.abc import Sequence
from typing import TypeAlias

import cv2
import numpy as np
from msgspec.structs import replace

from superad.method.layout import Layout
from superad.method.locating.locator import (
    CIRCLE,
    Locator,
    LocatorRecipe,
    harmonics,
    main_mass,
    turned,
)
from superad.method.locating.placement import Placement
from superad.method.locating.silhouettes import (
    NoSinglePart,
    Overview,
    PartFillsFrame,
    fit_probe,
    flat,
    largest_piece,
)
from superad.method.locating.template import GoodPart, fit_template
from superad.support.arrays import Floats, Pixels

Labelled: TypeAlias = tuple[Overview, Floats]
"""With each patch's share of part."""
Found: TypeAlias = tuple[Floats, Layout, Pixels]
"""An overview's silhouette, layout and picture."""

FILLS_FRAME = "The part fills the frame"
# Silhouettes are outlined on a grid this many times as fine as the overview's.
_ZOOM = 4
# Fewer images of a plain part could be aligned by chance.
_FEWEST_FOR_MARKS = 5
# A pose is clearly worse if it trails by four deviations, kept within these shares of the match.
_CLEAR_LEAD = (0.04, 0.25)


def fit_locator(
    recipe: LocatorRecipe, labelled: Sequence[Labelled], layouts: Sequence[Layout], scale: float
) -> Locator:
    """The first overviews, one for each layout, are as photographed. Raises NoSinglePart.

    What takes close-ups to learn is left at values that do nothing.
    """
    probed = _probed(recipe, labelled, scale)
    silhouettes = [
        probed.silhouette(x.features.reshape(len(x.features), x.inspected.size, -1))
        * x.inspected.ravel()
        for x, _ in labelled[: len(layouts)]
    ]
    pictures = [each.picture for each, _ in labelled]
    found = [x for x in zip(silhouettes, layouts, pictures, strict=False) if x[0].max() > 0.75]
    if len(found) < len(layouts) / 2:
        raise NoSinglePart("The part is not found in most good images")
    covered = [_covered_points(silhouette, layout) for silhouette, layout, _ in found]
    reach = _generous([np.linalg.norm(each - each.mean(axis=0), axis=1).max() for each in covered])
    spreads, marks = [], []
    for silhouette, layout, picture in found:
        centre, mass = main_mass(silhouette, layout, reach)
        spreads.append(harmonics(mass, layout.centres() - centre, recipe.harmonics))
        if recipe.marks:
            marks.append(recipe.marks.describe(picture, layout, centre, reach))
    shape, angles, symmetries = _turning(recipe, np.stack(spreads))
    locator = replace(probed, reach=reach, shape=shape)
    if np.linalg.norm(shape) >= recipe.round_below:
        locator = replace(locator, angles=angles, symmetries=symmetries)
        locator = _upright(locator, [locator.place(*each) for each in found], covered)
    elif recipe.marks and len(marks) >= _FEWEST_FOR_MARKS:
        pattern, angles, symmetries = _turning(recipe, np.stack(marks))
        if np.linalg.norm(pattern) >= recipe.marks.agreement:
            locator = replace(locator, marks=pattern, angles=angles, symmetries=symmetries)

    if recipe.template:
        box = _boxed(locator, found, covered).box
        good = [GoodPart(locator.place(*each), *each) for each in found]
        template = fit_template(recipe.template, good, box, can_turn=len(locator.angles) > 1)
        locator = replace(locator, template=template)
    return _boxed(locator, found, covered)


def _boxed(locator: Locator, found: list[Found], covered: list[Floats]) -> Locator:
    """With the box that holds the good parts, and their usual area."""
    recipe, layouts = locator.recipe, [layout for _, layout, _ in found]
    placements = [locator.place(*each) for each in found]
    own = [each.to_part(points) for each, points in zip(placements, covered, strict=True)]
    extents = _extents(recipe, own, placements, layouts)
    left, top, right, bottom = (math.ceil(_generous(each)) for each in extents.T)
    usual = np.median((extents[:, :2] + extents[:, 2:]).prod(axis=1)) / recipe.most_frame_share
    if max(usual, (left + right) * (top + bottom)) > math.prod(layouts[0].image):
        raise PartFillsFrame(FILLS_FRAME)
    usual_area = float(np.median([each.area for each in placements]))
    return replace(locator, box=(-left, -top, right, bottom), usual_area=usual_area)


def _probed(recipe: LocatorRecipe, labelled: Sequence[Labelled], scale: float) -> Locator:
    """A locator that has only its probe."""
    patches = np.concatenate([flat(each.features)[each.inspected.ravel()] for each, _ in labelled])
    shares = np.concatenate([own[each.inspected] for each, own in labelled])
    (weights, bias), layers = fit_probe(recipe, patches, shares), len(labelled[0][0].features)
    return Locator(
        recipe,
        scale,
        probe=weights.reshape(layers, -1) / np.float32(layers**0.5),
        bias=bias,
        reach=1.0,
        shape=np.zeros(2 * recipe.harmonics, np.float32),
        angles=np.zeros(1, np.float32),
        usual_area=1.0,
        box=(0, 0, 1, 1),
        usual_silhouette=np.ones((1, 1), np.float32),
        most_outside=1.0,
    )


def _generous(values: Sequence[float] | Floats) -> float:
    """The highest value, unless that is far above the others, as from an odd good image."""
    low, high = np.quantile(values, (0.25, 0.75))
    return float(min(np.max(values), high + 3 * (high - low)))


def _covered_points(silhouette: Floats, overview: Layout) -> Floats:
    """(points, 2) places in the image that the silhouette's largest piece covers."""
    fine = dataclasses.replace(overview, grid=(overview.grid[0] * _ZOOM, overview.grid[1] * _ZOOM))
    enlarged = cv2.resize(silhouette.reshape(overview.grid), fine.grid[::-1])
    return fine.centres()[largest_piece(enlarged > 0.5).ravel()]


def _turning(recipe: LocatorRecipe, spreads: Floats) -> tuple[Floats, Floats, tuple[float, ...]]:
    """The mean of the images' terms once they are aligned, the angles that the images show, and
    the part's symmetries."""
    rows = spreads.reshape(len(spreads), -1)
    shape = spreads[np.abs(rows - np.median(rows, axis=0)).sum(axis=1).argmin()]
    favour = 1 + recipe.prefer_usual * np.cos(CIRCLE)
    for _ in range(4):
        seen = CIRCLE[(rows @ turned(shape, CIRCLE) * favour).argmax(axis=1)]
        aligned = [turned(s, -angle[None])[:, 0] for s, angle in zip(spreads, seen, strict=True)]
        shape = np.mean(aligned, axis=0).reshape(shape.shape)
    limit = math.ceil(np.degrees(np.abs(seen).max()) + recipe.spare_degrees)
    limit = 180 if limit > 45 else limit  # A part that turns this far is not held by anything.
    is_held = limit <= 2 * recipe.spare_degrees  # A fixture leaves a part only one pose.
    symmetries = () if is_held else _symmetries(shape, np.stack(aligned))
    return shape, np.radians(np.arange(-limit, limit + 1), dtype=np.float32), symmetries


def _symmetries(shape: Floats, aligned: Floats) -> tuple[float, ...]:
    """The other poses that match nearly as well, by a lead that is small or varies much."""
    matches = aligned @ turned(shape, CIRCLE) / (np.square(shape).sum() + 1e-9)
    leads = matches[:, CIRCLE == 0] - matches
    lead = leads.mean(axis=0)
    is_pose = (lead <= np.roll(lead, 1)) & (lead <= np.roll(lead, -1)) & (np.abs(CIRCLE) > 0.1)
    return tuple(CIRCLE[is_pose & (lead < np.clip(4 * leads.std(axis=0), *_CLEAR_LEAD))].tolist())


def _upright(locator: Locator, placements: list[Placement], covered: list[Floats]) -> Locator:
    """Turn the common pose to where the close-up is smallest."""
    own = [each.to_part(points) for each, points in zip(placements, covered, strict=True)]
    tilts = np.radians(np.arange(-45, 45), dtype=np.float32)
    rows, columns = (
        np.stack([np.cos(tilts), np.sin(tilts)]),
        np.stack([-np.sin(tilts), np.cos(tilts)]),
    )
    areas = np.mean([np.ptp(x @ rows, axis=0) * np.ptp(x @ columns, axis=0) for x in own], axis=0)
    tilt = tilts[[(areas * (1 + 0.1 * np.abs(np.sin(2 * tilts)))).argmin()]]
    return replace(locator, shape=turned(locator.shape, -tilt)[:, 0], angles=locator.angles + tilt)


def _extents(
    recipe: LocatorRecipe, own: list[Floats], placements: list[Placement], layouts: list[Layout]
) -> Floats:
    """(images, 4): how far each part reaches from its centre to the left, top, right and bottom.

    The border was taken for background, so a part near it may reach further than it seems.
    """
    extents = []
    for points, placement, layout in zip(own, placements, layouts, strict=True):
        places = placement.to_image(points)
        room = np.minimum(places, layout.image[::-1] - places).min(axis=1, keepdims=True)
        margin = layout.cell * (recipe.margin / len(own) + (1.5 - room / layout.cell).clip(0, 0.5))
        extents.append([*(margin - points).max(axis=0), *(margin + points).max(axis=0)])
    return np.array(extents, np.float32)
