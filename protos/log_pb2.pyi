from raftcast.protos import cluster_pb2 as _cluster_pb2
from raftcast.protos import watch_pb2 as _watch_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class JournalRecord(_message.Message):
    __slots__ = ("sequence", "term", "vote", "commit_index", "first_index", "entries")
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    TERM_FIELD_NUMBER: _ClassVar[int]
    VOTE_FIELD_NUMBER: _ClassVar[int]
    COMMIT_INDEX_FIELD_NUMBER: _ClassVar[int]
    FIRST_INDEX_FIELD_NUMBER: _ClassVar[int]
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    sequence: int
    term: int
    vote: str
    commit_index: int
    first_index: int
    entries: _containers.RepeatedCompositeFieldContainer[LogEntry]
    def __init__(self, sequence: _Optional[int] = ..., term: _Optional[int] = ..., vote: _Optional[str] = ..., commit_index: _Optional[int] = ..., first_index: _Optional[int] = ..., entries: _Optional[_Iterable[_Union[LogEntry, _Mapping]]] = ...) -> None: ...

class LogEntry(_message.Message):
    __slots__ = ("term", "payload")
    TERM_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_FIELD_NUMBER: _ClassVar[int]
    term: int
    payload: bytes
    def __init__(self, term: _Optional[int] = ..., payload: _Optional[bytes] = ...) -> None: ...

class Batch(_message.Message):
    __slots__ = ("format", "id", "deadline_ms", "log_time_ms", "commands")
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    DEADLINE_MS_FIELD_NUMBER: _ClassVar[int]
    LOG_TIME_MS_FIELD_NUMBER: _ClassVar[int]
    COMMANDS_FIELD_NUMBER: _ClassVar[int]
    format: int
    id: bytes
    deadline_ms: int
    log_time_ms: int
    commands: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, format: _Optional[int] = ..., id: _Optional[bytes] = ..., deadline_ms: _Optional[int] = ..., log_time_ms: _Optional[int] = ..., commands: _Optional[_Iterable[bytes]] = ...) -> None: ...

class Command(_message.Message):
    __slots__ = ("author", "time_ms", "fingerprint", "publish", "rollback", "settings")
    AUTHOR_FIELD_NUMBER: _ClassVar[int]
    TIME_MS_FIELD_NUMBER: _ClassVar[int]
    FINGERPRINT_FIELD_NUMBER: _ClassVar[int]
    PUBLISH_FIELD_NUMBER: _ClassVar[int]
    ROLLBACK_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    author: str
    time_ms: int
    fingerprint: bytes
    publish: _watch_pb2.PublishRequest
    rollback: _watch_pb2.RollbackRequest
    settings: _cluster_pb2.SettingsRequest
    def __init__(self, author: _Optional[str] = ..., time_ms: _Optional[int] = ..., fingerprint: _Optional[bytes] = ..., publish: _Optional[_Union[_watch_pb2.PublishRequest, _Mapping]] = ..., rollback: _Optional[_Union[_watch_pb2.RollbackRequest, _Mapping]] = ..., settings: _Optional[_Union[_cluster_pb2.SettingsRequest, _Mapping]] = ...) -> None: ...
