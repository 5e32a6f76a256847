from raftcast.protos import access_pb2 as _access_pb2
from raftcast.protos import broker_pb2 as _broker_pb2
from raftcast.protos import checks_pb2 as _checks_pb2
from raftcast.protos import cluster_pb2 as _cluster_pb2
from raftcast.protos import watch_pb2 as _watch_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class JournalRecord(_message.Message):
    __slots__ = ("sequence", "term", "vote", "commit_index", "first_index", "entries", "configuration")
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    TERM_FIELD_NUMBER: _ClassVar[int]
    VOTE_FIELD_NUMBER: _ClassVar[int]
    COMMIT_INDEX_FIELD_NUMBER: _ClassVar[int]
    FIRST_INDEX_FIELD_NUMBER: _ClassVar[int]
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    CONFIGURATION_FIELD_NUMBER: _ClassVar[int]
    sequence: int
    term: int
    vote: str
    commit_index: int
    first_index: int
    entries: _containers.RepeatedCompositeFieldContainer[LogEntry]
    configuration: Configuration
    def __init__(self, sequence: _Optional[int] = ..., term: _Optional[int] = ..., vote: _Optional[str] = ..., commit_index: _Optional[int] = ..., first_index: _Optional[int] = ..., entries: _Optional[_Iterable[_Union[LogEntry, _Mapping]]] = ..., configuration: _Optional[_Union[Configuration, _Mapping]] = ...) -> None: ...

class LogEntry(_message.Message):
    __slots__ = ("term", "payload")
    TERM_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_FIELD_NUMBER: _ClassVar[int]
    term: int
    payload: bytes
    def __init__(self, term: _Optional[int] = ..., payload: _Optional[bytes] = ...) -> None: ...

class Batch(_message.Message):
    __slots__ = ("format", "id", "deadline_ms", "log_time_ms", "commands", "resumed", "configuration")
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    DEADLINE_MS_FIELD_NUMBER: _ClassVar[int]
    LOG_TIME_MS_FIELD_NUMBER: _ClassVar[int]
    COMMANDS_FIELD_NUMBER: _ClassVar[int]
    RESUMED_FIELD_NUMBER: _ClassVar[int]
    CONFIGURATION_FIELD_NUMBER: _ClassVar[int]
    format: int
    id: bytes
    deadline_ms: int
    log_time_ms: int
    commands: _containers.RepeatedScalarFieldContainer[bytes]
    resumed: _containers.RepeatedScalarFieldContainer[int]
    configuration: Configuration
    def __init__(self, format: _Optional[int] = ..., id: _Optional[bytes] = ..., deadline_ms: _Optional[int] = ..., log_time_ms: _Optional[int] = ..., commands: _Optional[_Iterable[bytes]] = ..., resumed: _Optional[_Iterable[int]] = ..., configuration: _Optional[_Union[Configuration, _Mapping]] = ...) -> None: ...

class Configuration(_message.Message):
    __slots__ = ("cluster_id", "index", "members", "keys")
    class Role(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        VOTER: _ClassVar[Configuration.Role]
        LEARNER: _ClassVar[Configuration.Role]
        RELAY: _ClassVar[Configuration.Role]
    VOTER: Configuration.Role
    LEARNER: Configuration.Role
    RELAY: Configuration.Role
    class Member(_message.Message):
        __slots__ = ("id", "address", "role", "folder_id")
        ID_FIELD_NUMBER: _ClassVar[int]
        ADDRESS_FIELD_NUMBER: _ClassVar[int]
        ROLE_FIELD_NUMBER: _ClassVar[int]
        FOLDER_ID_FIELD_NUMBER: _ClassVar[int]
        id: str
        address: str
        role: Configuration.Role
        folder_id: str
        def __init__(self, id: _Optional[str] = ..., address: _Optional[str] = ..., role: _Optional[_Union[Configuration.Role, str]] = ..., folder_id: _Optional[str] = ...) -> None: ...
    CLUSTER_ID_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    MEMBERS_FIELD_NUMBER: _ClassVar[int]
    KEYS_FIELD_NUMBER: _ClassVar[int]
    cluster_id: str
    index: int
    members: _containers.RepeatedCompositeFieldContainer[Configuration.Member]
    keys: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, cluster_id: _Optional[str] = ..., index: _Optional[int] = ..., members: _Optional[_Iterable[_Union[Configuration.Member, _Mapping]]] = ..., keys: _Optional[_Iterable[bytes]] = ...) -> None: ...

