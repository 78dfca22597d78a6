"""How each recipe takes part in a benchmark. The paper's figures come with rules of their own."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Protocol:
    fits_on_validation: bool
    """Whether a data set's good validation images join the training images."""
    masks_use_labels: bool
    """Whether the masks for MVTec AD 2 take their level from the labels of `test_public`."""
    settings: dict[str, Any] = field(default_factory=dict)
    category_settings: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The settings for all of MVTec AD 2, and for single categories of it."""


PROTOCOLS = {
    "default": Protocol(fits_on_validation=True, masks_use_labels=False),
    "paper": Protocol(
        fits_on_validation=False,
        masks_use_labels=True,
        settings={"rotate": True},
        category_settings={
            "fabric": {"fill": True},
            "sheet_metal": {"short_side": 448},
            "vial": {"foreground": True},
            "wallplugs": {"foreground": True},
            "walnuts": {"fill": True},
        },
    ),
}
