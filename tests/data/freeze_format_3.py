"""Write the files in released/format-3: models of format 3, and a station of schema 2.

It needs that release's code, so run it with a checkout of commit d34f692:

    PYTHONPATH=CHECKOUT/src:CHECKOUT/tests python tests/data/freeze_format_3.py FOLDER

To keep the files small, the banks are tiny, and only the located model has all four layers and
their whitening. The scores are those of float32 arithmetic.
"""

import json
import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import cv2
import numpy as np
from msgspec.structs import replace
from serving import quick_station
from support import lever, marked, save, unquantised, wait_for, weave

from superad import Detector
from superad.imaging.drawing import encode_png
from superad.model.presets import DEFAULT, PRESETS
from superad.station.drafts import building

FOLDER = Path(sys.argv[1])
EXACT = {"precision": "float32"}
OTHER_RATES = (0.002, 0.1, 0.3)
BLUE = (20, 60, 200)
COLOURS = ((200, 60, 50), (60, 160, 70), (60, 80, 200), (220, 200, 60))


def use_small_recipe(entries, all_layers=False):
    """Make the default recipe give small files."""
    bank, arrangement, *colours = DEFAULT.terms
    varied = entries // 4
    recipe = replace(
        DEFAULT,
        sampling=replace(
            DEFAULT.sampling, entries=entries, relit_entries=varied, moved_entries=varied
        ),
        terms=(bank, replace(arrangement, fold=16), *colours),
        # A small close-up then gets 8-bit layers and a merged background, as a large one does.
        quantising=replace(DEFAULT.quantising, fewest_patches=1),
        locator=replace(DEFAULT.locator, merging_from=1),
    )
    if not all_layers:
        encoding = replace(recipe.encoding, depths=(4 / 12, 1.0))
        defects = replace(recipe.defects, good_patches=4, fold=16)
        recipe = replace(recipe, encoding=encoding, whitening=None, defects=defects)
    PRESETS["default"] = recipe


def rectangle(label, x0, y0, x1, y1):
    return {"label": label, "shape_type": "rectangle", "points": [[x0, y0], [x1, y1]]}


def answer(detector, path):
    found = detector.predict(path)
    if found.reason in (None, "defect"):  # Another processor must come to the same verdict.
        assert abs(found.score / found.threshold - 1) > 0.1, (path, found)
    return {
        "verdict": found.verdict,
        "reason": found.reason,
        "score": found.score,
        "area": int(found.mask.sum()),
        "kinds": found.kinds,
        "zone": found.regions[0].zone if found.regions else None,
        "term": deciding_term(detector, found.image),
    }


def deciding_term(detector, image):
    """The term with the highest score. It shows a reader what each image is there for."""
    framing = detector.scorer.prepare(image).framing
    maps = detector.measure(image).term_maps
    scores = {
        term.name: term.gain * term.recipe.score(values, framing)
        for term, values in zip(detector.model.terms, maps, strict=True)
    }
    return max(scores, key=scores.get)


def freeze(name, detector, images):
    """Store a model and its images, and return what the tests expect of them."""
    path = FOLDER / f"{name}.superad"
    detector.save(path)
    loaded = Detector.load(path, **EXACT)
    model = loaded.model
    good = model.good_set
    files = {key: save(FOLDER / name / f"{key}.png", image) for key, image in images.items()}
    expected = {
        "id": model.id,
        "threshold": model.threshold,
        "thresholds_by_rate": [[rate, model.calibrated_threshold(rate)] for rate in OTHER_RATES],
        "lessons": [[x.picture.name, x.label, x.who, x.why, x.time] for x in model.lessons],
        "audit": {
            "twins": good.twins,
            "suspects": [each.name for each in good.suspects if not each.is_variant],
            "variants": [each.name for each in good.suspects if each.is_variant],
            "shared_marks": [[each.name, *each.shared_with] for each in good.shared_marks],
            "groups": model.groups.examples if model.groups else [],
        },
        "answers": {key: answer(loaded, file) for key, file in files.items()},
    }
    if model.quantisation:
        plain = unquantised(loaded, **EXACT)
        expected["unquantised"] = {key: answer(plain, file) for key, file in files.items()}
    return expected


