from raftcast.protos import options_pb2 as _options_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class File(_message.Message):
    __slots__ = ("text", "format", "raw")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    RAW_FIELD_NUMBER: _ClassVar[int]
    text: str
    format: str
    raw: bool
    def __init__(self, text: _Optional[str] = ..., format: _Optional[str] = ..., raw: bool = ...) -> None: ...

class PublishRequest(_message.Message):
    __slots__ = ("project", "branch", "set", "delete", "comment", "if_version", "epoch", "idempotency_key", "file", "drop_file", "lease", "fence")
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
    FILE_FIELD_NUMBER: _ClassVar[int]
    DROP_FILE_FIELD_NUMBER: _ClassVar[int]
    LEASE_FIELD_NUMBER: _ClassVar[int]
    FENCE_FIELD_NUMBER: _ClassVar[int]
    project: str
    branch: str
    set: _containers.ScalarMap[str, str]
    delete: _containers.RepeatedScalarFieldContainer[str]
    comment: str
    if_version: int
    epoch: str
    idempotency_key: str
    file: File
    drop_file: bool
    lease: int
    fence: int
    def __init__(self, project: _Optional[str] = ..., branch: _Optional[str] = ..., set: _Optional[_Mapping[str, str]] = ..., delete: _Optional[_Iterable[str]] = ..., comment: _Optional[str] = ..., if_version: _Optional[int] = ..., epoch: _Optional[str] = ..., idempotency_key: _Optional[str] = ..., file: _Optional[_Union[File, _Mapping]] = ..., drop_file: bool = ..., lease: _Optional[int] = ..., fence: _Optional[int] = ...) -> None: ...

class DocumentWrite(_message.Message):
    __slots__ = ("project", "branch", "set", "delete", "if_version", "file", "drop_file")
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
    IF_VERSION_FIELD_NUMBER: _ClassVar[int]
    FILE_FIELD_NUMBER: _ClassVar[int]
    DROP_FILE_FIELD_NUMBER: _ClassVar[int]
    project: str
    branch: str
    set: _containers.ScalarMap[str, str]
    delete: _containers.RepeatedScalarFieldContainer[str]
    if_version: int
    file: File
    drop_file: bool
    def __init__(self, project: _Optional[str] = ..., branch: _Optional[str] = ..., set: _Optional[_Mapping[str, str]] = ..., delete: _Optional[_Iterable[str]] = ..., if_version: _Optional[int] = ..., file: _Optional[_Union[File, _Mapping]] = ..., drop_file: bool = ...) -> None: ...

class PublishManyRequest(_message.Message):
    __slots__ = ("writes", "comment", "epoch", "idempotency_key", "fence")
    WRITES_FIELD_NUMBER: _ClassVar[int]
    COMMENT_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    IDEMPOTENCY_KEY_FIELD_NUMBER: _ClassVar[int]
    FENCE_FIELD_NUMBER: _ClassVar[int]
    writes: _containers.RepeatedCompositeFieldContainer[DocumentWrite]
    comment: str
    epoch: str
    idempotency_key: str
    fence: int
    def __init__(self, writes: _Optional[_Iterable[_Union[DocumentWrite, _Mapping]]] = ..., comment: _Optional[str] = ..., epoch: _Optional[str] = ..., idempotency_key: _Optional[str] = ..., fence: _Optional[int] = ...) -> None: ...

class PublishManyResponse(_message.Message):
    __slots__ = ("results", "epoch")
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    results: _containers.RepeatedCompositeFieldContainer[PublishResponse]
    epoch: str
    def __init__(self, results: _Optional[_Iterable[_Union[PublishResponse, _Mapping]]] = ..., epoch: _Optional[str] = ...) -> None: ...

class CheckRequest(_message.Message):
    __slots__ = ("writes",)
    WRITES_FIELD_NUMBER: _ClassVar[int]
    writes: _containers.RepeatedCompositeFieldContainer[DocumentWrite]
    def __init__(self, writes: _Optional[_Iterable[_Union[DocumentWrite, _Mapping]]] = ...) -> None: ...

class CheckResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class PromoteRequest(_message.Message):
    __slots__ = ("project", "branch", "from_project", "from_branch", "version", "except_prefixes", "drop_file", "comment", "if_version", "epoch", "idempotency_key", "fence")
    PROJECT_FIELD_NUMBER: _ClassVar[int]
    BRANCH_FIELD_NUMBER: _ClassVar[int]
    FROM_PROJECT_FIELD_NUMBER: _ClassVar[int]
    FROM_BRANCH_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    EXCEPT_PREFIXES_FIELD_NUMBER: _ClassVar[int]
    DROP_FILE_FIELD_NUMBER: _ClassVar[int]
    COMMENT_FIELD_NUMBER: _ClassVar[int]
    IF_VERSION_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    IDEMPOTENCY_KEY_FIELD_NUMBER: _ClassVar[int]
    FENCE_FIELD_NUMBER: _ClassVar[int]
    project: str
    branch: str
    from_project: str
    from_branch: str
    version: int
    except_prefixes: _containers.RepeatedScalarFieldContainer[str]
    drop_file: bool
    comment: str
    if_version: int
    epoch: str
    idempotency_key: str
    fence: int
    def __init__(self, project: _Optional[str] = ..., branch: _Optional[str] = ..., from_project: _Optional[str] = ..., from_branch: _Optional[str] = ..., version: _Optional[int] = ..., except_prefixes: _Optional[_Iterable[str]] = ..., drop_file: bool = ..., comment: _Optional[str] = ..., if_version: _Optional[int] = ..., epoch: _Optional[str] = ..., idempotency_key: _Optional[str] = ..., fence: _Optional[int] = ...) -> None: ...

class RedactRequest(_message.Message):
    __slots__ = ("project", "branch", "key", "files", "idempotency_key")
    PROJECT_FIELD_NUMBER: _ClassVar[int]
    BRANCH_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    IDEMPOTENCY_KEY_FIELD_NUMBER: _ClassVar[int]
    project: str
    branch: str
    key: str
    files: bool
    idempotency_key: str
    def __init__(self, project: _Optional[str] = ..., branch: _Optional[str] = ..., key: _Optional[str] = ..., files: bool = ..., idempotency_key: _Optional[str] = ...) -> None: ...

class RedactResponse(_message.Message):
    __slots__ = ("versions", "copies", "pending_nodes")
    VERSIONS_FIELD_NUMBER: _ClassVar[int]
    COPIES_FIELD_NUMBER: _ClassVar[int]
    PENDING_NODES_FIELD_NUMBER: _ClassVar[int]
    versions: int
    copies: _containers.RepeatedScalarFieldContainer[str]
    pending_nodes: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, versions: _Optional[int] = ..., copies: _Optional[_Iterable[str]] = ..., pending_nodes: _Optional[_Iterable[str]] = ...) -> None: ...

class SetSchemaRequest(_message.Message):
    __slots__ = ("pattern", "schema", "idempotency_key")
    PATTERN_FIELD_NUMBER: _ClassVar[int]
    SCHEMA_FIELD_NUMBER: _ClassVar[int]
    IDEMPOTENCY_KEY_FIELD_NUMBER: _ClassVar[int]
    pattern: str
    schema: str
    idempotency_key: str
    def __init__(self, pattern: _Optional[str] = ..., schema: _Optional[str] = ..., idempotency_key: _Optional[str] = ...) -> None: ...

class CheckDocumentsRequest(_message.Message):
    __slots__ = ("pattern", "page_token")
    PATTERN_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    pattern: str
    page_token: str
    def __init__(self, pattern: _Optional[str] = ..., page_token: _Optional[str] = ...) -> None: ...

