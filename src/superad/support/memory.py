"""Recognise a lack of memory, which each library reports in a way of its own."""

_SIGNS = (
    "Insufficient memory",  # OpenCV
    "bad_alloc",  # Any C++ library
    "bad allocation",  # The same on Windows
    "Failed to allocate",  # OpenVINO and ONNX Runtime
    "Cannot allocate memory",  # The operating system
    "failed to map segment",  # A shared library that no longer fits
    "can't start new thread",  # No room for its stack
)


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or any(sign in str(error) for sign in _SIGNS)