def coarse(image):
    """Without the lowest bits of its noise, which would be most of its file."""
    return image // 4 * 4 + 2


def freeze_located():
    """A part that is found first, with 8-bit layers, merging, zones and both kinds of lesson."""
    use_small_recipe(200, all_layers=True)
    poses = np.random.default_rng(0).uniform((100, 100, -30), (124, 124, 30), (12, 3))
    fitted = Detector.fit([lever(seed, *pose) for seed, pose in enumerate(poses)], short_side=224)
    assert fitted.model.quantisation
    assert fitted.model.locator.background.any()
    zones = [rectangle("arm", 122, 92, 176, 132), rectangle("ignore", 44, 84, 82, 140)]
    stamped = coarse(marked(lever(31), 114, 112, 10, BLUE))
    taught = fitted.with_zones({"shapes": zones}, lever(30)).teach(
        good={"stamp": stamped},
        bad={"crack": lever(32, mark=30)},
        kind="crack",
        who="night shift",
        why="Prüfung",
    )
    images = {
        "good": lever(40, 105, 118, 15),
        "stamp": stamped,
        "crack": lever(41, 118, 106, -20, mark=40),
        "ignored": marked(lever(42), 61, 112, 8, (250, 250, 250)),
        "green": lever(43, colour=(110, 200, 60)),
        "burnt": lever(44, colour=(80, 56, 24)),
        "empty": lever(45, 900, 900),
        "dark": lever(46) // 4,
    }
    images = {key: coarse(image) for key, image in images.items()}
    # A threshold that the user has set. It keeps the good parts clear of 8-bit rounding, too.
    threshold = 1.15 * taught.threshold
    assert not fitted.predict(images["stamp"], threshold).passed
    assert not fitted.predict(images["ignored"], threshold).passed
    return freeze("located", taught.with_threshold(threshold), images)


def freeze_tiled():
    """A strip of two tiles, whose threshold is raised for play."""

    def strip(seed):
        return weave(seed, 42, 1120) // 8 * 8 + np.uint8([12, 6, 0])

    use_small_recipe(100)
    fitted = Detector.fit(map(strip, range(7)), short_side=42, **EXACT)
    assert fitted.model.good_set.raised_for_play > 1
    assert len(fitted.model.geometry.layout((42, 1120)).starts(1)) == 2
    images = {
        "good": strip(20),
        "seam": marked(strip(21), 560, 21),
        "edge": marked(strip(22), 0, 0, 14),
        "grey": strip(23)[..., [1, 1, 1]],
    }
    return freeze("tiled", fitted, images)


