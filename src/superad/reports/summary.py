"""A model in plain words."""

import math

from superad.inspection.measure import camera_of
from superad.inspection.promise import Promise
from superad.method.thresholds import promised_rate
from superad.method.variation import play_matters_at
from superad.model.edits import AnyEdit, Lesson
from superad.model.learned import Model

NAMES_SHOWN = 10


def describe(model: Model) -> list[str]:
    geometry, settings = model.geometry, model.settings
    smallest = f"{geometry.smallest_defect:.0f} px"
    if settings.mm_per_pixel:
        smallest += f" ({geometry.smallest_defect * settings.mm_per_pixel:.3g} mm)"
    lines = [
        f"The {settings.recipe} recipe with {model.backbone.name}"
        f"{' (embedded)' if model.weights else ''}{' in 8 bits' if model.quantisation else ''}, "
        f"fitted on {model.good_set.count} good images "
        f"of {geometry.describe()}. The bank holds {len(model.bank)} patches.",
        _looks(model),
        f"That should show defects from {smallest} across. --smallest-defect changes it.",
        f"Scoring terms: {'; '.join(f'{each.name} ({each.purpose})' for each in model.terms)}.",
    ]
    if pace := model.pace:
        finer = "a finer one would add nothing" if pace.is_finest else "more time buys a finer one"
        lines.append(
            f"A verdict took {pace.milliseconds:.0f} of the {settings.cycle_time:g} ms allowed "
            f"({pace.engine}). The scale is {pace.zoom:.2f} times the usual, and {finer}."
        )
    if geometry.length_axis is not None:
        lines.append(
            "The images were taken for strips of endless material, so neither their length nor "
            "missing pieces are checked."
        )
    if model.depth:
        lines.append(f"In 16-bit files, white is {model.depth.white_level}.")
    if model.window:
        lines.append(model.window.describe())
    if model.roi is not None:
        lines.append(f"The region of interest is {model.roi.mean():.0%} of the frame.")
    return [
        *lines,
        *zone_lines(model),
        *audit_lines(model),
        promise(model),
        *map(describe_lesson, model.lessons),
        *left_out_lines(model),
    ]


