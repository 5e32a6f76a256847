"""Publish and rollback, as apply runs them. Every refusal comes before the first write."""

from collections.abc import Callable, Mapping

from raftcast.core import limits
from raftcast.core.errors import Conflict, LimitExceeded, NotFound, VersionPruned
from raftcast.core.values import check_change_size
from raftcast.protos.log_pb2 import Command
from raftcast.protos.watch_pb2 import Change, PublishRequest, RollbackRequest
from raftcast.watch.retention import Retention
from raftcast.watch.tables import Document, Tables, document_name

_SHORT_READ_VERSIONS = 10_000
_SHORT_READ_BYTES = 2 * limits.MIB


def require_version(document: Document, version: int) -> None:
    if version > document.version:
        raise NotFound(f"{document.name} has no version {version}: it is at {document.version}")
    if not document.retains(version):
        raise VersionPruned(
            f"version {version} of {document.name} has been pruned: "
            f"the oldest is {document.oldest_version}"
        )


class Writes:
    """`published` gets each new version: the document's name, the number and the encoded Change."""

    def __init__(
        self, tables: Tables, retention: Retention, published: Callable[[str, int, bytes], None]
    ) -> None:
        self._tables, self._retention, self._published = tables, retention, published

    def publish(self, command: Command) -> int:
        request = command.publish
        document = self._document_if_current(request)
        values: dict[str, bytes | None] = dict.fromkeys(request.delete)
        values |= {key: request.set[key].encode() for key in request.set}
        return self._add_version(document, values, command, request.comment)

    def rollback(self, command: Command) -> int:
        request = command.rollback
        document = self._document_if_current(request)
        require_version(document, request.version)
        values: dict[str, bytes | None] = {}
        size = 0
        for key in self._keys_that_may_differ(document, request.version):
            value = self._tables.value(document, key, request.version)
            if value != self._tables.value(document, key, document.version):
                values[key] = value
                size += len(key.encode()) + len(value or b"")
                check_change_size(size)
        comment = request.comment or f"rollback to version {request.version}"
        return self._add_version(document, values, command, comment)

    def _keys_that_may_differ(self, document: Document, version: int) -> list[str]:
        """Those changed since, if that is a short read. Otherwise all that it ever had."""
        later = self._tables.changes(
            document, version + 1, _SHORT_READ_VERSIONS, _SHORT_READ_BYTES, newest_first=False
        )
        if len(later) == document.version - version:
            changes = [Change.FromString(change) for _, change in later]
            keys = sorted({key for change in changes for key in (*change.changed, *change.deleted)})
        else:
            keys = self._tables.keys(document, limits.MAX_ROLLBACK_KEYS + 1)
        if len(keys) > limits.MAX_ROLLBACK_KEYS:
            raise LimitExceeded(
                f"a rollback is limited to comparing {limits.MAX_ROLLBACK_KEYS:,} keys, deleted "
                "ones included: get that version, and publish what differs"
            )
        return keys

    def _document_if_current(self, request: PublishRequest | RollbackRequest) -> Document:
        document = self._tables.find(document_name(request.project, request.branch))
        if request.HasField("if_version") and request.if_version != document.version:
            raise Conflict(
                f"{document.name} is at version {document.version}, not {request.if_version}"
            )
        return document

    def _add_version(
        self, document: Document, values: Mapping[str, bytes | None], command: Command, comment: str
    ) -> int:
        change = Change(
            version=document.version + 1,
            author=command.author,
            time_ms=command.time_ms,
            comment=comment,
        )
        cells: dict[str, bytes | None] = {}
        key_count, content_bytes = document.key_count, document.content_bytes
        for key in sorted(values):
            value, key_bytes = values[key], len(key.encode())
            old_size = self._tables.value_size(document, key)
            if old_size is not None:
                key_count -= 1
                content_bytes -= key_bytes + old_size
            if value is not None:
                key_count += 1
                content_bytes += key_bytes + len(value)
                change.changed[key] = value.decode()
                cells[key] = value
            elif old_size is not None:
                change.deleted.append(key)
                cells[key] = None
        if key_count > limits.MAX_DOCUMENT_KEYS:
            raise LimitExceeded(f"a document is limited to {limits.MAX_DOCUMENT_KEYS:,} keys")
        if content_bytes > limits.MAX_DOCUMENT_BYTES:
            raise LimitExceeded(f"a document is limited to {limits.MAX_DOCUMENT_BYTES:,} bytes")

        encoded = change.SerializeToString(deterministic=True)
        document.key_count, document.content_bytes = key_count, content_bytes
        self._tables.add_version(document, encoded, cells)
        self._retention.after_publish(document, len(cells), len(encoded))
        self._tables.save(document)
        self._published(document.name, document.version, encoded)
        return document.version
