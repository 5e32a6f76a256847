"""The one order of all documents' versions. Each has a position in it, the same on every node."""

import contextlib
import struct
from collections.abc import Generator

from raftcast.core import limits
from raftcast.core.sql import Sql

_SCHEMA = (
    # What the next version of any document gets. 0 until the switch to format 2.
    "CREATE TABLE IF NOT EXISTS next_position AS SELECT 0 AS position",
    """CREATE TABLE IF NOT EXISTS positions (
        last INTEGER PRIMARY KEY,
        names TEXT NOT NULL,  -- One on each line.
        versions BLOB NOT NULL  -- As 64-bit numbers.
    )""",
)
_ROW_POSITIONS = 256


class Order:
    """A version is negative if the next position belongs to the same write."""

    def __init__(self, db: Sql) -> None:
        self._db = db
        for statement in _SCHEMA:
            db.execute(statement)
        self.next_position: int = db.execute("SELECT * FROM next_position").get
        self._names: list[str] = []
        self._versions: list[int] = []

    @property
    def last_position(self) -> int:
        return self.next_position - 1

    def retains_all_after(self, position: int) -> bool:
        return self.last_position - position <= limits.RETAINED_POSITIONS

    def after(self, position: int) -> Generator[tuple[int, str, int], None, None]:
        """Each later position, with its document's name and its version."""
        query = "SELECT * FROM positions WHERE last > ? ORDER BY last"
        with contextlib.closing(self._db.execute(query, (position,))) as rows:
            for last, names, packed in rows:
                versions = struct.unpack(f"<{len(packed) // 8}q", packed)
                start, places = position - last, range(position + 1, last + 1)
                yield from zip(places, names.split("\n")[start:], versions[start:], strict=True)
                position = last
        for place in range(position + 1, self.next_position):
            index = place - self.next_position
            yield place, self._names[index], self._versions[index]

    # For apply

    def start(self) -> None:
        self.next_position = self.next_position or 1
        self._db.execute("UPDATE next_position SET position = ?", (self.next_position,))

    def add(self, name: str, version: int) -> int:
        self._names.append(name)
        self._versions.append(version)
        self.next_position += 1
        return self.next_position - 1

    def join_last_to_next(self) -> None:
        self._versions[-1] *= -1

    def flush(self) -> None:
        if not self._names:
            return
        before = self.last_position - len(self._names)
        for start in range(0, len(self._names), _ROW_POSITIONS):
            versions = self._versions[start : (end := start + _ROW_POSITIONS)]
            names, packed = self._names[start:end], struct.pack(f"<{len(versions)}q", *versions)
            row = before + start + len(names), "\n".join(names), packed
            self._db.execute("INSERT INTO positions VALUES (?, ?, ?)", row)
        self._names, self._versions = [], []
        self._db.execute("UPDATE next_position SET position = ?", (self.next_position,))
        expired = self.last_position - limits.RETAINED_POSITIONS
        self._db.execute("DELETE FROM positions WHERE last <= ?", (expired,))
