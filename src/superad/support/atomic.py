"""Write a file so that a crash or a full disk leaves the earlier one whole."""

import errno
import os
import secrets
import sys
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


def sync_folder(folder: Path) -> None:
    """Make the renames in a folder outlive a power cut. POSIX does not promise that otherwise."""
    if sys.platform == "win32":  # Windows cannot open a folder as a file.
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        if sys.platform == "darwin":  # There, fsync stops at the disk's cache.
            import fcntl

            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
        else:
            os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Network shares may not offer it.
            raise OutputError(f"{folder} could not be written: {error.strerror}.") from error
    finally:
        os.close(descriptor)


def remove_drafts(folder: Path) -> None:
    """Remove what killed writers have left. Nothing may be writing in the folder now."""
    # The second pattern is that of the drafts which safetensors makes itself.
    for draft in (*folder.glob(".*.part"), *folder.glob(".tmp??????")):
        draft.unlink()


def _draft_of(path: Path) -> Path:
    return path.parent / f".{secrets.token_hex(6)}.part"
