"""The operations that write documents. Those that read them, and schemas, have files beside it."""

import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any

from raftcast.access.grants import READ, WRITE
from raftcast.cluster.proposals import Outcome
from raftcast.core import limits
from raftcast.core.errors import (
    LimitExceeded,
    ValidationError,
)
from raftcast.core.formats import FIRST_FORMAT
from raftcast.core.names import (
    check_document,
    check_idempotency_key,
    check_key,
    check_number,
    check_text,
    not_found,
)
from raftcast.core.rpcs import RPCS
from raftcast.core.steps import Steps, finish
from raftcast.core.values import (
    check_change,
)
from raftcast.core.wire import map_entry, message_field
from raftcast.protos.checks_pb2 import Question
from raftcast.protos.log_pb2 import Command
from raftcast.protos.watch_pb2 import (
    Change,
    DeleteRequest,
    DocumentWrite,
    PromoteRequest,
    PublishManyRequest,
    PublishManyResponse,
    PublishRequest,
    PublishResponse,
    RedactRequest,
    RedactResponse,
    RollbackRequest,
)
from raftcast.state.checks import refusal_in
from raftcast.state.groups import Prepared
from raftcast.state.idempotency import fingerprint
from raftcast.state.operation import Caller, Context, LongWrite, Task
from raftcast.watch.cells import FILE_KEY
from raftcast.watch.documents import Documents
from raftcast.watch.edits import Edit, Questioning, plan_promotion, plan_writes
from raftcast.watch.redaction import Redaction
from raftcast.watch.requests import check_content, check_writes, fingerprint_parts
from raftcast.watch.tables import Document, document_name
from raftcast.watch.versions import (
    VersionRequest,
    difference_to,
    draft_removal,
    draft_version,
    require_content,
    require_current,
    require_existing,
)

# Beyond these a write is postponed. Every node must agree on that, so they are part of format 2.
LARGE_KEYS = 2000
_LARGE_HISTORY_BYTES = 16 * limits.KIB
_LANE = RPCS["Publish"].scope_prefix
# A group holds each key twice, and must still fit in an entry.
_GROUPED_KEYS = 16
_GROUPED_KEY_BYTES = 256


@functools.lru_cache(1)
def _signature(author: str, time_ms: int, comment: str) -> bytes:
    return Change(author=author, time_ms=time_ms, comment=comment).SerializeToString()


@functools.lru_cache(1)
def _epoch_field(epoch: str) -> bytes:
    return message_field(PublishResponse.EPOCH_FIELD_NUMBER, epoch.encode())


class _NewVersions(LongWrite[Documents]):
    """A write whose plan is a list of edits, which all take effect at once."""

    def documents(self, request: Any, /) -> list[Document]:
        """All that it reads or writes."""
        return [self.state.named_in(request)]

    def require_conditions(self, request: Any, /) -> None:
        require_current(self.state.named_in(request), request)

    def check_common(self, request: VersionRequest, caller: Caller) -> None:
        check_document(request.project, request.branch)
        check_number("if_version", request.if_version)
        _check_options(request, caller)

    def lanes(self, request: Any) -> Collection[str]:
        return [_LANE + document.name for document in self.documents(request)]

    def is_large(self, request: Any, /) -> bool:
        """For a write that looks through the keys that its document has, or has had."""
        document = self.state.named_in(request)
        return document.key_count > LARGE_KEYS or document.history_bytes > _LARGE_HISTORY_BYTES

    def needs_verdict(self, request: Any) -> bool:
        return bool(self.state.schemas.applying_to(document_name(request.project, request.branch)))

    def may_be_overtaken(self, request: Any) -> bool:
        """Or a slow check would hold up every document that its client goes on to write."""
        return self.needs_verdict(request)

    def questioning(self) -> Questioning:
        return Questioning(self.state.tables, self.state.schemas)

    def leases_in(self, request: Any, /) -> Collection[int]:
        return (request.fence,) if request.fence else ()

    def require_leases(self, request: Any, author: str, /) -> None:
        if request.fence:
            self.state.leases.require_fence(request.fence, author)

    def reserve_if_large(self, request: Any, context: Context) -> bool:
        self.require_leases(request, context.command.author)
        self.require_conditions(request)
        is_large = self.is_large(request) or self.needs_verdict(request)
        if is_large := is_large and context.format > FIRST_FORMAT:
            for document in self.documents(request):
                self.state.tables.reserve(document)
            for lease_id in self.leases_in(request):
                self.state.leases.pin(lease_id, 1)
        return is_large

    def release(self, request: Any) -> None:
        for document in self.documents(request):
            self.state.tables.release(document)
        for lease_id in self.leases_in(request):
            self.state.leases.pin(lease_id, -1)

    def prepare_large(self, request: Any, context: Context) -> Steps[list[Edit]]:
        edits: list[Edit] = yield from self.plan_in_steps(request, context)
        for place, edit in enumerate(edits):
            if edit.draft:
                edits[place] = edit._replace(draft=(yield from self.state.write_ahead(edit.draft)))
        return edits

    def commit_all(self, edits: list[Edit]) -> list[PublishResponse]:
        drafts = [edit.draft for edit in edits if edit.draft]
        for draft in drafts:
            self.state.add_version(draft, is_joined_to_next=draft is not drafts[-1])
        return [
            PublishResponse(
                version=(edit.draft or edit.document).version,
                unchanged=not edit.draft,
                notice=edit.notice,
            )
            for edit in edits
        ]

    def commit(self, edits: list[Edit]) -> bytes:
        return self.commit_all(edits)[0].SerializeToString()

    def local_fields(self, _request: Any, caller: Caller) -> bytes:
        return _epoch_field(caller.host.epoch)


