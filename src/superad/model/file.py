"""A model in a file."""

from dataclasses import replace
from pathlib import Path

from superad.engines.backbones import CONFIG, Backbone, find_backbone, unpack_backbone
from superad.errors import EngineError, ModelFileError
from superad.model.container import read_container, write_container
from superad.model.learned import Model, Weights
from superad.support.records import Tensors, pack, unpack


def write_model(path: Path, model: Model) -> None:
    tensors: Tensors = {}
    write_container(path, pack(model, tensors), tensors)


def read_model(path: Path) -> Model:
    description, tensors = read_container(path)
    try:
        return unpack(Model, description, tensors)
    except (KeyError, TypeError, ValueError) as error:
        raise ModelFileError(
            f"{path} is not a superad model that fit wrote ({error!r})."
        ) from error


def with_weights(model: Model, backbone: Backbone) -> Model:
    config = (backbone.folder / CONFIG).read_bytes()
    return replace(model, weights=Weights(config, backbone.weights.read_bytes()))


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
