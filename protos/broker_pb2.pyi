from raftcast.protos import options_pb2 as _options_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Envelope(_message.Message):
    __slots__ = ("room_id", "idempotency_key", "sender", "message_id", "trace_id", "kind", "payload", "timestamp", "delivery_mode", "to", "mentions", "hop", "ack", "seq", "reply_to", "once", "queue", "max_attempts", "delay_ms", "outcome")
    ROOM_ID_FIELD_NUMBER: _ClassVar[int]
    IDEMPOTENCY_KEY_FIELD_NUMBER: _ClassVar[int]
    SENDER_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_ID_FIELD_NUMBER: _ClassVar[int]
    TRACE_ID_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_FIELD_NUMBER: _ClassVar[int]
    TIMESTAMP_FIELD_NUMBER: _ClassVar[int]
    DELIVERY_MODE_FIELD_NUMBER: _ClassVar[int]
    TO_FIELD_NUMBER: _ClassVar[int]
    MENTIONS_FIELD_NUMBER: _ClassVar[int]
    HOP_FIELD_NUMBER: _ClassVar[int]
    ACK_FIELD_NUMBER: _ClassVar[int]
    SEQ_FIELD_NUMBER: _ClassVar[int]
    REPLY_TO_FIELD_NUMBER: _ClassVar[int]
    ONCE_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    MAX_ATTEMPTS_FIELD_NUMBER: _ClassVar[int]
    DELAY_MS_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    room_id: str
    idempotency_key: str
    sender: Sender
    message_id: str
    trace_id: str
    kind: str
    payload: str
    timestamp: int
    delivery_mode: str
    to: Recipients
    mentions: _containers.RepeatedScalarFieldContainer[str]
    hop: int
    ack: str
    seq: int
    reply_to: int
    once: bool
    queue: str
    max_attempts: int
    delay_ms: int
    outcome: str
    def __init__(self, room_id: _Optional[str] = ..., idempotency_key: _Optional[str] = ..., sender: _Optional[_Union[Sender, _Mapping]] = ..., message_id: _Optional[str] = ..., trace_id: _Optional[str] = ..., kind: _Optional[str] = ..., payload: _Optional[str] = ..., timestamp: _Optional[int] = ..., delivery_mode: _Optional[str] = ..., to: _Optional[_Union[Recipients, _Mapping]] = ..., mentions: _Optional[_Iterable[str]] = ..., hop: _Optional[int] = ..., ack: _Optional[str] = ..., seq: _Optional[int] = ..., reply_to: _Optional[int] = ..., once: bool = ..., queue: _Optional[str] = ..., max_attempts: _Optional[int] = ..., delay_ms: _Optional[int] = ..., outcome: _Optional[str] = ...) -> None: ...

class Sender(_message.Message):
    __slots__ = ("agent_id", "name", "agent_type", "session_id")
    AGENT_ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    AGENT_TYPE_FIELD_NUMBER: _ClassVar[int]
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    agent_id: str
    name: str
    agent_type: str
    session_id: str
    def __init__(self, agent_id: _Optional[str] = ..., name: _Optional[str] = ..., agent_type: _Optional[str] = ..., session_id: _Optional[str] = ...) -> None: ...

class Recipients(_message.Message):
    __slots__ = ("names",)
    NAMES_FIELD_NUMBER: _ClassVar[int]
    names: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, names: _Optional[_Iterable[str]] = ...) -> None: ...

class SendRequest(_message.Message):
    __slots__ = ("envelope", "topic")
    ENVELOPE_FIELD_NUMBER: _ClassVar[int]
    TOPIC_FIELD_NUMBER: _ClassVar[int]
    envelope: Envelope
    topic: str
    def __init__(self, envelope: _Optional[_Union[Envelope, _Mapping]] = ..., topic: _Optional[str] = ...) -> None: ...

class Receipt(_message.Message):
    __slots__ = ("status", "seq", "unreached")
    STATUS_FIELD_NUMBER: _ClassVar[int]
    SEQ_FIELD_NUMBER: _ClassVar[int]
    UNREACHED_FIELD_NUMBER: _ClassVar[int]
    status: str
    seq: int
    unreached: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, status: _Optional[str] = ..., seq: _Optional[int] = ..., unreached: _Optional[_Iterable[str]] = ...) -> None: ...

