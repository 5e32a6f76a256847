"""What is particular to the WebSocket: its frames, its hello, and watching over it."""

import asyncio
import json

import aiohttp
import pytest

from raftcast.core import limits

from support.peers import Socket, envelope
from support.real import ROOT_TOKEN, publish_many, until


@pytest.fixture
async def alice(secured, tokens):
    async with secured.client("n1", token=tokens["alice"]) as client:
        yield client


@pytest.fixture
async def bob(secured, tokens):
    async with Socket(secured, "n2") as socket:
        await socket.ask("hello", token=tokens["bob"], skipBacklog=True)
        yield socket


async def payloads(socket, count):
    return [(await socket.get())["envelope"]["payload"] for _ in range(count)]


async def test_welcome_names_the_identity_the_epoch_and_the_keepalive(secured, tokens):
    async with Socket(secured, "n3") as socket, secured.client(token=ROOT_TOKEN) as root:
        await socket.put("hello", token=tokens["alice"], skipBacklog=True)
        assert await socket.get() == {
            "type": "welcome",
            "identity": {"id": "alice", "displayName": "Alice"},
            "epoch": (await root.get("a", "b")).epoch,
            "keepaliveMs": 30_000,
        }


async def test_a_ping_gets_a_pong(bob):
    assert await bob.ask("ping") | {"id": 0} == {"type": "pong", "id": 0}


async def test_status_gives_the_tokens_own_grants(bob, room):
    assert (await bob.ask("call", method="Status"))["result"]["grants"] == [f"room:*{room}"]


@pytest.mark.parametrize("fields", [{}, {"token": "alice"}, {"token": "rct_" + "x" * 43}])
async def test_a_bad_token_gets_auth_error_and_4401(secured, fields):
    async with Socket(secured, "n1") as socket:
        await socket.put("hello", **fields)
        assert set(await socket.get()) == {"type", "reason"}
        assert await socket.get() == 4401


async def test_nothing_works_before_hello_and_a_socket_without_one_is_closed(secured, room):
    async with Socket(secured, "n1") as silent, Socket(secured, "n1") as busy:
        assert (await busy.ask("subscribe", topic=room))["code"] == "ERR_UNAUTHENTICATED"
        await busy.put("hello", token="x" * 5000)
        assert "4 KiB" in (await busy.get())["reason"]
        for socket in (silent, busy):
            assert await socket.get() == {
                "type": "auth_error",
                "reason": "no hello came within 10 s",
            }
            assert await socket.get() == 4401


