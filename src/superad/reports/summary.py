"""A model in plain words."""

import math

from superad.inspection.measure import camera_of
from superad.method.thresholds import promised_rate
from superad.method.variation import play_matters_at
from superad.model.learned import Lesson, Model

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
    return (
        f"The part is found first, and its {locator.box_shape[1]}x{locator.box_shape[0]} px are "
        f"examined at {width}x{height}. {turning}. The rest of the frame gets a coarse look, and "
        "--locate off examines all of it evenly."
    )


def zone_lines(model: Model) -> list[str]:
    if (zones := model.zones) is None or model.threshold is None:
        return []
    lines = [
        f"The zone {zone.name} has the threshold {model.threshold / zone.gain:.4g}"
        + (f", and ignores regions under {zone.min_area:g}." if zone.min_area else ".")
        for zone in zones.named
    ]
    lines += ["The zone ignore is not inspected."] * bool(zones.ignored)
    return [*lines, f"All else has the threshold {model.threshold / zones.rest_gain:.4g}."]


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
    if not model.is_calibrated(model.threshold):
        rejected = int((scores > model.threshold).sum())
        return f"{start} It was moved, and rejects {rejected} of the {len(scores)} good images."
    text = (
        f"{start} Expect it to reject about {100 * expected_rejects(model):.2g}% of good parts "
        "like these."
    )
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


def expected_rejects(model: Model) -> float:
    """The share of good parts that the fitted threshold rejects, if every suspect was good."""
    good = model.good_set
    rate, kept = model.settings.false_reject_rate, len(good.scores)
    among = good.distinct if good.suspects else kept
    share = promised_rate(kept, rate)
    # The threshold does not follow a long tail, so clearly more good images may lie above it.
    above = int((good.scores > model.calibrated_threshold()).sum()) / (kept + 1)
    if above > share + math.sqrt(share * (1 - share) / kept):
        share = above
    return 1 - (1 - share) * (kept + 1) / (among + 1)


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
    if not (names := model.good_set.lookalikes):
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
    return f"{taught}. {lesson.effect}" if lesson.effect else taught


def _some(lines: list[str]) -> list[str]:
    more = len(lines) - NAMES_SHOWN
    return lines[:NAMES_SHOWN] + [f"  And {more} more."] * (more > 0)
