"""Choose a device, and start the engine that runs on it."""

import re
from weakref import WeakValueDictionary

from superad.engines.backbones import Backbone
from superad.engines.interface import Encoding, Engine, TileShape
from superad.engines.quantisation import Quantisation
from superad.errors import EngineError, SettingsError
from superad.settings import Runtime
from superad.support.extras import has_extra, require_extra

# Detectors that are alive at the same time share their network, if it is the same.
_in_use: WeakValueDictionary[tuple[object, ...], Engine] = WeakValueDictionary()


def open_engine(
    backbone: Backbone,
    encoding: Encoding,
    runtime: Runtime,
    quantisation: Quantisation | None = None,
    shapes: tuple[TileShape, ...] = (),
) -> Engine:
    """Load a backbone on the device that the runtime asks for.

    It takes tiles of any shape. On the CPU it is a tenth faster on those that are named here.
    """
    device = resolve_device(runtime.device)
    network = (backbone.name, backbone.digest, encoding, quantisation and quantisation.digest)
    key = (*network, device, runtime.threads, runtime.precision, shapes)
    if (engine := _in_use.get(key)) is not None:
        return engine
    if device == "cpu":
        from superad.engines.openvino_engine import OpenVinoEngine

        engine = OpenVinoEngine(backbone, encoding, runtime, quantisation, shapes)
    else:
        from superad.engines.torch_engine import TorchEngine

        place = device.removeprefix("torch-")
        engine = TorchEngine(backbone, encoding, place, runtime, quantisation=quantisation)
    return _in_use.setdefault(key, engine)


def resolve_device(device: str) -> str:
    """Turn `auto` into a device, and refuse one that is not there."""
    if not re.fullmatch(r"cpu|auto|mps|torch-cpu|cuda(:\d+)?", device):
        raise SettingsError(
            f"The device must be cpu, cuda, cuda:N, mps, torch-cpu or auto, not {device!r}."
        )
    if device == "cpu" or (device == "auto" and not has_extra("torch")):
        return "cpu"
    require_extra("torch", f"The device {device}")
    import torch

    # device_count alone also counts a GPU whose driver is too old for this PyTorch.
    usable = torch.cuda.device_count() if torch.cuda.is_available() else 0
    present = [f"cuda:{index}" for index in range(usable)]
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
