"""A program that PyInstaller freezes gets the parts that are loaded by name."""

import runpy
import tomllib
from pathlib import Path
from pkgutil import resolve_name


def test_the_hook_collects_openvinos_plugin_the_codecs_and_the_templates():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))
    (folder,) = resolve_name(project["project"]["entry-points"]["pyinstaller40"]["hook-dirs"])()
    hook = runpy.run_path(str(Path(folder, "hook-superad.py")))
    assert {"openvino", "imagecodecs._imcd", "superad.detector"} <= set(hook["hiddenimports"])
    assert any("_cpu_plugin" in file for file, _ in hook["binaries"])
    assert any(file.endswith("report.html") for file, _ in hook["datas"])
