from google.protobuf import descriptor_pb2 as _descriptor_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor
OPERATION_FIELD_NUMBER: _ClassVar[int]
operation: _descriptor.FieldDescriptor
JSON_FIELD_NUMBER: _ClassVar[int]
json: _descriptor.FieldDescriptor
FIRST_FORMAT_FIELD_NUMBER: _ClassVar[int]
first_format: _descriptor.FieldDescriptor

class Operation(_message.Message):
    __slots__ = ("grant", "grant_only_with", "idempotency_scope", "http", "first_format", "scans_document")
    GRANT_FIELD_NUMBER: _ClassVar[int]
    GRANT_ONLY_WITH_FIELD_NUMBER: _ClassVar[int]
    IDEMPOTENCY_SCOPE_FIELD_NUMBER: _ClassVar[int]
    HTTP_FIELD_NUMBER: _ClassVar[int]
    FIRST_FORMAT_FIELD_NUMBER: _ClassVar[int]
    SCANS_DOCUMENT_FIELD_NUMBER: _ClassVar[int]
    grant: str
    grant_only_with: str
    idempotency_scope: str
    http: _containers.RepeatedCompositeFieldContainer[Route]
    first_format: int
    scans_document: bool
    def __init__(self, grant: _Optional[str] = ..., grant_only_with: _Optional[str] = ..., idempotency_scope: _Optional[str] = ..., http: _Optional[_Iterable[_Union[Route, _Mapping]]] = ..., first_format: _Optional[int] = ..., scans_document: bool = ...) -> None: ...

class Route(_message.Message):
    __slots__ = ("route", "body", "omit")
    ROUTE_FIELD_NUMBER: _ClassVar[int]
    BODY_FIELD_NUMBER: _ClassVar[int]
    OMIT_FIELD_NUMBER: _ClassVar[int]
    route: str
    body: str
    omit: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, route: _Optional[str] = ..., body: _Optional[str] = ..., omit: _Optional[_Iterable[str]] = ...) -> None: ...

class JsonForm(_message.Message):
    __slots__ = ("name", "text", "omit_empty", "output_only", "unwrap", "one_of", "positive_in_query", "most_in_query")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    OMIT_EMPTY_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_ONLY_FIELD_NUMBER: _ClassVar[int]
    UNWRAP_FIELD_NUMBER: _ClassVar[int]
    ONE_OF_FIELD_NUMBER: _ClassVar[int]
    POSITIVE_IN_QUERY_FIELD_NUMBER: _ClassVar[int]
    MOST_IN_QUERY_FIELD_NUMBER: _ClassVar[int]
    name: str
    text: bool
    omit_empty: bool
    output_only: bool
    unwrap: bool
    one_of: _containers.RepeatedScalarFieldContainer[str]
    positive_in_query: bool
    most_in_query: int
    def __init__(self, name: _Optional[str] = ..., text: bool = ..., omit_empty: bool = ..., output_only: bool = ..., unwrap: bool = ..., one_of: _Optional[_Iterable[str]] = ..., positive_in_query: bool = ..., most_in_query: _Optional[int] = ...) -> None: ...
