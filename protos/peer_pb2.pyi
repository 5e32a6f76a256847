from raftcast.protos import log_pb2 as _log_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Hello(_message.Message):
    __slots__ = ("protocol", "node", "voters", "cluster_id", "folder_id", "members_changed", "dialed", "is_probe", "dials_voter", "nonce")
    PROTOCOL_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    VOTERS_FIELD_NUMBER: _ClassVar[int]
    CLUSTER_ID_FIELD_NUMBER: _ClassVar[int]
    FOLDER_ID_FIELD_NUMBER: _ClassVar[int]
    MEMBERS_CHANGED_FIELD_NUMBER: _ClassVar[int]
    DIALED_FIELD_NUMBER: _ClassVar[int]
    IS_PROBE_FIELD_NUMBER: _ClassVar[int]
    DIALS_VOTER_FIELD_NUMBER: _ClassVar[int]
    NONCE_FIELD_NUMBER: _ClassVar[int]
    protocol: int
    node: str
    voters: _containers.RepeatedScalarFieldContainer[str]
    cluster_id: str
    folder_id: str
    members_changed: bool
    dialed: str
    is_probe: bool
    dials_voter: bool
    nonce: bytes
    def __init__(self, protocol: _Optional[int] = ..., node: _Optional[str] = ..., voters: _Optional[_Iterable[str]] = ..., cluster_id: _Optional[str] = ..., folder_id: _Optional[str] = ..., members_changed: bool = ..., dialed: _Optional[str] = ..., is_probe: bool = ..., dials_voter: bool = ..., nonce: _Optional[bytes] = ...) -> None: ...

class PeerMessage(_message.Message):
    __slots__ = ("term", "pulse", "append", "append_reply", "pre_vote_request", "pre_vote_grant", "vote_request", "vote_grant", "forward", "snapshot_part", "snapshot_reply", "take_over", "hand_over_to", "read_index_request", "read_index_reply", "read_round", "read_round_echo", "member_change", "change_refusal", "feed", "reports", "secret_proofs")
    TERM_FIELD_NUMBER: _ClassVar[int]
    PULSE_FIELD_NUMBER: _ClassVar[int]
    APPEND_FIELD_NUMBER: _ClassVar[int]
    APPEND_REPLY_FIELD_NUMBER: _ClassVar[int]
    PRE_VOTE_REQUEST_FIELD_NUMBER: _ClassVar[int]
    PRE_VOTE_GRANT_FIELD_NUMBER: _ClassVar[int]
    VOTE_REQUEST_FIELD_NUMBER: _ClassVar[int]
    VOTE_GRANT_FIELD_NUMBER: _ClassVar[int]
    FORWARD_FIELD_NUMBER: _ClassVar[int]
    SNAPSHOT_PART_FIELD_NUMBER: _ClassVar[int]
    SNAPSHOT_REPLY_FIELD_NUMBER: _ClassVar[int]
    TAKE_OVER_FIELD_NUMBER: _ClassVar[int]
    HAND_OVER_TO_FIELD_NUMBER: _ClassVar[int]
    READ_INDEX_REQUEST_FIELD_NUMBER: _ClassVar[int]
    READ_INDEX_REPLY_FIELD_NUMBER: _ClassVar[int]
    READ_ROUND_FIELD_NUMBER: _ClassVar[int]
    READ_ROUND_ECHO_FIELD_NUMBER: _ClassVar[int]
    MEMBER_CHANGE_FIELD_NUMBER: _ClassVar[int]
    CHANGE_REFUSAL_FIELD_NUMBER: _ClassVar[int]
    FEED_FIELD_NUMBER: _ClassVar[int]
    REPORTS_FIELD_NUMBER: _ClassVar[int]
    SECRET_PROOFS_FIELD_NUMBER: _ClassVar[int]
    term: int
    pulse: Pulse
    append: Append
    append_reply: AppendReply
    pre_vote_request: PreVoteRequest
    pre_vote_grant: PreVoteGrant
    vote_request: VoteRequest
    vote_grant: VoteGrant
    forward: bytes
    snapshot_part: SnapshotPart
    snapshot_reply: SnapshotReply
    take_over: TakeOver
    hand_over_to: str
    read_index_request: ReadIndexRequest
    read_index_reply: ReadIndexReply
    read_round: int
    read_round_echo: int
    member_change: MemberChange
    change_refusal: ChangeRefusal
    feed: Append
    reports: Reports
    secret_proofs: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, term: _Optional[int] = ..., pulse: _Optional[_Union[Pulse, _Mapping]] = ..., append: _Optional[_Union[Append, _Mapping]] = ..., append_reply: _Optional[_Union[AppendReply, _Mapping]] = ..., pre_vote_request: _Optional[_Union[PreVoteRequest, _Mapping]] = ..., pre_vote_grant: _Optional[_Union[PreVoteGrant, _Mapping]] = ..., vote_request: _Optional[_Union[VoteRequest, _Mapping]] = ..., vote_grant: _Optional[_Union[VoteGrant, _Mapping]] = ..., forward: _Optional[bytes] = ..., snapshot_part: _Optional[_Union[SnapshotPart, _Mapping]] = ..., snapshot_reply: _Optional[_Union[SnapshotReply, _Mapping]] = ..., take_over: _Optional[_Union[TakeOver, _Mapping]] = ..., hand_over_to: _Optional[str] = ..., read_index_request: _Optional[_Union[ReadIndexRequest, _Mapping]] = ..., read_index_reply: _Optional[_Union[ReadIndexReply, _Mapping]] = ..., read_round: _Optional[int] = ..., read_round_echo: _Optional[int] = ..., member_change: _Optional[_Union[MemberChange, _Mapping]] = ..., change_refusal: _Optional[_Union[ChangeRefusal, _Mapping]] = ..., feed: _Optional[_Union[Append, _Mapping]] = ..., reports: _Optional[_Union[Reports, _Mapping]] = ..., secret_proofs: _Optional[_Iterable[bytes]] = ...) -> None: ...