class SubscribeRequest(_message.Message):
    __slots__ = ("room", "after_seq", "epoch", "after_seqs", "no_join", "backlog_only", "resume_mark", "moved")
    class AfterSeqsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    ROOM_FIELD_NUMBER: _ClassVar[int]
    AFTER_SEQ_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    AFTER_SEQS_FIELD_NUMBER: _ClassVar[int]
    NO_JOIN_FIELD_NUMBER: _ClassVar[int]
    BACKLOG_ONLY_FIELD_NUMBER: _ClassVar[int]
    RESUME_MARK_FIELD_NUMBER: _ClassVar[int]
    MOVED_FIELD_NUMBER: _ClassVar[int]
    room: str
    after_seq: int
    epoch: str
    after_seqs: _containers.ScalarMap[str, int]
    no_join: bool
    backlog_only: bool
    resume_mark: int
    moved: bool
    def __init__(self, room: _Optional[str] = ..., after_seq: _Optional[int] = ..., epoch: _Optional[str] = ..., after_seqs: _Optional[_Mapping[str, int]] = ..., no_join: bool = ..., backlog_only: bool = ..., resume_mark: _Optional[int] = ..., moved: bool = ...) -> None: ...

class SubscribeResponse(_message.Message):
    __slots__ = ("subscribed", "messages", "gap", "keepalive", "left")
    SUBSCRIBED_FIELD_NUMBER: _ClassVar[int]
    MESSAGES_FIELD_NUMBER: _ClassVar[int]
    GAP_FIELD_NUMBER: _ClassVar[int]
    KEEPALIVE_FIELD_NUMBER: _ClassVar[int]
    LEFT_FIELD_NUMBER: _ClassVar[int]
    subscribed: Subscribed
    messages: Messages
    gap: Gap
    keepalive: RoomKeepalive
    left: Left
    def __init__(self, subscribed: _Optional[_Union[Subscribed, _Mapping]] = ..., messages: _Optional[_Union[Messages, _Mapping]] = ..., gap: _Optional[_Union[Gap, _Mapping]] = ..., keepalive: _Optional[_Union[RoomKeepalive, _Mapping]] = ..., left: _Optional[_Union[Left, _Mapping]] = ...) -> None: ...

class Subscribed(_message.Message):
    __slots__ = ("epoch", "keepalive_ms", "after_seqs", "resume_mark")
    class AfterSeqsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    KEEPALIVE_MS_FIELD_NUMBER: _ClassVar[int]
    AFTER_SEQS_FIELD_NUMBER: _ClassVar[int]
    RESUME_MARK_FIELD_NUMBER: _ClassVar[int]
    epoch: str
    keepalive_ms: int
    after_seqs: _containers.ScalarMap[str, int]
    resume_mark: int
    def __init__(self, epoch: _Optional[str] = ..., keepalive_ms: _Optional[int] = ..., after_seqs: _Optional[_Mapping[str, int]] = ..., resume_mark: _Optional[int] = ...) -> None: ...

class Messages(_message.Message):
    __slots__ = ("envelopes",)
    ENVELOPES_FIELD_NUMBER: _ClassVar[int]
    envelopes: _containers.RepeatedCompositeFieldContainer[Envelope]
    def __init__(self, envelopes: _Optional[_Iterable[_Union[Envelope, _Mapping]]] = ...) -> None: ...

class Gap(_message.Message):
    __slots__ = ("room", "seq", "reason")
    ROOM_FIELD_NUMBER: _ClassVar[int]
    SEQ_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    room: str
    seq: int
    reason: str
    def __init__(self, room: _Optional[str] = ..., seq: _Optional[int] = ..., reason: _Optional[str] = ...) -> None: ...

