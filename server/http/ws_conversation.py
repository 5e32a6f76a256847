"""One WebSocket after its hello: turns its frames into requests, and answers into frames."""

import asyncio
import itertools
from dataclasses import dataclass
from typing import Any

from raftcast.core.errors import RaftcastError, ValidationError
from raftcast.core.fields import Fields
from raftcast.core.message_json import json_members
from raftcast.core.names import quoted
from raftcast.core.steps import Steps
from raftcast.delivery.subscription import END, ERROR, RESULT, Outgoing
from raftcast.protos.broker_pb2 import LeaveRequest, Receipt, SubscribeRequest, SubscribeResponse
from raftcast.protos.session_pb2 import Cancel, Error, Request
from raftcast.server.http import ws_requests
from raftcast.server.http.frames import (
    KEEPALIVE,
    RoomFrames,
    error_frame,
    frame,
    room_frames,
    watch_frames,
)
from raftcast.server.http.socket_groups import SocketGroups
from raftcast.server.http.ws_calls import Calls
from raftcast.server.http.ws_requests import FrameId, Hello
from raftcast.server.session import Session

_ENCODED = "frame"
_CONFIRMATIONS = {
    "ack": "acked",
    "leave": "left",
    "unsubscribe": "unsubscribed",
    "unwatch": "unwatched",
}
_CALL_KINDS = RESULT, ERROR, END
_ROOM_BYTES = 256
_ALL_ROOMS = ("topic", None)

# What a subscription is to: ("topic", room), or ("project", project, "branch", branch).
_Target = tuple[str | None, ...]


@dataclass(slots=True)
class _OpenRequest:
    """An unfinished request. Its id is echoed in its first answer only."""

    frame_id: FrameId
    target: _Target
    is_backlog: bool = False
    has_one_answer: bool = False

    def fields(self) -> dict[str, Any]:
        frame_id, self.frame_id = self.frame_id, None
        names = map(str, self.target[::2])
        return {"id": frame_id} | dict(zip(names, self.target[1::2], strict=True))


