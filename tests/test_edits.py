"""The six rules that hold through any sequence of lessons, zones, thresholds and refits."""

import json
import tempfile
from collections import Counter
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from msgspec.structs import replace
from pixel_engine import PixelEngine, without_the_network
from support import save

from superad import Detector, LessonError, SuperADError, evaluate
from superad.export.exporting import export_onnx, start_session
from superad.inspection.judge import passes_from, reason_at
from superad.inspection.measure import Scorer, framing_of, with_maps, with_new_entries
from superad.inspection.promise import Promise
from superad.learning.editing import without_edits
from superad.model.edits import ThresholdSetting, Zoning
from superad.model.file import read_model
from superad.reports.summary import describe_lesson

SHAPE = (112, 112)
COLOURS = [(220, 40, 40), (40, 60, 220), (10, 10, 10)]


@pytest.fixture(scope="module", autouse=True)
def _fake_engine():
    with without_the_network():
        yield


@cache
def part(seed, colour=0, strength=0.0, radius=8, place=0):
    """A chequered part with a blot of this strength, on its left or its right."""
    random = np.random.default_rng(seed)
    squares = np.random.default_rng(0).uniform(90, 170, (16, 16, 3)) + random.normal(
        0, 5, (16, 16, 3)
    )
    image = squares.repeat(7, 0).repeat(7, 1) + random.normal(0, 3, (*SHAPE, 3))
    blotted = cv2.circle(image.copy(), (32 + 48 * place, 56), radius, COLOURS[colour], -1)
    return (image + strength * (blotted - image)).clip(0, 255).astype(np.uint8)


@cache
def fitted(first=0, count=16, min_area=None, **options):
    good = [part(seed) for seed in range(first, first + count)]
    return Detector.fit(
        good, locate="off", short_side=112, precision="float32", min_area=min_area, **options
    )


def zones(left="", right=None):
    """The descriptions of a zone on the left, and of one on the right."""
    drawn = [("left", 0, left), ("right", 56, right)]
    return {
        "shapes": [
            {
                "label": "ignore" if text == "ignore" else name,
                "shape_type": "rectangle",
                "points": [[x, 28], [x + 56, 84]],
                "description": text,
            }
            for name, x, text in drawn
            if text is not None
        ]
    }


def measure(scorer, image):
    return scorer.measure(scorer.encode(scorer.prepare(image)))


def fails(model, measurement, threshold=None):
    return reason_at(model, SHAPE, measurement, threshold or model.threshold) is not None


def probed(scorer):
    measurements = [measure(scorer, part(*each)) for each in PROBES]
    return np.array([(each.score, fails(scorer.model, each)) for each in measurements])


PROBES = [
    (90 + n, n % 3, strength, 6 + 3 * n, n % 2)
    for n, strength in enumerate((0, 0.1, 0.15, 0.2, 0.3, 1))
]
BLOTS = st.tuples(
    st.integers(50, 52),
    st.integers(0, 2),
    st.sampled_from([0.12, 0.2, 0.4, 1.0]),
    st.sampled_from([6, 14]),
    st.integers(0, 1),
)
ZONES = st.sampled_from(["", "min_area=500", "false_reject_rate=0.2", "ignore", 0.5, 2.5])
FITS = st.sampled_from([(0, 16, None), (20, 24, None), (0, 16, 400)])
seen = Counter()


