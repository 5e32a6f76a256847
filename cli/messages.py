"""Messages as they are typed and printed. A payload of {"text": TEXT} is just TEXT."""

from typing import TYPE_CHECKING, Any

from raftcast.cli.output import as_json, iso_time
from raftcast.core.values import parse_value

if TYPE_CHECKING:
    from raftcast.client import Message


def payload_of(text: str, raw: bool) -> Any:
    return parse_value("TEXT", text) if raw else {"text": text}


def body_of(payload: Any) -> str:
    match payload:
        case {"text": str(text)} if len(payload) == 1:
            return text
    return as_json(payload)


def message_line(message: "Message") -> str:
    audience = f" to {', '.join(message.to)}" if message.to else ""
    notes = " (mentions you)" if message.mentioned else ""
    if message.outcome:
        notes += f" (task #{message.reply_to} is {message.outcome})"
    elif message.reply_to:
        notes += f" (answers #{message.reply_to})"
    body = body_of(message.payload)
    return f"{message.room} #{message.seq} {message.sender}{audience}{notes}: {body}"


def message_fields(message: "Message") -> dict[str, Any]:
    names = "room", "seq", "sender", "payload", "to", "mentions", "mentioned", "kind", "hop"
    others = "message_id", "trace_id", "reply_to", "outcome"
    fields = {name: getattr(message, name) for name in (*names, *others)}
    return fields | {"time": iso_time(message.time)}