class Command(_message.Message):
    __slots__ = ("author", "time_ms", "fingerprint", "publish", "rollback", "settings", "send", "join", "leave", "ack", "create_token", "revoke_token", "auto_acks", "presence", "call", "group", "checked", "token_id", "unauthenticated", "confirmed_below", "starts_trace", "has_plain_key", "session", "repeats", "verdict", "sender", "by_admin")
    AUTHOR_FIELD_NUMBER: _ClassVar[int]
    TIME_MS_FIELD_NUMBER: _ClassVar[int]
    FINGERPRINT_FIELD_NUMBER: _ClassVar[int]
    PUBLISH_FIELD_NUMBER: _ClassVar[int]
    ROLLBACK_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    SEND_FIELD_NUMBER: _ClassVar[int]
    JOIN_FIELD_NUMBER: _ClassVar[int]
    LEAVE_FIELD_NUMBER: _ClassVar[int]
    ACK_FIELD_NUMBER: _ClassVar[int]
    CREATE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    REVOKE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    AUTO_ACKS_FIELD_NUMBER: _ClassVar[int]
    PRESENCE_FIELD_NUMBER: _ClassVar[int]
    CALL_FIELD_NUMBER: _ClassVar[int]
    GROUP_FIELD_NUMBER: _ClassVar[int]
    CHECKED_FIELD_NUMBER: _ClassVar[int]
    TOKEN_ID_FIELD_NUMBER: _ClassVar[int]
    UNAUTHENTICATED_FIELD_NUMBER: _ClassVar[int]
    CONFIRMED_BELOW_FIELD_NUMBER: _ClassVar[int]
    STARTS_TRACE_FIELD_NUMBER: _ClassVar[int]
    HAS_PLAIN_KEY_FIELD_NUMBER: _ClassVar[int]
    SESSION_FIELD_NUMBER: _ClassVar[int]
    REPEATS_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    SENDER_FIELD_NUMBER: _ClassVar[int]
    BY_ADMIN_FIELD_NUMBER: _ClassVar[int]
    author: str
    time_ms: int
    fingerprint: bytes
    publish: _watch_pb2.PublishRequest
    rollback: _watch_pb2.RollbackRequest
    settings: _cluster_pb2.SettingsRequest
    send: _broker_pb2.Envelope
    join: str
    leave: _broker_pb2.LeaveRequest
    ack: _broker_pb2.AckRequest
    create_token: Token
    revoke_token: _access_pb2.RevokeTokenRequest
    auto_acks: Acknowledgements
    presence: PresenceReport
    call: Invocation
    group: Group
    checked: Checked
    token_id: str
    unauthenticated: bool
    confirmed_below: int
    starts_trace: bool
    has_plain_key: bool
    session: int
    repeats: _containers.RepeatedScalarFieldContainer[int]
    verdict: _checks_pb2.Verdict
    sender: _broker_pb2.Sender
    by_admin: bool
    def __init__(self, author: _Optional[str] = ..., time_ms: _Optional[int] = ..., fingerprint: _Optional[bytes] = ..., publish: _Optional[_Union[_watch_pb2.PublishRequest, _Mapping]] = ..., rollback: _Optional[_Union[_watch_pb2.RollbackRequest, _Mapping]] = ..., settings: _Optional[_Union[_cluster_pb2.SettingsRequest, _Mapping]] = ..., send: _Optional[_Union[_broker_pb2.Envelope, _Mapping]] = ..., join: _Optional[str] = ..., leave: _Optional[_Union[_broker_pb2.LeaveRequest, _Mapping]] = ..., ack: _Optional[_Union[_broker_pb2.AckRequest, _Mapping]] = ..., create_token: _Optional[_Union[Token, _Mapping]] = ..., revoke_token: _Optional[_Union[_access_pb2.RevokeTokenRequest, _Mapping]] = ..., auto_acks: _Optional[_Union[Acknowledgements, _Mapping]] = ..., presence: _Optional[_Union[PresenceReport, _Mapping]] = ..., call: _Optional[_Union[Invocation, _Mapping]] = ..., group: _Optional[_Union[Group, _Mapping]] = ..., checked: _Optional[_Union[Checked, _Mapping]] = ..., token_id: _Optional[str] = ..., unauthenticated: bool = ..., confirmed_below: _Optional[int] = ..., starts_trace: bool = ..., has_plain_key: bool = ..., session: _Optional[int] = ..., repeats: _Optional[_Iterable[int]] = ..., verdict: _Optional[_Union[_checks_pb2.Verdict, _Mapping]] = ..., sender: _Optional[_Union[_broker_pb2.Sender, _Mapping]] = ..., by_admin: bool = ...) -> None: ...

