"""Optional dependencies: a missing one gives the command that installs it."""

from importlib.util import find_spec

from superad.errors import SuperADError

_MODULES = {
    "torch": ("torch", "transformers"),
    "serve": ("fastapi", "uvicorn", "python_multipart", "prometheus_client", "psutil", "watchdog"),
    "line": ("harvesters", "genicam", "pymodbus", "paho"),
    "ray": ("ray", "pyarrow", "pandas"),
    "export": ("ndonnx", "onnx", "onnxruntime"),
}


def has_extra(extra: str) -> bool:
    return all(find_spec(module) for module in _MODULES[extra])


def require_extra(extra: str, purpose: str) -> None:
    if not has_extra(extra):
        raise SuperADError(
            f'{purpose} needs more packages. In superad\'s source folder: pip install ".[{extra}]"'
        )
