"""The worker process: derives a file's keys, and checks content against schemas.

No message holds a value of the content, which may be a secret.
"""

import contextlib
import functools
import json
import os
import resource
import signal
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from multiprocessing.connection import Connection
from typing import Any, NoReturn

import jsonschema
import referencing.jsonschema
from jsonschema_specifications import REGISTRY as METASCHEMAS
from referencing.exceptions import Unresolvable

from raftcast.core import limits
from raftcast.core.errors import LimitExceeded, RaftcastError, ValidationError, naming
from raftcast.core.names import quoted
from raftcast.core.values import check_change_size, encode_value
from raftcast.files.formats import RAW, Format, NoKeysError
from raftcast.files.nesting import clashes, nest
from raftcast.files.reading import values_in
from raftcast.protos.checks_pb2 import DocumentCheck, Finding, Question, Verdict

_MEMORY_BYTES = 1 * limits.GIB
_RULE_CHARS = 200
_REASON_BYTES = 1000  # A group's verdict may hold a thousand.
_NICENESS = 5


class _TooSlow(BaseException):
    """No library may take it for an error of its own."""


def answer(question: Question, time_limit: Callable[[], AbstractContextManager[Any]]) -> Verdict:
    verdict, too_slow, derived_bytes = Verdict(), set[str](), 0
    contents: dict[str, dict[str, str]] = {}

    @contextlib.contextmanager
    def recording(place: int, name: str) -> Iterator[None]:
        refusal: RaftcastError
        try:
            with time_limit():
                yield
        except RaftcastError as error:
            refusal = error
        except _TooSlow:
            too_slow.add(name)
            refusal = LimitExceeded(f"a check is limited to {limits.MAX_CHECK_SECONDS} s of CPU")
        except MemoryError:
            refusal = LimitExceeded(f"a check is limited to {_MEMORY_BYTES // limits.MIB:,} MiB")
        except RecursionError:
            refusal = ValidationError("the schema refers to itself without end")
        except Exception as error:  # Such as a number too large for `multipleOf`.
            refusal = ValidationError(f"the check failed with {type(error).__name__}")
        else:
            return
        reason = f"{name}: {refusal}".encode()[:_REASON_BYTES].decode(errors="ignore")
        verdict.findings[place].CopyFrom(Finding(code=refusal.code, reason=reason))

    if question.HasField("new_schema"):
        with recording(0, "the schema"):
            _check_schema(question.new_schema)
    for place, check in enumerate(question.checks):
        with recording(place, check.name):
            if check.name in too_slow:
                raise _TooSlow
            if check.HasField("content"):
                contents[check.name] = dict(check.content.values)
            if check.HasField("file"):
                texts = _derive(check, verdict.findings[place])
                check_change_size(derived_bytes := derived_bytes + _size(texts))
            else:
                texts = contents.get(check.name, {}) | dict(check.set)
                for key in check.delete:
                    texts.pop(key, None)
            _validate(check, texts, question.schemas)
            contents[check.name] = texts
    return verdict


def _size(texts: Mapping[str, str]) -> int:
    return sum(len(key.encode()) + len(text.encode()) for key, text in texts.items())


def _derive(check: DocumentCheck, finding: Finding) -> dict[str, str]:
    check.raw = True
    if check.file.format == RAW:
        return {}
    try:
        values = values_in(check.file.text, Format(check.file.format))
        texts = {key: encode_value("a value", value) for key, value in values.items()}
        if _size(texts) > limits.MAX_CHANGE_BYTES:
            raise NoKeysError(f"its keys and values are over {limits.MAX_CHANGE_BYTES:,} bytes")
    except NoKeysError as error:
        finding.notice = str(error)
        if check.patterns:
            raise ValidationError(f"{error}; with a schema, a file must have keys") from None
        return {}
    check.raw = False
    finding.values.update(texts)
    return texts


@functools.lru_cache(64)
def _validator(text: str) -> Any:
    schema = json.loads(text)
    kind = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
    return kind(schema, registry=METASCHEMAS)  # Given a registry, it fetches nothing.


def _check_schema(text: str) -> None:
    if not isinstance(schema := json.loads(text), dict | bool):
        raise ValidationError("it must be an object")
    default = jsonschema.Draft202012Validator
    try:
        is_named = isinstance(schema, dict) and isinstance(schema.get("$schema"), str)
        kind: Any = jsonschema.validators.validator_for(schema if is_named else {}, default=default)
        kind.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise ValidationError(f"at {quoted(error.json_path)}, {error.message}") from None
    dialect = referencing.jsonschema.specification_with(kind.ID_OF(kind.META_SCHEMA) or "")
    root = dialect.create_resource(schema)
    pending = [(root, METASCHEMAS.resolver_with_root(root))]
    for resource_, resolver in pending:
        members = resource_.contents if isinstance(resource_.contents, dict) else {}
        for reference in filter(None, map(members.get, ("$ref", "$dynamicRef"))):
            try:
                resolver.lookup(reference)
            except Unresolvable:
                raise ValidationError(
                    f"$ref {quoted(reference)} is not within it, and nothing is fetched"
                ) from None
        pending += [(each, resolver.in_subresource(each)) for each in resource_.subresources()]
    _validator(text).is_valid({})


def _validate(check: DocumentCheck, texts: Mapping[str, str], schemas: Mapping[str, str]) -> None:
    if not check.patterns:
        return
    for outer, inner in clashes(texts):  # No rule would see the inner key.
        raise ValidationError(
            f"with a schema, the key {quoted(outer)} cannot stand beside {quoted(inner)}"
        )
    tree = nest({key: json.loads(texts[key]) for key in sorted(texts)})
    for pattern in check.patterns:
        with naming(f"it fails the schema for {pattern}"):
            if check.raw:
                raise ValidationError("a raw file has no keys to check")
            errors = _validator(schemas[pattern]).iter_errors(tree)
            if error := jsonschema.exceptions.best_match(errors):
                raise ValidationError(_describe(error))


def _describe(error: Any) -> str:
    path, rule = list(error.absolute_path), error.validator
    if rule == "required" and isinstance(error.validator_value, list):
        missing = next(name for name in error.validator_value if name not in error.instance)
        return f"the key {_key([*path, missing])} is missing, and is required"
    where = f"the key {_key(path)}" if path else "the top level"
    if rule in ("additionalProperties", "unevaluatedProperties", "dependentRequired"):
        return f"{where} breaks the rule {rule}: {error.message}"  # It names only keys.
    if rule is None:
        return f"{where} is not allowed, or has a member that is not"
    wanted = json.dumps(error.validator_value, ensure_ascii=False)
    return f"{where} breaks the rule {rule}: {wanted[:_RULE_CHARS]}"


def _key(path: list[str | int]) -> str:
    parts = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in path)
    return repr("".join(parts).removeprefix("."))


@contextlib.contextmanager
def _cpu_limit() -> Iterator[None]:
    signal.setitimer(signal.ITIMER_PROF, limits.MAX_CHECK_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def _interrupt(*_signal: object) -> NoReturn:
    raise _TooSlow


def _serve(node: Connection) -> None:
    os.nice(_NICENESS)
    with contextlib.suppress(ValueError):  # The limit is lower already, or macOS has none.
        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, _MEMORY_BYTES))
    signal.signal(signal.SIGPROF, _interrupt)
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            question = Question.FromString(node.recv_bytes())
            node.send_bytes(answer(question, _cpu_limit).SerializeToString())


if __name__ == "__main__":
    _serve(Connection(sys.stdin.fileno()))
