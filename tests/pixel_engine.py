"""An engine with no network, for tests that go through many edits. All else of a model is real."""

from contextlib import contextmanager
from unittest import mock

import numpy as np

from superad.engines.interface import Features, Matches
from superad.export.onnx_engine import OnnxEngine
from superad.method import ops

LAYERS, WIDTH = 3, 64
_random = np.random.default_rng(0)
_WAVES = _random.normal(0, 1.2 / 255, (LAYERS, 12, WIDTH)).astype(np.float32)
_PHASES = _random.uniform(0, 2 * np.pi, (LAYERS, 1, WIDTH)).astype(np.float32)


def _unit(vectors):
    xp = ops.namespace(vectors)
    return vectors / xp.sqrt(xp.sum(vectors * vectors, axis=2, keepdims=True))


def _encode(_, tiles, kept, groups=None):
    """Random waves over the colours of each patch's quarters. It can be traced to ONNX too."""
    xp, (_, height, width, _) = ops.namespace(tiles), tiles.shape
    quarters = xp.reshape(ops.patch_colours(tiles[0, ...], 7), (height // 14, 2, width // 14, 6))
    colours = xp.reshape(xp.permute_dims(quarters, (0, 2, 1, 3)), (-1, 12))
    waves = xp.stack([ops.matmul(colours, each) for each in _WAVES]) + _PHASES
    patches = _unit(xp.take(xp.cos(waves), xp.asarray(kept), axis=1))
    return Features(patches, np.ones(len(kept), np.float32), xp.mean(patches[-1, ...], axis=0))


class PixelEngine:
    """`error` multiplies its distances, as another processor's rounding may."""

    description = "pixels"
    encode = _encode

    def __init__(self, backbone, *_, error=1.0):
        self.backbone, self._error = backbone, np.float32(error)

    def place(self, vectors):
        return vectors.astype(np.float32)

    def fetch(self, vectors):
        return vectors

    def take(self, vectors, patches):
        return vectors[:, patches]

    def transform(self, vectors, matrices):
        return _unit(vectors @ matrices)

    def index(self, vectors, recipe):
        return self.place(vectors)

    def nearest(self, queries, bank, exact=1, barred=None, rank=None):
        products = queries @ bank.mT
        if barred is not None:
            products[..., barred] = -np.inf
        entries = products.argmax(axis=2)
        gaps = np.take_along_axis(bank, entries[..., None], axis=1) - queries
        return Matches(self._error * np.vecdot(gaps, gaps) / 2, entries)

    def similarities(self, these, those):
        return these @ those.mT


@contextmanager
def without_the_network():
    with (
        mock.patch("superad.learning.fit.open_engine", PixelEngine),
        mock.patch("superad.learning.quantising.open_engine", PixelEngine),
        mock.patch("superad.detector.open_engine", PixelEngine),
        mock.patch.object(OnnxEngine, "encode", _encode),
    ):
        yield
