"""The idempotency keys that the SDK makes up for its writes."""

import itertools
import secrets

from raftcast.core.serials import MAX_SERIAL, new_client_id, serial_key


class Serials:
    """The keys of one client id, and which of them are unanswered."""

    def __init__(self, client_id: str) -> None:
        self._id, self.last = client_id, 0
        self._unanswered: set[int] = set()
        self.confirmed_below = 1

    def take(self) -> str:
        self.last += 1
        self._unanswered.add(self.last)
        return serial_key(self._id, self.last)

    def on_answered(self, serial: int) -> None:
        self._unanswered.remove(serial)
        while self.confirmed_below <= self.last and self.confirmed_below not in self._unanswered:
            self.confirmed_below += 1


class Keys:
    def __init__(self) -> None:
        self._serials: Serials | None = None
        # Rising keys are cheaper for the nodes to index than random ones.
        self._prefix, self._numbers = secrets.token_urlsafe(12), itertools.count()

    def plain(self) -> str:
        """For a cluster that is at format 1, and for a write that was never sent."""
        return f"{self._prefix}-{next(self._numbers):08x}"

    def serials(self) -> Serials:
        if self._serials is None or self._serials.last == MAX_SERIAL:
            self._serials = Serials(new_client_id())
        return self._serials

    def on_abandoned(self, serials: Serials) -> None:
        """The user may retry with that key, so it is never confirmed. Later writes get a new id."""
        if serials is self._serials:
            self._serials = None