async def test_anything_wrong_gets_an_error_and_the_connection_stays_open(bob, room):
    def publish(**fields):
        return json.dumps({"type": "publish", "topic": room, "envelope": envelope(room, **fields)})

    deep = json.loads("[" * 65 + "]" * 65)
    for text, code, words in [
        ("not json", "ERR_VALIDATION", "not valid JSON"),
        ("[]", "ERR_VALIDATION", "JSON object"),
        ("{}", "ERR_VALIDATION", "'type'"),
        ('{"type": "dance"}', "ERR_VALIDATION", "'dance'"),
        ('{"type": "leave", "id": {}}', "ERR_VALIDATION", "'id'"),
        ('{"type": "subscribe", "topic": ""}', "ERR_VALIDATION", "1 to 128"),
        ('{"type": "subscribe", "topic": null}', "ERR_VALIDATION", "'topic'"),
        ('{"type": "subscribe", "topic": "\\ud800"}', "ERR_VALIDATION", "surrogate"),
        ('{"type": "subscribe", "topic": "a", "afterSeq": -1}', "ERR_VALIDATION", "'afterSeq'"),
        ('{"type": "subscribe", "topic": "a", "afterSeq": null}', "ERR_VALIDATION", "whole number"),
        ('{"type": "ack", "topic": "a"}', "ERR_VALIDATION", "'seq'"),
        (
            '{"type": "watch", "project": "a", "branch": "b", "after": 1}',
            "ERR_VALIDATION",
            "'after'",
        ),
        (publish()[:-1] + ', "to": ["alice"]}', "ERR_VALIDATION", "unknown field, 'to'"),
        (publish(to=["alice"])[:-2] + ', "to": []}}', "ERR_VALIDATION", "twice"),
        (publish(payload=float("nan")), "ERR_VALIDATION", "finite"),
        (publish(hop="3"), "ERR_VALIDATION", "'hop'"),
        (publish(hop=2**31), "ERR_VALIDATION", "'hop'"),
        (publish(timestamp=2**62), "ERR_VALIDATION", "timestamp"),
        (publish(deliveryMode="soon"), "ERR_VALIDATION", "deliveryMode"),
        (publish(payload=deep), "ERR_LIMIT_EXCEEDED", "64 levels"),
        ("[" * 500_000, "ERR_LIMIT_EXCEEDED", "64 levels"),
        (publish(payload="x" * limits.MAX_VALUE_BYTES), "ERR_LIMIT_EXCEEDED", "262,144"),
        (publish(to=["a"] * 1001), "ERR_LIMIT_EXCEEDED", "1,000 names"),
    ]:
        await bob.ws.send_str(text)
        error = await bob.get()
        assert (error["type"], error["code"]) == ("error", code), text[:100]
        assert words in error["reason"]
    await bob.ws.send_bytes(b"{}")
    assert "binary" in (await bob.get())["reason"]
    deepest = envelope(room, deep[0], to=["alice"])
    assert (await bob.ask("publish", topic=room, envelope=deepest))["status"] == "accepted"


async def test_a_frame_may_be_2_mib_and_no_more(bob):
    await bob.ws.send_str("{}".ljust(limits.MAX_FRAME_BYTES))
    assert (await bob.get())["code"] == "ERR_VALIDATION"
    await bob.ws.send_str("{}".ljust(limits.MAX_FRAME_BYTES + 1))
    assert await bob.get() == aiohttp.WSCloseCode.MESSAGE_TOO_BIG


async def test_a_publish_gets_a_receipt_only_if_it_had_an_id(bob, room):
    await bob.put("publish", topic=room, envelope=envelope(room, to=["alice"]))
    await bob.put("publish", topic=room, envelope=envelope(room, to=["alice"]), id="mine")
    assert await bob.get() == {"type": "receipt", "id": "mine", "status": "accepted", "seq": 2}


async def test_an_envelope_arrives_whole_and_can_be_sent_again_as_it_is(secured, tokens, bob, room):
    sent = envelope(
        room,
        {"big": 2**100, "text": "é\n"},
        sender={"sessionId": "s"},
        kind="note",
        ack={"for": None},
        mentions=["x"],
        messageId="m",
        traceId="t" + room,
        timestamp=5,
        hop=9,
        deliveryMode="online_only",
    )
    async with Socket(secured, "n3") as carol:
        await carol.ask("hello", token=tokens["carol"], skipBacklog=True)
        for socket in (bob, carol):
            await socket.ask("subscribe", topic=room)
        await carol.put("publish", topic=room, envelope=sent)
        event = await bob.get()
        stamp = {"agentId": "carol", "name": "Carol", "agentType": "bot", "sessionId": "s"}
        assert event == {
            "type": "event",
            "topic": room,
            "envelope": sent | {"from": stamp, "seq": 1, "hop": 8},
        }
        await bob.put("publish", topic=room, envelope=event["envelope"])
        echoed = (await carol.get())["envelope"]
        assert (echoed["from"]["agentId"], echoed["seq"], echoed["hop"]) == ("bob", 2, 7)
        await carol.put("publish", topic=room, envelope=envelope(room))
        assert set((await bob.get())["envelope"]) >= {
            "messageId",
            "traceId",
            "timestamp",
            "deliveryMode",
        }


