"""Do a batch's job on Ray Data, with a detector in each actor."""

import json
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any
from unittest import mock

from superad.batch.job import Job, Record
from superad.batch.run import Workers, local_workers
from superad.detector import Detector
from superad.errors import EngineError, SuperADError
from superad.settings import Runtime
from superad.support.extras import has_extra

# The most images that are done again when a worker dies.
BLOCK = 32
CPUS_PER_ACTOR = 2
_LOCAL_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On every system, this keeps Ray on loopback.
}


class Inspector:
    """One actor. It is given paths: Ray's own image reader ignores rotation tags."""

    def __init__(self, model: Path, model_id: str, runtime: Runtime, job: Job) -> None:
        self._job, self._problem = job, ""
        try:
            self._detector = Detector.load(model, **asdict(runtime))
            if self._detector.model.id != model_id:
                raise EngineError(f"{model} is another model there")
        except SuperADError as error:  # Raised here, it would make Ray restart the actor for ever.
            self._problem = str(error)

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        answers = [json.dumps({"problem": self._problem})] * len(batch["index"])
        if not self._problem:
            paths = [Path(json.loads(path)) for path in batch["path"]]
            try:
                done = local_workers(self._detector)(self._job, paths)
                answers = [json.dumps({"record": record}) for _, record in done]
            except SuperADError as error:
                answers = [json.dumps({"problem": str(error)})] * len(paths)
        return {"index": batch["index"], "answer": answers}


def ray_workers(address: str, model: Path, model_id: str, runtime: Runtime) -> Workers:
    """`address` is a running cluster's, or `local` to start one for this run."""

    def run(job: Job, paths: list[Path]) -> Iterator[tuple[Path, Record]]:
        with _connected(address) as ray:
            resources = ray.cluster_resources()
            device = actor_device(runtime.device, resources)
            on_gpus = device == "cuda"
            cpus = min(runtime.threads or CPUS_PER_ACTOR, int(resources.get("CPU", 0))) or 1
            actors = int(resources.get("GPU", 0) if on_gpus else resources.get("CPU", 0) // cpus)
            if not actors:
                raise EngineError(f"The Ray cluster has no {'GPU' if on_gpus else 'CPU'}.")
            actors = min(actors, len(paths))
            there = replace(runtime, threads=cpus, device=device)
            shared_job = replace(job, output=job.output.absolute())
            # As JSON, because Arrow cannot hold a file name that is not valid UTF-8.
            rows = [
                {"index": i, "path": json.dumps(os.path.abspath(p))} for i, p in enumerate(paths)
            ]
            blocks = min(len(rows), max(4 * actors, len(rows) // BLOCK))
            answers = ray.data.from_items(rows, override_num_blocks=blocks).map_batches(
                Inspector,
                fn_constructor_args=(model.absolute(), model_id, there, shared_job),
                compute=ray.data.ActorPoolStrategy(
                    min_size=1, max_size=actors, initial_size=actors
                ),
                batch_size=None,
                num_cpus=0 if on_gpus else cpus,
                num_gpus=int(on_gpus),
            )
            for batch in answers.iter_batches(batch_size=None, prefetch_batches=0):
                for index, text in zip(batch["index"], batch["answer"], strict=True):
                    yield paths[index], _record(json.loads(text), paths[index])

    return run


def actor_device(wanted: str, resources: dict[str, float]) -> str:
    """`auto` is settled for the whole cluster, so that Ray gives each actor a GPU of its own."""
    if wanted == "auto":
        return "cuda" if resources.get("GPU") and has_extra("torch") else "cpu"
    return "cuda" if wanted.startswith("cuda") else wanted


def _record(answer: dict[str, Any], path: Path) -> Record:
    """The worker's record, with the file named as the user gave it."""
    if "problem" in answer:
        raise EngineError(f"A Ray worker cannot go on: {answer['problem']}")
    record: Record = answer["record"]
    if record["error"]:
        record["error"] = record["error"].replace(os.path.abspath(path), str(path))
    return record


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    with mock.patch.dict(os.environ, _LOCAL_ENVIRONMENT if address == "local" else {}):
        import ray

        options: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
        try:
            # Even with the dashboard and usage statistics off, Ray starts a process for them that
            # asks cloud providers' metadata addresses where it runs. No option prevents that.
            with mock.patch("ray._private.node.Node.start_api_server"):
                ray.init(address, include_dashboard=False, **options)
        except (ConnectionError, ValueError, RuntimeError) as error:
            raise EngineError(f"Ray at {address} cannot be used: {error}") from error
        try:
            logging.getLogger("ray.data").setLevel(logging.ERROR)
            ray.data.DataContext.get_current().enable_progress_bars = False
            yield ray
        finally:
            ray.shutdown()
