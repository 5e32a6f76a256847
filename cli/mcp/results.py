"""What a model is shown: JSON of bounded size, in which others' text is only ever a value."""

from collections.abc import Iterable
from typing import Any

from raftcast.cli.output import as_json, printable
from raftcast.client import Message

Result = dict[str, Any]

# With the notices and holdings that are added, a result stays under 32,000 bytes. Hosts warn of
# more than about that, and cut what is much longer without saying where.
BODY_BYTES = 20_000
PIECE_BYTES = 16_000  # Of one text that is shown alone.
PREVIEW_BYTES = 4_000  # Of each message in a list.
_LABEL_BYTES = 200
_RECIPIENTS_BYTES = 1_000


class Refusal(Exception):
    """A call did not do what was asked. The message tells the model what to do about it."""


def encode(value: object) -> str:
    return printable(as_json(value))


def size(value: object) -> int:
    return len(encode(value).encode())


def cut(text: str, most_bytes: int) -> str:
    """The start of the text, which takes no more than this once it is encoded."""
    text = text[:most_bytes]
    while (taken := size(text)) > most_bytes:
        text = text[: len(text) * most_bytes // taken]
    return text


def fit(items: Iterable[Any], most_bytes: int = BODY_BYTES) -> list[Any]:
    """The first items, as many as fit."""
    kept = []
    for item in items:
        if (most_bytes := most_bytes - size(item) - len(", ")) < 0:
            break
        kept.append(item)
    return kept


def piece(field: str, text: str, offset: int, most_bytes: int, tool: str, **again: Any) -> Result:
    """A part of a text, and the call that gets the next. `again` holds that call's arguments."""
    if offset > len(text):
        raise Refusal(f"offset {offset} is beyond the end, which is at {len(text)}.")
    part = cut(text[offset : offset + most_bytes], most_bytes)
    if (end := offset + len(part)) == len(text):
        return {field: part}
    shown = f"characters {offset} to {end} of {len(text)}"
    return {field: part, "cut": {"shown": shown, "rest": call(tool, **again, offset=end)}}


def call(tool: str, **arguments: Any) -> Result:
    return {"tool": tool, "arguments": {k: v for k, v in arguments.items() if v not in (None, "")}}


def describe(message: Message, most_bytes: int = PREVIEW_BYTES, offset: int = 0) -> Result:
    fields = {
        "room": message.room,
        "seq": message.seq,
        "from": message.sender,
        "time": message.time.isoformat(timespec="seconds"),
        "to": fit(message.to or (), _RECIPIENTS_BYTES),
        "mentions_you": message.mentioned,
        "kind": cut(message.kind, _LABEL_BYTES),
        "queue": message.queue,
        "reply_to": message.reply_to,
        "task_outcome": message.outcome,
    }
    shown: Result = {name: value for name, value in fields.items() if value}
    if left_out := len(message.to or ()) - len(shown.get("to", ())):
        shown["to_others"] = left_out
    payload, place = message.payload, {"room": message.room, "seq": message.seq}
    if isinstance(payload, dict) and list(payload) == ["text"] and isinstance(payload["text"], str):
        return shown | piece("text", payload["text"], offset, most_bytes, "history", **place)
    if not offset and size(payload) <= most_bytes:
        return shown | {"data": payload}
    return shown | piece("data_json", as_json(payload), offset, most_bytes, "history", **place)