async def test_the_backlog_follows_welcome_and_counts_as_acknowledged_once_written(launch):
    cluster = await launch(size=1)
    async with cluster.client(token="alice") as alice:
        for room in ("a", "b"):
            await asyncio.gather(*(alice.send(room, [room, n], to=["bob"]) for n in range(400)))
        assert await cluster.metric("n1", "raftcast_broker_waiting") == 800
        for hello in ({"skipBacklog": True}, {"manualAck": True}, {}):
            async with Socket(cluster, "n1") as bob:
                await bob.ask("hello", token="bob", **hello)
                if "skipBacklog" in hello:
                    await bob.put("subscribe", topic="c")
                    assert (await bob.get())["type"] == "subscribed"
                else:
                    assert sorted(await payloads(bob, 800)) == [
                        [r, n] for r in "ab" for n in range(400)
                    ]
        await cluster.until_metric("n1", "raftcast_broker_waiting", 0)
        assert await cluster.metric("n1", "raftcast_broker_accepted_total") == 800
        assert await cluster.metric("n1", "raftcast_broker_delivered_total") == 1600
        await alice.send("a", "dropped", hop=0)
        assert (
            'raftcast_broker_dropped_total{reason="hop"} 1.0'
            in (await cluster.http("n1", "/metrics"))[1]
        )


async def test_overlapping_subscriptions_on_one_socket_send_nothing_twice(secured, alice, room):
    name = f"fresh-{room}"
    token = (await secured.mint(name))[name]
    await alice.send(room, "stored", to=[name])
    async with Socket(secured, "n2") as socket:
        await socket.put("hello", token=token, manualAck=True)
        for fields in ({"topic": room}, {}, {"topic": room}):
            await socket.ask("subscribe", **fields)
        assert (await socket.get())["type"] == "welcome"
        await alice.send(room, "live")
        assert (await socket.ask("unsubscribe", topic=room))["type"] == "unsubscribed"
        await alice.send(room, "through the other")
        assert await payloads(socket, 3) == ["stored", "live", "through the other"]

        await socket.ask("ack", topic=room, seq=2)
        await socket.ask("unsubscribe")
        await alice.send(room, "while unsubscribed")
        assert (await socket.ask("subscribe", topic=room))["afterSeq"] == 2
        assert await payloads(socket, 2) == ["through the other", "while unsubscribed"]


async def test_subscribing_again_loses_no_live_message_and_a_refusal_ends_nothing(alice, bob, room):
    async def chatter():
        for number in range(100):
            await alice.send(room, number, delivery_mode="online_only")

    await bob.ask("subscribe", topic=room)
    sending = asyncio.create_task(chatter())
    while not sending.done():
        await bob.ask("subscribe", topic=room)
    assert (await bob.ask("subscribe", topic=room, afterSeq=-1))["type"] == "error"
    await alice.send(room, "last")
    assert await payloads(bob, 101) == [*range(100), "last"]


async def test_a_socket_cannot_acknowledge_what_is_waiting_but_was_not_sent(alice, bob, room):
    await alice.send(room, "waiting", to=["bob"])
    assert "beyond" in (await bob.ask("ack", topic=room, seq=1))["reason"]


async def test_an_ack_may_be_repeated_on_a_new_socket_once_it_has_resumed(alice, bob, room):
    await alice.send(room, "read on another socket", to=["bob"])
    assert "wait for 'subscribed'" in (await bob.ask("ack", topic=room, seq=1))["reason"]
    await bob.ask("subscribe", topic=room, afterSeq=1)
    assert (await bob.ask("ack", topic=room, seq=1))["type"] == "acked"


async def test_a_refused_ack_does_not_look_like_the_end_of_a_subscription(bob, room):
    refusal = await bob.ask("ack", topic=room, seq=0, epoch="of another cluster")
    assert (refusal["code"], refusal.get("topic")) == ("ERR_CONFLICT", None)


