"""Find new and rewritten image files by polling, at a cost that old files hardly add to.

Each look takes in the folders and files that changed last, and a few of all the others. Polling is
needed beside the system's notices, because network shares send none.
"""

import os
import stat
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from superad.imaging.finding import is_image_name, is_left_out

RECENT, SWEPT = 32, 250
# A folder whose time of change is the same is still listed, for this share of the time at most.
_LISTING_SHARE = 0.02


class State(NamedTuple):
    modified: int
    size: int
    inode: int


@dataclass
class _Folder:
    names: set[str] = field(default_factory=set)
    state: State | None = None
    due: float = 0


def state_of(status: os.stat_result) -> State:
    return State(status.st_mtime_ns, status.st_size, status.st_ino)


class Listing:
    def __init__(self, root: str) -> None:
        self.unreadable: dict[str, str] = {}
        """Subfolders that cannot be listed, with the cause."""
        self._root = root
        self._files: dict[str, State] = {}
        self._folders: dict[str, _Folder] = {}
        self._recent: dict[str, None] = {}
        self._sweep: Iterator[str] = iter(())

    def changes(self, hinted: Iterable[str], every_folder: bool) -> dict[str, State]:
        """The image files that are new or were written again. Raises OSError if the root fails."""
        os.scandir(self._root).close()
        if not (swept := [*islice(self._sweep, SWEPT)]):
            self._sweep = iter([*self._folders, *self._files])
        changed: dict[str, State] = {}
        folders = [*self._folders] if every_folder else []
        for path in dict.fromkeys([self._root, *hinted, *self._recent, *folders, *swept]):
            self._check(path, changed)
        for path in sorted(changed, key=changed.__getitem__)[-RECENT:]:
            folder = os.path.dirname(path)
            for each in (os.path.dirname(folder), folder, path):
                if each in self._folders or each in self._files:
                    self._recent.pop(each, None)
                    self._recent[each] = None
        self._recent = dict.fromkeys([*self._recent][-RECENT:])
        return changed

    def is_left_out(self, path: str) -> bool:
        """Whether the path is in a subfolder that searches skip."""
        while len(path := os.path.dirname(path)) > len(self._root):
            if is_left_out(Path(path)):
                return True
        return False

    def _check(self, path: str, changed: dict[str, State]) -> None:
        try:
            status = os.stat(path)
        except FileNotFoundError:
            return self._forget(path)
        except OSError:  # A share may fail for a moment. The next listing tries the file again.
            return self._unlist(path)
        state = state_of(status)
        if stat.S_ISDIR(status.st_mode):
            self._list(path, state, changed)
        elif (
            self._files.get(path) != state
            and stat.S_ISREG(status.st_mode)
            and is_image_name(Path(path))
        ):
            self._files[path] = changed[path] = state

    def _list(self, path: str, state: State, changed: dict[str, State]) -> None:
        if path not in self._folders and path != self._root and _leads_back_up(path):
            return
        folder, started = self._folders.setdefault(path, _Folder()), time.monotonic()
        if folder.state == state and started < folder.due:
            return
        try:
            is_skipped = path != self._root and is_left_out(Path(path))
            names = set() if is_skipped else set(os.listdir(path))
        except OSError as error:
            self.unreadable[path] = error.strerror or str(error)
            return
        self.unreadable.pop(path, None)
        gone, new = folder.names - names, names - folder.names
        folder.names, folder.state = names, state
        folder.due = started + (time.monotonic() - started) / _LISTING_SHARE
        for name in gone:
            self._forget(os.path.join(path, name))
        for name in new:
            self._check(os.path.join(path, name), changed)

    def _forget(self, path: str) -> None:
        self._files.pop(path, None)
        self.unreadable.pop(path, None)
        self._unlist(path)
        for name in self._folders.pop(path, _Folder()).names:
            self._forget(os.path.join(path, name))

    def _unlist(self, path: str) -> None:
        if parent := self._folders.get(os.path.dirname(path)):
            parent.names.discard(os.path.basename(path))


def _leads_back_up(path: str) -> bool:
    real = os.path.realpath(path)
    while path != (path := os.path.dirname(path)):
        if os.path.realpath(path) == real:
            return True
    return False
