"""What the API takes and answers about drafts. A `Record` is also how a draft is stored."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from superad.line.plan import ONLY_VIEW
from superad.prediction import Box
from superad.station.schemas import Name, Outcome, Polygon, Positive, Replayed, Signed

Use = Literal["good", "kept", "test_good", "test_defect"]
"""The model is fitted on the first two. A `kept` image counts as good even if it is a suspect."""
FITTED_USES = ("good", "kept")


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Options(Strict):
    """The first four are those of `fit`. A refit takes all others from the model that is live."""

    false_reject_rate: float = 0.01
    smallest_defect: float | None = None
    short_side: int | None = None
    mm_per_pixel: float | None = None
    keep_lessons: bool = True


class Zone(Strict):
    name: Name = Field(description="A zone named `ignore` is not inspected.")
    shape: Literal["rectangle", "circle", "polygon"]
    points: Polygon = Field(
        description="Two corners; the centre and a point of the rim; or corners."
    )
    threshold: Positive | None = Field(None, description="Unless given, the good images set it.")
    false_reject_rate: float | None = Field(None, gt=0, le=0.5, description="A rate of its own.")
    min_area: float | None = Field(None, ge=0, allow_inf_nan=False)

    @model_validator(mode="after")
    def _has_an_area(self) -> Self:
        if len(set(self.points)) < 2 or (self.shape == "polygon") != (len(self.points) > 2):
            raise ValueError("a polygon needs three points or more, and other shapes two")
        return self


class NewDraft(Strict):
    product: Name
    view: Name = ONLY_VIEW
    camera: str | None = Field(None, description="For a refit, the view's own is taken.")


class DraftChange(Strict):
    options: Options = Options()
    zones: Annotated[list[Zone], Field(max_length=256)] = []
    zone_image: int | None = Field(None, description="The good image that the zones are drawn on.")
    threshold: Positive | None = Field(None, description="Null stands for the fitted one.")


class ImageUse(Strict):
    use: Use = "good"


class FromHistory(ImageUse):
    inspection: int = Field(ge=0, lt=2**63)
    view: str | None = Field(None, description="Unless given, the draft's own, or the only one.")


class GoLive(Signed):
    change_over: bool = Field(True, description="Also make its product the active one.")
    confirm: bool = Field(False, description="Take a threshold even if it looks like a mistake.")


class Look(BaseModel):
    size: tuple[int, int] = Field(description="The width and the height.")
    brightness: float = Field(description="The mean grey, from 0 to 255.")
    highlights: float = Field(description="The grey that one pixel in a hundred exceeds.")
    clipped: float = Field(description="The share of white pixels.")
    sharpness: float = Field(description="It compares only pictures of the same scene.")


class Image(Look):
    id: int
    name: str
    use: Use
    hints: list[str]


class Preview(Look):
    picture: str = Field(description="A data: address.")
    is_new: bool = Field(description="If not, it is the last frame that the camera gave.")
    hints: list[str]


class Outlines(BaseModel):
    part: Polygon | None = Field(description="Null if the model does not locate a part.")
    is_ambiguous: bool = Field(description="Whether the part looks alike in several poses.")


class Suspect(BaseModel):
    image: int
    reason: str
    box: Box
    left_out: bool = Field(description="If not, the model takes parts like it for good.")


class Base(BaseModel):
    """The long part of a fit, before zones and lessons."""

    file: str
    images: list[int]
    options: Options
    suspects: list[Suspect]


class Fit(BaseModel):
    file: str
    made_from: str
    """A digest of all that went into it."""
    threshold: float
    good_scores: list[float] = Field(description="Each good image's, while it was held out.")
    expected_rejects: float = Field(description="The share of good parts, at that threshold.")
    distinct: int
    lessons: int
    warnings: list[str] = Field(description="Such as images that could not be used.")
    notes: list[str]


class Tested(Outcome):
    image: int


class Check(BaseModel):
    made_from: str
    images: list[Tested]
    recent: list[Replayed]


class Share(BaseModel):
    count: int
    total: int
    value: float | None
    low: float | None = Field(description="With high: the 95% interval.")
    high: float | None


class Trial(BaseModel):
    threshold: float
    images: list[Tested]
    good_rejected: Share
    defects_caught: Share
    expected_rejects: float | None
    promise: str = Field(description="Whether the test images bear that expectation out.")
    known_defects_passed: list[str]
    replayed: int
    changed: list[Replayed] = Field(description="Recent parts, with those that now pass first.")


class Job(BaseModel):
    kind: Literal["fit", "check"]
    step: str = "Starting"
    done: int = 0
    total: int = 0


class Record(NewDraft, DraftChange):
    id: int = 0
    base: Base | None = None
    fit: Fit | None = None
    check: Check | None = None
    problem: str | None = Field(None, description="Why the last job did not come to its end.")
    live_version: int | None = Field(None, description="The version that it last became.")
    live_from: str | None = None


class Draft(Record):
    model: str | None = Field(description="The model that it would replace.")
    images: list[Image]
    job: Job | None
    is_fitted: bool = Field(description="Whether `fit` is of the draft as it is now.")
    is_checked: bool
    is_live: bool = Field(description="Whether it has gone live, and has not changed since.")
