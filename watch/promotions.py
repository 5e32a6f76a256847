"""Which documents have been promoted to which, so that a redaction can name the copies."""

from raftcast.core.limits import DEFAULT_LISTED
from raftcast.core.sql import Sql

_SCHEMA = (
    # Each pair is there both ways round, since a secret may have come from the source.
    """CREATE TABLE IF NOT EXISTS promotions (
        name TEXT NOT NULL,
        other TEXT NOT NULL,
        position INTEGER NOT NULL,  -- Of the last one.
        PRIMARY KEY (name, other)
    ) WITHOUT ROWID""",
    """CREATE TABLE IF NOT EXISTS redactions (
        name TEXT NOT NULL,
        key TEXT NOT NULL,
        position INTEGER NOT NULL,  -- The last before it.
        PRIMARY KEY (name, key)
    ) WITHOUT ROWID""",
)
_LINKS = """
SELECT other, promotions.position > coalesce(redactions.position, 0) FROM promotions
LEFT JOIN redactions ON redactions.name = other AND key = ?
WHERE promotions.name = ? ORDER BY other LIMIT ?
"""


class Promotions:
    def __init__(self, db: Sql) -> None:
        self._db = db
        for statement in _SCHEMA:
            db.execute(statement)

    def note_promotion(self, source: str, target: str, position: int) -> None:
        rows = (source, target, position), (target, source, position)
        self._db.executemany("REPLACE INTO promotions VALUES (?, ?, ?)", rows)

    def note_redaction(self, name: str, key: str, position: int) -> None:
        self._db.execute("REPLACE INTO redactions VALUES (?, ?, ?)", (name, key, position))

    def linked_to(self, name: str, key: str) -> dict[str, bool]:
        """The nearest hundred, each with whether that key has been redacted there since."""
        reached, found = [name], dict[str, bool]()
        for each in reached:
            for other, is_owed in self._db.execute(_LINKS, (key, each, DEFAULT_LISTED)).fetchall():
                if other not in reached and len(reached) <= DEFAULT_LISTED:
                    reached.append(other)
                if other in reached[1:]:
                    found[other] = found.get(other, True) and not is_owed
        return found