class Pulse(_message.Message):
    __slots__ = ("cluster_id", "folder_id", "founders", "role", "leading", "accepting", "recovery_term", "electable", "backup", "slow_disk", "highest_format", "needs_snapshot_from", "digest", "agreed_through", "installed_index", "prepared", "erased_through", "unix_ms", "configuration_index", "configuration", "changing", "without_vote", "leader", "source", "agreed_unix_ms", "address", "active_format", "ready", "commit_index", "applied_index", "lag", "card")
    class AgreedThroughEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    CLUSTER_ID_FIELD_NUMBER: _ClassVar[int]
    FOLDER_ID_FIELD_NUMBER: _ClassVar[int]
    FOUNDERS_FIELD_NUMBER: _ClassVar[int]
    ROLE_FIELD_NUMBER: _ClassVar[int]
    LEADING_FIELD_NUMBER: _ClassVar[int]
    ACCEPTING_FIELD_NUMBER: _ClassVar[int]
    RECOVERY_TERM_FIELD_NUMBER: _ClassVar[int]
    ELECTABLE_FIELD_NUMBER: _ClassVar[int]
    BACKUP_FIELD_NUMBER: _ClassVar[int]
    SLOW_DISK_FIELD_NUMBER: _ClassVar[int]
    HIGHEST_FORMAT_FIELD_NUMBER: _ClassVar[int]
    NEEDS_SNAPSHOT_FROM_FIELD_NUMBER: _ClassVar[int]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    AGREED_THROUGH_FIELD_NUMBER: _ClassVar[int]
    INSTALLED_INDEX_FIELD_NUMBER: _ClassVar[int]
    PREPARED_FIELD_NUMBER: _ClassVar[int]
    ERASED_THROUGH_FIELD_NUMBER: _ClassVar[int]
    UNIX_MS_FIELD_NUMBER: _ClassVar[int]
    CONFIGURATION_INDEX_FIELD_NUMBER: _ClassVar[int]
    CONFIGURATION_FIELD_NUMBER: _ClassVar[int]
    CHANGING_FIELD_NUMBER: _ClassVar[int]
    WITHOUT_VOTE_FIELD_NUMBER: _ClassVar[int]
    LEADER_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    AGREED_UNIX_MS_FIELD_NUMBER: _ClassVar[int]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    ACTIVE_FORMAT_FIELD_NUMBER: _ClassVar[int]
    READY_FIELD_NUMBER: _ClassVar[int]
    COMMIT_INDEX_FIELD_NUMBER: _ClassVar[int]
    APPLIED_INDEX_FIELD_NUMBER: _ClassVar[int]
    LAG_FIELD_NUMBER: _ClassVar[int]
    CARD_FIELD_NUMBER: _ClassVar[int]
    cluster_id: str
    folder_id: str
    founders: _containers.RepeatedScalarFieldContainer[str]
    role: str
    leading: bool
    accepting: bool
    recovery_term: int
    electable: bool
    backup: str
    slow_disk: bool
    highest_format: int
    needs_snapshot_from: int
    digest: int
    agreed_through: _containers.ScalarMap[str, int]
    installed_index: int
    prepared: _containers.RepeatedScalarFieldContainer[int]
    erased_through: int
    unix_ms: int
    configuration_index: int
    configuration: _log_pb2.Configuration
    changing: bool
    without_vote: bool
    leader: str
    source: str
    agreed_unix_ms: int
    address: str
    active_format: int
    ready: bool
    commit_index: int
    applied_index: int
    lag: int
    card: Card
    def __init__(self, cluster_id: _Optional[str] = ..., folder_id: _Optional[str] = ..., founders: _Optional[_Iterable[str]] = ..., role: _Optional[str] = ..., leading: bool = ..., accepting: bool = ..., recovery_term: _Optional[int] = ..., electable: bool = ..., backup: _Optional[str] = ..., slow_disk: bool = ..., highest_format: _Optional[int] = ..., needs_snapshot_from: _Optional[int] = ..., digest: _Optional[int] = ..., agreed_through: _Optional[_Mapping[str, int]] = ..., installed_index: _Optional[int] = ..., prepared: _Optional[_Iterable[int]] = ..., erased_through: _Optional[int] = ..., unix_ms: _Optional[int] = ..., configuration_index: _Optional[int] = ..., configuration: _Optional[_Union[_log_pb2.Configuration, _Mapping]] = ..., changing: bool = ..., without_vote: bool = ..., leader: _Optional[str] = ..., source: _Optional[str] = ..., agreed_unix_ms: _Optional[int] = ..., address: _Optional[str] = ..., active_format: _Optional[int] = ..., ready: bool = ..., commit_index: _Optional[int] = ..., applied_index: _Optional[int] = ..., lag: _Optional[int] = ..., card: _Optional[_Union[Card, _Mapping]] = ...) -> None: ...

