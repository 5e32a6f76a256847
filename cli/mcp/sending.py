"""Sends a model's messages, each as the next hop of what the model last read.

A model may answer with `send` or `ask`, in any room, and does not say what it answers. So its
message continues the latest from one of its recipients, or else the latest in its room, or else the
latest of all. The cluster's loop guards then stop two models, or a ring of them.

A long conversation looks the same as a loop. One that was stopped can go on after a new message
from outside it, after a quiet time, or by `new_trace`, which is rationed so that models that always
use it stop as well.
"""

import time
import uuid
from collections import deque
from typing import Any, NamedTuple

from raftcast.cli.mcp.results import Refusal
from raftcast.client import AsyncClient, Message, Receipt, Unavailable
from raftcast.core import limits

QUIET_SECONDS = limits.TRACE_WINDOW_MS / 1000
MAX_NEW_TRACES = 5  # In that time.
_MAX_REMEMBERED = 1000


class _Cause(NamedTuple):
    room: str
    sender: str
    epoch: str
    seq: int
    hop: int
    trace_id: str
    read_at: float


class _Attempt(NamedTuple):
    key: str
    hop: int
    trace_id: str | None


class Stopped(Refusal):
    """A loop guard dropped the message."""


class Sender:
    def __init__(self, client: AsyncClient) -> None:
        self._client = client
        self._causes: dict[tuple[str, str], _Cause] = {}  # The latest is last.
        self._new_traces = deque[float](maxlen=MAX_NEW_TRACES)
        # Sends whose outcome the model never heard, by content. A repeat takes effect once.
        self._unsure: dict[int, _Attempt] = {}

    def note_read(self, message: Message) -> None:
        key = message.room, message.sender
        known = self._causes.get(key)
        is_old = known and known.epoch == message.epoch and known.seq >= message.seq
        if is_old and not message.queue:  # A task can be taken long after later ones.
            return
        cause = _Cause(
            *key, message.epoch, message.seq, message.hop, message.trace_id, time.monotonic()
        )
        remember(self._causes, key, cause, _MAX_REMEMBERED)

    async def send(
        self,
        room: str,
        text: str,
        *,
        new_trace: bool,
        answering: Message | None = None,
        hops_needed: int = 1,
        **options: Any,
    ) -> Receipt:
        content = hash(repr((room, text, options)))
        cause = answering or self._cause(room, options.get("to") or ())
        attempt = self._unsure.pop(content, None) or _continuing(cause)
        if attempt.hop >= hops_needed:
            receipt = await self._try(content, attempt, room, text, options)
            if not receipt.status.startswith("dropped_"):
                return receipt
        self._start_new_trace(new_trace)
        self._causes = {k: c for k, c in self._causes.items() if c.trace_id != attempt.trace_id}
        return await self._try(content, _continuing(None), room, text, options)

    def _cause(self, room: str, to: list[str] | tuple[()]) -> _Cause | None:
        since = time.monotonic() - QUIET_SECONDS
        recent = [cause for cause in reversed(self._causes.values()) if cause.read_at > since]
        return max(recent, key=lambda c: c.sender in to if to else c.room == room, default=None)

    def _start_new_trace(self, is_asked: bool) -> None:
        now, used = time.monotonic(), self._new_traces
        left = used[0] + QUIET_SECONDS - now if len(used) == MAX_NEW_TRACES else 0
        if is_asked and left <= 0:
            used.append(now)
            return
        way_on = (
            f"new_trace has been used too often, and works again in {left:.0f} s."
            if left > 0
            else "Only if the work really needs this message, repeat the call with new_trace=true."
        )
        raise Stopped(
            "Not sent: the loop guard stopped this conversation, which has gone on for so many "
            f"messages that it may be a loop. Stop answering, and tell your user. {way_on}"
        )

    async def _try(
        self, content: int, attempt: _Attempt, room: str, text: str, options: dict[str, Any]
    ) -> Receipt:
        key, hop, trace_id = attempt
        try:
            return await self._client.send(
                room, {"text": text}, hop=hop, trace_id=trace_id, idempotency_key=key, **options
            )
        except BaseException as error:
            if isinstance(error, Unavailable) or not isinstance(error, Exception):
                remember(self._unsure, content, attempt, _MAX_REMEMBERED)
            raise


def _continuing(cause: Message | _Cause | None) -> _Attempt:
    hop, trace_id = (cause.hop, cause.trace_id) if cause else (limits.DEFAULT_HOPS, None)
    # Whoever began the chain chose its hops, and may not choose for a model to go on for ever.
    return _Attempt(uuid.uuid4().hex, min(hop, limits.DEFAULT_HOPS), trace_id)


def remember(known: dict[Any, Any], key: object, value: object, most: int) -> None:
    """Put it last, and forget the first if there are too many."""
    known.pop(key, None)
    known[key] = value
    if len(known) > most:
        del known[next(iter(known))]
