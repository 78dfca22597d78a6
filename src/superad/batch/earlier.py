"""Results that a new run does not keep are moved aside: none is lost, or taken for a new one."""

from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

from superad.batch.job import PICTURE_FOLDERS, Record
from superad.batch.tables import JOURNAL, LINES, json_line, write_lines, write_table
from superad.reports.folders import claim

EARLIER = "earlier-results"


def set_aside(folder: Path, entries: Sequence[Record], decimal_comma: bool) -> Path:
    """Make a result folder of these journal entries, in which their run can go on."""
    claim(folder / EARLIER)
    places = (folder / EARLIER / f"{number:03}" for number in count(1))
    place = next(each for each in places if not each.exists())

    def records() -> Iterator[Record]:
        return ({"image": each.get("image", each["file"]), **each["record"]} for each in entries)

    kinds = [kind for kind in PICTURE_FOLDERS if any(kind in each for each in records())]
    write_lines(place / JOURNAL, map(json_line, entries))
    write_lines(place / LINES, map(json_line, records()))
    write_table(place, records(), kinds, decimal_comma)
    for kind in kinds:
        claim(place / PICTURE_FOLDERS[kind])
        for record in records():
            if record.get(kind):
                name = Path(PICTURE_FOLDERS[kind], Path(record[kind]).name)
                if (folder / name).is_file():
                    (folder / name).replace(place / name)
    return place
