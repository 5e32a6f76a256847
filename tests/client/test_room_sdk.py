"""Rooms through the SDK."""

import asyncio
import contextlib
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest

from raftcast.client import Gap, LimitExceeded, Member, Receipt, ValidationError

from support.proxy import Proxy
from support.real import take, until


@pytest.fixture
async def people(secured, tokens):
    async with contextlib.AsyncExitStack() as stack:
        yield [
            await stack.enter_async_context(secured.client(node, token=tokens[name]))
            for name, node in zip(("alice", "bob", "carol"), secured.nodes, strict=True)
        ]


async def payloads(messages, count):
    return [message.payload for message in await take(messages, count)]


async def test_a_reply_goes_back_the_way_it_came_and_a_forward_keeps_the_trace(people, room):
    alice, bob, carol = people
    async with (
        alice.subscribe(room) as to_alice,
        bob.subscribe(room) as to_bob,
        carol.subscribe(room) as to_carol,
    ):
        assert await alice.send(room, "private", to=["bob", "carol"], kind="ask") == Receipt(
            "accepted", 1
        )
        await alice.send(room, "public", mentions=["bob"])
        private, public = await take(to_bob, 2)
        assert (private.sender, private.sender_name, private.to) == (
            "alice",
            "Alice",
            ["bob", "carol"],
        )
        assert (private.mentioned, public.mentioned, public.to) == (False, True, None)
        await private.reply("to alice")
        await public.reply("to all")
        await private.forward(room, to=["carol"])
        answer, _ = await take(to_alice, 2)
        assert (answer.payload, answer.hop, answer.trace_id) == ("to alice", 30, private.trace_id)
        *before, forwarded = await take(to_carol, 4)
    assert [message.payload for message in before] == ["private", "public", "to all"]
    assert (forwarded.sender, forwarded.payload, forwarded.kind) == ("bob", "private", "ask")
    assert (forwarded.hop, forwarded.trace_id) == (30, private.trace_id)


async def test_a_handler_that_raises_gets_its_message_again(people, room):
    alice, bob, _ = people
    for number in range(3):
        await alice.send(room, number, to=["bob"])

    async def handle(failing_at, stopping_at):
        seen = []
        with contextlib.suppress(ZeroDivisionError):
            async with bob.subscribe(room) as messages:
                async for message in messages:
                    seen.append(message.payload)
                    if message.payload == failing_at:
                        raise ZeroDivisionError
                    if message.payload == stopping_at:
                        break
        return seen

    assert await handle(failing_at=1, stopping_at=2) == [0, 1]
    assert await handle(failing_at=None, stopping_at=1) == [1]
    assert await handle(failing_at=None, stopping_at=2) == [2]


async def test_without_auto_ack_only_ack_acknowledges(people, room):
    alice, bob, _ = people
    for number in range(3):
        await alice.send(room, number, to=["bob"])
    async with bob.subscribe(room, auto_ack=False) as messages:
        await (await take(messages, 3))[0].ack()
    async with bob.subscribe(room) as messages, bob.subscribe(room, after_seq=0) as replay:
        assert (await payloads(messages, 2), await payloads(replay, 3)) == ([1, 2], [0, 1, 2])


@pytest.mark.parametrize("everything", [False, True], ids=["one room", "all rooms"])
async def test_a_failover_misses_nothing_that_a_second_connection_acknowledged(
    secured, people, room, everything
):
    alice, name, errors = people[0], f"twin-{room}", []
    token = (await secured.mint(name))[name]
    async with (
        Proxy(secured.nodes["n2"].grpc) as proxy,
        proxy.client(token=token, on_error=errors.append) as first,
        secured.client("n3", token=token) as second,
        second.subscribe(room),
    ):
        await alice.send(room, "old")
        await second.ack(room, 1)
        async with first.subscribe(None if everything else room) as messages:
            proxy.cut()
            await alice.send(room, "meanwhile")
            await alice.send(room, "fleeting", delivery_mode="online_only")
            await alice.send(f"new-{room}", "in a new room", to=[name])
            await second.ack(room, 2)
            await second.ack(f"new-{room}", 1)
            proxy.mend()
            await first.who(room)
            await alice.send(room, "after")
            expected = {"meanwhile", "after", *(["in a new room"] if everything else [])}
            assert set(await payloads(messages, len(expected))) == expected
    assert [(e.room, e.seq, e.reason) for e in errors if isinstance(e, Gap)] == [
        (room, 3, "online_only")
    ]