class Edits(RuleBasedStateMachine):
    """Beside the detector, it notes what the person has given and has not taken back."""

    @initialize(fit=FITS)
    def fit(self, fit):
        self.detector, self.lessons = fitted(*fit), set()
        self.zones, self.typed = {}, None

    def change(self, edit):
        """The probes before and after, or None if the edit was refused."""
        before = self.detector
        try:
            self.detector = after = edit(before)
        except LessonError:
            seen["refused"] += 1
            return None
        self.check_the_promise()  # Rule 6.
        probes = probed(before.scorer)
        *earlier, last = after.model.edits
        if [(x.key, x.left_out) for x in earlier] == [
            (x.key, x.left_out) for x in before.model.edits
        ]:
            undone = without_edits(after.scorer, [last])  # Rule 5.
            assert (probed(undone) == probes).all()
            assert undone.model.threshold == before.threshold
            seen["undone"] += 1
        return probes, probed(after.scorer)

    @rule(blots=st.lists(BLOTS, min_size=1, max_size=2, unique=True))
    def teach_defects(self, blots):
        threshold = self.detector.threshold
        if probes := self.change(lambda x: x.teach(bad={str(b): part(*b) for b in blots})):
            self.lessons |= {("defect", str(each)) for each in blots}
            assert (probes[1] >= probes[0] * (1 - 1e-4)).all()  # Rule 2, but for rounding.
            assert self.detector.threshold == threshold
            seen["caught more"] += (probes[1] > probes[0])[:, 1].any()

    @rule(blots=st.lists(BLOTS, min_size=1, max_size=2, unique=True))
    def teach_good_parts(self, blots):
        if self.change(lambda x: x.teach(good={str(b): part(*b) for b in blots})):
            self.lessons |= {("good", str(each)) for each in blots}

    @precondition(lambda self: self.lessons)
    @rule(choice=st.integers(0, 9))
    def remove(self, choice):
        listed = [x for x in self.detector.model.removable if hasattr(x, "label")]
        number = self.detector.model.removable.index(listed[choice % len(listed)]) + 1
        gone = listed.pop(choice % len(listed))
        self.detector = self.detector.without_lessons([number])
        if gone.key not in [each.key for each in listed]:
            self.lessons.remove((gone.label, gone.picture.name))

    @rule(left=ZONES, right=st.none() | ZONES)
    def draw_zones(self, left, right):
        usual = self.detector.model.fitted_threshold
        given = {"left": left, "right": right}
        typed = {name: usual * x for name, x in given.items() if isinstance(x, float)}
        texts = given | {name: f"threshold={value!r}" for name, value in typed.items()}
        if self.change(lambda x: x.with_zones(zones(**texts), part(0))):
            names = [name for name, x in given.items() if x not in (None, "ignore")]
            self.zones = {name: typed.get(name, 0) for name in names}

    @precondition(lambda self: self.zones)
    @rule()
    def remove_zones(self):
        if self.change(lambda x: x.with_zones(None)):
            self.zones = {}

    @rule(factor=st.sampled_from([0.6, 0.85, 1.3, 3.0]))
    def type_a_threshold(self, factor):
        value = factor * self.detector.model.fitted_threshold
        if self.change(lambda x: x.with_threshold(value)):
            self.typed = value

    @rule(rate=st.sampled_from([0.02, 0.3]))
    def ask_for_a_rate(self, rate):
        if self.change(lambda x: x.with_false_reject_rate(rate)):
            self.typed = None

    @rule(fit=FITS)
    def refit(self, fit):
        old, base = self.detector.model, fitted(*fit)
        rate = old.settings.false_reject_rate
        factor = base.model.calibrated_threshold(rate) / old.calibrated_threshold()
        self.detector = base.with_edits_of(old)
        self.typed = self.typed and factor * self.typed
        self.zones = {name: value and factor * value for name, value in self.zones.items()}
        assert self.detector.model.settings.false_reject_rate == rate
        seen["left out"] += bool(self.detector.left_out)

    @rule()
    def save_and_load(self):
        probes = probed(self.detector.scorer)
        with tempfile.TemporaryDirectory() as folder:
            self.detector.save(Path(folder, "m"))
            self.detector = Detector.load(Path(folder, "m"))
        assert (probed(self.detector.scorer) == probes).all()

    @precondition(lambda self: len(self.detector.model.lessons) > 2)
    @precondition(lambda self: not self.detector.model.has_min_area)
    @rule()
    def export(self):
        if seen["exported"]:  # Tracing takes seconds.
            return
        with tempfile.TemporaryDirectory() as folder:
            export_onnx(self.detector, Path(folder, "m.onnx"))
            session = start_session(Path(folder, "m.onnx").read_bytes())
        for lesson in self.detector.model.lessons:
            (fail,) = session.run(["fail"], {"image": lesson.picture.pixels()})
            assert fail == (lesson.label == "defect")
        seen["exported"] += 1

    @invariant()
    def every_lesson_holds_on_every_engine(self):
        model = self.detector.model
        for error in (0.96, 1.04):
            scorer = Scorer(model, PixelEngine(self.detector.engine.backbone, error=error))
            for lesson in model.lessons:
                failed = fails(model, measure(scorer, lesson.picture.pixels()))
                assert failed == (lesson.label == "defect")

    @invariant()
    def nothing_is_lost(self):
        model = self.detector.model
        kept = {(x.label, x.picture.name) for x in model.edits if hasattr(x, "label")}
        assert kept == self.lessons
        # Zones or a threshold that a refit or a removal has left out are kept too.
        zonings = [x for x in model.edits if isinstance(x, Zoning)]
        drawn = [x for x in (zonings[-1].zones if zonings else ()) if x.name != "ignore"]
        assert {x.name: x.threshold or 0 for x in drawn} == pytest.approx(self.zones)
        if not (zonings and zonings[-1].left_out):
            named = model.zones.named if model.zones else ()
            assert [x.name for x in named] == [*self.zones]
            for zone, value in zip(named, self.zones.values(), strict=True):
                assert not value or zone.under(model.threshold) == pytest.approx(value)
        given = [x for x in model.edits if isinstance(x, ThresholdSetting)]
        assert (given[-1].value if given else None) == pytest.approx(self.typed)
        if not (given and given[-1].left_out):
            assert model.threshold == pytest.approx(self.typed or model.calibrated_threshold())

    def check_the_promise(self):
        scorer, model = self.detector.scorer, self.detector.model
        rejected = np.mean([fails(model, measure(scorer, part(100 + n))) for n in range(20)])
        promised = Promise(model).rejects(model.threshold)
        # Two deviations of the count among so few parts.
        assert rejected <= promised + 2 * np.sqrt(promised * (1 - promised) / 20) + 1e-3
        seen["many rejected"] += rejected > 0.5

    @rule(blot=BLOTS, seed=st.integers(0, 99))
    def add_evidence(self, blot, seed):
        model, random = self.detector.model, np.random.default_rng(seed)
        measurement = measure(self.detector.scorer, part(*blot))
        maps, limit = measurement.term_maps, passes_from(model, SHAPE, measurement)
        assert fails(model, measurement) == (model.threshold < limit)
        stronger = maps * np.where(maps > 0.7 * maps.max(axis=1, keepdims=True), 8, 1)
        larger = maps + maps.max(axis=1, keepdims=True) * (random.random(maps.shape) < 0.1)
        for more in (stronger, larger, maps + maps.mean(axis=1, keepdims=True)):
            raised = with_maps(model, framing_of(model, SHAPE, None), measurement, more)
            assert passes_from(model, SHAPE, raised) >= limit * 0.998  # Rule 3.


