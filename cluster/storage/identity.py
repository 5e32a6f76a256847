"""node.json: which node and cluster a data folder belongs to."""

import dataclasses
import enum
import json
import logging
import random
from collections.abc import Sequence
from dataclasses import dataclass

from raftcast.cluster.storage.disk import Disk, replace_file
from raftcast.core.errors import FatalError
from raftcast.core.formats import FIRST_FORMAT, FORMAT_VERSION

log = logging.getLogger(__name__)

IDENTITY_FILE = "node.json"
_STATE_KEY = "standing"  # The key under which the file has `state`.


class NodeState(enum.StrEnum):
    FORMING = "forming"  # Belongs to no cluster yet.
    RECOVERING = "recovering"  # May have forgotten votes and entries.
    VOTING = "voting"


@dataclass(frozen=True)
class FolderIdentity:
    node: str
    voters: list[str]
    folder_id: str
    state: NodeState = NodeState.FORMING
    cluster_id: str = ""
    founders: list[str] = dataclasses.field(default_factory=list)
    backup: str = ""  # The checksum of the backup that the folder was restored from.

    def save(self, disk: Disk) -> None:
        fields = {"format": FORMAT_VERSION}
        for name, value in dataclasses.asdict(self).items():
            fields[_STATE_KEY if name == "state" else name] = value
        replace_file(disk, IDENTITY_FILE, json.dumps(fields, indent=2).encode() + b"\n")


def random_id(rng: random.Random) -> str:
    return rng.randbytes(8).hex()


def load_identity(disk: Disk, node: str, voters: Sequence[str]) -> FolderIdentity | None:
    """Read the folder's identity, if it has one, and refuse one that is not this node's."""
    if IDENTITY_FILE not in disk.names():
        return None
    try:
        fields = json.loads(disk.read(IDENTITY_FILE).decode("utf-8-sig"))
        if (found := fields.pop("format")) not in range(FIRST_FORMAT, FORMAT_VERSION + 1):
            raise FatalError(
                f"the data folder has format {found!r} and this release reads up to format "
                f"{FORMAT_VERSION}: run the release that wrote it, or a later one"
            )
        state = NodeState(fields.pop(_STATE_KEY))
        identity = FolderIdentity(state=state, **fields)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise FatalError(f"{IDENTITY_FILE} in the data folder is damaged: {error!r}") from None
    if identity.node != node:
        raise FatalError(f"the data folder belongs to node {identity.node}, not {node}")
    if identity.voters != sorted(voters):
        raise FatalError(
            f"the data folder belongs to a cluster of {','.join(identity.voters)}, "
            f"not {','.join(sorted(voters))}: a cluster's voters are fixed"
        )
    if found < FORMAT_VERSION:
        # Before anything is migrated, so that the earlier release never opens a migrated folder.
        log.info("migrating the data folder from format %d to %d", found, FORMAT_VERSION)
        identity.save(disk)
    return identity
