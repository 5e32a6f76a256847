"""Spoiled WebSocket frames, gRPC frames and envelopes, carried all the way through the log."""

import json

import pytest
from google.protobuf.message import DecodeError
from hypothesis import given
from hypothesis import strategies as st

from raftcast.core.errors import InternalError, LimitExceeded, ValidationError
from raftcast.core.fields import Fields
from raftcast.core.message_json import read_json, to_json
from raftcast.core.steps import finish
from raftcast.core.values import parse_value
from raftcast.protos.broker_pb2 import Envelope
from raftcast.protos.session_pb2 import Request
from raftcast.protos.watch_pb2 import PublishRequest

from support.mutations import spoiled_bytes, spoiled_object
from support.sim_client import DOCUMENT
from support.sim_socket import SimSocket

ENVELOPE = {
    "roomId": "lobby",
    "idempotencyKey": "key",
    "from": {"agentId": "a", "sessionId": "s"},
    "messageId": "m",
    "traceId": "",
    "kind": "k",
    "payload": {"text": ["é", 1.5]},
    "timestamp": 1,
    "deliveryMode": "store_if_offline",
    "to": ["bob"],
    "mentions": ["bob"],
    "hop": 3,
    "ack": None,
}
FRAMES = [
    {"type": "publish", "topic": "lobby", "envelope": ENVELOPE},
    {"type": "subscribe", "topic": "lobby", "afterSeq": 0, "epoch": ""},
    {"type": "subscribe", "afterSeq": {"lobby": 0}},
    {"type": "ack", "topic": "lobby", "seq": 0, "epoch": ""},
    {"type": "unsubscribe", "topic": "lobby"},
    {"type": "leave", "topic": "lobby"},
    {"type": "watch", "afterVersion": 0, "epoch": "", "prefix": "a", "snapshot": True, **DOCUMENT},
    {"type": "unwatch", **DOCUMENT},
    {"type": "hello", "token": "again"},
    {"type": "call", "method": "Send", "params": {"envelope": ENVELOPE}},
    {
        "type": "call",
        "method": "Publish",
        "params": {"set": {"a": [1]}, "ifVersion": 1, **DOCUMENT},
    },
    {"type": "call", "method": "Settings", "params": {"set": {"version-retain": 50}}},
]


def envelope_from(fields):
    read_json(Fields("it", fields), envelope := Envelope())
    return envelope


REQUESTS = [
    Request(send={"envelope": envelope_from(ENVELOPE), "topic": "lobby"}),
    Request(publish={"set": {"a": '{"b":[1]}'}, "delete": ["c"], "comment": "c", **DOCUMENT}),
    Request(rollback={"version": 1, "if_version": 1, **DOCUMENT}),
    Request(get={"version": 1, "page_token": "1:a", **DOCUMENT}),
    Request(history={"before_version": 2, "limit": 1, **DOCUMENT}),
    Request(watch={"after_version": 1, "prefix": "a", **DOCUMENT}),
    Request(subscribe={"after_seqs": {"lobby": 1}, "resume_mark": 1}),
    Request(subscribe={"room": "lobby", "after_seq": 1}),
    Request(ack={"room": "lobby", "seq": 1}),
    Request(leave={"room": "lobby", "idempotency_key": "k"}),
    Request(who={"room": "lobby", "after_id": "a"}),
    Request(settings={"set": {"version-retain": 50}}),
    Request(create_token={"identity": "a", "grants": ["read:a/*"], "expires_in_ms": 5}),
    Request(revoke_token={"id": "0" * 16}),
    Request(
        call={
            "method": "Publish",
            "request": PublishRequest(set={"a": "1"}, **DOCUMENT).SerializeToString(),
        }
    ),
]


@pytest.fixture
def cluster(simulate):
    """It checks afterwards that the log still moves, and that every node applied it alike."""
    cluster = simulate()
    cluster.client("n1").publish({"a": 1}).result()
    yield cluster
    assert cluster.client("n1").publish({"alive": 1}).result()
    assert cluster.agreed_content()["alive"] == 1


