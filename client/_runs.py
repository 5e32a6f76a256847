"""A run of versions as it arrived. Only their numbers are decoded until more is read."""

import copy
from collections.abc import Sequence

from raftcast.protos.views_pb2 import ChangesView, WatchResponseView
from raftcast.protos.watch_pb2 import Change, WatchResponse


class ReceivedRun:
    """`reached` is the version that the node had got to, which a prefix may have left out."""

    __slots__ = ("_changes", "encoded", "follows", "reached", "versions")

    def __init__(self, encoded: bytes, view: ChangesView) -> None:
        self.encoded, self.reached = encoded, (reached := view.version)
        listed = view.changes.version[:]
        unbroken = range(reached - len(listed) + 1, reached + 1)
        is_unbroken = listed == [*unbroken]
        # Those that are new, which are its last. The garbage collector need not walk a range.
        self.versions: Sequence[int] = unbroken if is_unbroken else listed
        # If no version is missing up to `reached`, the one before the first.
        self.follows = reached - len(listed) if is_unbroken else None
        self._changes: Sequence[Change] | None = None

    def reduced_to(self, last_versions: Sequence[int]) -> "ReceivedRun":
        run = copy.copy(self)  # Other subscriptions may share it.
        run.versions = last_versions
        return run

    def __getitem__(self, position: int) -> Change:
        """Counted from the end, so negative."""
        if self._changes is None:
            self._changes = WatchResponse.FromString(self.encoded).changes.changes
        return self._changes[position]


class RunDecoder:
    """One connection's subscriptions that are in step get the same bytes, and share the result."""

    def __init__(self) -> None:
        self._last: ReceivedRun | None = None

    def decode(self, notice: bytes) -> ReceivedRun | WatchResponseView:
        if self._last and notice == self._last.encoded:
            return self._last
        view = WatchResponseView.FromString(notice)
        if not view.HasField("changes"):
            return view
        self._last = ReceivedRun(notice, view.changes)
        return self._last

    def forget(self) -> None:
        self._last = None
