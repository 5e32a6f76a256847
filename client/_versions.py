"""What `watch` and `mirror` share: a cursor in a document, and the check that versions rise."""

import abc
import itertools
import operator
from collections.abc import Sequence

from raftcast.client._link import Link
from raftcast.client._subscription import Subscription
from raftcast.core.errors import InternalError
from raftcast.protos.session_pb2 import Request, Response
from raftcast.protos.watch_pb2 import Changes, WatchRequest, WatchResponse

_VERSION_OF = operator.attrgetter("version")


class VersionSubscription(Subscription):
    def __init__(self, link: Link, template: WatchRequest, timeout: float) -> None:
        super().__init__(link, timeout)
        self._template = template
        # Everything up to this version has been received. None: there is no cursor yet.
        self._cursor: int | None = None
        self._cursor_epoch = ""

    @abc.abstractmethod
    def _on_watch_notice(self, kind: str | None, notice: WatchResponse, size: int) -> None: ...

    def _request(self) -> Request:
        request = Request(watch=self._template)
        if self._cursor is not None:
            request.watch.snapshot = False
            request.watch.after_version = self._cursor
            # Version 0 needs an epoch to be a cursor.
            request.watch.epoch = self._cursor_epoch or self._link.welcome.epoch
        return request

    def _on_notice(self, response: Response) -> None:
        notice = response.watch
        if (kind := notice.WhichOneof("kind")) == "snapshot_required":
            self._on_ended_by_node()
        self._on_watch_notice(kind, notice, notice.ByteSize())

    def _advance(self, changes: Changes) -> Sequence[int]:
        """Check the order of the changes. Return their versions, less any repeats at the start."""
        cursor, versions = self._cursor or 0, list(map(_VERSION_OF, changes.changes))
        fresh: Sequence[int] = range(cursor + 1, cursor + 1 + len(versions))
        if versions != list(fresh):
            fresh = list(itertools.dropwhile(cursor.__ge__, versions))
            for before, version in itertools.pairwise([cursor, *fresh]):
                if version <= before or (version > before + 1 and not self._template.prefix):
                    raise InternalError(f"version {version} arrived after {before}")
        self._move_cursor(fresh[-1] if fresh else cursor, changes.version)
        self._failures = 0
        return fresh

    def _move_cursor(self, received: int, announced: int) -> None:
        """The node's version may be ahead of those received only if a prefix filters them."""
        if announced > received and not self._template.prefix:
            raise InternalError(f"versions {received + 1} to {announced} did not arrive")
        self._cursor = max(received, announced)
