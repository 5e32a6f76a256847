"""What an operation is: a class in its subject's operations.py, named as its rpc is.

    check    On the node that took the request. It reads no state, and may refuse.
    plan     On every node, in log order. It reads the state, may refuse, and changes nothing.
    commit   Straight after `plan`. It writes, and cannot refuse.

A refusal is a RaftcastError. `plan` and `commit` must give the same result on every node and in
every later release, so they use only the state, the command and its Context.
"""

import abc
import random
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

from google.protobuf.message import Message

from raftcast.cluster.proposals import Outcome
from raftcast.core.clock import Clock
from raftcast.core.errors import Conflict, FatalError
from raftcast.core.names import quoted
from raftcast.core.rpcs import RPCS
from raftcast.core.sql import Sql
from raftcast.core.steps import Steps, finish, in_one_step
from raftcast.delivery.accounts import Account
from raftcast.delivery.subscription import Cursor
from raftcast.protos.checks_pb2 import Question
from raftcast.protos.log_pb2 import Command, Invocation
from raftcast.state.groups import Prepared
from raftcast.state.settings import Settings

S = TypeVar("S")


class Subject:
    """The state of one subject, such as documents. The apply loop calls whichever it overrides."""

    def open(self, db: Sql, settings: Settings, log_time_ms: int, /) -> None:
        """Use this database from now on: at start-up, and when a snapshot replaces the state."""

    def pass_time(self, log_time_ms: int, /) -> None:
        """Do a bounded amount of expiring and pruning."""

    def on_settings_changed(self, log_time_ms: int, /) -> None:
        pass

    def on_new_leader(self) -> None:
        """Every node calls this at the same entry: the first of a term."""

    def on_format_activated(self) -> None:
        """Every node calls this at the same entry: the first of a later format."""

    def end_entry(self) -> None:
        """Put into the database what a client's read must find there."""

    def flush(self) -> None:
        """Put all the rest there too. The database is about to be committed."""

    def announce(self) -> None:
        """Tell local subscribers of what has been applied since the last call."""


class Identity(Protocol):
    @property
    def identity(self) -> str: ...
    @property
    def display_name(self) -> str: ...
    @property
    def agent_type(self) -> str: ...
    @property
    def grants(self) -> tuple[str, ...]: ...
    def may(self, action: str, name: str = "") -> bool: ...
    def require(self, grant: str) -> None: ...


class Host(Protocol):
    """What a handler may know of the node that took a request."""

    clock: Clock
    rng: random.Random
    keepalive_ms: int

    @property
    def epoch(self) -> str: ...
    @property
    def active_format(self) -> int: ...
    @property
    def has_data(self) -> bool: ...
    def wall_time_ms(self) -> int: ...
    def require_format(self, needed: int, what: str) -> None: ...

    def after_started_writes(self, done: Callable[[], None]) -> None:
        """Wait for the postponed writes that have started, but not for later ones."""

    def after_erasure(self, done: Callable[[list[str]], None]) -> None:
        """Wait for the nodes to erase what was redacted. `done` gets those that have not."""


@dataclass(frozen=True, slots=True)
class Caller:
    host: Host
    principal: Identity
    account: Account
    # Set where a connection's subscriptions share one read position in each room.
    positions: dict[str, Any] | None = None

    def require_epoch(self, expected: str) -> None:
        # A cluster's epoch never changes, so apply need not know it.
        if expected and (epoch := self.host.epoch) not in ("", expected):
            raise Conflict(f"the cluster's epoch is {epoch}, not {quoted(expected)}")


class Context(NamedTuple):
    """What `plan` may know beside the request."""

    command: Command  # For its author, time and token.
    log_time_ms: int
    format: int  # Of its log entry. A rule that differs between formats must check this.


class Declined(Exception):
    """From `plan`: an answer that is not an error. Like a refusal, it changes no state."""

    def __init__(self, answer: Message) -> None:
        self.answer = answer


class Handler(Generic[S]):
    def __init__(self, state: S) -> None:
        self.state = state


class Mutation(Handler[S], abc.ABC):
    """What one kind of command in the log does."""

    @property
    def kind(self) -> str:
        """Its field in Command or, if it has none, the method in Command.call."""
        name = type(self).__name__
        field = re.sub(r"(?<!^)[A-Z]", r"_\g<0>", name).lower()
        return field if field in Command.DESCRIPTOR.fields_by_name else name

    # Added to the stored answer when a request is repeated. Protobuf keeps a field's later value.
    repeat_fields: ClassVar[bytes] = b""

    def idempotency(self, _request: Any, /) -> tuple[str, str]:
        """The scope and the key. With no key it takes effect every time."""
        return "", ""

    def check_repeat(self, _request: Any, _context: Context, /) -> None:
        """May refuse a repeat whose first answer would mislead."""
        return

    def reserve_if_large(self, _request: Any, _context: Context, /) -> bool:
        """See LongWrite."""
        return False

    def lanes(self, _request: Any, /) -> Collection[str]:
        """It waits for any postponed command that has one of these."""
        return ()

    @abc.abstractmethod
    def plan(self, request: Any, context: Context, /) -> Any: ...

    @abc.abstractmethod
    def commit(self, plan: Any, /) -> bytes | None:
        """Return the encoded answer."""


