"""What relays cost the leader, in the simulator. A test and a benchmark both count it."""

from collections import Counter

WRITES = 50


def leaders_traffic(cluster):
    """The messages and bytes of n1, both ways, over a second of writes."""
    traffic = Counter()

    def count(source, target, message):
        if "n1" in (source, target):
            traffic.update(messages=1, bytes=message.ByteSize())

    cluster.network.tamper = count
    for number in range(WRITES):
        cluster.client("n1").publish({"n": number})
        cluster.run(1 / WRITES)
    return traffic