class RoomKeepalive(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Left(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class AckRequest(_message.Message):
    __slots__ = ("room", "seq", "epoch", "only")
    ROOM_FIELD_NUMBER: _ClassVar[int]
    SEQ_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    ONLY_FIELD_NUMBER: _ClassVar[int]
    room: str
    seq: int
    epoch: str
    only: bool
    def __init__(self, room: _Optional[str] = ..., seq: _Optional[int] = ..., epoch: _Optional[str] = ..., only: bool = ...) -> None: ...

class AckResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class JoinRequest(_message.Message):
    __slots__ = ("room",)
    ROOM_FIELD_NUMBER: _ClassVar[int]
    room: str
    def __init__(self, room: _Optional[str] = ...) -> None: ...

class JoinResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class RemoveFromRoomRequest(_message.Message):
    __slots__ = ("room", "identity", "idempotency_key")
    ROOM_FIELD_NUMBER: _ClassVar[int]
    IDENTITY_FIELD_NUMBER: _ClassVar[int]
    IDEMPOTENCY_KEY_FIELD_NUMBER: _ClassVar[int]
    room: str
    identity: str
    idempotency_key: str
    def __init__(self, room: _Optional[str] = ..., identity: _Optional[str] = ..., idempotency_key: _Optional[str] = ...) -> None: ...

class RemoveFromRoomResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class GetRoomRequest(_message.Message):
    __slots__ = ("room",)
    ROOM_FIELD_NUMBER: _ClassVar[int]
    room: str
    def __init__(self, room: _Optional[str] = ...) -> None: ...

class ConfigureRoomRequest(_message.Message):
    __slots__ = ("room", "history", "idempotency_key")
    ROOM_FIELD_NUMBER: _ClassVar[int]
    HISTORY_FIELD_NUMBER: _ClassVar[int]
    IDEMPOTENCY_KEY_FIELD_NUMBER: _ClassVar[int]
    room: str
    history: str
    idempotency_key: str
    def __init__(self, room: _Optional[str] = ..., history: _Optional[str] = ..., idempotency_key: _Optional[str] = ...) -> None: ...

class RoomSettings(_message.Message):
    __slots__ = ("history", "first_member")
    HISTORY_FIELD_NUMBER: _ClassVar[int]
    FIRST_MEMBER_FIELD_NUMBER: _ClassVar[int]
    history: str
    first_member: str
    def __init__(self, history: _Optional[str] = ..., first_member: _Optional[str] = ...) -> None: ...

class WaitForAnswerRequest(_message.Message):
    __slots__ = ("room", "seq", "epoch")
    ROOM_FIELD_NUMBER: _ClassVar[int]
    SEQ_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    room: str
    seq: int
    epoch: str
    def __init__(self, room: _Optional[str] = ..., seq: _Optional[int] = ..., epoch: _Optional[str] = ...) -> None: ...

class WaitForAnswerResponse(_message.Message):
    __slots__ = ("answer",)
    ANSWER_FIELD_NUMBER: _ClassVar[int]
    answer: Envelope
    def __init__(self, answer: _Optional[_Union[Envelope, _Mapping]] = ...) -> None: ...

class ReadByRequest(_message.Message):
    __slots__ = ("room", "seq", "after_id")
    ROOM_FIELD_NUMBER: _ClassVar[int]
    SEQ_FIELD_NUMBER: _ClassVar[int]
    AFTER_ID_FIELD_NUMBER: _ClassVar[int]
    room: str
    seq: int
    after_id: str
    def __init__(self, room: _Optional[str] = ..., seq: _Optional[int] = ..., after_id: _Optional[str] = ...) -> None: ...

class ReadByResponse(_message.Message):
    __slots__ = ("recipients", "more")
    RECIPIENTS_FIELD_NUMBER: _ClassVar[int]
    MORE_FIELD_NUMBER: _ClassVar[int]
    recipients: _containers.RepeatedCompositeFieldContainer[Reader]
    more: bool
    def __init__(self, recipients: _Optional[_Iterable[_Union[Reader, _Mapping]]] = ..., more: bool = ...) -> None: ...

class Reader(_message.Message):
    __slots__ = ("id", "acknowledged")
    ID_FIELD_NUMBER: _ClassVar[int]
    ACKNOWLEDGED_FIELD_NUMBER: _ClassVar[int]
    id: str
    acknowledged: bool
    def __init__(self, id: _Optional[str] = ..., acknowledged: bool = ...) -> None: ...

class LeaveRequest(_message.Message):
    __slots__ = ("room", "idempotency_key")
    ROOM_FIELD_NUMBER: _ClassVar[int]
    IDEMPOTENCY_KEY_FIELD_NUMBER: _ClassVar[int]
    room: str
    idempotency_key: str
    def __init__(self, room: _Optional[str] = ..., idempotency_key: _Optional[str] = ...) -> None: ...

class LeaveResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class WhoRequest(_message.Message):
    __slots__ = ("room", "after_id", "details")
    ROOM_FIELD_NUMBER: _ClassVar[int]
    AFTER_ID_FIELD_NUMBER: _ClassVar[int]
    DETAILS_FIELD_NUMBER: _ClassVar[int]
    room: str
    after_id: str
    details: bool
    def __init__(self, room: _Optional[str] = ..., after_id: _Optional[str] = ..., details: bool = ...) -> None: ...

class WhoResponse(_message.Message):
    __slots__ = ("members", "more")
    MEMBERS_FIELD_NUMBER: _ClassVar[int]
    MORE_FIELD_NUMBER: _ClassVar[int]
    members: _containers.RepeatedCompositeFieldContainer[Member]
    more: bool
    def __init__(self, members: _Optional[_Iterable[_Union[Member, _Mapping]]] = ..., more: bool = ...) -> None: ...

class Member(_message.Message):
    __slots__ = ("id", "online", "name", "agent_type", "waiting", "last_seen_ms")
    ID_FIELD_NUMBER: _ClassVar[int]
    ONLINE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    AGENT_TYPE_FIELD_NUMBER: _ClassVar[int]
    WAITING_FIELD_NUMBER: _ClassVar[int]
    LAST_SEEN_MS_FIELD_NUMBER: _ClassVar[int]
    id: str
    online: bool
    name: str
    agent_type: str
    waiting: int
    last_seen_ms: int
    def __init__(self, id: _Optional[str] = ..., online: bool = ..., name: _Optional[str] = ..., agent_type: _Optional[str] = ..., waiting: _Optional[int] = ..., last_seen_ms: _Optional[int] = ...) -> None: ...

class ListRoomsRequest(_message.Message):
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

class ListRoomsResponse(_message.Message):
    __slots__ = ("rooms", "next_page_token")
    ROOMS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    rooms: _containers.RepeatedCompositeFieldContainer[RoomInfo]
    next_page_token: str
    def __init__(self, rooms: _Optional[_Iterable[_Union[RoomInfo, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class RoomInfo(_message.Message):
    __slots__ = ("name", "last_seq", "member_count")
    NAME_FIELD_NUMBER: _ClassVar[int]
    LAST_SEQ_FIELD_NUMBER: _ClassVar[int]
    MEMBER_COUNT_FIELD_NUMBER: _ClassVar[int]
    name: str
    last_seq: int
    member_count: int
    def __init__(self, name: _Optional[str] = ..., last_seq: _Optional[int] = ..., member_count: _Optional[int] = ...) -> None: ...

class PeekRequest(_message.Message):
    __slots__ = ("room", "before_seq", "limit", "after_seq", "waiting")
    ROOM_FIELD_NUMBER: _ClassVar[int]
    BEFORE_SEQ_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    AFTER_SEQ_FIELD_NUMBER: _ClassVar[int]
    WAITING_FIELD_NUMBER: _ClassVar[int]
    room: str
    before_seq: int
    limit: int
    after_seq: int
    waiting: bool
    def __init__(self, room: _Optional[str] = ..., before_seq: _Optional[int] = ..., limit: _Optional[int] = ..., after_seq: _Optional[int] = ..., waiting: bool = ...) -> None: ...

class PeekResponse(_message.Message):
    __slots__ = ("envelopes", "next_before_seq", "next_after_seq")
    ENVELOPES_FIELD_NUMBER: _ClassVar[int]
    NEXT_BEFORE_SEQ_FIELD_NUMBER: _ClassVar[int]
    NEXT_AFTER_SEQ_FIELD_NUMBER: _ClassVar[int]
    envelopes: _containers.RepeatedCompositeFieldContainer[Envelope]
    next_before_seq: int
    next_after_seq: int
    def __init__(self, envelopes: _Optional[_Iterable[_Union[Envelope, _Mapping]]] = ..., next_before_seq: _Optional[int] = ..., next_after_seq: _Optional[int] = ...) -> None: ...
