"""What a WebSocket client is sent: the shared notices, as JSON.

Subscribers in step get the same notice one after another, so each is converted only once.
"""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

from raftcast.broker.envelope_json import envelope_to_json
from raftcast.broker.envelopes import ONLINE_ONLY
from raftcast.core.values import encode_object
from raftcast.protos.broker_pb2 import SubscribeResponse
from raftcast.protos.watch_pb2 import WatchResponse

_SHARED_NOTICES = 8


def frame(frame_type: str, fields: Mapping[str, Any], **verbatim: str) -> bytes:
    """Fields that are None are left out. `verbatim` ones are JSON text already."""
    present = {name: value for name, value in fields.items() if value is not None}
    return encode_object({"type": frame_type} | present, verbatim).encode()


KEEPALIVE = frame("keepalive", {})


def _values(texts: Mapping[str, str]) -> str:
    return encode_object({}, {key: texts[key] for key in sorted(texts)})


class WatchFrames(NamedTuple):
    frames: list[bytes]
    is_last: bool = False


@functools.lru_cache(_SHARED_NOTICES, typed=True)
def watch_frames(notice: bytes, project: str, branch: str, frame_id: Any) -> WatchFrames:
    """`frame_id` is for the first notice only."""
    response, document = WatchResponse.FromString(notice), {"project": project, "branch": branch}
    match response.WhichOneof("kind"):
        case "watching":
            fields = {"version": response.watching.version, "epoch": response.watching.epoch}
            return WatchFrames([frame("watching", {"id": frame_id} | document | fields)])
        case "snapshot":
            chunk = response.snapshot
            fields = {"version": chunk.version, "last": chunk.last}
            return WatchFrames([frame("snapshot", document | fields, data=_values(chunk.data))])
        case "snapshot_required":
            end = response.snapshot_required
            fields = {"version": end.version, "reason": end.reason}
            return WatchFrames([frame("snapshot_required", document | fields)], is_last=True)
    frames, version = [], 0
    for change in response.changes.changes:
        version = change.version
        fields = {
            "version": version,
            "deleted": list(change.deleted),
            "author": change.author,
            "time": change.time_ms,
            "comment": change.comment,
        }
        frames.append(frame("change", document | fields, changed=_values(change.changed)))
    # A prefix may have left out the last versions, and the cursor must pass them.
    reached = max(response.changes.version, response.keepalive.version)
    if not frames or reached > version:
        frames.append(frame("keepalive", document | {"version": reached}))
    return WatchFrames(frames)


class RoomFrames(NamedTuple):
    frames: list[bytes]
    room: str
    last_seq: int
    needs_ack: bool


@functools.lru_cache(_SHARED_NOTICES)
def room_frames(notice: bytes) -> RoomFrames | SubscribeResponse:
    """Messages and gaps become frames. Other notices differ by subscriber, and are only decoded."""
    response = SubscribeResponse.FromString(notice)
    if response.HasField("gap"):
        gap = response.gap
        fields = {"topic": gap.room, "seq": gap.seq, "reason": gap.reason}
        return RoomFrames([frame("gap", fields)], gap.room, gap.seq, gap.reason == "retention")
    if not (envelopes := response.messages.envelopes):
        return response
    room = envelopes[0].room_id
    frames = [frame("event", {"topic": room}, envelope=envelope_to_json(e)) for e in envelopes]
    any_stored = any(envelope.delivery_mode != ONLINE_ONLY for envelope in envelopes)
    return RoomFrames(frames, room, envelopes[-1].seq, any_stored)
