"""The version chain. Consecutive versions of a document share one row, a run."""

import contextlib
import itertools
import struct
from collections.abc import Generator, Iterable, Sequence
from typing import Any, NamedTuple

from raftcast.core.sql import Sql

# A row of format 1 is a run of one version, with the defaults.
_SCHEMA = """
CREATE TABLE IF NOT EXISTS runs (
    document INTEGER NOT NULL,
    version INTEGER NOT NULL,  -- Its last.
    changes BLOB NOT NULL,  -- Each encoded as it is sent, end to end.
    sizes BLOB NOT NULL DEFAULT x'',  -- Of all but the last change, as 32-bit numbers.
    cell_set INTEGER,  -- NULL: the document's id.
    positions BLOB NOT NULL DEFAULT x'',  -- Of its last versions, as 64-bit numbers.
    UNIQUE (document, version)
)
"""
_FROM = "SELECT * FROM runs WHERE document = ? AND version >= ? ORDER BY version"


class Run(NamedTuple):
    document: int
    first_version: int
    changes: Sequence[bytes]
    cell_set: int
    # In the order of all documents' versions. Those from before format 2 have none.
    positions: Sequence[int]

    @property
    def last_version(self) -> int:
        return self.first_version + len(self.changes) - 1

    def change(self, version: int) -> bytes:
        return self.changes[version - self.first_version]

    def position(self, version: int) -> int:
        from_the_end = self.last_version + 1 - version
        return self.positions[-from_the_end] if from_the_end <= len(self.positions) else 0


def _to_row(run: Run) -> tuple[Any, ...]:
    data, version = b"".join(run.changes), run.last_version
    sizes = struct.pack(f"<{len(run.changes) - 1}I", *map(len, run.changes[:-1]))
    positions = struct.pack(f"<{len(run.positions)}Q", *run.positions)
    return run.document, version, data, sizes, run.cell_set, positions


def _from_row(row: tuple[Any, ...]) -> Run:
    document, version, data, sizes, cell_set, positions = row
    starts = [0, *itertools.accumulate(struct.unpack(f"<{len(sizes) // 4}I", sizes)), len(data)]
    changes = [data[start:end] for start, end in itertools.pairwise(starts)]
    numbers = struct.unpack(f"<{len(positions) // 8}Q", positions)
    return Run(document, version - len(changes) + 1, changes, cell_set or document, numbers)


class Runs:
    def __init__(self, db: Sql) -> None:
        self._db = db
        db.execute(_SCHEMA)

    def add(self, runs: Iterable[Run]) -> None:
        self._db.executemany("REPLACE INTO runs VALUES (?, ?, ?, ?, ?, ?)", map(_to_row, runs))

    def starting_at(self, document: int, version: int) -> Generator[Run, None, None]:
        """The one that holds the version, and those after it."""
        with contextlib.closing(self._db.execute(_FROM, (document, version))) as rows:
            yield from map(_from_row, rows)

    def holding(self, document: int, version: int) -> Run:
        for row in self._db.execute(f"{_FROM} LIMIT 1", (document, version)).fetchall():
            if (run := _from_row(row)).first_version <= version:
                return run
        raise AssertionError(f"version {version} is missing from its document's runs")

    def last_before(self, document: int, version: int) -> Run | None:
        """It may be one whose versions are pruned."""
        query = (
            "SELECT * FROM runs WHERE document = ? AND version < ? ORDER BY version DESC LIMIT 1"
        )
        rows = self._db.execute(query, (document, version)).fetchall()
        return _from_row(rows[0]) if rows else None

    def pop_before(self, document: int, version: int) -> list[Run]:
        """Remove those that end before that version."""
        where, bounds = "FROM runs WHERE document = ? AND version < ?", (document, version)
        rows = self._db.execute(f"SELECT * {where} ORDER BY version", bounds).fetchall()
        if rows:
            self._db.execute(f"DELETE {where}", bounds)
        return list(map(_from_row, rows))
