"""The vendors' GenTL producers, and the cameras that they find.

A producer searches by broadcast, so none is loaded until a GenICam camera is asked for. A process
can open each only once, so all cameras share one Harvester.
"""

import logging
import os
import threading
from functools import cache
from pathlib import Path
from typing import Any

from harvesters.core import DeviceInfo, Harvester

from superad.line.frames import CameraError

SEARCH_PATH = "GENICAM_GENTL64_PATH"
_lock = threading.Lock()
_in_use: set[Any] = set()


def producers() -> list[Path]:
    """Vendors' installers name their folders in this variable, as the GenTL standard says."""
    folders = filter(None, os.environ.get(SEARCH_PATH, "").split(os.pathsep))
    return sorted({file for folder in folders for file in Path(folder).glob("*.cti")})


def genicam_cameras() -> list[tuple[str, str]]:
    """The source and a description of each."""
    with _lock:
        found = [each.property_dict for each in _search()]
    return [(f"genicam:{c['serial_number']}", f"{c['vendor']} {c['model']}") for c in found]


def connect(serial: str) -> Any:
    """An ImageAcquirer, which must be given to `disconnect`."""
    with _lock:
        found = _search()
        serials = [each.property_dict["serial_number"] for each in found]
        if serial not in serials:
            raise CameraError(f"It was not found. These were: {', '.join(serials) or 'none'}.")
        # A camera may be seen by two vendors' producers. Either will do.
        _in_use.add(acquirer := _harvester().create(serials.index(serial)))
        return acquirer


def disconnect(acquirer: Any) -> None:
    with _lock:
        _in_use.discard(acquirer)
        acquirer.destroy()


@cache
def _harvester() -> Any:
    harvester = Harvester()
    logging.getLogger("harvesters").disabled = True  # Its errors are shown as the camera's fault.
    return harvester


def _search() -> list[Any]:
    if not (files := producers()):
        raise CameraError(
            f"No GenTL producer was found. Install the camera vendor's, and name the folder of its "
            f".cti file in {SEARCH_PATH}."
        )
    harvester = _harvester()
    if not _in_use:
        harvester.remove_files()
        for file in files:
            harvester.add_file(str(file))
        harvester.update()
        return list(harvester.device_info_list)
    # Harvester.update would close the cameras that are running, so their interfaces are asked.
    harvester.device_info_list.clear()
    for interface in harvester._ifaces:
        interface.module.update_device_info_list(harvester.timeout_for_update)
        devices = interface.module.device_info_list
        harvester.device_info_list.extend(DeviceInfo(module=d, parent=interface) for d in devices)
    return list(harvester.device_info_list)
