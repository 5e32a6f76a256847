from raftcast.protos import options_pb2 as _options_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class PublishRequest(_message.Message):
    __slots__ = ("project", "branch", "set", "delete", "comment", "if_version", "epoch", "idempotency_key")
    class SetEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    PROJECT_FIELD_NUMBER: _ClassVar[int]
    BRANCH_FIELD_NUMBER: _ClassVar[int]
    SET_FIELD_NUMBER: _ClassVar[int]
    DELETE_FIELD_NUMBER: _ClassVar[int]
    COMMENT_FIELD_NUMBER: _ClassVar[int]
    IF_VERSION_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    IDEMPOTENCY_KEY_FIELD_NUMBER: _ClassVar[int]
    project: str
    branch: str
    set: _containers.ScalarMap[str, str]
    delete: _containers.RepeatedScalarFieldContainer[str]
    comment: str
    if_version: int
    epoch: str
    idempotency_key: str
    def __init__(self, project: _Optional[str] = ..., branch: _Optional[str] = ..., set: _Optional[_Mapping[str, str]] = ..., delete: _Optional[_Iterable[str]] = ..., comment: _Optional[str] = ..., if_version: _Optional[int] = ..., epoch: _Optional[str] = ..., idempotency_key: _Optional[str] = ...) -> None: ...

class RollbackRequest(_message.Message):
    __slots__ = ("project", "branch", "version", "comment", "if_version", "epoch", "idempotency_key")
    PROJECT_FIELD_NUMBER: _ClassVar[int]
    BRANCH_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    COMMENT_FIELD_NUMBER: _ClassVar[int]
    IF_VERSION_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    IDEMPOTENCY_KEY_FIELD_NUMBER: _ClassVar[int]
    project: str
    branch: str
    version: int
    comment: str
    if_version: int
    epoch: str
    idempotency_key: str
    def __init__(self, project: _Optional[str] = ..., branch: _Optional[str] = ..., version: _Optional[int] = ..., comment: _Optional[str] = ..., if_version: _Optional[int] = ..., epoch: _Optional[str] = ..., idempotency_key: _Optional[str] = ...) -> None: ...

class DeleteRequest(_message.Message):
    __slots__ = ("project", "branch", "comment", "if_version", "epoch", "idempotency_key")
    PROJECT_FIELD_NUMBER: _ClassVar[int]
    BRANCH_FIELD_NUMBER: _ClassVar[int]
    COMMENT_FIELD_NUMBER: _ClassVar[int]
    IF_VERSION_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    IDEMPOTENCY_KEY_FIELD_NUMBER: _ClassVar[int]
    project: str
    branch: str
    comment: str
    if_version: int
    epoch: str
    idempotency_key: str
    def __init__(self, project: _Optional[str] = ..., branch: _Optional[str] = ..., comment: _Optional[str] = ..., if_version: _Optional[int] = ..., epoch: _Optional[str] = ..., idempotency_key: _Optional[str] = ...) -> None: ...

class PublishResponse(_message.Message):
    __slots__ = ("version", "epoch")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    version: int
    epoch: str
    def __init__(self, version: _Optional[int] = ..., epoch: _Optional[str] = ...) -> None: ...

class GetRequest(_message.Message):
    __slots__ = ("project", "branch", "version", "stale", "page_token")
    PROJECT_FIELD_NUMBER: _ClassVar[int]
    BRANCH_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    STALE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    project: str
    branch: str
    version: int
    stale: bool
    page_token: str
    def __init__(self, project: _Optional[str] = ..., branch: _Optional[str] = ..., version: _Optional[int] = ..., stale: _Optional[bool] = ..., page_token: _Optional[str] = ...) -> None: ...

