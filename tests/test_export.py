"""The ONNX file gives the verdicts of predict."""

from functools import cache
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
import onnx
import pytest
from msgspec.structs import replace
from support import lever, marked, unquantised, weave, with_settings

from superad import Detector, SuperADError
from superad.engines.interface import ENGINE_MARGIN, SearchRecipe, disagreement
from superad.export.exporting import export_onnx, start_session
from superad.method import ops
from superad.method.regions import fill_closed


@cache
def sketched(sketches):
    return [sketches.of(group) for group in sketches.groups]


def float_shortlists(index, queries, barred_places):
    """Those of the file. The CPU draws its own up in 8 bits, and so misses other entries."""
    sketches, listed = index._sketches, []
    for group, (basis, centre, table) in zip(sketches.groups, sketched(sketches), strict=True):
        nearness = (np.hstack([*queries[group]]) @ basis - centre) @ table.T
        nearness -= np.vecdot(table, table) / 2
        nearness[:, barred_places] = -np.inf
        best = nearness.reshape(-1, *sketches.sections.shape).argmax(axis=2)
        listed.append(sketches.sections[np.arange(len(sketches.sections)), best])
    return np.stack(listed)


def assert_parity(detector, path, images):
    """Against the predict that users run, and more strictly against one that works as the file.

    That one is in float32, has its shortlists, searches about as many patches in full, and does not
    tidy the mask.
    """
    from superad.export.onnx_search import FEWEST_CHECKED

    session, recipe = start_session(path.read_bytes()), detector.model.recipe
    recipe = replace(recipe, mask=replace(recipe.mask, tidying=None))
    exact = Detector.from_model(replace(detector.model, recipe=recipe), precision="float32")
    for image in images:
        names = ["score", "fail", "anomaly_map", "mask"]
        score, fail, anomaly_map, mask = session.run(names, {"image": image})
        assert fail == mask.any()
        with (
            mock.patch("superad.engines.shortlists.SPARE", FEWEST_CHECKED),
            mock.patch("superad.engines.shortlists.Shortlists._likely", float_shortlists),
        ):
            as_the_file = exact.predict(image)
        for expected, margin in ((detector.predict(image), ENGINE_MARGIN), (as_the_file, 0.01)):
            if expected.reason in (None, "defect"):  # A faulty frame fails whatever its score.
                assert disagreement(score, expected.score, expected.threshold) < margin
            is_close = abs(expected.score / expected.threshold - 1) < margin
            assert is_close or fail == (not expected.passed)
        # The CPU's search misses more in a frame that is like no good one.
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
        ("patch_colours", 14),
        ("to_grey", (0.2, 0.5, 0.3)),
    ],
)
def test_each_picture_operation_is_the_same_in_onnx(name, argument):
    import ndonnx as ndx

    import superad.export.onnx_ops  # noqa: F401

    image, operation = weave(0, 42, 56), getattr(ops, name)
    values = (
        image
        if name in ("resize_photograph", "patch_colours", "to_grey")
        else image[..., 0].astype(np.float32)
    )
    symbol = ndx.argument(shape=values.shape, dtype=ndx.from_numpy_dtype(values.dtype))
    graph = ndx.build({"values": symbol}, {"result": operation(symbol, argument)})
    (result,) = start_session(graph.SerializeToString()).run(None, {"values": values})
    assert np.abs(result.astype(float) - operation(values, argument)).mean() < 0.01


@pytest.mark.parametrize("samples", [1, 2, 3])
def test_shrinking_by_samples_is_the_same_in_onnx(samples):
    import ndonnx as ndx

    import superad.export.onnx_ops  # noqa: F401

    image, symbol = weave(0, 61, 83), ndx.argument(shape=(61, 83, 3), dtype=ndx.uint8)
    graph = ndx.build({"image": symbol}, {"result": ops.shrink(symbol, (14, 28), samples)})
    (result,) = start_session(graph.SerializeToString()).run(None, {"image": image})
    assert np.abs(result.astype(float) - ops.shrink(image, (14, 28), samples)).mean() < 0.05