def _check_options(request: VersionRequest | PublishManyRequest, caller: Caller) -> None:
    check_text("the comment", request.comment, limits.MAX_COMMENT_BYTES)
    check_idempotency_key(request.idempotency_key)
    if request.fence:
        check_number("the fence", request.fence)
    caller.require_epoch(request.epoch)


def _require_accepted(context: Context) -> None:
    if refusal := refusal_in(context.command.verdict, 0):
        raise refusal


class Publish(_NewVersions):
    def check(self, request: PublishRequest, caller: Caller) -> Command:
        return finish(self.check_in_steps(request, caller))

    def check_in_steps(self, request: PublishRequest, caller: Caller) -> Steps[Command]:
        self.check_common(request, caller)
        digest, _ = yield from check_content(request, request.comment)
        if request.lease:
            check_number("the lease", request.lease)
            if not request.set:
                raise ValidationError("a lease is for keys that are set, and not for a file")
            if len(request.set) > limits.MAX_LEASE_KEYS:
                raise LimitExceeded(f"a lease is limited to {limits.MAX_LEASE_KEYS:,} keys")
            digest = fingerprint([digest, str(request.lease)])
        return self.command(request, digest)

    def prepare(self, request: PublishRequest, caller: Caller) -> Prepared | None:
        if (
            request.delete
            or request.drop_file
            or request.lease
            or request.fence
            or request.HasField("file")
            or request.HasField("if_version")
            or len(values := request.set) > _GROUPED_KEYS
        ):
            return None
        changed = {key: values[key] for key in values}
        if len("".join(changed).encode()) > _GROUPED_KEY_BYTES:
            return None
        if self.state.schemas.patterns and not self.may_join_group(request):
            return None
        self.check_common(request, caller)
        check_change(changed, ())
        digest = fingerprint(fingerprint_parts(comment := request.comment, changed, ()))
        entries, sizes = [], []
        for key, text in changed.items():
            entries.append(
                map_entry(Change.CHANGED_FIELD_NUMBER, key.encode(), value := text.encode())
            )
            sizes.append((key, len(value)))
        entries.append(_signature(caller.principal.identity, caller.host.clock.unix_ms(), comment))
        return document_name(request.project, request.branch), digest, b"".join(entries), sizes

    def may_join_group(self, request: PublishRequest) -> bool:
        """A group is checked as one, and waits as one. Apply sees to a schema that is newer."""
        return not self.needs_verdict(request)

    def apply_group(self, writes: Sequence[Prepared], _context: Context) -> Sequence[Outcome]:
        return self.state.add_prepared(writes)

    def group_needs_verdict(self, writes: Sequence[Prepared]) -> bool:
        schemas = self.state.schemas
        return bool(schemas.patterns) and any(schemas.applying_to(each[0]) for each in writes)

    def group_question(self, writes: Sequence[Prepared | None]) -> Steps[Question]:
        def as_write(name: str, body: bytes) -> DocumentWrite:
            project, _, branch = name.partition("/")
            return DocumentWrite(
                project=project, branch=branch, set=Change.FromString(body).changed
            )

        return self.questioning().add_writes(each and as_write(each[0], each[2]) for each in writes)

    def is_large(self, request: PublishRequest) -> bool:
        return len(request.set) + len(request.delete) > LARGE_KEYS

    def needs_verdict(self, request: PublishRequest) -> bool:
        return request.HasField("file") or super().needs_verdict(request)

    def question(self, request: PublishRequest) -> Steps[Question]:
        return self.questioning().add_writes([request])

    def plan_in_steps(self, request: PublishRequest, context: Context) -> Steps[list[Edit]]:
        (edit,) = yield from plan_writes(self.state.tables, [request], context, request.comment)
        return [edit._replace(lease=request.lease) if request.lease else edit]

    def leases_in(self, request: PublishRequest) -> Collection[int]:
        return sorted({request.fence, request.lease} - {0})

    def require_leases(self, request: PublishRequest, author: str) -> None:
        super().require_leases(request, author)
        if request.lease:
            self.state.leases.require_live(request.lease, author)
            document = self.state.named_in(request)
            self.state.leased.require_room(document.id, request.lease, request.set)

    def commit(self, edits: list[Edit]) -> bytes:
        answer, (edit,) = super().commit(edits), edits
        if edit.lease and edit.draft:
            keys = [key for key, value in edit.draft.values if value is not None]
            self.state.leased.attach(self.state.tables.find(edit.draft.name).id, edit.lease, keys)
        return answer


