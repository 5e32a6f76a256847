"""A room's member on either transport, behind the same few calls. Envelopes are JSON objects."""

import asyncio
import itertools
import json
import uuid

import aiohttp
import grpc

from raftcast.client._grpc import error_from_rpc
from raftcast.core.errors import error_from_code
from raftcast.protos import broker_pb2
from raftcast.protos.broker_pb2_grpc import BrokerServiceStub

WAIT_SECONDS = 20
ABSENT = object()


def envelope(room, payload="hello", **fields):
    """`sender` stands for `from`, and ABSENT takes a field away."""
    whole = {"roomId": room, "idempotencyKey": uuid.uuid4().hex, "payload": payload}
    whole |= {"from": fields.pop("sender", {})} | fields
    return {name: value for name, value in whole.items() if value is not ABSENT}


class Socket:
    """A bare WebSocket client."""

    def __init__(self, cluster, node, **options):
        self._url, self._options = f"ws://{cluster.nodes[node].http}/ws", options
        self._ids, self._set_aside = itertools.count(1), []

    async def __aenter__(self):
        self._http = aiohttp.ClientSession()
        try:
            self.ws = await self._http.ws_connect(self._url, **self._options)
        except BaseException:
            await self._http.close()
            raise
        return self

    async def __aexit__(self, *exception):
        await self.ws.close()
        await self._http.close()

    async def put(self, frame_type, **fields):
        await self.ws.send_json({"type": frame_type} | fields)

    async def get(self):
        """The next frame, or the close code."""
        if self._set_aside:
            return self._set_aside.pop(0)
        return await self._read()

    async def ask(self, frame_type, **fields):
        """The answer with this request's id. Other frames wait for `get`."""
        await self.put(frame_type, id=(request_id := next(self._ids)), **fields)
        while (frame := await self._read()).get("id") != request_id:
            self._set_aside.append(frame)
        return frame

    async def _read(self):
        message = await self.ws.receive(WAIT_SECONDS)
        return json.loads(message.data) if message.type is aiohttp.WSMsgType.TEXT else message.data


class Peer:
    async def payloads_until(self, last):
        """What arrives before a last message, which shows that nothing else is on its way."""
        payloads = []
        while (payload := (await self.receive())["payload"]) != last:
            payloads.append(payload)
        return payloads


class WebSocketPeer(Peer, Socket):
    def __init__(self, cluster, node, token):
        super().__init__(cluster, node)
        self._token = token

    async def __aenter__(self):
        await super().__aenter__()
        assert (await self.ask("hello", token=self._token, manualAck=True))["type"] == "welcome"
        return self

    async def subscribe(self, room=None):
        await self._call("subscribe", **{"topic": room} if room else {})

    async def send(self, envelope, topic=None):
        receipt = await self._call("publish", topic=topic or envelope["roomId"], envelope=envelope)
        return receipt["status"], receipt["seq"]

    async def ack(self, room, seq):
        await self._call("ack", topic=room, seq=seq)

    async def leave(self, room):
        await self._call("leave", topic=room)

    async def receive(self):
        frame = self._raise_if_error(await self.get())
        return frame["envelope"] if frame["type"] == "event" else frame

    async def _call(self, frame_type, **fields):
        return self._raise_if_error(await self.ask(frame_type, **fields))

    @staticmethod
    def _raise_if_error(frame):
        if frame["type"] == "error":
            raise error_from_code(frame["code"], frame["reason"])
        return frame


class GrpcPeer(Peer):
    """Uses only the generated stubs."""

    def __init__(self, cluster, node, token):
        self._address, self.metadata = cluster.address(node), [("authorization", f"Bearer {token}")]
        self._envelopes = []

    async def __aenter__(self):
        self.channel = grpc.aio.insecure_channel(self._address)
        self._stub = BrokerServiceStub(self.channel)
        return self

    async def __aexit__(self, *exception):
        await self.channel.close()

    async def subscribe(self, room=None):
        request = broker_pb2.SubscribeRequest(room=room)
        self._stream = self._stub.Subscribe(request, metadata=self.metadata)
        assert (await self.finish(self._stream.read())).HasField("subscribed")

    async def send(self, envelope, topic=None):
        sender, to = envelope.get("from"), envelope.get("to")
        message = broker_pb2.Envelope(
            room_id=envelope.get("roomId"),
            idempotency_key=envelope.get("idempotencyKey"),
            payload=json.dumps(envelope["payload"]),
            sender=None
            if sender is None
            else {
                "agent_id": sender.get("agentId"),
                "name": sender.get("name"),
                "agent_type": sender.get("agentType"),
                "session_id": sender.get("sessionId"),
            },
            to=None if to is None else {"names": to},
            mentions=envelope.get("mentions"),
            hop=envelope.get("hop"),
        )
        request = broker_pb2.SendRequest(envelope=message, topic=topic)
        receipt = await self.finish(self._stub.Send(request, metadata=self.metadata))
        return receipt.status, receipt.seq

    async def ack(self, room, seq):
        await self.finish(
            self._stub.Ack(broker_pb2.AckRequest(room=room, seq=seq), metadata=self.metadata)
        )

    async def leave(self, room):
        await self.finish(
            self._stub.Leave(broker_pb2.LeaveRequest(room=room), metadata=self.metadata)
        )

    async def receive(self):
        while not self._envelopes:
            response = await self.finish(self._stream.read())
            if response.HasField("left"):
                return {"type": "unsubscribed"}
            self._envelopes += response.messages.envelopes
        got = self._envelopes.pop(0)
        sender = got.sender
        return {
            "payload": json.loads(got.payload),
            "seq": got.seq,
            "hop": got.hop,
            "mentions": list(got.mentions),
            "from": {
                "agentId": sender.agent_id,
                "name": sender.name,
                "agentType": sender.agent_type,
                "sessionId": sender.session_id,
            },
        }

    @staticmethod
    async def finish(call):
        try:
            async with asyncio.timeout(WAIT_SECONDS):
                return await call
        except grpc.aio.AioRpcError as failure:
            raise error_from_rpc(failure) from None
