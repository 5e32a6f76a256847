"""What `watch` and `mirror` share: a cursor in a document, and the check that versions rise."""

import abc
import itertools

from raftcast.client._link import Link
from raftcast.client._runs import ReceivedRun
from raftcast.client._subscription import Subscription
from raftcast.core.errors import InternalError
from raftcast.protos.session_pb2 import Request
from raftcast.protos.views_pb2 import WatchResponseView
from raftcast.protos.watch_pb2 import WatchRequest


class VersionSubscription(Subscription):
    def __init__(self, link: Link, template: WatchRequest, timeout: float) -> None:
        super().__init__(link, timeout)
        self._template = template
        # Everything up to this version has been received. None: there is no cursor yet.
        self._cursor: int | None = None
        self._cursor_epoch = ""

    @abc.abstractmethod
    def _on_run(self, run: ReceivedRun) -> None: ...

    @abc.abstractmethod
    def _on_other_notice(self, kind: str | None, notice: WatchResponseView) -> None: ...

    def _request(self) -> Request:
        request = Request(watch=self._template)
        if self._cursor is not None:
            request.watch.snapshot = False
            request.watch.after_version = self._cursor
            # Version 0 needs an epoch to be a cursor.
            request.watch.epoch = self._cursor_epoch or self._link.welcome.epoch
        return request

    def _on_notice(self, encoded: bytes) -> None:
        notice = self._link.runs.decode(encoded)
        if isinstance(notice, ReceivedRun):
            self._on_run(self._advance(notice))
            return
        if (kind := notice.WhichOneof("kind")) == "snapshot_required":
            self._on_ended_by_node()
        elif kind == "keepalive":
            self._move_cursor(self._cursor or 0, notice.keepalive.version)
        self._on_other_notice(kind, notice)
        self._consumed(len(encoded))  # After snapshot_required this resumes, if history allows.

    def _advance(self, run: ReceivedRun) -> ReceivedRun:
        """Check the order of its versions, and return it less any repeats at the start."""
        if run.follows == (cursor := self._cursor or 0):
            self._cursor, self._failures = run.reached, 0
            return run
        fresh = list(itertools.dropwhile(cursor.__ge__, run.versions))
        for before, version in itertools.pairwise([cursor, *fresh]):
            if version <= before or (version > before + 1 and not self._template.prefix):
                raise InternalError(f"version {version} arrived after {before}")
        self._move_cursor(fresh[-1] if fresh else cursor, run.reached)
        self._failures = 0
        return run if len(fresh) == len(run.versions) else run.reduced_to(fresh)

    def _move_cursor(self, received: int, announced: int) -> None:
        """The node's version may be ahead of those received only if a prefix filters them."""
        if announced > received and not self._template.prefix:
            raise InternalError(f"versions {received + 1} to {announced} did not arrive")
        self._cursor = max(received, announced)
