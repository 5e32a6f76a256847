"""The schemas, each with the pattern of the documents that it applies to."""

from raftcast.access.grants import glob_matches
from raftcast.core import limits
from raftcast.core.errors import NotFound
from raftcast.core.names import quoted
from raftcast.core.sql import Sql

_SCHEMA = "CREATE TABLE IF NOT EXISTS schemas (pattern TEXT PRIMARY KEY, schema TEXT NOT NULL)"
_CACHED_NAMES = 20_000


class Schemas:
    def __init__(self, db: Sql) -> None:
        self._db = db
        db.execute(_SCHEMA)
        self._load()

    def applying_to(self, name: str) -> list[str]:
        """Their patterns."""
        if not self.patterns:
            return []
        if (found := self._by_name.get(name)) is None:
            if len(self._by_name) >= _CACHED_NAMES:
                self._by_name.clear()
            found = self._by_name[name] = [
                pattern
                for start, pattern in self._starts
                if name.startswith(start) and glob_matches(pattern, name)
            ]
        return found

    def text(self, pattern: str) -> str:
        text = self._db.execute("SELECT schema FROM schemas WHERE pattern = ?", (pattern,)).get
        if text is None:
            raise NotFound(f"no schema has the pattern {quoted(pattern)}")
        return str(text)

    def has_room_for(self, pattern: str) -> bool:
        return len(self.patterns) < limits.MAX_SCHEMAS or pattern in self.patterns

    def set(self, pattern: str, text: str) -> None:
        self._db.execute("REPLACE INTO schemas VALUES (?, ?)", (pattern, text))
        self._load()

    def delete(self, pattern: str) -> None:
        self._db.execute("DELETE FROM schemas WHERE pattern = ?", (pattern,))
        self._load()

    def _load(self) -> None:
        rows = self._db.execute("SELECT pattern FROM schemas ORDER BY pattern").fetchall()
        self.patterns: list[str] = [pattern for (pattern,) in rows]
        self._starts = [(pattern.partition("*")[0], pattern) for pattern in self.patterns]
        self._by_name: dict[str, list[str]] = {}
