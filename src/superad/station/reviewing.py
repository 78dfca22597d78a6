"""What people decide about a part. Only a lesson changes a model; a decision alone never does."""

import json
import sqlite3
import time

from superad.errors import LessonError
from superad.station.database import Database
from superad.station.entries import ViewEntry
from superad.station.logbook import Author, add_entry
from superad.station.picture_store import TAUGHT, TO_REVIEW
from superad.station.schemas import Decision, Defect, Feedback, Inspection, Review
from superad.station.searching import listed

# A pass that scores above this share of the threshold is shown for review.
NEAR_MISS = 0.9
UNNAMED = "unnamed"
"""Stands for the kind of a defect that neither the model nor a person has named."""
# A long queue is dismissed a little at a time, with pauses in which verdicts can be written.
_BATCH, _PAUSE_SECONDS = 500, 0.005
_WORDS = {"defect": "a defect", "good": "good", "dismissed": "dismissed", None: "undecided again"}


def needs_review(view: ViewEntry) -> bool:
    return view.verdict != "pass" or (view.score or 0) > NEAR_MISS * (view.threshold or 0)


def decide(database: Database, part: Inspection, view: str, review: Review, author: Author) -> None:
    """A defect is in one view. Every other decision is about the whole part."""
    for each in part.views:
        is_meant = review.decision != "defect" or each.view == view
        if is_meant and each.feedback not in (None, review.decision):
            raise LessonError(f"This part was taught as {each.feedback}. Undo that lesson first.")
    with database.transaction() as db:
        query = "SELECT id, name, decision FROM views WHERE inspection = ?"
        for row in db.execute(query, (part.id,)).fetchall():
            if review.decision != "defect" or row["name"] == view:
                _set_decision(db, row["id"], review.decision, review)
            elif row["decision"] is None:
                _set_decision(db, row["id"], "dismissed", review)
        summarise(db, part.id)
        is_escape = (part.verdict, review.decision) == ("pass", "defect")
        word = "an escape" if is_escape else _WORDS[review.decision]
        kind = f" ({review.kind})" if review.kind and review.decision == "defect" else ""
        add_entry(db, "review", f"Inspection {part.id} is {word}{kind}", author, part.product)


def dismiss_all(database: Database, newest: int, author: Author) -> int:
    """Empty the queue up to the newest part that the person has seen. Returns how many it held."""
    query = "SELECT id FROM inspections INDEXED BY to_review WHERE waiting AND id <= ?"
    if total := database.rows(f"SELECT count(*) FROM ({query})", newest)[0][0]:
        with database.transaction() as db:
            add_entry(db, "review", f"Dismissed {total} parts, up to inspection {newest}", author)
    dismissed = "decision = coalesce(decision, 'dismissed')"
    while batch := [tuple(row) for row in database.rows(f"{query} LIMIT ?", newest, _BATCH)]:
        with database.transaction(durable=False) as db:
            db.executemany(f"UPDATE views SET {dismissed} WHERE inspection = ?", batch)
            db.executemany(f"UPDATE inspections SET {dismissed}, waiting = 0 WHERE id = ?", batch)
        time.sleep(_PAUSE_SECONDS)
    return int(total)


def set_feedback(db: sqlite3.Connection, view: int, feedback: Feedback | None) -> None:
    """Within the transaction that changes the model. An undone lesson leaves the view undecided."""
    label = feedback.label if feedback else None
    db.execute("UPDATE views SET feedback = ? WHERE id = ?", (label, view))
    db.execute("UPDATE pictures SET retention = ? WHERE view = ?", (TAUGHT, view))
    _set_decision(db, view, label, feedback or Defect())
    for (number,) in db.execute("SELECT inspection FROM views WHERE id = ?", (view,)).fetchall():
        summarise(db, number)


def summarise(db: sqlite3.Connection, number: int) -> None:
    """Copy what searches ask about from a part's views to its own row, which is quick to scan."""
    views = db.execute("SELECT * FROM views WHERE inspection = ?", (number,)).fetchall()
    decisions = {view["decision"] for view in views}
    waiting = any(view["review"] and not view["decision"] for view in views)
    ranked = ("defect",) if waiting else ("defect", "good", "dismissed")
    db.execute(
        """UPDATE inspections SET models = ?, images = ?, kinds = ?, waiting = ?, decision = ?
        WHERE id = ?""",
        (
            listed(view["model"] for view in views),
            listed(view["image"] for view in views),
            listed(kind for view in views for kind in _kinds(view)),
            waiting,
            next((each for each in ranked if each in decisions), None),
            number,
        ),
    )


def _kinds(view: sqlite3.Row) -> list[str]:
    """A person's word counts for more than the model's. What is no defect goes by its reason."""
    if view["kind"]:
        return [view["kind"]]
    if view["decision"] == "good" or (view["verdict"] != "fail" and view["decision"] != "defect"):
        return []
    if view["reason"] not in (None, "defect"):
        return [view["reason"]]
    regions = json.loads(view["details"])["regions"]
    return [region["kind"] for region in regions if region.get("kind")] or [UNNAMED]


def _set_decision(
    db: sqlite3.Connection, view: int, decision: Decision | None, defect: Defect
) -> None:
    kind, outline = (defect.kind, defect.outline) if decision == "defect" else (None, [])
    query = "UPDATE views SET decision = ?, kind = ?, outline = ? WHERE id = ?"
    db.execute(query, (decision, kind, json.dumps(outline) if outline else None, view))
    if decision == "defect":
        query = "UPDATE pictures SET retention = max(retention, ?) WHERE view = ?"
        db.execute(query, (TO_REVIEW, view))
