"""Works out a document's next version, in steps. All of it may refuse, and changes no state."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from raftcast.core import limits
from raftcast.core.errors import Conflict, LimitExceeded, NotFound, ValidationError, VersionPruned
from raftcast.core.names import not_found
from raftcast.core.steps import STEP_ITEMS, Steps, pieces
from raftcast.core.values import check_change_size
from raftcast.protos.watch_pb2 import (
    Change,
    DeleteRequest,
    DocumentWrite,
    PromoteRequest,
    PublishRequest,
    RollbackRequest,
)
from raftcast.state.operation import Context
from raftcast.watch.cells import FILE_KEY
from raftcast.watch.tables import Document, Tables

_SHORT_READ_VERSIONS = 10_000
_SHORT_READ_BYTES = 2 * limits.MIB


class Draft(NamedTuple):
    name: str
    version: int
    change: bytes  # Encoded as it is sent.
    values: list[tuple[str, bytes | None]]  # None deletes a key.
    key_count: int
    content_bytes: int
    has_file: bool = False
    removed_ms: int | None = None  # For a delete, the log time.
    is_written: bool = False  # Its cells are in their table already.


VersionRequest = PublishRequest | RollbackRequest | DeleteRequest | PromoteRequest


def require_version(tables: Tables, document: Document, version: int) -> None:
    if version > document.version:
        raise NotFound(f"{document.name} has no version {version}: it is at {document.version}")
    if not document.retains(version):
        raise VersionPruned(
            f"version {version} of {document.name} has been pruned: "
            f"the oldest is {document.oldest_version}"
        )
    if tables.is_redacted(document, version):
        raise VersionPruned(f"version {version} of {document.name} has been redacted")


def require_content(tables: Tables, document: Document, version: int, action: str) -> None:
    require_version(tables, document, version)
    if tables.is_removal(document, version):
        raise ValidationError(f"version {version} deleted {document.name}: {action} another")


def pages_of(tables: Tables, name: str, version: int) -> Iterator[dict[str, bytes]]:
    """A version's keys and values. Other writes may be applied between two pages."""
    start: str | None = ""
    while start is not None:
        require_version(tables, document := tables.find(name), version)
        data, start, _ = tables.content(document, version).page("", start, limits.PAGE_BYTES)
        yield data


def require_current(document: Document, request: VersionRequest | DocumentWrite) -> None:
    """A deleted document is at its last version, and also at 0."""
    wanted = request.if_version
    if (
        request.HasField("if_version")
        and wanted != document.version
        and (wanted or document.exists)
    ):
        raise Conflict(f"{document.name} is at version {document.version}, not {wanted}")


def require_existing(document: Document) -> None:
    if not document.exists:
        raise not_found(document.name, document.version)


def require_listed_keys(document: Document, change: Change) -> None:
    """For a client that ignores `removed`, and so needs every deleted key listed."""
    if change.keys_omitted:
        raise VersionPruned(
            f"version {change.version} deleted {document.name}, and its keys are too many to list: "
            "a client that knows of deletes sends accept_removed"
        )


def draft_version(
    tables: Tables,
    document: Document,
    values: Mapping[str, bytes | None],
    context: Context,
    comment: str,
) -> Steps[Draft]:
    change = _next_change(document, context, comment)
    changed: list[tuple[str, bytes | None]] = []
    key_count, content_bytes = document.key_count, document.content_bytes
    has_file = bool(values.get(FILE_KEY, document.has_file))
    if file := values.get(FILE_KEY):
        change.file.MergeFromString(file)
    change.file_dropped = bool(document.has_file) and not has_file
    if file or change.file_dropped:
        changed.append((FILE_KEY, file))
    for count, key in enumerate(sorted(values.keys() - {FILE_KEY}), 1):
        if not count % STEP_ITEMS:
            yield
        value, key_bytes = values[key], len(key.encode())
        old_size = tables.value_size(document, key)
        if old_size is not None:
            key_count -= 1
            content_bytes -= key_bytes + old_size
        if value is not None:
            key_count += 1
            content_bytes += key_bytes + len(value)
            change.changed[key] = value.decode()
            changed.append((key, value))
        elif old_size is not None:
            change.deleted.append(key)
            changed.append((key, None))
    check_size(key_count, content_bytes)
    encoded = change.SerializeToString(deterministic=True)
    return Draft(
        document.name, change.version, encoded, changed, key_count, content_bytes, has_file
    )


