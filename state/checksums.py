"""Checksums on rows, since SQLite passes a flipped bit on as data."""

import sqlite3
import zlib


def checksum(label: str, data: bytes) -> int:
    """`label` holds the row's other columns, so that it cannot pass for another row."""
    return zlib.crc32(data, zlib.crc32(label.encode()))


def verify(table: str, label: str, data: bytes, stored: int | None) -> None:
    """A row of format 1 has none. Raises SQLite's error, which apply never takes for a refusal."""
    if stored is not None and stored != checksum(label, data):
        raise sqlite3.DatabaseError(f"a row of {table} fails its checksum")
