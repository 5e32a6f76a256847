"""Prepares an empty data folder from a backup. It gets its node and its cluster at first start."""

import contextlib
import os
import sqlite3
from collections.abc import Callable, Iterable
from pathlib import Path

from raftcast.cluster.storage.data_folder import RESTORED_FILE, TRANSFER_PREFIX
from raftcast.cluster.storage.disk import LOCK_FILE, Folder, replace_file
from raftcast.cluster.storage.store import read_position, remove_database, state_file
from raftcast.core.backup_file import BackupReader, Header
from raftcast.core.errors import FatalError

_DRAFT = f"{TRANSFER_PREFIX}restore"
_IGNORED_FILES = {LOCK_FILE, "lost+found"}


def restore(pieces: Iterable[bytes], path: Path, on_progress: Callable[[int, int], None]) -> Header:
    """If it fails, the folder can be restored into again."""
    if path.exists() and (found := sorted(set(os.listdir(path)) - _IGNORED_FILES)):
        raise FatalError(f"{path} is not empty (it holds {found[0]}): restore into an empty folder")
    with contextlib.closing(Folder(path)) as folder:
        try:
            reader, size = BackupReader(), 0
            for piece in pieces:
                folder.write(_DRAFT, size, database := reader.feed(piece))
                size += len(database)
                on_progress(reader.bytes_read, reader.size_bytes)
            header, checksum = reader.finish()
            folder.sync(_DRAFT)
            folder.rename(_DRAFT, state_file(_check_database(folder)))
        finally:
            remove_database(folder, _DRAFT)
        replace_file(folder, RESTORED_FILE, checksum.encode())  # Last: it marks the restore done.
    return header


def _check_database(folder: Folder) -> int:
    """Return its last entry. The checksum cannot show damage that the node's own copy had."""
    try:
        with contextlib.closing(folder.connect(_DRAFT)) as db:
            ((verdict,),) = db.execute("PRAGMA quick_check(1)").fetchall()
            if verdict == "ok":
                return read_position(db)[0].number
    except sqlite3.DatabaseError as error:
        verdict = error
    raise FatalError(f"the database in the backup is damaged: {verdict}")
