"""Clears out a table whose `id` rises with its `expires_ms`, with no index on the latter."""

from raftcast.core.sql import Sql

# For each step of log time: well above the number of commands that a node can apply in one.
_EXPIRY_ROWS = 20_000


def delete_expired(db: Sql, table: str, log_time_ms: int) -> None:
    oldest = db.execute(f"SELECT id, expires_ms FROM {table} ORDER BY id LIMIT 1").fetchall()
    if oldest and oldest[0][1] <= log_time_ms:
        db.execute(
            f"DELETE FROM {table} WHERE id < ? AND expires_ms <= ?",
            (oldest[0][0] + _EXPIRY_ROWS, log_time_ms),
        )