class Card(_message.Message):
    __slots__ = ("grpc_address", "http_address", "subscriptions", "writes", "deliveries")
    GRPC_ADDRESS_FIELD_NUMBER: _ClassVar[int]
    HTTP_ADDRESS_FIELD_NUMBER: _ClassVar[int]
    SUBSCRIPTIONS_FIELD_NUMBER: _ClassVar[int]
    WRITES_FIELD_NUMBER: _ClassVar[int]
    DELIVERIES_FIELD_NUMBER: _ClassVar[int]
    grpc_address: str
    http_address: str
    subscriptions: int
    writes: int
    deliveries: int
    def __init__(self, grpc_address: _Optional[str] = ..., http_address: _Optional[str] = ..., subscriptions: _Optional[int] = ..., writes: _Optional[int] = ..., deliveries: _Optional[int] = ...) -> None: ...

class Reports(_message.Message):
    __slots__ = ("reports",)
    class Report(_message.Message):
        __slots__ = ("node", "term", "pulse")
        NODE_FIELD_NUMBER: _ClassVar[int]
        TERM_FIELD_NUMBER: _ClassVar[int]
        PULSE_FIELD_NUMBER: _ClassVar[int]
        node: str
        term: int
        pulse: Pulse
        def __init__(self, node: _Optional[str] = ..., term: _Optional[int] = ..., pulse: _Optional[_Union[Pulse, _Mapping]] = ...) -> None: ...
    REPORTS_FIELD_NUMBER: _ClassVar[int]
    reports: _containers.RepeatedCompositeFieldContainer[Reports.Report]
    def __init__(self, reports: _Optional[_Iterable[_Union[Reports.Report, _Mapping]]] = ...) -> None: ...

class MemberChange(_message.Message):
    __slots__ = ("id", "key", "kind", "node", "address")
    class Kind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        ADD: _ClassVar[MemberChange.Kind]
        ADD_RELAY: _ClassVar[MemberChange.Kind]
        REMOVE: _ClassVar[MemberChange.Kind]
        MOVE: _ClassVar[MemberChange.Kind]
    ADD: MemberChange.Kind
    ADD_RELAY: MemberChange.Kind
    REMOVE: MemberChange.Kind
    MOVE: MemberChange.Kind
    ID_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    id: int
    key: bytes
    kind: MemberChange.Kind
    node: str
    address: str
    def __init__(self, id: _Optional[int] = ..., key: _Optional[bytes] = ..., kind: _Optional[_Union[MemberChange.Kind, str]] = ..., node: _Optional[str] = ..., address: _Optional[str] = ...) -> None: ...

