"""Write a file so that a crash or a full disk leaves the earlier one whole."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from superad.errors import OutputError


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """Yield a path whose file takes the place of `path` once it is complete and on the disk."""
    draft = _draft_of(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OutputError(f"{path} could not be written: {error.strerror or error}.") from error
    finally:
        with suppress(OSError):
            draft.unlink()


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    with drafting(path) as draft, draft.open("wb") as file:
        yield file


def write_file(path: Path, content: bytes | str) -> None:
    """Replace `path` with bytes or UTF-8 text."""
    if isinstance(content, str):
        # File names that are not valid UTF-8 reach us as lone surrogates.
        content = content.encode("utf-8", "backslashreplace")
    with replacing(path) as file:
        file.write(content)


def check_writable(path: Path) -> None:
    """Find out before long work, not after it."""
    if path.is_dir():
        raise OutputError(f"{path} is a folder. Name the file to write.")
    probe = _draft_of(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        probe.touch()
        probe.unlink()
    except OSError as error:
        raise OutputError(f"{path} cannot be written: {error.strerror}.") from error


def _draft_of(path: Path) -> Path:
    return path.parent / f".{secrets.token_hex(6)}.part"
