"""Backbones, and the engines that run them."""

import re
from importlib.util import find_spec

from superad.engines.backbones import find_backbone
from superad.engines.interface import Engine
from superad.errors import EngineError, SettingsError
from superad.settings import Runtime


def open_engine(backbone: str, revision: str | None, runtime: Runtime) -> Engine:
    """Load a backbone on the device that the runtime asks for."""
    device = resolve_device(runtime.device)
    found = find_backbone(backbone, revision)
    if device == "cpu":
        from superad.engines.openvino_engine import OpenVinoEngine

        return OpenVinoEngine(found, runtime)
    from superad.engines.torch_engine import TorchEngine

    return TorchEngine(found, device.removeprefix("torch-"), runtime)


def resolve_device(device: str) -> str:
    """Turn `auto` into a device, and refuse one that is not there."""
    if not re.fullmatch(r"cpu|auto|mps|torch-cpu|cuda(:\d+)?", device):
        raise SettingsError(
            f"The device must be cpu, cuda, cuda:N, mps, torch-cpu or auto, not {device!r}."
        )
    if device == "cpu":
        return device
    if not (find_spec("torch") and find_spec("transformers")):
        if device == "auto":
            return "cpu"
        raise EngineError(
            f'The device {device} needs PyTorch. In the project\'s folder: pip install ".[torch]"'
        )
    import torch

    present = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present += ["mps"] * torch.backends.mps.is_available()
    if device == "auto":
        return present[0] if present else "cpu"
    if device != "torch-cpu" and ("cuda:0" if device == "cuda" else device) not in present:
        raise EngineError(
            f"The device {device} was asked for, but PyTorch {torch.__version__} finds "
            f"{', '.join(present) or 'no GPU'}. Use --device cpu, or check the driver and that "
            "this is a GPU build of PyTorch."
        )
    return device
