"""Tokens and grants, on every route."""

import asyncio
import io
import json
import os
import re
from datetime import timedelta

import grpc
import pytest

from raftcast.cli.secret_files import SECRET_VARIABLE
from raftcast.client import NotFound, RaftcastError, Unauthenticated, ValidationError
from raftcast.core.errors import error_from_code
from raftcast.protos import access_pb2, broker_pb2, cluster_pb2, watch_pb2
from raftcast.protos.session_pb2 import ClientFrame, Request
from raftcast.protos.session_pb2_grpc import SessionServiceStub

from support.peers import GrpcPeer, Socket, envelope
from support.real import ROOT_TOKEN, run_command, running, take, until, versions

DOC = {"project": "shop", "branch": "prod"}
ROOM = {"room": "ops"}
READERS, WRITERS, TALKERS = {"read", "write", "admin"}, {"write", "admin"}, {"room", "admin"}
GRANTS = {
    "read": ["read:shop/*"],
    "write": ["write:*/prod"],
    "room": ["room:op*"],
    "admin": ["admin"],
    "near misses": [
        "read:shop/prod2",
        "write:Shop/prod",
        "room:ops/*",
        "room:shop/prod",
        "write:ops*",
    ],
}
# Every kind of request, and the tokens above that it must let through.
REQUESTS = {
    "publish": (DOC | {"set": {"a": "1"}}, WRITERS),
    "rollback": (DOC | {"version": 1}, WRITERS),
    "get": (DOC | {"stale": True}, READERS),
    "history": (DOC, READERS),
    "watch": (DOC, READERS),
    "send": (
        {"envelope": {"room_id": "ops", "idempotency_key": "k", "sender": {}, "to": {}}},
        TALKERS,
    ),
    "subscribe": (ROOM, TALKERS),
    "ack": (ROOM, TALKERS),
    "leave": (ROOM, TALKERS),
    "who": (ROOM, TALKERS),
    "peek": (ROOM, TALKERS),
    "list_documents": ({}, set(GRANTS)),
    "list_rooms": ({}, set(GRANTS)),
    "status": ({}, set(GRANTS)),
    "settings": ({"set": {"version-retain": 10_000}}, {"admin"}),
    "create_token": ({"identity": "made", "grants": ["room:none"]}, {"admin"}),
    "list_tokens": ({}, {"admin"}),
    "revoke_token": ({"id": "0" * 16}, {"admin"}),
    "transfer_leader": ({"node": "n1"}, {"admin"}),
}
FRAMES = {
    "publish": ({"topic": "ops", "envelope": envelope("ops", to=[])}, TALKERS),
    "subscribe": ({"topic": "ops"}, TALKERS),
    "ack": ({"topic": "ops", "seq": 0}, TALKERS),
    "leave": ({"topic": "ops"}, TALKERS),
    "watch": (DOC, READERS),
}
METHODS = {
    re.sub(r"(?<!^)([A-Z])", r"_\1", method.name).lower(): method
    for module in (access_pb2, broker_pb2, cluster_pb2, watch_pb2)
    for service in module.DESCRIPTOR.services_by_name.values()
    for method in service.methods
}


async def by_plain_call(peer, request):
    kind = request.WhichOneof("kind")
    path = f"/{METHODS[kind].containing_service.full_name}/{METHODS[kind].name}"
    call = peer.channel.unary_stream(path)(
        getattr(request, kind).SerializeToString(), metadata=peer.metadata
    )
    await peer.finish(call.read())


async def by_session(peer, request):
    stream = SessionServiceStub(peer.channel).Connect(metadata=peer.metadata)
    await peer.finish(stream.read())
    await stream.write(ClientFrame(requests=[request]))
    response = (await peer.finish(stream.read())).responses[0]
    if response.HasField("error"):
        raise error_from_code(response.error.code, response.error.reason)


async def refusal(call):
    try:
        await call
    except NotFound:
        return None
    except RaftcastError as error:
        return error.code
    return None


@pytest.fixture
async def root(secured):
    async with secured.client("n1", token=ROOT_TOKEN) as client:
        yield client


@pytest.fixture
async def holders(root):
    return {name: (await root.create_token(name, grants)).secret for name, grants in GRANTS.items()}


def test_the_table_above_has_every_request_that_is_not_a_call():
    kinds = {field.name for field in Request.DESCRIPTOR.oneofs_by_name["kind"].fields}
    assert set(REQUESTS) == kinds - {"credit", "cancel", "call"}


async def test_only_an_admin_gets_a_backup(secured, holders):
    for holder, token in (holders | {"none": ""}).items():
        async with secured.client(token=token) as client:
            found = await refusal(client.backup(file := io.BytesIO()))
        expected = {"admin": None, "none": "ERR_UNAUTHENTICATED"}.get(holder, "ERR_FORBIDDEN")
        assert (found, file.tell() > 0) == (expected, holder == "admin")


