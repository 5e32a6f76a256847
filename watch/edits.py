"""What a publish or a promotion does to a document: its question, and then its draft."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from raftcast.core import limits
from raftcast.core.errors import LimitExceeded, ValidationError
from raftcast.core.names import quoted
from raftcast.core.steps import STEP_ITEMS, Steps, pieces
from raftcast.core.values import check_change_size
from raftcast.files.formats import RAW
from raftcast.protos.checks_pb2 import DocumentCheck, Finding, Question
from raftcast.protos.watch_pb2 import DocumentWrite, File, PromoteRequest, PublishRequest
from raftcast.state.checks import refusal_in
from raftcast.state.operation import Context
from raftcast.watch.cells import FILE_KEY
from raftcast.watch.schemas import Schemas
from raftcast.watch.tables import Document, Tables, document_name
from raftcast.watch.versions import Draft, draft_version, pages_of

_NOTICE_BYTES = 3 * limits.MIB  # They reach a watcher in one message, and gRPC stops at 4 MB.
AnyWrite = PublishRequest | DocumentWrite
_Values = dict[str, bytes | None]


class Edit(NamedTuple):
    document: Document
    draft: Draft | None  # None: it would change nothing.
    notice: str = ""
    source: str = ""  # Of a promotion.
    lease: int = 0  # Of the keys that it sets.


def file_conflict(document: Document) -> ValidationError:
    return ValidationError(
        f"{document.name} is kept as a file, which its keys would no longer match: "
        "publish the file again, or drop it (--drop-file; dropFile over HTTP)"
    )


def _file_at(tables: Tables, document: Document, version: int) -> bytes | None:
    return tables.content(document, version).value(FILE_KEY)


def _is_raw(file: bytes | None) -> bool:
    return file is not None and File.FromString(file).raw


class Questioning:
    """Builds a question for the worker. A check that has no schema and no file is left empty."""

    def __init__(self, tables: Tables, schemas: Schemas) -> None:
        self._tables, self._schemas = tables, schemas
        self.question, self.size = Question(), 0
        self._loaded: set[str] = set()

    def _add(self, name: str, patterns: Sequence[str] | None = None) -> DocumentCheck:
        patterns = self._schemas.applying_to(name) if patterns is None else patterns
        for pattern in (each for each in patterns if each not in self.question.schemas):
            self.question.schemas[pattern] = text = self._schemas.text(pattern)
            self._grow(len(text))
        return self.question.checks.add(name=name, patterns=patterns)

    def _add_write(self, write: AnyWrite) -> Steps[None]:
        check = self._add(name := document_name(write.project, write.branch))
        if write.HasField("file"):
            check.file.CopyFrom(write.file)
        elif check.patterns:
            check.set.MergeFrom(write.set)
            check.delete.extend(write.delete)
            if name not in self._loaded:
                self._loaded.add(name)
                yield from self._load(check, name, self._tables.find(name).version)

    def add_version(
        self, name: str, version: int, patterns: Sequence[str] | None = None
    ) -> Steps[None]:
        check = self._add(name, patterns)
        check.raw = _is_raw(_file_at(self._tables, self._tables.find(name), version))
        yield from self._load(check, name, version)

    def add_promotion(
        self, request: PromoteRequest, source: Document, version: int, target: Document
    ) -> Steps[None]:
        check, kept = self._add(target.name), tuple(request.except_prefixes)
        check.raw = _is_raw(_file_at(self._tables, source, version))
        yield from self._load(check, source.name, version, lambda key: not key.startswith(kept))
        if kept:
            yield from self._load(check, target.name, target.version, lambda k: k.startswith(kept))

    def add_writes(self, writes: Iterable[AnyWrite | None]) -> Steps[Question]:
        for write in writes:
            if write is None:
                self.question.checks.add()
            else:
                yield from self._add_write(write)
        return self.question

    def _load(
        self, check: DocumentCheck, name: str, version: int, takes: Callable[[str], bool] = bool
    ) -> Steps[None]:
        check.content.SetInParent()
        for page in pages_of(self._tables, name, version):
            for key in filter(takes, page):
                check.content.values[key] = page[key].decode()
                self._grow(len(key) + len(page[key]))
            yield

    def _grow(self, size: int) -> None:
        self.size += size
        if self.size > limits.MAX_CHECKED_BYTES:
            raise LimitExceeded(
                f"what is checked against schemas at once is limited to "
                f"{limits.MAX_CHECKED_BYTES:,} bytes, the schemas included"
            )


def plan_writes(
    tables: Tables, writes: Sequence[AnyWrite], context: Context, comment: str
) -> Steps[list[Edit]]:
    """The command has the verdict on them, if they needed one."""
    verdict, edits, size = context.command.verdict, [], 0
    for place, write in enumerate(writes):
        if refusal := refusal_in(verdict, place):
            raise refusal
        finding = verdict.findings.get(place) or Finding()
        edits.append(edit := (yield from _plan_write(tables, write, finding, context, comment)))
        size += len(edit.draft.change) if edit.draft else 0
        if size > _NOTICE_BYTES and len(writes) > 1:
            raise LimitExceeded(
                f"versions that are made together are limited to {_NOTICE_BYTES:,} bytes in all"
            )
    return edits


def _plan_write(
    tables: Tables, write: AnyWrite, finding: Finding, context: Context, comment: str
) -> Steps[Edit]:
    document = tables.find(document_name(write.project, write.branch))
    if write.HasField("file"):
        return (yield from _plan_file(tables, document, write.file, finding, context, comment))
    values: _Values = dict.fromkeys(write.delete)
    if document.has_file:
        if not write.drop_file:
            raise file_conflict(document)
        values[FILE_KEY] = None
    for page in _encoded(write.set):
        values |= page
        yield
    return Edit(document, (yield from draft_version(tables, document, values, context, comment)))


def plan_promotion(
    tables: Tables,
    request: PromoteRequest,
    source: Document,
    version: int,
    target: Document,
    context: Context,
) -> Steps[Edit]:
    pages, kept = pages_of(tables, source.name, version), tuple(request.except_prefixes)
    values, differs_in_kept = yield from _difference(tables, target, pages, kept)
    for glob in (prefix for prefix in kept if prefix.endswith("*")):
        if any(key.startswith(glob.rstrip("*")) for key in values):
            raise ValidationError(f"an exception is a prefix, so leave the * out of {quoted(glob)}")
    file = _file_at(tables, source, version)
    if request.drop_file and _is_raw(file):
        raise ValidationError(f"{source.name} is a file without keys, so nothing else can go")
    if request.drop_file:
        file = None
    elif differs_in_kept and (file or target.has_file):
        raise ValidationError(
            f"{(source if file else target).name} is kept as a file, which the keys would not "
            "match with those exceptions: --drop-file promotes the keys alone"
        )
    comment = request.comment or f"promoted from {source.name} version {version}"
    return (yield from _replace(tables, target, values, file, context, comment))


def _plan_file(
    tables: Tables, document: Document, file: File, finding: Finding, context: Context, comment: str
) -> Steps[Edit]:
    if finding.notice and document.key_count:
        raise ValidationError(
            f"{document.name}: {finding.notice}, and keeping the file without keys would remove "
            f"the {document.key_count:,} that are there: --raw does that"
        )
    values, _ = yield from _difference(tables, document, _encoded(finding.values), ())
    stored = File(
        text=file.text, format=file.format, raw=file.format == RAW or bool(finding.notice)
    )
    edit = yield from _replace(
        tables, document, values, stored.SerializeToString(), context, comment
    )
    notice = finding.notice and f"{document.name} is kept as a file without keys: {finding.notice}"
    return edit._replace(notice=notice)


def _encoded(texts: Mapping[str, str]) -> Iterator[dict[str, bytes]]:
    for piece in pieces(texts, 2 * STEP_ITEMS):
        yield {key: texts[key].encode() for key in piece}


def _difference(
    tables: Tables, document: Document, pages: Iterable[Mapping[str, bytes]], kept: tuple[str, ...]
) -> Steps[tuple[_Values, bool]]:
    """What gives the document that content, and whether a key with a kept prefix differs."""
    digests: dict[str, bytes] = {}  # The values themselves may be 64 MiB.
    for page in pages_of(tables, document.name, document.version):
        digests |= {key: hashlib.sha256(value).digest() for key, value in page.items()}
        yield
    values: _Values = {}
    size, differs_in_kept = 0, False

    def note(key: str, value: bytes | None) -> None:
        nonlocal size, differs_in_kept
        if key.startswith(kept):
            differs_in_kept = True
        else:
            values[key] = value
            check_change_size(size := size + len(key.encode()) + len(value or b""))

    for new_page in pages:
        for key, value in new_page.items():
            if digests.pop(key, None) != hashlib.sha256(value).digest():
                note(key, value)
        yield
    for keys in pieces(digests):
        for key in keys:
            note(key, None)
        yield
    return values, differs_in_kept


def _replace(
    tables: Tables,
    document: Document,
    values: _Values,
    file: bytes | None,
    context: Context,
    comment: str,
) -> Steps[Edit]:
    if file != _file_at(tables, document, document.version):
        values[FILE_KEY] = file
    if not values and document.exists:
        return Edit(document, None)
    return Edit(document, (yield from draft_version(tables, document, values, context, comment)))
