"""Find a backbone's configuration and weights: in a folder, in the cache, or on the hub."""

import hashlib
import json
import os
import shutil
import tempfile
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

from superad.errors import EngineError

CONFIG, WEIGHTS = "config.json", "model.safetensors"
PREPROCESSOR = "preprocessor_config.json"
DINOV2_TYPES = ("dinov2", "dinov2_with_registers")

SHORT_NAMES = {
    "small": "facebook/dinov2-small",
    "base": "facebook/dinov2-base",
    "large": "facebook/dinov2-large",
    "small-registers": "facebook/dinov2-with-registers-small",
    "base-registers": "facebook/dinov2-with-registers-base",
    "large-registers": "facebook/dinov2-with-registers-large",
}
PINNED_REVISIONS = {
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "facebook/dinov2-base": "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
    "facebook/dinov2-large": "47b73eefe95e8d44ec3623f8890bd894b6ea2d6c",
    "facebook/dinov2-with-registers-small": "0d9846e56b43a21fa46d7f3f5070f0506a5795a9",
    "facebook/dinov2-with-registers-base": "a1d738ccfa7ae170945f210395d99dde8adb1805",
    "facebook/dinov2-with-registers-large": "e4c89a4e05589de9b3e188688a303d0f3c04d0f3",
}


@dataclass(frozen=True)
class Backbone:
    """A vision transformer whose files are on this machine."""

    name: str
    """A hub id, or an absolute folder."""
    revision: str | None
    """The hub's commit. None for a folder."""
    folder: Path
    config: dict[str, Any]
    digest: str
    """SHA-256 of the weights file. A bank means nothing to any other weights."""

    @property
    def weights(self) -> Path:
        return self.folder / WEIGHTS

    @property
    def is_dinov2(self) -> bool:
        return self.config.get("model_type") in DINOV2_TYPES

    @property
    def patch_size(self) -> int:
        return int(self.config["patch_size"])

    @property
    def registers(self) -> int:
        return int(self.config.get("num_register_tokens", 0))

    def blocks_at(self, depths: Sequence[float]) -> tuple[int, ...]:
        """The blocks at these shares of the network's depth, counted from 1."""
        count = int(self.config["num_hidden_layers"])
        return tuple(max(1, round(count * depth)) for depth in depths)


def find_backbone(name: str, revision: str | None = None) -> Backbone:
    """Resolve a short name, a folder or a hub id. Only a cache miss uses the network."""
    if name not in SHORT_NAMES and Path(name).is_dir():
        folder = Path(name).resolve()
        return _read_folder(str(folder), None, folder)
    hub_id = SHORT_NAMES.get(name, name)
    revision = revision or PINNED_REVISIONS.get(hub_id)
    if brought := os.environ.get("SUPERAD_WEIGHTS"):
        folder = Path(brought) / PureWindowsPath(hub_id).name
        if folder.is_dir():
            return _read_folder(hub_id, revision, folder)
    if Path(name).is_absolute() or name.startswith("."):
        raise EngineError(
            f"The backbone folder {name} does not exist. If it has moved, put the folder that now "
            "holds it in SUPERAD_WEIGHTS."
        )
    if hub_id.count("/") != 1:
        raise EngineError(
            f"The backbone {name!r} is neither a folder, a hub id such as facebook/dinov2-small, "
            f"nor one of {', '.join(SHORT_NAMES)}."
        )
    folder = _fetch(hub_id, CONFIG, revision).parent
    _fetch(hub_id, WEIGHTS, folder.name)
    return _read_folder(hub_id, folder.name, folder)


def own_normalisation(backbone: Backbone) -> dict[str, tuple[float, ...]]:
    """The mean and deviation of a plain ViT. The DINO models use ImageNet's, as recipes do."""
    if backbone.config.get("model_type") != "vit":
        return {}
    path, is_from_hub = backbone.folder / PREPROCESSOR, backbone.folder.name == backbone.revision
    if is_from_hub:
        path = _fetch(backbone.name, PREPROCESSOR, backbone.revision)
    given = json.loads(path.read_bytes()) if path.exists() else {}
    halves = (0.5, 0.5, 0.5)  # What transformers assumes for a ViT that does not say.
    return {
        "mean": tuple(given.get("image_mean", halves)),
        "deviation": tuple(given.get("image_std", halves)),
    }


def unpack_backbone(name: str, revision: str | None, config: bytes, weights: bytes) -> Backbone:
    """Files that came inside a model. They stay in a temporary folder while they are in use."""
    folder = Path(tempfile.mkdtemp(prefix="superad-"))
    (folder / CONFIG).write_bytes(config)
    (folder / WEIGHTS).write_bytes(weights)
    backbone = _read_folder(name, revision, folder)
    weakref.finalize(backbone, shutil.rmtree, folder, ignore_errors=True)
    return backbone


def _fetch(hub_id: str, file: str, revision: str | None) -> Path:
    import huggingface_hub
    from huggingface_hub.errors import RepositoryNotFoundError

    try:
        # hf_hub_download reaches for the network even when the file is cached.
        cached = huggingface_hub.try_to_load_from_cache(hub_id, file, revision=revision)
        if isinstance(cached, str):
            return Path(cached)
        return Path(huggingface_hub.hf_hub_download(hub_id, file, revision=revision))
    except RepositoryNotFoundError as error:  # The hub answers alike for gated and private ones.
        raise EngineError(
            f"The hub refused the weights of {hub_id}: they are gated or private, or the name is "
            f"wrong. Ask for access at https://huggingface.co/{hub_id}, and set HF_TOKEN to an "
            "access token of that account."
        ) from error
    except Exception as error:  # The hub client lets its HTTP library's own errors through.
        raise EngineError(
            f"The weights of {hub_id} are not on this machine and could not be downloaded "
            f"({type(error).__name__}). Gated weights need an access token in HF_TOKEN. To bring "
            f"them by hand, save {CONFIG} and {WEIGHTS} from "
            f"https://huggingface.co/{hub_id}/tree/{revision or 'main'} into "
            f"FOLDER/{hub_id.split('/')[1]}/ and set SUPERAD_WEIGHTS=FOLDER."
        ) from error


def _read_folder(name: str, revision: str | None, folder: Path) -> Backbone:
    try:
        config = json.loads((folder / CONFIG).read_bytes())
        with (folder / WEIGHTS).open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
    except (OSError, ValueError) as error:
        raise EngineError(f"{folder} must hold {CONFIG} and {WEIGHTS}: {error}.") from error
    if not {"patch_size", "num_hidden_layers", "hidden_size"} <= set(config):
        raise EngineError(f"{name} is not a vision transformer in the transformers format.")
    return Backbone(name, revision, folder, config, digest)
