"""Checks what a publish asks for, by the request alone, and makes its fingerprint."""

from collections.abc import Iterator, Mapping, Sequence

from raftcast.core import limits
from raftcast.core.errors import LimitExceeded, ValidationError, naming
from raftcast.core.names import check_document, check_number, check_text, quoted
from raftcast.core.steps import Steps, pieces
from raftcast.core.values import (
    check_change_size,
    parse_value,
    require_some_change,
    size_of_deletes,
    size_of_values,
    value_of,
)
from raftcast.files.formats import RAW, Format
from raftcast.protos.watch_pb2 import DocumentWrite
from raftcast.state.idempotency import fingerprint, fingerprint_in_steps
from raftcast.watch.edits import AnyWrite
from raftcast.watch.tables import document_name
from raftcast.watch.versions import check_size

_FORMATS = [*Format, RAW]


def fingerprint_parts(
    comment: str, changed: Mapping[str, str], deleted: Sequence[str], kind: str = "publish"
) -> Iterator[str]:
    """This also checks the values."""
    yield from (kind, comment, str(len(deleted)), *deleted)
    for key in sorted(changed):
        parse_value(value_of(key), changed[key])
        yield key
        yield changed[key]


def check_content(write: AnyWrite, comment: str) -> Steps[tuple[bytes, int]]:
    """Return its fingerprint and its size."""
    if write.HasField("file"):
        if write.set or write.delete or write.drop_file:
            raise ValidationError(
                "a file is the whole content, so no key can be set or deleted too"
            )
        if not write.file.HasField("text"):
            raise ValidationError("a file needs its text, even if that is empty")
        if (format_ := write.file.format) not in _FORMATS:
            raise ValidationError(
                f"a file's format is one of {', '.join(_FORMATS)}, not {quoted(format_)}"
            )
        size = check_text("the file", text := write.file.text, limits.MAX_EXACT_FILE_BYTES)
        return fingerprint(["file", comment, format_, text]), size
    check_size(len(texts := write.set), 0)
    changed, deleted, size = dict[str, str](), set[str](), 0
    for keys in pieces(texts):
        changed |= (piece := {key: texts[key] for key in keys})
        check_change_size(size := size + size_of_values(piece))
        yield
    for keys in pieces(write.delete):
        deleted.update(keys)
        check_change_size(size := size + size_of_deletes(keys, changed))
        yield
    require_some_change(size)
    kind = "publish, dropping the file" if write.drop_file else "publish"
    parts = fingerprint_parts(comment, changed, sorted(deleted), kind)
    return (yield from fingerprint_in_steps(parts)), size


def check_writes(writes: Sequence[DocumentWrite], comment: str) -> Steps[bytes]:
    """Return their fingerprint."""
    if not writes:
        raise ValidationError("give at least one write")
    if len(writes) > limits.MAX_WRITES_TOGETHER:
        raise LimitExceeded(f"at most {limits.MAX_WRITES_TOGETHER} documents can change together")
    digests, total = dict[str, bytes](), 0
    for write in writes:
        check_document(write.project, write.branch)
        if (name := document_name(write.project, write.branch)) in digests:
            raise ValidationError(f"{name} is given twice")
        with naming(name):
            check_number("if_version", write.if_version)
            digests[name], size = yield from check_content(write, comment)
        if (total := total + size) > limits.MAX_CHANGE_BYTES:
            raise LimitExceeded(
                f"the keys, values and files of documents that change together are limited to "
                f"{limits.MAX_CHANGE_BYTES:,} bytes"
            )
    return fingerprint(part for pair in digests.items() for part in pair)