@pytest.mark.parametrize("route", [by_plain_call, by_session])
async def test_each_grant_refuses_what_it_should_over_grpc(secured, holders, route):
    strangers = {"none": "", "a name": "admin", "made up": "rct_" + "A" * 43}
    for holder, token in (holders | strangers).items():
        async with GrpcPeer(secured, "n2", token) as peer:
            for kind, (fields, allowed) in REQUESTS.items():
                denial = "ERR_FORBIDDEN" if holder in holders else "ERR_UNAUTHENTICATED"
                found = await refusal(route(peer, Request(**{kind: fields})))
                assert found == (None if holder in allowed else denial), (holder, kind)


async def test_each_grant_refuses_what_it_should_over_the_websocket(secured, holders):
    for holder, token in holders.items():
        async with Socket(secured, "n3") as socket:
            await socket.ask("hello", token=token)
            for kind, (fields, allowed) in FRAMES.items():
                found = (await socket.ask(kind, **fields)).get("code")
                assert found == (None if holder in allowed else "ERR_FORBIDDEN"), (holder, kind)


async def test_a_narrow_token_gets_nothing_from_its_identitys_other_rooms(secured, root, room):
    await root.create_token(room, ["room:*"])
    narrow = (await root.create_token(room, ["room:public*"])).secret
    await root.send("a secret", "stored secret", to=[room])
    await root.send("public", "stored", to=[room])
    async with secured.client(token=narrow) as client, Socket(secured, "n2") as socket:
        await socket.ask("hello", token=narrow, manualAck=True)
        assert (await socket.get())["envelope"]["payload"] == "stored"
        async with client.subscribe() as messages:
            await root.send("another secret", "live secret", to=[room])
            await root.send("public too", "live", to=[room])
            assert [message.payload for message in await take(messages, 2)] == ["stored", "live"]


async def test_revoking_ends_open_streams_on_every_node_and_spares_other_tokens(
    secured, root, room
):
    token, other = [await root.create_token(room, ["read:*", "room:*"]) for _ in range(2)]
    errors = []
    async with (
        secured.client("n2", token=token.secret, on_error=errors.append) as client,
        client.subscribe(room) as messages,
        client.mirror("a", "b", missing_ok=True),
        GrpcPeer(secured, "n3", token.secret) as plain,
        Socket(secured, "n3") as socket,
        secured.client("n2", token=other.secret) as spared,
    ):
        await plain.subscribe(room)
        await socket.ask("hello", token=token.secret)
        await root.revoke_token(token.id)
        async with asyncio.timeout(4):
            for call in (anext(messages), plain.receive(), client.get("a", "b")):
                with pytest.raises(Unauthenticated, match="revoked"):
                    await call
            assert ((await socket.get())["type"], await socket.get()) == ("auth_error", 4401)
        assert "mirror has stopped" in str(errors[0])
        assert await spared.who(room)
    assert [listed.id for listed in await root.list_tokens() if listed.identity == room] == [
        other.id
    ]


async def test_a_stream_held_past_expiry_ends_clearly_and_a_new_token_resumes(
    secured, root, doc, room
):
    """Other systems have failed this: kragniz/python-etcd3#1227."""
    lasting = await root.create_token(room, ["read:*", "room:*"])
    brief = await root.create_token(room, ["read:*", "room:*"], expires_in=timedelta(seconds=2))
    async with secured.client("n3", token=brief.secret) as client, client.watch(*doc) as changes:
        messages = await client.subscribe(room).__aenter__()
        await root.publish(*doc, {"a": 1})
        assert await versions(changes, 1) == [1]
        for stream in (changes, messages):
            with pytest.raises(Unauthenticated, match="expired"):
                await take(stream, 1)
    await root.publish(*doc, {"a": 2})
    await root.send(room, "meanwhile")
    async with (
        secured.client("n2", token=lasting.secret) as client,
        client.subscribe(room) as messages,
    ):
        assert (await anext(messages)).payload == "meanwhile"
        async with client.watch(
            *doc, after_version=changes.version, epoch=changes.epoch
        ) as resumed:
            assert await versions(resumed, 1) == [2]


@pytest.mark.parametrize(
    ("identity", "grants"),
    [
        ("root", ["admin"]),
        ("a", []),
        ("a", ["read"]),
        ("a", ["read:shop"]),
        ("a", ["admin:x"]),
        ("a", ["rooms:*"]),
    ],
)
async def test_a_bad_token_request_is_refused(root, identity, grants):
    with pytest.raises(ValidationError):
        await root.create_token(identity, grants)


