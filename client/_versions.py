"""What `watch` and `mirror` share: a cursor in a document, and the check that versions rise."""

import abc
import operator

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
    def _on_watch_notice(self, notice: WatchResponse, size: int) -> None: ...

    def _request(self) -> Request:
        request = Request(watch=self._template)
        if self._cursor is not None:
            request.watch.snapshot = False
            request.watch.after_version = self._cursor
            # Version 0 needs an epoch to be a cursor.
            request.watch.epoch = self._cursor_epoch or self._link.epoch
        return request

    def _on_notice(self, response: Response) -> None:
        if response.watch.HasField("snapshot_required"):
            self._on_ended_by_node()
        self._on_watch_notice(response.watch, response.watch.ByteSize())

    def _advance(self, changes: Changes) -> int:
        """Check the order of the changes, and return how many at their start are repeats."""
        repeats, cursor = 0, self._cursor or 0
        for position, version in enumerate(map(_VERSION_OF, changes.changes)):
            if version == cursor + 1 or (version > cursor and self._template.prefix):
                cursor = version
            elif version <= cursor and position == repeats:
                repeats += 1
            else:
                raise InternalError(f"version {version} arrived after {cursor}")
        self._move_cursor(cursor, changes.version)
        self._failures = 0
        return repeats

    def _move_cursor(self, received: int, announced: int) -> None:
        """Only a prefix lets a node say that it has sent versions which did not arrive."""
        if announced > received and not self._template.prefix:
            raise InternalError(f"versions {received + 1} to {announced} did not arrive")
        self._cursor = max(received, announced)
