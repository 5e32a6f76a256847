"""The operations on schemas, and those that only check."""

from collections import deque
from collections.abc import Callable, Collection, Sequence

from raftcast.access.grants import READ, glob_matches
from raftcast.cluster.proposals import Outcome
from raftcast.core import limits
from raftcast.core.clock import Clock
from raftcast.core.errors import LimitExceeded, RaftcastError, ValidationError, VersionPruned
from raftcast.core.formats import FORMAT_VERSION
from raftcast.core.names import check_idempotency_key, check_printable, check_text, quoted
from raftcast.core.steps import Steps, finish, in_one_step
from raftcast.core.values import (
    parse_value,
)
from raftcast.protos.checks_pb2 import Question
from raftcast.protos.log_pb2 import Command
from raftcast.protos.watch_pb2 import (
    CheckDocumentsRequest,
    CheckDocumentsResponse,
    CheckRequest,
    DeleteSchemaRequest,
    DocumentWrite,
    ListSchemasRequest,
    ListSchemasResponse,
    SetSchemaRequest,
)
from raftcast.state.checks import Job, refusal_in
from raftcast.state.idempotency import fingerprint
from raftcast.state.operation import Caller, Context, LongWrite, Read, Task, Write
from raftcast.state.paging import NAME_BYTES, check_listing
from raftcast.watch.documents import Documents
from raftcast.watch.edits import (
    Questioning,
    plan_writes,
)
from raftcast.watch.requests import check_writes
from raftcast.watch.tables import document_name
from raftcast.watch.versions import (
    require_current,
)

_LANES = ("schemas",)
# A page of documents to check ends at the first of these.
_PAGE_DOCUMENTS = 1000
_PAGE_SECONDS = 3.0
_QUESTION_DOCUMENTS = 50
_QUESTION_BYTES = 256 * limits.KIB


def _check_pattern(pattern: str) -> None:
    check_printable("the pattern", pattern)
    if len(pattern) > 2 * limits.MAX_NAME_CHARS + 1:
        raise ValidationError(f"the pattern {quoted(pattern)} is longer than any name")
    project, slash, branch = pattern.partition("/")
    if not project or not (branch if slash else "*" in project):
        raise ValidationError(
            f"the pattern {quoted(pattern)} matches no document: they are named PROJECT/BRANCH, "
            "and * stands for any text"
        )
    if pattern.count("*") > limits.MAX_PATTERN_STARS:
        raise LimitExceeded(f"a pattern is limited to {limits.MAX_PATTERN_STARS} stars")


def _find_violations(state: Documents, clock: Clock, pattern: str, start: str) -> Job[bytes]:
    tables, fixed, response = state.tables, pattern.partition("*")[0], CheckDocumentsResponse()
    state.schemas.text(pattern)
    rows = tables.names_from(max(start, fixed), _PAGE_DOCUMENTS + 1)
    names = deque(name for _, name in rows if name.startswith(fixed))
    beyond = names.pop() if len(names) > _PAGE_DOCUMENTS else ""
    deadline, refusals = clock.now() + _PAGE_SECONDS, dict[str, RaftcastError | None]()
    while names and clock.now() < deadline:
        questioning = Questioning(tables, state.schemas)
        checks = questioning.question.checks
        while names and len(checks) < _QUESTION_DOCUMENTS and questioning.size < _QUESTION_BYTES:
            document = tables.find(name := names.popleft())
            if document.exists and glob_matches(pattern, name):
                try:
                    yield from questioning.add_version(name, document.version, [pattern])
                except (LimitExceeded, VersionPruned) as error:
                    refusals[name] = error
                    break
        verdict = yield questioning.question
        refusals = {c.name: refusal_in(verdict, n) for n, c in enumerate(checks)} | refusals
    for name, refusal in sorted(refusals.items()):
        if refusal:
            project, _, branch = name.partition("/")
            reason = str(refusal).removeprefix(f"{name}: ")
            response.violations.add(project=project, branch=branch, reason=reason)
    response.next_page_token = names[0] if names else beyond
    return response.SerializeToString()


