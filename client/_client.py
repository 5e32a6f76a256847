"""The asyncio client."""

import itertools
import secrets
import urllib.parse
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

from raftcast.client._calls import Calls
from raftcast.client._direct import best_status, stale_get
from raftcast.client._endpoints import Endpoints
from raftcast.client._link import Link
from raftcast.client._mirror import Mirror
from raftcast.client._models import Change, NodeStatus, Snapshot, decode_values
from raftcast.client._watch import Watch
from raftcast.core import limits
from raftcast.core.errors import RaftcastError, Unavailable, ValidationError
from raftcast.core.names import check_document, check_number, check_text
from raftcast.core.values import check_change, encode_value, value_of
from raftcast.protos.cluster_pb2 import SettingsRequest
from raftcast.protos.session_pb2 import Request, Response
from raftcast.protos.watch_pb2 import (
    GetRequest,
    HistoryRequest,
    PublishRequest,
    RollbackRequest,
    WatchRequest,
)

DEFAULT_TIMEOUT_SECONDS = 30.0


class AsyncClient:
    """A connection to a cluster that moves to another node when its own fails.

    `endpoints` are gRPC addresses, tried in order. With `discover`, the addresses that the nodes
    advertise are tried after them. `timeout` bounds each call, retries included. `on_error` hears
    of trouble in the background, which is otherwise logged.
    """

    def __init__(
        self,
        endpoints: str | Iterable[str],
        *,
        token: str | None = None,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
        discover: bool = True,
        on_error: Callable[[RaftcastError], None] | None = None,
    ) -> None:
        self._timeout = _checked_timeout(timeout)
        check_text("the token", token or "", limits.MAX_KEY_BYTES)
        metadata = (("authorization", f"Bearer {urllib.parse.quote(token)}"),) if token else ()
        self._link = Link(Endpoints(endpoints, discover), metadata, on_error)
        self._calls = Calls(self._link)
        # Rising keys are cheaper for the nodes to index than random ones.
        prefix = secrets.token_urlsafe(12)
        self._keys = (f"{prefix}-{number:08x}" for number in itertools.count())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._link.close()

    async def publish(
        self,
        project: str,
        branch: str,
        values: Mapping[str, Any] | None = None,
        *,
        delete: Iterable[str] = (),
        comment: str = "",
        if_version: int | None = None,
        epoch: str | None = None,
        idempotency_key: str | None = None,
        timeout: float | None = None,
    ) -> int:
        """Set and delete keys atomically, and return the new version."""
        if not isinstance(values, Mapping | None):
            raise ValidationError(f"values must be a mapping, not {type(values).__name__}")
        if isinstance(delete, str):
            raise ValidationError("delete must be a list of keys, not one string")
        texts = {
            key: encode_value(value_of(str(key)), value) for key, value in (values or {}).items()
        }
        deleted = list(delete)
        check_change(texts, deleted)
        fields = self._write_fields(project, branch, comment, if_version, epoch, idempotency_key)
        request = Request(publish=PublishRequest(set=texts, delete=deleted, **fields))
        key = request.publish.idempotency_key
        return (await self._write(request, (project, branch), key, timeout)).publish.version

    async def rollback(
        self,
        project: str,
        branch: str,
        version: int,
        *,
        comment: str = "",
        if_version: int | None = None,
        epoch: str | None = None,
        idempotency_key: str | None = None,
        timeout: float | None = None,
    ) -> int:
        """Make a new version with the content of an old one, and return the new version."""
        check_number("the version to roll back to", version, least=1)
        fields = self._write_fields(project, branch, comment, if_version, epoch, idempotency_key)
        request = Request(rollback=RollbackRequest(version=version, **fields))
        key = request.rollback.idempotency_key
        return (await self._write(request, (project, branch), key, timeout)).publish.version

    async def get(
        self,
        project: str,
        branch: str,
        *,
        version: int | None = None,
        stale: bool = False,
        timeout: float | None = None,
    ) -> Snapshot:
        """Read the newest version, or a retained one. `stale` needs no quorum, and may be old."""
        check_document(project, branch)
        check_number("version", 0 if version is None else version)
        request = GetRequest(project=project, branch=branch, version=version, stale=stale)
        seconds = self._seconds(timeout)
        data: dict[str, Any] = {}
        while True:
            if stale:
                page = await stale_get(self._link, request, seconds)
            else:
                page = (await self._calls.call(Request(get=request), seconds)).get
            data |= decode_values(page.data)
            if not page.next_page_token:
                return Snapshot(page.version, page.epoch, data)
            request.page_token = page.next_page_token

    async def history(
        self,
        project: str,
        branch: str,
        *,
        limit: int = limits.DEFAULT_HISTORY_VERSIONS,
        before_version: int | None = None,
        timeout: float | None = None,
    ) -> list[Change]:
        """List up to `limit` retained versions, newest first."""
        check_document(project, branch)
        check_number("limit", limit, least=1)
        check_number("before_version", 1 if before_version is None else before_version, least=1)
        request = HistoryRequest(project=project, branch=branch, before_version=before_version)
        changes: list[Change] = []
        while len(changes) < limit:
            request.limit = min(limit - len(changes), limits.MAX_HISTORY_VERSIONS)
            response = await self._calls.call(Request(history=request), self._seconds(timeout))
            changes += map(Change, response.history.changes)
            if not response.history.more:
                break
            request.before_version = changes[-1].version
        return changes

    def watch(
        self,
        project: str,
        branch: str,
        *,
        after_version: int | None = None,
        epoch: str | None = None,
        prefix: str = "",
        timeout: float | None = None,
    ) -> Watch:
        """Every version after `after_version`, or from now on. `timeout` bounds only entering."""
        check_number("after_version", 0 if after_version is None else after_version)
        check_text("the epoch", epoch or "", limits.MAX_KEY_BYTES)
        if epoch and after_version is None:
            raise ValidationError("an epoch needs the after_version that belongs to it")
        request = _watch_request(project, branch, prefix, snapshot=False)
        return Watch(self._link, request, after_version, epoch or "", self._seconds(timeout))

    def mirror(
        self,
        project: str,
        branch: str,
        *,
        prefix: str = "",
        missing_ok: bool = False,
        timeout: float | None = None,
    ) -> Mirror:
        """A mapping that stays current. Entering it waits for the content."""
        request = _watch_request(project, branch, prefix, snapshot=True)
        return Mirror(self._link, request, missing_ok, self._seconds(timeout))

    async def settings(
        self,
        changes: Mapping[str, int] | None = None,
        *,
        idempotency_key: str | None = None,
        timeout: float | None = None,
    ) -> dict[str, int]:
        """Change any of the cluster's settings, and return them all."""
        for name, value in (changes or {}).items():
            check_text("a setting's name", name, limits.MAX_KEY_BYTES)
            check_number(name, value)
        if changes:
            key = self._idempotency_key(idempotency_key)
            request = Request(settings=SettingsRequest(set=changes, idempotency_key=key))
            response = await self._write(request, "settings", key, timeout)
        else:
            request = Request(settings=SettingsRequest())
            response = await self._calls.call(request, self._seconds(timeout))
        return dict(sorted(response.settings.settings.items()))

    async def nodes(self, *, timeout: float | None = None) -> list[NodeStatus]:
        """Describe every voter. It needs one reachable node, but no quorum."""
        return [
            NodeStatus(
                node.id,
                node.role,
                node.grpc_address,
                node.ready,
                node.term,
                node.commit_index,
                node.applied_index,
                node.lag,
            )
            for node in (await best_status(self._link, self._seconds(timeout))).nodes
        ]

    def _seconds(self, timeout: float | None) -> float:
        return self._timeout if timeout is None else _checked_timeout(timeout)

    def _idempotency_key(self, given: str | None) -> str:
        key = given or next(self._keys)
        check_text("the idempotency key", key, limits.MAX_KEY_BYTES)
        return key

    def _write_fields(
        self,
        project: str,
        branch: str,
        comment: str,
        if_version: int | None,
        epoch: str | None,
        idempotency_key: str | None,
    ) -> dict[str, Any]:
        check_document(project, branch)
        check_text("the comment", comment, limits.MAX_COMMENT_BYTES)
        check_text("the epoch", epoch or "", limits.MAX_KEY_BYTES)
        check_number("if_version", 0 if if_version is None else if_version)
        return {
            "project": project,
            "branch": branch,
            "comment": comment,
            "if_version": if_version,
            "epoch": epoch,
            "idempotency_key": self._idempotency_key(idempotency_key),
        }

    async def _write(
        self, request: Request, order: str | tuple[str, str], key: str, timeout: float | None
    ) -> Response:
        try:
            return await self._calls.call(request, self._seconds(timeout), order)
        except Unavailable as error:
            error.idempotency_key = key
            raise


def _checked_timeout(seconds: float) -> float:
    # A retry any later might find its idempotency key expired, and take effect twice.
    if not isinstance(seconds, int | float) or not 0 < seconds <= limits.MAX_RETRY_SECONDS:
        raise ValidationError(f"timeout must be above 0 and at most {limits.MAX_RETRY_SECONDS} s")
    return seconds


def _watch_request(project: str, branch: str, prefix: str, *, snapshot: bool) -> WatchRequest:
    check_document(project, branch)
    check_text("the prefix", prefix, limits.MAX_KEY_BYTES)
    return WatchRequest(project=project, branch=branch, prefix=prefix, snapshot=snapshot)
