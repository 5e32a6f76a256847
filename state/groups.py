"""Runs of simple writes, which share one command so that apply does its overhead once for all."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from raftcast.protos.log_pb2 import Group

# The document or room, the fingerprint, the encoded body, and each key with its value's size.
Prepared = tuple[str, bytes, bytes, Sequence[tuple[str, int]]]


@dataclass(slots=True)
class GroupBuilder:
    method: str
    client: str
    confirmed_below: int = 0
    serials: list[int] = field(default_factory=list)
    writes: list[Prepared] = field(default_factory=list)

    def fill(self, group: Group) -> None:
        names, fingerprints, bodies, keys = zip(*self.writes, strict=True)
        group.method, group.client = self.method, self.client
        group.serials.extend(self.serials)
        group.names.extend(names)
        group.fingerprints.extend(fingerprints)
        group.bodies.extend(bodies)
        group.key_counts.extend(map(len, keys))
        if sized := list(itertools.chain.from_iterable(keys)):
            texts, sizes = zip(*sized, strict=True)
            group.keys.extend(texts)
            group.value_sizes.extend(sizes)


def writes_in(group: Group) -> list[Prepared]:
    sized, counts = zip(group.keys[:], group.value_sizes[:], strict=True), group.key_counts[:]
    keys: Iterable[Sequence[tuple[str, int]]]
    if counts.count(each := counts[0]) < len(counts):
        keys = [[*itertools.islice(sized, count)] for count in counts]
    else:  # The usual case, which needs no loop.
        keys = zip(*[sized] * each, strict=True) if each else [()] * len(counts)
    return list(zip(group.names[:], group.fingerprints[:], group.bodies[:], keys, strict=True))
