"""Bring the description in an older model file up to the present format.

Formats 1 and 2 did not store their recipe, so the numbers that they were made with stand here.
They must never change, and nothing here may read a preset.
"""

from typing import Any, TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray

from superad.method.kinds import signature_of
from superad.method.terms.known_defects import HighPatches
from superad.method.thresholds import TopTail, threshold_for
from superad.method.variation import play_matters_at
from superad.model.container import checksum
from superad.prediction import NEVER
from superad.support.arrays import Floats
from superad.support.records import Tensors, from_stored

Json: TypeAlias = dict[str, Any]


def upgrade(version: int, description: Json, tensors: Tensors) -> Json:
    """Apply each later step in turn. A step may add to `tensors`."""
    for step in (_from_format_1, _from_format_2, _from_format_3)[version - 1 :]:
        description = step(description, tensors)
    return description


def _from_format_1(model: Json, tensors: Tensors) -> Json:
    """Format 2 added fields. These values turn their steps off. The id depends on their order."""
    if scoring := model["scoring"]:
        scoring["edge_weight"] = 1.0
        if scoring["arrangement"]:
            scoring["arrangement"] |= {"power": 1.0, "damping": None}
    last = {name: model.pop(name) for name in ("lessons", "weights")}
    return model | {"mask_gain": model.get("mask_gain", 1.0)} | last


def _from_format_2(model: Json, tensors: Tensors) -> Json:
    """Format 3 stores the id and the recipe, and lists the terms."""
    identity, scoring = _format_2_id(model, tensors), model.pop("scoring")
    recipe = _format_2_default(scoring) if scoring else _format_2_paper()
    terms = [{"term": "bank", "recipe": recipe["terms"][0], "gain": 1.0}]
    if arrangement := scoring and scoring["arrangement"]:
        recipe["terms"][1]["power"] = arrangement.pop("power")
        # Good lessons were appended to the examples, and get the source -1.
        sources = tensors["sources"] = np.arange(len(tensors[arrangement["examples"]["tensor"]]))
        sources[max(1, len(sources) - sum(x["label"] == "good" for x in model["lessons"])) :] = -1
        added = {"term": "arrangement", "recipe": recipe["terms"][1]}
        terms.append(added | arrangement | {"sources": {"tensor": "sources"}})
    del model["geometry"]["tiled"]
    model["geometry"]["recipe"] = recipe["scale"]
    usual_distance = scoring["usual_distance"] if scoring else 2.0
    model |= {"recipe": recipe, "terms": terms, "usual_distance": usual_distance}
    return {"id": identity, "model": model}


def _from_format_3(stored: Json, tensors: Tensors) -> Json:
    """Format 4 fits in another way. A stored model is never fitted again, so the numbers that only
    a fit reads are dropped, and those that take their place are there to fill the fields."""
    model = stored["model"]
    recipe = model["recipe"]
    recipe["twins"] = {"neighbours": 6, "gap": 0.7, "other_product": 0.3, "without_others": 0.08}
    removed_suspects = recipe["audit"]["removes"] and model["settings"]["audit"]
    recipe["audit"] = {
        "left_out": 0.0,
        "groups": 16,
        "patches": 48,
        "fewest_images": 6,
        "suspect_above": 1.75,
    }
    _drop(recipe["sampling"], "largest_share")
    _drop(recipe["play"], "accepted")
    _drop(recipe["scoring"], "matched_quantile", "guard_share")
    recipe["scoring"] |= {"limit_rate": 0.003, "least_scale": 0.06, "guard_room": 2.0}
    recipe["scoring"]["narrows_rim"] = True
    sharpening = recipe["mask"]["sharpening"]
    recipe["mask"]["cells"] = sharpening.pop("cells") if sharpening else 1
    if recipe["tail"]:
        recipe["tail"]["placed_by"] = "top"
    recipe["mask"]["area_level"] = None
    for locator in filter(None, (recipe["locator"], (model.get("locator") or {}).get("recipe"))):
        locator["marks"] = None
    for each in (*recipe["terms"], *(term["recipe"] for term in model["terms"])):
        _drop(each, "aligned_below")
    _list_odd_images(model["good_set"], removed_suspects)
    _as_one_exemplar(model, tensors)
    _list_edits(model, tensors)
    return stored


