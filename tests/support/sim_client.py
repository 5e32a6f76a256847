"""A client of a simulated node. It stands where a transport would, and drives a real Session."""

import itertools
import json
import math
from collections import defaultdict

from raftcast.core.errors import RaftcastError, error_from_code
from raftcast.core.rpcs import RPCS
from raftcast.core.steps import finish
from raftcast.protos.session_pb2 import Cancel, ClientFrame, Request, Response
from raftcast.protos.watch_pb2 import DeleteRequest, PublishRequest, PublishResponse, WatchRequest
from raftcast.server.session import Session

from support import released_node

DOCUMENT = {"project": "shop", "branch": "prod"}


def publish_request(values, **fields):
    texts = {key: json.dumps(value) for key, value in values.items()}
    return Request(publish=PublishRequest(set=texts, **DOCUMENT | fields))


class Call:
    """The responses to one request, so far."""

    def __init__(self, client, request_id):
        self.client, self.id, self.responses = client, request_id, client.responses[request_id]

    @property
    def error(self):
        if self.responses and self.responses[-1].HasField("error"):
            return error_from_code(self.responses[-1].error.code, self.responses[-1].error.reason)
        return None if self.responses else self.client.error

    @property
    def done(self):
        return bool(self.responses or self.client.error)

    @property
    def acknowledged(self):
        return self.done and not self.error

    def result(self):
        self.client.cluster.run_until(lambda: self.done)
        if self.error:
            raise self.error
        return getattr(self.responses[0], self.responses[0].WhichOneof("kind"))

    @property
    def kinds(self):
        return [response.watch.WhichOneof("kind") for response in self.responses]

    @property
    def changes(self):
        return [change for response in self.responses for change in response.watch.changes.changes]

    @property
    def versions(self):
        return [change.version for change in self.changes]

    @property
    def envelopes(self):
        return [e for response in self.responses for e in response.subscribe.messages.envelopes]

    @property
    def payloads(self):
        return [json.loads(envelope.payload) for envelope in self.envelopes]

    @property
    def gaps(self):
        notices = [response.subscribe for response in self.responses]
        return [(notice.gap.reason, notice.gap.seq) for notice in notices if notice.HasField("gap")]

    def on_response(self, callback):
        """For each, in a step of its own."""
        self.client.callbacks[self.id] = callback

    def cancel(self):
        self.client.session.handle([Request(id=self.id, cancel=Cancel())])

    def grant(self, credit):
        self.client.session.handle([Request(id=self.id, credit=credit)])


class RpcCall(Call):
    def __init__(self, call, answer_type):
        super().__init__(call.client, call.id)
        self._answer_type = answer_type

    def result(self):
        return self._answer_type.FromString(super().result())


