"""The shared notices as JSON, for WebSockets and server-sent events.

Subscribers at the same position get the same notice in turn, so each is converted only once.
"""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

from google.protobuf.message import Message

from raftcast.broker.envelopes import ONLINE_ONLY
from raftcast.core.errors import RaftcastError
from raftcast.core.message_json import json_members, to_json
from raftcast.core.values import encode_object
from raftcast.protos.broker_pb2 import SubscribeResponse
from raftcast.protos.watch_pb2 import Keepalive, WatchResponse

_SHARED_NOTICES = 8


def frame(frame_type: str, fields: Mapping[str, Any], **verbatim: str) -> bytes:
    """Fields that are None are left out. `verbatim` ones are JSON text already."""
    present = {name: value for name, value in fields.items() if value is not None}
    return encode_object({"type": frame_type} | present, verbatim).encode()


KEEPALIVE = frame("keepalive", {})


def error_frame(error: RaftcastError, frame_id: Any) -> bytes:
    return frame("error", {"id": frame_id, "code": error.code, "reason": str(error)})


class WatchFrame(NamedTuple):
    type: str
    fields: dict[str, Any]
    text: bytes


@functools.lru_cache(_SHARED_NOTICES, typed=True)
def watch_frames(notice: bytes, project: str, branch: str, frame_id: Any) -> list[WatchFrame]:
    """`frame_id` is for the first notice only."""

    def made(frame_type: str, notice: Message) -> WatchFrame:
        fields, texts = json_members(notice, omit=["keepalive_ms"])  # The welcome has given that.
        heading = {"id": frame_id, "project": project, "branch": branch}
        return WatchFrame(frame_type, fields, frame(frame_type, heading | fields, **texts))

    response = WatchResponse.FromString(notice)
    if (kind := response.WhichOneof("kind") or "changes") != "changes":
        return [made(kind, getattr(response, kind))]
    changes, reached = response.changes.changes, response.changes.version
    frames = [made("change", change) for change in changes]
    # A prefix may have left out the last versions, and the cursor must pass them.
    if not frames or reached > changes[-1].version:
        frames.append(made("keepalive", Keepalive(version=reached)))
    return frames


class RoomFrames(NamedTuple):
    frames: list[bytes]
    room: str
    last_seq: int
    needs_ack: bool


@functools.lru_cache(_SHARED_NOTICES)
def room_frames(notice: bytes) -> RoomFrames | None:
    """Messages and gaps become frames. Other notices differ by subscriber."""
    response = SubscribeResponse.FromString(notice)
    if response.HasField("gap"):
        gap = response.gap
        fields = {"topic": gap.room, "seq": gap.seq, "reason": gap.reason}
        return RoomFrames([frame("gap", fields)], gap.room, gap.seq, gap.reason == "retention")
    if not (envelopes := response.messages.envelopes):
        return None
    room = envelopes[0].room_id
    frames = [frame("event", {"topic": room}, envelope=to_json(e)) for e in envelopes]
    any_stored = any(envelope.delivery_mode != ONLINE_ONLY for envelope in envelopes)
    return RoomFrames(frames, room, envelopes[-1].seq, any_stored)
