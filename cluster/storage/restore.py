"""Prepares an empty data folder from a backup. It gets its node and its cluster at first start."""

import contextlib
import os
from collections.abc import Callable, Iterable
from pathlib import Path

import apsw

from raftcast.cluster.storage.data_folder import RESTORED_FILE, TRANSFER_PREFIX
from raftcast.cluster.storage.database import adopt_database, check_structure, remove_database
from raftcast.cluster.storage.disk import LOCK_FILE, Folder, replace_file
from raftcast.cluster.storage.page_checksums import compute_checksums
from raftcast.cluster.storage.store import read_position, state_file
from raftcast.core.backup_file import BackupReader, Header
from raftcast.core.errors import DamagedError, FatalError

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
            name = state_file(_check_database(folder))
            adopt_database(folder, _DRAFT, name, compute_checksums(folder, _DRAFT))
        finally:
            remove_database(folder, _DRAFT)
        replace_file(folder, RESTORED_FILE, checksum.encode())  # Last: it marks the restore done.
    return header


def _check_database(folder: Folder) -> int:
    """Return its last entry. A node of format 1 may have backed up damage that it had."""
    try:
        with contextlib.closing(folder.connect(_DRAFT)) as db:
            check_structure(db)
            return read_position(db)[0].number
    except (DamagedError, apsw.SQLError) as error:
        raise FatalError(f"the database in the backup is damaged: {error}") from None
