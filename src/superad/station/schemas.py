"""What the HTTP API takes and answers. The OpenAPI description is made from these."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal, NotRequired
from zoneinfo import ZoneInfo

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, StringConstraints, with_config
from typing_extensions import TypedDict  # Before Python 3.12, pydantic takes only this one.

from superad.prediction import SCORE_REASONS, Box, Verdict

Label = Literal["good", "defect"]
Source = Literal["upload", "folder", "api", "plc", "camera"]
Cause = Literal[
    "unreadable",
    "camera",
    "repeated",
    "deadline",
    "overrun",
    "job",
    "missed",
    "no_view",
    "engine",
    "history",
    "interrupted",
]
Role = Literal["operator", "engineer", "plc", "station"]
Action = Literal[
    "start",
    "stop",
    "crash",
    "model",
    "lesson",
    "threshold",
    "undo",
    "changeover",
    "refusal",
    "product",
    "review",
    "shifts",
]
Decision = Literal["good", "defect", "dismissed"]
Showing = Literal["verdict", "inspecting", "waiting", "fault"]
Name = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=80, pattern=r"^\P{Cc}*$")
]
Coordinate = Annotated[float, Field(ge=-1e6, le=1e6)]
Polygon = list[tuple[Coordinate, Coordinate]]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Pose(BaseModel):
    x: float
    y: float
    degrees: float


@with_config(ConfigDict(extra="allow"))
class Region(TypedDict):
    """It is given as it was recorded, so an old one lacks the fields that came later."""

    box: Box
    area: int
    score: float
    peak: tuple[int, int]
    nearest_good: dict[str, Any] | None
    size_mm: tuple[float, float] | None
    area_mm2: float | None
    kind: NotRequired[str | None]
    zone: NotRequired[str | None]


class ZoneResult(BaseModel):
    score: float
    threshold: float | None


class ViewResult(BaseModel):
    model_config = ConfigDict(extra="allow")

    view: str
    image: str = Field(description="The file's name, or the camera's.")
    verdict: Verdict = Field(description="Treat anything but pass, and no answer, as a reject.")
    reason: str | None = Field(
        description="Why it failed: defect, foreign_object, no_part, exposure, focus, channels or "
        "cut_off. A later release may add reasons."
    )
    score: float | None
    threshold: float | None
    regions: list[Region]
    pose: Pose | None = Field(
        default=None, description="Where the part lies, if the model locates it."
    )
    zones: dict[str, ZoneResult] = {}
    size: tuple[int, int] | None = Field(default=None, description="The image's width and height.")
    part_outline: Polygon | None = Field(
        default=None, description="The corners of the found part's box."
    )
    warnings: list[str]
    error: str | None
    cause: Cause | None = Field(description="The kind of error.")
    mask: str | None = Field(description="An address on this station, while the picture is kept.")
    overlay: str | None
    original: str | None
    why: str | None = Field(description="The highest region beside the nearest good patch.")
    model: str
    model_version: int
    feedback: Label | None = Field(description="What it was taught as.")
    decision: Decision | None = Field(description="A person's. A pass with `defect` is an escape.")
    kind: str | None = Field(description="With `outline`: the defect as a person gave it.")
    outline: list[Polygon]


class Inspection(ViewResult):
    """One part. The fields that a view has too are those of the view that decided its verdict."""

    id: int
    time: str = Field(description="ISO 8601, in UTC.")
    part_id: str | None
    product: str
    source: Source
    trigger: int | None = Field(description="The PLC's number for this part.")
    waiting: bool = Field(description="Whether it is in the review queue.")
    kinds: list[str] = Field(description="Those of its defects, or the reason of a faulty frame.")
    views: list[ViewResult]


class InspectionPage(BaseModel):
    items: list[Inspection] = Field(description="The newest first.")
    total: int
    next_before: int | None = Field(description="The value of `before` for the next page.")


class Filter(BaseModel):
    model_config = ConfigDict(extra="forbid")

    verdict: Verdict | None = None
    part_id: str | None = None
    product: str | None = None
    model: str | None = None
    search: str | None = Field(
        default=None,
        max_length=200,
        description="A piece of the part id or of an image's name, or an id.",
    )
    kind: str | None = None
    decision: Decision | None = None
    review: bool = Field(
        default=False, description="Only undecided rejects, errors and near misses."
    )
    since: AwareDatetime | None = None
    until: AwareDatetime | None = None
    before: int | None = Field(default=None, ge=0, lt=2**63, description="Only ids below this.")


class PagedFilter(Filter):
    limit: int = Field(50, ge=1, le=1000)


class TableFilter(Filter):
    time_zone: ZoneInfo | None = Field(
        default=None, description="Such as Europe/Berlin, for local times."
    )
    decimal_comma: bool = Field(
        default=False, description="It comes with semicolons between the columns."
    )


class YieldQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    by: Literal["hour", "shift", "day"] = "hour"
    since: AwareDatetime = Field(
        ge=datetime(1971, 1, 1, tzinfo=UTC), le=datetime(9000, 1, 1, tzinfo=UTC)
    )
    until: AwareDatetime | None = None
    product: str | None = None
    time_zone: ZoneInfo = ZoneInfo("UTC")


class Period(BaseModel):
    start: datetime
    end: datetime
    parts: int
    passed: int
    failed: int
    errors: int
    escapes: int = Field(description="Those of the passes that were marked as defects.")


class Place(BaseModel):
    inspection: int
    model: str
    kind: str | None
    x: float = Field(description="With y: from 0 to 1 across and down the model's portrait.")
    y: float


class Defects(BaseModel):
    kinds: dict[str, int] = Field(description="How many parts have each, the commonest first.")
    places: list[Place] = Field(description="Of the latest 500 defective parts.")


class Signed(BaseModel):
    model_config = ConfigDict(extra="forbid")

    who: Annotated[str, Field(max_length=200)] | None = None
    why: Annotated[str, Field(max_length=1000)] | None = None


class Defect(Signed):
    view: str | None = Field(default=None, description="Unless given, the view that decided.")
    kind: Name | None = None
    outline: list[Annotated[Polygon, Field(min_length=3)]] = Field(
        default=[], description="Polygons around the defect, in the upright image's pixels."
    )


class Feedback(Defect):
    label: Label
    version: int | None = Field(
        default=None, description="409 unless the model is at this version."
    )


class Review(Defect):
    decision: Decision | None = Field(description="Null takes a decision back.")


class Dismissal(Signed):
    up_to: int = Field(ge=0, lt=2**63, description="The newest inspection to dismiss.")


class Shifts(Signed):
    starts: list[Annotated[str, Field(pattern=r"^([01][0-9]|2[0-3]):[0-5][0-9]$")]] = Field(
        min_length=1, max_length=12, description="Local times, such as 06:00."
    )


class ProductChange(Signed):
    product: str
    name: Name | None = None
    job: Annotated[int, Field(ge=1, le=65535)] | None = None
    cameras: dict[str, str | None] = Field({}, description="By view.")
    retired: bool | None = None


class Outcome(BaseModel):
    verdict: Verdict
    reason: str | None
    score: float | None
    error: str | None = None
    passes_from: float | None = Field(
        default=None, description="The lowest threshold that would pass it."
    )

    def fails_at(self, threshold: float) -> bool:
        """What was stored by a release up to 0.2.0 can only go by the score."""
        if self.passes_from is not None:
            return threshold < self.passes_from
        return (
            bool(self.error)
            or (self.score or 0) > threshold
            or self.reason not in (None, *SCORE_REASONS)
        )


class Replayed(BaseModel):
    inspection: int
    view: str
    part_id: str | None
    image: str
    decision: Decision | None
    before: Outcome = Field(description="By the model that is live.")
    after: Outcome


class LessonPreview(BaseModel):
    model: str
    version: int = Field(description="Send it with the lesson, to get the effect that is shown.")
    effect: str
    doubts: list[str] = Field(description="Why the label may be a mistake.")
    threshold_before: float
    threshold: float
    expected_rejects_before: float | None
    expected_rejects: float | None = Field(
        description="The share of good parts that would be rejected."
    )
    before: Outcome
    after: Outcome
    replayed: int = Field(description="How many other recent parts were judged again.")
    changed: list[Replayed] = Field(description="Those of them whose verdict would change.")


class Edit(Signed):
    model: str | None = Field(default=None, description="Unless given, the active product's model.")
    version: int | None = Field(
        default=None, description="409 unless the model is at this version."
    )


class NewThreshold(Edit):
    value: float = Field(gt=0, allow_inf_nan=False)
    confirm: bool = Field(default=False, description="Set it even if it looks like a mistake.")


class Changeover(Signed):
    name: str = Field(description="A product, or a model that only one product has.")


class Trigger(BaseModel):
    model_config = ConfigDict(extra="forbid")

    part_id: Annotated[str, Field(max_length=200)] | None = None


class SignIn(BaseModel):
    token: str


class Session(BaseModel):
    role: Role
    can_edit: bool


class Version(BaseModel):
    id: int
    model: str
    parent: int | None
    time: str
    change: str
    who: str | None
    why: str | None
    threshold: float
    current: bool
    undone: bool = Field(description="It is no part of the current version.")


class ModelState(BaseModel):
    name: str
    version: int
    threshold: float
    lessons: int
    left_out: list[str] = Field(description="The changes that it holds, and that have no effect.")
    active: bool


class ViewState(BaseModel):
    name: str
    model: str
    camera: str | None


class ProductState(BaseModel):
    name: str
    job: int
    active: bool
    planned: bool = Field(description="It was named at the start, and not set up on the page.")
    views: list[ViewState]


class CameraState(BaseModel):
    name: str
    connected: bool
    problem: str | None


class PlcState(BaseModel):
    address: str
    silent_seconds: float | None = Field(description="Since its last request; null before any.")


class BrokerState(BaseModel):
    address: str
    problem: str | None
    waiting: int = Field(description="Results that the broker does not have yet.")


class LineState(BaseModel):
    product: str = Field(description="Empty, with job 0, if none is live.")
    job: int
    busy: bool
    deadline_ms: int | None
    cameras: list[CameraState]
    plc: PlcState | None
    mqtt: BrokerState | None


class Status(BaseModel):
    showing: Showing = Field(description="Unless it is `verdict`, show `message` in its place.")
    message: str | None
    part: Inspection | None = Field(description="The latest.")
    age_seconds: float | None
    warnings: list[str]
    line: LineState
    to_review: int
    changes: int = Field(description="The id of the log's newest entry.")


class LogEntry(BaseModel):
    id: int
    time: str
    action: Action
    subject: str | None = Field(description="The model or the product.")
    version: int | None = Field(description="The model's version afterwards.")
    text: str
    role: Role | None
    who: str | None
    why: str | None


class ThresholdPreview(BaseModel):
    parts: int
    rejected_now: int
    rejected: int
    known_defects_passed: list[str]
    taught_good_rejected: list[str] = Field(description="Setting it teaches more of each of these.")


class Check(BaseModel):
    image: str
    label: Label
    score: float
    reason: str | None
    ok: bool


class SelfCheck(BaseModel):
    ok: bool
    checks: list[Check]


class Series(BaseModel):
    values: list[float] = Field(description="The oldest first.")
    low: float = Field(description="With high: where eight in ten of the good images lie.")
    high: float


class Drift(BaseModel):
    drifting: bool = Field(description="The camera, the light or the material has changed.")
    defect_run: bool = Field(description="Many parts fail although the line has not moved.")
    warnings: list[str]
    series: dict[str, Series]
    failed: list[bool]


class Health(BaseModel):
    ok: bool
    problem: str | None
    warnings: list[str] = Field(description="What needs attention, but holds up no verdict.")


class Refusal(BaseModel):
    verdict: Literal["error"] = "error"
    error: str
    can_confirm: bool = Field(
        default=False, description="The same request with `confirm` would be taken."
    )
