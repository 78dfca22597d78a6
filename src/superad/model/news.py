"""What a person should be told after edits."""

from superad.model.learned import Model

# A known defect whose score falls to this share may now fail only for something else.
_HIDDEN = 0.6


def newly_left_out(model: Model, before: Model) -> tuple[str, ...]:
    return tuple(str(each.left_out) for each in model.left_out if each not in before.edits)


def doubts_about(model: Model, before: Model) -> tuple[str, ...]:
    earlier, doubts = {each.picture: each for each in before.lessons}, []
    knows_several = sum(bool(each.signatures) for each in model.lessons) > 1
    for lesson in model.lessons:
        name, old = lesson.picture.name, earlier.get(lesson.picture)
        if lesson.may_be_ignored and not (old and old.may_be_ignored):
            doubts.append(
                f"The defect {name} stands out only in the ignored zone, so it was learned "
                "from other places. If it lies in that zone, such defects will still pass: "
                "remove the lesson, or change the zone."
            )
        elif old is None:
            if lesson.was_missed and knows_several and not model.knows_defects_like(lesson):
                doubts.append(
                    f"The defect {name} passed before, and is like no other known defect. It was "
                    "taught. If it is a good part, remove the lesson."
                )
        elif lesson.repeats > old.repeats:
            doubts.append(f"The good part {name} would have failed, so more of it was taught.")
        elif lesson.label == "defect" and lesson.score < _HIDDEN * old.score:
            doubts.append(
                f"The known defect {name} still fails, but its score fell from {old.score:.3g} to "
                f"{lesson.score:.3g}. Check that its defect is still inspected."
            )
    return tuple(doubts)
