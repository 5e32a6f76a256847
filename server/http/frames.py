"""The shared notices as JSON, for WebSockets and server-sent events.

Subscribers in step get the same notice one after another, so each is converted only once.
"""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

from raftcast.broker.envelope_json import envelope_to_json
from raftcast.broker.envelopes import ONLINE_ONLY
from raftcast.core.values import encode_object
from raftcast.protos.broker_pb2 import SubscribeResponse
from raftcast.protos.watch_pb2 import Change, WatchResponse

_SHARED_NOTICES = 8


def frame(frame_type: str, fields: Mapping[str, Any], **verbatim: str) -> bytes:
    """Fields that are None are left out. `verbatim` ones are JSON text already."""
    present = {name: value for name, value in fields.items() if value is not None}
    return encode_object({"type": frame_type} | present, verbatim).encode()


KEEPALIVE = frame("keepalive", {})


def values_to_json(texts: Mapping[str, str]) -> str:
    return encode_object({}, {key: texts[key] for key in sorted(texts)})


def change_fields(change: Change) -> dict[str, Any]:
    """All but `changed`, which is JSON text already."""
    return {
        "version": change.version,
        "deleted": list(change.deleted),
        "author": change.author,
        "time": change.time_ms,
        "comment": change.comment,
    }


class WatchFrame(NamedTuple):
    type: str
    fields: dict[str, Any]
    text: bytes


@functools.lru_cache(_SHARED_NOTICES, typed=True)
def watch_frames(notice: bytes, project: str, branch: str, frame_id: Any) -> list[WatchFrame]:
    """`frame_id` is for the first notice only."""

    def made(frame_type: str, fields: dict[str, Any], **verbatim: str) -> WatchFrame:
        heading = {"id": frame_id, "project": project, "branch": branch}
        return WatchFrame(frame_type, fields, frame(frame_type, heading | fields, **verbatim))

    response = WatchResponse.FromString(notice)
    match response.WhichOneof("kind"):
        case "watching":
            start = response.watching
            return [made("watching", {"version": start.version, "epoch": start.epoch})]
        case "snapshot":
            chunk = response.snapshot
            fields = {"version": chunk.version, "last": chunk.last}
            return [made("snapshot", fields, data=values_to_json(chunk.data))]
        case "snapshot_required":
            end = response.snapshot_required
            return [made("snapshot_required", {"version": end.version, "reason": end.reason})]
    changes = response.changes.changes
    frames = [made("change", change_fields(c), changed=values_to_json(c.changed)) for c in changes]
    # A prefix may have left out the last versions, and the cursor must pass them.
    reached = max(response.changes.version, response.keepalive.version)
    if not frames or reached > changes[-1].version:
        frames.append(made("keepalive", {"version": reached}))
    return frames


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
