"""The envelope of a model file: safetensors with a format version and a checksum."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from superad.errors import ModelFileError
from superad.support.atomic import drafting

FORMAT_VERSION = 4
_FORMAT = "superad"


def checksum(description: str, tensors: dict[str, NDArray[Any]], version: str) -> str:
    """safetensors itself does not notice a flipped bit."""
    digest = hashlib.sha256(f"{version}\n{description}".encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"\n{name} {tensor.dtype.name} {list(tensor.shape)}\n".encode())
        digest.update(np.ascontiguousarray(tensor).data)
    return digest.hexdigest()


def write_container(
    path: Path, description: dict[str, Any], tensors: dict[str, NDArray[Any]]
) -> None:
    # safetensors writes an array's memory as it lies, whatever its strides say.
    tensors = {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}
    text, version = json.dumps(description, allow_nan=False), str(FORMAT_VERSION)
    metadata = {
        "format": _FORMAT,
        "format_version": version,
        "checksum": checksum(text, tensors, version),
        "model": text,
    }
    with drafting(path) as draft:
        draft.touch()
        mode = draft.stat().st_mode
        try:
            save_file(tensors, draft, metadata)
        except SafetensorError as error:  # It reports a full disk this way too.
            raise OSError(str(error)) from error
        draft.chmod(mode)  # safetensors leaves a file that only its owner can read.


def read_container(path: Path) -> tuple[int, dict[str, Any], dict[str, NDArray[Any]]]:
    """The format's version, the description and the tensors."""
    if not path.is_file():
        raise ModelFileError(f"There is no model file at {path}.")
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != _FORMAT and "checksum" not in metadata:
                raise ModelFileError(f"{path} is a safetensors file, but not a superad model.")
            version = metadata["format_version"]
            if int(version) > FORMAT_VERSION:
                raise ModelFileError(
                    f"{path} has the newer format {version}, and this superad reads up to "
                    f"{FORMAT_VERSION}. Upgrade superad."
                )
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        intact = metadata["checksum"] == checksum(metadata["model"], tensors, version)
        if not intact or metadata["format"] != _FORMAT:
            raise ModelFileError(f"{path} is damaged: its checksum is wrong. Copy or fit it again.")
        return int(version), json.loads(metadata["model"]), tensors
    except OSError as error:
        raise ModelFileError(f"{path} cannot be read: {error.strerror or error}.") from error
    except (SafetensorError, KeyError, ValueError, TypeError) as error:
        raise ModelFileError(f"{path} {_diagnose(path, error)}.") from error


def _diagnose(path: Path, error: Exception) -> str:
    with path.open("rb") as file:
        start = file.read(64)
    if not start:
        return "is empty"
    if b'{"__metadata__"' not in start:
        return "is not a superad model"
    header_length = int.from_bytes(start[:8], "little")
    if "incomplete" in str(error).lower() or 8 + header_length > path.stat().st_size:
        return "is cut off. Copy or fit it again"
    return f"is damaged ({error}). Copy or fit it again"