class SetSchema(LongWrite[Documents], Task[Documents]):
    def check(self, request: SetSchemaRequest, _caller: Caller) -> Command:
        _check_pattern(request.pattern)
        check_idempotency_key(request.idempotency_key)
        check_text("the schema", request.schema, limits.MAX_VALUE_BYTES)
        parse_value("the schema", request.schema)
        return self.command(request, fingerprint(["set", request.schema]))

    def lanes(self, _request: SetSchemaRequest) -> Collection[str]:
        return _LANES

    def reserve_if_large(self, request: SetSchemaRequest, _context: Context) -> bool:
        if not self.state.schemas.has_room_for(request.pattern):
            raise LimitExceeded(f"a cluster is limited to {limits.MAX_SCHEMAS} schemas")
        return True

    def needs_verdict(self, _request: SetSchemaRequest) -> bool:
        return True

    def question(self, request: SetSchemaRequest) -> Steps[Question]:
        return in_one_step(lambda: Question(new_schema=request.schema))

    def plan_in_steps(self, request: SetSchemaRequest, context: Context) -> Steps[SetSchemaRequest]:
        yield from ()
        if refusal := refusal_in(context.command.verdict, 0):
            raise refusal
        return request

    def commit(self, request: SetSchemaRequest) -> None:
        self.state.schemas.set(request.pattern, request.schema)

    def start(
        self, request: SetSchemaRequest, caller: Caller, _: bytes, done: Callable[[Outcome], None]
    ) -> None:
        """A write that started before it is not held to this schema, so it must be listed."""

        def check() -> None:
            job = _find_violations(self.state, caller.host.clock, request.pattern, "")
            self.state.checks.run(caller.principal.identity, job, done)

        caller.host.after_started_writes(check)


class CheckDocuments(Task[Documents]):
    def check(self, request: CheckDocumentsRequest, _caller: Caller) -> None:
        _check_pattern(request.pattern)
        check_text("the page token", request.page_token, NAME_BYTES)

    def start(
        self,
        request: CheckDocumentsRequest,
        caller: Caller,
        _: bytes,
        done: Callable[[Outcome], None],
    ) -> None:
        job = _find_violations(self.state, caller.host.clock, request.pattern, request.page_token)
        self.state.checks.run(caller.principal.identity, job, done)


class DeleteSchema(Write[Documents]):
    def check(self, request: DeleteSchemaRequest, _caller: Caller) -> Command:
        _check_pattern(request.pattern)
        check_idempotency_key(request.idempotency_key)
        return self.command(request, fingerprint(["delete"]))

    def lanes(self, _request: DeleteSchemaRequest) -> Collection[str]:
        return _LANES

    def plan(self, request: DeleteSchemaRequest, _context: Context) -> str:
        self.state.schemas.text(request.pattern)
        return request.pattern

    def commit(self, pattern: str) -> None:
        self.state.schemas.delete(pattern)


class ListSchemas(Read[Documents]):
    def check(self, request: ListSchemasRequest, _caller: Caller) -> None:
        check_listing(request)

    def read(self, request: ListSchemasRequest, _caller: Caller) -> ListSchemasResponse:
        schemas, response, size = self.state.schemas, ListSchemasResponse(), 0
        start = max(request.page_token, f"{request.after}\0")
        for pattern in (p for p in schemas.patterns if p >= start and p.startswith(request.prefix)):
            is_full = len(response.schemas) == (request.limit or limits.DEFAULT_LISTED)
            if is_full or size >= limits.PAGE_BYTES:
                response.next_page_token = pattern
                break
            size += len(response.schemas.add(pattern=pattern, schema=schemas.text(pattern)).schema)
        return response


class Check(Task[Documents]):
    """It plans the writes on this node, and commits nothing."""

    def check(self, request: CheckRequest, caller: Caller) -> None:
        finish(self.check_in_steps(request, caller))

    def check_in_steps(self, request: CheckRequest, caller: Caller) -> Steps[None]:
        yield from check_writes(request.writes, "")
        for write in request.writes:
            caller.principal.require(f"{READ}:{document_name(write.project, write.branch)}")

    def start(
        self, request: CheckRequest, caller: Caller, _: bytes, done: Callable[[Outcome], None]
    ) -> None:
        self.state.checks.run(caller.principal.identity, self._try(request.writes), done)

    def _try(self, writes: Sequence[DocumentWrite]) -> Job[bytes]:
        tables = self.state.tables
        for write in writes:
            require_current(self.state.named_in(write), write)
        verdict = yield (yield from Questioning(tables, self.state.schemas).add_writes(writes))
        yield from plan_writes(
            tables, writes, Context(Command(verdict=verdict), 0, FORMAT_VERSION), ""
        )
        return b""
