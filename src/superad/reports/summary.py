"""A model in plain words."""

import math

from superad.method.thresholds import promised_rate, threshold_for
from superad.model.learned import Lesson, Model

NAMES_SHOWN = 10


def describe(model: Model) -> list[str]:
    geometry, settings = model.geometry, model.settings
    working = geometry.layout(geometry.usual).working
    smallest = f"{geometry.smallest_defect:.0f} px"
    if settings.mm_per_pixel:
        smallest += f" ({geometry.smallest_defect * settings.mm_per_pixel:.3g} mm)"
    lines = [
        f"The {settings.recipe} recipe with {model.backbone.name}"
        f"{' (embedded)' if model.weights else ''}, fitted on {model.good_set.count} good images "
        f"of {geometry.describe()}. The bank holds {len(model.bank)} patches.",
        f"Images are examined at about {working[1]}x{working[0]}, which can be expected to show "
        f"defects from {smallest} across. --smallest-defect changes that.",
        f"Scoring terms: {'; '.join(f'{each.name} ({each.purpose})' for each in model.terms)}.",
    ]
    if model.depth:
        lines.append(f"In 16-bit files, white is {model.depth.white_level}.")
    if model.window:
        lines.append(model.window.describe())
    if model.roi is not None:
        lines.append(f"The region of interest is {model.roi.mean():.0%} of the frame.")
    return [*lines, *audit_lines(model), promise(model), *map(describe_lesson, model.lessons)]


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
    if model.threshold != threshold_for(scores, asked):
        rejected = int((scores > model.threshold).sum())
        return f"{start} It was moved, and rejects {rejected} of the {len(scores)} good images."
    text = (
        f"{start} Expect it to reject about {100 * expected_rejects(model):.2g}% of good parts "
        "like these."
    )
    if (least := promised_rate(len(scores), asked)) > asked:
        text += (
            f" {len(scores)} distinct images can promise no less than {100 * least:.2g}%, and "
            f"{100 * asked:g}% takes {math.ceil(1 / asked) - 1}."
        )
    if good.suspects and model.suspects_were_removed:
        text += " The figure includes parts like the suspects, in case those are good."
    return text


def expected_rejects(model: Model) -> float:
    """The share of good parts that the fitted threshold rejects, if every suspect was good."""
    good = model.good_set
    rate, kept = model.settings.false_reject_rate, len(good.scores)
    among = good.distinct if good.suspects and model.suspects_were_removed else kept
    return 1 - (1 - promised_rate(kept, rate)) * (kept + 1) / (among + 1)


def audit_lines(model: Model) -> list[str]:
    good = model.good_set
    lines = _some(list(good.notes))
    if good.twins:
        lines.append(
            f"Some images are twins (copies, or frames of one burst), and were held out together. "
            f"That leaves {good.distinct} distinct images."
        )
        lines += _some(
            [f"  {', '.join(group[:4])}{', ...' * (len(group) > 4)}" for group in good.twins]
        )
    advice = {
        False: "look defective, and were kept out of the bank and the threshold. If one is a good "
        "variant, add it with: superad teach MODEL --good IMAGE -o MODEL",
        True: "differ all over from the others. They were kept as variants, so parts like them "
        "may pass. If one is not good, take it out and fit again.",
    }
    for is_variant, done in advice.items():
        if suspects := [each for each in good.suspects if each.is_variant == is_variant]:
            if not model.suspects_were_removed:
                done = "stand out, but were used all the same. Take them out if they are not good."
            lines.append(f"{len(suspects)} good image(s) (see --audit-page) {done}")
            lines += _some([f"  {s.name}: {s.reason} at {list(s.box)}" for s in suspects])
    return lines


def describe_lesson(lesson: Lesson) -> str:
    signed = "".join(
        f" {word}{text}" for word, text in (("by ", lesson.who), ("because: ", lesson.why)) if text
    )
    label = "good" if lesson.label == "good" else "a defect"
    return (
        f"{lesson.picture.name} is {label} (score {lesson.score:.3g}), taught {lesson.time}{signed}"
    )


def _some(lines: list[str]) -> list[str]:
    more = len(lines) - NAMES_SHOWN
    return lines[:NAMES_SHOWN] + [f"  And {more} more."] * (more > 0)
