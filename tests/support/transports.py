"""Any operation on any transport, with its request and its first answer as JSON."""

import base64
import json

from raftcast.core.errors import Unauthenticated, error_from_code
from raftcast.core.fields import Fields
from raftcast.core.message_json import read_json, to_json
from raftcast.core.rpcs import RPCS
from raftcast.protos.session_pb2 import ClientFrame, Request
from raftcast.protos.session_pb2_grpc import SessionServiceStub

from support.peers import GrpcPeer, Socket
from support.rest import PATHS, Rest, next_event

NODE = "n2"


def encoded(method, params):
    read_json(Fields("it", params), request := RPCS[method].request_type())
    return request.SerializeToString()


def _decoded(method, answer):
    return json.loads(to_json(RPCS[method].response_type.FromString(answer)))


async def grpc_bytes(cluster, token, method, request):
    service = RPCS[method].service if method in RPCS else "raftcast.v1.WatchService"
    async with GrpcPeer(cluster, NODE, token) as peer:
        call = peer.channel.unary_stream(f"/{service}/{method}")(request, metadata=peer.metadata)
        return await peer.finish(call.read())


async def session_bytes(cluster, token, method, request):
    async with GrpcPeer(cluster, NODE, token) as peer:
        stream = SessionServiceStub(peer.channel).Connect(metadata=peer.metadata)
        await peer.finish(stream.read())
        framed = Request(id=7, call={"method": method, "request": request})
        await stream.write(ClientFrame(requests=[framed]))
        response = (await peer.finish(stream.read())).responses[0]
    assert response.id == 7
    if response.HasField("error"):
        raise error_from_code(response.error.code, response.error.reason)
    assert response.HasField("result")
    return response.result


async def grpc(cluster, token, method, params):
    return _decoded(method, await grpc_bytes(cluster, token, method, encoded(method, params)))


async def session(cluster, token, method, params):
    return _decoded(method, await session_bytes(cluster, token, method, encoded(method, params)))


async def websocket(cluster, token, method, params):
    async with Socket(cluster, NODE) as socket:
        if (welcome := await socket.ask("hello", token=token, skipBacklog=True)).get("reason"):
            raise Unauthenticated(welcome["reason"])
        frame = await socket.ask("call", method=method, params=params)
    if frame["type"] == "error":
        raise error_from_code(frame["code"], frame["reason"])
    assert frame.keys() == {"type", "id", "result"}
    assert frame["type"] == "result"
    return frame["result"]


async def http(cluster, token, method, params):
    """Finds its way by openapi.json alone."""
    name = "postSettings" if "set" in params and method == "Settings" else method
    ((verb, template),) = [
        (verb.upper(), path)
        for path, operations in PATHS.items()
        for verb, operation in operations.items()
        if operation["operationId"].lower() == name.lower()
    ]
    rest, rest_of = Rest(cluster, NODE, token), dict(params.get("envelope", params))
    places = {"room": rest_of.get("roomId")} | {
        key: rest_of.pop(key) for key in list(rest_of) if f"{{{key}}}" in template
    }
    path, body, query = template.format(**places), None, {}
    if verb == "POST":
        body = rest_of
    else:
        query = {k: v if isinstance(v, str) else json.dumps(v) for k, v in rest_of.items()}
    if not RPCS[method].is_stream:
        status, answer, _ = await rest.call(verb, path, body, **query)
    else:
        async with rest.open(verb, path, json=body, params=query) as response:
            status = response.status
            answer = await (_first(method, response) if status == 200 else response.json())
    if status != 200:
        raise error_from_code(answer["code"], answer["reason"])
    return answer


async def _first(method, response):
    if method == "Backup":
        assert (await response.read()).startswith(b"raftcast backup\n")
        return {"data": base64.b64encode(b"").decode()}
    name, _, data = await next_event(response)
    return {name: data} if method == "Watch" else data


TRANSPORTS = grpc, session, http, websocket