class GetResponse(_message.Message):
    __slots__ = ("version", "epoch", "data", "next_page_token", "removed")
    class DataEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    VERSION_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    REMOVED_FIELD_NUMBER: _ClassVar[int]
    version: int
    epoch: str
    data: _containers.ScalarMap[str, str]
    next_page_token: str
    removed: bool
    def __init__(self, version: _Optional[int] = ..., epoch: _Optional[str] = ..., data: _Optional[_Mapping[str, str]] = ..., next_page_token: _Optional[str] = ..., removed: _Optional[bool] = ...) -> None: ...

class HistoryRequest(_message.Message):
    __slots__ = ("project", "branch", "before_version", "limit", "accept_removed")
    PROJECT_FIELD_NUMBER: _ClassVar[int]
    BRANCH_FIELD_NUMBER: _ClassVar[int]
    BEFORE_VERSION_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    ACCEPT_REMOVED_FIELD_NUMBER: _ClassVar[int]
    project: str
    branch: str
    before_version: int
    limit: int
    accept_removed: bool
    def __init__(self, project: _Optional[str] = ..., branch: _Optional[str] = ..., before_version: _Optional[int] = ..., limit: _Optional[int] = ..., accept_removed: _Optional[bool] = ...) -> None: ...

class HistoryResponse(_message.Message):
    __slots__ = ("changes", "more", "epoch")
    CHANGES_FIELD_NUMBER: _ClassVar[int]
    MORE_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    changes: _containers.RepeatedCompositeFieldContainer[Change]
    more: bool
    epoch: str
    def __init__(self, changes: _Optional[_Iterable[_Union[Change, _Mapping]]] = ..., more: _Optional[bool] = ..., epoch: _Optional[str] = ...) -> None: ...

class ListDocumentsRequest(_message.Message):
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

