"""`raftcast mcp` through loops, dead nodes, lost messages and bad settings."""

import asyncio
import json
import re

import pytest

from raftcast.cli.mcp import sending
from raftcast.core import limits

from support.mcp_host import model
from support.real import CHECKOUT, free_nodes, until

pytestmark = pytest.mark.long


async def test_two_models_that_always_answer_are_stopped(shared, room):
    names = f"alice-{room}", f"zed-{room}"

    async def converse(tool, **more):
        """Return how many messages were sent, and the refusal that ended it."""
        for turn in range(1, 1000):
            speaker, other = (a, names[1]) if turn % 2 == 0 else (z, names[0])
            (heard,) = (await speaker("inbox"))["messages"]
            arguments = {"room": f"{room}{turn % 2}", "to": [other]}
            if tool == "reply":
                arguments = {"room": heard["room"], "seq": heard["seq"]}
            else:
                await speaker("ack", room=heard["room"], seq=heard["seq"])
            said = await speaker.call(tool, text="thanks", **arguments, **more)
            if "error" in said:
                assert "loop guard" in said["error"]
                assert "loop guard" in await speaker.error(tool, text="hello?", **arguments)
                return turn, said["error"]
        raise AssertionError("nothing stopped them")

    async def begin():
        async with shared.client(token=names[0]) as person:
            await person.send(room, {"text": "hello"}, to=[names[1]])

    async with model(shared.endpoints(), names[0]) as a, model(shared.endpoints(), names[1]) as z:
        hops = limits.DEFAULT_HOPS
        for tool, more, sent in [
            ("reply", {}, hops),
            ("send", {}, hops),
            ("ask", {"wait": 0}, hops - 1),
        ]:
            await begin()
            count, refusal = await converse(tool, **more)
            assert (count, "new_trace=true" in refusal) == (sent, True)
        await begin()
        count, refusal = await converse("reply", new_trace=True)
        assert count == hops * (1 + sending.MAX_NEW_TRACES)
        assert "works again in" in refusal


async def test_a_model_goes_on_through_a_nodes_death_and_hears_of_an_outage(launch):
    cluster = await launch()
    leader = await cluster.leader()
    flags = "--room", "dev", "--ttl", "8", "--timeout", "6", "--channel"
    async with (
        model(cluster.endpoints(leader), "alice", *flags) as m,
        cluster.client(cluster.others(leader)[0], token="bob") as bob,
    ):
        assert m.host.server_capabilities.experimental == {"claude/channel": {}}
        await bob.send("dev", {"text": "work"}, queue="q")
        await m("take_task", room="dev", queue="q")
        await m("lock", name="file")
        await until(lambda: bob.who("dev"))
        waiting = asyncio.create_task(m.texts(wait=40))
        asking = asyncio.create_task(m("ask", room="dev", text="there?", to="bob"))
        (question,) = await until(lambda: bob.messages("dev", waiting=True))

        cluster.kill(leader)
        await bob.send("dev", {"text": "after"})
        assert await waiting == ["after"]
        await question.reply({"text": "still here"})
        assert (await asking)["answer"]["text"] == "still here"
        assert json.loads((await m.pushes.get()).content)["text"] == "after"
        assert (await m("finish_task", room="dev", text="ok"))["you_hold"] == {"locks": ["file"]}

        await bob.send("dev", {"text": "more work"}, queue="q")
        await m("take_task", room="dev", queue="q")
        cluster.kill(second := cluster.others(leader)[1])
        unsure = {"room": "dev", "text": "once", "to": "bob"}
        failed = await asyncio.gather(
            m.call("send", **unsure), m.call("inbox"), m.call("take_task", room="dev", queue="q")
        )
        assert {each["code"] for each in failed} == {"ERR_UNAVAILABLE"}
        pushed = ""
        while "LOST the lock" not in pushed or "LOST task" not in pushed:
            pushed += (await m.pushes.get()).content
        await cluster.restart(leader, second)
        assert "you_hold" not in await m("send", **unsure)
        assert "no such task" in await m.error("finish_task", room="dev", text="late")
        assert [each.payload for each in await bob.messages("dev")].count({"text": "once"}) == 1
        assert await m.texts() == ["after", "still here"]


async def test_messages_that_retention_took_are_told_of(launch):
    cluster = await launch(size=1)
    async with cluster.client(token="bob") as bob:
        assert (await cluster.command("settings", "room-retain=2")).returncode == 0
        for number in range(5):
            last = await bob.send("dev", {"text": str(number)}, to=["alice"])
        async with model(cluster.endpoints(), "alice") as m:
            while "notices" not in (told := await m("inbox", wait=30)):
                pass
            assert "may be lost (retention)" in told["notices"][0]
            for message in (await m("inbox"))["messages"]:
                await m("ack", room="dev", seq=message["seq"])
        errors = []
        async with (
            cluster.client(token="alice", on_error=errors.append) as alice,
            alice.subscribe() as messages,
        ):
            await bob.send("dev", "next", to=["alice"])
            assert ((await anext(messages)).seq, errors) == (last.seq + 1, [])


async def test_a_bad_token_is_a_tool_error(secured, room):
    async with model(secured.endpoints(), "wrong", "--room", room) as m:
        for tool in "inbox", "who":
            assert "RAFTCAST_TOKEN" in await m.error(tool, room=room)
        assert "RAFTCAST_TOKEN" in await m.error("inbox", wait=30)


async def test_the_manuals_configuration_serves_even_without_a_cluster():
    manual = (CHECKOUT / "docs/mcp.md").read_text()
    entry = json.loads(re.search(r"```text\n(\{.*?)```", manual, re.S)[1])["mcpServers"]["raftcast"]
    assert [entry["command"], entry["args"][0]] == ["raftcast", "mcp"]
    nowhere, token = [str(free_nodes(1)[0].grpc)], entry["env"]["RAFTCAST_TOKEN"]
    async with model(nowhere, token, *entry["args"][1:], "--timeout", "0.5") as m:
        for tool, arguments in {"inbox": {"wait": 30}, "lock": {"name": "a"}}.items():
            assert nowhere[0] in await m.error(tool, **arguments)
