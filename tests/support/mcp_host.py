"""Runs `raftcast mcp` as a host does, with the mcp package's own client."""

import asyncio
import contextlib
import json
import tempfile

from mcp import Client, StdioServerParameters
from mcp.client.extension import ClientExtension, NotificationBinding
from mcp.client.stdio import stdio_client
from pydantic import BaseModel

from support.real import COMMAND

MAX_RESULT_BYTES = 32_000


class Push(BaseModel):
    content: str
    meta: dict[str, str]


class Model(ClientExtension):
    """Calls tools by name. Every result must be JSON, and of bounded size."""

    identifier = "test.raftcast/channel"

    def __init__(self):
        self.pushes = asyncio.Queue()

    def notifications(self):
        method = "notifications/claude/channel"
        return [NotificationBinding(method=method, params_type=Push, handler=self.pushes.put)]

    async def call(self, tool, **arguments):
        result = await self.host.call_tool(tool, arguments)
        (content,) = result.content
        assert len(content.text.encode()) < MAX_RESULT_BYTES
        answer = json.loads(content.text)
        assert result.is_error == ("error" in answer)
        return answer

    async def __call__(self, tool, **arguments):
        answer = await self.call(tool, **arguments)
        assert "error" not in answer, answer
        return answer

    async def error(self, tool, **arguments):
        return (await self.call(tool, **arguments))["error"]

    async def follow(self, suggested):
        return await self(suggested["tool"], **suggested["arguments"])

    async def texts(self, **arguments):
        return [message["text"] for message in (await self("inbox", **arguments))["messages"]]


@contextlib.asynccontextmanager
async def model(endpoints, token, *flags, mode="auto"):
    variables = {"RAFTCAST_ENDPOINTS": ",".join(endpoints), "RAFTCAST_TOKEN": token}
    server = StdioServerParameters(command=str(COMMAND), args=["mcp", *flags], env=variables)
    with tempfile.TemporaryFile("w+") as log:
        made = Model()
        async with Client(stdio_client(server, log), mode=mode, extensions=[made]) as made.host:
            yield made
        log.seek(0)
        assert "Traceback" not in (logged := log.read()), logged
