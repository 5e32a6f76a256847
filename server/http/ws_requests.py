"""What a WebSocket client may send, as the requests that every transport shares."""

from typing import NamedTuple

from raftcast.core import limits
from raftcast.core.errors import ValidationError
from raftcast.core.fields import Fields
from raftcast.core.message_json import read_json, read_json_in_steps
from raftcast.core.names import check_text
from raftcast.core.rpcs import Rpc, rpc_named
from raftcast.core.steps import Steps
from raftcast.core.values import parse_value
from raftcast.protos.broker_pb2 import AckRequest, SendRequest, SubscribeRequest
from raftcast.protos.session_pb2 import Request
from raftcast.protos.watch_pb2 import WatchRequest

FrameId = str | int | float | None


class Hello(NamedTuple):
    token: str | None
    manual_ack: bool
    skip_backlog: bool


def read_frame(data: str | bytes) -> tuple[Fields, FrameId]:
    if not isinstance(data, str):
        raise ValidationError("frames must be text, not binary")
    # A payload's depth is checked on its own, without the levels of the frame around it.
    fields = Fields("the frame", parse_value("the frame", data, check_depth=False))
    frame_id = fields.take("id")
    if not isinstance(frame_id, FrameId):
        raise ValidationError("'id' must be a string or a number")
    check_text("'id'", str(frame_id), limits.MAX_KEY_BYTES)
    return fields, frame_id


def hello(fields: Fields) -> Hello:
    return Hello(fields.text("token"), fields.flag("manualAck"), fields.flag("skipBacklog"))


def call(fields: Fields) -> Steps[tuple[Rpc, Request]]:
    rpc = rpc_named(fields.required_text("method"))
    params, request = fields.object("params") or Fields("'params'", {}), rpc.request_type()
    yield from read_json_in_steps(params, request)
    fields.finish()
    return rpc, rpc.as_call(request.SerializeToString())


def subscribe(fields: Fields) -> SubscribeRequest:
    request = SubscribeRequest(room=fields.text("topic"), epoch=fields.text("epoch"))
    if request.HasField("room"):
        if (after_seq := fields.number("afterSeq")) is not None:
            request.after_seq = after_seq
    elif seqs := fields.object("afterSeq"):
        request.after_seqs.update({room: seqs.number(room) or 0 for room in seqs.names()})
    return request


def publish(fields: Fields) -> SendRequest:
    request = SendRequest(topic=fields.required_text("topic"))
    read_json(Fields("'envelope'", fields.take("envelope")), request.envelope)
    return request


def ack(fields: Fields) -> AckRequest:
    room, seq = fields.required_text("topic"), fields.number("seq")
    if seq is None:
        raise ValidationError("the frame needs 'seq', a whole number")
    return AckRequest(room=room, seq=seq, epoch=fields.text("epoch"), only=fields.flag("only"))


def watch(fields: Fields) -> WatchRequest:
    project, branch = fields.required_text("project"), fields.required_text("branch")
    read_json(fields, request := WatchRequest(project=project, branch=branch))
    return request