def as_text(frame):
    return json.dumps({"id": "asked"} | frame)


SPOILED_FRAMES = st.one_of(spoiled_object(frame).map(as_text) for frame in FRAMES)
SPOILED_TEXTS = st.one_of(spoiled_bytes(as_text(frame).encode()) for frame in FRAMES).map(
    lambda data: data.decode(errors="ignore")
)


def test_websocket_frames_get_an_answer_or_a_clear_error(cluster):
    reader = SimSocket(cluster, "n3", "bob")
    finish(reader.conversation.receive(as_text({"type": "subscribe", "topic": "lobby"})))

    @given(st.lists(SPOILED_FRAMES | SPOILED_FRAMES | SPOILED_TEXTS, min_size=2, max_size=6))
    def check(texts):
        socket = SimSocket(cluster, "n2", "alice")
        for text in texts:
            socket.frames.clear()
            finish(socket.conversation.receive(text))
            cluster.run(0.004)
            if text.startswith('{"id": "asked", '):
                cluster.run_until(lambda: socket.frames, 1)
            for error in (frame for frame in socket.frames if frame["type"] == "error"):
                assert error["code"] != InternalError.code
                assert 0 < len(error["reason"]) < 500
        assert not socket.session.connection.error
        socket.session.close()

    check()


def test_grpc_requests_get_an_answer_or_a_clear_error(cluster):
    encoded = (request.SerializeToString(deterministic=True) for request in REQUESTS)

    @given(st.lists(st.one_of(map(spoiled_bytes, encoded)), min_size=5, max_size=20))
    def check(bodies):
        client, requests = cluster.client("n2"), []
        for body in bodies:
            try:
                requests.append(Request.FromString(body))
            except DecodeError:
                continue
        for request in requests:
            (call,) = client.send(request)
            if request.WhichOneof("kind") not in ("credit", "cancel"):
                cluster.run_until(lambda call=call: call.done, 1)
                assert not isinstance(call.error, InternalError), request
        assert not client.error
        client.session.close()

    check()


def test_an_envelope_is_refused_or_arrives_fit_to_be_sent_again(cluster):
    sender, inbox = cluster.client("n1", "alice"), cluster.client("n2", "bob").subscribe()
    outcomes = set()

    def send(fields):
        envelope = envelope_from(fields)
        if envelope.idempotency_key:
            envelope.idempotency_key = cluster.rng.randbytes(8).hex()
        return sender.call("send", envelope=envelope).result()

    @given(spoiled_object(ENVELOPE))
    def check(fields):
        try:
            receipt = send(parse_value("it", json.dumps(fields)))
        except (ValidationError, LimitExceeded):
            outcomes.add("refused")
            return
        outcomes.add(receipt.status)
        is_for_bob = fields["roomId"] == "lobby" and "bob" in fields.get("to", ["bob"])
        if receipt.status == "accepted" and is_for_bob:
            cluster.run_until(lambda: inbox.envelopes and inbox.envelopes[-1].seq == receipt.seq, 1)
            arrived = json.loads(to_json(inbox.envelopes[-1]))
            inbox.responses.clear()
            assert arrived["from"]["agentId"] == "alice"
            for name in ("payload", "ack", "to"):
                assert arrived.get(name, "absent") == fields.get(name, "absent")
            assert send(arrived).status in ("accepted", "dropped_hop", "dropped_trace")
            cluster.run(0.004)

    check()
    assert outcomes >= {"accepted", "refused"}


def test_several_subscribes_to_one_room_at_once_leave_one_subscription(cluster):
    socket = SimSocket(cluster, "n2", "alice")
    for _ in range(5):
        finish(socket.conversation.receive(as_text({"type": "subscribe", "topic": "lobby"})))
    cluster.run(0.1)
    assert [frame["type"] for frame in socket.frames] == ["subscribed"] * 5
    assert len(socket.session.connection.subscriptions) == 1