class PublishMany(_NewVersions):
    def check(self, request: PublishManyRequest, caller: Caller) -> Command:
        return finish(self.check_in_steps(request, caller))

    def check_in_steps(self, request: PublishManyRequest, caller: Caller) -> Steps[Command]:
        _check_options(request, caller)
        digest = yield from check_writes(request.writes, request.comment)
        for write in request.writes:
            caller.principal.require(f"{WRITE}:{document_name(write.project, write.branch)}")
        return self.command(request, digest)

    def documents(self, request: PublishManyRequest) -> list[Document]:
        return [self.state.named_in(write) for write in request.writes]

    def require_conditions(self, request: PublishManyRequest) -> None:
        for write in request.writes:
            require_current(self.state.named_in(write), write)

    def is_large(self, request: PublishManyRequest) -> bool:
        return sum(len(write.set) + len(write.delete) for write in request.writes) > LARGE_KEYS

    def needs_verdict(self, request: PublishManyRequest) -> bool:
        has_schema = super().needs_verdict
        return any(write.HasField("file") or has_schema(write) for write in request.writes)

    def question(self, request: PublishManyRequest) -> Steps[Question]:
        return self.questioning().add_writes(request.writes)

    def plan_in_steps(self, request: PublishManyRequest, context: Context) -> Steps[list[Edit]]:
        return plan_writes(self.state.tables, request.writes, context, request.comment)

    def commit(self, edits: list[Edit]) -> bytes:
        return PublishManyResponse(results=self.commit_all(edits)).SerializeToString()


class Promote(_NewVersions):
    def check(self, request: PromoteRequest, caller: Caller) -> Command:
        self.check_common(request, caller)
        check_document(request.from_project, request.from_branch)
        source = document_name(request.from_project, request.from_branch)
        if source == document_name(request.project, request.branch):
            raise ValidationError(f"{source} cannot be promoted to itself: that is a rollback")
        if request.HasField("version"):
            check_number("the version to promote", request.version, least=1)
        if len(prefixes := request.except_prefixes) > limits.MAX_EXCEPT_PREFIXES:
            raise LimitExceeded(
                f"a promotion is limited to {limits.MAX_EXCEPT_PREFIXES} exceptions"
            )
        for prefix in prefixes:
            if not check_text("an exception", prefix, limits.MAX_KEY_BYTES):
                raise ValidationError("an empty exception would leave out every key")
        caller.principal.require(f"{READ}:{source}")
        parts = "promote", request.comment, source, f"{request.version} {request.drop_file}"
        return self.command(request, fingerprint([*parts, *prefixes]))

    def documents(self, request: PromoteRequest) -> list[Document]:
        source = self.state.tables.find(document_name(request.from_project, request.from_branch))
        return [source, self.state.named_in(request)]

    def require_conditions(self, request: PromoteRequest) -> None:
        source, version, target = self._sides(request)
        require_current(target, request)
        if version in (0, source.version) or not source.version:
            require_existing(source)
        require_content(self.state.tables, source, version, "promote")

    def is_large(self, _request: PromoteRequest) -> bool:
        return True

    def question(self, request: PromoteRequest) -> Steps[Question]:
        yield from (questioning := self.questioning()).add_promotion(request, *self._sides(request))
        return questioning.question

    def plan_in_steps(self, request: PromoteRequest, context: Context) -> Steps[list[Edit]]:
        _require_accepted(context)
        edit = yield from plan_promotion(self.state.tables, request, *self._sides(request), context)
        return [edit._replace(source=document_name(request.from_project, request.from_branch))]

    def commit(self, edits: list[Edit]) -> bytes:
        answer, position = super().commit(edits), self.state.tables.order.last_position
        self.state.promotions.note_promotion(edits[0].source, edits[0].document.name, position)
        return answer

    def _sides(self, request: PromoteRequest) -> tuple[Document, int, Document]:
        source, target = self.documents(request)
        return source, request.version or source.version, target


