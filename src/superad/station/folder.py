"""The station's data folder: what is in it, who may use it, and what must be true at a start."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from superad.errors import OutputError
from superad.station.database import Database
from superad.support.atomic import remove_drafts

DATABASE, MODELS, DRAFTS = "station.sqlite", "models", "drafts"
_TEMPORARY = ".superad-temporary"
_NETWORK_FILE_SYSTEMS = {"nfs", "nfs4", "cifs", "smb3", "smbfs", "afpfs", "webdav", "fuse.sshfs"}


@contextmanager
def opening(data: Path) -> Iterator[Database]:
    """Hold the folder against other stations, clear what a crash has left, and open its history."""
    if is_on_a_share(data):
        raise OutputError(
            f"{data} is on a network share, where SQLite can lose results. Keep --data on a disk "
            "of this machine, and put copies on the share with superad backup."
        )
    data.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(data / ".lock", timeout=0))
        except Timeout as error:
            raise OutputError(f"Another station is using {data}. Choose another --data.") from error
        _require_history(data)
        remove_drafts(data / MODELS)
        stack.enter_context(_temporary_files_in(data / _TEMPORARY))
        yield stack.enter_context(closing(Database(data / DATABASE)))


def is_on_a_share(path: Path) -> bool:
    path = path.resolve()
    mounts = [each for each in psutil.disk_partitions(True) if path.is_relative_to(each.mountpoint)]
    if not mounts:
        return path.drive.startswith("\\\\")  # Windows lists no \\server\share among its drives.
    nearest = max(reversed(mounts), key=lambda each: len(each.mountpoint))
    return nearest.fstype in _NETWORK_FILE_SYSTEMS or "remote" in nearest.opts.split(",")


def _require_history(data: Path) -> None:
    """Only the history knows which stored model has the lessons. A new one would drop them."""
    history = data / DATABASE
    if any((data / MODELS).glob("*.superad")) and not (history.exists() and history.stat().st_size):
        raise OutputError(
            f"{history} is missing or empty, but {data / MODELS} holds a station's models. Restore "
            "the folder from a backup, or choose another --data to start without its lessons."
        )


@contextmanager
def _temporary_files_in(folder: Path) -> Iterator[None]:
    """Unpacked weights and large uploads go where the next start finds what a kill has left."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(exist_ok=True)
    before, tempfile.tempdir = tempfile.tempdir, str(folder.resolve())
    try:
        yield
    finally:
        tempfile.tempdir = before
        shutil.rmtree(folder, ignore_errors=True)