def _looks(model: Model) -> str:
    """Whether the part is found first, and at which size it is examined."""
    locator = model.locator
    height, width = camera_of(model).usual_framing().main.working
    if locator is None:
        why = f"{model.not_located}, so the" if model.not_located else "The"
        return f"{why} whole frame is examined, at about {width}x{height}."
    turning = "It is round, so it is not turned"
    if (limit := len(locator.angles) // 2) > 0:
        turning = "It may lie at any angle" if limit == 180 else f"It may turn by {limit}°"
        if locator.marks is not None:
            turning += ", which its marks show"
    return (
        f"The part is found first, and its {locator.box_shape[1]}x{locator.box_shape[0]} px are "
        f"examined at {width}x{height}. {turning}. The rest of the frame gets a coarse look, and "
        "--locate off examines all of it evenly."
    )


def zone_lines(model: Model) -> list[str]:
    if (zones := model.zones) is None or model.threshold is None:
        return []
    lines = [
        f"The zone {zone.name} has the threshold {zone.under(model.threshold):.4g}"
        + (" of its own" if zone.threshold else "")
        + (f", and ignores regions under {zone.min_area:g}." if zone.min_area else ".")
        for zone in zones.named
    ]
    lines += ["The zone ignore is not inspected."] * bool(zones.ignored)
    if zones.rest_gain != 1:
        lines.append(
            f"The zones share the false rejects with the rest of the part, whose scores therefore "
            f"count {zones.rest_gain:.2f} times."
        )
    return lines


def promise(model: Model) -> str:
    """What the threshold can be trusted to do."""
    good, asked = model.good_set, model.settings.false_reject_rate
    if model.threshold is None:
        return (
            "One distinct good image supports no threshold. Maps work, but a verdict needs "
            "--threshold, or more good images."
        )
    scores, start = good.scores, f"The threshold is {model.threshold:.4g}."
    if not len(scores):
        return start
    promised = Promise(model)
    if model.is_typed or not promised.is_calibrated(model.threshold):
        held_out = promised.scores(model.threshold)
        start += (
            f" It was {'typed' if model.is_typed else 'lowered for a defect'}, and rejects "
            f"{(held_out > model.threshold).sum()} of the {len(held_out)} good images."
        )
    share = _percent(promised.rejects(model.threshold))
    text = f"{start} Expect it to reject about {share} of good parts like these."
    if (added := promised.added(model.threshold)) >= 0.001:
        without = _percent(max(0, promised.rejects(model.threshold) - added))
        causes = {"its zones": model.zones, "the taught defects": model.known_defects}
        text += f" Without {' and '.join(x for x in causes if causes[x])}, it would be {without}."
    if not promised.is_calibrated(model.threshold):
        return text
    if good.raised_for_play > 1.05 and play_matters_at(asked):
        text += f" It was raised {good.raised_for_play:.2g} times, so that ordinary play passes."
    if (least := promised_rate(len(scores), asked)) > asked:
        text += (
            f" {len(scores)} distinct images can promise no less than {100 * least:.2g}%, and "
            f"{100 * asked:g}% takes {math.ceil(1 / asked) - 1}."
        )
    if good.suspects:
        text += " The figure includes parts like the suspects, in case those are good."
    return text


def _percent(share: float) -> str:
    return f"{100 * share:.2g}%" if share < 0.1 else f"{share:.0%}"


def left_out_lines(model: Model) -> list[str]:
    """The edits that are kept and have no effect, with the numbers that remove them."""
    if not model.left_out:
        return []
    numbered = enumerate(model.left_out, len(model.lessons) + 1)
    return [
        f"{len(model.left_out)} change(s) could not be applied, and have no effect. Each fit tries "
        "them again. To clear one: superad lessons MODEL --remove NUMBER -o MODEL",
        *(f"{number}. {describe_edit(each)}" for number, each in numbered),
    ]


def describe_edit(edit: AnyEdit) -> str:
    if isinstance(edit, Lesson) and not edit.left_out:
        return describe_lesson(edit)
    return f"{edit.subject} is left out. {edit.left_out}".replace(f"{edit.subject} was", "It was")


def carried_lines(model: Model, old: Model) -> list[str]:
    """The old and the new values of the thresholds that a refit has carried over."""
    if not (model.threshold and old.threshold):
        return []
    lines = []
    if model.is_typed and old.is_typed and f"{model.threshold:.4g}" != f"{old.threshold:.4g}":
        lines.append(
            f"The typed threshold was {old.threshold:.4g}, and is now {model.threshold:.4g}. "
            "Scores of two fits do not compare, so it was carried over by its strictness."
        )
    elif (
        old.settings_in_force or old.settings.false_reject_rate != model.settings.false_reject_rate
    ):
        lines.append(f"The threshold was {old.threshold:.4g}, and is now {model.threshold:.4g}.")
    before = {x.name: x.under(old.threshold) for x in old.zones.named} if old.zones else {}
    return lines + [
        f"The zone {zone.name} had the threshold {before[zone.name]:.4g}, and now has "
        f"{zone.under(model.threshold):.4g}."
        for zone in (model.zones.named if model.zones else ())
        if zone.name in before
    ]


def audit_lines(model: Model) -> list[str]:
    good = model.good_set
    lines = _some(list(good.notes))
    if good.twins:
        lines.append(
            f"Some images are twins (photographs of one part), and were held out together. "
            f"That leaves {good.distinct} distinct images."
        )
        lines += _some(
            [f"  {', '.join(group[:4])}{', ...' * (len(group) > 4)}" for group in good.twins]
        )
    if groups := model.groups:
        listed = (f"{n} like {name}" for n, name in zip(groups.sizes, groups.examples, strict=True))
        lines.append(
            f"The good images fall into groups that score differently: {'; '.join(listed)}. Each "
            "group's scores are scaled to the one threshold. If they are different products, fit "
            "them apart: this model passes any of them, and cannot tell that the wrong one came."
        )
    advice = {
        True: "look defective, and were kept out of the bank and the threshold. If one is a good "
        "variant, add it with: superad teach MODEL --good IMAGE -o MODEL",
        False: "stand out, but parts like them may pass. If one is not good, take it out and fit "
        "again.",
    }
    for left_out, done in advice.items():
        if suspects := [each for each in good.suspects if each.left_out == left_out]:
            lines.append(f"{len(suspects)} good image(s) (see --audit-page) {done}")
            lines += _some([f"  {s.name}: {s.reason} at {list(s.box)}" for s in suspects])
    return [*lines, *lookalike_lines(model)]


def lookalike_lines(model: Model) -> list[str]:
    cleared = {each.picture.name for each in model.lessons if each.label == "good"}
    if not (names := [name for name in model.lookalikes if name not in cleared]):
        return []
    return [
        f"{len(names)} good image(s) look like the taught defects, and were left out of the bank. "
        "If one is good, add it with: superad teach MODEL --good IMAGE -o MODEL",
        *_some([f"  {name}" for name in names]),
    ]


def describe_lesson(lesson: Lesson) -> str:
    signed = "".join(
        f" {word}{text}" for word, text in (("by ", lesson.who), ("because: ", lesson.why)) if text
    )
    label = "good" if lesson.label == "good" else "a defect"
    facts = ", ".join([*lesson.kinds, f"score {lesson.score:.3g}"])
    taught = f"{lesson.picture.name} is {label} ({facts}), taught {lesson.time}{signed}"
    doubt = " When taught, it stood out only in an ignored zone." if lesson.may_be_ignored else ""
    return f"{taught}. {lesson.effect}{doubt}" if lesson.effect else taught


def _some(lines: list[str]) -> list[str]:
    more = len(lines) - NAMES_SHOWN
    return lines[:NAMES_SHOWN] + [f"  And {more} more."] * (more > 0)
