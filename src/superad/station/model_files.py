"""The files of the model versions. A lesson's file holds only what its parent's files lack.

A model is JSON and tensors. A lesson leaves most tensors as they were, and lengthens a few at one
end. So a difference lists, for each tensor, the pieces that it is joined from and the files that
hold them. No file is changed or removed once a version names it.
"""

import hashlib
import json
import zlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from superad.errors import ModelFileError
from superad.model.container import read_container, write_container
from superad.model.file import read_model, write_model
from superad.model.learned import Model
from superad.model.migrations import upgrade
from superad.support.atomic import sync_folder
from superad.support.records import Tensors, from_stored, to_stored

WHOLE, DIFFERENCE = ".superad", ".difference"
# Each difference repeats the JSON, which grows with the lessons, so that is kept compressed.
_DESCRIPTION = "description"


class _Joined(msgspec.Struct, array_like=True):
    """One tensor of a version."""

    digest: str
    shape: tuple[int, ...]
    axis: int
    pieces: list[tuple[str, str]]
    """The name of each piece's file, and its name in there."""


class ModelFiles:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def write(self, model: Model, parent: str | None = None) -> str:
        """The name of a file that gives this model, and that is safe from a power cut."""
        file = model.id + (DIFFERENCE if parent else WHOLE)
        if not (path := self._folder / file).exists():
            if parent:
                description, added = _difference(model, file, self._tensors_of(parent))
                packed = np.frombuffer(zlib.compress(json.dumps(description).encode()), np.uint8)
                write_container(path, {}, added | {_DESCRIPTION: packed})
            else:
                write_model(path, model)
        sync_folder(self._folder)
        sync_folder(self._folder.parent)
        return file

    def read(self, file: str) -> Model:
        if file.endswith(WHOLE):
            return read_model(self._folder / file)
        container = cache(lambda name: read_container(self._folder / name))
        version, _, own = container(file)
        try:
            description = _unpacked(own)
            tensors = {
                name: np.concatenate([container(f)[2][n] for f, n in each.pieces], each.axis)
                for name, each in _listed(description.pop("tensors")).items()
            }
            stored = upgrade(version, description, tensors)
            return from_stored(Model, stored["model"], tensors).known_as(stored["id"])
        except (ValueError, KeyError, TypeError) as error:
            raise ModelFileError(f"{self._folder / file} is damaged: {error}.") from error

    def _tensors_of(self, file: str) -> list[_Joined]:
        _, _, tensors = read_container(self._folder / file)
        if file.endswith(DIFFERENCE):
            return [*_listed(_unpacked(tensors)["tensors"]).values()]
        return [_Joined(_digest(t), t.shape, 0, [(file, name)]) for name, t in tensors.items()]


def _difference(model: Model, file: str, parents: list[_Joined]) -> tuple[dict[str, Any], Tensors]:
    description, tensors = to_stored(model)
    tensors = {name: np.ascontiguousarray(each) for name, each in tensors.items()}
    digests = {name: _digest(each) for name, each in tensors.items()}
    known = {each.digest: each for each in parents}
    gone = [known[digest] for digest in known.keys() - digests.values()]
    listed, added = {}, {}
    for name, tensor in tensors.items():
        if digests[name] in known:
            listed[name] = known[digests[name]]
            continue
        axis, length, pieces = _start_of(tensor, gone)
        added[name] = np.split(tensor, [length], axis)[1]
        listed[name] = _Joined(digests[name], tensor.shape, axis, [*pieces, (file, name)])
    return {"id": model.id, "model": description, "tensors": msgspec.to_builtins(listed)}, added


def _start_of(
    tensor: NDArray[Any], earlier: Iterable[_Joined]
) -> tuple[int, int, list[tuple[str, str]]]:
    """The axis along which an earlier tensor has grown into this one, its length and its pieces."""
    for each in earlier:
        if len(each.shape) != tensor.ndim:
            continue
        axes = [axis for axis, length in enumerate(each.shape) if length != tensor.shape[axis]]
        if len(axes) == 1 and (len(each.pieces) == 1 or axes == [each.axis]):
            axis, length = axes[0], each.shape[axes[0]]
            if _digest(np.split(tensor, [length], axis)[0]) == each.digest:
                return axis, length, each.pieces
    return 0, 0, []


def _unpacked(tensors: Tensors) -> Any:
    return json.loads(zlib.decompress(tensors[_DESCRIPTION].tobytes()))


def _listed(stored: object) -> dict[str, _Joined]:
    return msgspec.convert(stored, dict[str, _Joined])


def _digest(tensor: NDArray[Any]) -> str:
    digest = hashlib.sha256(f"{tensor.dtype.name} {tensor.shape}".encode())
    digest.update(np.ascontiguousarray(tensor).data)
    return digest.hexdigest()[:24]