class Checked(_message.Message):
    __slots__ = ("ticket", "verdict")
    TICKET_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    ticket: int
    verdict: _checks_pb2.Verdict
    def __init__(self, ticket: _Optional[int] = ..., verdict: _Optional[_Union[_checks_pb2.Verdict, _Mapping]] = ...) -> None: ...

class Group(_message.Message):
    __slots__ = ("method", "client", "serials", "fingerprints", "names", "bodies", "key_counts", "keys", "value_sizes")
    METHOD_FIELD_NUMBER: _ClassVar[int]
    CLIENT_FIELD_NUMBER: _ClassVar[int]
    SERIALS_FIELD_NUMBER: _ClassVar[int]
    FINGERPRINTS_FIELD_NUMBER: _ClassVar[int]
    NAMES_FIELD_NUMBER: _ClassVar[int]
    BODIES_FIELD_NUMBER: _ClassVar[int]
    KEY_COUNTS_FIELD_NUMBER: _ClassVar[int]
    KEYS_FIELD_NUMBER: _ClassVar[int]
    VALUE_SIZES_FIELD_NUMBER: _ClassVar[int]
    method: str
    client: str
    serials: _containers.RepeatedScalarFieldContainer[int]
    fingerprints: _containers.RepeatedScalarFieldContainer[bytes]
    names: _containers.RepeatedScalarFieldContainer[str]
    bodies: _containers.RepeatedScalarFieldContainer[bytes]
    key_counts: _containers.RepeatedScalarFieldContainer[int]
    keys: _containers.RepeatedScalarFieldContainer[str]
    value_sizes: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, method: _Optional[str] = ..., client: _Optional[str] = ..., serials: _Optional[_Iterable[int]] = ..., fingerprints: _Optional[_Iterable[bytes]] = ..., names: _Optional[_Iterable[str]] = ..., bodies: _Optional[_Iterable[bytes]] = ..., key_counts: _Optional[_Iterable[int]] = ..., keys: _Optional[_Iterable[str]] = ..., value_sizes: _Optional[_Iterable[int]] = ...) -> None: ...

class Invocation(_message.Message):
    __slots__ = ("method", "request")
    METHOD_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    method: str
    request: bytes
    def __init__(self, method: _Optional[str] = ..., request: _Optional[bytes] = ...) -> None: ...

class Token(_message.Message):
    __slots__ = ("info", "sha256", "expires_log_ms")
    INFO_FIELD_NUMBER: _ClassVar[int]
    SHA256_FIELD_NUMBER: _ClassVar[int]
    EXPIRES_LOG_MS_FIELD_NUMBER: _ClassVar[int]
    info: _access_pb2.TokenInfo
    sha256: bytes
    expires_log_ms: int
    def __init__(self, info: _Optional[_Union[_access_pb2.TokenInfo, _Mapping]] = ..., sha256: _Optional[bytes] = ..., expires_log_ms: _Optional[int] = ...) -> None: ...

class Acknowledgements(_message.Message):
    __slots__ = ("seats",)
    class Seat(_message.Message):
        __slots__ = ("room", "identity", "seq")
        ROOM_FIELD_NUMBER: _ClassVar[int]
        IDENTITY_FIELD_NUMBER: _ClassVar[int]
        SEQ_FIELD_NUMBER: _ClassVar[int]
        room: str
        identity: str
        seq: int
        def __init__(self, room: _Optional[str] = ..., identity: _Optional[str] = ..., seq: _Optional[int] = ...) -> None: ...
    SEATS_FIELD_NUMBER: _ClassVar[int]
    seats: _containers.RepeatedCompositeFieldContainer[Acknowledgements.Seat]
    def __init__(self, seats: _Optional[_Iterable[_Union[Acknowledgements.Seat, _Mapping]]] = ...) -> None: ...

class PresenceReport(_message.Message):
    __slots__ = ("node", "series", "number", "online", "offline")
    NODE_FIELD_NUMBER: _ClassVar[int]
    SERIES_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    ONLINE_FIELD_NUMBER: _ClassVar[int]
    OFFLINE_FIELD_NUMBER: _ClassVar[int]
    node: str
    series: bytes
    number: int
    online: _containers.RepeatedScalarFieldContainer[str]
    offline: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, node: _Optional[str] = ..., series: _Optional[bytes] = ..., number: _Optional[int] = ..., online: _Optional[_Iterable[str]] = ..., offline: _Optional[_Iterable[str]] = ...) -> None: ...
