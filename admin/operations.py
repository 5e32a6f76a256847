"""The operations on the cluster itself."""

from collections.abc import Callable
from typing import NamedTuple

from raftcast.admin.backups import BackupCursor, Backups
from raftcast.cluster.formats import highest_format
from raftcast.cluster.proposals import Outcome
from raftcast.cluster.replica import Replica
from raftcast.core import limits
from raftcast.core.clock import Clock, wait_until
from raftcast.core.errors import Conflict, ValidationError
from raftcast.core.formats import FIRST_FORMAT
from raftcast.core.names import check_idempotency_key, check_number, quoted
from raftcast.protos.cluster_pb2 import (
    BackupRequest,
    SettingsRequest,
    SettingsResponse,
    StatusRequest,
    StatusResponse,
    TransferLeaderRequest,
)
from raftcast.protos.log_pb2 import Command, Configuration
from raftcast.state.idempotency import fingerprint
from raftcast.state.machine import StateMachine
from raftcast.state.operation import Caller, Context, Read, Stream, Task, Write

# The leader holds writes for a second at most, and the election takes far less.
_TRANSFER_SECONDS = 3.0


class Admin(NamedTuple):
    replica: Replica
    machine: StateMachine
    backups: Backups
    clock: Clock


class Status(Read[Admin]):
    def is_stale(self, _request: StatusRequest) -> bool:
        return True

    def read(self, _request: StatusRequest, caller: Caller) -> StatusResponse:
        replica = self.state.replica
        own, known = replica.membership.identity, replica.membership.known
        infos, reports = replica.node_infos(), replica.reporting.everyone()
        response = StatusResponse(
            node=own.node,
            epoch=own.cluster_id,
            identity=caller.principal.identity,
            members_version=known.index,
        )
        response.grants.extend(caller.principal.grants)
        for node in dict.fromkeys([*sorted(known.voters), *known.by_id, own.node]):
            status = response.nodes.add(id=node, role="unreachable")
            if member := known.by_id.get(node):
                status.member = Configuration.Role.Name(member.role).lower()
                status.peer_address = member.address
            if info := infos.get(node):
                status.grpc_address, status.http_address = info.grpc_address, info.http_address
            if report := reports.get(node):
                beat, info = report.pulse, report.pulse.card
                status.role, status.ready, status.term = beat.role, beat.ready, report.term
                status.commit_index, status.applied_index = beat.commit_index, beat.applied_index
                status.lag, status.subscriptions = beat.lag, info.subscriptions
                status.writes, status.deliveries = info.writes, info.deliveries
                status.active_format = beat.active_format or FIRST_FORMAT
                status.highest_format, status.source = highest_format(beat), beat.source
        return response


class Settings(Write[Admin], Read[Admin]):
    """A read, if it has nothing to set."""

    def check(self, request: SettingsRequest, _caller: Caller) -> Command | None:
        if not request.set:
            return None
        check_idempotency_key(request.idempotency_key)
        for name, value in request.set.items():
            if name not in limits.DEFAULT_SETTINGS:
                known = ", ".join(limits.DEFAULT_SETTINGS)
                raise ValidationError(f"there is no setting {quoted(name)}; there are {known}")
            check_number(name, value)
        digest = fingerprint(f"{name}={value}" for name, value in sorted(request.set.items()))
        return self.command(request, digest)

    def read(self, _request: SettingsRequest, _caller: Caller) -> SettingsResponse:
        return self._current()

    def plan(self, request: SettingsRequest, _context: Context) -> SettingsRequest:
        return request

    def commit(self, request: SettingsRequest) -> bytes:
        self.state.machine.change_settings(request.set)
        return self._current().SerializeToString(deterministic=True)

    def _current(self) -> SettingsResponse:
        return SettingsResponse(settings=self.state.machine.settings.values)


class TransferLeader(Task[Admin]):
    def check(self, request: TransferLeaderRequest, _caller: Caller) -> None:
        if request.node not in (members := self.state.replica.membership.known.by_id):
            known = ", ".join(members)
            raise ValidationError(f"there is no node {quoted(request.node)}; there are {known}")

    def start(
        self,
        request: TransferLeaderRequest,
        _caller: Caller,
        _answer: bytes,
        done: Callable[[Outcome], None],
    ) -> None:
        replica, clock, successor = self.state.replica, self.state.clock, request.node
        own = replica.membership.identity.node
        report = replica.reporting.everyone().get(successor)

        def finish() -> None:
            failure = Conflict(f"{successor} did not take over: it is behind, or does not answer")
            done(b"" if replica.leader == successor else failure)

        if report is None:
            done(Conflict(f"{successor} cannot lead: {own} is not connected to it"))
        elif successor in replica.membership.known.relays:
            done(Conflict(f"{successor} cannot lead: it is a relay"))
        elif not report.pulse.electable or successor not in replica.membership.known.voters:
            done(Conflict(f"{successor} cannot lead: it is stopping, or has no vote yet"))
        else:
            if replica.leader != successor:
                replica.hand_over_to(successor)
            wait_until(clock, lambda: replica.leader == successor, _TRANSFER_SECONDS, finish)


class Backup(Stream[Admin]):
    def is_stale(self, request: BackupRequest) -> bool:
        return request.stale

    def open(self, request: BackupRequest, _caller: Caller) -> BackupCursor:
        client_format = request.client_format or FIRST_FORMAT
        return BackupCursor(self.state.backups, client_format)
