"""Each key's value from a version on, so that content is read in key order with no replay.

A key has one cell for each run that changes it, with the last value that it had there. A document
gets a new, empty set of cells when it is deleted. Its file is a cell too, so whatever carries keys
from one version to another carries that.
"""

import contextlib
import itertools
from collections.abc import Callable, Generator, Iterable, Mapping

from raftcast.core.sql import Sql
from raftcast.core.steps import STEP_ITEMS, Steps, pieces
from raftcast.protos.watch_pb2 import Change

_SCHEMA = (
    """CREATE TABLE IF NOT EXISTS cells (
        cell_set INTEGER NOT NULL,
        key TEXT NOT NULL,
        version INTEGER NOT NULL,
        value BLOB,  -- JSON in UTF-8, whose length is known without reading it. NULL: deleted.
        UNIQUE (cell_set, key, version)
    )""",
    "CREATE TABLE IF NOT EXISTS abandoned_cell_sets (cell_set INTEGER PRIMARY KEY)",
    # Changes that have been pruned, and are too large for their cells to be freed at once.
    "CREATE TABLE IF NOT EXISTS unfreed_changes (cell_set INTEGER NOT NULL, change BLOB NOT NULL)",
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
_ERASED_ROWS = 8  # Each may hold a file.
_ONE_VALUE = _ONE.format(columns="value")
_ONE_SIZE = _ONE.format(columns="length(value)")

FILE_KEY = ""  # No user's key is empty. Its value is an encoded File.

Cell = tuple[int, bytes | None]  # A version, and the value that it set.


def file_cell(change: Change) -> dict[str, Cell]:
    if change.HasField("file"):
        return {FILE_KEY: (change.version, change.file.SerializeToString())}
    return {FILE_KEY: (change.version, None)} if change.file_dropped else {}


class Cells:
    def __init__(self, db: Sql) -> None:
        self._db = db
        for statement in _SCHEMA:
            db.execute(statement)
        self._freeing: Steps[None] | None = None

    def add(self, sets: Iterable[tuple[int, Mapping[str, Cell]]]) -> None:
        self._db.executemany(
            "REPLACE INTO cells VALUES (?, ?, ?, ?)",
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
    ) -> Generator[list[tuple[str, bool]], None, None]:
        """Pieces of the keys, each with whether it is live. No statement stays open between them.

        One that a pruned version deleted is left out, and so is one that only a later version has.
        So the result does not depend on how much has been freed, or written ahead.
        """
        bounds = {"cells": cell_set, "start": "", "version": version}
        while True:
            with contextlib.closing(self._db.execute(_LIVENESS, bounds)) as found:
                rows = list(itertools.islice(found, STEP_ITEMS + 1))
            yield [
                (key, is_live)
                for key, set_in, is_live in rows[:STEP_ITEMS]
                if is_live or (set_in or 0) >= oldest_version
            ]
            if len(rows) <= STEP_ITEMS:
                return
            bounds["start"] = rows[-1][0]

    def drop_replaced(self, cell_set: int, cells: Iterable[tuple[str, Cell]]) -> None:
        """These are pruned. Nothing can read what they replaced, nor needs what they deleted."""
        self._db.executemany(
            "DELETE FROM cells WHERE cell_set = ? AND key = ? AND version <= ?",
            [(cell_set, key, version - (value is not None)) for key, (version, value) in cells],
        )

    def drop_replaced_later(self, cell_set: int, change: bytes) -> None:
        self._db.execute("INSERT INTO unfreed_changes VALUES (?, ?)", (cell_set, change))

    def free_some(self) -> bool:
        """Take a step through what that has left. Return False if there was none."""
        self._freeing = self._freeing or self._free_changes()
        for _ in self._freeing:
            return True
        self._freeing = None
        return False

    def _free_changes(self) -> Steps[None]:
        db = self._db
        while rows := db.execute("SELECT rowid, * FROM unfreed_changes LIMIT 1").fetchall():
            ((row, cell_set, encoded),) = rows
            change = Change.FromString(encoded)
            cells = itertools.chain(
                ((key, (change.version, b"")) for key in change.changed),
                ((key, (change.version, None)) for key in change.deleted),
                file_cell(change).items(),
            )
            for piece in pieces(cells):
                self.drop_replaced(cell_set, piece)
                yield
            db.execute("DELETE FROM unfreed_changes WHERE rowid = ?", (row,))

    def erase(self, cell_set: int, key: str, keeps: Callable[[bytes], bool]) -> Steps[None]:
        """Remove each of the key's values that is not to be kept, whatever its version."""
        query = (
            "SELECT rowid, version, value FROM cells WHERE cell_set = ? AND key = ? "
            "AND version > ? ORDER BY version LIMIT ?"
        )
        after = 0
        while rows := self._db.execute(query, (cell_set, key, after, _ERASED_ROWS)).fetchall():
            gone = [(row,) for row, _, value in rows if value is not None and not keeps(value)]
            self._db.executemany("DELETE FROM cells WHERE rowid = ?", gone)
            after = rows[-1][1]
            yield

    def has_any(self, cell_set: int, key: str) -> bool:
        query = "SELECT 1 FROM cells WHERE cell_set = ? AND key = ? LIMIT 1"
        return bool(self._db.execute(query, (cell_set, key)).fetchall())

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
