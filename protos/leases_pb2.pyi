from raftcast.protos import options_pb2 as _options_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class LeaseRequest(_message.Message):
    __slots__ = ("ttl_ms", "idempotency_key")
    TTL_MS_FIELD_NUMBER: _ClassVar[int]
    IDEMPOTENCY_KEY_FIELD_NUMBER: _ClassVar[int]
    ttl_ms: int
    idempotency_key: str
    def __init__(self, ttl_ms: _Optional[int] = ..., idempotency_key: _Optional[str] = ...) -> None: ...

class LeaseResponse(_message.Message):
    __slots__ = ("lease", "epoch")
    LEASE_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    lease: int
    epoch: str
    def __init__(self, lease: _Optional[int] = ..., epoch: _Optional[str] = ...) -> None: ...

class RenewRequest(_message.Message):
    __slots__ = ("leases", "epoch")
    LEASES_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    leases: _containers.RepeatedScalarFieldContainer[int]
    epoch: str
    def __init__(self, leases: _Optional[_Iterable[int]] = ..., epoch: _Optional[str] = ...) -> None: ...

class RenewResponse(_message.Message):
    __slots__ = ("lost",)
    LOST_FIELD_NUMBER: _ClassVar[int]
    lost: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, lost: _Optional[_Iterable[int]] = ...) -> None: ...

class ReleaseRequest(_message.Message):
    __slots__ = ("leases", "epoch")
    LEASES_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    leases: _containers.RepeatedScalarFieldContainer[int]
    epoch: str
    def __init__(self, leases: _Optional[_Iterable[int]] = ..., epoch: _Optional[str] = ...) -> None: ...

class ReleaseResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class LockRequest(_message.Message):
    __slots__ = ("name", "ttl_ms", "wait", "idempotency_key")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TTL_MS_FIELD_NUMBER: _ClassVar[int]
    WAIT_FIELD_NUMBER: _ClassVar[int]
    IDEMPOTENCY_KEY_FIELD_NUMBER: _ClassVar[int]
    name: str
    ttl_ms: int
    wait: bool
    idempotency_key: str
    def __init__(self, name: _Optional[str] = ..., ttl_ms: _Optional[int] = ..., wait: bool = ..., idempotency_key: _Optional[str] = ...) -> None: ...

class LockResponse(_message.Message):
    __slots__ = ("lease", "held", "epoch")
    LEASE_FIELD_NUMBER: _ClassVar[int]
    HELD_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    lease: int
    held: bool
    epoch: str
    def __init__(self, lease: _Optional[int] = ..., held: bool = ..., epoch: _Optional[str] = ...) -> None: ...

class WaitForLockRequest(_message.Message):
    __slots__ = ("name", "lease", "epoch")
    NAME_FIELD_NUMBER: _ClassVar[int]
    LEASE_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    name: str
    lease: int
    epoch: str
    def __init__(self, name: _Optional[str] = ..., lease: _Optional[int] = ..., epoch: _Optional[str] = ...) -> None: ...

class WaitForLockResponse(_message.Message):
    __slots__ = ("held",)
    HELD_FIELD_NUMBER: _ClassVar[int]
    held: bool
    def __init__(self, held: bool = ...) -> None: ...

class UnlockRequest(_message.Message):
    __slots__ = ("name", "fence", "idempotency_key")
    NAME_FIELD_NUMBER: _ClassVar[int]
    FENCE_FIELD_NUMBER: _ClassVar[int]
    IDEMPOTENCY_KEY_FIELD_NUMBER: _ClassVar[int]
    name: str
    fence: int
    idempotency_key: str
    def __init__(self, name: _Optional[str] = ..., fence: _Optional[int] = ..., idempotency_key: _Optional[str] = ...) -> None: ...

class UnlockResponse(_message.Message):
    __slots__ = ("holder",)
    HOLDER_FIELD_NUMBER: _ClassVar[int]
    holder: str
    def __init__(self, holder: _Optional[str] = ...) -> None: ...

class ListLocksRequest(_message.Message):
    __slots__ = ("prefix", "after", "limit", "page_token")
    PREFIX_FIELD_NUMBER: _ClassVar[int]
    AFTER_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    prefix: str
    after: str
    limit: int
    page_token: str
    def __init__(self, prefix: _Optional[str] = ..., after: _Optional[str] = ..., limit: _Optional[int] = ..., page_token: _Optional[str] = ...) -> None: ...

class ListLocksResponse(_message.Message):
    __slots__ = ("locks", "next_page_token")
    LOCKS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    locks: _containers.RepeatedCompositeFieldContainer[LockInfo]
    next_page_token: str
    def __init__(self, locks: _Optional[_Iterable[_Union[LockInfo, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class LockInfo(_message.Message):
    __slots__ = ("name", "holder", "fence", "since_ms", "waiters")
    NAME_FIELD_NUMBER: _ClassVar[int]
    HOLDER_FIELD_NUMBER: _ClassVar[int]
    FENCE_FIELD_NUMBER: _ClassVar[int]
    SINCE_MS_FIELD_NUMBER: _ClassVar[int]
    WAITERS_FIELD_NUMBER: _ClassVar[int]
    name: str
    holder: str
    fence: int
    since_ms: int
    waiters: int
    def __init__(self, name: _Optional[str] = ..., holder: _Optional[str] = ..., fence: _Optional[int] = ..., since_ms: _Optional[int] = ..., waiters: _Optional[int] = ...) -> None: ...
