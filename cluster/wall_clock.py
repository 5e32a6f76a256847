"""Wall time for the expiry of tokens, which no one wrong clock decides."""

from collections import deque
from collections.abc import Callable

from raftcast.cluster.membership import Membership
from raftcast.cluster.peers.links import Links
from raftcast.core.clock import Clock

# A clock that has jumped ahead is believed only once it has stayed there this long.
_SETTLE_SECONDS = 30.0
_TOLERANCE_MS = 5000  # Covers a heartbeat's age, and the usual skew.


class WallClock:
    def __init__(
        self, clock: Clock, links: Links, membership: Membership, source: Callable[[], str | None]
    ) -> None:
        self._source = source
        self._clock, self._links, self._membership = clock, links, membership
        # When each was read, and the wall clock's lead over the monotonic one. The leads rise.
        self._offsets: deque[tuple[float, float]] = deque()

    def own_ms(self) -> int:
        now, unix_ms, offsets = self._clock.now(), self._clock.unix_ms(), self._offsets
        offset = unix_ms - 1000 * now
        if not offsets or offset < offsets[-1][1] or now - offsets[-1][0] > 1:
            while offsets and offsets[-1][1] >= offset:
                offsets.pop()
            offsets.append((now, offset))
        while offsets[0][0] < now - _SETTLE_SECONDS:
            offsets.popleft()
        jump = offset - offsets[0][1]
        return unix_ms - round(jump) if jump > _TOLERANCE_MS else unix_ms

    def has_passed(self, unix_ms: int) -> bool | None:
        """By this node's clock and a majority's. None if too few nodes are connected to tell."""
        if self.own_ms() < unix_ms:
            return False
        agreed = self.agreed_ms()
        return None if agreed is None else agreed + _TOLERANCE_MS >= unix_ms

    def now_ms(self) -> int:
        """This node's, unless a majority are well ahead of it."""
        own, agreed = self.own_ms(), self.agreed_ms()
        return agreed if agreed and agreed > own + _TOLERANCE_MS else own

    def agreed_ms(self) -> int | None:
        """The latest time that a majority have reached. A node of format 1 tells none."""
        membership, own = self._membership, self.own_ms()
        if membership.is_relay:
            source = self._links.heartbeat_of(self._source())
            return (source.agreed_unix_ms or None) if source else None
        times = [each.unix_ms or own for each in membership.voter_heartbeats().values()]
        times += [own] * membership.is_voter
        majority = membership.known.majority
        return sorted(times)[-majority] if len(times) >= majority else None
