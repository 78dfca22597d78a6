"""Choosing a threshold, comparing two models, and the validation record."""

import csv
import json
import re
from datetime import date
from importlib.metadata import version

import numpy as np
import pytest
from PIL import Image
from support import marked, save

import superad
from superad.evaluation import comparison_report
from superad.evaluation.image_metrics import rate
from superad.evaluation.thresholds import check_promise
from superad.model.file import read_model


@pytest.fixture(scope="module")
def labelled(kit, tmp_path_factory):
    folder = tmp_path_factory.mktemp("labelled")
    for name in ("a", "b"):
        save(folder / f"good/{name}.png", kit.good())
    save(folder / "bad/<i>dot/1.png", kit.bad())
    save(folder / "bad/blot/2.png", marked(kit.good(), 70, 70, 22))
    return folder


def rows_of(text):
    """Each threshold of the printed table, with its counts."""
    lines = [line for line in text.splitlines() if re.match(r"[\d.]+ +\d+ of", line)]
    return {float(x.split()[0]): [int(n) for n in re.findall(r"(\d+) of", x)] for x in lines}


def test_each_row_of_the_table_is_what_that_threshold_does(cli, kit, labelled):
    before, held_out = kit.model.read_bytes(), kit.detector.model.good_set.scores
    rows = rows_of(cli("threshold", kit.model, "--on", labelled).out)
    good, bad = (kit.detector.predict(labelled / name) for name in ("good", "bad"))
    for threshold, counts in rows.items():
        above = [sum(each.score > threshold for each in group) for group in (good, bad)]
        assert counts == [(held_out > threshold).sum(), *above]
    assert len({tuple(counts) for counts in rows.values()}) > 1
    assert {len(counts) for counts in rows_of(cli("threshold", kit.model).out).values()} == {1}
    assert "Nothing was stored" in cli("threshold", kit.model, 0.5).out
    assert kit.model.read_bytes() == before


def test_a_value_or_a_rate_is_stored(tmp_path, cli, kit):
    target = tmp_path / "m"
    assert "defects may pass" in cli("threshold", kit.model, 20, "-o", target).out
    assert read_model(target).threshold == 20
    done = cli("threshold", target, "--false-reject-rate", 0.4, "-o", target)
    model = read_model(target)
    assert (model.settings.false_reject_rate, "about 40%" in done.out) == (0.4, True)
    assert 0.2 <= (model.good_set.scores > model.threshold).mean() <= 0.6


@pytest.mark.parametrize(
    "wrong", [[], ["nan"], [0], [1, "--false-reject-rate", 0.1], ["--false-reject-rate", 5]]
)
def test_a_wrong_call_stores_nothing(tmp_path, cli, kit, wrong):
    assert cli("threshold", kit.model, *wrong, "-o", tmp_path / "m").code == 2
    assert not (tmp_path / "m").exists()


def test_the_table_gives_the_highest_threshold_that_can_be_stored(tmp_path, cli, kit):
    kit.detector.teach(bad={"dot": kit.bad()}).save(model := tmp_path / "m")
    highest = float(re.search(r"\n([\d.]+) .*known defects allow", cli("threshold", model).out)[1])
    refused = cli("threshold", model, 1.01 * highest, "-o", model)
    assert (refused.code, "known defect dot" in refused.err) == (1, True)
    assert cli("threshold", model, highest, "-o", model).code == 0


def test_the_record_names_what_was_measured(tmp_path, kit, labelled):
    result = superad.evaluate(kit.model, labelled, output=tmp_path)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert (result.recall, result.false_reject_rate, result.image_auroc) == (1, 0, 1)
    assert json.loads((tmp_path / "metrics.json").read_bytes()) == json.loads(
        json.dumps(result.metrics)
    )
    facts = [str(kit.model), kit.detector.model.id, "short_side=112", version("superad")]
    for fact in (*facts, str(date.today()), "<h2>Thresholds", "<td>&lt;i&gt;dot", "<td>blot"):
        assert fact in page
    assert "contradict" not in page


