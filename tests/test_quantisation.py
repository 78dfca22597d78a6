"""A model's 8-bit layers: near the float network, and the same on every engine and processor."""

import json
import os

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from support import change_preset, marked, python, weave

from superad import Detector
from superad.engines.devices import open_engine
from superad.engines.interface import ENGINE_MARGIN, disagreement
from superad.engines.quantisation import integer_rows
from superad.export.exporting import export_onnx, start_session
from superad.reports.summary import describe
from superad.settings import Runtime


def features(engine, detector, image):
    picture = detector.scorer.prepare(image).pictures[0]
    return engine.fetch(engine.encode(picture[None].copy(), np.arange(18 * 18)).patches)


@pytest.mark.parametrize("device", ["cpu", "torch-cpu"])
def test_a_defect_that_fit_never_saw_keeps_its_features_and_each_engine_rounds(
    detector, good, device
):
    model, image = detector.model, marked(good, 112, 50, 12, (20, 220, 240))
    network = (
        detector.engine.backbone,
        model.recipe.encoding,
        Runtime(device=device, precision="float32"),
    )
    plain, rounded = (
        features(open_engine(*network, each), detector, image)
        for each in (None, model.quantisation)
    )
    errors = 1 - np.vecdot(plain, rounded)
    assert 2e-4 < errors.mean() < 5e-3
    assert errors.mean(axis=0).max() < 0.03


def test_the_file_holds_the_ranges_and_info_says_so(detector, model_file):
    loaded = Detector.load(model_file)
    assert loaded.model.quantisation.digest == detector.model.quantisation.digest
    assert "int8" in loaded.engine.description
    assert "in 8 bits" in describe(loaded.model)[0]


def test_a_processor_without_vnni_gives_the_same_verdicts(detector, model_file, parts):
    """oneDNN, which OpenVINO computes with, can be told to use nothing newer than AVX2."""
    code = """import json, sys, superad
found = superad.Detector.load(sys.argv[1], precision="float32").predict(sys.argv[2:])
print(json.dumps([(each.score, each.verdict) for each in found]))"""
    files = sorted((parts / "test").glob("*/*.png"))
    done = python(code, model_file, *files, env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"})
    for here, (score, verdict) in zip(
        detector.predict(files), json.loads(done.stdout), strict=True
    ):
        assert disagreement(here.score, score, here.threshold) < ENGINE_MARGIN
        assert verdict == here.verdict or abs(score / here.threshold - 1) < ENGINE_MARGIN


def test_an_exported_file_has_the_integers_and_gives_the_same_verdicts(tmp_path, detector, parts):
    export_onnx(detector, path := tmp_path / "m.onnx")
    assert sum(each.op_type == "MatMulInteger" for each in onnx.load(path).graph.node) >= 66
    session = start_session(path.read_bytes())
    for here in detector.predict(parts / "test"):
        score, fail = session.run(["score", "fail"], {"image": here.image})
        assert disagreement(here.score, score, here.threshold) < ENGINE_MARGIN
        assert fail != here.passed or abs(score / here.threshold - 1) < ENGINE_MARGIN


@given(arrays(np.float32, (3, 8), elements=st.floats(-100, 100, width=32)))
def test_no_two_neighbouring_products_can_overflow_16_bits(rows):
    integers, scales = integer_rows(rows.copy())
    assert 255 * np.abs(integers.astype(int).reshape(3, 4, 2).sum(axis=2)).max() < 2**15
    assert (np.abs(integers * scales[:, None] - rows) <= 0.501 * scales[:, None]).all()


def test_float32_the_paper_recipe_and_a_network_that_suffers_stay_unquantised(monkeypatch, paper):
    good = [weave(seed, 252, 252) for seed in range(2)]
    change_preset(monkeypatch, "lighting", images=0)
    change_preset(monkeypatch, "play", images=0)
    exact = Detector.fit(good, short_side=252, locate="off", precision="float32")
    change_preset(monkeypatch, "quantising", headroom=0.3)
    clipped = Detector.fit(good, short_side=252, locate="off")
    for each in (paper, exact, clipped):
        assert each.model.quantisation is None
        assert "int8" not in each.engine.description


def test_a_few_small_images_of_one_size_do_not_keep_larger_ones_from_8_bits():
    sizes = [(100, 100), (100, 100), (160, 170), (170, 180), (180, 190)]
    assert Detector.fit([weave(seed, *size) for seed, size in enumerate(sizes)]).model.quantisation
