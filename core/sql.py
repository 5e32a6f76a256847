"""A SQLite connection, as those who own tables see it. Its rows have their schema's types."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol

_ROWS_PER_INSERT = 32


class Rows(Protocol):
    def __iter__(self) -> Iterator[Any]: ...
    def fetchall(self) -> list[Any]: ...
    @property
    def get(self) -> Any:
        """The one value of the one row, or None if there is no row."""

    def close(self) -> None: ...


class Sql(Protocol):
    def execute(self, statements: str, bindings: Any = ..., /) -> Rows: ...
    def executemany(self, statements: str, bindings: Iterable[Any], /) -> Rows: ...
    def changes(self) -> int: ...
    def last_insert_rowid(self) -> int: ...


def insert_rows(db: Sql, table: str, rows: Sequence[Sequence[object]]) -> None:
    """Many in each statement, since starting one costs as much as inserting a row."""
    if not rows:
        return
    # FAIL spares the statement a journal of its own. Any failure ends the node anyway.
    insert, row = f"INSERT OR FAIL INTO {table} VALUES ", f"({','.join('?' * len(rows[0]))})"
    if whole := len(rows) - len(rows) % _ROWS_PER_INSERT:
        pieces = (rows[at : at + _ROWS_PER_INSERT] for at in range(0, whole, _ROWS_PER_INSERT))
        db.executemany(
            insert + ",".join([row] * _ROWS_PER_INSERT),
            ([*itertools.chain.from_iterable(piece)] for piece in pieces),
        )
    db.executemany(insert + row, rows[whole:])
