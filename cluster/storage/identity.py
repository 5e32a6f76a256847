"""node.json: which node and cluster a data folder belongs to. It has a checksum, and a copy."""

import dataclasses
import enum
import json
import logging
import random
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from raftcast.cluster.storage.disk import Disk, replace_file
from raftcast.core.errors import DamagedError, FatalError
from raftcast.core.formats import FIRST_FORMAT, FORMAT_VERSION
from raftcast.protos.log_pb2 import Configuration

log = logging.getLogger(__name__)

IDENTITY_FILE = "node.json"
_COPY_FILE = "node.copy"
_STATE_KEY = "standing"  # The key under which the file has `state`.


class NodeState(enum.StrEnum):
    FORMING = "forming"  # Belongs to no cluster yet.
    RECOVERING = "recovering"  # May have forgotten votes and entries, or is new.
    VOTING = "voting"
    REMOVED = "removed"


@dataclass(frozen=True)
class FolderIdentity:
    node: str
    voters: list[str]  # Those that it founded the cluster with. None if it joined.
    folder_id: str
    state: NodeState = NodeState.FORMING
    cluster_id: str = ""
    founders: list[str] = dataclasses.field(default_factory=list)
    backup: str = ""  # The checksum of the backup that the folder was restored from.
    # The latest that it knows to be committed, in hex. Empty while that is `voters`.
    configuration: str = ""

    def save(self, disk: Disk) -> None:
        # The copy first: it is then never the older, so falling back on it undoes nothing.
        for name in (_COPY_FILE, IDENTITY_FILE):
            replace_file(disk, name, self._encode())

    def founding_configuration(self, addresses: Mapping[str, str]) -> Configuration:
        members = (Configuration.Member(id=id_, address=addresses.get(id_)) for id_ in self.voters)
        return Configuration(members=members)

    def known_configuration(self, addresses: Mapping[str, str]) -> Configuration:
        if self.configuration:
            return Configuration.FromString(bytes.fromhex(self.configuration))
        return self.founding_configuration(addresses)

    def explain_removal(self) -> str:
        return (
            f"{self.node} was removed from cluster {self.cluster_id}, or replaced in it. To bring "
            "it back, empty its data folder, start it with --join and run `raftcast member add`"
        )

    def is_intact_on(self, disk: Disk) -> bool:
        names = disk.names()
        return all(
            name in names and disk.read(name) == self._encode()
            for name in (_COPY_FILE, IDENTITY_FILE)
        )

    def _encode(self) -> bytes:
        fields: dict[str, Any] = {"format": FORMAT_VERSION}
        for name, value in dataclasses.asdict(self).items():
            fields[_STATE_KEY if name == "state" else name] = value
        return json.dumps(fields | {"checksum": _checksum(fields)}, indent=2).encode() + b"\n"


def _checksum(fields: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(fields, sort_keys=True).encode())


def random_id(rng: random.Random) -> str:
    return rng.randbytes(8).hex()


def _decode(name: str, data: bytes) -> tuple[FolderIdentity, int]:
    """Also return the folder's format."""
    try:
        fields = json.loads(data.decode("utf-8-sig"))
        stored, found = fields.pop("checksum", None), fields["format"]
        if found > FORMAT_VERSION:
            raise FatalError(
                f"the data folder has format {found!r} and this release reads up to format "
                f"{FORMAT_VERSION}: run the release that wrote it, or a later one"
            )
        if stored != _checksum(fields) and (stored, found) != (None, FIRST_FORMAT):
            raise ValueError("it fails its checksum")
        del fields["format"]
        return FolderIdentity(state=NodeState(fields.pop(_STATE_KEY)), **fields), found
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise DamagedError(f"{name} in the data folder is damaged: {error!r}") from None


def is_of_removed_node(folder: Path) -> bool:
    """False if the folder cannot tell: starting the node then says what is wrong with it."""
    try:
        identity, _ = _decode(IDENTITY_FILE, (folder / IDENTITY_FILE).read_bytes())
    except (OSError, DamagedError, FatalError):
        return False
    return identity.state is NodeState.REMOVED


def load_identity(disk: Disk, node: str, voters: Sequence[str]) -> FolderIdentity | None:
    """Read the folder's identity, if it has one, and refuse one that is not this node's."""
    damage = []
    for name in (name for name in (IDENTITY_FILE, _COPY_FILE) if name in disk.names()):
        try:
            identity, found = _decode(name, disk.read(name))
            break
        except DamagedError as error:
            damage.append(str(error))
    else:
        if damage:
            raise FatalError(f"{'; '.join(damage)}: start this node with an empty folder")
        return None
    if identity.node != node:
        raise FatalError(f"the data folder belongs to node {identity.node}, not {node}")
    if identity.state is NodeState.REMOVED:
        raise FatalError(identity.explain_removal())
    if identity.state is NodeState.FORMING:
        identity = dataclasses.replace(identity, voters=sorted(voters))
    elif voters and not identity.configuration and identity.voters != sorted(voters):
        raise FatalError(
            f"the data folder belongs to a cluster of {','.join(identity.voters)}, "
            f"not {','.join(sorted(voters))}: voters are fixed by --peers at the first start, and "
            "changed by `raftcast member`. If they have been, start this node with --join"
        )
    if damage:
        log.warning("%s; it is written again from its copy", damage[0])
    if found < FORMAT_VERSION:
        # Before anything is migrated, so that the earlier release never opens a migrated folder.
        log.info("migrating the data folder from format %d to %d", found, FORMAT_VERSION)
    if not identity.is_intact_on(disk):
        identity.save(disk)
    return identity