def test_the_six_rules_hold_through_any_sequence_of_edits():
    # Shrinking a sequence that fails would take minutes.
    quick = settings(max_examples=15, stateful_step_count=20, phases=[Phase.generate])
    run_state_machine_as_test(Edits, settings=quick)


def test_they_hold_through_a_sequence_that_meets_the_hard_cases():
    seen.clear()
    machine = Edits()
    machine.fit((0, 16, None))
    steps = [
        (machine.type_a_threshold, 3.0),
        (machine.teach_defects, [(50, 0, 0.4, 14, 0), (51, 2, 0.4, 6, 1), (52, 1, 0.4, 14, 0)]),
        (machine.teach_good_parts, [(50, 0, 0.4, 14, 0)]),
        (machine.teach_good_parts, [(52, 2, 0.2, 14, 0)]),
        (machine.export,),
        (machine.draw_zones, 0.3, None),
        (machine.draw_zones, "min_area=500", ""),
        (machine.remove_zones,),
        (machine.refit, (0, 16, 12_000)),
    ]
    for step, *arguments in steps:
        step(*arguments)
        machine.every_lesson_holds_on_every_engine()
        machine.nothing_is_lost()
    met = ("refused", "undone", "caught more", "left out", "exported", "many rejected")
    assert [each for each in met if not seen[each]] == []


def test_a_typed_zone_that_rejects_every_good_part_is_in_the_promise():
    strict = fitted().with_zones(zones(f"threshold={fitted().threshold / 3}"), part(0))
    assert not any(strict.predict(part(seed)) for seed in range(100, 110))
    assert Promise(strict.model).rejects(strict.threshold) > 0.9