class ChangeRefusal(_message.Message):
    __slots__ = ("id", "code", "reason")
    ID_FIELD_NUMBER: _ClassVar[int]
    CODE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    id: int
    code: str
    reason: str
    def __init__(self, id: _Optional[int] = ..., code: _Optional[str] = ..., reason: _Optional[str] = ...) -> None: ...

class Append(_message.Message):
    __slots__ = ("previous_index", "previous_term", "entries", "commit_index")
    PREVIOUS_INDEX_FIELD_NUMBER: _ClassVar[int]
    PREVIOUS_TERM_FIELD_NUMBER: _ClassVar[int]
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    COMMIT_INDEX_FIELD_NUMBER: _ClassVar[int]
    previous_index: int
    previous_term: int
    entries: _containers.RepeatedCompositeFieldContainer[_log_pb2.LogEntry]
    commit_index: int
    def __init__(self, previous_index: _Optional[int] = ..., previous_term: _Optional[int] = ..., entries: _Optional[_Iterable[_Union[_log_pb2.LogEntry, _Mapping]]] = ..., commit_index: _Optional[int] = ...) -> None: ...

class AppendReply(_message.Message):
    __slots__ = ("accepted", "index")
    ACCEPTED_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    accepted: bool
    index: int
    def __init__(self, accepted: bool = ..., index: _Optional[int] = ...) -> None: ...

class ReadIndexRequest(_message.Message):
    __slots__ = ("id", "from_voter")
    ID_FIELD_NUMBER: _ClassVar[int]
    FROM_VOTER_FIELD_NUMBER: _ClassVar[int]
    id: int
    from_voter: bool
    def __init__(self, id: _Optional[int] = ..., from_voter: bool = ...) -> None: ...

class ReadIndexReply(_message.Message):
    __slots__ = ("id", "index")
    ID_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    id: int
    index: int
    def __init__(self, id: _Optional[int] = ..., index: _Optional[int] = ...) -> None: ...

class PreVoteRequest(_message.Message):
    __slots__ = ("last_index", "last_term", "round")
    LAST_INDEX_FIELD_NUMBER: _ClassVar[int]
    LAST_TERM_FIELD_NUMBER: _ClassVar[int]
    ROUND_FIELD_NUMBER: _ClassVar[int]
    last_index: int
    last_term: int
    round: int
    def __init__(self, last_index: _Optional[int] = ..., last_term: _Optional[int] = ..., round: _Optional[int] = ...) -> None: ...

class PreVoteGrant(_message.Message):
    __slots__ = ("round",)
    ROUND_FIELD_NUMBER: _ClassVar[int]
    round: int
    def __init__(self, round: _Optional[int] = ...) -> None: ...

class VoteRequest(_message.Message):
    __slots__ = ("last_index", "last_term")
    LAST_INDEX_FIELD_NUMBER: _ClassVar[int]
    LAST_TERM_FIELD_NUMBER: _ClassVar[int]
    last_index: int
    last_term: int
    def __init__(self, last_index: _Optional[int] = ..., last_term: _Optional[int] = ...) -> None: ...

class VoteGrant(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class TakeOver(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class SnapshotPart(_message.Message):
    __slots__ = ("transfer", "last_index", "last_term", "size", "sha256", "offset", "data", "pages")
    TRANSFER_FIELD_NUMBER: _ClassVar[int]
    LAST_INDEX_FIELD_NUMBER: _ClassVar[int]
    LAST_TERM_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    SHA256_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    PAGES_FIELD_NUMBER: _ClassVar[int]
    transfer: int
    last_index: int
    last_term: int
    size: int
    sha256: bytes
    offset: int
    data: bytes
    pages: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, transfer: _Optional[int] = ..., last_index: _Optional[int] = ..., last_term: _Optional[int] = ..., size: _Optional[int] = ..., sha256: _Optional[bytes] = ..., offset: _Optional[int] = ..., data: _Optional[bytes] = ..., pages: _Optional[_Iterable[int]] = ...) -> None: ...

class SnapshotReply(_message.Message):
    __slots__ = ("transfer", "next_offset")
    TRANSFER_FIELD_NUMBER: _ClassVar[int]
    NEXT_OFFSET_FIELD_NUMBER: _ClassVar[int]
    transfer: int
    next_offset: int
    def __init__(self, transfer: _Optional[int] = ..., next_offset: _Optional[int] = ...) -> None: ...
