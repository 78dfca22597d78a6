"""The station's tables, as the steps that lead to them. A new station takes every step.

A released step never changes. All SQL here and elsewhere keeps to SQLite 3.34, which RHEL 9 has.
"""

_FIRST = """
CREATE TABLE versions (
    id INTEGER PRIMARY KEY AUTOINCREMENT, model TEXT NOT NULL, parent INTEGER, time TEXT NOT NULL,
    change TEXT NOT NULL, who TEXT, why TEXT, threshold REAL NOT NULL, file TEXT NOT NULL,
    inspection INTEGER, label TEXT
);
CREATE TABLE models (
    name TEXT PRIMARY KEY, source TEXT NOT NULL, version INTEGER NOT NULL, chosen TEXT NOT NULL
);
CREATE TABLE inspections (
    id INTEGER PRIMARY KEY AUTOINCREMENT, time TEXT NOT NULL, part_id TEXT, image TEXT NOT NULL,
    model TEXT NOT NULL, model_version INTEGER NOT NULL, verdict TEXT NOT NULL, reason TEXT,
    score REAL, threshold REAL, brightness REAL, sharpness REAL, details TEXT NOT NULL,
    review INTEGER NOT NULL, feedback TEXT, watched TEXT UNIQUE
);
CREATE INDEX by_model ON inspections (model);
CREATE INDEX by_part ON inspections (part_id);
CREATE INDEX to_review ON inspections (model) WHERE review AND feedback IS NULL;
CREATE TABLE pictures (
    inspection INTEGER PRIMARY KEY, bytes INTEGER NOT NULL, worth INTEGER NOT NULL,
    why BLOB, mask BLOB, heat BLOB NOT NULL, original BLOB NOT NULL
);
CREATE INDEX by_worth ON pictures (worth, inspection, bytes);
"""

# An inspection becomes a part with views. The view of an earlier inspection takes its id, so that
# pictures and lessons still point at it, and no picture needs to be copied. The last five columns
# of a part sum up its views for searches.
_PARTS_WITH_VIEWS = """
ALTER TABLE inspections RENAME TO earlier_inspections;
CREATE TABLE inspections (
    id INTEGER PRIMARY KEY AUTOINCREMENT, time TEXT NOT NULL, part_id TEXT, product TEXT NOT NULL,
    source TEXT NOT NULL, trigger INTEGER, verdict TEXT NOT NULL,
    waiting INTEGER, decision TEXT, kinds TEXT, models TEXT, images TEXT
);
CREATE TABLE views (
    id INTEGER PRIMARY KEY AUTOINCREMENT, inspection INTEGER NOT NULL, name TEXT NOT NULL,
    image TEXT NOT NULL, model TEXT NOT NULL, model_version INTEGER NOT NULL,
    verdict TEXT NOT NULL, reason TEXT, cause TEXT, score REAL, threshold REAL, brightness REAL,
    sharpness REAL, details TEXT NOT NULL, review INTEGER NOT NULL, feedback TEXT,
    decision TEXT, kind TEXT, outline TEXT
);
CREATE TABLE watched (file TEXT PRIMARY KEY, content TEXT) WITHOUT ROWID;
INSERT INTO inspections
    SELECT id, time, part_id, model, CASE WHEN watched IS NULL THEN 'upload' ELSE 'folder' END,
        NULL, verdict, review AND feedback IS NULL, feedback,
        CASE WHEN coalesce(feedback = 'defect', verdict = 'fail')
            THEN char(10) || coalesce(nullif(reason, 'defect'), 'unnamed') || char(10) ELSE '' END,
        char(10) || model || char(10), char(10) || image || char(10)
    FROM earlier_inspections;
INSERT INTO views
    SELECT id, id, 'main', image, model, model_version, verdict, reason,
        CASE WHEN verdict = 'error' THEN 'unreadable' END, score, threshold, brightness, sharpness,
        details, review, feedback, feedback, NULL, NULL
    FROM earlier_inspections;
INSERT INTO watched SELECT watched, NULL FROM earlier_inspections WHERE watched IS NOT NULL;
DROP TABLE earlier_inspections;
CREATE INDEX by_part ON inspections (part_id);
CREATE INDEX by_time ON inspections (time, verdict, product, decision, models);
CREATE INDEX by_inspection ON views (inspection);
CREATE INDEX by_model ON views (model, inspection);
CREATE INDEX to_review ON inspections (id) WHERE waiting;
CREATE INDEX by_content ON watched (content);
ALTER TABLE pictures RENAME COLUMN inspection TO view;
ALTER TABLE pictures RENAME COLUMN worth TO retention;
ALTER TABLE versions RENAME COLUMN inspection TO view;
ALTER TABLE versions ADD COLUMN action TEXT;
UPDATE versions SET action = CASE WHEN label IS NOT NULL THEN 'lesson'
    WHEN change LIKE 'Loaded %' THEN 'model' ELSE 'threshold' END;

CREATE TABLE notes (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE log (
    id INTEGER PRIMARY KEY AUTOINCREMENT, time TEXT NOT NULL, action TEXT NOT NULL,
    subject TEXT, version INTEGER, text TEXT NOT NULL, role TEXT, who TEXT, why TEXT
);
INSERT INTO log (time, action, subject, version, text, who, why)
    SELECT time, action, model, id, change, who, why FROM versions ORDER BY id;
INSERT INTO log (time, action, subject, text)
    SELECT chosen, 'changeover', name, 'Changed over to ' || name
    FROM models WHERE chosen != '' ORDER BY chosen;
CREATE TRIGGER log_is_not_changed BEFORE UPDATE ON log
    BEGIN SELECT RAISE(ABORT, 'The log is only added to'); END;
CREATE TRIGGER log_is_not_cut BEFORE DELETE ON log
    BEGIN SELECT RAISE(ABORT, 'The log is only added to'); END;

ALTER TABLE models RENAME TO earlier_models;
CREATE TABLE models (name TEXT PRIMARY KEY, source TEXT NOT NULL, version INTEGER NOT NULL);
INSERT INTO models SELECT name, source, version FROM earlier_models;
DROP TABLE earlier_models;

CREATE TABLE products (name TEXT PRIMARY KEY, plan TEXT NOT NULL, retired INTEGER NOT NULL);
CREATE TABLE former_names (former TEXT PRIMARY KEY, present TEXT NOT NULL);
CREATE TABLE drafts (id INTEGER PRIMARY KEY AUTOINCREMENT, state TEXT NOT NULL);
CREATE TABLE draft_images (
    id INTEGER PRIMARY KEY AUTOINCREMENT, draft INTEGER NOT NULL, name TEXT NOT NULL,
    use TEXT NOT NULL, digest TEXT NOT NULL, look TEXT NOT NULL, thumbnail BLOB NOT NULL
);
CREATE INDEX by_draft ON draft_images (draft);
CREATE TABLE draft_files (image INTEGER PRIMARY KEY, content BLOB NOT NULL);
"""

STEPS = (_FIRST, _PARTS_WITH_VIEWS)
SCHEMA_VERSION = len(STEPS)
