"""Moves leadership to a chosen node, and waits to see it there."""

from collections.abc import Callable

from raftcast.cluster.proposals import Outcome
from raftcast.core.errors import Conflict
from raftcast.server.node import Node

# The leader holds writes for a second at most, and the election takes far less.
_WAIT_SECONDS = 3.0
_POLL_SECONDS = 0.005


def transfer_leader(node: Node, successor: str, done: Callable[[Outcome], None]) -> None:
    replica, deadline = node.replica, node.clock.now() + _WAIT_SECONDS
    heartbeat = (
        replica.heartbeat() if successor == node.id else replica.links.heartbeats().get(successor)
    )

    def finish_if_due() -> None:
        if replica.leader == successor:
            done(b"")
        elif node.clock.now() > deadline:
            done(Conflict(f"{successor} did not take over: it is behind, or does not answer"))
        else:
            node.clock.call_later(_POLL_SECONDS, finish_if_due)

    if heartbeat is None:
        done(Conflict(f"{successor} cannot lead: {node.id} is not connected to it"))
    elif not heartbeat.electable:
        done(Conflict(f"{successor} cannot lead: it is stopping, or has no vote yet"))
    else:
        if replica.leader != successor:
            replica.hand_over_to(successor)
        finish_if_due()
