"""Opens a data folder at start-up, and notices what a crash or a failing disk has left."""

import dataclasses
import logging
import random
import sqlite3
from collections.abc import Sequence
from typing import NamedTuple

from raftcast.cluster.storage.disk import Disk
from raftcast.cluster.storage.identity import (
    IDENTITY_FILE,
    FolderIdentity,
    NodeState,
    load_identity,
    random_id,
)
from raftcast.cluster.storage.journal import (
    JOURNAL_FILE,
    ORIGIN,
    DamagedError,
    Journal,
    JournalFile,
)
from raftcast.cluster.storage.store import Migrate, Store, remove_database, state_files
from raftcast.core.errors import FatalError

log = logging.getLogger(__name__)

TRANSFER_PREFIX = "transfer-"
# Exists from a restore until the first start. It holds the backup's checksum.
RESTORED_FILE = "restored"
_CORRUPTION = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class DataFolder(NamedTuple):
    identity: FolderIdentity
    journal: Journal
    store: Store


def open_data_folder(
    disk: Disk, node: str, voters: Sequence[str], rng: random.Random, migrate: Migrate
) -> DataFolder:
    identity = load_identity(disk, node, voters) or _create_identity(disk, node, voters, rng)
    for name in disk.names():
        if name.startswith(TRANSFER_PREFIX) or name == RESTORED_FILE:
            disk.remove(name)

    file = JournalFile(disk)
    try:
        store = _open_store(disk, migrate)
    except DamagedError as damage:
        identity = _start_recovery(disk, identity, damage)
        _set_state_aside(disk)
        store = Store(disk, migrate)
    if identity.state is NodeState.FORMING and identity.backup and store.applied == ORIGIN:
        raise FatalError("the restored state is missing or damaged: empty the folder and restore")
    try:
        journal = Journal(file, [] if identity.state is NodeState.FORMING else file.load())
        if store.applied.number < journal.first_index:
            raise DamagedError("the state database lacks entries that the journal no longer has")
    except DamagedError as damage:
        identity = _start_recovery(disk, identity, damage)
        if JOURNAL_FILE in disk.names():
            disk.rename(JOURNAL_FILE, f"damaged-{JOURNAL_FILE}")
        journal = Journal(file, [])

    if not journal.holds(*store.applied):  # As after a crash while installing a snapshot.
        journal.reset(store.applied)
    if journal.term < journal.last.term:  # PySyncObj would adopt this term without saving it.
        journal.set_term(journal.last.term, "")
    journal.commit_index = max(journal.commit_index, store.applied.number)
    journal.sync_now()
    disk.sync_names()  # The marker may be new.
    return DataFolder(identity, journal, store)


def _create_identity(
    disk: Disk, node: str, voters: Sequence[str], rng: random.Random
) -> FolderIdentity:
    backup = disk.read(RESTORED_FILE).decode() if RESTORED_FILE in disk.names() else ""
    if JOURNAL_FILE in disk.names() or (state_files(disk) and not backup):
        raise FatalError(f"the data folder holds data but no {IDENTITY_FILE} to say whose it is")
    identity = FolderIdentity(node, sorted(voters), folder_id=random_id(rng), backup=backup)
    identity.save(disk)
    return identity


def _open_store(disk: Disk, migrate: Migrate) -> Store:
    try:
        return Store(disk, migrate)
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode & 0xFF not in _CORRUPTION:
            raise
        raise DamagedError(f"the state database is unreadable ({error})") from None


def _set_state_aside(disk: Disk) -> None:
    *outdated, newest = state_files(disk)
    for name in outdated:
        remove_database(disk, name)
    disk.rename(newest, "damaged-state.db")
    remove_database(disk, newest)


def _start_recovery(disk: Disk, identity: FolderIdentity, damage: DamagedError) -> FolderIdentity:
    """Save the RECOVERING state before the damaged files are moved, in case of a crash between."""
    if identity.state is NodeState.FORMING:
        return identity
    if len(identity.voters) == 1:
        raise FatalError(f"{damage}, and a one-node cluster has no other copy")
    log.warning("%s: this node will not vote until it has caught up with the others", damage)
    identity = dataclasses.replace(identity, state=NodeState.RECOVERING)
    identity.save(disk)
    return identity
