"""The client's calls about leases and locks."""

from raftcast.client._background import blocking, subscribing
from raftcast.client._base import BaseClient, given_key, milliseconds, ttl_ms
from raftcast.client._blocking_leases import BlockingLease, BlockingLock
from raftcast.client._leases import Lease, Lock
from raftcast.client._models import LockInfo, from_unix_ms
from raftcast.core import limits
from raftcast.core.names import check_lock_name, check_number
from raftcast.protos.leases_pb2 import (
    ListLocksRequest,
    ListLocksResponse,
    UnlockRequest,
    UnlockResponse,
)


class LockCalls(BaseClient):
    def lease(self, *, ttl: float = 10, timeout: float | None = None) -> Lease:
        """Hold a lease for the length of a block. Keys that are published with it go when it ends.

        Args:
            ttl: For how many seconds it outlives this client: from 2 to a day.
            timeout: Seconds to try for on entering the block. By default, the client's.

        Example:
            async with client.lease(ttl=10) as lease:
                await client.publish("svc", "api", {"10.0.0.5:80": {"zone": "a"}}, lease=lease)
                await lease.lost()
        """
        return Lease(self._link, self._calls, self._renewer, ttl_ms(ttl), self._seconds(timeout))

    def lock(
        self, name: str, *, ttl: float = 10, wait: float | None = 30, timeout: float | None = None
    ) -> Lock:
        """Hold a lock for the length of a block. Those who wait for it get it in order.

        Args:
            name: Up to 512 bytes, such as a path. Two blocks of one client exclude each other too.
            ttl: For how many seconds it outlives this client: from 2 to a day.
            wait: Seconds to wait for it. With 0, not at all, and with None, for ever.
            timeout: Seconds to try to reach the cluster for. By default, the client's.

        Raises:
            Conflict: On entering, if the wait is over and another still holds it.

        Example:
            async with client.lock("deploy/shop", ttl=10, wait=30) as lock:
                await client.publish("shop", "prod", {"image": "v2"}, fence=lock)
        """
        check_lock_name(name)
        if wait is not None:
            milliseconds("wait", wait)
        seconds = self._seconds(timeout)
        return Lock(self._link, self._calls, self._renewer, ttl_ms(ttl), seconds, name, wait)

    async def locks(
        self,
        prefix: str = "",
        *,
        after: str = "",
        limit: int = limits.MAX_LISTED,
        timeout: float | None = None,
    ) -> list[LockInfo]:
        """List the locks that are held, and that the token may use, in order of name.

        Args:
            prefix: List only names that start with this.
            after: List only names after this one, as for the next page.
            limit: The most locks to return.
            timeout: Seconds to try for, retries included. By default, the client's.

        Example:
            for lock in await client.locks("deploy/"):
                print(lock.name, lock.holder, lock.waiters)
        """
        locks = await self._pages(
            ListLocksRequest(), ListLocksResponse, prefix, after, limit, timeout
        )
        return [
            LockInfo(each.name, each.holder, each.fence, from_unix_ms(each.since_ms), each.waiters)
            for each in locks
        ]

    async def unlock(
        self,
        name: str,
        *,
        fence: int | None = None,
        idempotency_key: str | None = None,
        timeout: float | None = None,
    ) -> str:
        """As an admin, take a lock from its holder, and return who that was.

        Its fenced writes are refused at once, but it hears only at its next renewal.

        Args:
            name: The lock's name.
            fence: Only if the holder still has this fence, as `locks` gave it.
            idempotency_key: Makes a repeat within 10 minutes harmless. By default, a new key.
            timeout: Seconds to try for, retries included. By default, the client's.

        Raises:
            Conflict: Another holds it by now.
            NotFound: Nobody holds it.

        Example:
            await client.unlock("deploy/shop")
        """
        check_lock_name(name)
        check_number("the fence", 1 if fence is None else fence, least=1)
        request = UnlockRequest(name=name, fence=fence, idempotency_key=given_key(idempotency_key))
        deadline = self._deadline(timeout)
        return (await self._calls.call(request, UnlockResponse, deadline, None, request)).holder


class BlockingLockCalls:
    _inner: LockCalls

    lease = subscribing(LockCalls.lease, BlockingLease)
    lock = subscribing(LockCalls.lock, BlockingLock)
    locks = blocking(LockCalls.locks)
    unlock = blocking(LockCalls.unlock)
