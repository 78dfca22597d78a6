"""The ONNX file gives the verdicts of predict."""

from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
from support import marked, weave, with_settings

from superad import Detector, SuperADError
from superad.engines.interface import ENGINE_MARGIN, disagreement
from superad.export.exporting import export_onnx, start_session
from superad.method import ops
from superad.method.regions import fill_closed


def assert_parity(detector, path, images):
    """Against the predict that users run, and more strictly against float32, as the file is."""
    session = start_session(path.read_bytes())
    exact = Detector.from_model(detector.model, precision="float32")
    for image in images:
        names = ["score", "fail", "anomaly_map", "mask"]
        score, fail, anomaly_map, mask = session.run(names, {"image": image})
        assert fail == mask.any()
        for each, margin in ((detector, ENGINE_MARGIN), (exact, 0.01)):
            expected = each.predict(image)
            assert disagreement(score, expected.score, expected.threshold) < margin
            is_close = abs(expected.score / expected.threshold - 1) < margin
            assert is_close or fail == (not expected.passed)
        # The CPU's search by clusters misses more in a frame that is like no good one.
        gap = 0.02 if expected.reason in (None, "defect") else ENGINE_MARGIN
        assert np.abs(anomaly_map - expected.anomaly_map).mean() < gap * expected.anomaly_map.mean()
        if not is_close:
            mask = fill_closed(mask) if detector.model.settings.fill else mask
            assert (mask != expected.mask).sum() <= 0.1 * expected.mask.sum()


@pytest.mark.parametrize(
    ("name", "argument"),
    [
        ("resize_photograph", (28, 98)),
        ("resize_photograph", (28, 42)),
        ("resize", (100, 31)),
        ("block_mean", 7),
        ("box_mean", 5),
        ("box_max", 3),
    ],
)
def test_each_picture_operation_is_the_same_in_onnx(name, argument):
    import ndonnx as ndx

    import superad.export.onnx_ops  # noqa: F401

    image, operation = weave(0, 42, 56), getattr(ops, name)
    values = image if name == "resize_photograph" else image[..., 0].astype(np.float32)
    symbol = ndx.argument(shape=values.shape, dtype=ndx.from_numpy_dtype(values.dtype))
    graph = ndx.build({"values": symbol}, {"result": operation(symbol, argument)})
    (result,) = start_session(graph.SerializeToString()).run(None, {"values": values})
    assert np.abs(result.astype(float) - operation(values, argument)).mean() < 0.01


def test_the_default_recipe_exports_with_its_verdict_whole(tmp_path, cli, detector, parts, good):
    taught = detector.teach(good=marked(good, 112, 45))
    taught.save(tmp_path / "m.superad")
    assert cli("export", tmp_path / "m.superad", "-o", tmp_path / "m.onnx").code == 0
    onnx.checker.check_model(tmp_path / "m.onnx", full_check=True)
    assert [each.version for each in onnx.load(tmp_path / "m.onnx").opset_import] == [20]
    nodes = onnx.load(tmp_path / "m.onnx").graph.node
    assert all(node.domain == "" and node.op_type not in ("If", "Loop") for node in nodes)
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


def test_a_released_model_with_an_arrangement_and_lessons_exports(tmp_path):
    folder = Path(__file__).parent / "data/released/format-2"
    detector = Detector.load(folder / "arranged.superad")
    export_onnx(detector, tmp_path / "m.onnx")
    images = [
        detector.read(folder / f"arranged/{name}.png") for name in ("good", "swapped", "empty")
    ]
    assert_parity(detector, tmp_path / "m.onnx", images)


def test_a_missing_part_fails_in_the_export_too(tmp_path):
    frames = [
        marked(weave(i, 168, 168), 30 + 11 * i, 130 - 9 * i, 18, (170, 120, 60)) for i in range(10)
    ]
    detector = Detector.fit(frames, short_side=168).with_threshold(1e6)
    export_onnx(detector, tmp_path / "m.onnx")
    assert detector.predict(weave(50, 168, 168)).reason == "no_part"
    assert_parity(detector, tmp_path / "m.onnx", [weave(50, 168, 168), frames[0]])


def test_the_paper_recipe_exports_and_filling_is_named(tmp_path, paper, good, rusty):
    filled = with_settings(paper, fill=True)
    assert "--fill" in export_onnx(filled, tmp_path / "m.onnx").notes[0]
    assert_parity(filled, tmp_path / "m.onnx", [good, rusty])


@pytest.mark.parametrize("setting", [{"min_area": 5}, {"foreground": True}])
def test_a_setting_that_decides_verdicts_and_cannot_export_is_refused(tmp_path, paper, setting):
    with pytest.raises(SuperADError, match=r"--(min-area|foreground)"):
        export_onnx(with_settings(paper, **setting), tmp_path / "m.onnx")


def test_a_file_that_disagrees_is_not_left_behind(tmp_path, paper, monkeypatch):
    from superad.export import tracing

    trace = tracing.trace
    monkeypatch.setattr(tracing, "trace", lambda *arguments: trace(*arguments[:-1], 99.0))
    with pytest.raises(SuperADError, match="disagrees"):
        export_onnx(paper, tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


def test_a_size_that_predict_would_refuse_is_refused(tmp_path, cli, model_file):
    done = cli("export", model_file, "-o", tmp_path / "m.onnx", "--size", "900x700")
    assert (done.code, "224x224" in done.err) == (2, True)