class Conversation:
    __slots__ = (
        "_calls",
        "_connection",
        "_groups",
        "_ids",
        "_last_room",
        "_last_seq",
        "_manual_ack",
        "_replaced",
        "_requests",
        "_sent_seqs",
        "_served",
        "_session",
        "_subscriptions",
        "_transport",
        "identity",
    )

    def __init__(
        self, session: Session, hello: Hello, groups: SocketGroups, transport: asyncio.Transport
    ) -> None:
        self.identity, self._connection = session.principal.identity, session.connection
        self._groups, self._transport = groups, transport
        self._session, self._manual_ack = session, hello.manual_ack
        self._ids = itertools.count(1)
        self._calls = Calls(session, self._ids)
        self._requests: dict[int, _OpenRequest] = {}
        self._subscriptions: dict[_Target, list[int]] = {}  # Oldest first.
        self._replaced: list[int] | None = None
        self._served: list[tuple[int, RoomFrames | None]] | None = None  # In the last frame.
        # The last seq sent in each room. That of the latest is kept apart, to spare a look-up.
        self._sent_seqs: dict[str, int] = {}
        self._last_room, self._last_seq = "", 0
        if not hello.skip_backlog:
            backlog = Request(subscribe=SubscribeRequest(backlog_only=True))
            self._submit(backlog, _OpenRequest(None, (), is_backlog=True))

    # From the client

    def receive(self, data: str | bytes) -> Steps[None]:
        frame_id: FrameId = None
        try:
            fields, frame_id = ws_requests.read_frame(data)
            frame_type = fields.required_text("type")
            if frame_type == "cancel":
                cancelled, frame_id = frame_id, None  # An error with that id would end the stream.
                fields.finish()
                self._cancel_call(cancelled)
            elif self._calls.is_streaming(frame_id):
                taken, frame_id = frame_id, None  # An error with that id would end the stream.
                raise ValidationError(f"the id {quoted(str(taken))} is that of an open stream")
            elif frame_type == "call":
                yield from self._calls.start(fields, frame_id)
            elif frame_type == "ping":  # A browser cannot send the WebSocket's own.
                fields.finish()
                self._reply(frame("pong", {"id": frame_id}))
            else:
                self._dispatch(frame_type, fields, frame_id)
        except RaftcastError as error:
            self._session.note_refusal(error)
            self._reply(error_frame(error, frame_id))

    def _cancel_call(self, frame_id: FrameId) -> None:
        """The stream may have ended by itself a moment ago, and is then answered already."""
        if self._calls.is_streaming(frame_id):
            self._calls.cancel(frame_id)
            self._reply(frame(END, {"id": frame_id}))
        elif frame_id is None:
            raise ValidationError("a cancel needs the 'id' of the call that it ends")

    def _dispatch(self, frame_type: str, fields: Fields, frame_id: FrameId) -> None:
        request, target = self._translate(frame_type, fields)
        fields.finish()  # A `to` outside the envelope must not go unnoticed.
        pending = _OpenRequest(frame_id, target, has_one_answer=frame_type in ("ack", "leave"))
        # A second subscribe ends the first only once it is open, so that no message is missed.
        if frame_type in ("watch", "unsubscribe", "unwatch"):
            self._cancel(self._subscriptions.get(target, []))
        if frame_type in ("subscribe", "watch"):
            self._subscriptions.setdefault(target, []).append(self._submit(request, pending))
        elif frame_type in ("unsubscribe", "unwatch"):
            self._forget_positions(target)
            if frame_id is not None:
                self._reply(frame(_CONFIRMATIONS[frame_type], pending.fields()))
        else:
            self._submit(request, pending)

    def _translate(self, frame_type: str, fields: Fields) -> tuple[Request, _Target]:
        match frame_type:
            case "publish":
                return Request(send=ws_requests.publish(fields)), ()
            case "ack":
                ack = ws_requests.ack(fields)
                if ack.seq > (sent := self._sent_seq(ack.room)):
                    raise ValidationError(
                        f"seq {ack.seq} is beyond what was sent here in {quoted(ack.room)}: "
                        f"{sent}. To repeat an ack on a new socket, first wait for 'subscribed'"
                    )
                return Request(ack=ack), ("topic", ack.room)
            case "subscribe":
                subscribe = ws_requests.subscribe(fields)
                room = subscribe.room if subscribe.HasField("room") else None
                return Request(subscribe=subscribe), ("topic", room)
            case "unsubscribe":
                return Request(), ("topic", fields.text("topic"))
            case "leave":
                room = fields.required_text("topic")
                return Request(leave=LeaveRequest(room=room)), ("topic", room)
            case "unwatch":
                project, branch = fields.required_text("project"), fields.required_text("branch")
                return Request(), ("project", project, "branch", branch)
            case "watch":
                watch = ws_requests.watch(fields)
                return Request(watch=watch), ("project", watch.project, "branch", watch.branch)
            case "hello":
                raise ValidationError("this connection has said hello already")
        raise ValidationError(f"there is no frame of type {quoted(frame_type)}")

    def _submit(self, request: Request, pending: _OpenRequest) -> int:
        request.id = next(self._ids)
        self._requests[request.id] = pending
        self._session.handle([request])
        return request.id

    def _cancel(self, request_ids: list[int]) -> None:
        for request_id in [each for each in dict.fromkeys(request_ids) if each in self._requests]:
            self._end(request_id)
            self._session.handle([Request(id=request_id, cancel=Cancel())])

    def _forget_positions(self, target: _Target) -> None:
        """So that the next subscribe starts from the acknowledged position again."""
        positions = self._session.positions or {}
        for room in list(positions) if target == _ALL_ROOMS else [target[1]]:
            if target[0] == "topic" and room in positions and not positions[room].subscriptions:
                del positions[room]

    def _reply(self, text: bytes) -> None:
        self._session.reply((0, _ENCODED, text))

    # To the client

    def encode(self, outgoing: list[Outgoing]) -> bytes:
        """`written` must follow."""
        frames: list[bytes] = []
        served = self._served = []
        for request_id, kind, body in outgoing:
            if kind == "subscribe" and (notice := room_frames(body)):
                served.append((request_id, notice))
                self._note_sent(notice.room, notice.last_seq)
                frames += notice.frames
            elif kind == _ENCODED:
                frames.append(body)
            elif kind in _CALL_KINDS and request_id in self._calls:
                frames.append(self._calls.render(request_id, kind, body))
            elif request_id not in self._requests:
                pass  # Cancelled, with its answer on the way. No notice is read after a cancel.
            elif kind == "watch":
                frames += self._render_watch(request_id, body)
            elif kind == "subscribe":
                served.append((request_id, None))
                frames += self._render_room_notice(request_id, SubscribeResponse.FromString(body))
            else:
                frames += self._render_answer(self._end(request_id), kind, body)
        if self._replaced:  # Not sooner: this frame may hold their last events.
            self._cancel(self._replaced)
            self._replaced = None
        return self._groups.messages.of(frames if outgoing else [KEEPALIVE])

    def written(self) -> None:
        for request_id, notice in self._served or ():
            if notice:
                self._acknowledge(notice)
            if subscription := self._connection.subscriptions.get(request_id):
                self._groups.add_if_caught_up(subscription, self)
        self._served = None

    def is_writable(self) -> bool:
        transport = self._transport
        is_clear = not (transport.is_closing() or transport.get_write_buffer_size())
        return is_clear and self._connection.is_writable()

    def send_shared(self, notice: RoomFrames, data: bytes, now: float) -> None:
        """From a group's turn."""
        self._groups.node.hub.pacer.writes.write(self._transport, data)
        self._connection.written_at = now
        self._note_sent(notice.room, notice.last_seq)
        self._acknowledge(notice)

    def _acknowledge(self, notice: RoomFrames) -> None:
        if notice.needs_ack and not self._manual_ack:
            self._groups.node.auto_acks.add(notice.room, self.identity, notice.last_seq)

    def _render_answer(self, pending: _OpenRequest, kind: str, body: bytes) -> list[bytes]:
        if kind == ERROR:
            error = Error.FromString(body)
            if pending.has_one_answer:  # An error that names a topic ends its subscription.
                pending.target = ()
            return [frame("error", pending.fields() | {"code": error.code, "reason": error.reason})]
        if pending.frame_id is None:
            return []
        if kind == "send":
            members, _ = json_members(Receipt.FromString(body))
            return [frame("receipt", pending.fields() | members)]
        return [frame(_CONFIRMATIONS[kind], pending.fields())]

    def _render_watch(self, request_id: int, body: bytes) -> list[bytes]:
        fields = self._requests[request_id].fields()
        frames = watch_frames(body, fields["project"], fields["branch"], fields["id"])
        if frames[-1].type == "snapshot_required":
            self._end(request_id)
        return [each.text for each in frames]

    def _render_room_notice(self, request_id: int, notice: SubscribeResponse) -> list[bytes]:
        pending = self._requests[request_id]
        if notice.HasField("left"):
            return [frame("unsubscribed", self._end(request_id).fields() | {"reason": "left"})]
        if pending.is_backlog:
            return []
        if not notice.HasField("subscribed"):
            return [frame("keepalive", pending.fields())]
        siblings = self._subscriptions[pending.target]
        self._replaced = (self._replaced or []) + siblings[: siblings.index(request_id)]
        fields, seqs = pending.fields(), dict(notice.subscribed.after_seqs)
        for room, seq in seqs.items():
            self._note_sent(room, seq)
        after = seqs.get(fields["topic"], seqs)
        return [frame("subscribed", fields | {"afterSeq": after, "epoch": notice.subscribed.epoch})]

    def _sent_seq(self, room: str) -> int:
        return self._last_seq if room == self._last_room else self._sent_seqs.get(room, 0)

    def _note_sent(self, room: str, seq: int) -> None:
        if room != self._last_room:
            if room not in self._sent_seqs:  # Its position is kept too, until the socket closes.
                self._connection.hold(_ROOM_BYTES + len(room))
            self._sent_seqs[self._last_room] = self._last_seq
            self._last_seq = self._sent_seqs.setdefault(room, 0)
        self._last_room = room  # The notice's own string, which many sockets share.
        if seq > self._last_seq:
            self._last_seq = seq

    def _end(self, request_id: int) -> _OpenRequest:
        pending = self._requests.pop(request_id)
        if request_id in (siblings := self._subscriptions.get(pending.target, [])):
            siblings.remove(request_id)
            if not siblings:
                del self._subscriptions[pending.target]
        return pending