@pytest.mark.parametrize("samples", [None, 1, 3])
def test_a_warp_is_the_same_in_onnx(samples):
    import ndonnx as ndx

    import superad.export.onnx_ops  # noqa: F401

    def warp(values, matrix):
        if samples:
            return ops.resample(values, matrix, (30, 20), samples)
        return ops.warp(values, matrix, (30, 20))

    values = weave(0, 42, 56) if samples else weave(0, 42, 56)[..., 0].astype(np.float32)
    matrix = np.array([[1.2, -0.7, 20.3], [0.7, 1.2, -2.6]], np.float32)
    symbol = ndx.argument(shape=values.shape, dtype=ndx.from_numpy_dtype(values.dtype))
    graph = ndx.build({"values": symbol}, {"result": warp(symbol, ndx.asarray(matrix))})
    (result,) = start_session(graph.SerializeToString()).run(None, {"values": values})
    assert np.abs(result.astype(float) - warp(values, matrix)).mean() < 0.2


@pytest.mark.parametrize("share_barred", [0, 0.5])
@pytest.mark.parametrize("joint", [False, True])
def test_the_files_search_finds_what_ranks_highest_and_is_never_too_near(joint, share_barred):
    import ndonnx as ndx

    from superad.export.onnx_search import OnnxSearch

    random = np.random.default_rng(0)
    queries, bank = (random.normal(size=(2, count, 48)) for count in (1100, 2000))
    queries, bank = (np.float32(x / np.linalg.norm(x, axis=2)[..., None]) for x in (queries, bank))
    barred, counts = random.random(2000) < share_barred, np.float32(np.arange(1100) % 20 == 0)
    symbol = ndx.argument(shape=queries.shape, dtype=ndx.float32)
    search = OnnxSearch(bank, SearchRecipe(joint=joint, sketch=16, shortlist=6))
    matches = search.search(symbol, 3, barred, lambda x: x[0, :] * counts)
    graph = ndx.build({"queries": symbol}, vars(matches))
    distances, entries = start_session(graph.SerializeToString()).run(None, {"queries": queries})
    excess = distances - (1 - queries @ bank[:, ~barred].mT).min(axis=2)
    assert not barred[entries].any()
    assert excess.min() > -1e-5
    assert excess[:, counts > 0].max() < 1e-5 < excess.mean()


def test_a_located_part_exports_with_its_zones_and_known_defects(tmp_path, located):
    shapes = [("arm", [[130, 95], [172, 129]]), ("ignore", [[62, 98], [90, 126]])]
    zones = {"shapes": [{"label": x, "points": y, "shape_type": "rectangle"} for x, y in shapes]}
    taught = located.with_zones(zones, lever(30)).teach(bad=lever(31, mark=30), kind="crack")
    export_onnx(taught, tmp_path / "m.onnx")
    images = [lever(40, 100, 120, 70), lever(41, 120, 105, -130, mark=20), lever(42, 400)]
    images += [marked(lever(43), 30, 30, 12), lever(44, 185), lever(45)[..., ::-1].copy()]
    assert [taught.predict(each).passed for each in images] == [True] + [False] * 5
    assert_parity(taught, tmp_path / "m.onnx", images)


def test_the_default_recipe_exports_with_its_verdict_whole(tmp_path, cli, detector, parts, good):
    taught = unquantised(detector).teach(good=marked(good, 112, 45))
    taught.save(tmp_path / "m.superad")
    assert cli("export", tmp_path / "m.superad", "-o", tmp_path / "m.onnx").code == 0
    onnx.checker.check_model(tmp_path / "m.onnx", full_check=True)
    assert [each.version for each in onnx.load(tmp_path / "m.onnx").opset_import] == [20]
    nodes = onnx.load(tmp_path / "m.onnx").graph.node
    assert all(node.domain == "" and node.op_type != "Loop" for node in nodes)
    # ndonnx guards reductions against empty arrays. A product in such a branch would be slow.
    branches = [each.g for node in nodes if node.op_type == "If" for each in node.attribute]
    assert not any(node.op_type == "MatMul" for branch in branches for node in branch.node)
    images = [detector.read(path) for path in (parts / "test").glob("*/*.png")]
    spoiled = [good * 0, good | 255, cv2.GaussianBlur(good, (0, 0), 5), marked(good, 112, 45)]
    spoiled.append(cv2.convertScaleAbs(good, alpha=2.2))
    assert_parity(taught, tmp_path / "m.onnx", images + spoiled)


def test_tiles_a_region_of_interest_16_bits_and_another_size_export(tmp_path):
    def frame(seed, width=1700):
        return weave(seed, 84, width).astype(np.uint16) * 16

    roi = np.arange(100)[None] < 80
    good = [frame(seed) for seed in range(5)]
    detector = Detector.fit(good, roi=roi, short_side=56, precision="float32")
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
