"""The broker's rules on both transports, with senders and recipients on different nodes."""

import asyncio
import contextlib
import sqlite3

import pytest

from raftcast.core.errors import InternalError, ValidationError
from raftcast.core.wire import message_field, number_field
from raftcast.protos.broker_pb2 import Envelope

from support.peers import ABSENT, GrpcPeer, Socket, WebSocketPeer, envelope
from support.real import ROOT_TOKEN, take

NODES = {"alice": "n1", "bob": "n2", "carol": "n3", "dave": "n2"}


@pytest.fixture(params=[WebSocketPeer, GrpcPeer])
def transport(request):
    return request.param


@pytest.fixture
def peer(secured, tokens, transport):
    return lambda name: transport(secured, NODES[name], tokens[name])


@pytest.fixture
async def members(peer, room):
    """Alice, Bob and Carol, subscribed."""
    async with contextlib.AsyncExitStack() as stack:
        peers = [await stack.enter_async_context(peer(name)) for name in ("alice", "bob", "carol")]
        for each in peers:
            await each.subscribe(room)
        yield peers


async def all_received(members, room):
    """What each of the three has been sent."""
    alice, bob, carol = members
    await alice.send(envelope(room, "last"))
    await bob.send(envelope(room, "last", to=["alice"]))
    return [await member.payloads_until("last") for member in (alice, bob, carol)]


async def join_and_go(peer, name, room):
    async with peer(name) as member:
        await member.subscribe(room)


async def test_1_a_direct_message_reaches_only_those_named(members, room):
    assert await members[0].send(envelope(room, "psst", to=["bob", "bob", "alice"])) == (
        "accepted",
        1,
    )
    assert await all_received(members, room) == [[], ["psst"], []]


async def test_2_a_broadcast_and_a_mention_reach_everyone_but_the_sender(members, room):
    alice, bob, carol = members
    await alice.send(envelope(room, "all"))
    await bob.send(envelope(room, "look", mentions=["carol"]))
    assert [(await carol.receive()).get("mentions", []) for _ in range(2)] == [[], ["carol"]]
    assert await all_received(members, room) == [["look"], ["all"], []]


async def test_3_a_message_with_no_hops_left_is_dropped(members, room):
    alice, bob, _ = members
    for hop in (0, -1):
        assert await alice.send(envelope(room, hop=hop)) == ("dropped_hop", 0)
    await alice.send(envelope(room, "one left", hop=1))
    await alice.send(envelope(room, "default"))
    assert [(await bob.receive())["hop"] for _ in range(2)] == [0, 31]


async def test_4_a_message_for_an_offline_identity_arrives_when_it_connects(peer, room):
    async with peer("alice") as alice:
        await alice.send(envelope(room, "for later", to=["dave"]))
        async with peer("dave") as dave:
            await dave.subscribe()
            received = await dave.receive()
            assert received["payload"] == "for later"
            await dave.ack(room, received["seq"])
        await alice.send(envelope(room, "last", to=["dave"]))
        async with peer("dave") as dave:
            await dave.subscribe()
            assert await dave.payloads_until("last") == []


async def test_5_a_missing_from_is_refused_and_a_forged_one_overwritten(members, peer, room):
    """Other systems have failed this: Dicklesworthstone/mcp_agent_mail#99."""
    alice, bob, _ = members
    with pytest.raises(ValidationError, match="from"):
        await alice.send(envelope(room, sender=ABSENT))
    await join_and_go(peer, "dave", room)
    forged = {"agentId": "carol", "name": "Carol", "agentType": "human", "sessionId": "s1"}
    await alice.send(envelope(room, sender=forged))
    true = {"agentId": "alice", "name": "Alice", "agentType": "bot", "sessionId": "s1"}
    assert (await bob.receive())["from"] == true
    async with peer("dave") as dave:
        await dave.subscribe(room)
        assert (await dave.receive())["from"] == true


@pytest.mark.parametrize("transport", [WebSocketPeer])
async def test_5_and_6_a_from_or_to_of_the_wrong_type_is_refused_in_json(members, room):
    wrong = [{"sender": value} for value in ("alice", None, [], 1)]
    wrong += [
        {name: value}
        for name in ("to", "mentions")
        for value in ("bob", None, ["bob", 1], [["bob"]], {"bob": 1})
    ]
    for fields in [*wrong, {"too": ["bob"]}, {"sender": {"to": ["bob"]}}]:
        with pytest.raises(ValidationError, match=r"'(from|to|mentions|too)'"):
            await members[0].send(envelope(room, **fields))
    assert await all_received(members, room) == [[], [], []]