def test_a_zone_with_a_value_of_its_own_stays_and_the_others_follow_the_model():
    usual = fitted().threshold
    zoned = fitted().with_zones(zones(f"threshold={usual}", ""), part(0))
    left, right = (part(50, 0, 0.25, 14, place) for place in (0, 1))
    before = zoned.predict(left).zones
    for lenient in (
        zoned.with_threshold(50 * usual).predict,
        lambda x: zoned.predict(x, 50 * usual),
    ):
        assert [lenient(each).passed for each in (left, right)] == [False, True]
        assert lenient(left).zones["left"].threshold == usual
        assert lenient(left).zones["right"].threshold == pytest.approx(
            50 * before["right"].threshold
        )


def test_a_lower_threshold_says_which_good_part_it_teaches_further():
    stamp = part(50, 1, 0.4, 14)
    taught = fitted().teach(good={"stamp": stamp})
    lower = 0.9 * taught.predict(stamp).score
    strict = taught.with_threshold(lower)
    assert (strict.threshold, strict.predict(stamp).passed) == (lower, True)
    assert ["stamp" in each for each in strict.doubts] == [True]


def test_one_lesson_that_conflicts_at_a_refit_costs_no_other(tmp_path, cli):
    defects = {"speck": part(50, 0, 0.7, 5), "blot": part(51, 1, 1.0, 30)}
    fitted().teach({"stamp": part(52, 2, 0.3, 14, 1)}, defects).save(
        model := tmp_path / "m.superad"
    )
    good = [save(tmp_path / f"good/{seed}.png", part(seed)) for seed in range(16)]
    flags = ["-o", model, "--locate", "off", "--short-side", 112, "--precision", "float32"]
    done = cli("fit", *good, *flags, "--min-area", 3000)
    assert (done.code, "speck is smaller than the least area" in done.err) == (1, True)
    assert [each.picture.name for each in read_model(model).lessons] == ["blot", "stamp"]
    assert cli("fit", *good, *flags).code == 0
    assert len(read_model(model).lessons) == 3
    assert sorted(each.name for each in tmp_path.iterdir()) == ["good", "m.superad"]


def test_a_refit_carries_zones_and_strictness_and_shows_both_values(tmp_path, cli):
    usual = fitted().threshold
    old = fitted().with_zones(zones(f"threshold={2 * usual}"), part(0)).with_threshold(0.9 * usual)
    old.save(model := tmp_path / "m.superad")
    good = [save(tmp_path / f"good/{seed}.png", part(seed)) for seed in range(20, 44)]
    flags = ["-o", model, "--locate", "off", "--short-side", 112, "--precision", "float32"]
    done = cli("fit", *good, *flags)
    new, usual_now = read_model(model), fitted(20, 24).threshold
    assert usual_now != pytest.approx(usual, rel=0.01)
    assert [new.threshold, new.zones.named[0].threshold] == pytest.approx(
        [0.9 * usual_now, 2 * usual_now]
    )
    assert f"was {old.threshold:.4g}, and is now {new.threshold:.4g}" in done.out
    assert f"left had the threshold {2 * usual:.4g}, and now has {2 * usual_now:.4g}" in done.out
    done = cli("fit", *good, *flags, "--false-reject-rate", 0.2)
    assert read_model(model).threshold == pytest.approx(
        fitted(20, 24).with_false_reject_rate(0.2).threshold
    )
    assert f"was {new.threshold:.4g}, and is now" in done.out


@pytest.mark.parametrize("first", ["teach", "threshold"])
def test_no_command_overwrites_the_edits_in_another_file(tmp_path, cli, first):
    fitted().save(base := tmp_path / "base.superad")
    one, two = (save(tmp_path / f"{n}.png", part(50, n, 1.0)) for n in (0, 1))
    given = ["--bad", one] if first == "teach" else [0.9 * fitted().threshold]
    taught = tmp_path / "taught.superad"
    assert cli(first, base, *given, "-o", taught).code == 0
    before = taught.read_bytes()
    assert "taught.before-1.superad" in cli("teach", base, "--bad", two, "-o", taught).err
    assert (tmp_path / "taught.before-1.superad").read_bytes() == before
    assert cli("teach", taught, "--bad", one, "-o", taught).err == ""


