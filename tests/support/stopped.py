from support.sim import SimCluster


def tables_of_stopped_nodes(root, names, addresses=None):
    """Read real nodes' data folders, which lie under `root` by name.

    Log time moves twice a second, so no two nodes stop at the same entry. The simulator starts
    them again, and halts them all at one. It needs their peer `addresses` if the members changed.
    """
    cluster = SimCluster(root)
    cluster.names = list(names)
    if addresses:
        cluster.address, cluster.joiners = addresses.get, set(names)
    try:
        cluster.start(*names)
        tables = cluster.settled_tables()
        assert not any(cluster[name].snapshots_installed for name in names), "it would hide a fault"
        return tables
    finally:
        cluster.close()