@pytest.mark.parametrize("transport", [GrpcPeer])
async def test_5_and_6_a_from_or_to_of_the_wrong_type_is_refused_in_protobuf(members, room):
    alice = members[0]
    good = Envelope(room_id=room, idempotency_key="k", sender={}, payload="1").SerializeToString()
    sender, to = Envelope.SENDER_FIELD_NUMBER, Envelope.TO_FIELD_NUMBER
    for field in [
        message_field(sender, b"alice"),
        number_field(sender, 1),
        message_field(to, b"bob"),
        message_field(to, number_field(1, 7)),
        number_field(to, 1),
        message_field(99, b"bob"),
    ]:
        send = alice.channel.unary_unary("/raftcast.v1.BrokerService/Send")
        with pytest.raises(ValidationError):
            await alice.finish(send(message_field(1, good + field), metadata=alice.metadata))
    assert await all_received(members, room) == [[], [], []]


async def test_7_a_second_identity_is_refused_and_the_first_stands(members, tokens, room):
    alice, bob, _ = members
    if isinstance(alice, WebSocketPeer):
        answer = await alice.ask("hello", token=tokens["carol"])
        assert (answer["type"], answer["code"]) == ("error", "ERR_VALIDATION")
    else:  # gRPC has no hello. The nearest thing is a second token on the same call.
        alice.metadata.append(("authorization", f"Bearer {tokens['carol']}"))
    await alice.send(envelope(room))
    assert (await bob.receive())["from"]["agentId"] == "alice"


async def test_8_a_message_sent_between_hello_and_subscribe_is_not_lost(peer, room):
    await join_and_go(peer, "bob", room)
    async with peer("alice") as alice:
        await alice.send(envelope(room, "before hello"))
        async with peer("bob") as bob:
            await alice.send(envelope(room, "between"))
            await alice.send(envelope(room, "between, direct", to=["bob"]))
            await bob.subscribe(room)
            await alice.send(envelope(room, "last"))
            assert await bob.payloads_until("last") == [
                "before hello",
                "between",
                "between, direct",
            ]


async def test_9_a_missing_key_or_room_or_another_topic_is_refused(members, room):
    for bad, topic, words in [
        (envelope(room, idempotencyKey=ABSENT), room, "idempotencyKey"),
        (envelope(room, idempotencyKey=""), room, "idempotencyKey"),
        (envelope(ABSENT), room, "roomId"),
        (envelope(room), "elsewhere", "topic"),
    ]:
        with pytest.raises(ValidationError, match=words):
            await members[0].send(bad, topic)
    assert await all_received(members, room) == [[], [], []]


async def test_10_an_empty_to_reaches_nobody(members, room):
    assert await members[0].send(envelope(room, to=[])) == ("no_recipients", 0)
    assert await all_received(members, room) == [[], [], []]


async def test_11_stored_messages_survive_a_restart_of_the_whole_cluster(launch, transport):
    cluster = await launch(root_token=ROOT_TOKEN)
    tokens = await cluster.mint("alice", "bob")
    async with transport(cluster, "n2", tokens["bob"]) as bob:
        await bob.subscribe("lobby")
    async with transport(cluster, "n1", tokens["alice"]) as alice:
        await alice.send(first := envelope("lobby", "broadcast"))
        await alice.send(envelope("lobby", "direct", to=["bob"]))
    await cluster.restart(*cluster.nodes)
    async with (
        transport(cluster, "n1", tokens["alice"]) as alice,
        transport(cluster, "n3", tokens["bob"]) as bob,
    ):
        assert await alice.send(first) == ("duplicate", 1)
        await bob.subscribe("lobby")
        await alice.send(envelope("lobby", "last"))
        assert await bob.payloads_until("last") == ["broadcast", "direct"]


async def test_12_a_storage_error_in_the_backlog_is_called_that_and_closes_nothing(
    launch, transport
):
    cluster = await launch(size=1)
    async with cluster.client(token="alice") as alice:
        await alice.send("lobby", "stored", to=["bob"])
        async with alice.subscribe("lobby"):
            pass
        await alice.leave("lobby")  # This moves the message from memory to its table.
    cluster.kill("n1")
    with contextlib.closing(sqlite3.connect(cluster.data_dir / "n1" / "state-1.db")) as db:
        db.execute("ALTER TABLE messages RENAME COLUMN envelope TO unreadable")
    (cluster.data_dir / "n1" / "accept-damage").touch()  # Or the change would be damage.
    await cluster.restart("n1")
    async with transport(cluster, "n1", "bob") as bob:
        if transport is GrpcPeer:  # A WebSocket is sent its backlog unasked.
            await bob.subscribe()
        with pytest.raises(InternalError, match="storage error"):
            await bob.receive()
        await bob.subscribe("other")
        async with cluster.client(token="alice") as alice:
            await alice.send("other", "live")
        assert (await bob.receive())["payload"] == "live"


