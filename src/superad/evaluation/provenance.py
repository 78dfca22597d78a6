"""What a record must name so that its figures can be traced: the model, the program, the day."""

from dataclasses import asdict, dataclass
from datetime import datetime
from importlib.metadata import version
from typing import Any, Self

from superad.detector import Detector


@dataclass(frozen=True)
class Provenance:
    model_file: str | None
    model_id: str
    backbone: str
    settings: dict[str, Any]
    threshold: float | None
    """The one in the model."""
    good_images: int
    good_lessons: int
    defect_lessons: int
    superad_version: str
    engine: str
    date: str

    @classmethod
    def of(cls, detector: Detector) -> Self:
        model = detector.model
        labels = [each.label for each in model.lessons]
        settings = asdict(model.settings)
        if model.roi is not None:
            settings["roi"] = f"{model.roi.mean():.0%} of the frame"
        return cls(
            model_file=str(detector.file) if detector.file else None,
            model_id=model.id,
            backbone=model.backbone.name,
            settings=settings,
            threshold=model.threshold,
            good_images=model.good_set.count,
            good_lessons=labels.count("good"),
            defect_lessons=labels.count("defect"),
            superad_version=version("superad"),
            engine=detector.engine.description,
            date=datetime.now().astimezone().isoformat(timespec="seconds"),
        )

    def of_the_model(self) -> dict[str, str]:
        """The rows of a page's first table."""
        given = (f"{name}={value}" for name, value in self.settings.items() if value is not None)
        return {
            "Model file": self.model_file or "It was not loaded from a file.",
            "Model id": self.model_id,
            "Made from": f"{self.good_images} good images, with {self.good_lessons} good part(s) "
            f"and {self.defect_lessons} defect(s) taught, on {self.backbone}",
            "Settings": ", ".join(given),
            "Stored threshold": f"{self.threshold:.6g}" if self.threshold else "None",
        }

    def of_the_run(self) -> dict[str, str]:
        return {
            "Date": self.date.replace("T", " "),
            "Program": f"superad {self.superad_version}, {self.engine}",
        }
