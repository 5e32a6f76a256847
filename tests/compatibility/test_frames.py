"""A WebSocket client written against a release. It ignores fields that it does not know."""

import contextlib
import json
from pathlib import Path

import pytest

from support.peers import Socket
from support.real import DOC, RealCluster


def known_part(got, expected):
    if isinstance(expected, dict) and isinstance(got, dict):
        return {name: known_part(got[name], expected[name]) for name in expected if name in got}
    if isinstance(expected, list) and isinstance(got, list) and len(got) == len(expected):
        return list(map(known_part, got, expected))
    return expected if expected == "<any>" else got


def is_keepalive(frame):
    return isinstance(frame, dict) and frame["type"] == "keepalive"


@pytest.mark.parametrize("release", ["format-1", "format-2"])
async def test_the_recorded_conversation_goes_as_it_did(tmp_path, release):
    steps = json.loads((Path(__file__).with_name(release) / "conversation.json").read_text())
    async with contextlib.AsyncExitStack() as stack:
        cluster = stack.enter_context(RealCluster(tmp_path, 1, flags=["--keepalive=1"]))
        await cluster.start_all()
        async with cluster.client(token="carol") as client:
            await client.publish(*DOC, {"old": 1})
            await client.publish(*DOC, {"db.pool": 20}, delete=["old"], comment="larger")
        sockets = {}
        for name, action, frame in steps:
            if name not in sockets:
                sockets[name] = await stack.enter_async_context(Socket(cluster, "n1"))
            if action == "sends":
                await sockets[name].ws.send_json(frame)
                continue
            got = await sockets[name].get()
            while is_keepalive(got) and known_part(got, frame) != frame:
                got = await sockets[name].get()
            assert known_part(got, frame) == frame