def test_fitted_and_taught_images_are_named_and_are_in_no_figure(tmp_path, detector, parts, good):
    """This model keeps its lessons at another size than the images have."""
    taught = detector.teach(good=good, bad=parts / "test/rust/000.png")
    copies = {"good/lesson.bmp": good, "bad/lesson.png": taught.read(parts / "test/rust/000.png")}
    copies["good/fitted.png"] = taught.read(parts / "train/good/000.png")
    copies["bad/new.png"] = marked(good, 112, 45)
    paths = [str(save(tmp_path / "in" / name, image)) for name, image in copies.items()]
    metrics = superad.evaluate(taught, tmp_path / "in", output=tmp_path).metrics
    assert (set(metrics["taught"]), metrics["seen_at_fit"]) == (set(paths[:2]), paths[2:3])
    assert [each["image"] for each in metrics["images"]] == paths[3:]
    listed = (tmp_path / "report.html").read_text("utf-8").split("had seen them")[1]
    assert all(path in listed for path in paths[:3])


def test_false_rejects_that_contradict_the_promise_are_called_that(tmp_path, cli, kit):
    for number in range(3):
        save(tmp_path / f"good/{number}.png", kit.bad())
    save(tmp_path / "bad/0.png", kit.bad())
    done = cli("evaluate", kit.model, tmp_path, "-o", tmp_path / "report")
    for text in (done.out, (tmp_path / "report/report.html").read_text("utf-8")):
        assert "contradict the promise: 3 of 3" in text
    # Eight good images promise one in nine. One reject in five is above that only by chance.
    model = kit.detector.model
    few = check_promise(model, model.threshold, rate([True, *[False] * 4]))
    many = check_promise(model, model.threshold, rate([True, *[False] * 4] * 40))
    assert (few["contradicted"], many["contradicted"]) == (False, True)


def compared(folder):
    with (folder / "compare.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_compare_shows_every_change_and_no_other(tmp_path, cli, kit, labelled, monkeypatch):
    monkeypatch.setattr(comparison_report, "EMBEDDED", 1)
    kit.detector.with_threshold(1e3).save(lenient := tmp_path / "lenient")
    done = cli("compare", kit.model, lenient, labelled, "-o", tmp_path)
    page = (tmp_path / "compare.html").read_text("utf-8")
    changed = [row for row in compared(tmp_path) if row["changed"] == "yes"]
    assert (done.code, "2 of 4 verdicts would change: 2 from fail to pass" in done.out) == (0, True)
    assert [row["effect"] for row in changed] == ["defect now missed"] * 2
    assert (page.count("<img"), "&lt;i&gt;dot" in page, "<i>" in page) == (1, True, False)
    assert changed[1]["picture"] in page
    picture = np.asarray(Image.open(tmp_path / changed[0]["picture"]), int)
    plain, old, new = (picture[:, start : start + 112] for start in (0, 120, 240))
    assert np.abs(old - plain).mean() > 2 * np.abs(new - plain).mean()

    done = cli("compare", kit.model, kit.other, labelled / "good/a.png", "-o", tmp_path)
    assert "0 of 1 verdicts would change" in done.out
    assert not list(tmp_path.glob("changes/*.jpg"))


def test_an_image_that_only_one_model_can_inspect_is_a_change(tmp_path, cli, kit, model_file):
    """The second model was fitted on images of twice the size."""
    save(tmp_path / "in/small.png", kit.good())
    (tmp_path / "in/broken.png").write_bytes(b"text")
    done = cli("compare", kit.model, model_file, tmp_path / "in", "-o", tmp_path / "out")
    broken, small = compared(tmp_path / "out")
    assert (done.code, "Neither model could inspect 1" in done.out) == (1, True)
    assert (broken["changed"], small["changed"], small["new_verdict"]) == ("no", "yes", "error")
