"""The paper's method, step by step."""

import cv2
import numpy as np
import pytest
from support import marked, weave

from superad import Detector
from superad.method.foreground import foreground_mask
from superad.method.references import choose_references
from superad.method.regions import fill_closed
from superad.model.presets import PAPER
from superad.settings import Settings

SMALL = {"recipe": "paper", "backbone": "small", "short_side": 168}


def test_the_recipe_has_the_papers_values():
    settings = PAPER.complete(Settings())
    assert (settings.backbone, settings.short_side, settings.references) == ("large", 672, 16)


def test_references_are_the_greedy_k_centres_of_the_full_distance_matrix():
    tokens = np.random.default_rng(0).normal(size=(60, 20)).astype(np.float32)
    distances = np.linalg.norm(tokens[:, None] - tokens, axis=2)
    chosen = [np.linalg.norm(distances, axis=1).argmax()]
    while len(chosen) < 16:
        chosen.append(distances[chosen].min(axis=0).argmax())
    assert choose_references(tokens, 16) == chosen
    assert choose_references(tokens[:9], 16) == list(range(9))


def test_the_map_is_the_raw_mean_cosine_distance_and_the_score_its_top_per_cent(paper, rusty):
    layout = paper.model.geometry.layout((224, 224))

    def encode(source):
        tiles = layout.tiles(layout.to_working(paper.read(source)))
        return paper.engine.encode(tiles, layout.kept()).patches

    references = [source.name for source in paper.model.sources]
    bank = np.concatenate([encode(name) for name in references], axis=1)
    scores = (1 - encode(rusty) @ bank.transpose(0, 2, 1)).min(axis=2).mean(axis=0)
    found = paper.predict(rusty)
    assert len(references) == 4
    assert np.abs(found.anomaly_map - cv2.resize(scores.reshape(12, 12), (224, 224))).max() < 3e-3
    assert found.score == pytest.approx(scores.max(), abs=3e-3)  # 1% of 144 patches is one.


@pytest.mark.parametrize("sign", [1, -1])
def test_the_foreground_is_the_more_varied_side_grown_by_one_patch(sign):
    random = np.random.default_rng(0)
    tokens = random.normal(0, 0.1, (20, 20, 8)).astype(np.float32)
    tokens[5:11, 8:14] = random.normal(0, 1, (6, 6, 8))
    tokens[5:11, 8:14, 0] += 40 * sign
    expected = np.zeros((20, 20), bool)
    expected[4:12, 7:15] = True
    assert np.array_equal(
        foreground_mask(PAPER.foreground, tokens.reshape(400, 8), (20, 20)), expected
    )


def test_the_background_scores_zero_but_stays_in_the_bank(good_files, good):
    fitted = Detector.fit(good_files[:2], **SMALL | {"short_side": 392}, foreground=True)
    assert 0 < (fitted.measure(good).patch_scores == 0).mean() < 1
    assert len(fitted.model.bank) == 2 * 28 * 28


def test_filling_closes_a_ring_but_not_a_bay():
    ring = cv2.circle(np.zeros((40, 40), np.uint8), (20, 20), 12, 1, 2) > 0
    assert fill_closed(ring)[20, 20]
    ring[18:22, 25:] = False
    assert np.array_equal(fill_closed(ring), ring)


@pytest.mark.parametrize("recipe", ["paper", "default"])
def test_rotated_references_let_a_turned_part_match(recipe):
    def bar(seed):
        return cv2.rectangle(weave(seed, 112, 112), (20, 46), (92, 66), (30, 60, 200), -1)

    options = SMALL | {"recipe": recipe, "short_side": 112, "locate": "off"}
    plain, turned = (Detector.fit([bar(0), bar(1)], **options, rotate=r) for r in (False, True))
    assert np.unique(turned.model.bank.rotation).tolist() == list(range(0, 360, 45))
    assert len(turned.model.bank) == len(plain.model.bank) + 7 * 2 * 64
    upright = np.rot90(bar(5))
    assert turned.predict(upright).score < 0.7 * plain.predict(upright).score


def test_under_the_paper_recipe_a_suspect_stays_a_reference_but_sets_no_threshold(
    paper, good_files
):
    images = [paper.read(path) for path in good_files[:12]]
    images[3] = marked(images[3], 60, 112, 16)
    fitted = Detector.fit(images, **SMALL)
    assert len(fitted.model.good_set.suspects) == 1
    assert len(fitted.model.bank) == 12 * 144
    assert fitted.threshold < 0.7 * fitted.model.good_set.suspects[0].score


def test_another_size_is_judged_at_the_papers_scale_but_never_in_silence(paper, good):
    assert "448x448" in paper.predict(cv2.resize(good, (448, 448))).warnings[0]
