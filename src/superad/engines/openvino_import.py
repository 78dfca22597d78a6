"""Import OpenVINO without the usage event that it would send to a third party.

The event comes from importing its model converter, which superad does not use and which OpenVINO
treats as optional. The converter is hidden for this one import, so the user's own consent setting
stays as it is and `import openvino.tools.ovc` still works afterwards.
"""

import sys
from importlib import import_module
from typing import Any

_CONVERTER = "openvino.tools.ovc"


def import_openvino() -> Any:
    if "openvino" in sys.modules:
        return import_module("openvino")
    modules: dict[str, Any] = sys.modules
    modules[_CONVERTER] = None
    try:
        return import_module("openvino")
    finally:
        del modules[_CONVERTER]
