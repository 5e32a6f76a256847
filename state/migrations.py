"""Brings a database of an earlier format to the current schema: a node's, a snapshot or a backup.

Each subject creates the tables and indexes that are missing when it opens, so only changes to
existing ones are here. A table may be missing if its node was killed during its first start.
"""

import sqlite3

# The old format -> a table -> the statements that migrate it.
_STEPS = {
    1: {
        "documents": [
            "ALTER TABLE documents ADD COLUMN last_removal INTEGER NOT NULL DEFAULT 0",
            "ALTER TABLE documents ADD COLUMN cell_set INTEGER NOT NULL DEFAULT 0",
            "ALTER TABLE documents ADD COLUMN removed_ms INTEGER",
            "UPDATE documents SET cell_set = id",
        ],
        # No row is rewritten, so that a large database migrates at once, and needs no spare room.
        "versions": [
            "ALTER TABLE versions RENAME TO runs",
            "ALTER TABLE runs RENAME COLUMN change TO changes",
            "ALTER TABLE runs ADD COLUMN sizes BLOB NOT NULL DEFAULT x''",
            "ALTER TABLE runs ADD COLUMN cell_set INTEGER",
            "ALTER TABLE runs ADD COLUMN positions BLOB NOT NULL DEFAULT x''",
            "ALTER TABLE runs ADD COLUMN checksum INTEGER",
        ],
        "cells": [
            "ALTER TABLE cells RENAME COLUMN document TO cell_set",
            "ALTER TABLE cells ADD COLUMN checksum INTEGER",
        ],
        "rooms": ["ALTER TABLE rooms RENAME COLUMN marks TO last_broadcasts"],
        "seats": ["DROP INDEX IF EXISTS seats_by_identity", "ALTER TABLE seats RENAME TO members"],
    },
}


def migrate(db: sqlite3.Connection, from_format: int) -> None:
    for old_format, changes in _STEPS.items():
        tables = {name for (name,) in db.execute("SELECT name FROM sqlite_master").fetchall()}
        for table, statements in changes.items():
            for statement in statements if old_format >= from_format and table in tables else ():
                db.execute(statement)