def _as_one_exemplar(model: Json, tensors: Tensors) -> None:
    """Format 3 had one regression for all known defects. Later lessons get their own beside it."""
    recipe = model["recipe"]
    kinds = {"context": 0.5, "reach": 1.5, "least_likeness": [0.55, 0.7], "lead": 0.02}
    recipe["kinds"] = recipe["defects"] and kinds
    if recipe["defects"]:
        _drop(recipe["defects"], "most_examples", "kind_share", "kind_above")
        _drop(recipe["defects"], "marked_patches", "unmarked_patches")
        recipe["defects"] |= {"chance": 1.5, "room": 1.05}
        recipe["defects"] |= {"lookalike_below": 0.8, "most_lookalikes": 0.15}
    if (term := model["terms"][-1])["term"] != "known":
        return
    support = np.concatenate([tensors[each["tensor"]] for each in term.pop("support")])
    nothing = _added(tensors, np.zeros(0, np.float32))
    exemplar = {"examples": _added(tensors, support), "weights": term.pop("weights")}
    exemplar |= {"good_weights": nothing, "dead_zone": 0.0, "gain": 1.0, "held_out": nothing}
    _drop(term, "kinds", "kind_of", "kind_bars")
    term |= {"recipe": recipe["defects"], "good": [], "exemplars": [exemplar]}


def _list_edits(model: Json, tensors: Tensors) -> None:
    """Format 3 did not say which thresholds were typed. Every zone keeps its present one, and the
    model's counts as typed unless the good images or a lesson explain it."""
    good, threshold, lessons = model["good_set"], model["threshold"], model.pop("lessons", [])
    _drop(model["recipe"]["lessons"], "defect_margin")
    for zone in (model.get("zones") or {}).get("named", ()):
        zone["threshold"] = threshold / zone["gain"]
    explained = [_calibrated(model, tensors[good["scores"]["tensor"]])]
    if not model["recipe"]["defects"]:  # A defect lowered the threshold.
        explained += [0.95 * x["score"] for x in lessons if x["label"] == "defect"]
    is_typed = bool(threshold) and not np.isclose(explained, threshold, rtol=1e-4, atol=0).any()
    untaught = good.pop("zoned_scores", None) or good.get("unraised_scores") or good["scores"]
    for lesson in lessons:
        lesson["picture"] |= dict.fromkeys(("window", "painted_by"), model.get("window"))
        _as_edit(lesson, 0.85 if model.get("locator") else 0.95, tensors)
    if lessons:
        lessons[0]["before"] = {
            "sources": model["fitted_sources"],
            "examples": [0 for term in model["terms"] if term["term"] != "known"],
            "exemplars": 0,
            "threshold": threshold if is_typed else _calibrated(model, tensors[untaught["tensor"]]),
            "is_typed": is_typed,
            "false_reject_rate": model["settings"]["false_reject_rate"],
            "zones": model.get("zones"),
            "scores": untaught,
        }
    model |= {"edits": lessons, "is_typed": is_typed}


def _calibrated(model: Json, scores: Floats) -> float:
    tail, rate = model["recipe"]["tail"], model["settings"]["false_reject_rate"]
    if not len(scores):
        return 0.0
    factor = model["good_set"].get("raised_for_play", 1.0) if play_matters_at(rate) else 1.0
    return float(factor * threshold_for(msgspec.convert(tail, TopTail | None), scores, rate))


def _as_edit(lesson: Json, sure_share: float, tensors: Tensors) -> None:
    bound = lesson["score"] * sure_share
    if lesson["label"] == "good":
        bound = lesson["score"] / sure_share
    else:
        lesson["high"] = None
        if lesson.get("reason", "defect") not in (None, "defect"):
            bound = NEVER
    lesson |= {"edit": "lesson", "bound": bound, "is_checked": False, "signatures": []}
    if examples := lesson.get("examples"):
        high, kinds = from_stored(HighPatches, examples, tensors), lesson["example_kinds"]
        for kind in dict.fromkeys(kinds):
            vector = signature_of(high, np.array([x == kind for x in kinds]), 0).astype(np.float16)
            lesson["signatures"].append({"kind": kind, "vector": _added(tensors, vector)})
    _drop(lesson, "examples", "example_kinds", "plain_score", "bank_score")


def _added(tensors: Tensors, tensor: NDArray[Any]) -> Json:
    tensors[name := f"added {len(tensors)}"] = tensor
    return {"tensor": name}


def _list_odd_images(good: Json, removed_suspects: bool) -> None:
    """Format 3 kept suspects, variants and shared marks apart. Their reasons now say which."""
    good["oddest"] = [*good.pop("suspects"), *good.pop("shared_marks", ())]
    for image in good["oddest"]:
        is_variant, others = image.pop("is_variant"), image.pop("shared_with", ())
        image["is_suspect"] = True
        image["left_out"] = removed_suspects and not (is_variant or others)
        if is_variant:
            image["reason"] += ", and it differs all over"
        if others:
            image["reason"] += f", which are {', '.join(others)}"
    good["left_out"] = sum(image["left_out"] for image in good["oddest"])
    if count := good.pop("photographed_again", 0):
        note = f"{count} image(s) were scored without another that seems to show the same part."
        good["notes"] = [*good["notes"], note]


def _drop(fields: Json | None, *names: str) -> None:
    if fields:
        for name in names:
            fields.pop(name, None)


