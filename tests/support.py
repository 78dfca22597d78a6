"""Helpers that several test files use."""

import dataclasses
import json
import subprocess
import sys
import time
from typing import NamedTuple

import cv2
import numpy as np
from msgspec.structs import replace
from PIL import Image

from superad.cli import run
from superad.model.presets import PRESETS

SUPERAD = [sys.executable, "-m", "superad"]


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


class Cli:
    def __init__(self, capsys):
        self._capsys = capsys

    def __call__(self, *arguments):
        return Outcome(run([str(each) for each in arguments]), *self._capsys.readouterr())


def python(code, *arguments, **options):
    """Run code in a new interpreter."""
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=240, **options)


def save(path, image, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image).save(path, **options)
    return path


def results(folder):
    return [json.loads(line) for line in (folder / "results.jsonl").read_bytes().splitlines()]


def marked(image, x, y, radius=8, colour=(200, 30, 30)):
    return cv2.circle(image.copy(), (x, y), radius, colour, -1)


def weave(seed, height, width):
    """A cloth-like surface, different for each seed."""
    random = np.random.default_rng(seed)
    y, x = np.mgrid[:height, :width] + random.uniform(0, 8, (2, 1, 1))
    grain = cv2.GaussianBlur(random.normal(0, 30, (height, width)), (0, 0), 1.2)
    grey = 130 + 14 * np.sin(x * 0.9) + 14 * np.sin(y * 0.9) + grain
    return np.dstack([grey] * 3).clip(0, 255).astype(np.uint8)


def lever(seed, x=112, y=112, degrees=0.0, colour=(200, 140, 60), ground=70, pin=-8, mark=None):
    """A lever with a round head and a pin, on a plain belt. `mark` is a place along its arm."""
    random, zoom = np.random.default_rng(seed), 4
    part, cover = np.zeros((2, 224, 224, 3), np.uint8).repeat(zoom, 1).repeat(zoom, 2)

    def at(along, across=0):
        return zoom * (112 + along), zoom * (112 + across)

    for canvas, paint in ((part, colour), (cover, (255, 255, 255))):
        cv2.rectangle(canvas, at(-30, -13), at(58, 13), paint, -1)
        cv2.circle(canvas, at(-36), zoom * 24, paint, -1)
    cv2.circle(part, at(-36), zoom * 9, [each // 3 for each in colour], -1)
    cv2.circle(part, at(pin), zoom * 6, [min(255, each + 70) for each in colour], -1)
    if mark is not None:
        cv2.line(part, at(mark - 4, -7), at(mark + 4, 7), (30, 20, 20), zoom * 2)
    move = cv2.getRotationMatrix2D((112, 112), degrees, 1)
    move[:, 2] += x - 112, y - 112
    part, cover = (
        cv2.warpAffine(cv2.resize(each, (224, 224), interpolation=cv2.INTER_AREA), move, (224, 224))
        for each in (part, cover)
    )
    grain = cv2.GaussianBlur(random.normal(0, 0.06, (224, 224)), (0, 0), 1)[..., None]
    scene = (part + (1 - cover / 255) * ground) * (1 + grain) + random.normal(0, 1, part.shape)
    return scene.clip(0, 255).astype(np.uint8)


def change_preset(monkeypatch, step, **numbers):
    """Change some numbers of one step of the default recipe."""
    recipe = PRESETS["default"]
    changed = replace(recipe, **{step: replace(getattr(recipe, step), **numbers)})
    monkeypatch.setitem(PRESETS, "default", changed)


def with_settings(detector, **settings):
    model = detector.model
    changed = replace(model, settings=dataclasses.replace(model.settings, **settings))
    return detector.from_model(changed, **dataclasses.asdict(detector.runtime))


def unquantised(detector, **runtime):
    """With its network in floating point, where engines can agree to the last digits."""
    return detector.from_model(replace(detector.model, quantisation=None), **runtime)


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "The condition never came true."
        time.sleep(0.05)
    return value