def test_the_table_gives_real_verdicts_under_zones_and_least_areas(tmp_path, cli):

    detector = fitted(0, 16, 400)
    detector = detector.with_zones(zones(f"threshold={1.5 * detector.threshold}"), part(0))
    blots = [(60, 0, x, r, place) for x in (0.15, 0.3, 1.0) for r in (4, 14) for place in (0, 1)]
    bad = [save(tmp_path / f"bad/{n}.png", part(*each)) for n, each in enumerate(blots)]
    save(tmp_path / "good/0.png", part(100))
    rows = evaluate(detector, tmp_path).metrics["thresholds"]
    by_score = [sum(x.score > row["threshold"] for x in detector.predict(bad)) for row in rows]
    real = [sum(not x for x in detector.predict(bad, row["threshold"])) for row in rows]
    assert [row["recall"]["count"] for row in rows] == real != by_score


def test_evaluate_gives_the_misses_of_each_kind_and_what_it_took_them_for(tmp_path, cli):
    detector = fitted()
    for colour, kind in enumerate(("red", "blue")):
        detector = detector.teach(bad=[part(50 + n, colour, 1.0) for n in (0, 1)], kind=kind)
    detector.save(tmp_path / "m.superad")
    tested = {"red/0": (0, 1.0), "red/1": (0, 0.0), "blue/0": (1, 1.0), "blue/1": (0, 1.0)}
    for number, (name, blot) in enumerate((tested | {"black/0": (2, 1.0)}).items()):
        save(tmp_path / f"in/bad/{name}.png", part(60 + number, *blot))
    save(tmp_path / "in/good/0.png", part(100))
    done = cli("evaluate", tmp_path / "m.superad", tmp_path / "in", "-o", tmp_path / "out")
    assert json.loads((tmp_path / "out/metrics.json").read_bytes())["confusion"] == {
        "black": {"missed": 0, "unknown": 1, "named": {}},
        "blue": {"missed": 0, "unknown": 0, "named": {"blue": 1, "red": 1}},
        "red": {"missed": 1, "unknown": 0, "named": {"red": 1}},
    }
    assert ["red", "2", "1", "0", "1", "0"] in [line.split() for line in done.out.splitlines()]
    assert "<th>Named blue</th>" in (tmp_path / "out/report.html").read_text("utf-8")


