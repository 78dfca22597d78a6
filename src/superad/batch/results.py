"""A batch's output folder. It holds the results of one run, which can go on after a stop."""

import json
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from superad.batch.earlier import set_aside
from superad.batch.job import PICTURE_FOLDERS, Job, Record
from superad.batch.tables import (
    JOURNAL,
    LINES,
    PAGE,
    TABLE,
    json_line,
    read_journal,
    write_lines,
    write_table,
)
from superad.errors import OutputError
from superad.reports.folders import claim, pictures_in
from superad.support.fingerprint import file_fingerprint, fingerprint


class ResultFolder:
    """Keeps a finished image's record only while its file, model and options stay the same."""

    def __init__(self, job: Job, model_id: str, images: list[Path]) -> None:
        self.path = job.output
        self._job = job
        self._images = images
        self._run = fingerprint(model_id, job.threshold, job.pictures)
        self._keys = {path: self._key(path) for path in images}
        self._lines: dict[Path, bytes] = {}
        self.earlier: Path | None = None
        """Where the results went that were in the folder and are not this run's."""

    @contextmanager
    def opened(self) -> Iterator[list[Path]]:
        """Hold the folder for this run, and yield the images that are still to be done."""
        folder = self.path
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with FileLock(folder / ".lock", timeout=0):
                for file in (folder / LINES, folder / TABLE, folder / PAGE):
                    if file.exists() and not (folder / JOURNAL).exists():
                        raise OutputError(f"{file} is not from a run here. Choose another -o.")
                for kind in self._job.pictures:
                    claim(folder / PICTURE_FOLDERS[kind])
                self._resume()
                yield [path for path in self._images if path not in self._lines]
        except Timeout as error:
            raise OutputError(f"Another superad command is writing to {folder}.") from error
        except OSError as error:
            raise OutputError(f"{folder} could not be written: {error.strerror}.") from error

    def add(self, path: Path, record: Record) -> None:
        self._lines[path] = json_line({"image": str(path), **record})
        entry = {"image": str(path), "file": os.path.abspath(path), "key": self._keys[path]}
        lines = {JOURNAL: json_line(entry | {"record": record}), LINES: self._lines[path]}
        for name, line in lines.items():
            with (self.path / name).open("ab") as file:
                file.write(line)

    def records(self) -> Iterator[Record]:
        return map(json.loads, self._in_order())

    def has_changed(self, image: Path) -> bool:
        """Whether the file was replaced, written to or removed after this run began."""
        return self._key(image) != self._keys[image]

    def finish(self) -> Counter[str]:
        """Write both tables in the order of the images, and count the verdicts."""
        write_lines(self.path / LINES, self._in_order())
        write_table(self.path, self.records(), self._job.pictures, self._job.decimal_comma)
        return Counter(record["verdict"] for record in self.records())

    def _key(self, image: Path) -> str:
        return fingerprint(self._run, file_fingerprint(image))

    def _resume(self) -> None:
        folder, wanted = self.path, {os.path.abspath(path): path for path in self._images}
        (folder / PAGE).unlink(missing_ok=True)  # It goes before any result changes.
        (folder / JOURNAL).touch()
        kept, others, pictures = [], [], set()
        for entry in read_journal(folder):
            path, record = wanted.get(entry["file"]), entry["record"]
            if path is None or entry["key"] != self._keys[path]:
                others.append(entry)
            elif self._is_done(record):
                self._lines[path] = json_line({"image": str(path), **record})
                kept.append(json_line(entry))
                pictures |= {folder / record[kind] for kind in self._job.pictures if record[kind]}
        if others:
            self.earlier = set_aside(folder, others, self._job.decimal_comma)
        (folder / TABLE).unlink(missing_ok=True)
        write_lines(folder / LINES, self._in_order())
        write_lines(folder / JOURNAL, kept)
        # The pictures that are left over belong to no result: a stopped run never recorded them.
        for name in PICTURE_FOLDERS.values():
            for stray in set(pictures_in(folder / name)) - pictures:
                stray.unlink()

    def _is_done(self, record: Record) -> bool:
        pictures = [record[kind] for kind in self._job.pictures if record[kind]]
        whole = all((self.path / name).is_file() for name in pictures)
        return whole and record["verdict"] != "error"

    def _in_order(self) -> Iterator[bytes]:
        return (self._lines[path] for path in self._images if path in self._lines)


def vacate(job: Job) -> Path | None:
    """For a run that cannot start: move all earlier results aside, and say where they went."""
    if not os.path.exists(job.output / JOURNAL):
        return None
    folder = ResultFolder(job, "", [])
    with folder.opened():
        (job.output / LINES).unlink()
    return folder.earlier
