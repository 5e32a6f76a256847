"""A JSON WebSocket of a simulated node, after its hello. It is its own transport."""

import json
import math

import pytest

from raftcast.core.steps import finish
from raftcast.server.http.socket_groups import SocketGroups
from raftcast.server.http.ws_conversation import Conversation
from raftcast.server.http.ws_requests import Hello
from raftcast.server.session import Session


def _texts(data):
    while data:
        start = {126: 4, 127: 10}.get(data[1], 2)
        end = start + (int.from_bytes(data[2:start]) or data[1])
        yield data[start:end].decode()
        data = data[end:]


class SimSocket:
    def __init__(self, cluster, node_name, token, manual_ack=False):
        self._cluster, self._member = cluster, cluster.members[node_name]
        node = self._member.node
        groups = vars(self._member).setdefault("socket_groups", SocketGroups(node))
        self.frames, self.turns, self.writes = [], 0, 0
        self._unread, self._is_draining = None, False
        self.session = Session(node, node.authenticator.identify(token), self._turn, math.inf, {})
        self.conversation = Conversation(
            self.session, Hello(token, manual_ack, False), groups, self
        )

    @property
    def seqs(self):
        return [frame["envelope"]["seq"] for frame in self.frames if frame["type"] == "event"]

    def put(self, frame_type, **fields):
        finish(self.conversation.receive(json.dumps({"type": frame_type} | fields)))

    def ask(self, frame_type, **fields):
        start = len(self.frames)
        self.put(frame_type, id="asked", **fields)
        self._cluster.run_until(lambda: any("id" in frame for frame in self.frames[start:]))
        return next(frame for frame in self.frames[start:] if "id" in frame)

    def stop_reading(self):
        self._unread = self._unread or b""

    def resume_reading(self):
        data, self._unread = self._unread or b"", None
        self._read(data)
        if self._is_draining:
            self._written()

    def write(self, data):
        self.writes += 1
        if self._unread is None:
            self._read(data)
        else:
            self._unread += data

    def is_closing(self):
        return False

    def get_write_buffer_size(self):
        return len(self._unread or b"")

    def _read(self, data):
        self.frames += [json.loads(text, parse_constant=pytest.fail) for text in _texts(data)]

    def _turn(self):
        connection = self.session.connection
        if connection.error:
            return
        if (outgoing := connection.take_frame()) is not None:
            self.turns += 1
            self.session.node.hub.pacer.writes.write(self, self.conversation.encode(outgoing))
        if self._unread is None:
            self._written()
        else:
            self._is_draining = True

    def _written(self):
        self._is_draining = False
        self.conversation.written()
        self.session.connection.written()
