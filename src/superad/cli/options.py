"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated, TypeAlias

from cyclopts import Parameter

from superad.settings import Runtime, Settings

DEFAULT_SETTINGS, DEFAULT_RUNTIME = Settings(), Runtime()

SettingsFlags: TypeAlias = Annotated[Settings, Parameter(name="*", group="Model settings")]
RuntimeFlags: TypeAlias = Annotated[Runtime, Parameter(name="*", group="This machine")]
ModelFile: TypeAlias = Annotated[Path, Parameter(help="A model file, as fit writes it.")]
OutputFile: TypeAlias = Annotated[Path, Parameter(alias="-o", help="The file to write.")]
OutputFolder: TypeAlias = Annotated[Path, Parameter(alias="-o", help="The folder to write into.")]
Roi: TypeAlias = Annotated[
    Path | None,
    Parameter(help="A mask whose white area is inspected. It is stretched over each image."),
]
Threshold: TypeAlias = Annotated[
    float | None, Parameter(help="Reject above this score, in place of the model's threshold.")
]
AuditPage: TypeAlias = Annotated[
    Path | None, Parameter(help="Write an HTML page of the good images that look defective.")
]
Images: TypeAlias = Annotated[list[Path] | None, Parameter(consume_multiple=True)]
Switch: TypeAlias = Annotated[bool, Parameter(negative=(), show_default=False)]
