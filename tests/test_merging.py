"""A close-up's background in fewer tokens, on a model of the size that users fit."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from support import lever, marked

from superad import Detector
from superad.engines.interface import ENGINE_MARGIN, disagreement
from superad.export.exporting import export_onnx
from superad.method.merging import merge_background


@pytest.fixture(scope="module")
def merged():
    poses = np.random.default_rng(0).uniform((100, 100, -20), (124, 124, 20), (5, 3))
    return Detector.fit([lever(seed, *pose) for seed, pose in enumerate(poses)], short_side=600)


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=7)))
def test_each_patch_is_in_one_token_with_only_neighbouring_background(background):
    groups, tokens = merge_background(background)
    for token, group in enumerate(groups):
        assert set(group) == set(np.flatnonzero(tokens == token))
        assert len(set(group)) == 1 or background.ravel()[group].all()
        assert np.ptp(np.divmod(group, background.shape[1]), axis=1).max() <= 1


def test_the_part_is_never_merged_and_a_speck_beside_it_is_still_found(merged):
    image = lever(61)
    framing = merged.scorer.prepare(image).framing
    groups, tokens = framing.merging
    assert len(groups) < 0.9 * len(tokens)
    x, y = framing.centres()[: len(tokens)][np.bincount(tokens)[tokens] == 4].astype(int).T
    assert image[y, x, 0].max() < 100
    assert merged.predict(image).passed
    for at in (0, len(x) // 2):
        assert merged.predict(marked(image, int(x[at]), int(y[at]), 2)).mask[y[at], x[at]]


def test_pytorch_and_an_exported_file_merge_and_round_alike(tmp_path, merged):
    assert merged.model.quantisation
    other, image = Detector.from_model(merged.model, device="torch-cpu"), lever(62, mark=30)
    here, there = merged.predict(image), other.predict(image)
    assert here.reason == there.reason == "defect"
    assert disagreement(here.score, there.score, here.threshold) < ENGINE_MARGIN
    assert export_onnx(merged, tmp_path / "m.onnx").largest_difference < ENGINE_MARGIN
