"""The two engines against transformers, brute force and each other."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import transformers
from support import unquantised, weave
from threadpoolctl import threadpool_info, threadpool_limits

from superad import Detector, EngineError, SettingsError
from superad.batch.cluster import actor_device
from superad.engines.backbones import find_backbone
from superad.engines.devices import open_engine, resolve_device
from superad.engines.interface import ENGINE_MARGIN, disagreement
from superad.engines.openvino_import import import_openvino
from superad.engines.positions import position_table
from superad.engines.torch_engine import TorchEngine, safe_half
from superad.model.presets import DEFAULT, PAPER
from superad.settings import Runtime

NO_GPU = not torch.cuda.is_available()
CUDA = pytest.param("cuda", marks=pytest.mark.skipif(NO_GPU, reason="There is no CUDA device."))
TINY = {"hidden_size": 64, "num_hidden_layers": 4, "num_attention_heads": 2}


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def random_backbone(folder, config):
    torch.manual_seed(0)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    return str(folder)


@pytest.mark.parametrize("registers", [0, 4])
def test_the_graph_computes_what_transformers_does(tmp_path, registers):
    """The real small model, and a random one with registers. 518 px needs no resampling."""
    config = transformers.Dinov2WithRegistersConfig(**TINY, image_size=518, patch_size=14)
    name = random_backbone(tmp_path, config) if registers else "small"
    engine = open_engine(find_backbone(name), PAPER.encoding, Runtime(precision="float32"))
    model = transformers.AutoModel.from_pretrained(engine.backbone.folder)
    image = weave(0, 518, 518)
    pixels = (image / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    with torch.no_grad():
        batch = torch.tensor(pixels).float().permute(2, 0, 1)[None]
        states = model(batch, output_hidden_states=True).hidden_states
        expected = np.stack(
            [
                model.layernorm(states[n])[0]
                for n in engine.backbone.blocks_at(PAPER.encoding.depths)
            ]
        )
    features = engine.encode(image[None], np.arange(37 * 37))
    assert np.abs(features.patches - unit(expected[:, 1 + registers :])).max() < 1e-3
    assert np.abs(features.class_token - expected[-1, 0]).max() < 1e-2


@pytest.mark.parametrize("grid", [(24, 32), (48, 57), (5, 74)])
@pytest.mark.parametrize("registers", [False, True])
def test_the_position_table_is_resampled_as_the_models_were_trained(grid, registers):
    table = np.random.default_rng(0).normal(size=(1, 1 + 37 * 37, 8)).astype(np.float32)
    square = torch.tensor(table[:, 1:]).reshape(1, 37, 37, 8).permute(0, 3, 1, 2)
    offset = {"scale_factor": [(side + 0.1) / 37 for side in grid]}
    options = {"size": grid, "antialias": True} if registers else offset
    expected = torch.nn.functional.interpolate(square, mode="bicubic", **options)
    got = position_table(table, grid, registers)[0, 1:]
    assert np.abs(got - expected[0].flatten(1).T.numpy()).max() < 1e-4


@pytest.mark.parametrize("device", ["cpu", "torch-cpu", CUDA])
@pytest.mark.parametrize("share_barred", [0, 0.3, 0.999])
@pytest.mark.parametrize("recipe", [PAPER, DEFAULT], ids=["by layer", "joint"])
def test_a_search_is_exact_where_a_score_is_made_and_never_too_near(device, share_barred, recipe):
    """Random vectors have no principal components, so this is the CPU search's worst case."""
    engine = open_engine(
        find_backbone("small"), PAPER.encoding, Runtime(device=device, precision="float32")
    )
    random = np.random.default_rng(0)
    queries, bank = (unit(random.normal(size=(2, count, 48))) for count in (4200, 4500))
    barred = random.random(4500) < share_barred
    matches = engine.nearest(engine.place(queries), engine.index(bank, recipe.search), 42, barred)
    truth = (1 - queries @ bank[:, ~barred].mT).min(axis=2)
    assert not barred[matches.entries].any()
    assert (matches.distances > truth - 1e-5).all()
    matched = np.take_along_axis(bank, matches.entries[..., None], axis=1)
    assert np.abs(1 - (matched * queries).sum(axis=2) - matches.distances).max() < 1e-5
    found, true = (np.sort(each.mean(axis=0))[-42:] for each in (matches.distances, truth))
    assert np.abs(found - true).max() < 1e-5


def test_a_query_that_counts_for_nothing_still_gets_a_finite_distance():
    engine, random = (
        open_engine(find_backbone("small"), PAPER.encoding, Runtime()),
        np.random.default_rng(0),
    )
    queries, bank = (unit(random.normal(size=(2, count, 48))) for count in (400, 4500))
    weights, barred = np.arange(400) < 200, random.random(4500) < 0.999
    index = engine.index(bank, DEFAULT.search)
    matches = engine.nearest(engine.place(queries), index, 3, barred, lambda x: x[0] * weights)
    assert np.isfinite(matches.distances).all()


@pytest.mark.parametrize(
    ("recipe", "share"), [(PAPER, 0.01), (DEFAULT, 0.06)], ids=["by layer", "joint"]
)
def test_the_shortlists_change_a_real_map_little(detector, rusty, recipe, share):
    engine, bank = detector.engine, detector.model.bank.vectors
    queries = detector.scorer.search(
        detector.scorer.encode(detector.scorer.prepare(rusty))
    ).fetch_queries()
    truth = (1 - queries @ bank.astype(np.float32).mT).min(axis=2)
    found = engine.nearest(queries, engine.index(bank, recipe.search)).distances
    assert np.abs(found - truth).mean() < share * truth.mean()