async def test_a_cursor_from_another_epoch_gets_a_gap_and_then_what_is_owed(alice, bob, room):
    await alice.send(room, "waiting", to=["bob"])
    await bob.ask("subscribe", topic=room, afterSeq=1, epoch="before the restore")
    assert await bob.get() == {"type": "gap", "topic": room, "seq": 0, "reason": "epoch"}
    assert await payloads(bob, 1) == ["waiting"]


async def test_watching_gives_a_snapshot_then_changes_until_unwatch(shared, client, doc):
    names = {"project": doc[0], "branch": doc[1]}
    await client.publish(*doc, {"db.big": 2**100, "other": 1})
    async with Socket(shared, "n3") as socket:
        epoch = (await socket.ask("hello", token="viewer"))["epoch"]
        await socket.put("watch", id=7, snapshot=True, prefix="db.", **names)
        assert (
            await socket.get()
            == {"type": "watching", "id": 7, "version": 1, "epoch": epoch} | names
        )
        assert (
            await socket.get()
            == {"type": "snapshot", "version": 1, "data": {"db.big": 2**100}, "last": True} | names
        )
        await client.publish(*doc, {"db.a": None}, delete=["db.big"])
        change = await socket.get()
        assert (
            change.items()
            >= (
                {"type": "change", "version": 2, "changed": {"db.a": None}, "deleted": ["db.big"]}
                | names
            ).items()
        )
        await client.publish(*doc, {"other": 2})
        assert await socket.get() == {"type": "keepalive", "version": 3} | names

        assert (await socket.ask("unwatch", **names))["type"] == "unwatched"
        await client.publish(*doc, {"db.a": 1})
        assert (await socket.ask("watch", afterVersion=9, **names))["code"] == "ERR_VERSION_PRUNED"
        await socket.ask("watch", afterVersion=0, epoch=epoch, **names)
        assert [(await socket.get())["version"] for _ in range(4)] == [1, 2, 3, 4]


async def test_a_client_that_leaves_during_the_upgrade_is_no_error(launch):
    cluster = await launch(size=1)
    upgrade = (
        "GET /ws HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
        f"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {'A' * 22}==\r\n\r\n"
    )
    with cluster.suspended("n1"):
        _, writer = await asyncio.open_connection(*cluster.nodes["n1"].http)
        writer.write(upgrade.encode())
        writer.close()
        await writer.wait_closed()
    async with Socket(cluster, "n1") as socket:
        assert (await socket.ask("hello", token="next"))["type"] == "welcome"
    assert "ERROR" not in cluster.log_file("n1").read_text()


async def test_a_socket_that_stops_reading_is_told_and_an_idle_one_kept_alive(launch):
    cluster = await launch(
        "--slow-after", "0.5", "--watch-buffer", "100", "--keepalive", "0.3", size=1
    )
    async with cluster.client() as client, Socket(cluster, "n1") as socket:
        await socket.ask("hello", token="viewer")
        assert await socket.get() == {"type": "keepalive"}
        await socket.ask("watch", project="shop", branch="prod")

        async def is_dropped():
            await publish_many(client, 200, padding=20_000)
            return await cluster.metric("n1", "raftcast_watch_dropped_total")

        await until(is_dropped)
        seen = []
        while (frame := await socket.get())["type"] != "snapshot_required":
            seen += [frame["version"]] if frame["type"] == "change" else []
        assert seen == list(range(1, frame["version"] + 1))
        cluster.processes["n1"].terminate()
        while (frame := await socket.get())["type"] == "keepalive":
            pass
        assert (frame["code"], await socket.get()) == ("ERR_UNAVAILABLE", 1013)


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://example.com"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1.example.com"},
        {"Host": "example.com"},
    ],
)
async def test_without_authentication_foreign_pages_are_refused(shared, secured, headers):
    with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
        await Socket(shared, "n1", headers=headers).__aenter__()
    async with (
        Socket(shared, "n1", origin="http://localhost:3000"),
        Socket(secured, "n1", headers=headers),
    ):
        pass
