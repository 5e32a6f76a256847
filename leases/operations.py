"""The operations on leases and locks."""

from functools import partial

from raftcast.access.grants import LOCK
from raftcast.core import limits
from raftcast.core.errors import Conflict, Forbidden, LimitExceeded, NotFound, ValidationError
from raftcast.core.names import (
    check_idempotency_key,
    check_lock_name,
    check_number,
    check_ttl,
    quoted,
)
from raftcast.delivery.wait import Wait
from raftcast.leases import leases
from raftcast.leases.leases import Leases, topic_of
from raftcast.protos.leases_pb2 import (
    LeaseRequest,
    LeaseResponse,
    ListLocksRequest,
    ListLocksResponse,
    LockRequest,
    LockResponse,
    ReleaseRequest,
    RenewRequest,
    RenewResponse,
    UnlockRequest,
    UnlockResponse,
    WaitForLockRequest,
    WaitForLockResponse,
)
from raftcast.protos.log_pb2 import Command
from raftcast.state.idempotency import fingerprint
from raftcast.state.operation import Caller, Context, Read, Stream, Write
from raftcast.state.paging import check_listing

_HELD = WaitForLockResponse(held=True).SerializeToString()


def _check_leases(request: RenewRequest | ReleaseRequest, caller: Caller) -> None:
    if not request.leases:
        raise ValidationError("give at least one lease")
    if len(request.leases) > limits.MAX_LEASES_TOGETHER:
        raise LimitExceeded(f"a request is limited to {limits.MAX_LEASES_TOGETHER:,} leases")
    check_number("a lease", max(request.leases))
    caller.require_epoch(request.epoch)
    request.ClearField("epoch")


class Lease(Write[Leases]):
    def check(self, request: LeaseRequest, _caller: Caller) -> Command:
        check_ttl(request.ttl_ms)
        check_idempotency_key(request.idempotency_key)
        return self.command(request, fingerprint([str(request.ttl_ms)]))

    def plan(self, request: LeaseRequest, context: Context) -> tuple[int, Context]:
        self.state.require_room_for(context.command.author)
        return request.ttl_ms, context

    def commit(self, plan: tuple[int, Context]) -> bytes:
        return LeaseResponse(lease=self.state.grant(*plan)).SerializeToString()

    def local_fields(self, _request: LeaseRequest, caller: Caller) -> bytes:
        return LeaseResponse(epoch=caller.host.epoch).SerializeToString()


class Renew(Write[Leases]):
    is_batched = True

    def check(self, request: RenewRequest, caller: Caller) -> Command:
        _check_leases(request, caller)
        return self.command(request)

    def plan(self, request: RenewRequest, context: Context) -> tuple[list[int], Context]:
        return request.leases[:], context

    def commit(self, plan: tuple[list[int], Context]) -> bytes:
        return RenewResponse(lost=self.state.renew(*plan)).SerializeToString()


class Release(Write[Leases]):
    def check(self, request: ReleaseRequest, caller: Caller) -> Command:
        _check_leases(request, caller)
        return self.command(request)

    def plan(self, request: ReleaseRequest, context: Context) -> list[leases.Lease]:
        found = [*filter(None, map(self.state.find, dict.fromkeys(request.leases)))]
        for lease in found:
            if lease.holder != context.command.author:
                raise Forbidden(f"lease {lease.id} does not belong to {context.command.author}")
        return found

    def commit(self, found: list[leases.Lease]) -> None:
        for lease in found:
            self.state.end(lease)


class Lock(Write[Leases]):
    def check(self, request: LockRequest, _caller: Caller) -> Command:
        check_lock_name(request.name)
        check_ttl(request.ttl_ms)
        check_idempotency_key(request.idempotency_key)
        return self.command(request, fingerprint([f"{request.ttl_ms} {request.wait}"]))

    def plan(self, request: LockRequest, context: Context) -> tuple[LockRequest, Context, bool]:
        if (lock := self.state.locks.find(request.name)) and not request.wait:
            raise Conflict(f"the lock {quoted(lock.name)} is held by {lock.holder}")
        self.state.require_room_for(context.command.author)
        return request, context, lock is None

    def commit(self, plan: tuple[LockRequest, Context, bool]) -> bytes:
        request, context, is_free = plan
        lease_id = self.state.grant(request.ttl_ms, context, request.name)
        return LockResponse(lease=lease_id, held=is_free).SerializeToString()

    def local_fields(self, _request: LockRequest, caller: Caller) -> bytes:
        return LockResponse(epoch=caller.host.epoch).SerializeToString()


class WaitForLock(Stream[Leases]):
    def check(self, request: WaitForLockRequest, caller: Caller) -> None:
        check_lock_name(request.name)
        check_number("the lease", request.lease, least=1)
        caller.require_epoch(request.epoch)

    def is_stale(self, request: WaitForLockRequest) -> bool:
        """A node that is behind only answers later, as long as it knows of the lease."""
        return request.lease <= self.state.last_id

    def open(self, request: WaitForLockRequest, caller: Caller) -> Wait:
        name, lease_id, holder = request.name, request.lease, caller.principal.identity

        def poll() -> bytes | None:
            if self.state.require_live(lease_id, holder).lock != name:
                raise ValidationError(f"lease {lease_id} is not for the lock {quoted(name)}")
            lock = self.state.locks.find(name)
            return _HELD if lock and lock.lease == lease_id else None

        return Wait(topic_of(lease_id), poll)


class Unlock(Write[Leases]):
    def check(self, request: UnlockRequest, _caller: Caller) -> Command:
        check_lock_name(request.name)
        check_number("the fence", request.fence)
        check_idempotency_key(request.idempotency_key)
        return self.command(request, fingerprint([str(request.fence)]))

    def plan(self, request: UnlockRequest, _context: Context) -> leases.Lease:
        lock = self.state.locks.find(request.name)
        if not lock or not (lease := self.state.find(lock.lease)):
            raise NotFound(f"nobody holds the lock {quoted(request.name)}")
        if request.fence not in (0, lease.id):
            raise Conflict(
                f"the lock {quoted(lock.name)} has fence {lease.id} now, not {request.fence}"
            )
        return lease

    def commit(self, lease: leases.Lease) -> bytes:
        self.state.end(lease)
        return UnlockResponse(holder=lease.holder).SerializeToString()


class ListLocks(Read[Leases]):
    def check(self, request: ListLocksRequest, _caller: Caller) -> None:
        check_listing(request)

    def read(self, request: ListLocksRequest, caller: Caller) -> ListLocksResponse:
        locks, token = self.state.locks.listed(request, partial(caller.principal.may, LOCK))
        response = ListLocksResponse(next_page_token=token)
        for name, fence, holder, since_ms, waiters in locks:
            response.locks.add(
                name=name, holder=holder, fence=fence, since_ms=since_ms, waiters=waiters
            )
        return response