async def test_a_real_token_is_not_taken_for_a_name(shared):
    async with shared.client(token="rct_" + "0" * 64) as client:
        with pytest.raises(Unauthenticated, match="no authentication"):
            await client.publish("a", "b", {"a": 1})


async def test_no_secret_reaches_a_log_an_error_or_the_data_folder(secured, root, room):
    secret = (await root.create_token(room, ["room:*"])).secret
    messages = []
    for token, call in [
        (secret, lambda client: client.list_tokens()),
        (secret[:-1] + "!", lambda client: client.who(room)),
        (ROOT_TOKEN + "x", lambda client: client.who(room)),
        (ROOT_TOKEN, lambda client: client.revoke_token(secret)),
    ]:
        async with secured.client(token=token) as client:
            with pytest.raises(RaftcastError) as raised:
                await call(client)
        messages.append(str(raised.value))
    async with Socket(secured, "n1") as socket:
        await socket.ws.send_str(f'{{"type": "hello", "token": "{secret}",}}')
        messages.append(json.dumps(await socket.get()))
    reader, writer = await asyncio.open_connection(*secured.nodes["n1"].http)
    writer.write(f"GET / HTTP/1.1\r\nAuthorization Bearer {secret}\r\n\r\n".encode())
    await reader.read()
    writer.close()
    async with grpc.aio.insecure_channel(secured.address("n1")) as channel:
        call = channel.unary_unary("/raftcast.v1.ClusterService/Status")(
            b"", metadata=[("authorization", secret)]
        )
        messages.append(await call.details())

    files = [path.read_bytes() for path in secured.data_dir.rglob("*") if path.is_file()]
    haystack = b"".join(files) + "".join(messages).encode()
    assert room.encode() in haystack
    for needle in (secret[4:-1], ROOT_TOKEN, secured.environment[SECRET_VARIABLE]):
        assert needle.encode() not in haystack


async def test_the_commands_for_tokens_and_rooms(secured, room):
    def raftcast(token, *arguments):
        variables = {"RAFTCAST_ENDPOINTS": secured.address("n1"), "RAFTCAST_TOKEN": token}
        return run_command(*arguments, env=os.environ | variables)

    flags = [
        "--grant",
        f"room:{room}",
        "--display-name",
        "Zoë",
        "--expires",
        "1h",
        "--send-rate",
        "5/m",
    ]
    made = raftcast(ROOT_TOKEN, "token", "create", "zoë", *flags)
    assert re.fullmatch(r"rct_\S{43}\n", made.stdout)
    zoe, token_id = made.stdout.strip(), made.stderr.split()[2]
    assert re.search(
        rf"{token_id} +zoë +20\S+ \S+ +5/60s +room:{room}",
        raftcast(ROOT_TOKEN, "token", "list").stdout,
    )

    lonely = raftcast(ROOT_TOKEN, "send", room, "anyone?")
    assert (lonely.returncode, "no_recipients" in lonely.stderr) == (1, True)
    assert (
        raftcast(ROOT_TOKEN, "send", room, "hi\x1b[2J", "--to", "zoë").stdout
        == f"{room} #1 accepted\n"
    )
    with running(
        "listen", room, "--ack", "--token", zoe, "--endpoints", secured.address("n2")
    ) as listener:
        assert listener.stdout.readline() == f"{room} #1 root to zoë: hi\\u001b[2J\n"
        raftcast(ROOT_TOKEN, "send", room, '{"n": 1}', "--raw", "--mention", "zoë")
        assert listener.stdout.readline() == f'{room} #2 root (mentions you): {{"n": 1}}\n'
        assert raftcast(zoe, "who", room).stdout == "zoë  online\n"
        assert "ERR_FORBIDDEN" in raftcast(zoe, "who", "elsewhere").stderr
        assert raftcast(ROOT_TOKEN, "token", "revoke", token_id).returncode == 0
        assert await until(listener.poll) == 1
        assert listener.stderr.read().endswith(
            "error: the token was revoked [ERR_UNAUTHENTICATED]\n"
        )
    assert "a token is needed: give --token" in raftcast("", "status").stderr
    for grant, advice in ("room:a,lock:b", "repeat --grant"), ("lock:files/", "add *"):
        assert advice in raftcast(ROOT_TOKEN, "token", "create", "x", "--grant", grant).stderr


@pytest.mark.parametrize("rate", [60, (60,), "60", (60, 1)])
async def test_a_send_rate_of_the_wrong_shape_is_refused(root, rate):
    with pytest.raises(ValidationError, match=r"send.rate"):
        await root.create_token("a", ["room:*"], send_rate=rate)