async def test_a_failover_does_not_undo_a_leave(secured, people, tokens, room):
    bob = people[1]
    async with (
        Proxy(secured.nodes["n3"].grpc) as proxy,
        proxy.client(token=tokens["bob"], on_error=repr) as away,
    ):
        messages = await away.subscribe(room).__aenter__()
        proxy.cut()
        await bob.leave(room)
        proxy.mend()
        assert [message async for message in messages] == []
    assert await bob.who(room) == []


async def test_a_key_makes_a_send_take_effect_once(people, room):
    alice = people[0]
    receipts = [await alice.send(room, 1, to=["bob"], idempotency_key="k") for _ in range(2)]
    assert receipts == [Receipt("accepted", 1), Receipt("duplicate", 1)]


@pytest.mark.parametrize(
    "arguments", [{"to": "bob"}, {"to": [1]}, {"mentions": None}, {"hop": 2**40}, {"kind": 1}]
)
async def test_a_mistake_in_send_is_our_error(people, room, arguments):
    with pytest.raises(ValidationError):
        await people[0].send(room, "hello", **arguments)


async def test_an_absent_member_is_told_once_of_what_the_cap_took(launch):
    """Other systems have failed this: moscajs/aedes#1087."""
    cluster, errors = await launch(size=1), []
    async with (
        cluster.client(token="alice") as alice,
        cluster.client(token="bob", on_error=errors.append) as bob,
    ):
        await alice.settings({"room-retain": 50})
        async with bob.subscribe("lobby"):
            pass
        await asyncio.gather(*(alice.send("lobby", number) for number in range(500)))
        assert await cluster.metric("n1", "raftcast_broker_waiting") == 50
        assert await cluster.metric("n1", "raftcast_broker_dropped_total") == 450
        for numbers in (range(450, 460), range(460, 500)):
            async with bob.subscribe("lobby") as messages:
                assert await payloads(messages, len(numbers)) == list(numbers)
    assert [(gap.room, gap.seq, gap.reason) for gap in errors] == [("lobby", 450, "retention")]


@pytest.mark.parametrize(
    ("bots", "keeps_trace", "reason"),
    [(2, True, "dropped_hop"), (5, True, "dropped_trace"), (2, False, "send rate")],
)
async def test_bots_that_answer_everything_stop_and_say_why(
    secured, people, room, bots, keeps_trace, reason
):
    """Other systems have failed this: openclaw/openclaw#58789."""
    rate = None if keeps_trace else (20, timedelta(hours=1))
    tokens = await secured.mint(*(f"bot{n}-{room}" for n in range(bots)), send_rate=rate)
    outcomes, alice = [], people[0]

    async def answer_everything(client, messages):
        async for message in messages:
            if message.payload == "still here":
                return
            try:
                receipt = await (message.reply("!") if keeps_trace else client.send(room, "!"))
                outcomes.append(receipt.status)
            except LimitExceeded as error:
                outcomes.append(str(error))

    async with contextlib.AsyncExitStack() as stack:
        clients = [
            await stack.enter_async_context(secured.client(token=t)) for t in tokens.values()
        ]
        inboxes = [await stack.enter_async_context(client.subscribe(room)) for client in clients]
        answering = asyncio.gather(*map(answer_everything, clients, inboxes))
        await alice.send(room, "go")
        # Each accepted message is answered by the other bots, so this means that none is left.
        await until(lambda: len(outcomes) == bots + outcomes.count("accepted") * (bots - 1))
        assert (await alice.send(room, "still here")).status == "accepted"
        await answering
    assert (
        outcomes.count("accepted")
        == {"dropped_hop": 62, "dropped_trace": 255, "send rate": 40}[reason]
    )
    assert all(reason in outcome for outcome in outcomes if outcome != "accepted")


async def test_who_sees_every_node_and_forgets_a_dead_ones_connections(launch):
    cluster = await launch()
    async with (
        cluster.pinned_client("n1", token="alice") as alice,
        cluster.pinned_client("n2", token="bob", on_error=repr) as bob,
    ):
        async with cluster.pinned_client("n3", token="carol") as carol, carol.subscribe("lobby"):
            await bob.subscribe("lobby").__aenter__()
            await bob.send("lobby", "no member", to=["dave"])
            assert await alice.who("lobby") == [Member("bob", True), Member("carol", True)]

        async def online():
            return [member.id for member in await alice.who("lobby") if member.online]

        async def only_bob():
            return await online() == ["bob"]

        async def nobody():
            return not await online()

        await until(only_bob, seconds=5)
        cluster.kill("n2")
        await until(nobody, seconds=10)


def test_the_example_of_two_agents_runs(shared):
    example = Path(__file__).parents[2] / "examples" / "two_agents.py"
    printed = subprocess.check_output(
        [sys.executable, example, *shared.endpoints()], text=True, timeout=60
    )
    assert printed.splitlines()[-1].endswith("all 3 tasks are done")