def assert_agree(one, other, images, margin):
    for image in images:
        here, there = one.predict(image), other.predict(image)
        assert disagreement(here.score, there.score, here.threshold) < margin
        assert there.verdict == here.verdict or abs(here.score / here.threshold - 1) < margin


@pytest.mark.parametrize("device", ["torch-cpu", CUDA])
def test_the_engines_agree_on_the_demos_images(model_file, parts, device):
    engines = (Detector.load(model_file, device=each) for each in ("cpu", device))
    assert_agree(*engines, (parts / "test").glob("*/*.png"), ENGINE_MARGIN)


@pytest.mark.parametrize("device", ["torch-cpu", CUDA])
def test_in_float32_they_agree_within_one_per_cent(detector, parts, device):
    engines = (unquantised(detector, device=x, precision="float32") for x in ("cpu", device))
    assert_agree(*engines, (parts / "test").glob("*/*.png"), 0.01)


def test_bfloat16_is_used_only_where_openvino_would_choose_it():
    preferred = import_openvino().Core().get_property("CPU", "INFERENCE_PRECISION_HINT")
    engine = open_engine(find_backbone("small"), PAPER.encoding, Runtime())
    assert ("bfloat16" in engine.description) == (preferred.get_type_name() == "bf16")


def test_threads_get_the_very_same_map_and_leave_blas_as_it_was(detector, rusty):
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(3) as pool:
        maps = [each.anomaly_map for each in pool.map(detector.predict, [rusty] * 6)]
        assert {
            each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"
        } == {2}
    assert all(np.array_equal(each, maps[0]) for each in maps)


@pytest.mark.parametrize(("in_8_bits", "margin"), [(False, 0.02), (True, ENGINE_MARGIN)])
def test_half_precision_stays_near(detector, rusty, in_8_bits, margin):
    quantisation = detector.model.quantisation if in_8_bits else None
    exact = detector if in_8_bits else unquantised(detector, precision="float32")
    network = (find_backbone("small"), exact.model.recipe.encoding)
    half = TorchEngine(*network, "cpu", Runtime(), torch.float16, quantisation)
    assert_agree(exact, Detector(exact.model, half, Runtime()), [rusty], margin)


@pytest.mark.parametrize("own", [None, [0.1, 0.2, 0.3]])
def test_a_plain_vit_gets_its_own_normalisation_and_the_model_keeps_it(tmp_path, own):
    name = random_backbone(tmp_path, transformers.ViTConfig(**TINY, intermediate_size=128))
    if own:
        (tmp_path / "preprocessor_config.json").write_text(f'{{"image_mean": {own}}}', "utf-8")
    image = weave(0, 224, 224)
    fitted = Detector.fit(
        [image], backbone=name, device="torch-cpu", recipe="paper", short_side=224
    )
    fitted.save(tmp_path / "m.superad")
    engine = Detector.load(tmp_path / "m.superad", device="torch-cpu").engine
    pixels = torch.tensor((image / 255 - (own or 0.5)) / 0.5).float().permute(2, 0, 1)[None]
    expected = transformers.AutoModel.from_pretrained(name)(pixels).last_hidden_state[0, 0]
    found = engine.encode(image[None].copy(), np.arange(14 * 14)).class_token
    assert np.abs(engine.fetch(found) - expected.detach().numpy()).max() < 1e-3


def test_auto_leaves_out_a_gpu_whose_driver_cannot_be_used(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    for usable, device in ((False, "cpu"), (True, "cuda:0")):
        monkeypatch.setattr(torch.cuda, "is_available", lambda usable=usable: usable)
        assert resolve_device("auto") == device


def test_on_ray_auto_asks_for_a_gpu_for_each_actor_if_the_cluster_has_any():
    assert actor_device("auto", {"CPU": 8, "GPU": 2}) == actor_device("cuda:1", {}) == "cuda"
    assert actor_device("auto", {"CPU": 8}) == actor_device("cpu", {"GPU": 2}) == "cpu"


def test_a_randomly_initialised_dinov3_finds_a_mark_in_place(tmp_path):
    config = transformers.DINOv3ViTConfig(**TINY, intermediate_size=128, num_register_tokens=4)
    name = random_backbone(tmp_path, config)
    good = [weave(seed, 128, 192) for seed in range(6)]
    fitted = Detector.fit(good, backbone=name, device="torch-cpu", short_side=128)
    image = weave(9, 128, 192)
    image[32:48, 144:160] = (255, 0, 0)
    x, y = fitted.predict(image).regions[0].peak
    assert 144 <= x < 160
    assert 32 <= y < 48
    assert safe_half(fitted.engine.backbone, has_bfloat16=True) == torch.bfloat16
    assert safe_half(fitted.engine.backbone, has_bfloat16=False) == torch.float32
    with pytest.raises(EngineError, match="torch-cpu"):
        Detector.fit(good, backbone=name)


def test_a_device_that_is_absent_or_misspelt_is_a_clear_error():
    with pytest.raises(EngineError, match="cuda:99 was asked for"):
        open_engine(find_backbone("small"), PAPER.encoding, Runtime(device="cuda:99"))
    with pytest.raises(SettingsError, match="not 'gpu'"):
        open_engine(find_backbone("small"), PAPER.encoding, Runtime(device="gpu"))


@pytest.mark.parametrize("where", ["GPU", "CPU"])
def test_running_out_of_memory_is_a_clear_error(model_file, good, monkeypatch, where):
    def exhausted(*_, **__):
        if where == "CPU":
            torch.empty(2**60, dtype=torch.uint8)
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB")

    detector = Detector.load(model_file, device="torch-cpu")
    monkeypatch.setattr(torch, "baddbmm", exhausted)
    with pytest.raises(EngineError, match="ran out of memory"):
        detector.predict(good)
