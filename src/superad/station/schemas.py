"""What the HTTP API takes and answers. The OpenAPI description is made from these."""

from typing import Annotated, Any, Literal, NotRequired

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, with_config
from typing_extensions import TypedDict  # Before Python 3.12, pydantic takes only this one.

from superad.prediction import Box, Verdict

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
    "start", "stop", "crash", "model", "lesson", "threshold", "undo", "changeover", "refusal"
]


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


class ViewResult(BaseModel):
    model_config = ConfigDict(extra="allow")

    view: str
    image: str = Field(description="The file's name, or the camera's.")
    verdict: Verdict = Field(description="Treat anything but pass, and no answer, as a reject.")
    reason: str | None = Field(
        description="Why it failed: defect, no_part, exposure, focus, channels or cut_off. A later "
        "release may add reasons."
    )
    score: float | None
    threshold: float | None
    regions: list[Region]
    pose: Pose | None = Field(None, description="Where the part lies, if the model locates it.")
    warnings: list[str]
    error: str | None
    cause: Cause | None = Field(description="The kind of error.")
    mask: str | None = Field(description="An address on this station, while the picture is kept.")
    overlay: str | None
    original: str | None
    why: str | None = Field(description="The highest region beside the nearest good patch.")
    model: str
    model_version: int
    feedback: Label | None


class Inspection(ViewResult):
    """One part. The fields that a view has too are those of the view that decided its verdict."""

    id: int
    time: str = Field(description="ISO 8601, in UTC.")
    part_id: str | None
    product: str
    source: Source
    trigger: int | None = Field(description="The PLC's number for this part.")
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
    review: bool = Field(False, description="Only rejects and near misses with no feedback yet.")
    since: AwareDatetime | None = None
    until: AwareDatetime | None = None
    before: int | None = Field(None, ge=0, lt=2**63, description="Only ids below this.")


class PagedFilter(Filter):
    limit: int = Field(50, ge=1, le=1000)


class Signed(BaseModel):
    model_config = ConfigDict(extra="forbid")

    who: Annotated[str, Field(max_length=200)] | None = None
    why: Annotated[str, Field(max_length=1000)] | None = None


class Feedback(Signed):
    label: Label
    view: str | None = Field(None, description="Unless given, the view that decided.")


class Edit(Signed):
    model: str | None = Field(None, description="Unless given, the active product's model.")
    version: int | None = Field(None, description="409 unless the model is at this version.")


class NewThreshold(Edit):
    value: float = Field(gt=0, allow_inf_nan=False)
    confirm: bool = Field(False, description="Set it even if it looks like a mistake.")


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


class ModelState(BaseModel):
    name: str
    version: int
    threshold: float
    active: bool


class ViewState(BaseModel):
    name: str
    model: str
    camera: str | None


class ProductState(BaseModel):
    name: str
    job: int
    active: bool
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
    product: str
    job: int
    busy: bool
    deadline_ms: int | None
    cameras: list[CameraState]
    plc: PlcState | None
    mqtt: BrokerState | None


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
    can_confirm: bool = Field(False, description="The same request with `confirm` would be taken.")