async def test_13_a_broadcast_reaches_online_and_offline_members_once_each(members, peer, room):
    await join_and_go(peer, "dave", room)
    await members[0].send(envelope(room, "once"))
    assert await all_received(members, room) == [[], ["once"], ["once"]]
    async with peer("dave") as dave:
        await dave.subscribe(room)
        await members[0].send(envelope(room, "really last"))
        assert await dave.payloads_until("really last") == ["once", "last"]


async def test_leaving_ends_every_subscription_and_gives_up_broadcasts_only(members, peer, room):
    alice, bob, _ = members
    await alice.send(envelope(room, "unacknowledged broadcast"))
    await alice.send(envelope(room, "unacknowledged direct", to=["bob"]))
    assert [(await bob.receive())["seq"] for _ in range(2)] == [1, 2]
    async with peer("bob") as elsewhere:
        await elsewhere.leave(room)
    assert (await bob.receive())["type"] == "unsubscribed"
    await alice.send(envelope(room, "while away"))
    async with peer("bob") as bob:
        await bob.subscribe(room)
        await alice.send(envelope(room, "last"))
        assert await bob.payloads_until("last") == ["unacknowledged direct"]


async def test_each_connection_of_an_identity_gets_live_messages_but_none_of_its_own(
    members, secured, tokens, transport, room
):
    alice, bob, _ = members
    async with transport(secured, "n3", tokens["bob"]) as second:
        await second.subscribe(room)
        await bob.send(envelope(room, "own"))
        _, seq = await alice.send(envelope(room, "live"))
        assert (await bob.receive())["payload"] == "live"
        await bob.ack(room, seq)
        assert (await second.receive())["payload"] == "live"


async def test_an_ack_beyond_what_was_sent_is_refused(members, room):
    alice, bob, _ = members
    await alice.send(envelope(room))
    await alice.send(envelope(room, to=["carol"]))
    await bob.receive()
    for seq in (2, 99):
        with pytest.raises(ValidationError, match="beyond"):
            await bob.ack(room, seq)


async def test_a_recipient_who_is_unknown_or_barred_fails_the_send_by_name(members, secured, room):
    await secured.mint("outsider", grants=["room:elsewhere", "write:*"])
    for name in ("nobody", "outsider"):
        with pytest.raises(ValidationError, match=f"recipient '{name}'"):
            await members[0].send(envelope(room, to=["bob", name]))
    assert await all_received(members, room) == [[], [], []]


async def test_five_agents_and_a_browser_work_in_one_room_while_the_leader_dies(launch):
    cluster = await launch(root_token=ROOT_TOKEN)
    names, each = [f"agent{number}" for number in range(5)], 40
    tokens, leader = await cluster.mint(*names, "browser"), await cluster.leader()
    nodes = [*cluster.nodes] * 2

    async def talk(name, client):
        for number in range(each):
            if (name, number) == ("agent0", each // 2):
                cluster.kill(leader)
            assert (await client.send("lobby", [name, number])).status == "accepted"

    async with contextlib.AsyncExitStack() as stack:
        clients = [
            await stack.enter_async_context(cluster.client(node, token=tokens[name]))
            for name, node in zip(names, nodes, strict=False)
        ]
        inboxes = [await stack.enter_async_context(client.subscribe("lobby")) for client in clients]
        events = []
        async with Socket(cluster, leader) as tab:
            await tab.ask("hello", token=tokens["browser"])
            epoch = (await tab.ask("subscribe", topic="lobby"))["epoch"]
            talking = asyncio.gather(*map(talk, names, clients))
            while isinstance(frame := await tab.get(), dict):
                events.append(frame["envelope"])
        async with Socket(cluster, cluster.others(leader)[0]) as tab:
            await tab.ask("hello", token=tokens["browser"], skipBacklog=True)
            await tab.ask("subscribe", topic="lobby", afterSeq=events[-1]["seq"], epoch=epoch)
            while len(events) < each * len(names):
                events.append((await tab.get())["envelope"])
        await talking
        order = [event["payload"] for event in events]
        for name, inbox in zip(names, inboxes, strict=True):
            assert [number for sender, number in order if sender == name] == list(range(each))
            owed = [payload for payload in order if payload[0] != name]
            assert [message.payload for message in await take(inbox, len(owed))] == owed
