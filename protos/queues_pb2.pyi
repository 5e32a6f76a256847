from raftcast.protos import broker_pb2 as _broker_pb2
from raftcast.protos import options_pb2 as _options_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class TakeTaskRequest(_message.Message):
    __slots__ = ("room", "queue", "ttl_ms", "idempotency_key")
    ROOM_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    TTL_MS_FIELD_NUMBER: _ClassVar[int]
    IDEMPOTENCY_KEY_FIELD_NUMBER: _ClassVar[int]
    room: str
    queue: str
    ttl_ms: int
    idempotency_key: str
    def __init__(self, room: _Optional[str] = ..., queue: _Optional[str] = ..., ttl_ms: _Optional[int] = ..., idempotency_key: _Optional[str] = ...) -> None: ...

class TakeTaskResponse(_message.Message):
    __slots__ = ("task", "lease", "attempt", "epoch")
    TASK_FIELD_NUMBER: _ClassVar[int]
    LEASE_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    task: _broker_pb2.Envelope
    lease: int
    attempt: int
    epoch: str
    def __init__(self, task: _Optional[_Union[_broker_pb2.Envelope, _Mapping]] = ..., lease: _Optional[int] = ..., attempt: _Optional[int] = ..., epoch: _Optional[str] = ...) -> None: ...

class WaitForTaskRequest(_message.Message):
    __slots__ = ("room", "queue")
    ROOM_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    room: str
    queue: str
    def __init__(self, room: _Optional[str] = ..., queue: _Optional[str] = ...) -> None: ...

class WaitForTaskResponse(_message.Message):
    __slots__ = ("waiting",)
    WAITING_FIELD_NUMBER: _ClassVar[int]
    waiting: bool
    def __init__(self, waiting: bool = ...) -> None: ...

class FinishTaskRequest(_message.Message):
    __slots__ = ("room", "lease", "outcome", "result", "reason", "delay_ms", "epoch", "idempotency_key")
    ROOM_FIELD_NUMBER: _ClassVar[int]
    LEASE_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    DELAY_MS_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    IDEMPOTENCY_KEY_FIELD_NUMBER: _ClassVar[int]
    room: str
    lease: int
    outcome: str
    result: str
    reason: str
    delay_ms: int
    epoch: str
    idempotency_key: str
    def __init__(self, room: _Optional[str] = ..., lease: _Optional[int] = ..., outcome: _Optional[str] = ..., result: _Optional[str] = ..., reason: _Optional[str] = ..., delay_ms: _Optional[int] = ..., epoch: _Optional[str] = ..., idempotency_key: _Optional[str] = ...) -> None: ...

class FinishTaskResponse(_message.Message):
    __slots__ = ("state",)
    STATE_FIELD_NUMBER: _ClassVar[int]
    state: str
    def __init__(self, state: _Optional[str] = ...) -> None: ...

class ListQueuesRequest(_message.Message):
    __slots__ = ("room", "after")
    ROOM_FIELD_NUMBER: _ClassVar[int]
    AFTER_FIELD_NUMBER: _ClassVar[int]
    room: str
    after: str
    def __init__(self, room: _Optional[str] = ..., after: _Optional[str] = ...) -> None: ...

class ListQueuesResponse(_message.Message):
    __slots__ = ("queues", "more")
    QUEUES_FIELD_NUMBER: _ClassVar[int]
    MORE_FIELD_NUMBER: _ClassVar[int]
    queues: _containers.RepeatedCompositeFieldContainer[QueueInfo]
    more: bool
    def __init__(self, queues: _Optional[_Iterable[_Union[QueueInfo, _Mapping]]] = ..., more: bool = ...) -> None: ...

class QueueInfo(_message.Message):
    __slots__ = ("name", "waiting", "delayed", "claimed", "dead")
    NAME_FIELD_NUMBER: _ClassVar[int]
    WAITING_FIELD_NUMBER: _ClassVar[int]
    DELAYED_FIELD_NUMBER: _ClassVar[int]
    CLAIMED_FIELD_NUMBER: _ClassVar[int]
    DEAD_FIELD_NUMBER: _ClassVar[int]
    name: str
    waiting: int
    delayed: int
    claimed: int
    dead: int
    def __init__(self, name: _Optional[str] = ..., waiting: _Optional[int] = ..., delayed: _Optional[int] = ..., claimed: _Optional[int] = ..., dead: _Optional[int] = ...) -> None: ...

class ListTasksRequest(_message.Message):
    __slots__ = ("room", "queue", "state", "after_seq", "limit")
    ROOM_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    AFTER_SEQ_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    room: str
    queue: str
    state: str
    after_seq: int
    limit: int
    def __init__(self, room: _Optional[str] = ..., queue: _Optional[str] = ..., state: _Optional[str] = ..., after_seq: _Optional[int] = ..., limit: _Optional[int] = ...) -> None: ...

class ListTasksResponse(_message.Message):
    __slots__ = ("tasks", "more")
    TASKS_FIELD_NUMBER: _ClassVar[int]
    MORE_FIELD_NUMBER: _ClassVar[int]
    tasks: _containers.RepeatedCompositeFieldContainer[TaskInfo]
    more: bool
    def __init__(self, tasks: _Optional[_Iterable[_Union[TaskInfo, _Mapping]]] = ..., more: bool = ...) -> None: ...

class TaskInfo(_message.Message):
    __slots__ = ("task", "attempts", "worker", "reason")
    TASK_FIELD_NUMBER: _ClassVar[int]
    ATTEMPTS_FIELD_NUMBER: _ClassVar[int]
    WORKER_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    task: _broker_pb2.Envelope
    attempts: int
    worker: str
    reason: str
    def __init__(self, task: _Optional[_Union[_broker_pb2.Envelope, _Mapping]] = ..., attempts: _Optional[int] = ..., worker: _Optional[str] = ..., reason: _Optional[str] = ...) -> None: ...

class ClearTaskRequest(_message.Message):
    __slots__ = ("room", "queue", "seq", "resend", "idempotency_key")
    ROOM_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    SEQ_FIELD_NUMBER: _ClassVar[int]
    RESEND_FIELD_NUMBER: _ClassVar[int]
    IDEMPOTENCY_KEY_FIELD_NUMBER: _ClassVar[int]
    room: str
    queue: str
    seq: int
    resend: bool
    idempotency_key: str
    def __init__(self, room: _Optional[str] = ..., queue: _Optional[str] = ..., seq: _Optional[int] = ..., resend: bool = ..., idempotency_key: _Optional[str] = ...) -> None: ...

class ClearTaskResponse(_message.Message):
    __slots__ = ("seq",)
    SEQ_FIELD_NUMBER: _ClassVar[int]
    seq: int
    def __init__(self, seq: _Optional[int] = ...) -> None: ...
