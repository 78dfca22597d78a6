"""Ground truth as labelling tools save it, data-set layouts, and the report."""

import json
import re
import shutil

import cv2
import numpy as np
import pytest
from support import save

from superad.evaluation.datasets import read_categories, read_samples

TRUTH = cv2.circle(np.zeros((80, 100), np.uint8), (30, 40), 17, 1, -1)


def lay_out(root, *names):
    for name in names:
        save(root / name, TRUTH)


@pytest.mark.parametrize(
    ("images", "mask"),
    [
        ("test/crack", "ground_truth/crack/{}_mask.png"),
        ("test/crack", "ground_truth/crack/{}.png"),
        ("test/crack", "ground_truth/crack/{}/000.png"),
        ("test_public/bad", "test_public/ground_truth/bad/{}_mask.png"),
        ("bad", "masks/{}.png"),
    ],
)
def test_masks_are_paired_by_name(tmp_path, images, mask):
    for stem in ("1", "10", "2"):
        lay_out(tmp_path, f"{images}/{stem}.jpg", mask.format(stem))
    samples = read_samples(tmp_path)
    assert len(samples) == 3
    assert all(each.masks == (tmp_path / mask.format(each.image.stem),) for each in samples)


def test_a_missing_mask_or_one_of_another_size_is_named(tmp_path, cli, model_file, parts):
    category = shutil.copytree(parts, tmp_path / "c")
    save(category / "ground_truth/rust/000_mask.png", TRUTH)
    done = cli("evaluate", model_file, category, "-o", tmp_path / "report")
    assert done.code == 2
    assert re.search(r"000_mask.png is 100x80, but its image .*000.png is 224x224", done.err)
    (category / "ground_truth/rust/000_mask.png").unlink()
    done = cli("evaluate", model_file, category, "-o", tmp_path / "report")
    metrics = json.loads((tmp_path / "report/metrics.json").read_bytes())
    assert re.search(r"such as .*rust.000\.png, have no mask", done.out)
    assert (done.code, metrics["recall"]["total"]) == (0, 4)
    # The rust that was found without a mask is no false alarm in the pixel figures.
    shutil.rmtree(category / "test/rust")
    cli("evaluate", model_file, category, "-o", tmp_path / "report")
    assert (
        json.loads((tmp_path / "report/metrics.json").read_bytes())["seg_f1"] == metrics["seg_f1"]
    )


@pytest.mark.parametrize("separator", ",;\t")
def test_visas_split_file_is_read_as_a_spreadsheet_saves_it(tmp_path, separator):
    lay_out(tmp_path, "pcb/n/0.JPG", "pcb/n/1.JPG", "pcb/a/0.JPG", "pcb/m/0.png", "split_csv/x.png")
    rows = ["object,split,label,image,mask", "pcb,train,normal,pcb/n/0.JPG,"]
    rows += ["pcb,test,normal,pcb/n/1.JPG,", "pcb,test,anomaly,pcb/a/0.JPG,pcb/m/0.png", ",,,,"]
    (tmp_path / "split_csv/1cls.csv").write_bytes(
        "\r\n".join(rows).replace(",", separator).encode("utf-8-sig")
    )
    (pcb,) = read_categories(tmp_path)
    assert pcb.train == [tmp_path / "pcb/n/0.JPG"]
    assert [each.masks for each in pcb.samples] == [(), (tmp_path / "pcb/m/0.png",)]


def test_the_report_has_the_figures_and_needs_no_other_file(tmp_path, cli, model_file, parts):
    assert cli("evaluate", model_file, parts, "-o", tmp_path).code == 0
    metrics = json.loads((tmp_path / "metrics.json").read_bytes())
    page = (tmp_path / "report.html").read_text("utf-8")
    assert metrics["image_auroc"] == metrics["recall"]["value"] == 1
    assert metrics["seg_f1"] > 0.35
    assert set(metrics["recall_by_defect"]) == {"scratch", "rust", "dent", "chip"}
    assert page.index("Defects caught") < page.index("Histogram") < page.index("<img")
    assert all(address.startswith("data:") for address in re.findall(r'(?:src|href)="(.*?)"', page))


def test_without_masks_the_report_says_so_and_names_stay_text(
    tmp_path, cli, model_file, good_files, rusty
):
    save(tmp_path / "bad/<b>x.png", rusty)
    shutil.copy(good_files[0], save(tmp_path / "good/seen.png", rusty))
    done = cli("evaluate", model_file, tmp_path, "-o", tmp_path / "report")
    page = (tmp_path / "report/report.html").read_text("utf-8")
    assert json.loads((tmp_path / "report/metrics.json").read_bytes())["seg_f1"] is None
    assert "image-level figures only" in page
    assert "&lt;b&gt;x.png" in page
    assert "<b>x.png" not in page
    assert "also used to fit" in done.out


def test_boxes_are_called_boxes_and_are_in_no_pixel_figure(tmp_path, cli, model_file, parts):
    data = tmp_path / "data"
    shutil.copytree(parts / "test/rust", data / "bad")
    x, y, width, height = cv2.boundingRect(cv2.imread(parts / "ground_truth/rust/000_mask.png", 0))
    box = np.array([x + width / 2, y + height / 2, width, height]) / 224
    (data / "bad/000.txt").write_bytes(b"0 %f %f %f %f\n1 .01 .01 .02 .02" % tuple(box))
    (data / "classes.txt").write_bytes(b"<i>rust\nspeck")
    done = cli("evaluate", model_file, data, "-o", tmp_path)
    metrics = json.loads((tmp_path / "metrics.json").read_bytes())
    page = (tmp_path / "report.html").read_text("utf-8")
    assert metrics["seg_f1"] is metrics["au_pro_005"] is None
    assert (list(metrics["recall_by_defect"]), metrics["recall"]["total"]) == (
        ["<i>rust", "speck"],
        1,
    )
    assert "reaches into 1 of 2 boxes" in done.out
    assert "are labelled with boxes" in page
    assert "<i>rust" not in page


def test_the_benchmark_prints_one_table_and_relights(tmp_path, cli, parts):
    done = cli("benchmark", parts.parent, "-o", tmp_path, "--short-side", 112, "--relight")
    flange = json.loads((tmp_path / "results.json").read_bytes())["categories"]["flange"]
    assert done.code == 0
    assert "good: 20 good" in done.out
    assert re.search(rf"flange +{100 * flange['image_auroc']:.1f}", done.out)
    assert flange["relit"]["au_pro_005"] != flange["au_pro_005"]
