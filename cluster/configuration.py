"""Who the members are, and what one change to them may be."""

from collections.abc import Mapping

from raftcast.cluster.peers.links import Heartbeat
from raftcast.core.errors import Conflict, NotFound
from raftcast.core.limits import MAX_RELAYS, MAX_VOTERS
from raftcast.protos.log_pb2 import Configuration
from raftcast.protos.peer_pb2 import MemberChange

VOTER, LEARNER, RELAY = Configuration.VOTER, Configuration.LEARNER, Configuration.RELAY
_KEPT_KEYS = 32


class Members:
    """A configuration, indexed."""

    def __init__(self, configuration: Configuration) -> None:
        self.configuration, self.index = configuration, configuration.index
        self.by_id = {member.id: member for member in configuration.members}
        self.voters, self.learners, self.relays = (
            [member.id for member in configuration.members if member.role == role]
            for role in (VOTER, LEARNER, RELAY)
        )
        self.majority = len(self.voters) // 2 + 1

    def describe(self) -> str:
        groups = {"voters": self.voters, "learners": self.learners, "relays": self.relays}
        return "; ".join(f"{name} {', '.join(ids)}" for name, ids in groups.items() if ids)

    def after(self, change: MemberChange, heartbeat: Heartbeat | None) -> Configuration:
        """`heartbeat` is that node's, if it is connected. Raises if the change is a mistake."""
        node, address = change.node, change.address
        member = self.by_id.get(node)
        if change.kind in (MemberChange.ADD, MemberChange.ADD_RELAY):
            role = RELAY if change.kind == MemberChange.ADD_RELAY else LEARNER
            self._check_room(node, role)
            self._check_address(node, address)
            changed = self.with_member(Configuration.Member(id=node, address=address, role=role))
        elif member is None:
            raise NotFound(f"there is no member {node}; there are {', '.join(self.by_id)}")
        elif change.kind == MemberChange.MOVE:
            self._check_address(node, address)
            if heartbeat and heartbeat.address == member.address != address:
                raise Conflict(f"{node} is still running at {member.address}: stop it first")
            changed = self.with_changed(node, address=address)
        elif self.voters == [node]:
            raise Conflict(f"{node} is the only voter")
        else:
            changed = self._with_all(self.by_id | {node: None})
        changed.keys[:] = [*changed.keys, change.key][-_KEPT_KEYS:]
        return changed

    def with_member(self, member: Configuration.Member) -> Configuration:
        return self._with_all(self.by_id | {member.id: member})

    def with_changed(self, node: str, **fields: object) -> Configuration:
        member = Configuration.Member()
        member.CopyFrom(self.by_id[node])
        for name, value in fields.items():
            setattr(member, name, value)
        return self.with_member(member)

    def _with_all(self, members: Mapping[str, Configuration.Member | None]) -> Configuration:
        return Configuration(members=filter(None, members.values()), keys=self.configuration.keys)

    def _check_room(self, node: str, role: int) -> None:
        if member := self.by_id.get(node):
            raise Conflict(
                f"{node} is already a member, at {member.address}: move it, or remove it first"
            )
        if role == RELAY and len(self.relays) >= MAX_RELAYS:
            raise Conflict(f"a cluster is limited to {MAX_RELAYS} relays")
        if role != RELAY and len(self.voters) + len(self.learners) >= MAX_VOTERS:
            raise Conflict(f"a cluster is limited to {MAX_VOTERS} voters: add a relay instead")

    def _check_address(self, node: str, address: str) -> None:
        for other in self.by_id.values():
            if other.address == address and other.id != node:
                raise Conflict(f"{address} is the address of {other.id}")
