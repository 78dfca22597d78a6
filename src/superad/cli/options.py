"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated, TypeAlias

from cyclopts import Parameter, validators

from superad.imaging.labels.names import FolderNames
from superad.settings import Runtime, Settings

DEFAULT_SETTINGS, DEFAULT_RUNTIME = Settings(), Runtime()
DEFAULT_FOLDERS = FolderNames()

SettingsFlags: TypeAlias = Annotated[Settings, Parameter(name="*", group="Model settings")]
RuntimeFlags: TypeAlias = Annotated[Runtime, Parameter(name="*", group="This machine")]
FolderFlags: TypeAlias = Annotated[
    FolderNames, Parameter(name="*", group="Which folder is which", show_default=False)
]
ModelFile: TypeAlias = Annotated[Path, Parameter(help="A model file, as fit writes it.")]
OutputFile: TypeAlias = Annotated[Path, Parameter(alias="-o", help="The file to write.")]
OutputFolder: TypeAlias = Annotated[Path, Parameter(alias="-o", help="The folder to write into.")]
Roi: TypeAlias = Annotated[
    Path | None,
    Parameter(help="The area to inspect: white in a mask, or the shapes of a LabelMe file."),
]
Threshold: TypeAlias = Annotated[
    float | None, Parameter(help="Reject above this score, in place of the model's threshold.")
]
AuditPage: TypeAlias = Annotated[
    Path | None, Parameter(help="Write an HTML page of the oddest good images.")
]
Images: TypeAlias = Annotated[list[Path] | None, Parameter(consume_multiple=True)]
Kind: TypeAlias = Annotated[
    str | None, Parameter(help="What the defects are called, unless folders or labels say so.")
]
Port: TypeAlias = Annotated[int, Parameter(validator=validators.Number(gte=0, lte=65535))]
Switch: TypeAlias = Annotated[bool, Parameter(negative=(), show_default=False)]
