"""Opens a data folder at start-up, and notices what a crash or a failing disk has left."""

import dataclasses
import logging
import random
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
from raftcast.cluster.storage.journal import JOURNAL_FILE, ORIGIN, Journal, JournalFile
from raftcast.cluster.storage.store import (
    Store,
    Tables,
    accept_damage,
    set_state_aside,
    state_files,
)
from raftcast.core.errors import DamagedError, FatalError
from raftcast.core.formats import FIRST_FORMAT
from raftcast.protos.log_pb2 import Batch, Configuration

log = logging.getLogger(__name__)

TRANSFER_PREFIX = "transfer-"
DAMAGED_JOURNAL_FILE = f"damaged-{JOURNAL_FILE}"
# Exists from a restore until the first start. It holds the backup's checksum.
RESTORED_FILE = "restored"
_ACCEPT_DAMAGE_FILE = "accept-damage"


class DataFolder(NamedTuple):
    identity: FolderIdentity
    journal: Journal
    store: Store
    damage: DamagedError | None  # The state's, which is now empty or behind.


def open_data_folder(
    disk: Disk, node: str, voters: Sequence[str], rng: random.Random, tables: Tables
) -> DataFolder:
    identity = load_identity(disk, node, voters) or _create_identity(disk, node, voters, rng)
    for name in disk.names():
        if name.startswith(TRANSFER_PREFIX) or name == RESTORED_FILE:
            disk.remove(name)

    file, is_alone = JournalFile(disk), _is_only_voter(identity)
    try:
        journal = Journal(file, [] if identity.state is NodeState.FORMING else file.load())
    except DamagedError as error:
        identity, journal = _forget_journal(disk, identity, file, error, rng)

    damage = None
    try:
        if is_accepted := _ACCEPT_DAMAGE_FILE in disk.names():
            log.warning("taking the state as it is, unchecked, as %s asks", _ACCEPT_DAMAGE_FILE)
            disk.remove(_ACCEPT_DAMAGE_FILE)
            accept_damage(disk)
        store = Store(disk, tables)
        if is_accepted and store.active_format > FIRST_FORMAT:
            store.digest ^= rng.getrandbits(32)  # It agrees with no state but its own copies.
    except DamagedError as error:
        damage = DamagedError(str(error))
        if is_alone and journal.first_index > ORIGIN.number:
            raise no_other_copy(damage) from None
        set_state_aside(disk)
        store = Store(disk, tables)
    if identity.state is NodeState.FORMING and identity.backup and store.applied == ORIGIN:
        raise FatalError("the restored state is missing or damaged: empty the folder and restore")
    if store.applied.number < journal.first_index:
        damage = damage or DamagedError("the state is missing, or was set aside as damaged")
        # A leader of format 1 sends a snapshot only to a node that lacks its entries.
        formats = {Batch.FromString(e.payload).format for e in journal.entries[-8:] if e.payload}
        if is_alone or formats == {FIRST_FORMAT}:
            identity, journal = _forget_journal(disk, identity, file, damage, rng)

    if not journal.holds(*store.applied):  # As after a crash while installing a snapshot.
        journal.reset(store.applied, store.configuration)
    if journal.term < journal.last.term:  # PySyncObj would adopt this term without saving it.
        journal.set_term(journal.last.term, "")
    journal.commit_index = max(journal.commit_index, store.applied.number)
    journal.sync_now()
    disk.sync_names()  # The marker may be new.
    return DataFolder(identity, journal, store, damage)


def _create_identity(
    disk: Disk, node: str, voters: Sequence[str], rng: random.Random
) -> FolderIdentity:
    backup = disk.read(RESTORED_FILE).decode() if RESTORED_FILE in disk.names() else ""
    if JOURNAL_FILE in disk.names() or (state_files(disk) and not backup):
        raise FatalError(f"the data folder holds data but no {IDENTITY_FILE} to say whose it is")
    identity = FolderIdentity(node, sorted(voters), folder_id=random_id(rng), backup=backup)
    identity.save(disk)
    return identity


def no_other_copy(damage: DamagedError, first_step: str = "") -> FatalError:
    return FatalError(
        f"{damage}, and a one-node cluster has no other copy: {first_step}restore a backup, or "
        f"create the file {_ACCEPT_DAMAGE_FILE} in the data folder to take the state as it is"
    )


def _is_only_voter(identity: FolderIdentity) -> bool:
    members = identity.known_configuration({}).members
    return [each.id for each in members if each.role == Configuration.VOTER] == [identity.node]


def _forget_journal(
    disk: Disk,
    identity: FolderIdentity,
    file: JournalFile,
    damage: DamagedError,
    rng: random.Random,
) -> tuple[FolderIdentity, Journal]:
    if _is_only_voter(identity):
        raise FatalError(f"{damage}, and a one-node cluster has no other copy: restore a backup")
    log.warning("%s: this node will not vote until it has caught up with the others", damage)
    # A vote that the configuration gives to this folder was for what the journal held.
    identity = dataclasses.replace(identity, folder_id=random_id(rng))
    # It is saved before the journal is moved, in case of a crash between.
    identity = dataclasses.replace(identity, state=NodeState.RECOVERING)
    identity.save(disk)
    if JOURNAL_FILE in disk.names():
        disk.rename(JOURNAL_FILE, DAMAGED_JOURNAL_FILE)
    return identity, Journal(file, [])
