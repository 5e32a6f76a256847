"""The ids and ports of a cluster on this machine."""

from collections.abc import Sequence
from typing import NamedTuple

from raftcast.core.addresses import Address

CLUSTER_SIZES = (1, 3, 5)
DEFAULT_NODES = 3
DEFAULT_BASE_PORT = 7400
PORT_SPAN = 30
MOST_LOCAL_NODES = PORT_SPAN // 3


class LocalNode(NamedTuple):
    id: str
    grpc: Address
    http: Address
    raft: Address


def local_nodes(count: int, base_port: int) -> list[LocalNode]:
    return [
        LocalNode(f"n{n}", *(Address("127.0.0.1", base_port + step + n) for step in (0, 10, 20)))
        for n in range(1, count + 1)
    ]


def as_relays(nodes: Sequence[LocalNode]) -> list[LocalNode]:
    return [node._replace(id=f"r{n}") for n, node in enumerate(nodes, 1)]
