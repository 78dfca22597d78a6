"""A command replaces only a file of the kind that it writes, and a model only in its turn."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from superad.cli.terminal import complain
from superad.errors import ModelFileError, OutputError
from superad.support.atomic import check_writable, write_file

if TYPE_CHECKING:
    from superad.detector import Detector
    from superad.model.learned import Model

# Only a file's start is read, so that a model that is cut off or damaged can be fitted again. A
# model's metadata has four keys in any order, and the network's own weights have `"format":"pt"`.
_MODEL = re.compile(
    rb'.{8}\{"__metadata__":\{"(format":"superad"|format_version"|checksum"|model":"\{)', re.DOTALL
)
# A protocol buffer whose first field is a small version number, and whose next is one of ONNX's.
_ONNX = re.compile(rb"\x08[\x03-\x3f][\x12\x1a\x22\x28\x32\x3a]")
_PAGE = re.compile(rb"<!doctype html>")


@dataclass(frozen=True)
class ModelOutput:
    path: Path

    @property
    def holds_model(self) -> bool:
        """Whether an earlier model is there. It may be damaged, or of a newer format."""
        return _check(self.path, _MODEL, "a superad model")

    def save(
        self, detector: "Detector", source: "Model | None" = None, embed_weights: bool = False
    ) -> None:
        """`source` is the model that the command was asked to change."""
        # It is checked again, since another program may have written meanwhile.
        if self.holds_model and self._holds_more_than(detector, source):
            path = self.path
            names = (path.with_name(f"{path.stem}.before-{n}{path.suffix}") for n in count(1))
            write_file(copy := next(x for x in names if not x.exists()), path.read_bytes())
            complain(
                f"{path} may hold lessons, zones or a threshold that the new model lacks, so it "
                f"was kept as {copy}."
            )
        detector.save(self.path, embed_weights)

    def _holds_more_than(self, detector: "Detector", source: "Model | None") -> bool:
        from superad.model.file import read_model

        try:
            old = read_model(self.path)
        except ModelFileError:  # It may be of a newer format, and have lessons.
            return True
        models = [detector.model, *([source] if source else [])]
        known = {x.key for each in models for x in (*each.edits, *each.settings_in_force)}
        return any(each.key not in known for each in (*old.removable, *old.settings_in_force))


@contextmanager
def writing_model(path: Path) -> Iterator[ModelOutput]:
    """Hold the file that a command will write a model to, waiting for any other that holds it.

    Load the model that is to be changed inside this block, or the other command's change is lost.
    """
    from filelock import FileLock, Timeout

    _check(path, _MODEL, "a superad model")
    lock = FileLock(path.with_name(f".{path.name}.lock"))
    try:
        lock.acquire(timeout=0)
    except Timeout:
        complain(f"Waiting for another superad command that is writing {path}.")
        lock.acquire()
    try:
        yield ModelOutput(path)
    finally:
        # filelock starts again if the file that it has locked is gone, so none need stay behind.
        with suppress(OSError):
            Path(lock.lock_file).unlink()
        lock.release()


def check_onnx_output(path: Path) -> None:
    _check(path, _ONNX, "an ONNX file")


def check_page_output(path: Path | None, beside: Path) -> None:
    """`beside` is the command's model file, which may not exist yet."""
    if path:
        if path.resolve() == beside.resolve():
            raise OutputError(f"The page would replace the model {path}. Give it another name.")
        _check(path, _PAGE, "a page that superad wrote")


def _check(path: Path, start: re.Pattern[bytes], kind: str) -> bool:
    """Whether a file of this kind is there. An empty file, as mktemp makes, counts as none."""
    check_writable(path)
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return False
    if path.is_file():
        with path.open("rb") as file:
            if start.match(file.read(64)):
                return True
    raise OutputError(
        f"{path} exists and is not {kind}, so it was left as it is. Write to another name."
    )
