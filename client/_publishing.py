"""The client's calls that make versions."""

import logging
from collections.abc import Awaitable, Iterable, Mapping
from typing import Any

from raftcast.client._background import blocking
from raftcast.client._base import BaseClient, given_key, list_of_texts, optional_text
from raftcast.client._blocking_leases import BlockingHolding, BlockingLock
from raftcast.client._leases import Holding, Lock
from raftcast.client._models import Publish
from raftcast.core import limits
from raftcast.core.errors import Conflict, ValidationError, naming
from raftcast.core.names import check_document, check_number, check_text, split_document
from raftcast.core.values import check_change, encode_value, value_of
from raftcast.protos.watch_pb2 import (
    CheckRequest,
    CheckResponse,
    DeleteRequest,
    DocumentWrite,
    PromoteRequest,
    PublishManyRequest,
    PublishManyResponse,
    PublishRequest,
    PublishResponse,
    RollbackRequest,
)

log = logging.getLogger("raftcast.client")

Fence = Lock | BlockingLock | int
_Write = PublishRequest | RollbackRequest | DeleteRequest | PromoteRequest


class PublishingCalls(BaseClient):
    async def publish(
        self,
        project: str,
        branch: str,
        values: Mapping[str, Any] | None = None,
        *,
        delete: Iterable[str] = (),
        drop_file: bool = False,
        lease: Holding | BlockingHolding[Any] | int | None = None,
        comment: str = "",
        if_version: int | None = None,
        epoch: str | None = None,
        fence: Fence | None = None,
        idempotency_key: str | None = None,
        timeout: float | None = None,
    ) -> int:
        """Set and delete keys atomically, and return the new version.

        Args:
            project: The first part of the document's name: "shop" in shop/prod.
            branch: The second part: "prod" in shop/prod.
            values: The keys to set, with their JSON values. Other keys are left as they are.
            delete: The keys to delete.
            drop_file: Allow this on a document that has a file, which the new version then lacks.
            lease: These keys are deleted when this lease or lock ends, unless written again first.
            comment: Stored with the new version.
            if_version: Write only if the document is at this version. 0: only if new or deleted.
            epoch: Write only if the cluster has this epoch, the one `if_version` was read with.
            fence: Write only while this identity holds that lock. It may be the lock's `fence`.
            idempotency_key: Makes a repeat within 10 minutes harmless. By default, a new key.
            timeout: Seconds to try for, retries included. By default, the client's.

        Raises:
            Conflict: A condition does not hold, or the key was used for other content.
            ValidationError: The result fails a schema, or the document has a file.

        Example:
            version = await client.publish("shop", "prod", {"db.pool": 20, "debug": True})
            await client.publish("shop", "prod", delete=["debug"], if_version=version)
        """
        _fill_keys(request := PublishRequest(), values, delete)
        if drop_file:
            request.drop_file = True
        if lease is not None:
            request.lease = _lease_id("lease", lease, request)
        _fill_write(request, project, branch, comment, if_version, epoch, fence, idempotency_key)
        return (await self._add_version(request, timeout)).version

    async def publish_file(
        self,
        project: str,
        branch: str,
        text: str,
        *,
        format: str,  # noqa: A002
        comment: str = "",
        if_version: int | None = None,
        epoch: str | None = None,
        fence: Fence | None = None,
        idempotency_key: str | None = None,
        timeout: float | None = None,
    ) -> int:
        """Make a file the document's whole content, and return the version that has it.

        The text is kept exactly, and the node derives the keys from it. The same text again makes
        no version. A valid file whose keys would be ambiguous is kept without any, which is logged.

        Args:
            project: The first part of the document's name: "shop" in shop/prod.
            branch: The second part: "prod" in shop/prod.
            text: The file, of up to 1 MiB. Decode its bytes, as text mode would change line ends.
            format: "yaml", "json", "toml", "env" or "properties". "raw" is any text, with no keys.
            comment: Stored with the new version.
            if_version: Write only if the document is at this version. 0: only if new or deleted.
            epoch: Write only if the cluster has this epoch, the one `if_version` was read with.
            fence: Write only while this identity holds that lock. It may be the lock's `fence`.
            idempotency_key: Makes a repeat within 10 minutes harmless. By default, a new key.
            timeout: Seconds to try for, retries included. By default, the client's.

        Raises:
            Conflict: A condition does not hold, or the key was used for other content.
            ValidationError: The file is malformed, or fails a schema.

        Example:
            text = Path("app.yaml").read_bytes().decode()
            await client.publish_file("shop", "prod", text, format="yaml")
        """
        _fill_file(request := PublishRequest(), text, format)
        _fill_write(request, project, branch, comment, if_version, epoch, fence, idempotency_key)
        return _version_in(await self._add_version(request, timeout))

    async def publish_many(
        self,
        writes: Iterable[Publish],
        *,
        comment: str = "",
        epoch: str | None = None,
        fence: Fence | None = None,
        idempotency_key: str | None = None,
        timeout: float | None = None,
    ) -> list[int]:
        """Publish to several documents, all or none, and return their versions in that order.

        Args:
            writes: Up to 100, each to another document. Together they may change 1 MiB.
            comment: Stored with each new version.
            epoch: Write only if the cluster has this epoch, the one the versions were read with.
            fence: Write only while this identity holds that lock. It may be the lock's `fence`.
            idempotency_key: Makes a repeat within 10 minutes harmless. By default, a new key.
            timeout: Seconds to try for, retries included. By default, the client's.

        Raises:
            Conflict: A condition does not hold, or the key was used for other content.
            ValidationError: A file is malformed, or a result fails a schema.

        Example:
            await client.publish_many([
                Publish("shop", "prod", {"db.host": "10.0.0.6"}, if_version=4),
                Publish("billing", "prod", {"db.host": "10.0.0.6"}),
            ])
        """
        request = PublishManyRequest(
            writes=_encode_writes(writes),
            comment=optional_text("the comment", comment, limits.MAX_COMMENT_BYTES),
            epoch=optional_text("epoch", epoch),
            idempotency_key=given_key(idempotency_key),
        )
        if fence is not None:
            request.fence = _lease_id("fence", fence, request)
        deadline, orders = self._deadline(timeout), dict.fromkeys(map(_order_of, request.writes))
        first, *others = orders or [None]
        response = await self._calls.call(
            request, PublishManyResponse, deadline, first, request, others
        )
        return [_version_in(each) for each in response.results]

    async def check(self, writes: Iterable[Publish], *, timeout: float | None = None) -> None:
        """Raise what `publish_many` would for a condition, a file or a schema. It writes nothing.

        Args:
            writes: As for `publish_many`. The token need only be allowed to read the documents.
            timeout: Seconds to try for, retries included. By default, the client's.

        Raises:
            Conflict: An `if_version` does not match.
            ValidationError: A file is malformed, or a result fails a schema.

        Example:
            await client.check([Publish("shop", "prod", {"db.pool": 20})])
        """
        request = CheckRequest(writes=_encode_writes(writes))
        await self._calls.call(request, CheckResponse, self._deadline(timeout))

    async def promote(
        self,
        source: str,
        target: str,
        *,
        version: int | None = None,
        except_prefixes: Iterable[str] = (),
        drop_file: bool = False,
        comment: str = "",
        if_version: int | None = None,
        epoch: str | None = None,
        fence: Fence | None = None,
        idempotency_key: str | None = None,
        timeout: float | None = None,
    ) -> int:
        """Give a document the content of another, and return the version that has it.

        Keys that the source lacks are deleted. If nothing differs, no version is made.

        Args:
            source: The document to copy, as PROJECT/BRANCH. Its file, if it has one, goes along.
            target: The document to write, as PROJECT/BRANCH.
            version: The source's version. By default, its newest.
            except_prefixes: The target's keys that start with any of these stay as they are.
            drop_file: Promote the keys alone, as is needed if an exception contradicts a file.
            comment: Stored with the new version. By default it names the source and its version.
            if_version: Write only if the target is at this version. 0: only if new or deleted.
            epoch: Write only if the cluster has this epoch, the one `if_version` was read with.
            fence: Write only while this identity holds that lock. It may be the lock's `fence`.
            idempotency_key: Makes a repeat within 10 minutes harmless. By default, a new key.
            timeout: Seconds to try for, retries included. By default, the client's.

        Raises:
            Conflict: A condition does not hold, or the key was used for other content.
            NotFound: The source, or that version of it, does not exist.
            ValidationError: The result fails a schema of the target's.

        Example:
            await client.promote("shop/staging", "shop/prod", except_prefixes=["db."])
        """
        check_number("the version to promote", 1 if version is None else version, least=1)
        prefixes = list_of_texts("except_prefixes", except_prefixes)
        request = PromoteRequest(
            version=version, except_prefixes=prefixes, drop_file=bool(drop_file)
        )
        request.from_project, request.from_branch = split_document(source)
        _fill_write(
            request, *split_document(target), comment, if_version, epoch, fence, idempotency_key
        )
        order, deadline = _order_of(request), self._deadline(timeout)
        others = {("document", request.from_project, request.from_branch)} - {order}
        response = await self._calls.call(
            request, PublishResponse, deadline, order, request, others
        )
        return response.version

    async def rollback(
        self,
        project: str,
        branch: str,
        version: int,
        *,
        comment: str = "",
        if_version: int | None = None,
        epoch: str | None = None,
        fence: Fence | None = None,
        idempotency_key: str | None = None,
        timeout: float | None = None,
    ) -> int:
        """Make a new version with the content of an old one, and return the new version.

        Args:
            project: The first part of the document's name: "shop" in shop/prod.
            branch: The second part: "prod" in shop/prod.
            version: The version whose content to restore. It must not be a delete.
            comment: Stored with the new version. By default, "rollback to version N".
            if_version: Write only if the document is at this version.
            epoch: Write only if the cluster has this epoch, the one `if_version` was read with.
            fence: Write only while this identity holds that lock. It may be the lock's `fence`.
            idempotency_key: Makes a repeat within 10 minutes harmless. By default, a new key.
            timeout: Seconds to try for, retries included. By default, the client's.

        Raises:
            Conflict: A condition does not hold, or the key was used for other content.
            NotFound: `version` does not exist yet.
            VersionPruned: `version` is no longer retained.

        Example:
            await client.rollback("shop", "prod", 1, comment="undo the new database")
        """
        check_number("the version to roll back to", version, least=1)
        request = RollbackRequest(version=version)
        _fill_write(request, project, branch, comment, if_version, epoch, fence, idempotency_key)
        return (await self._add_version(request, timeout)).version

    async def delete(
        self,
        project: str,
        branch: str,
        *,
        comment: str = "",
        if_version: int | None = None,
        epoch: str | None = None,
        fence: Fence | None = None,
        idempotency_key: str | None = None,
        timeout: float | None = None,
    ) -> int:
        """Delete a document, and return the version that records the delete.

        A rollback to an earlier version undoes it, for 7 days by default.

        Args:
            project: The first part of the document's name: "shop" in shop/prod.
            branch: The second part: "prod" in shop/prod.
            comment: Stored with the new version.
            if_version: Write only if the document is at this version.
            epoch: Write only if the cluster has this epoch, the one `if_version` was read with.
            fence: Write only while this identity holds that lock. It may be the lock's `fence`.
            idempotency_key: Makes a repeat within 10 minutes harmless. By default, a new key.
            timeout: Seconds to try for, retries included. By default, the client's.

        Raises:
            Conflict: A condition does not hold, or the key was used for other content.
            NotFound: The document was never published, or is already deleted.

        Example:
            version = await client.delete("shop", "prod")
            await client.rollback("shop", "prod", version - 1)  # Undo it.
        """
        request = DeleteRequest()
        _fill_write(request, project, branch, comment, if_version, epoch, fence, idempotency_key)
        return (await self._add_version(request, timeout)).version

    def _add_version(self, request: _Write, timeout: float | None) -> Awaitable[PublishResponse]:
        order, deadline = _order_of(request), self._deadline(timeout)
        return self._calls.call(request, PublishResponse, deadline, order, request)


