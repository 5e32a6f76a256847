"""Envelopes by their JSON names. Only types are checked here; envelopes.py checks the rest."""

from typing import Any

from raftcast.core.fields import Fields
from raftcast.core.limits import MAX_HOPS
from raftcast.core.values import encode_object, encode_value
from raftcast.protos.broker_pb2 import Envelope

_TEXTS = {
    "roomId": "room_id",
    "idempotencyKey": "idempotency_key",
    "messageId": "message_id",
    "traceId": "trace_id",
    "kind": "kind",
    "deliveryMode": "delivery_mode",
}
_ANY_JSON = ("payload", "ack")
_OVERWRITTEN = ("agentId", "name", "agentType")


def envelope_from_json(fields: Fields) -> Envelope:
    envelope = Envelope(
        timestamp=fields.number("timestamp"),
        hop=fields.number("hop", least=-MAX_HOPS, most=MAX_HOPS),
        mentions=fields.texts("mentions"),
    )
    for json_name, name in _TEXTS.items():
        setattr(envelope, name, fields.text(json_name) or "")
    for name in _ANY_JSON:
        if name in fields:
            setattr(envelope, name, encode_value(name, fields.take(name)))
    if (names := fields.texts("to")) is not None:
        envelope.to.SetInParent()
        envelope.to.names.extend(names)
    if sender := fields.object("from"):
        envelope.sender.SetInParent()
        envelope.sender.session_id = sender.text("sessionId") or ""
        sender.finish(ignored=_OVERWRITTEN)
    fields.finish(ignored=["seq"])
    return envelope


def envelope_to_json(envelope: Envelope) -> str:
    sender = envelope.sender
    fields: dict[str, Any] = {
        json_name: text for json_name, name in _TEXTS.items() if (text := getattr(envelope, name))
    }
    fields["from"] = {
        "agentId": sender.agent_id,
        "name": sender.name,
        "agentType": sender.agent_type,
    }
    if sender.session_id:
        fields["from"]["sessionId"] = sender.session_id
    if envelope.HasField("to"):
        fields["to"] = list(envelope.to.names)
    if envelope.mentions:
        fields["mentions"] = list(envelope.mentions)
    fields |= {"seq": envelope.seq, "timestamp": envelope.timestamp, "hop": envelope.hop}
    present = filter(envelope.HasField, _ANY_JSON)
    return encode_object(fields, {name: getattr(envelope, name) for name in present})
