from raftcast.protos import session_pb2 as _session_pb2
from raftcast.protos import watch_pb2 as _watch_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ServerFrameView(_message.Message):
    __slots__ = ("welcome", "responses", "error")
    WELCOME_FIELD_NUMBER: _ClassVar[int]
    RESPONSES_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    welcome: _session_pb2.Welcome
    responses: _containers.RepeatedCompositeFieldContainer[ResponseView]
    error: _session_pb2.Error
    def __init__(self, welcome: _Optional[_Union[_session_pb2.Welcome, _Mapping]] = ..., responses: _Optional[_Iterable[_Union[ResponseView, _Mapping]]] = ..., error: _Optional[_Union[_session_pb2.Error, _Mapping]] = ...) -> None: ...

class ResponseView(_message.Message):
    __slots__ = ("id", "error", "publish", "get", "history", "settings", "watch", "status", "send", "subscribe", "ack", "leave", "who", "create_token", "list_tokens", "revoke_token", "list_documents", "list_rooms", "peek", "transfer_leader", "result", "end")
    ID_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    PUBLISH_FIELD_NUMBER: _ClassVar[int]
    GET_FIELD_NUMBER: _ClassVar[int]
    HISTORY_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    WATCH_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    SEND_FIELD_NUMBER: _ClassVar[int]
    SUBSCRIBE_FIELD_NUMBER: _ClassVar[int]
    ACK_FIELD_NUMBER: _ClassVar[int]
    LEAVE_FIELD_NUMBER: _ClassVar[int]
    WHO_FIELD_NUMBER: _ClassVar[int]
    CREATE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    LIST_TOKENS_FIELD_NUMBER: _ClassVar[int]
    REVOKE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    LIST_DOCUMENTS_FIELD_NUMBER: _ClassVar[int]
    LIST_ROOMS_FIELD_NUMBER: _ClassVar[int]
    PEEK_FIELD_NUMBER: _ClassVar[int]
    TRANSFER_LEADER_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    id: int
    error: _session_pb2.Error
    publish: bytes
    get: bytes
    history: bytes
    settings: bytes
    watch: bytes
    status: bytes
    send: bytes
    subscribe: bytes
    ack: bytes
    leave: bytes
    who: bytes
    create_token: bytes
    list_tokens: bytes
    revoke_token: bytes
    list_documents: bytes
    list_rooms: bytes
    peek: bytes
    transfer_leader: bytes
    result: bytes
    end: bytes
    def __init__(self, id: _Optional[int] = ..., error: _Optional[_Union[_session_pb2.Error, _Mapping]] = ..., publish: _Optional[bytes] = ..., get: _Optional[bytes] = ..., history: _Optional[bytes] = ..., settings: _Optional[bytes] = ..., watch: _Optional[bytes] = ..., status: _Optional[bytes] = ..., send: _Optional[bytes] = ..., subscribe: _Optional[bytes] = ..., ack: _Optional[bytes] = ..., leave: _Optional[bytes] = ..., who: _Optional[bytes] = ..., create_token: _Optional[bytes] = ..., list_tokens: _Optional[bytes] = ..., revoke_token: _Optional[bytes] = ..., list_documents: _Optional[bytes] = ..., list_rooms: _Optional[bytes] = ..., peek: _Optional[bytes] = ..., transfer_leader: _Optional[bytes] = ..., result: _Optional[bytes] = ..., end: _Optional[bytes] = ...) -> None: ...

class GetResponseView(_message.Message):
    __slots__ = ("version", "epoch", "data", "next_page_token", "removed", "file")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    REMOVED_FIELD_NUMBER: _ClassVar[int]
    FILE_FIELD_NUMBER: _ClassVar[int]
    version: int
    epoch: str
    data: MapView
    next_page_token: str
    removed: bool
    file: _watch_pb2.File
    def __init__(self, version: _Optional[int] = ..., epoch: _Optional[str] = ..., data: _Optional[_Union[MapView, _Mapping]] = ..., next_page_token: _Optional[str] = ..., removed: bool = ..., file: _Optional[_Union[_watch_pb2.File, _Mapping]] = ...) -> None: ...

class WatchResponseView(_message.Message):
    __slots__ = ("watching", "snapshot", "changes", "keepalive", "snapshot_required")
    WATCHING_FIELD_NUMBER: _ClassVar[int]
    SNAPSHOT_FIELD_NUMBER: _ClassVar[int]
    CHANGES_FIELD_NUMBER: _ClassVar[int]
    KEEPALIVE_FIELD_NUMBER: _ClassVar[int]
    SNAPSHOT_REQUIRED_FIELD_NUMBER: _ClassVar[int]
    watching: _watch_pb2.Watching
    snapshot: SnapshotChunkView
    changes: ChangesView
    keepalive: _watch_pb2.Keepalive
    snapshot_required: _watch_pb2.SnapshotRequired
    def __init__(self, watching: _Optional[_Union[_watch_pb2.Watching, _Mapping]] = ..., snapshot: _Optional[_Union[SnapshotChunkView, _Mapping]] = ..., changes: _Optional[_Union[ChangesView, _Mapping]] = ..., keepalive: _Optional[_Union[_watch_pb2.Keepalive, _Mapping]] = ..., snapshot_required: _Optional[_Union[_watch_pb2.SnapshotRequired, _Mapping]] = ...) -> None: ...

class SnapshotChunkView(_message.Message):
    __slots__ = ("version", "data", "last", "removed", "file")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    LAST_FIELD_NUMBER: _ClassVar[int]
    REMOVED_FIELD_NUMBER: _ClassVar[int]
    FILE_FIELD_NUMBER: _ClassVar[int]
    version: int
    data: MapView
    last: bool
    removed: bool
    file: _watch_pb2.File
    def __init__(self, version: _Optional[int] = ..., data: _Optional[_Union[MapView, _Mapping]] = ..., last: bool = ..., removed: bool = ..., file: _Optional[_Union[_watch_pb2.File, _Mapping]] = ...) -> None: ...

class ChangesView(_message.Message):
    __slots__ = ("changes", "version")
    CHANGES_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    changes: ChangeView
    version: int
    def __init__(self, changes: _Optional[_Union[ChangeView, _Mapping]] = ..., version: _Optional[int] = ...) -> None: ...

class ChangeView(_message.Message):
    __slots__ = ("version",)
    VERSION_FIELD_NUMBER: _ClassVar[int]
    version: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, version: _Optional[_Iterable[int]] = ...) -> None: ...

class MapView(_message.Message):
    __slots__ = ("key", "value")
    KEY_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    key: _containers.RepeatedScalarFieldContainer[str]
    value: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, key: _Optional[_Iterable[str]] = ..., value: _Optional[_Iterable[bytes]] = ...) -> None: ...
