"""What a frozen program needs, and PyInstaller cannot see in the import statements."""

from PyInstaller.utils.hooks import (
    collect_data_files,
    collect_dynamic_libs,
    collect_submodules,
    copy_metadata,
)

# These packages import their parts by name, on first use.
hiddenimports = [
    "superad.detector",
    "superad.evaluation.validation",
    "superad.prediction",
    "openvino",
    "huggingface_hub.file_download",
    *collect_submodules("imagecodecs"),
]
# OpenVINO loads its plugins from the folder of its own library.
binaries = collect_dynamic_libs("openvino", search_patterns=["*.dll", "*.dylib", "lib*.so*"])
datas = collect_data_files("superad") + copy_metadata("superad")
