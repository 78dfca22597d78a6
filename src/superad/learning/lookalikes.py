"""Good images that hold a defect like a taught one: name them, and set their entries aside."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from superad.errors import LessonError
from superad.method.bank import Bank
from superad.method.terms.interface import Evidence
from superad.model.learned import Lesson, Model

# An image that supplies this share of a defect's nearest entries shows the same part, undamaged.
_SAME_PART = 0.3


def lookalikes_of(model: Model, defect: Evidence) -> tuple[str, ...]:
    """The good images whose highest patches are clearly nearer to this defect than to the bank."""
    recipe, good = model.recipe.defects, model.good_set
    if recipe is None or not good.names:
        return ()
    folded = recipe.folded_units(defect.fetch_queries())
    shares = np.bincount(defect.bank.source[defect.entries].ravel()) / defect.entries.size
    same_part = {model.sources[source].name for source in np.flatnonzero(shares > _SAME_PART)}
    found = []
    for name, high in zip(good.names, good.high, strict=False):
        gaps = model.recipe.bank_term.over_layers(recipe.gaps(high, recipe.top_patches, folded))
        if np.mean(gaps / (high.values[: len(gaps)] + 1e-9)) < recipe.lookalike_below:
            found.append(name)
    return tuple(name for name in found if name not in same_part)


def without_lookalikes(model: Model, lessons: Sequence[Lesson]) -> Model:
    """With the entries of these lessons' lookalikes set aside, and all others in the bank."""
    good, names = model.good_set, {name for lesson in lessons for name in lesson.lookalikes}
    names -= {lesson.picture.name for lesson in lessons if lesson.label == "good"}
    lookalikes = tuple(name for name in good.names if name in names)
    if lookalikes == good.lookalikes:
        return model
    names.update(*(group for group in good.twins if names.intersection(group)))
    fitted = model.sources[: model.fitted_sources]
    sources = [number for number, picture in enumerate(fitted) if picture.name in names]
    whole = Bank.joined([model.bank, model.set_aside]) if model.set_aside else model.bank
    is_aside = np.isin(whole.source, sources)
    if is_aside.all():
        raise LessonError("Every good image in the bank looks like the defects. Fit on others.")
    return replace(
        model,
        bank=whole.only(~is_aside),
        set_aside=whole.only(is_aside) if is_aside.any() else None,
        good_set=replace(good, lookalikes=lookalikes),
    )
