"""Every choice that a user can make. The command line's flags and their help come from here."""

import math
from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from typing import Any, Literal

from superad.errors import SettingsError


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What shapes a model. It is stored in the model file."""

    recipe: Literal["default", "paper"] = "default"
    """default needs no other setting. paper is the method of the SuperAD report."""
    backbone: str | None = None
    """small, base or large (add -registers for those), a hub id or a folder. Unless given: small,
    and large in the paper recipe."""
    short_side: int | None = None
    """The shorter side in pixels at which images are examined. Unless given, fit chooses; 672 in
    the paper recipe."""
    references: int | None = None
    """How many good images the bank draws on. Unless given: all, and 16 in the paper recipe."""
    foreground: bool | None = None
    """Ignore what the paper's PCA mask takes for background."""
    fill: bool | None = None
    """Fill closed regions of the mask."""
    rotate: bool | None = None
    """Add the references at 8 rotations, for parts that lie at any angle."""
    false_reject_rate: float = 0.01
    """The share of good parts that may be rejected: 0.01 is 1%."""
    smallest_defect: float | None = None
    """The width of the smallest defect to look for, which sets the working scale. In pixels, or
    in millimetres if --mm-per-pixel is given."""
    min_area: float | None = None
    """Ignore marked regions smaller than this. In pixels, or in square millimetres if
    --mm-per-pixel is given."""
    mm_per_pixel: float | None = None
    """The size of a pixel on the part. Regions are then given in millimetres too."""
    white_level: int | None = None
    """The value of white in 16-bit files, such as 4095. Unless given, the good images tell."""
    audit: bool = True
    """Keep what looks like a defect in a good image out of the bank and the threshold."""

    def __post_init__(self) -> None:
        _check_choice(self, "recipe", "default", "paper")
        _check_choice(self, "audit", True, False)
        for name in ("foreground", "fill", "rotate"):
            _check_choice(self, name, True, False, None)
        _check_number(self, "short_side", int, 28, 100_000)
        _check_number(self, "references", int, 1, 100_000)
        _check_number(self, "false_reject_rate", float, 1e-6, 0.5, optional=False)
        _check_number(self, "smallest_defect", float, 1e-6, 1e6)
        _check_number(self, "min_area", float, 0, 1e12)
        _check_number(self, "mm_per_pixel", float, 1e-9, 1e6)
        _check_number(self, "white_level", int, 1, 65535)
        if self.short_side and self.smallest_defect:
            raise SettingsError("--short-side and --smallest-defect both set the scale. Give one.")

    @property
    def is_paper(self) -> bool:
        return self.recipe == "paper"

    @property
    def acts_on_audit(self) -> bool:
        return self.audit and not self.is_paper

    def completed(self) -> "Settings":
        """These settings, with the recipe's own values for those that were not given."""
        if not self.is_paper:
            return replace(self, backbone=str(self.backbone or "small"))
        return replace(
            self,
            backbone=str(self.backbone or "large"),
            short_side=None if self.smallest_defect else self.short_side or 672,
            references=self.references or 16,
        )


@dataclass(frozen=True, kw_only=True)
class Runtime:
    """How this machine does the work. It is not stored in the model file."""

    device: str = "cpu"
    """cpu (OpenVINO); cuda, cuda:N, mps or torch-cpu (PyTorch); or auto for a GPU if there is
    one."""
    threads: int | None = None
    """Processor threads for the network. Unless given, one for each core."""
    precision: Literal["auto", "float32"] = "auto"
    """auto uses 16-bit arithmetic where the device has it."""
    max_megapixels: float = 250
    """Larger images are refused before they are decoded."""

    def __post_init__(self) -> None:
        _check_choice(self, "precision", "auto", "float32")
        _check_number(self, "threads", int, 1, 4096)
        # OpenCV decodes at most 2**30 pixels.
        _check_number(self, "max_megapixels", float, 1e-6, 1073, optional=False)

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


def _check_choice(owner: object, name: str, *choices: object) -> None:
    if (value := getattr(owner, name)) not in choices:
        raise SettingsError(f"{_flag(name)} must be {choices[0]} or {choices[1]}, not {value!r}.")


def _check_number(
    owner: object, name: str, kind: type, low: float, high: float, optional: bool = True
) -> None:
    value: Any = getattr(owner, name)
    if value is None and optional:
        return
    is_number = isinstance(value, Integral if kind is int else Real) and not isinstance(value, bool)
    if not (is_number and low <= value <= high):
        noun = "a whole number" if kind is int else "a number"
        raise SettingsError(
            f"{_flag(name)} must be {noun} from {low:g} to {high:g}, not {value!r}."
        )
    object.__setattr__(owner, name, kind(value))  # NumPy's numbers cannot be stored as JSON.


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