class CheckDocumentsResponse(_message.Message):
    __slots__ = ("violations", "next_page_token")
    VIOLATIONS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    violations: _containers.RepeatedCompositeFieldContainer[Violation]
    next_page_token: str
    def __init__(self, violations: _Optional[_Iterable[_Union[Violation, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class Violation(_message.Message):
    __slots__ = ("project", "branch", "reason")
    PROJECT_FIELD_NUMBER: _ClassVar[int]
    BRANCH_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    project: str
    branch: str
    reason: str
    def __init__(self, project: _Optional[str] = ..., branch: _Optional[str] = ..., reason: _Optional[str] = ...) -> None: ...

class ListSchemasRequest(_message.Message):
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

class ListSchemasResponse(_message.Message):
    __slots__ = ("schemas", "next_page_token")
    SCHEMAS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    schemas: _containers.RepeatedCompositeFieldContainer[Schema]
    next_page_token: str
    def __init__(self, schemas: _Optional[_Iterable[_Union[Schema, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class Schema(_message.Message):
    __slots__ = ("pattern", "schema")
    PATTERN_FIELD_NUMBER: _ClassVar[int]
    SCHEMA_FIELD_NUMBER: _ClassVar[int]
    pattern: str
    schema: str
    def __init__(self, pattern: _Optional[str] = ..., schema: _Optional[str] = ...) -> None: ...

class DeleteSchemaRequest(_message.Message):
    __slots__ = ("pattern", "idempotency_key")
    PATTERN_FIELD_NUMBER: _ClassVar[int]
    IDEMPOTENCY_KEY_FIELD_NUMBER: _ClassVar[int]
    pattern: str
    idempotency_key: str
    def __init__(self, pattern: _Optional[str] = ..., idempotency_key: _Optional[str] = ...) -> None: ...

class DeleteSchemaResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class RollbackRequest(_message.Message):
    __slots__ = ("project", "branch", "version", "comment", "if_version", "epoch", "idempotency_key", "fence")
    PROJECT_FIELD_NUMBER: _ClassVar[int]
    BRANCH_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    COMMENT_FIELD_NUMBER: _ClassVar[int]
    IF_VERSION_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    IDEMPOTENCY_KEY_FIELD_NUMBER: _ClassVar[int]
    FENCE_FIELD_NUMBER: _ClassVar[int]
    project: str
    branch: str
    version: int
    comment: str
    if_version: int
    epoch: str
    idempotency_key: str
    fence: int
    def __init__(self, project: _Optional[str] = ..., branch: _Optional[str] = ..., version: _Optional[int] = ..., comment: _Optional[str] = ..., if_version: _Optional[int] = ..., epoch: _Optional[str] = ..., idempotency_key: _Optional[str] = ..., fence: _Optional[int] = ...) -> None: ...

class DeleteRequest(_message.Message):
    __slots__ = ("project", "branch", "comment", "if_version", "epoch", "idempotency_key", "fence")
    PROJECT_FIELD_NUMBER: _ClassVar[int]
    BRANCH_FIELD_NUMBER: _ClassVar[int]
    COMMENT_FIELD_NUMBER: _ClassVar[int]
    IF_VERSION_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    IDEMPOTENCY_KEY_FIELD_NUMBER: _ClassVar[int]
    FENCE_FIELD_NUMBER: _ClassVar[int]
    project: str
    branch: str
    comment: str
    if_version: int
    epoch: str
    idempotency_key: str
    fence: int
    def __init__(self, project: _Optional[str] = ..., branch: _Optional[str] = ..., comment: _Optional[str] = ..., if_version: _Optional[int] = ..., epoch: _Optional[str] = ..., idempotency_key: _Optional[str] = ..., fence: _Optional[int] = ...) -> None: ...

class PublishResponse(_message.Message):
    __slots__ = ("version", "epoch", "unchanged", "notice")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    UNCHANGED_FIELD_NUMBER: _ClassVar[int]
    NOTICE_FIELD_NUMBER: _ClassVar[int]
    version: int
    epoch: str
    unchanged: bool
    notice: str
    def __init__(self, version: _Optional[int] = ..., epoch: _Optional[str] = ..., unchanged: bool = ..., notice: _Optional[str] = ...) -> None: ...

class GetRequest(_message.Message):
    __slots__ = ("project", "branch", "version", "stale", "page_token", "prefix", "key")
    PROJECT_FIELD_NUMBER: _ClassVar[int]
    BRANCH_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    STALE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    PREFIX_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    project: str
    branch: str
    version: int
    stale: bool
    page_token: str
    prefix: str
    key: str
    def __init__(self, project: _Optional[str] = ..., branch: _Optional[str] = ..., version: _Optional[int] = ..., stale: bool = ..., page_token: _Optional[str] = ..., prefix: _Optional[str] = ..., key: _Optional[str] = ...) -> None: ...

class GetResponse(_message.Message):
    __slots__ = ("version", "epoch", "data", "next_page_token", "removed", "file")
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
    FILE_FIELD_NUMBER: _ClassVar[int]
    version: int
    epoch: str
    data: _containers.ScalarMap[str, str]
    next_page_token: str
    removed: bool
    file: File
    def __init__(self, version: _Optional[int] = ..., epoch: _Optional[str] = ..., data: _Optional[_Mapping[str, str]] = ..., next_page_token: _Optional[str] = ..., removed: bool = ..., file: _Optional[_Union[File, _Mapping]] = ...) -> None: ...

class HistoryRequest(_message.Message):
    __slots__ = ("project", "branch", "before_version", "limit", "accept_removed", "key")
    PROJECT_FIELD_NUMBER: _ClassVar[int]
    BRANCH_FIELD_NUMBER: _ClassVar[int]
    BEFORE_VERSION_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    ACCEPT_REMOVED_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    project: str
    branch: str
    before_version: int
    limit: int
    accept_removed: bool
    key: str
    def __init__(self, project: _Optional[str] = ..., branch: _Optional[str] = ..., before_version: _Optional[int] = ..., limit: _Optional[int] = ..., accept_removed: bool = ..., key: _Optional[str] = ...) -> None: ...

class HistoryResponse(_message.Message):
    __slots__ = ("changes", "more", "epoch", "next_before_version")
    CHANGES_FIELD_NUMBER: _ClassVar[int]
    MORE_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    NEXT_BEFORE_VERSION_FIELD_NUMBER: _ClassVar[int]
    changes: _containers.RepeatedCompositeFieldContainer[Change]
    more: bool
    epoch: str
    next_before_version: int
    def __init__(self, changes: _Optional[_Iterable[_Union[Change, _Mapping]]] = ..., more: bool = ..., epoch: _Optional[str] = ..., next_before_version: _Optional[int] = ...) -> None: ...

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
    __slots__ = ("version", "changed", "deleted", "author", "time_ms", "comment", "removed", "keys_omitted", "file", "file_dropped", "redacted", "redacted_keys", "redacted_changes", "redacted_file")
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
    FILE_FIELD_NUMBER: _ClassVar[int]
    FILE_DROPPED_FIELD_NUMBER: _ClassVar[int]
    REDACTED_FIELD_NUMBER: _ClassVar[int]
    REDACTED_KEYS_FIELD_NUMBER: _ClassVar[int]
    REDACTED_CHANGES_FIELD_NUMBER: _ClassVar[int]
    REDACTED_FILE_FIELD_NUMBER: _ClassVar[int]
    version: int
    changed: _containers.ScalarMap[str, str]
    deleted: _containers.RepeatedScalarFieldContainer[str]
    author: str
    time_ms: int
    comment: str
    removed: bool
    keys_omitted: bool
    file: File
    file_dropped: bool
    redacted: bool
    redacted_keys: _containers.RepeatedScalarFieldContainer[str]
    redacted_changes: _containers.RepeatedScalarFieldContainer[str]
    redacted_file: bool
    def __init__(self, version: _Optional[int] = ..., changed: _Optional[_Mapping[str, str]] = ..., deleted: _Optional[_Iterable[str]] = ..., author: _Optional[str] = ..., time_ms: _Optional[int] = ..., comment: _Optional[str] = ..., removed: bool = ..., keys_omitted: bool = ..., file: _Optional[_Union[File, _Mapping]] = ..., file_dropped: bool = ..., redacted: bool = ..., redacted_keys: _Optional[_Iterable[str]] = ..., redacted_changes: _Optional[_Iterable[str]] = ..., redacted_file: bool = ...) -> None: ...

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
    def __init__(self, project: _Optional[str] = ..., branch: _Optional[str] = ..., after_version: _Optional[int] = ..., epoch: _Optional[str] = ..., prefix: _Optional[str] = ..., snapshot: bool = ..., accept_removed: bool = ...) -> None: ...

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
    __slots__ = ("version", "data", "last", "removed", "file")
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
    FILE_FIELD_NUMBER: _ClassVar[int]
    version: int
    data: _containers.ScalarMap[str, str]
    last: bool
    removed: bool
    file: File
    def __init__(self, version: _Optional[int] = ..., data: _Optional[_Mapping[str, str]] = ..., last: bool = ..., removed: bool = ..., file: _Optional[_Union[File, _Mapping]] = ...) -> None: ...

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

class WatchAllRequest(_message.Message):
    __slots__ = ("prefix", "snapshot", "after")
    PREFIX_FIELD_NUMBER: _ClassVar[int]
    SNAPSHOT_FIELD_NUMBER: _ClassVar[int]
    AFTER_FIELD_NUMBER: _ClassVar[int]
    prefix: str
    snapshot: bool
    after: str
    def __init__(self, prefix: _Optional[str] = ..., snapshot: bool = ..., after: _Optional[str] = ...) -> None: ...

class WatchAllResponse(_message.Message):
    __slots__ = ("watching", "snapshot", "loaded", "changes", "keepalive", "snapshot_required")
    WATCHING_FIELD_NUMBER: _ClassVar[int]
    SNAPSHOT_FIELD_NUMBER: _ClassVar[int]
    LOADED_FIELD_NUMBER: _ClassVar[int]
    CHANGES_FIELD_NUMBER: _ClassVar[int]
    KEEPALIVE_FIELD_NUMBER: _ClassVar[int]
    SNAPSHOT_REQUIRED_FIELD_NUMBER: _ClassVar[int]
    watching: WatchingAll
    snapshot: DocumentChunks
    loaded: Progress
    changes: DocumentChanges
    keepalive: Progress
    snapshot_required: Progress
    def __init__(self, watching: _Optional[_Union[WatchingAll, _Mapping]] = ..., snapshot: _Optional[_Union[DocumentChunks, _Mapping]] = ..., loaded: _Optional[_Union[Progress, _Mapping]] = ..., changes: _Optional[_Union[DocumentChanges, _Mapping]] = ..., keepalive: _Optional[_Union[Progress, _Mapping]] = ..., snapshot_required: _Optional[_Union[Progress, _Mapping]] = ...) -> None: ...

class WatchingAll(_message.Message):
    __slots__ = ("cursor", "epoch", "keepalive_ms", "loading")
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    KEEPALIVE_MS_FIELD_NUMBER: _ClassVar[int]
    LOADING_FIELD_NUMBER: _ClassVar[int]
    cursor: str
    epoch: str
    keepalive_ms: int
    loading: bool
    def __init__(self, cursor: _Optional[str] = ..., epoch: _Optional[str] = ..., keepalive_ms: _Optional[int] = ..., loading: bool = ...) -> None: ...

class DocumentChunks(_message.Message):
    __slots__ = ("chunks",)
    CHUNKS_FIELD_NUMBER: _ClassVar[int]
    chunks: _containers.RepeatedCompositeFieldContainer[DocumentChunk]
    def __init__(self, chunks: _Optional[_Iterable[_Union[DocumentChunk, _Mapping]]] = ...) -> None: ...

class DocumentChunk(_message.Message):
    __slots__ = ("project", "branch", "chunk", "cursor")
    PROJECT_FIELD_NUMBER: _ClassVar[int]
    BRANCH_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    project: str
    branch: str
    chunk: SnapshotChunk
    cursor: str
    def __init__(self, project: _Optional[str] = ..., branch: _Optional[str] = ..., chunk: _Optional[_Union[SnapshotChunk, _Mapping]] = ..., cursor: _Optional[str] = ...) -> None: ...

class DocumentChanges(_message.Message):
    __slots__ = ("changes", "cursor")
    CHANGES_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    changes: _containers.RepeatedCompositeFieldContainer[DocumentChange]
    cursor: str
    def __init__(self, changes: _Optional[_Iterable[_Union[DocumentChange, _Mapping]]] = ..., cursor: _Optional[str] = ...) -> None: ...

class DocumentChange(_message.Message):
    __slots__ = ("project", "branch", "change", "cursor")
    PROJECT_FIELD_NUMBER: _ClassVar[int]
    BRANCH_FIELD_NUMBER: _ClassVar[int]
    CHANGE_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    project: str
    branch: str
    change: Change
    cursor: str
    def __init__(self, project: _Optional[str] = ..., branch: _Optional[str] = ..., change: _Optional[_Union[Change, _Mapping]] = ..., cursor: _Optional[str] = ...) -> None: ...

class Progress(_message.Message):
    __slots__ = ("cursor", "reason")
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    cursor: str
    reason: str
    def __init__(self, cursor: _Optional[str] = ..., reason: _Optional[str] = ...) -> None: ...
