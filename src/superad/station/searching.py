"""A filter as SQL. It asks only about a part's own row, so that a million are quick to scan."""

import re
from collections.abc import Iterable

from superad.station.database import timestamp
from superad.station.schemas import Filter


def listed(names: Iterable[str]) -> str:
    """Several names in one column, each between two line breaks."""
    return "".join(f"\n{name}\n" for name in sorted(set(names)))


def names_in(column: str) -> list[str]:
    return [name for name in column.split("\n") if name]


def conditions(wanted: Filter, newest: int) -> tuple[str, list[object]]:
    """A WHERE clause for the table `inspections`, and its values."""
    pattern = wanted.search and "%" + re.sub(r"[%_\\]", r"\\\g<0>", wanted.search) + "%"
    number = re.fullmatch(r"#?([0-9]{1,18})", wanted.search or "")
    tests: dict[str, list[object]] = {
        "verdict = ?": [wanted.verdict],
        "decision = ?": [wanted.decision],
        "part_id = ?": [wanted.part_id],
        "time >= ?": [wanted.since and timestamp(wanted.since)],
        "time < ?": [wanted.until and timestamp(wanted.until)],
        "(product = ? OR product IN (SELECT former FROM former_names WHERE present = ?))": [
            wanted.product
        ]
        * 2,
        "instr(models, ?)": [wanted.model and listed([wanted.model])],
        "instr(kinds, ?)": [wanted.kind and listed([wanted.kind])],
        r"(part_id LIKE ? ESCAPE '\' OR images LIKE ? ESCAPE '\' OR id = ?)": [
            *(pattern or None, pattern),
            int(number[1]) if number else 0,
        ],
        "id < ?": [wanted.before],
        # The plus keeps SQLite from choosing its index by this test, which nearly all rows pass.
        "+id <= ?": [newest],
    }
    given = {test: values for test, values in tests.items() if values[0] is not None}
    clause = " AND ".join([*given, *["waiting"] * wanted.review])
    return f"WHERE {clause}", [value for values in given.values() for value in values]


def in_order_of_id(wanted: Filter) -> str:
    """The index for a page of parts. By that of the time, SQLite would sort all that match."""
    if wanted.part_id is not None:
        return "INDEXED BY by_part"
    return "INDEXED BY to_review" if wanted.review else "NOT INDEXED"
