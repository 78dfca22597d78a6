"""The ONNX file gives the verdicts of predict."""

from dataclasses import replace
from unittest.mock import patch

import cv2
import numpy as np
import onnx
import pytest
from support import marked, weave

from superad import Detector, SuperADError
from superad.engines import clusters
from superad.export import exporting as export
from superad.export.exporting import export_onnx


def assert_parity(detector, path, images):
    session = export.start_session(path.read_bytes())
    for image in images:
        expected = detector.predict(image)
        names = ["score", "fail", "anomaly_map", "mask"]
        score, fail, anomaly_map, mask = session.run(names, {"image": image})
        assert score == pytest.approx(expected.score, rel=0.02)
        assert fail == mask.any()
        wanted = expected.anomaly_map
        if image.min() == 255:  # The file searches in full, and on a white frame clusters miss.
            with patch.object(clusters, "PROBES", 10**6):
                wanted = detector.predict(image).anomaly_map
        assert np.abs(anomaly_map - wanted).mean() < 0.02 * wanted.mean()
        if abs(expected.score / expected.threshold - 1) > 0.02:
            assert fail == (not expected.passed)
            assert (mask != expected.mask).sum() <= 0.1 * expected.mask.sum()


def test_the_default_recipe_exports_with_its_verdict_whole(tmp_path, cli, detector, parts, good):
    taught = detector.teach(good=marked(good, 112, 45))
    taught.save(tmp_path / "m.superad")
    assert cli("export", tmp_path / "m.superad", "-o", tmp_path / "m.onnx").code == 0
    onnx.checker.check_model(tmp_path / "m.onnx")
    assert {node.domain for node in onnx.load(tmp_path / "m.onnx").graph.node} == {""}
    images = [detector.read(path) for path in (parts / "test").glob("*/*.png")]
    spoiled = [good * 0, good | 255, cv2.GaussianBlur(good, (0, 0), 5), marked(good, 112, 45)]
    spoiled.append(cv2.convertScaleAbs(good, alpha=2.2))
    assert_parity(taught, tmp_path / "m.onnx", images + spoiled)


def test_tiles_a_region_of_interest_16_bits_and_another_size_export(tmp_path):
    def frame(seed, width=1700):
        return weave(seed, 84, width).astype(np.uint16) * 16

    roi = np.arange(100)[None] < 80
    detector = Detector.fit([frame(seed) for seed in range(5)], roi=roi, short_side=56)
    export_onnx(detector, tmp_path / "m.onnx", (84, 1750))
    marks = [marked(frame(9, 1750), x, 40, 15, (3000, 400, 400)) for x in (875, 1600)]
    marks.append(marked(frame(9, 1750), 500, 0, 9, (3000, 400, 400)))  # The edge counts less.
    assert_parity(detector, tmp_path / "m.onnx", marks)


def test_a_missing_part_fails_in_the_export_too(tmp_path):
    frames = [
        marked(weave(i, 168, 168), 30 + 11 * i, 130 - 9 * i, 18, (170, 120, 60)) for i in range(10)
    ]
    detector = Detector.fit(frames, short_side=168).with_threshold(1e6)
    export_onnx(detector, tmp_path / "m.onnx")
    assert detector.predict(weave(50, 168, 168)).reason == "no_part"
    assert_parity(detector, tmp_path / "m.onnx", [weave(50, 168, 168), frames[0]])


def test_the_paper_recipe_exports_and_filling_is_named(tmp_path, paper, good, rusty):
    filled = Detector.from_model(
        replace(paper.model, settings=replace(paper.model.settings, fill=True))
    )
    assert "--fill" in export_onnx(filled, tmp_path / "m.onnx").notes[0]
    assert_parity(paper, tmp_path / "m.onnx", [good, rusty])


@pytest.mark.parametrize("setting", [{"min_area": 5}, {"foreground": True}])
def test_a_setting_that_decides_verdicts_and_cannot_export_is_refused(tmp_path, paper, setting):
    model = replace(paper.model, settings=replace(paper.model.settings, **setting))
    with pytest.raises(SuperADError, match=r"--(min-area|foreground)"):
        export_onnx(Detector.from_model(model), tmp_path / "m.onnx")


def test_a_file_that_disagrees_is_not_left_behind(tmp_path, paper, monkeypatch):
    build = export.build_graph
    monkeypatch.setattr(
        export, "build_graph", lambda model, *rest: build(replace(model, threshold=99.0), *rest)
    )
    with pytest.raises(SuperADError, match="disagrees"):
        export_onnx(paper, tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


def test_a_size_that_predict_would_refuse_is_refused(tmp_path, cli, model_file):
    done = cli("export", model_file, "-o", tmp_path / "m.onnx", "--size", "900x700")
    assert (done.code, "224x224" in done.err) == (2, True)
