"""What relays cost the leader, in the simulator. A test and a benchmark both count it."""

import math
from collections import Counter

from raftcast.cluster.relays.reports import report_seconds

_WRITES_A_SECOND = 50


def leaders_traffic(cluster):
    """The messages and bytes of n1 for each write, both ways.

    It lasts for a whole round of the relays' reports. A part of one would count all or none.
    """
    traffic = Counter()
    writes = _WRITES_A_SECOND * math.ceil(report_seconds(len(cluster.known_members().relays)))

    def count(source, target, message):
        if "n1" in (source, target):
            traffic.update(messages=1, bytes=message.ByteSize())

    cluster.network.tamper = count
    for number in range(writes):
        cluster.client("n1").publish({"n": number})
        cluster.run(1 / _WRITES_A_SECOND)
    return {unit: total / writes for unit, total in traffic.items()}
