"""A model in a file."""

from pathlib import Path

from msgspec import ValidationError
from msgspec.structs import replace

from superad.engines.backbones import CONFIG, Backbone, find_backbone, unpack_backbone
from superad.errors import EngineError, ModelFileError
from superad.model.container import read_container, write_container
from superad.model.learned import Model, Weights
from superad.model.migrations import upgrade
from superad.support.records import Content, Record, from_stored, to_stored


class _Stored(Record, frozen=True):
    id: str
    model: Model


def write_model(path: Path, model: Model) -> None:
    write_container(path, *to_stored(_Stored(model.id, model)))


def read_model(path: Path) -> Model:
    version, description, tensors = read_container(path)
    try:
        stored = from_stored(_Stored, upgrade(version, description, tensors), tensors)
    except (ValidationError, KeyError, TypeError) as error:
        raise ModelFileError(f"{path} is not a superad model that fit wrote: {error}.") from error
    return stored.model.known_as(stored.id)


def with_weights(model: Model, backbone: Backbone) -> Model:
    config, tensors = (
        Content(f.read_bytes()) for f in (backbone.folder / CONFIG, backbone.weights)
    )
    return replace(model, weights=Weights(config, tensors)).known_as(model.id)


def backbone_of(model: Model) -> Backbone:
    """The very weights that a model was fitted with. Its bank means nothing to any others."""
    name, revision = model.backbone.name, model.backbone.revision
    if model.weights:
        return unpack_backbone(name, revision, model.weights.config, model.weights.tensors)
    backbone = find_backbone(name, revision)
    if backbone.digest != model.backbone.digest:
        raise EngineError(
            f"{backbone.weights} is not the weights file that this model was fitted with. Restore "
            "that file, or fit again."
        )
    return backbone