def test_an_export_that_would_pass_a_taught_defect_is_refused(tmp_path):
    taught = fitted().teach(bad={"blot": part(50, 0, 0.5)})
    unguarded = taught.model.at(2 * taught.model.lessons[0].score)
    with pytest.raises(SuperADError, match="would pass blot"):
        export_onnx(Detector(unguarded, taught.engine, taught.runtime), tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


def test_searching_only_a_lessons_new_entries_finds_what_a_whole_search_finds():
    before, after = fitted(), fitted().teach(good=part(50, 0, 1.0, 14))
    encoded = before.scorer.encode(before.scorer.prepare(part(51, 0, 1.0, 14)))
    quick = with_new_entries(after.model.recipe, before.scorer.search(encoded), after.model.bank)
    whole = after.scorer.search(encoded)
    assert (whole.entries >= len(before.model.bank)).any()
    assert (quick.entries == whole.entries).all()
    assert quick.distances == pytest.approx(whole.distances, abs=1e-3)


def test_a_zones_least_area_keeps_its_size_when_a_refit_counts_in_millimetres():
    zoned = fitted().with_zones(zones("min_area=100"), part(0))
    refitted = fitted(mm_per_pixel=0.1).with_edits_of(zoned)
    assert refitted.model.zones.named[0].min_area == pytest.approx(1)
    assert not refitted.predict(part(50, 0, 0.5))


def test_only_the_lessons_can_be_carried_over_too():
    old = fitted().with_zones(zones(), part(0)).teach(bad={"blot": part(50, 0, 0.5)})
    model = fitted(20, 24).with_lessons_of(old.with_threshold(old.threshold / 2)).model
    assert (len(model.lessons), model.zones, model.is_typed) == (1, None, False)


def test_an_image_that_is_taught_again_under_another_kind_gets_that_one():
    blot = part(50, 0, 1.0)
    assert fitted().teach(bad=blot, kind="a").teach(bad=blot, kind="b").predict(blot).kinds == (
        "b",
    )


def test_a_defect_whose_outline_holds_no_high_patch_is_kept_if_it_fails_anyway():
    corner = np.zeros(SHAPE, bool)
    corner[:5, -5:] = True
    taught = fitted().teach(bad={"blot": part(50, 0, 1.0, 30)}, masks={"blot": corner})
    assert (len(taught.model.lessons), taught.model.known_defects) == (1, None)


def test_a_defect_in_the_ignored_zone_is_never_learned_from_other_patches_in_silence():
    zoned, outcomes = fitted().with_zones(zones("ignore"), part(0)), set()
    for seed in range(50, 58):
        blot = {"blot": part(seed, 0, 1.0, 10)}
        carried = zoned.with_edits_of(fitted().teach(bad=blot))
        (said,) = carried.doubts + carried.left_out
        assert "blot stands out only in the ignored zone" in said
        outcomes.add(len(carried.model.lessons))
        if carried.model.lessons:  # The first lesson makes a second photograph fail.
            again = carried.teach(bad={"again": blot["blot"] | 1})
            assert "again stands out only in the ignored zone" in again.doubts[0]
            assert "ignored zone" in describe_lesson(again.without_lessons([1]).model.lessons[0])
    assert outcomes == {0, 1}


def test_a_faint_defect_beside_an_ignored_date_code_is_taught_and_kept():
    zoned = fitted().with_zones(zones("ignore"), part(0))
    dated = cv2.circle(part(50, 0, 0.25, 10, 1).copy(), (28, 56), 8, COLOURS[2], -1)
    taught = zoned.teach(bad=dated)
    assert zoned.predict(dated).passed
    assert not any(x.predict(dated) for x in (taught, fitted().with_edits_of(taught)))


def test_an_outlined_defect_may_not_be_ignored_though_its_image_fails_for_another():
    both = cv2.circle(part(50, 0, 1.0, 10).copy(), (80, 56), 10, COLOURS[1], -1)
    left, right = (cv2.circle(np.zeros(SHAPE, np.uint8), (x, 56), 10, 255, -1) for x in (32, 80))
    zoned = fitted().with_zones(zones("ignore"), part(0))
    with pytest.raises(LessonError, match="outlined within the ignored zone"):
        zoned.teach(bad={"both": both}, masks={"both": left})
    with pytest.raises(LessonError, match="outlined within the ignored zone"):
        fitted().teach(bad={"both": both}, masks={"both": left}).with_zones(zones("ignore"), both)
    assert len(zoned.teach(bad={"both": both}, masks={"both": right}).model.lessons) == 1


@pytest.mark.parametrize("order", ["vzv", "zvv", "vzrv", "rvzv"])
def test_a_refit_on_the_same_images_keeps_every_zones_threshold(order):
    old, usual = fitted(), fitted().threshold
    steps = {
        "v": lambda x: x.with_threshold(0.9 * usual),
        "z": lambda x: x.with_zones(zones("", ""), part(0)),
        "r": lambda x: x.with_false_reject_rate(0.02),
    }
    for step in order:
        old = steps[step](old)
    assert fitted().with_edits_of(old).model.zones.gains == pytest.approx(old.model.zones.gains)


def test_a_bound_that_an_earlier_release_did_not_store_is_found_before_it_is_used():
    taught = fitted(0, 16, 400).teach(bad={"blot": part(50, 0, 1.0, 14)})
    (lesson,) = taught.model.lessons
    guessed = replace(lesson, bound=10 * lesson.bound, is_checked=False)
    old = Detector(taught.model.with_lessons({lesson: guessed}), taught.engine, taught.runtime)
    with pytest.raises(LessonError, match=f"must be under {lesson.bound:.4g}"):
        old.with_threshold(5 * lesson.bound)
    assert old.with_threshold(old.threshold).model.lessons[0].bound == lesson.bound


def test_a_defect_that_fails_a_frame_check_says_that_it_taught_nothing():
    (lesson,) = fitted().teach(bad=part(50, 0, 0.2, 10) // 4).model.lessons
    assert "frame check (exposure), so no defect was learned" in lesson.effect