class Rollback(_NewVersions):
    def check(self, request: RollbackRequest, caller: Caller) -> Command:
        self.check_common(request, caller)
        # A field left out reads as 0, which must not empty a document.
        check_number("the version to roll back to", request.version, least=1)
        digest = fingerprint(["rollback", request.comment, str(request.version)])
        return self.command(request, digest)

    def require_conditions(self, request: RollbackRequest) -> None:
        require_current(document := self.state.named_in(request), request)
        require_content(self.state.tables, document, request.version, "roll back to")

    def question(self, request: RollbackRequest) -> Steps[Question]:
        name, questioning = self.state.named_in(request).name, self.questioning()
        yield from questioning.add_version(name, request.version)
        return questioning.question

    def plan_in_steps(self, request: RollbackRequest, context: Context) -> Steps[list[Edit]]:
        _require_accepted(context)
        tables, document = self.state.tables, self.state.named_in(request)
        values = yield from difference_to(tables, document, request.version)
        comment = request.comment or f"rollback to version {request.version}"
        draft = yield from draft_version(tables, document, values, context, comment)
        return [Edit(document, draft)]


class Delete(_NewVersions):
    def check(self, request: DeleteRequest, caller: Caller) -> Command:
        self.check_common(request, caller)
        return self.command(request, fingerprint(["delete", request.comment]))

    def needs_verdict(self, _request: DeleteRequest) -> bool:
        return False

    def plan_in_steps(self, request: DeleteRequest, context: Context) -> Steps[list[Edit]]:
        require_existing(document := self.state.named_in(request))
        draft = yield from draft_removal(self.state.tables, document, context, request.comment)
        return [Edit(document, draft)]


class Redact(LongWrite[Documents], Task[Documents]):
    """Its commit leaves no row with the secret. It answers when no node's file has it either."""

    def check(self, request: RedactRequest, _caller: Caller) -> Command:
        check_document(request.project, request.branch)
        check_idempotency_key(request.idempotency_key)
        if bool(request.key) == request.files:
            raise ValidationError("name one key to redact, or else the files")
        if request.key:
            check_key(request.key)
        return self.command(request, fingerprint(["redact", request.key]))

    def reserve_if_large(self, request: RedactRequest, _context: Context) -> bool:
        if not (document := self.state.named_in(request)).version:
            raise not_found(document.name, 0)
        self.state.tables.reserve(document)
        return True

    def release(self, request: RedactRequest) -> None:
        self.state.tables.release(self.state.named_in(request))

    def plan_in_steps(self, request: RedactRequest, _context: Context) -> Steps[Redaction]:
        key = FILE_KEY if request.files else request.key
        return self.state.prepare_redaction(self.state.named_in(request).name, key)

    def commit(self, redaction: Redaction) -> bytes:
        self.state.finish_redaction(redaction)
        return RedactResponse(versions=len(redaction.versions)).SerializeToString()

    def start(
        self, request: RedactRequest, caller: Caller, answer: bytes, done: Callable[[Outcome], None]
    ) -> None:
        key = FILE_KEY if request.files else request.key
        copies = self.state.possible_copies(self.state.named_in(request), key)

        def finish(pending: list[str]) -> None:
            done(answer + RedactResponse(copies=copies, pending_nodes=pending).SerializeToString())

        caller.host.after_erasure(finish)
