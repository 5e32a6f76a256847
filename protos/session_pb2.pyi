from raftcast.protos import access_pb2 as _access_pb2
from raftcast.protos import broker_pb2 as _broker_pb2
from raftcast.protos import cluster_pb2 as _cluster_pb2
from raftcast.protos import watch_pb2 as _watch_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ClientFrame(_message.Message):
    __slots__ = ("requests", "responses_received", "part")
    REQUESTS_FIELD_NUMBER: _ClassVar[int]
    RESPONSES_RECEIVED_FIELD_NUMBER: _ClassVar[int]
    PART_FIELD_NUMBER: _ClassVar[int]
    requests: _containers.RepeatedCompositeFieldContainer[Request]
    responses_received: int
    part: FramePart
    def __init__(self, requests: _Optional[_Iterable[_Union[Request, _Mapping]]] = ..., responses_received: _Optional[int] = ..., part: _Optional[_Union[FramePart, _Mapping]] = ...) -> None: ...

class FramePart(_message.Message):
    __slots__ = ("id", "data", "last")
    ID_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    LAST_FIELD_NUMBER: _ClassVar[int]
    id: int
    data: bytes
    last: bool
    def __init__(self, id: _Optional[int] = ..., data: _Optional[bytes] = ..., last: bool = ...) -> None: ...

class Request(_message.Message):
    __slots__ = ("id", "publish", "rollback", "get", "history", "settings", "watch", "credit", "cancel", "status", "send", "subscribe", "ack", "leave", "who", "create_token", "list_tokens", "revoke_token", "list_documents", "list_rooms", "peek", "transfer_leader", "call", "confirmed_below")
    ID_FIELD_NUMBER: _ClassVar[int]
    PUBLISH_FIELD_NUMBER: _ClassVar[int]
    ROLLBACK_FIELD_NUMBER: _ClassVar[int]
    GET_FIELD_NUMBER: _ClassVar[int]
    HISTORY_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    WATCH_FIELD_NUMBER: _ClassVar[int]
    CREDIT_FIELD_NUMBER: _ClassVar[int]
    CANCEL_FIELD_NUMBER: _ClassVar[int]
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
    CALL_FIELD_NUMBER: _ClassVar[int]
    CONFIRMED_BELOW_FIELD_NUMBER: _ClassVar[int]
    id: int
    publish: _watch_pb2.PublishRequest
    rollback: _watch_pb2.RollbackRequest
    get: _watch_pb2.GetRequest
    history: _watch_pb2.HistoryRequest
    settings: _cluster_pb2.SettingsRequest
    watch: _watch_pb2.WatchRequest
    credit: int
    cancel: Cancel
    status: _cluster_pb2.StatusRequest
    send: _broker_pb2.SendRequest
    subscribe: _broker_pb2.SubscribeRequest
    ack: _broker_pb2.AckRequest
    leave: _broker_pb2.LeaveRequest
    who: _broker_pb2.WhoRequest
    create_token: _access_pb2.CreateTokenRequest
    list_tokens: _access_pb2.ListTokensRequest
    revoke_token: _access_pb2.RevokeTokenRequest
    list_documents: _watch_pb2.ListDocumentsRequest
    list_rooms: _broker_pb2.ListRoomsRequest
    peek: _broker_pb2.PeekRequest
    transfer_leader: _cluster_pb2.TransferLeaderRequest
    call: Call
    confirmed_below: int
    def __init__(self, id: _Optional[int] = ..., publish: _Optional[_Union[_watch_pb2.PublishRequest, _Mapping]] = ..., rollback: _Optional[_Union[_watch_pb2.RollbackRequest, _Mapping]] = ..., get: _Optional[_Union[_watch_pb2.GetRequest, _Mapping]] = ..., history: _Optional[_Union[_watch_pb2.HistoryRequest, _Mapping]] = ..., settings: _Optional[_Union[_cluster_pb2.SettingsRequest, _Mapping]] = ..., watch: _Optional[_Union[_watch_pb2.WatchRequest, _Mapping]] = ..., credit: _Optional[int] = ..., cancel: _Optional[_Union[Cancel, _Mapping]] = ..., status: _Optional[_Union[_cluster_pb2.StatusRequest, _Mapping]] = ..., send: _Optional[_Union[_broker_pb2.SendRequest, _Mapping]] = ..., subscribe: _Optional[_Union[_broker_pb2.SubscribeRequest, _Mapping]] = ..., ack: _Optional[_Union[_broker_pb2.AckRequest, _Mapping]] = ..., leave: _Optional[_Union[_broker_pb2.LeaveRequest, _Mapping]] = ..., who: _Optional[_Union[_broker_pb2.WhoRequest, _Mapping]] = ..., create_token: _Optional[_Union[_access_pb2.CreateTokenRequest, _Mapping]] = ..., list_tokens: _Optional[_Union[_access_pb2.ListTokensRequest, _Mapping]] = ..., revoke_token: _Optional[_Union[_access_pb2.RevokeTokenRequest, _Mapping]] = ..., list_documents: _Optional[_Union[_watch_pb2.ListDocumentsRequest, _Mapping]] = ..., list_rooms: _Optional[_Union[_broker_pb2.ListRoomsRequest, _Mapping]] = ..., peek: _Optional[_Union[_broker_pb2.PeekRequest, _Mapping]] = ..., transfer_leader: _Optional[_Union[_cluster_pb2.TransferLeaderRequest, _Mapping]] = ..., call: _Optional[_Union[Call, _Mapping]] = ..., confirmed_below: _Optional[int] = ...) -> None: ...

