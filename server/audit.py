"""One line of log for each request that needs the admin grant: who asked what, and how it ended.

The line is built from the rpc's descriptor, so an operation needs no code for it.
"""

import itertools
import json
import logging
import re
from collections import Counter
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from raftcast.access.authenticator import Principal
from raftcast.access.grants import ADMIN
from raftcast.core import limits
from raftcast.core.clock import Clock
from raftcast.core.credentials import SECRET_PREFIX
from raftcast.core.errors import Forbidden, InternalError, RaftcastError, Unavailable
from raftcast.core.rpcs import Rpc, is_repeated, option_of
from raftcast.protos import options_pb2

log = logging.getLogger(__name__)

_HIDDEN = "[hidden]"
_NOT_SHOWN = ("idempotency_key", "page_token")
_MOST_CHARS = limits.MAX_KEY_BYTES
_MOST_ITEMS = limits.MAX_GRANTS
# Any token can be refused, so only this many refusals get a line each. The rest are counted.
_REFUSALS, _REFUSALS_SECONDS = 20, 10.0


class Audit:
    def __init__(self, clock: Clock, root_token: str | None) -> None:
        self._clock = clock
        # Also where it does not belong, such as in place of a name.
        any_token = rf"{SECRET_PREFIX}[\w-]{{16,}}"
        self._secret = re.compile(
            f"{re.escape(root_token)}|{any_token}" if root_token else any_token
        )
        self._refusals = Counter[tuple[str, str]]()

    def on_refused(self, rpc: Rpc, request: Message, caller: Principal, error: Exception) -> None:
        """For a request that got no further than its checks."""
        if _needs_admin(rpc, request) and self._has_room_for_refusal(caller):
            # One that is malformed may hold anything.
            shown = {"request": self._fields(request)} if isinstance(error, Forbidden) else {}
            self._write(_who(caller), action=rpc.name, **shown, **_failure("refused", error))

    def on_outcome(
        self, rpc: Rpc, request: Message, caller: Principal, outcome: bytes | Exception
    ) -> None:
        if not _needs_admin(rpc, request):
            return
        if isinstance(outcome, bytes):
            end = {"outcome": "started"} if rpc.is_stream else _success(rpc, outcome)
        else:
            is_known = isinstance(outcome, RaftcastError) and not isinstance(outcome, Unavailable)
            end = _failure("refused" if is_known or rpc.is_stream else "unknown", outcome)
        self._write(_who(caller), action=rpc.name, request=self._fields(request), **end)

    def _write(self, who: tuple[str, str], **what: object) -> None:
        record = {"who": self._text(who[0]), "token": who[1], **what}
        log.info("audit: %s", json.dumps(record, ensure_ascii=False), extra={"audit": record})

    def _has_room_for_refusal(self, caller: Principal) -> bool:
        if caller.may(ADMIN):
            return True
        if not self._refusals:
            self._clock.call_later(_REFUSALS_SECONDS, self._count_refusals)
        self._refusals[who := _who(caller)] += 1
        return self._refusals[who] <= _REFUSALS

    def _count_refusals(self) -> None:
        for who, count in self._refusals.items():
            if count > _REFUSALS:
                self._write(who, outcome="refused", more=count - _REFUSALS)
        self._refusals.clear()

    def _fields(self, message: Message) -> dict[str, object]:
        fields = message.ListFields()
        return {f.name: self._field(f, value) for f, value in fields if f.name not in _NOT_SHOWN}

    def _field(self, field: FieldDescriptor, value: Any) -> object:
        is_content = field.type == field.TYPE_BYTES or option_of(field, options_pb2.json).text
        if is_content or field.GetOptions().debug_redact:
            return _HIDDEN
        if field.message_type and field.message_type.GetOptions().map_entry:
            keys = sorted(itertools.islice(value, _MOST_ITEMS))
            return {self._text(str(key)): self._value(value[key]) for key in keys}
        if is_repeated(field):
            return [self._value(item) for item in value[:_MOST_ITEMS]]
        return self._value(value)

    def _value(self, value: object) -> object:
        if isinstance(value, Message):
            return self._fields(value)
        if isinstance(value, str):
            return self._text(value)
        return _HIDDEN if isinstance(value, bytes) else value

    def _text(self, text: str) -> str:
        text = self._secret.sub(_HIDDEN, text)
        return text[:_MOST_CHARS] + "..." * (len(text) > _MOST_CHARS)


def _needs_admin(rpc: Rpc, request: Message) -> bool:
    return rpc.grant == ADMIN and rpc.grant_for(request) == ADMIN


def _who(caller: Principal) -> tuple[str, str]:
    return caller.identity, caller.token.info.id if caller.token else ""


def _success(rpc: Rpc, answer: bytes) -> dict[str, str]:
    """With the id of what it made, by which later lines will name that."""
    values = (value for _, value in rpc.response_type.FromString(answer).ListFields())
    made = next((value.id for value in values if hasattr(value, "id")), None)
    return {"outcome": "done"} | ({"id": made} if made else {})


def _failure(outcome: str, error: Exception) -> dict[str, str]:
    """Without its reason, which may quote a value."""
    known = error if isinstance(error, RaftcastError) else InternalError
    return {"outcome": outcome, "error": known.code}