class Operation(Handler[S], abc.ABC):
    is_task: ClassVar[bool] = False
    # A frame of only such requests waits a little, to share its entry with other clients'. It keeps
    # no order, so no postponed write holds it up.
    is_batched: ClassVar[bool] = False

    def __init__(self, state: S) -> None:
        super().__init__(state)
        if (name := type(self).__name__) not in RPCS:
            raise FatalError(f"the operation {name} has no rpc")
        self.rpc = RPCS[name]

    def check(self, _request: Any, _caller: Caller, /) -> Command | None:
        """Return what must be applied before the answer. With None it waits for a read barrier."""
        return None

    def check_in_steps(self, request: Any, caller: Caller, /) -> Steps[Command | None]:
        """In place of `check`, for a large request."""
        return in_one_step(lambda: self.check(request, caller))

    def is_stale(self, _request: Any, /) -> bool:
        """Whether this node answers alone, at once, and so without a quorum."""
        return False


class Read(Operation[S]):
    @abc.abstractmethod
    def read(self, request: Any, caller: Caller, /) -> Message | bytes:
        """One page at most. It may be encoded already."""


class Stream(Operation[S]):
    @abc.abstractmethod
    def open(self, request: Any, caller: Caller, /) -> Cursor: ...


class Task(Operation[S]):
    """It answers when it has finished. One that is also a Write starts after its commit."""

    is_task = True

    @abc.abstractmethod
    def start(
        self, request: Any, caller: Caller, answer: bytes, done: Callable[[Outcome], None], /
    ) -> None:
        """`answer` is the commit's, if there was one."""


class Write(Operation[S], Mutation[S]):
    def __init__(self, state: S) -> None:
        super().__init__(state)
        self._field = None if self.kind == self.rpc.name else self.kind

    def command(self, request: Message, fingerprint: bytes = b"") -> Command:
        """For `check`. The fingerprint tells a retry from another use of its idempotency key."""
        if self._field:
            return Command(fingerprint=fingerprint, **{self._field: request})  # type: ignore[arg-type]
        call = Invocation(method=self.rpc.name, request=request.SerializeToString())
        return Command(fingerprint=fingerprint, call=call)

    def key_in(self, request: Any, /) -> str:
        return getattr(request, "idempotency_key", "")

    def idempotency(self, request: Any, /) -> tuple[str, str]:
        if not self.rpc.is_idempotent:
            return "", ""
        return self.rpc.idempotency_scope(request), request.idempotency_key

    def prepare(self, _request: Any, _caller: Caller, /) -> Prepared | None:
        """In place of `check`, for a request so simple that it can join a group."""
        return None

    def apply_group(
        self, _writes: Sequence[Prepared], _context: Context, /
    ) -> Sequence[Outcome | Declined]:
        """In place of `plan` and `commit`, and with the same effect, for each write in turn."""
        raise NotImplementedError

    def group_needs_verdict(self, _writes: Sequence[Prepared], /) -> bool:
        """As in LongWrite."""
        return False

    def group_question(self, _writes: Sequence[Prepared | None], /) -> Steps[Question]:
        """One check for each write. None stands for a repeat."""
        raise NotImplementedError

    def local_fields(self, _request: Any, _caller: Caller, /) -> bytes:
        """Added to the answer by the node that took the request, and kept out of the state.

        All the writes of a group get those of its first.
        """
        return b""


class LongWrite(Write[S]):
    """A write that may go through many rows. If it does, it is postponed (postponed.py).

    Writes that share a lane keep their order, and no other may change what it reads.
    """

    def lanes(self, request: Any, /) -> Collection[str]:
        return (self.rpc.idempotency_scope(request),)

    def needs_verdict(self, _request: Any, /) -> bool:
        """For one that is large. If so, its plan finds the verdict in its command (checks.py)."""
        return False

    def may_be_overtaken(self, _request: Any, /) -> bool:
        """Whether, from the SDK, its session's later commands may pass it in other lanes."""
        return False

    def question(self, _request: Any, /) -> Steps[Question]:
        """On the leader. It only reads, and may refuse."""
        raise NotImplementedError

    @abc.abstractmethod
    def reserve_if_large(self, request: Any, context: Context, /) -> bool:
        """If it is, keep what it reads from being pruned. It may refuse, as `plan` does."""

    def release(self, _request: Any, /) -> None:
        """Undo that."""
        return

    @abc.abstractmethod
    def plan_in_steps(self, request: Any, context: Context, /) -> Steps[Any]: ...

    def plan(self, request: Any, context: Context, /) -> Any:
        return finish(self.plan_in_steps(request, context))

    def prepare_large(self, request: Any, context: Context, /) -> Steps[Any]:
        """Plan it, and write ahead what no reader sees before `commit`. It may be run again."""
        return self.plan_in_steps(request, context)


def handlers_in(module: ModuleType, state: object) -> list[Handler[Any]]:
    """One of each public class that a subject's operations.py defines."""
    return [
        kind(state)
        for name, kind in vars(module).items()
        if isinstance(kind, type) and issubclass(kind, Handler)
        if kind.__module__ == module.__name__ and not name.startswith("_")
    ]