class BlockingPublishingCalls:
    _inner: PublishingCalls

    publish = blocking(PublishingCalls.publish)
    publish_file = blocking(PublishingCalls.publish_file)
    publish_many = blocking(PublishingCalls.publish_many)
    check = blocking(PublishingCalls.check)
    promote = blocking(PublishingCalls.promote)
    rollback = blocking(PublishingCalls.rollback)
    delete = blocking(PublishingCalls.delete)


def _order_of(write: _Write | DocumentWrite) -> tuple[str, str, str]:
    return "document", write.project, write.branch


def _fill_keys(
    request: PublishRequest | DocumentWrite, values: Mapping[str, Any] | None, delete: Iterable[str]
) -> None:
    if type(values) is not dict and not isinstance(values, Mapping | None):
        raise ValidationError(f"values must be a mapping, not {type(values).__name__}")
    texts = {key: encode_value(value_of(str(key)), value) for key, value in (values or {}).items()}
    check_change(texts, deleted := list_of_texts("delete", delete))
    if deleted:
        request.delete.extend(deleted)
    for key, text in texts.items():
        request.set[key] = text


def _fill_file(request: PublishRequest | DocumentWrite, text: str, format_: str | None) -> None:
    check_text("the file", text, limits.MAX_EXACT_FILE_BYTES)
    request.file.text, request.file.format = text, optional_text("the format", format_)


