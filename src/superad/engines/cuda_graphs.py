"""Replay a function's GPU kernels as a CUDA graph.

Starting a small network's kernels one by one from Python takes far longer than running them.
"""

import threading
import warnings
from collections import Counter
from collections.abc import Callable, Hashable
from typing import NamedTuple, TypeAlias
from weakref import WeakValueDictionary

import torch

Tensors: TypeAlias = tuple[torch.Tensor, ...]
Function: TypeAlias = Callable[..., Tensors]

# Each graph keeps its own memory, so only shapes that keep coming get one, and only so many.
CALLS_BEFORE_CAPTURE, MOST_GRAPHS = 2, 4
_capturing = threading.Lock()  # A process can capture only one graph at a time.
_STREAMS = 32  # PyTorch hands out this many in turn.
_streams_in_use = WeakValueDictionary[Hashable, torch.cuda.CUDAGraph]()


class _Graph(NamedTuple):
    """It always reads and writes the same memory."""

    inputs: Tensors
    replay: Callable[[], None]
    outputs: Tensors

    def run(self, inputs: Tensors) -> Tensors:
        for place, given in zip(self.inputs, inputs, strict=True):
            place.copy_(given)
        self.replay()
        return tuple(each.clone() for each in self.outputs)


class Replays:
    """For one function, and one thread at a time. All that the function reads must be among its
    inputs, or stay as it is."""

    def __init__(self) -> None:
        self._calls = Counter[Hashable]()
        self._graphs: dict[Hashable, _Graph] = {}
        self._has_failed = False

    def run(self, function: Function, inputs: Tensors) -> Tensors:
        shapes = tuple(each.shape for each in inputs)
        if graph := self._graphs.get(shapes):
            return graph.run(inputs)
        outputs = function(*inputs)
        self._calls[shapes] += 1
        has_room = len(self._graphs) < MOST_GRAPHS and not self._has_failed
        if has_room and self._calls[shapes] >= CALLS_BEFORE_CAPTURE:
            try:
                self._graphs[shapes] = _checked_graph(function, inputs, outputs)
            except RuntimeError as error:
                self._has_failed = True
                warnings.warn(
                    f"No CUDA graph could be made, so the same results take longer: {error}",
                    stacklevel=1,
                )
        return outputs


def _checked_graph(function: Function, inputs: Tensors, expected: Tensors) -> _Graph:
    """It is captured on zeros, so one that does not follow its inputs is found out."""
    blank = tuple(torch.zeros_like(each) for each in inputs)
    graph = _Graph(blank, *_capture(function, blank))
    pairs = zip(graph.run(inputs), expected, strict=True)
    if not all(torch.allclose(*pair, rtol=1e-3, atol=1e-3) for pair in pairs):
        raise RuntimeError("a replay gave other numbers than the plain call.")
    return graph


def _capture(function: Function, inputs: Tensors) -> tuple[Callable[[], None], Tensors]:
    with _capturing, torch.cuda.device(inputs[0].device):
        graph, usual, own = torch.cuda.CUDAGraph(), torch.cuda.current_stream(), _free_stream()
        _streams_in_use[own.device, own.cuda_stream] = graph
        own.wait_stream(usual)
        with torch.cuda.stream(own):  # It brings the usual stream back if the capture fails.
            function(*inputs)  # cuBLAS allocates its workspace at its first use of a stream.
            with torch.cuda.graph(graph, stream=own, capture_error_mode="thread_local"):
                outputs = function(*inputs)
        usual.wait_stream(own)
    return graph.replay, outputs


def _free_stream() -> torch.cuda.Stream:
    """A graph that goes frees its stream's workspace, so no other may share that stream."""
    for _ in range(_STREAMS):
        stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
        if (stream.device, stream.cuda_stream) not in _streams_in_use:
            return stream
    raise RuntimeError("each of the GPU's streams has a graph already.")