def _format_2_id(model: Json, tensors: Tensors) -> str:
    """The id that 0.1.0 gave this model, by which its stations and result folders know it."""
    own = {name: each for name, each in tensors.items() if not name.startswith("model.weights.")}
    return checksum(repr(model | {"weights": None}), own, "")[:16]


# fmt: off
def _format_2_default(scoring: Json) -> Json:
    top = {"top_patches": 3, "top_share": 0.0, "tolerance": None}
    return {
        "backbone": "small", "short_side": None, "references": None,
        **dict.fromkeys(("locator", "whitening", "play", "channels", "groups", "tail", "defects")),
        "quantising": None, "search": {"joint": False, "sketch": 96, "shortlist": 4},
        "encoding": {
            "depths": [0.25, 0.5, 0.75, 1.0],
            "mean": [0.485, 0.456, 0.406], "deviation": [0.229, 0.224, 0.225],
        },
        "scale": {
            "patches": 1444, "scales": [1 / 3, 2.0], "fewest_across": 18, "defect_in_patches": 0.5,
            "tiling": {"most_patches": 2048, "longest_side": 74, "overlap": 8},
            "most_patches": 250_000, "size_slack": 1.15, "most_extra_slack": 1.5,
            "takes_any_size": False, "fewest_patches": 1444, "stride": None,
        },
        "sampling": {
            "entries": 10_000, "relit_entries": 4_000, "pilot_entries": 1024, "pilot_images": 32,
            "largest_share": 3.0, "turned_images": 16, "moved_entries": 0,
        },
        "lighting": {
            "images": 32, "exposure": 0.4, "unevenness": 0.13, "glare": 0.15, "most_glare": 0.4,
        },
        "foreground": {"projection_above": 1.0, "kernel": 3},
        "terms": [
            {"term": "bank", **top, "edge_weight": scoring["edge_weight"], "map_share": 1.0,
             "layer_mean": "arithmetic"},
            {
                "term": "arrangement", **top, "edge_weight": 1.0, "map_share": 0.4,
                "cell_patches": 3.0, "most_cells": 256, "fold": 4, "fewest_examples": 8,
                "most_examples": 96, "aligned_below": 0.04, "ridge": 0.3, "offset": 10.0,
                "power": 0.7, "damping": 8.0, "level_quantile": 0.5, "level_power": 0.0,
            },
        ],
        "scoring": {"matched_quantile": 0.9, "rise_removed": 0.8, "guard_share": 1.0,
                    "guard_levels": [0.0, 1.0]},
        "frames": {
            "rejects": True, "darkest": 0.4, "brightest": 2.5, "softest": 0.4, "white_above": 249.9,
            "most_clipped": 2 / 3, "glaring": 1.45, "more_clipped": 0.1, "detail_boxes": [3, 7],
            "landmark_candidates": 256, "landmarks": 32, "reliable_above": 0.65, "lost_below": 0.55,
            "fewest_lost": 2, "gone_share": 2 / 3,
        },
        "mask": {
            "good_quantile": 0.999, "base_share": 0.85, "highest_share": 0.9,
            "tidying": {"closing": 2, "seed": 1.0},
            "sharpening": {
                "cells": 7, "guide_box": 29, "flat": 1e-4, "guided_share": 0.7, "spot_box": 3,
                "surround_box": 15, "norm_box": 25, "noise": 1e-3, "most_salience": 3.0,
                "salience_gain": 0.1,
            },
            "peaks": {
                "box": 7, "own_quantile": 0.95, "towering": 1.5, "gain": 0.85, "tightest": 0.65,
                "lowest_share": 0.3, "rise_gain": 0.5,
            },
        },
        "twins": {"correlation": 0.96, "longest_burst": 10, "dominance": None},
        "audit": {
            "removes": True, "fewest_images": 6, "spreads": 3.0, "factors": [1.5, 2.5],
            "variant_rise": 3.0, "rounds": 3, "rescored": 24,
        },
        "lessons": {
            "most_entries": 16_384, "target": 0.7, "first_round": 64, "defect_margin": 0.95,
            "most_rejected": 0.25,
        },
    }
# fmt: on


def _format_2_paper() -> Json:
    recipe = _format_2_default({"edge_weight": 1.0})
    recipe |= {"backbone": "large", "short_side": 672, "references": 16, "sampling": None}
    recipe["scale"] |= {"tiling": None, "most_patches": 16_384, "takes_any_size": True}
    recipe["terms"] = [recipe["terms"][0] | {"top_patches": 1, "top_share": 0.01}]
    recipe["lighting"]["images"] = 0
    recipe["scoring"]["rise_removed"] = 0.0
    recipe["frames"]["rejects"] = recipe["audit"]["removes"] = False
    recipe["mask"] |= {"base_share": 1.0, "sharpening": None, "peaks": None, "tidying": None}
    return recipe
