"""What an envelope may hold, on every transport, and what the node writes into it."""

from raftcast.broker.traces import NODE_MADE_PREFIX
from raftcast.core import limits
from raftcast.core.errors import LimitExceeded, ValidationError
from raftcast.core.names import check_delay, check_name, check_number, check_text, quoted
from raftcast.core.values import parse_value
from raftcast.protos.broker_pb2 import Envelope, SendRequest
from raftcast.state.idempotency import fingerprint
from raftcast.state.operation import Caller

STORE_IF_OFFLINE, ONLINE_ONLY = "store_if_offline", "online_only"

_LATEST_TIMESTAMP_MS = 253_402_300_799_999  # The end of the year 9999.


def check_send(request: SendRequest) -> bytes:
    """Return the fingerprint of what the client sent."""
    envelope = request.envelope
    if not envelope.HasField("sender"):
        raise ValidationError("the envelope needs 'from' (in protobuf, 'sender'), an object")
    check_name("roomId", envelope.room_id)
    if request.HasField("topic") and request.topic != envelope.room_id:
        raise ValidationError(
            f"topic {quoted(request.topic)} differs from roomId {quoted(envelope.room_id)}"
        )
    if not envelope.idempotency_key:
        raise ValidationError("idempotencyKey must be a non-empty string")
    content = Envelope()
    content.CopyFrom(envelope)
    content.ClearField("sender")  # A retry may come from a new session.
    content.seq = content.reply_to = 0  # A cluster at format 1 has left replyTo out.
    content.outcome = ""
    encoded = content.SerializeToString(deterministic=True)
    payload_size = len(envelope.payload.encode())
    # Otherwise no label can be too long.
    if len(encoded) - payload_size > limits.MAX_KEY_BYTES or envelope.sender.session_id:
        labels = {
            "messageId": envelope.message_id,
            "traceId": envelope.trace_id,
            "kind": envelope.kind,
            "idempotencyKey": envelope.idempotency_key,
            "sessionId": envelope.sender.session_id,
        }
        for name, text in labels.items():
            check_text(name, text, limits.MAX_KEY_BYTES)
    if envelope.delivery_mode not in ("", STORE_IF_OFFLINE, ONLINE_ONLY):
        raise ValidationError(f"deliveryMode must be {STORE_IF_OFFLINE} or {ONLINE_ONLY}")
    check_number("timestamp", envelope.timestamp, most=_LATEST_TIMESTAMP_MS)
    _check_content(envelope, payload_size)
    if envelope.queue or envelope.max_attempts or envelope.delay_ms:
        _check_task(envelope)
    if envelope.once and (not envelope.reply_to or envelope.delivery_mode == ONLINE_ONLY):
        raise ValidationError("'once' is for a stored message that has replyTo")
    return fingerprint([encoded])


def _check_task(envelope: Envelope) -> None:
    if not envelope.queue:
        raise ValidationError("maxAttempts and a delay are for a task, which needs a queue")
    check_name("queue", envelope.queue)
    is_for_members = envelope.HasField("to") or envelope.mentions or envelope.reply_to
    if is_for_members or envelope.delivery_mode == ONLINE_ONLY:
        raise ValidationError(
            "a task is stored for any worker of its queue, so it cannot have 'to', 'mentions' or "
            f"replyTo, or be {ONLINE_ONLY}"
        )
    check_number("maxAttempts", envelope.max_attempts, most=limits.MAX_ATTEMPTS)
    check_delay(envelope.delay_ms)


def _check_content(envelope: Envelope, payload_size: int) -> None:
    # What the node fills in does not count, so a received envelope can always be sent again.
    size = payload_size + len(envelope.ack.encode())
    if envelope.HasField("to"):
        size += _size_of_names("to", envelope.to.names[:])
    if mentions := envelope.mentions:
        size += _size_of_names("mentions", mentions[:])
    if size > limits.MAX_VALUE_BYTES:
        raise LimitExceeded(
            f"the envelope is {size:,} bytes; the limit is {limits.MAX_VALUE_BYTES:,}"
        )
    if envelope.HasField("payload"):
        parse_value("payload", envelope.payload)
    if envelope.HasField("ack"):
        parse_value("ack", envelope.ack)


def _size_of_names(field: str, names: list[str]) -> int:
    if len(names) > limits.MAX_RECIPIENTS:
        raise LimitExceeded(f"'{field}' is limited to {limits.MAX_RECIPIENTS:,} names")
    for name in names:
        check_name(f"a name in '{field}'", name)
    return len("".join(names).encode())


def stamp(envelope: Envelope, caller: Caller) -> None:
    """Fill in all but the seq. The sender comes from the token, whatever the client wrote."""
    sender, who = envelope.sender, caller.principal
    sender.agent_id, sender.name, sender.agent_type = who.identity, who.display_name, who.agent_type
    random_hex = caller.host.rng.randbytes(30).hex()
    envelope.message_id = envelope.message_id or random_hex[:32]
    envelope.trace_id = envelope.trace_id or NODE_MADE_PREFIX + random_hex[32:]
    envelope.timestamp = envelope.timestamp or caller.host.clock.unix_ms()
    envelope.outcome = ""
    if not envelope.delivery_mode:
        envelope.delivery_mode = STORE_IF_OFFLINE
    if not envelope.HasField("hop"):
        envelope.hop = limits.DEFAULT_HOPS