class ListDocumentsResponse(_message.Message):
    __slots__ = ("documents", "next_page_token")
    DOCUMENTS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    documents: _containers.RepeatedCompositeFieldContainer[DocumentInfo]
    next_page_token: str
    def __init__(self, documents: _Optional[_Iterable[_Union[DocumentInfo, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class DocumentInfo(_message.Message):
    __slots__ = ("project", "branch", "version", "key_count", "size_bytes")
    PROJECT_FIELD_NUMBER: _ClassVar[int]
    BRANCH_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    KEY_COUNT_FIELD_NUMBER: _ClassVar[int]
    SIZE_BYTES_FIELD_NUMBER: _ClassVar[int]
    project: str
    branch: str
    version: int
    key_count: int
    size_bytes: int
    def __init__(self, project: _Optional[str] = ..., branch: _Optional[str] = ..., version: _Optional[int] = ..., key_count: _Optional[int] = ..., size_bytes: _Optional[int] = ...) -> None: ...

class Change(_message.Message):
    __slots__ = ("version", "changed", "deleted", "author", "time_ms", "comment", "removed", "keys_omitted")
    class ChangedEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    VERSION_FIELD_NUMBER: _ClassVar[int]
    CHANGED_FIELD_NUMBER: _ClassVar[int]
    DELETED_FIELD_NUMBER: _ClassVar[int]
    AUTHOR_FIELD_NUMBER: _ClassVar[int]
    TIME_MS_FIELD_NUMBER: _ClassVar[int]
    COMMENT_FIELD_NUMBER: _ClassVar[int]
    REMOVED_FIELD_NUMBER: _ClassVar[int]
    KEYS_OMITTED_FIELD_NUMBER: _ClassVar[int]
    version: int
    changed: _containers.ScalarMap[str, str]
    deleted: _containers.RepeatedScalarFieldContainer[str]
    author: str
    time_ms: int
    comment: str
    removed: bool
    keys_omitted: bool
    def __init__(self, version: _Optional[int] = ..., changed: _Optional[_Mapping[str, str]] = ..., deleted: _Optional[_Iterable[str]] = ..., author: _Optional[str] = ..., time_ms: _Optional[int] = ..., comment: _Optional[str] = ..., removed: _Optional[bool] = ..., keys_omitted: _Optional[bool] = ...) -> None: ...

class WatchRequest(_message.Message):
    __slots__ = ("project", "branch", "after_version", "epoch", "prefix", "snapshot", "accept_removed")
    PROJECT_FIELD_NUMBER: _ClassVar[int]
    BRANCH_FIELD_NUMBER: _ClassVar[int]
    AFTER_VERSION_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    PREFIX_FIELD_NUMBER: _ClassVar[int]
    SNAPSHOT_FIELD_NUMBER: _ClassVar[int]
    ACCEPT_REMOVED_FIELD_NUMBER: _ClassVar[int]
    project: str
    branch: str
    after_version: int
    epoch: str
    prefix: str
    snapshot: bool
    accept_removed: bool
    def __init__(self, project: _Optional[str] = ..., branch: _Optional[str] = ..., after_version: _Optional[int] = ..., epoch: _Optional[str] = ..., prefix: _Optional[str] = ..., snapshot: _Optional[bool] = ..., accept_removed: _Optional[bool] = ...) -> None: ...

class WatchResponse(_message.Message):
    __slots__ = ("watching", "snapshot", "changes", "keepalive", "snapshot_required")
    WATCHING_FIELD_NUMBER: _ClassVar[int]
    SNAPSHOT_FIELD_NUMBER: _ClassVar[int]
    CHANGES_FIELD_NUMBER: _ClassVar[int]
    KEEPALIVE_FIELD_NUMBER: _ClassVar[int]
    SNAPSHOT_REQUIRED_FIELD_NUMBER: _ClassVar[int]
    watching: Watching
    snapshot: SnapshotChunk
    changes: Changes
    keepalive: Keepalive
    snapshot_required: SnapshotRequired
    def __init__(self, watching: _Optional[_Union[Watching, _Mapping]] = ..., snapshot: _Optional[_Union[SnapshotChunk, _Mapping]] = ..., changes: _Optional[_Union[Changes, _Mapping]] = ..., keepalive: _Optional[_Union[Keepalive, _Mapping]] = ..., snapshot_required: _Optional[_Union[SnapshotRequired, _Mapping]] = ...) -> None: ...

class Watching(_message.Message):
    __slots__ = ("version", "epoch", "keepalive_ms")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    KEEPALIVE_MS_FIELD_NUMBER: _ClassVar[int]
    version: int
    epoch: str
    keepalive_ms: int
    def __init__(self, version: _Optional[int] = ..., epoch: _Optional[str] = ..., keepalive_ms: _Optional[int] = ...) -> None: ...

class SnapshotChunk(_message.Message):
    __slots__ = ("version", "data", "last", "removed")
    class DataEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    VERSION_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    LAST_FIELD_NUMBER: _ClassVar[int]
    REMOVED_FIELD_NUMBER: _ClassVar[int]
    version: int
    data: _containers.ScalarMap[str, str]
    last: bool
    removed: bool
    def __init__(self, version: _Optional[int] = ..., data: _Optional[_Mapping[str, str]] = ..., last: _Optional[bool] = ..., removed: _Optional[bool] = ...) -> None: ...

class Changes(_message.Message):
    __slots__ = ("changes", "version")
    CHANGES_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    changes: _containers.RepeatedCompositeFieldContainer[Change]
    version: int
    def __init__(self, changes: _Optional[_Iterable[_Union[Change, _Mapping]]] = ..., version: _Optional[int] = ...) -> None: ...

class Keepalive(_message.Message):
    __slots__ = ("version",)
    VERSION_FIELD_NUMBER: _ClassVar[int]
    version: int
    def __init__(self, version: _Optional[int] = ...) -> None: ...

class SnapshotRequired(_message.Message):
    __slots__ = ("version", "reason")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    version: int
    reason: str
    def __init__(self, version: _Optional[int] = ..., reason: _Optional[str] = ...) -> None: ...
