"""Inspect many files into a result folder, going on where an earlier run stopped."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TypeAlias

from superad.batch.job import Job, Record
from superad.batch.ranking import RankingPage
from superad.batch.results import ResultFolder
from superad.detector import Detector
from superad.support.prefetch import ahead
from superad.support.progress import Progress

Workers: TypeAlias = Callable[[Job, list[Path]], Iterable[tuple[Path, Record]]]
"""Does a job on some files, and yields their records in any order."""

ERRORS_SHOWN = 10


@dataclass(frozen=True)
class BatchSummary:
    verdicts: Counter[str]
    resumed: int
    first_errors: list[str]
    warned: int
    earlier: Path | None
    """Where the results of an earlier run in the same folder went."""


def local_workers(detector: Detector) -> Workers:
    """Threads, so that one file is decoded or written while another is in the engine."""

    def run(job: Job, paths: list[Path]) -> Iterable[tuple[Path, Record]]:
        return ahead(lambda path: (path, job.inspect(detector, path)), paths, detector.concurrency)

    return run


def run_batch(
    job: Job,
    model_id: str,
    images: list[Path],
    workers: Workers,
    progress: Progress | None = None,
    page: RankingPage | None = None,
) -> BatchSummary:
    folder = ResultFolder(job, model_id, images)
    with folder.opened() as remaining:
        for done, (path, record) in enumerate(workers(job, remaining) if remaining else [], 1):
            folder.add(path, record)
            if progress:
                progress("Inspecting", done, len(remaining))
        verdicts = folder.finish()
        if page:
            page.write(folder, verdicts)
    errors = (record["error"] for record in folder.records() if record["error"])
    warned = sum(bool(record["warnings"]) for record in folder.records())
    resumed = len(images) - len(remaining)
    first_errors = list(islice(errors, ERRORS_SHOWN))
    return BatchSummary(verdicts, resumed, first_errors, warned, folder.earlier)
