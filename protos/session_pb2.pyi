from raftcast.protos import cluster_pb2 as _cluster_pb2
from raftcast.protos import watch_pb2 as _watch_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ClientFrame(_message.Message):
    __slots__ = ("requests",)
    REQUESTS_FIELD_NUMBER: _ClassVar[int]
    requests: _containers.RepeatedCompositeFieldContainer[Request]
    def __init__(self, requests: _Optional[_Iterable[_Union[Request, _Mapping]]] = ...) -> None: ...

class Request(_message.Message):
    __slots__ = ("id", "publish", "rollback", "get", "history", "settings", "watch", "credit", "cancel")
    ID_FIELD_NUMBER: _ClassVar[int]
    PUBLISH_FIELD_NUMBER: _ClassVar[int]
    ROLLBACK_FIELD_NUMBER: _ClassVar[int]
    GET_FIELD_NUMBER: _ClassVar[int]
    HISTORY_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    WATCH_FIELD_NUMBER: _ClassVar[int]
    CREDIT_FIELD_NUMBER: _ClassVar[int]
    CANCEL_FIELD_NUMBER: _ClassVar[int]
    id: int
    publish: _watch_pb2.PublishRequest
    rollback: _watch_pb2.RollbackRequest
    get: _watch_pb2.GetRequest
    history: _watch_pb2.HistoryRequest
    settings: _cluster_pb2.SettingsRequest
    watch: _watch_pb2.WatchRequest
    credit: int
    cancel: Cancel
    def __init__(self, id: _Optional[int] = ..., publish: _Optional[_Union[_watch_pb2.PublishRequest, _Mapping]] = ..., rollback: _Optional[_Union[_watch_pb2.RollbackRequest, _Mapping]] = ..., get: _Optional[_Union[_watch_pb2.GetRequest, _Mapping]] = ..., history: _Optional[_Union[_watch_pb2.HistoryRequest, _Mapping]] = ..., settings: _Optional[_Union[_cluster_pb2.SettingsRequest, _Mapping]] = ..., watch: _Optional[_Union[_watch_pb2.WatchRequest, _Mapping]] = ..., credit: _Optional[int] = ..., cancel: _Optional[_Union[Cancel, _Mapping]] = ...) -> None: ...

class Cancel(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ServerFrame(_message.Message):
    __slots__ = ("welcome", "responses")
    WELCOME_FIELD_NUMBER: _ClassVar[int]
    RESPONSES_FIELD_NUMBER: _ClassVar[int]
    welcome: Welcome
    responses: _containers.RepeatedCompositeFieldContainer[Response]
    def __init__(self, welcome: _Optional[_Union[Welcome, _Mapping]] = ..., responses: _Optional[_Iterable[_Union[Response, _Mapping]]] = ...) -> None: ...

class Welcome(_message.Message):
    __slots__ = ("node", "epoch", "keepalive_ms", "endpoints")
    NODE_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    KEEPALIVE_MS_FIELD_NUMBER: _ClassVar[int]
    ENDPOINTS_FIELD_NUMBER: _ClassVar[int]
    node: str
    epoch: str
    keepalive_ms: int
    endpoints: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, node: _Optional[str] = ..., epoch: _Optional[str] = ..., keepalive_ms: _Optional[int] = ..., endpoints: _Optional[_Iterable[str]] = ...) -> None: ...

class Response(_message.Message):
    __slots__ = ("id", "error", "publish", "get", "history", "settings", "watch")
    ID_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    PUBLISH_FIELD_NUMBER: _ClassVar[int]
    GET_FIELD_NUMBER: _ClassVar[int]
    HISTORY_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    WATCH_FIELD_NUMBER: _ClassVar[int]
    id: int
    error: Error
    publish: _watch_pb2.PublishResponse
    get: _watch_pb2.GetResponse
    history: _watch_pb2.HistoryResponse
    settings: _cluster_pb2.SettingsResponse
    watch: _watch_pb2.WatchResponse
    def __init__(self, id: _Optional[int] = ..., error: _Optional[_Union[Error, _Mapping]] = ..., publish: _Optional[_Union[_watch_pb2.PublishResponse, _Mapping]] = ..., get: _Optional[_Union[_watch_pb2.GetResponse, _Mapping]] = ..., history: _Optional[_Union[_watch_pb2.HistoryResponse, _Mapping]] = ..., settings: _Optional[_Union[_cluster_pb2.SettingsResponse, _Mapping]] = ..., watch: _Optional[_Union[_watch_pb2.WatchResponse, _Mapping]] = ...) -> None: ...

class Error(_message.Message):
    __slots__ = ("code", "reason")
    CODE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    code: str
    reason: str
    def __init__(self, code: _Optional[str] = ..., reason: _Optional[str] = ...) -> None: ...
