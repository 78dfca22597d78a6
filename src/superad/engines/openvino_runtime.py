"""Compile OpenVINO graphs for this processor, and run them."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from queue import Empty, SimpleQueue
from typing import Any

from superad.engines.openvino_import import import_openvino
from superad.settings import Runtime

# OpenVINO keeps the kernels that it generates for each shape. Unbounded, many sizes grow memory.
KERNEL_CACHE_ENTRIES = 128


@cache
def _core() -> Any:
    return import_openvino().Core()


def uses_bfloat16(runtime: Runtime) -> bool:
    """A processor may list bfloat16 and still be faster without it, so OpenVINO chooses."""
    preferred = _core().get_property("CPU", "INFERENCE_PRECISION_HINT").get_type_name()
    return bool(preferred == "bf16" and runtime.precision == "auto")


class Compiled:
    """A graph that is ready to run, from any thread."""

    def __init__(self, model: Any, runtime: Runtime, bfloat16: bool = False) -> None:
        options = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": "bf16" if bfloat16 else "f32",
            # On ARM, f32 still allows fast, inexact products unless the mode is ACCURACY.
            "EXECUTION_MODE_HINT": "PERFORMANCE" if bfloat16 else "ACCURACY",
            "INFERENCE_NUM_THREADS": runtime.threads or 0,
            "ENABLE_CPU_PINNING": False,  # Pinned, two processes would fight for the same cores.
            "CPU_RUNTIME_CACHE_CAPACITY": KERNEL_CACHE_ENTRIES,
        }
        self._model = _core().compile_model(model, "CPU", options)
        self._idle: SimpleQueue[Any] = SimpleQueue()

    @contextmanager
    def run(self, *inputs: Any) -> Iterator[tuple[Any, ...]]:
        """The outputs lie in OpenVINO's memory, and last only as long as the `with` block."""
        try:
            request = self._idle.get_nowait()
        except Empty:
            request = self._model.create_infer_request()
        given = dict(enumerate(inputs))
        yield request.infer(given, share_inputs=True, share_outputs=True).to_tuple()
        self._idle.put(request)
