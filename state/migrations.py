"""Brings a database of an earlier format to the current schema: a node's, a snapshot or a backup.

Each subject creates the tables and indexes that are missing when it opens, so only changes to
existing ones are here. A table may be missing if its node was killed during its first start.
"""

from raftcast.core.sql import Sql

# The old format -> a table -> the statements that migrate it.
_STEPS = {
    1: {
        "documents": [
            "ALTER TABLE documents ADD COLUMN last_removal INTEGER NOT NULL DEFAULT 0",
            "ALTER TABLE documents ADD COLUMN cell_set INTEGER NOT NULL DEFAULT 0",
            "ALTER TABLE documents ADD COLUMN removed_ms INTEGER",
            "ALTER TABLE documents ADD COLUMN has_file INTEGER NOT NULL DEFAULT 0",
            "ALTER TABLE documents ADD COLUMN position INTEGER NOT NULL DEFAULT 0",
            "ALTER TABLE documents ADD COLUMN redacted_through INTEGER NOT NULL DEFAULT 0",
            "UPDATE documents SET cell_set = id",
        ],
        # No row is rewritten, so that a large database migrates at once, and needs no spare room.
        "versions": [
            "ALTER TABLE versions RENAME TO runs",
            "ALTER TABLE runs RENAME COLUMN change TO changes",
            "ALTER TABLE runs ADD COLUMN sizes BLOB NOT NULL DEFAULT x''",
            "ALTER TABLE runs ADD COLUMN cell_set INTEGER",
            "ALTER TABLE runs ADD COLUMN positions BLOB NOT NULL DEFAULT x''",
        ],
        "cells": ["ALTER TABLE cells RENAME COLUMN document TO cell_set"],
        "rooms": [
            "ALTER TABLE rooms RENAME COLUMN marks TO last_broadcasts",
            "ALTER TABLE rooms ADD COLUMN broadcasts INTEGER NOT NULL DEFAULT 0",
            "ALTER TABLE rooms ADD COLUMN members_behind INTEGER NOT NULL DEFAULT 0",
            "ALTER TABLE rooms ADD COLUMN shared_after INTEGER",
            "ALTER TABLE rooms ADD COLUMN first_member TEXT NOT NULL DEFAULT ''",
            "ALTER TABLE rooms ADD COLUMN tasks INTEGER NOT NULL DEFAULT 0",
            "ALTER TABLE rooms ADD COLUMN task_bytes INTEGER NOT NULL DEFAULT 0",
            "ALTER TABLE rooms ADD COLUMN is_listed INTEGER NOT NULL DEFAULT 0",
            "UPDATE rooms SET is_listed = members OR stored_messages",
        ],
        "seats": [
            "DROP INDEX IF EXISTS seats_by_identity",
            "ALTER TABLE seats RENAME TO members",
            "ALTER TABLE members ADD COLUMN acked_alone TEXT NOT NULL DEFAULT ''",
        ],
        "presence_series": [
            "ALTER TABLE presence_series ADD COLUMN unix_ms INTEGER NOT NULL DEFAULT 0"
        ],
        "broadcasts": [
            "ALTER TABLE broadcasts RENAME COLUMN waiting TO next_for",
            "ALTER TABLE broadcasts ADD COLUMN number INTEGER NOT NULL DEFAULT 0",
            """UPDATE broadcasts SET next_for = 0, number = ranked.number FROM (
                SELECT room, seq, row_number() OVER (PARTITION BY room ORDER BY seq) AS number
                FROM broadcasts
            ) AS ranked WHERE (broadcasts.room, broadcasts.seq) = (ranked.room, ranked.seq)""",
            """UPDATE broadcasts SET next_for = firsts.count FROM (
                SELECT rooms.id AS room, count(*) AS count, (
                    SELECT min(seq) FROM broadcasts
                    WHERE room = rooms.id AND seq > max(acked, joined_after)
                ) AS seq
                FROM members JOIN rooms ON rooms.name = members.room GROUP BY 1, 3
            ) AS firsts WHERE (broadcasts.room, broadcasts.seq) = (firsts.room, firsts.seq)""",
            """UPDATE rooms SET (broadcasts, members_behind) = (
                SELECT count(*), coalesce(sum(next_for), 0) FROM broadcasts WHERE room = rooms.id
            )""",
        ],
    },
}


def migrate(db: Sql, from_format: int) -> None:
    for old_format, changes in _STEPS.items():
        tables = {name for (name,) in db.execute("SELECT name FROM sqlite_master").fetchall()}
        for table, statements in changes.items():
            for statement in statements if old_format >= from_format and table in tables else ():
                db.execute(statement)