def tray(seed, order=(0, 1, 2, 3)):
    """Four pieces in a fixture. None leaves a place empty."""
    image = (weave(seed, 126, 126) // 16 + 110).astype(np.uint8)
    for place, piece in enumerate(order):
        if piece is not None:
            centre = (34 + 58 * (place % 2), 34 + 58 * (place // 2))
            cv2.drawMarker(image, centre, COLOURS[piece], piece, 34, 6)
    return image


def freeze_audited():
    """A fixture whose good images hold all that the audit can find."""
    use_small_recipe(300)
    good = {f"tray {seed}": tray(seed) for seed in range(14)}
    for seed in (40, 41, 42):
        good[f"stamped {seed}"] = marked(tray(seed), 63, 63, 10, (250, 250, 250))
    good["copy"] = good["tray 0"].copy()
    good["spoiled"] = marked(tray(16), 63, 20, 9, (0, 0, 0))
    good["gauze"] = cv2.addWeighted(tray(17), 1, weave(18, 126, 126), 1.5, -195)
    fitted = Detector.fit(good, short_side=126, locate="off", **EXACT)
    images = {
        "good": tray(20),
        "swapped": tray(22, (0, 1, 3, 2)),
        "missing": tray(23, (0, None, 2, 3)),
        "empty": tray(24, ()),
        "dark": tray(25) // 4,
        "glaring": cv2.convertScaleAbs(tray(26), alpha=2.2),
        "blurred": cv2.GaussianBlur(tray(27), (0, 0), 4),
    }
    expected = freeze("audited", fitted, images)
    assert all(names for key, names in expected["audit"].items() if key != "groups")
    return expected


def marble(seed):
    blots = np.random.default_rng(seed).integers(95, 166, (9, 9, 1), np.uint8).repeat(3, axis=2)
    return cv2.resize(blots, (84, 84), interpolation=cv2.INTER_CUBIC)


def panel(seed, grey=130):
    image = np.full((84, 84, 3), 230, np.uint8)
    image[16:68, 14:70] = grey
    noise = np.random.default_rng(seed).normal(0, 2, (84, 84, 1))
    return (image + noise).astype(np.uint8)


def freeze_grouped():
    """Two products in one model."""
    use_small_recipe(200)
    good = {f"marble {seed}": marble(seed) for seed in range(6)}
    good |= {f"panel {seed}": panel(seed) for seed in range(6)}
    fitted = Detector.fit(good, short_side=84, locate="off", **EXACT)
    assert fitted.model.groups.sizes == (6, 6)
    images = {
        "marble": min(map(marble, range(20, 30)), key=lambda image: fitted.predict(image).score),
        "panel": panel(20),
        "stained-marble": marked(marble(21), 30, 28, 10),
        "stained-panel": marked(panel(21), 42, 42, 4, (60, 60, 60)),
        "burnt-panel": panel(22, grey=50),
    }
    return freeze("grouped", fitted, images)


def fit_here(good, options, output, run):
    """The station fits in another process, which would not have the small recipe."""
    Detector.fit(good, **options).save(output)


def fit_a_draft(client):
    client.post("/api/drafts", json={"product": "linen"}).raise_for_status()
    for seed in range(30, 36):
        files = {"image": (f"{seed}.png", encode_png(weave(seed, 56, 56)))}
        client.post("/api/drafts/1/images", files=files, data={"use": "good"}).raise_for_status()
    with mock.patch.object(building, "fit_apart", fit_here):
        client.post("/api/drafts/1/fit").raise_for_status()
        wait_for(lambda: client.get("/api/drafts/1").json()["job"] is None)
    draft = client.get("/api/drafts/1").json()
    assert draft["is_fitted"], draft
    return draft


def freeze_station():
    """A model, and a station that has served it: history, lessons, versions and a fitted draft."""
    use_small_recipe(32)
    cloth = Detector.fit([weave(seed, 56, 56) for seed in range(7)], short_side=56, **EXACT)
    parts = {
        "good": weave(20, 56, 56),
        "stamp": marked(weave(21, 56, 56), 28, 28, 6, BLUE),
        "hole": cv2.rectangle(weave(22, 56, 56), (4, 30), (40, 50), (0, 0, 0), -1),
    }
    expected = {"cloth": freeze("cloth", cloth, parts)}
    data = FOLDER / "station"
    kit = SimpleNamespace(detector=cloth)
    with quick_station(kit, data, FOLDER / "cloth.superad", "--precision", "float32") as client:
        ids = {key: client.inspect(image, part_id=key).json()["id"] for key, image in parts.items()}
        client.inspect(b"no image", "broken.png")
        for key, label, kind in (("hole", "defect", "hole"), ("stamp", "good", None)):
            lesson = {"label": label, "kind": kind, "who": "day shift"}
            client.post(f"/api/inspections/{ids[key]}/feedback", json=lesson).raise_for_status()
        for factor in (1.1, 1.2):
            threshold = {"value": factor * cloth.threshold}
            client.post("/api/threshold", json=threshold).raise_for_status()
        client.post("/api/undo").raise_for_status()
        draft = fit_a_draft(client)
        answers = {key: client.inspect(image).json() for key, image in parts.items()}
        expected["station"] = {
            "answers": {key: [each["verdict"], each["score"]] for key, each in answers.items()},
            "versions": client.get("/api/versions").json(),
            "inspections": client.listed(),
            "draft": draft,
        }
    with closing(sqlite3.connect(data / "station.sqlite")) as database:
        database.execute("VACUUM")  # Closing it folds the write-ahead log into the file.
    (data / ".lock").unlink(missing_ok=True)
    return expected


expected = {
    "located": freeze_located(),
    "tiled": freeze_tiled(),
    "audited": freeze_audited(),
    "grouped": freeze_grouped(),
    **freeze_station(),
}
(FOLDER / "expected.json").write_text(json.dumps(expected, indent=1), "utf-8")