def check_size(key_count: int, content_bytes: int) -> None:
    if key_count > limits.MAX_DOCUMENT_KEYS:
        raise LimitExceeded(f"a document is limited to {limits.MAX_DOCUMENT_KEYS:,} keys")
    if content_bytes > limits.MAX_DOCUMENT_BYTES:
        raise LimitExceeded(f"a document is limited to {limits.MAX_DOCUMENT_BYTES:,} bytes")


def draft_removal(
    tables: Tables, document: Document, context: Context, comment: str
) -> Steps[Draft]:
    change = _next_change(document, context, comment)
    keys = yield from _live_keys(tables, document)
    change.removed, change.keys_omitted = True, keys is None
    change.deleted.extend(keys or ())
    encoded = change.SerializeToString(deterministic=True)
    return Draft(document.name, change.version, encoded, [], 0, 0, False, context.log_time_ms)


def difference_to(
    tables: Tables, document: Document, version: int
) -> Steps[dict[str, bytes | None]]:
    """What to set and delete to get that version's content back."""
    keys = yield from _keys_that_may_differ(tables, document, version)
    values: dict[str, bytes | None] = {}
    size, then, now = (
        0,
        tables.content(document, version),
        tables.content(document, document.version),
    )
    for count, key in enumerate(keys, 1):
        if not count % (STEP_ITEMS // 2):
            yield
        if (value := then.value(key)) != now.value(key):
            values[key] = value
            size += len(key.encode()) + len(value or b"")
            check_change_size(size)
    if (file := then.value(FILE_KEY)) != now.value(FILE_KEY):
        values[FILE_KEY] = file
    return values


def _first_keys(tables: Tables, document: Document, cell_set: int) -> Steps[dict[str, bool]]:
    """Of those that any retained version has, one more than a command may look through."""
    tables.flush()
    keys, most = dict[str, bool](), limits.MAX_ROLLBACK_KEYS + 1
    for piece in tables.cells.keys(cell_set, document.version, document.oldest_version):
        keys.update([each for each in piece if each[0] != FILE_KEY][: most - len(keys)])
        if len(keys) == most:
            break
        yield
    return keys


def _live_keys(tables: Tables, document: Document) -> Steps[list[str] | None]:
    """None if they are too long for one version, or lie among too many deleted ones."""
    found = yield from _first_keys(tables, document, document.cell_set)
    keys = [key for key, is_live in found.items() if is_live]
    size = len("".join(keys).encode())
    return keys if len(keys) == document.key_count and size <= limits.MAX_CHANGE_BYTES else None


def _next_change(document: Document, context: Context, comment: str) -> Change:
    command = context.command
    return Change(
        version=document.version + 1,
        author=command.author,
        time_ms=command.time_ms,
        comment=comment,
    )


def _keys_that_may_differ(tables: Tables, document: Document, version: int) -> Steps[list[str]]:
    """Those changed since, if that is a short read. Otherwise all that it ever had."""
    later = tables.changes(
        document, version + 1, _SHORT_READ_VERSIONS, _SHORT_READ_BYTES, newest_first=False
    )
    is_whole, keys = len(later) == document.version - version, set[str]()
    for count, (_, encoded) in enumerate(later if is_whole else (), 1):
        change = Change.FromString(encoded)
        is_whole &= not (change.keys_omitted or change.redacted)
        for listed in (change.changed, change.deleted):
            for piece in pieces(listed, 10 * STEP_ITEMS):
                keys.update(piece)
                if len(piece) > STEP_ITEMS:
                    yield
        if not count % (STEP_ITEMS // 10):
            yield
    if not is_whole:
        keys.clear()
        for each in sorted({tables.content(document, version).cell_set, document.cell_set}):
            keys.update((yield from _first_keys(tables, document, each)))
    if len(keys) > limits.MAX_ROLLBACK_KEYS:
        raise LimitExceeded(
            f"a rollback is limited to comparing {limits.MAX_ROLLBACK_KEYS:,} keys, deleted "
            "ones included: get that version, and publish what differs"
        )
    return sorted(keys)
