"""What the HTTP API takes and answers. The OpenAPI description is made from these."""

from typing import Annotated, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from superad.prediction import Reason, Region, Verdict

Label = Literal["good", "defect"]


class Inspection(BaseModel):
    id: int
    time: str = Field(description="ISO 8601, in UTC.")
    part_id: str | None
    image: str = Field(description="The file's name.")
    verdict: Verdict = Field(description="Treat anything but pass, and no answer, as a reject.")
    reason: Reason | None
    score: float | None
    threshold: float | None
    regions: list[Region]
    warnings: list[str]
    error: str | None
    mask: str | None = Field(description="An address on this station, while the picture is kept.")
    overlay: str | None
    why: str | None = Field(description="The highest region beside the nearest good patch.")
    model: str
    model_version: int
    feedback: Label | None


class InspectionPage(BaseModel):
    items: list[Inspection] = Field(description="The newest first.")
    total: int
    next_before: int | None = Field(description="The value of `before` for the next page.")


class Filter(BaseModel):
    model_config = ConfigDict(extra="forbid")

    verdict: Verdict | None = None
    part_id: str | None = None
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


class NewThreshold(Signed):
    value: float = Field(gt=0, allow_inf_nan=False)


class Changeover(BaseModel):
    name: str


class SignIn(BaseModel):
    token: str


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


class ThresholdPreview(BaseModel):
    parts: int
    rejected_now: int
    rejected: int
    known_defects_passed: list[str]


class Check(BaseModel):
    image: str
    label: Label
    score: float
    reason: Reason | None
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


class Refusal(BaseModel):
    verdict: Literal["error"] = "error"
    error: str