class SimClient:
    def __init__(self, cluster, member, token, credit=math.inf):
        self.cluster, self._member = cluster, member
        if member.is_old:
            self.session = released_node.open_session(member.node, token, self._wake, credit)
        else:
            principal = member.node.authenticator.identify(token)
            self.session = Session(member.node, principal, self._wake, credit)
        self.responses, self.frames, self.callbacks = defaultdict(list), [], {}
        self.error = None
        self.write_seconds = 0
        self.reports = False  # Whether it says what it has received, as the SDK does.
        self._ids, self._unread = itertools.count(1), []
        self._reading, self._write_is_blocked = True, False

    @property
    def node_name(self):
        return self._member.name

    @property
    def is_old(self):
        return self._member.is_old

    @property
    def is_gone(self):
        return bool(self.error) or self.cluster.members.get(self.node_name) is not self._member

    def stop_reading(self):
        """The next write is accepted, and then never finishes."""
        self._reading = False

    def resume_reading(self):
        self._reading = True
        if self._write_is_blocked:
            self._write_is_blocked = False
            self.session.connection.written()

    def send(self, *requests):
        for request in requests:
            request.id = next(self._ids)
        if self._member.is_old:
            self.session.handle(requests)
        else:
            finish(self.session.handle_frame(ClientFrame(requests=requests).SerializeToString()))
        return [Call(self, request.id) for request in requests]

    def offer(self, *requests):
        """As a transport does: the frame waits to be admitted, and for the budget."""
        if self._member.is_old:
            return self.send(*requests)
        for request in requests:
            request.id = next(self._ids)
        self._unread.append(ClientFrame(requests=requests).SerializeToString())
        if len(self._unread) == 1:
            self._read()
        return [Call(self, request.id) for request in requests]

    def _read(self):
        def done(result):
            if isinstance(result, Exception):
                self.session.close(result)
            del self._unread[0]
            self.session.connection.is_unread = bool(self._unread)
            if self._unread:
                self._member.call_later(0, self._read)

        self.session.connection.is_unread = True
        self.session.take(self.session.handle_frame(self._unread[0]), len(self._unread[0]), done)

    def report(self):
        frame = ClientFrame(responses_received=sum(map(len, self.frames)))
        finish(self.session.handle_frame(frame.SerializeToString()))

    def call(self, kind, **fields):
        scope = DOCUMENT if kind in ("publish", "rollback", "get", "history", "watch") else {}
        return self.send(Request(**{kind: scope | fields}))[0]

    def start(self, method, **fields):
        """Any operation, by its rpc's name."""
        rpc = RPCS[method]
        (call,) = self.send(rpc.as_call(rpc.request_type(**fields).SerializeToString()))
        return RpcCall(call, rpc.response_type)

    def do(self, method, **fields):
        return self.start(method, **fields).result()

    def publish(self, values, **fields):
        return self.send(publish_request(values, **fields))[0]

    def delete(self, **fields):
        request = DeleteRequest(**DOCUMENT | fields).SerializeToString()
        return PublishResponse.FromString(
            self.call("call", method="Delete", request=request).result()
        )

    def publish_many(self, count, key="n", padding=0):
        """Publish that many versions, in full frames, and wait for them."""
        for start in range(0, count, 500):
            numbers = range(start, min(start + 500, count))
            calls = self.send(*(publish_request({key: [n, "x" * padding]}) for n in numbers))
            last = calls[-1].result()
        return last.version

    def watch(self, **fields):
        """Returns once it is open, or refused."""
        (call,) = self.send(Request(watch=WatchRequest(**DOCUMENT | fields)))
        call.result()
        return call

    def say(self, payload, to=None, **fields):
        envelope = {
            "room_id": "lobby",
            "idempotency_key": self.cluster.rng.randbytes(8).hex(),
            "sender": {},
            "payload": json.dumps(payload),
            "to": None if to is None else {"names": to},
        }
        return self.call("send", envelope=envelope | fields)

    def subscribe(self, room="lobby", **fields):
        """Returns once it is open, or refused."""
        call = self.call("subscribe", room=room, **fields)
        call.result()
        return call

    def content(self, **fields):
        response = self.call("get", **fields).result()
        return {key: json.loads(text) for key, text in response.data.items()}

    def _wake(self):
        self._member.call_later(0, self._write)

    def _write(self):
        try:
            frame = self.session.connection.take_frame()
        except RaftcastError as error:
            self.error = error
            return
        if frame is None:
            self.session.connection.written()
            return
        self.frames.append(frame)
        for request_id, kind, body in frame:
            response = Response(id=request_id)
            if kind == "result":
                response.result = body
            else:
                getattr(response, kind).SetInParent()
                getattr(response, kind).MergeFromString(body)
            self.responses[request_id].append(response)
            if callback := self.callbacks.get(request_id):
                self._member.call_later(0, callback)
        if self.reports:
            self._member.call_later(self.write_seconds, self.report)
        if self._reading:
            self._member.call_later(self.write_seconds, self.session.connection.written)
        else:
            self._write_is_blocked = True
