"""A batch's output folder: results.jsonl, results.csv, and the journal that it resumes from."""

import json
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from superad.batch.job import PICTURE_FOLDERS, Job, Record
from superad.errors import OutputError
from superad.imaging.finding import OUTPUT_MARKER
from superad.reports.spreadsheet import csv_lines
from superad.support.atomic import replacing, write_file
from superad.support.fingerprint import file_fingerprint, fingerprint

_COLUMNS = ("image", "verdict", "reason", "score", "threshold", "regions", "area", "error")


class ResultFolder:
    """Keeps a finished image's record only while its file, model and options stay the same."""

    def __init__(self, job: Job, model_id: str, images: list[Path]) -> None:
        self._job, self._images = job, images
        self._journal = job.output / ".journal.jsonl"
        self._results = job.output / "results.jsonl"
        run = fingerprint(model_id, job.threshold, job.pictures)
        self._keys = {path: fingerprint(run, file_fingerprint(path)) for path in images}
        self._lines: dict[Path, bytes] = {}

    @contextmanager
    def opened(self) -> Iterator[list[Path]]:
        """Hold the folder for this run, and yield the images that are still to be done."""
        folder = self._job.output
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with FileLock(folder / ".lock", timeout=0):
                for kind in self._job.pictures:
                    _claim(folder / PICTURE_FOLDERS[kind])
                (folder / "results.csv").unlink(missing_ok=True)
                self._resume()
                yield [path for path in self._images if path not in self._lines]
        except Timeout as error:
            raise OutputError(f"Another superad command is writing to {folder}.") from error
        except OSError as error:
            raise OutputError(f"{folder} could not be written: {error.strerror}.") from error

    def add(self, path: Path, record: Record) -> None:
        self._lines[path] = _line({"image": str(path), **record})
        entry = {"file": os.path.abspath(path), "key": self._keys[path], "record": record}
        for target, line in ((self._journal, _line(entry)), (self._results, self._lines[path])):
            with target.open("ab") as file:
                file.write(line)

    def records(self) -> Iterator[Record]:
        return (json.loads(self._lines[path]) for path in self._images if path in self._lines)

    def finish(self) -> Counter[str]:
        """Write both tables in the order of the images, and count the verdicts."""
        self._write_results()
        header = [*_COLUMNS, "warnings", *self._job.pictures]
        rows = ([row[name] for name in header] for row in map(_flatten, self.records()))
        with replacing(self._job.output / "results.csv") as file:
            file.writelines(csv_lines(header, rows, self._job.decimal_comma))
        return Counter(record["verdict"] for record in self.records())

    def _resume(self) -> None:
        wanted = {os.path.abspath(path): path for path in self._images}
        self._journal.touch()
        with replacing(self._journal) as kept, self._journal.open("rb") as earlier:
            for line in earlier:
                with suppress(ValueError, KeyError):  # The line that a kill cut short.
                    entry = json.loads(line)
                    if (path := wanted.get(entry["file"])) is not None:
                        if entry["key"] != self._keys[path] or not self._is_done(entry["record"]):
                            continue
                        self._lines[path] = _line({"image": str(path), **entry["record"]})
                    kept.write(_line(entry))
        self._write_results()

    def _is_done(self, record: Record) -> bool:
        pictures = [record[kind] for kind in self._job.pictures if record[kind]]
        whole = all((self._job.output / name).is_file() for name in pictures)
        return whole and record["verdict"] != "error"

    def _write_results(self) -> None:
        with replacing(self._results) as file:
            file.writelines(self._lines[path] for path in self._images if path in self._lines)


def _claim(folder: Path) -> None:
    """Mark a folder as ours. Searches skip it from then on, so it must hold nobody's images."""
    if not (folder / OUTPUT_MARKER).exists():
        if folder.is_dir() and any(not each.name.startswith(".") for each in folder.iterdir()):
            raise OutputError(f"{folder} holds files that are not superad's. Choose another -o.")
        write_file(folder / OUTPUT_MARKER, "superad's pictures. It does not inspect this folder.\n")


def _flatten(record: Record) -> Record:
    regions = record["regions"]
    area = sum(region["area"] for region in regions)
    return record | {
        "regions": len(regions),
        "area": area,
        "warnings": " ".join(record["warnings"]),
    }


def _line(value: Record) -> bytes:
    return json.dumps(value, ensure_ascii=False).encode("utf-8", "backslashreplace") + b"\n"