def _encode_writes(writes: Iterable[Publish]) -> list[DocumentWrite]:
    if not isinstance(writes, Iterable):
        raise ValidationError(f"writes must be a list of Publish, not {type(writes).__name__}")
    encoded = []
    for each in writes:
        if not isinstance(each, Publish):
            raise ValidationError(f"each write must be a Publish, not {type(each).__name__}")
        check_document(each.project, each.branch)
        encoded.append(write := DocumentWrite(project=each.project, branch=each.branch))
        with naming(f"{each.project}/{each.branch}"):
            check_number("if_version", 0 if each.if_version is None else each.if_version)
            if each.file is not None:
                _fill_file(write, each.file, each.format)
            if each.file is None or each.values or each.delete:
                _fill_keys(write, each.values, each.delete)
        write.drop_file = bool(each.drop_file)
        if each.if_version is not None:
            write.if_version = each.if_version
    return encoded


def _version_in(response: PublishResponse) -> int:
    if response.notice:
        log.warning("%s", response.notice)
    return response.version


def _lease_id(what: str, given: object, request: _Write | PublishManyRequest) -> int:
    """This also gives the request the lease's epoch, since another epoch reuses its number."""
    given = given._inner if isinstance(given, BlockingHolding) else given
    if isinstance(given, int):
        check_number(what, given, least=1)
        return given
    if not isinstance(given, Holding):
        raise ValidationError(
            f"{what} must be a lease, a lock or its number, not {type(given).__name__}"
        )
    if given.is_lost:
        raise Conflict(f"{given._held.what} has been lost or released")
    request.epoch = request.epoch or given._held.epoch
    return given.id


def _fill_write(
    request: _Write,
    project: str,
    branch: str,
    comment: str,
    if_version: int | None,
    epoch: str | None,
    fence: Fence | None,
    idempotency_key: str | None,
) -> None:
    check_document(project, branch)
    request.project, request.branch = project, branch
    if comment != "":
        check_text("the comment", comment, limits.MAX_COMMENT_BYTES)
        request.comment = comment
    if if_version is not None:
        check_number("if_version", if_version)
        request.if_version = if_version
    if epoch is not None:
        request.epoch = optional_text("epoch", epoch)
    if fence is not None:
        request.fence = _lease_id("fence", fence, request)
    if idempotency_key is not None:
        request.idempotency_key = given_key(idempotency_key)
