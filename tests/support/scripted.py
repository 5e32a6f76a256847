"""A gRPC server that stands in for a node."""

import asyncio

import grpc

from raftcast.protos.session_pb2 import ServerFrame
from raftcast.protos.session_pb2_grpc import add_SessionServiceServicer_to_server
from raftcast.server.grpc.errors import abort


class ScriptedNode:
    """The test reads its requests and writes its responses."""

    def __init__(self, **welcome):
        self._welcome = {"epoch": "e", "keepalive_ms": 30_000} | welcome
        self._requests, self._frames = asyncio.Queue(), asyncio.Queue()
        self.streams = self.credit = 0

    async def __aenter__(self):
        self._server = grpc.aio.server()
        add_SessionServiceServicer_to_server(self, self._server)
        self.address = f"127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"
        await self._server.start()
        return self

    async def __aexit__(self, *exception):
        await self._server.stop(None)

    async def Connect(self, frames, context):  # noqa: N802
        async def listen():
            async for frame in frames:
                self.credit += sum(request.credit for request in frame.requests)
                if requests := [r for r in frame.requests if not r.HasField("credit")]:
                    self._requests.put_nowait(requests)

        self.streams += 1
        listening = asyncio.create_task(listen())
        try:
            yield ServerFrame(welcome=self._welcome)
            while isinstance(frame := await self._frames.get(), ServerFrame):
                yield frame
            if frame:
                await abort(context, frame)
        finally:
            listening.cancel()

    @property
    def has_requests(self):
        return not self._requests.empty()

    async def requests(self):
        return await asyncio.wait_for(self._requests.get(), 20)

    async def watch_request(self):
        while not (request := (await self.requests())[-1]).HasField("watch"):
            pass
        return request

    def respond(self, request, **response):
        self.respond_to_all([request], **response)

    def respond_to_all(self, requests, **response):
        """In one frame."""
        self._frames.put_nowait(ServerFrame(responses=[{"id": r.id} | response for r in requests]))

    def notify(self, request, **notice):
        self.respond(request, watch=notice)

    def send_versions(self, request, *numbers):
        changes = [{"version": n, "changed": {"a": str(n)}} for n in numbers]
        self.notify(request, changes={"changes": changes, "version": numbers[-1]})

    def hang_up(self, error=None):
        self._frames.put_nowait(error)

    async def accept(self, subscription, version):
        entering = asyncio.create_task(subscription.__aenter__())
        request = await self.watch_request()
        self.notify(request, watching={"version": version, "epoch": "e"})
        if request.watch.snapshot:
            self.notify(request, snapshot={"version": version, "data": {"a": "1"}, "last": True})
        return await entering, request
