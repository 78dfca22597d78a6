"""Copy a station's data folder, while the station runs or not."""

import secrets
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from superad.errors import OutputError
from superad.station.folder import DATABASE, MODELS
from superad.support.atomic import drafting, sync_folder


def back_up(data: Path, target: Path) -> int:
    """The copy is a data folder as of one moment. Returns the number of parts in it."""
    if not (data / DATABASE).is_file():
        raise OutputError(f"{data} is not a station's data folder: it has no {DATABASE}.")
    if target.exists():
        raise OutputError(f"{target} exists, and a backup replaces nothing. Name a new folder.")
    draft = target.with_name(f".{secrets.token_hex(6)}.part")
    try:
        parts = _copy(data, draft)
        draft.rename(target)
        sync_folder(target.parent)
    except (sqlite3.Error, OSError) as error:
        raise OutputError(f"{data} could not be copied to {target}: {error}.") from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return parts


def _copy(data: Path, draft: Path) -> int:
    with closing(sqlite3.connect(data / DATABASE)) as live, drafting(draft / DATABASE) as copy:
        # This reads one snapshot, and never holds up the station's writes.
        live.execute("VACUUM INTO ?", (str(copy.absolute()),))
    with closing(sqlite3.connect(draft / DATABASE)) as history:
        # A model's file is written before any version names it, and never changes.
        for (file,) in history.execute("SELECT DISTINCT file FROM versions").fetchall():
            with drafting(draft / MODELS / file) as copy:
                shutil.copyfile(data / MODELS / file, copy)
        parts: int = history.execute("SELECT count(*) FROM inspections").fetchone()[0]
    for folder in (*draft.glob(MODELS), draft):
        sync_folder(folder)
    return parts
