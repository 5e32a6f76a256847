from raftcast.protos import options_pb2 as _options_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class StatusRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class StatusResponse(_message.Message):
    __slots__ = ("node", "epoch", "nodes", "identity", "grants", "members_version")
    NODE_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    IDENTITY_FIELD_NUMBER: _ClassVar[int]
    GRANTS_FIELD_NUMBER: _ClassVar[int]
    MEMBERS_VERSION_FIELD_NUMBER: _ClassVar[int]
    node: str
    epoch: str
    nodes: _containers.RepeatedCompositeFieldContainer[NodeStatus]
    identity: str
    grants: _containers.RepeatedScalarFieldContainer[str]
    members_version: int
    def __init__(self, node: _Optional[str] = ..., epoch: _Optional[str] = ..., nodes: _Optional[_Iterable[_Union[NodeStatus, _Mapping]]] = ..., identity: _Optional[str] = ..., grants: _Optional[_Iterable[str]] = ..., members_version: _Optional[int] = ...) -> None: ...

class NodeStatus(_message.Message):
    __slots__ = ("id", "role", "grpc_address", "ready", "term", "commit_index", "applied_index", "lag", "http_address", "subscriptions", "writes", "deliveries", "active_format", "highest_format", "member", "peer_address", "source")
    ID_FIELD_NUMBER: _ClassVar[int]
    ROLE_FIELD_NUMBER: _ClassVar[int]
    GRPC_ADDRESS_FIELD_NUMBER: _ClassVar[int]
    READY_FIELD_NUMBER: _ClassVar[int]
    TERM_FIELD_NUMBER: _ClassVar[int]
    COMMIT_INDEX_FIELD_NUMBER: _ClassVar[int]
    APPLIED_INDEX_FIELD_NUMBER: _ClassVar[int]
    LAG_FIELD_NUMBER: _ClassVar[int]
    HTTP_ADDRESS_FIELD_NUMBER: _ClassVar[int]
    SUBSCRIPTIONS_FIELD_NUMBER: _ClassVar[int]
    WRITES_FIELD_NUMBER: _ClassVar[int]
    DELIVERIES_FIELD_NUMBER: _ClassVar[int]
    ACTIVE_FORMAT_FIELD_NUMBER: _ClassVar[int]
    HIGHEST_FORMAT_FIELD_NUMBER: _ClassVar[int]
    MEMBER_FIELD_NUMBER: _ClassVar[int]
    PEER_ADDRESS_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    id: str
    role: str
    grpc_address: str
    ready: bool
    term: int
    commit_index: int
    applied_index: int
    lag: int
    http_address: str
    subscriptions: int
    writes: int
    deliveries: int
    active_format: int
    highest_format: int
    member: str
    peer_address: str
    source: str
    def __init__(self, id: _Optional[str] = ..., role: _Optional[str] = ..., grpc_address: _Optional[str] = ..., ready: bool = ..., term: _Optional[int] = ..., commit_index: _Optional[int] = ..., applied_index: _Optional[int] = ..., lag: _Optional[int] = ..., http_address: _Optional[str] = ..., subscriptions: _Optional[int] = ..., writes: _Optional[int] = ..., deliveries: _Optional[int] = ..., active_format: _Optional[int] = ..., highest_format: _Optional[int] = ..., member: _Optional[str] = ..., peer_address: _Optional[str] = ..., source: _Optional[str] = ...) -> None: ...

class SettingsRequest(_message.Message):
    __slots__ = ("set", "idempotency_key")
    class SetEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    SET_FIELD_NUMBER: _ClassVar[int]
    IDEMPOTENCY_KEY_FIELD_NUMBER: _ClassVar[int]
    set: _containers.ScalarMap[str, int]
    idempotency_key: str
    def __init__(self, set: _Optional[_Mapping[str, int]] = ..., idempotency_key: _Optional[str] = ...) -> None: ...

class SettingsResponse(_message.Message):
    __slots__ = ("settings",)
    class SettingsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    settings: _containers.ScalarMap[str, int]
    def __init__(self, settings: _Optional[_Mapping[str, int]] = ...) -> None: ...

class TransferLeaderRequest(_message.Message):
    __slots__ = ("node",)
    NODE_FIELD_NUMBER: _ClassVar[int]
    node: str
    def __init__(self, node: _Optional[str] = ...) -> None: ...

class TransferLeaderResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class AddMemberRequest(_message.Message):
    __slots__ = ("node", "address", "relay", "idempotency_key")
    NODE_FIELD_NUMBER: _ClassVar[int]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    RELAY_FIELD_NUMBER: _ClassVar[int]
    IDEMPOTENCY_KEY_FIELD_NUMBER: _ClassVar[int]
    node: str
    address: str
    relay: bool
    idempotency_key: str
    def __init__(self, node: _Optional[str] = ..., address: _Optional[str] = ..., relay: bool = ..., idempotency_key: _Optional[str] = ...) -> None: ...

class AddMemberResponse(_message.Message):
    __slots__ = ("answered",)
    ANSWERED_FIELD_NUMBER: _ClassVar[int]
    answered: bool
    def __init__(self, answered: bool = ...) -> None: ...

class RemoveMemberRequest(_message.Message):
    __slots__ = ("node", "idempotency_key")
    NODE_FIELD_NUMBER: _ClassVar[int]
    IDEMPOTENCY_KEY_FIELD_NUMBER: _ClassVar[int]
    node: str
    idempotency_key: str
    def __init__(self, node: _Optional[str] = ..., idempotency_key: _Optional[str] = ...) -> None: ...

class RemoveMemberResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class MoveMemberRequest(_message.Message):
    __slots__ = ("node", "address", "idempotency_key")
    NODE_FIELD_NUMBER: _ClassVar[int]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    IDEMPOTENCY_KEY_FIELD_NUMBER: _ClassVar[int]
    node: str
    address: str
    idempotency_key: str
    def __init__(self, node: _Optional[str] = ..., address: _Optional[str] = ..., idempotency_key: _Optional[str] = ...) -> None: ...

class MoveMemberResponse(_message.Message):
    __slots__ = ("answered",)
    ANSWERED_FIELD_NUMBER: _ClassVar[int]
    answered: bool
    def __init__(self, answered: bool = ...) -> None: ...

class BackupRequest(_message.Message):
    __slots__ = ("stale", "client_format")
    STALE_FIELD_NUMBER: _ClassVar[int]
    CLIENT_FORMAT_FIELD_NUMBER: _ClassVar[int]
    stale: bool
    client_format: int
    def __init__(self, stale: bool = ..., client_format: _Optional[int] = ...) -> None: ...

class BackupPart(_message.Message):
    __slots__ = ("data",)
    DATA_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    def __init__(self, data: _Optional[bytes] = ...) -> None: ...
