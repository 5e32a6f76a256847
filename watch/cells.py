"""Each key's value from a version on, so that content is read in key order with no replay.

A key has one cell for each run that changes it, with the last value that it had there. A document
gets a new, empty set of cells when it is deleted.
"""

import contextlib
from collections.abc import Generator, Iterable, Mapping

from raftcast.core.sql import Sql

_SCHEMA = (
    """CREATE TABLE IF NOT EXISTS cells (
        cell_set INTEGER NOT NULL,
        key TEXT NOT NULL,
        version INTEGER NOT NULL,
        value BLOB,  -- JSON in UTF-8, whose length is known without reading it. NULL: deleted.
        UNIQUE (cell_set, key, version)
    )""",
    "CREATE TABLE IF NOT EXISTS abandoned_cell_sets (cell_set INTEGER PRIMARY KEY)",
)

# Seeks from key to key, so the cost does not depend on how often each has changed.
_NEWEST_CELLS = """
WITH RECURSIVE keys(key) AS (
    SELECT (SELECT min(key) FROM cells WHERE cell_set = :cells AND key >= :start)
    UNION ALL
    SELECT (SELECT min(key) FROM cells WHERE cell_set = :cells AND key > keys.key)
    FROM keys WHERE key NOTNULL
)
SELECT keys.key, {columns} FROM keys LEFT JOIN cells ON cells.rowid = (
    SELECT rowid FROM cells WHERE cell_set = :cells AND key = keys.key AND version <= :version
    ORDER BY version DESC LIMIT 1
) WHERE keys.key NOTNULL
"""
_VALUES = _NEWEST_CELLS.format(columns="value")
_LIVENESS = _NEWEST_CELLS.format(columns="version, value NOTNULL")
_ONE = (
    "SELECT {columns} FROM cells WHERE cell_set = ? AND key = ? AND version <= ? "
    "ORDER BY version DESC LIMIT 1"
)
_ONE_VALUE = _ONE.format(columns="value")
_ONE_SIZE = _ONE.format(columns="length(value)")

Cell = tuple[int, bytes | None]  # A version, and the value that it set.


class Cells:
    def __init__(self, db: Sql) -> None:
        self._db = db
        for statement in _SCHEMA:
            db.execute(statement)

    def add(self, sets: Iterable[tuple[int, Mapping[str, Cell]]]) -> None:
        self._db.executemany(
            "INSERT INTO cells VALUES (?, ?, ?, ?)",
            (
                (cell_set, key, version, value)
                for cell_set, cells in sets
                for key, (version, value) in cells.items()
            ),
        )

    def size(self, cell_set: int, key: str, version: int) -> int | None:
        rows = self._db.execute(_ONE_SIZE, (cell_set, key, version)).fetchall()
        return rows[0][0] if rows else None

    def value(self, cell_set: int, key: str, version: int) -> bytes | None:
        rows = self._db.execute(_ONE_VALUE, (cell_set, key, version)).fetchall()
        return rows[0][0] if rows else None

    def values(
        self, cell_set: int, start_key: str, version: int
    ) -> Generator[tuple[str, bytes | None], None, None]:
        """In key order. A key that is absent at that version is listed too, so its cost counts."""
        bounds = {"cells": cell_set, "start": start_key, "version": version}
        with contextlib.closing(self._db.execute(_VALUES, bounds)) as rows:
            yield from rows

    def keys(
        self, cell_set: int, version: int, oldest_version: int
    ) -> Generator[tuple[str, bool], None, None]:
        """Each key, and whether it is live. One that a pruned version deleted is left out.

        So the result does not depend on how much of what was pruned has been freed.
        """
        bounds = {"cells": cell_set, "start": "", "version": version}
        with contextlib.closing(self._db.execute(_LIVENESS, bounds)) as rows:
            for key, set_in, is_live in rows:
                if is_live or set_in >= oldest_version:
                    yield key, is_live

    def drop(self, cell_set: int, through_versions: Mapping[str, int]) -> None:
        self._db.executemany(
            "DELETE FROM cells WHERE cell_set = ? AND key = ? AND version <= ?",
            [(cell_set, key, version) for key, version in through_versions.items()],
        )

    def abandon(self, cell_set: int) -> None:
        self._db.execute("INSERT OR IGNORE INTO abandoned_cell_sets VALUES (?)", (cell_set,))

    def sweep(self, most_rows: int) -> tuple[int, int] | None:
        """Free some abandoned cells, and return their count and size. None if none are left."""
        db = self._db
        for (cell_set,) in db.execute("SELECT * FROM abandoned_cell_sets LIMIT 1").fetchall():
            query = "SELECT rowid, length(value) FROM cells WHERE cell_set = ? LIMIT ?"
            cells = db.execute(query, (cell_set, most_rows)).fetchall()
            db.executemany("DELETE FROM cells WHERE rowid = ?", [row[:1] for row in cells])
            if len(cells) < most_rows:
                db.execute("DELETE FROM abandoned_cell_sets WHERE cell_set = ?", (cell_set,))
            return len(cells), sum(size or 0 for _, size in cells)
        return None
