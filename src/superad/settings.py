"""Every choice that a user can make. The command line's flags and their help come from here."""

import math
import os
from dataclasses import dataclass, fields
from numbers import Real
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from superad.errors import SettingsError


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What shapes a model. It is stored in the model file."""

    recipe: Literal["default", "paper"] = "default"
    """default needs no other setting. paper is the method of the SuperAD report."""
    backbone: str | None = None
    """small, base or large (add -registers for those), a hub id or a folder. Unless given: small,
    and large in the paper recipe."""
    short_side: Annotated[int, Meta(ge=28, le=100_000)] | None = None
    """The shorter side in pixels at which images are examined. Unless given, fit chooses; 672 in
    the paper recipe."""
    cycle_time: Annotated[float, Meta(ge=1, le=1e7)] | None = None
    """The milliseconds that a verdict may take on this PC. fit measures it, and chooses the finest
    scale that fits."""
    references: Annotated[int, Meta(ge=1, le=100_000)] | None = None
    """How many good images the bank draws on. Unless given: all, and 16 in the paper recipe."""
    locate: Literal["auto", "off"] = "auto"
    """auto finds the part and looks at it closely, if the good images show one part on a
    background. off examines the whole frame evenly."""
    foreign_objects: bool = True
    """Fail a located part if something new lies apart from it, such as dirt or a second part."""
    foreground: bool | None = None
    """Ignore what the paper's PCA mask takes for background."""
    fill: bool | None = None
    """Fill closed regions of the mask."""
    rotate: bool | None = None
    """Add the references at 8 rotations, for parts that lie at any angle."""
    false_reject_rate: Annotated[float, Meta(ge=1e-6, le=0.5)] = 0.02
    """The share of good parts that may be rejected: 0.02 is 2%."""
    smallest_defect: Annotated[float, Meta(ge=1e-6, le=1e6)] | None = None
    """The width of the smallest defect to look for, which sets the working scale. In pixels, or
    in millimetres if --mm-per-pixel is given."""
    min_area: Annotated[float, Meta(ge=0, le=1e12)] | None = None
    """Ignore marked regions smaller than this. In pixels, or in square millimetres if
    --mm-per-pixel is given."""
    mm_per_pixel: Annotated[float, Meta(ge=1e-9, le=1e6)] | None = None
    """The size of a pixel on the part. Regions are then given in millimetres too."""
    white_level: Annotated[int, Meta(ge=1, le=65535)] | None = None
    """The value of white in 16-bit files, such as 4095. Unless given, the good images tell."""
    window: tuple[float, float] | None = None
    """The lowest and highest value that a good part may show in a thermal, X-ray or height image.
    Unless given, the good images tell."""
    audit: bool = True
    """Allow for defects among the good images: the oddest are not learned from, and the highest
    scores do not set the threshold. Turn it off only if you have checked every image."""
    seed: Annotated[int, Meta(ge=0, le=2**32)] = 0
    """Seeds the random draw of the bank's patches."""

    def __post_init__(self) -> None:
        _validate(self)
        scales = ("short_side", "smallest_defect", "cycle_time")
        if len(given := [_flag(name) for name in scales if getattr(self, name)]) > 1:
            raise SettingsError(f"{given[0]} and {given[1]} both set the scale. Give one.")
        if self.cycle_time and self.recipe != "default":
            raise SettingsError("--cycle-time needs the default recipe. The paper's has its scale.")
        if self.window and not -math.inf < self.window[0] < self.window[1] < math.inf:
            raise SettingsError(f"--window takes a low and a higher value, not {self.window}.")
        if self.window and self.white_level:
            raise SettingsError("--window and --white-level both say how to read values. Give one.")


@dataclass(frozen=True, kw_only=True)
class Runtime:
    """How this machine does the work. It is not stored in the model file."""

    device: str = "cpu"
    """cpu (OpenVINO); cuda, cuda:N, mps or torch-cpu (PyTorch); or auto for a GPU if there is
    one."""
    threads: Annotated[int, Meta(ge=1, le=4096)] | None = None
    """Processor threads for the network. Unless given, one for each core."""
    precision: Literal["auto", "float32"] = "auto"
    """auto uses 16-bit arithmetic where the device has it, and lets fit make a model with 8-bit
    layers. A model that has those keeps them."""
    # OpenCV decodes at most 2**30 pixels.
    max_megapixels: Annotated[float, Meta(ge=1e-6, le=1073)] = 250
    """Larger images are refused before they are decoded."""

    def __post_init__(self) -> None:
        _validate(self)

    @property
    def max_pixels(self) -> int:
        return round(self.max_megapixels * 1e6)


def split_options(options: dict[str, Any]) -> tuple[Settings, Runtime]:
    """Sort keyword arguments into the two kinds, and refuse a misspelt one."""
    shaping, running = ([each.name for each in fields(kind)] for kind in (Settings, Runtime))
    if unknown := [name for name in options if name not in shaping + running]:
        raise SettingsError(
            f"There is no setting {unknown[0]!r}. There are: {', '.join(shaping + running)}."
        )
    return (
        Settings(**{name: options[name] for name in shaping if name in options}),
        Runtime(**{name: options[name] for name in running if name in options}),
    )


def runtime_options(options: dict[str, Any]) -> Runtime:
    if fixed := [each.name for each in fields(Settings) if each.name in options]:
        raise SettingsError(f"{fixed[0]} is settled when a model is fitted.")
    return split_options(options)[1]


def check_threshold(threshold: float | None) -> None:
    """No score exceeds an infinite or NaN threshold, so every part would pass."""
    if threshold is not None and not (isinstance(threshold, Real) and 0 < threshold < math.inf):
        raise SettingsError(f"The threshold must be a finite number above 0, not {threshold!r}.")


def _validate(options: Settings | Runtime) -> None:
    """Check each field against its annotation, and keep it as a plain value that JSON can hold."""
    for field in fields(options):
        given = getattr(options, field.name)
        try:
            value = msgspec.convert(msgspec.to_builtins(given, enc_hook=_plain), field.type)
        except (ValueError, TypeError) as error:
            raise SettingsError(f"{_flag(field.name)} cannot be {given!r}. {error}.") from error
        object.__setattr__(options, field.name, value)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _plain(value: Any) -> Any:
    """A path as text, and a NumPy number as Python's own."""
    return value.item() if hasattr(value, "item") else os.fspath(value)
