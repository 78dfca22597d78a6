"""An engine that encodes no picture twice, so that further fits cost only their searches."""

import hashlib
import shutil
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from superad.engines.interface import Engine, Features
from superad.support.arrays import Ints, Pixels
from superad.support.atomic import write_file
from superad.support.halves import to_halves

# Nothing more is kept once the disk has less than this free.
SPARE_BYTES = 10_000_000_000


class RememberingEngine:
    """Features are kept in 16 bits, and are rounded so the first time too.

    Engines may share a folder. Each is known by the features that it gives for a blank tile.
    """

    def __init__(self, engine: Engine, folder: Path) -> None:
        self._engine, self._folder = engine, folder
        self._blank_features: bytes | None = None
        folder.mkdir(parents=True, exist_ok=True)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine, name)

    def encode(self, tiles: Pixels, kept: Ints, groups: Ints | None = None) -> Features:
        digest = hashlib.sha256(self._identity(tiles, groups) + tiles.tobytes() + kept.tobytes())
        if groups is not None:
            digest.update(groups.tobytes())
        if (path := self._folder / digest.hexdigest()).exists():
            content = BytesIO(path.read_bytes())
        else:
            features, content = self._engine.encode(tiles, kept, groups), BytesIO()
            patches = to_halves(self._engine.fetch(features.patches))
            others = map(self._engine.fetch, (features.lengths, features.class_token))
            for array in (patches, *others):
                np.save(content, array)
            if shutil.disk_usage(self._folder).free > SPARE_BYTES:
                write_file(path, content.getvalue())
            content.seek(0)
        return Features(*(self._engine.place(np.load(content)) for _ in range(3)))

    def _identity(self, tiles: Pixels, groups: Ints | None) -> bytes:
        """It is taken at the first tile's shape, which the engine has prepared for."""
        if self._blank_features is None:
            blank = self._engine.encode(np.zeros_like(tiles[:1]), np.arange(1), groups)
            self._blank_features = self._engine.fetch(blank.patches).tobytes()
        return self._blank_features + repr(tiles.shape).encode()
