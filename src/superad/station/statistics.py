"""Sums over the history: the yield by hour, shift or day, and the kinds and places of defects."""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime, time, timedelta
from itertools import count, islice, pairwise
from typing import get_args
from zoneinfo import ZoneInfo

import numpy as np

from superad.errors import SettingsError
from superad.prediction import Reason
from superad.station.database import set_note
from superad.station.history import History
from superad.station.logbook import Author, add_entry
from superad.station.places import place_on_part
from superad.station.reviewing import UNNAMED
from superad.station.schemas import Defects, Filter, Period, Place, YieldQuery
from superad.station.searching import conditions, names_in

USUAL_SHIFTS = ("06:00", "14:00", "22:00")
MOST_PERIODS = 1000
PLACED_PARTS = 500
_YIELD = """
SELECT count(*) AS parts, count(*) FILTER (WHERE verdict = 'fail') AS failed,
    count(*) FILTER (WHERE verdict = 'error') AS errors,
    count(*) FILTER (WHERE decision = 'defect' AND verdict = 'pass') AS escapes
FROM inspections INDEXED BY by_time
"""


def shifts(history: History) -> list[str]:
    return history.database.note("shifts") or [*USUAL_SHIFTS]


def set_shifts(history: History, starts: list[str], author: Author) -> None:
    with history.database.transaction() as db:
        set_note(db, "shifts", starts := sorted(set(starts)))
        add_entry(db, "shifts", f"Shifts start at {', '.join(starts)}", author)


def yields(history: History, wanted: YieldQuery) -> list[Period]:
    """Each whole period that the range touches, the oldest first."""
    until = wanted.until or datetime.now(UTC)
    days = shifts(history) if wanted.by == "shift" else ["00:00"]
    zone = wanted.time_zone
    starts = _hours(wanted.since, zone) if wanted.by == "hour" else _daily(wanted.since, zone, days)
    spans = (span for span in pairwise(starts) if span[1] > wanted.since)
    periods = [span for span in islice(spans, MOST_PERIODS + 1) if span[0] < until]
    if len(periods) > MOST_PERIODS:
        raise SettingsError(f"That is over {MOST_PERIODS} {wanted.by}s. Choose a shorter time.")

    def period(start: datetime, end: datetime) -> Period:
        within = Filter(product=wanted.product, since=start, until=end)
        where, values = conditions(within, history.latest)
        (row,) = history.database.rows(_YIELD + where, *values)
        passed = row["parts"] - row["failed"] - row["errors"]
        return Period(start=start.astimezone(zone), end=end.astimezone(zone), passed=passed, **row)

    return [period(*span) for span in periods]


def _hours(since: datetime, zone: ZoneInfo) -> Iterator[datetime]:
    """Counted in UTC, so that the hour that comes twice in autumn is two periods."""
    first = since.astimezone(zone).replace(minute=0, second=0, microsecond=0).astimezone(UTC)
    return (first + timedelta(hours=hours) for hours in count())


def _daily(since: datetime, zone: ZoneInfo, times: list[str]) -> Iterator[datetime]:
    for days in count(-1):
        day = since.astimezone(zone).date() + timedelta(days)
        for each in times:
            yield datetime.combine(day, time.fromisoformat(each), zone).astimezone(UTC)


def defects(history: History, wanted: Filter) -> Defects:
    where, values = conditions(wanted, history.latest)
    defective, kinds = f"FROM inspections NOT INDEXED {where} AND kinds != ''", Counter[str]()
    for row in history.database.rows(f"SELECT kinds, count(*) {defective} GROUP BY 1", *values):
        kinds.update(dict.fromkeys(names_in(row[0]), row[1]))
    latest = f"SELECT id {defective} ORDER BY id DESC LIMIT {PLACED_PARTS}"
    views = history.database.rows(f"SELECT * FROM views WHERE inspection IN ({latest})", *values)
    places = [place for view in views for place in _places(view)]
    return Defects(kinds=dict(kinds.most_common()), places=places)


def kinds(history: History, product: str | None) -> list[str]:
    where, values = conditions(Filter(product=product), history.latest)
    query = f"SELECT kinds FROM inspections NOT INDEXED {where} AND kinds != '' ORDER BY id DESC"
    rows = history.database.rows(f"{query} LIMIT 2000", *values)
    counts = Counter(name for (column,) in rows for name in names_in(column))
    return [name for name, _ in counts.most_common() if name not in (UNNAMED, *get_args(Reason))]


def _places(view: sqlite3.Row) -> Iterator[Place]:
    """A person's outlines take the place of the model's regions."""
    details = json.loads(view["details"])
    if view["decision"] == "good" or not details.get("size"):
        return
    found = [(np.reshape(each["box"], (2, 2)), each.get("kind")) for each in details["regions"]]
    drawn = [(each, None) for each in json.loads(view["outline"] or "[]")]
    for points, kind in drawn or found * (view["reason"] == "defect"):
        x, y = place_on_part(np.mean(points, axis=0), details.get("part_outline"), details["size"])
        where = {"inspection": view["inspection"], "model": view["model"], "x": x, "y": y}
        yield Place(kind=view["kind"] or kind, **where)