class Call(_message.Message):
    __slots__ = ("method", "request")
    METHOD_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    method: str
    request: bytes
    def __init__(self, method: _Optional[str] = ..., request: _Optional[bytes] = ...) -> None: ...

class Cancel(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class End(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ServerFrame(_message.Message):
    __slots__ = ("welcome", "responses", "error")
    WELCOME_FIELD_NUMBER: _ClassVar[int]
    RESPONSES_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    welcome: Welcome
    responses: _containers.RepeatedCompositeFieldContainer[Response]
    error: Error
    def __init__(self, welcome: _Optional[_Union[Welcome, _Mapping]] = ..., responses: _Optional[_Iterable[_Union[Response, _Mapping]]] = ..., error: _Optional[_Union[Error, _Mapping]] = ...) -> None: ...

class Welcome(_message.Message):
    __slots__ = ("node", "epoch", "keepalive_ms", "endpoints", "identity", "active_format", "http_endpoints")
    NODE_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    KEEPALIVE_MS_FIELD_NUMBER: _ClassVar[int]
    ENDPOINTS_FIELD_NUMBER: _ClassVar[int]
    IDENTITY_FIELD_NUMBER: _ClassVar[int]
    ACTIVE_FORMAT_FIELD_NUMBER: _ClassVar[int]
    HTTP_ENDPOINTS_FIELD_NUMBER: _ClassVar[int]
    node: str
    epoch: str
    keepalive_ms: int
    endpoints: _containers.RepeatedScalarFieldContainer[str]
    identity: str
    active_format: int
    http_endpoints: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, node: _Optional[str] = ..., epoch: _Optional[str] = ..., keepalive_ms: _Optional[int] = ..., endpoints: _Optional[_Iterable[str]] = ..., identity: _Optional[str] = ..., active_format: _Optional[int] = ..., http_endpoints: _Optional[_Iterable[str]] = ...) -> None: ...

class Response(_message.Message):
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
    error: Error
    publish: _watch_pb2.PublishResponse
    get: _watch_pb2.GetResponse
    history: _watch_pb2.HistoryResponse
    settings: _cluster_pb2.SettingsResponse
    watch: _watch_pb2.WatchResponse
    status: _cluster_pb2.StatusResponse
    send: _broker_pb2.Receipt
    subscribe: _broker_pb2.SubscribeResponse
    ack: _broker_pb2.AckResponse
    leave: _broker_pb2.LeaveResponse
    who: _broker_pb2.WhoResponse
    create_token: _access_pb2.CreateTokenResponse
    list_tokens: _access_pb2.ListTokensResponse
    revoke_token: _access_pb2.RevokeTokenResponse
    list_documents: _watch_pb2.ListDocumentsResponse
    list_rooms: _broker_pb2.ListRoomsResponse
    peek: _broker_pb2.PeekResponse
    transfer_leader: _cluster_pb2.TransferLeaderResponse
    result: bytes
    end: End
    def __init__(self, id: _Optional[int] = ..., error: _Optional[_Union[Error, _Mapping]] = ..., publish: _Optional[_Union[_watch_pb2.PublishResponse, _Mapping]] = ..., get: _Optional[_Union[_watch_pb2.GetResponse, _Mapping]] = ..., history: _Optional[_Union[_watch_pb2.HistoryResponse, _Mapping]] = ..., settings: _Optional[_Union[_cluster_pb2.SettingsResponse, _Mapping]] = ..., watch: _Optional[_Union[_watch_pb2.WatchResponse, _Mapping]] = ..., status: _Optional[_Union[_cluster_pb2.StatusResponse, _Mapping]] = ..., send: _Optional[_Union[_broker_pb2.Receipt, _Mapping]] = ..., subscribe: _Optional[_Union[_broker_pb2.SubscribeResponse, _Mapping]] = ..., ack: _Optional[_Union[_broker_pb2.AckResponse, _Mapping]] = ..., leave: _Optional[_Union[_broker_pb2.LeaveResponse, _Mapping]] = ..., who: _Optional[_Union[_broker_pb2.WhoResponse, _Mapping]] = ..., create_token: _Optional[_Union[_access_pb2.CreateTokenResponse, _Mapping]] = ..., list_tokens: _Optional[_Union[_access_pb2.ListTokensResponse, _Mapping]] = ..., revoke_token: _Optional[_Union[_access_pb2.RevokeTokenResponse, _Mapping]] = ..., list_documents: _Optional[_Union[_watch_pb2.ListDocumentsResponse, _Mapping]] = ..., list_rooms: _Optional[_Union[_broker_pb2.ListRoomsResponse, _Mapping]] = ..., peek: _Optional[_Union[_broker_pb2.PeekResponse, _Mapping]] = ..., transfer_leader: _Optional[_Union[_cluster_pb2.TransferLeaderResponse, _Mapping]] = ..., result: _Optional[bytes] = ..., end: _Optional[_Union[End, _Mapping]] = ...) -> None: ...

class Error(_message.Message):
    __slots__ = ("code", "reason", "try_another_node")
    CODE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    TRY_ANOTHER_NODE_FIELD_NUMBER: _ClassVar[int]
    code: str
    reason: str
    try_another_node: bool
    def __init__(self, code: _Optional[str] = ..., reason: _Optional[str] = ..., try_another_node: bool = ...) -> None: ...
