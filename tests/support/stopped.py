import contextlib

from raftcast.cluster.storage.disk import Folder
from raftcast.cluster.storage.identity import load_identity

from support.sim import SimCluster


def _stored_configuration(root, name):
    with contextlib.closing(Folder(root / name)) as folder:
        return load_identity(folder, name, ()).known_configuration({})


def tables_of_stopped_nodes(root, names):
    """Read real nodes' data folders, which lie under `root` by name.

    Log time moves twice a second, so no two nodes stop at the same entry. The simulator starts
    them again, and halts them all at one.
    """
    cluster = SimCluster(root)
    cluster.names = cluster.founders = list(names)
    latest = max((_stored_configuration(root, name) for name in names), key=lambda each: each.index)
    if latest.index:  # Once a member has changed or recovered, the nodes dial stored addresses.
        cluster.address = {member.id: member.address for member in latest.members}.get
        cluster.joiners = set(names)
    try:
        cluster.start(*names)
        tables = cluster.settled_tables()
        assert not any(cluster[name].snapshots_installed for name in names), "it would hide a fault"
        return tables
    finally:
        cluster.close()
