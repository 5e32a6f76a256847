"""Every operation, on every transport: its answer, its grant, and its errors."""

from socket import socket as new_socket
from typing import Any, NamedTuple
from unittest.mock import ANY

import pytest

from raftcast.client import Forbidden, RaftcastError, Unauthenticated, ValidationError
from raftcast.core.rpcs import RPCS
from raftcast.core.wire import message_field, number_field

from support import transports
from support.peers import Socket
from support.real import ROOT_TOKEN, until
from support.transports import TRANSPORTS, encoded

SCHEMA = {"properties": {"a": {"type": "integer"}}}


class Case(NamedTuple):
    grant: str | None  # None: any token will do.
    params: dict
    answer: Any  # It may have more fields.
    bad: dict | None = None  # Changes to `params`, and the error that they give.
    error: str = ""


def cases(name, token_id="", leader="", lease=1, task=1, vacant="unused:1"):
    """The document and the room are `name`. They have two versions, and a message for `name`."""
    doc, room = {"project": name, "branch": "b"}, {"room": name}
    read, write, talk = f"read:{name}/b", f"write:{name}/b", f"room:{name}"
    envelope = {"roomId": name, "idempotencyKey": "k", "from": {}, "to": ["root"], "payload": [1]}
    second = {"version": 2, "changed": {"a": 2**60}, "deleted": [], "author": "root", "time": ANY}
    lock, queue, ttl = f"lock:{name}", room | {"queue": "q"}, {"ttlMs": 60_000}
    short = (
        {"ttlMs": 1999},
        "ERR_VALIDATION the ttl (ttlMs over HTTP) must be from 2 s to 86,400 s, not 1.999 s",
    )
    long_room = {"room": "r" * 129}, "ERR_VALIDATION room must be 1 to 128 characters long, not 129"
    no_leases = {"leases": []}, "ERR_VALIDATION give at least one lease"
    pattern, broken = {"pattern": f"{name}*"}, "the key 'a' breaks the rule type: \"integer\""
    return {
        "Publish": Case(
            write,
            doc | {"set": {"b": None}, "ifVersion": 2},
            {"version": 3},
            {"ifVersion": 1},
            f"ERR_CONFLICT {name}/b is at version 2, not 1",
        ),
        "Rollback": Case(
            write,
            doc | {"version": 1},
            {"version": 3},
            {"version": 9},
            f"ERR_NOT_FOUND {name}/b has no version 9: it is at 2",
        ),
        "Delete": Case(
            write,
            doc | {"comment": "unused", "ifVersion": 2},
            {"version": 3},
            {"ifVersion": 1},
            f"ERR_CONFLICT {name}/b is at version 2, not 1",
        ),
        "PublishMany": Case(
            write,
            {"writes": [doc | {"file": {"text": "a: 1", "format": "yaml"}}]},
            {"results": [{"version": 3}], "epoch": ANY},
            {"writes": [doc | {"set": {"a": 1}, "ifVersion": 1}]},
            f"ERR_CONFLICT {name}/b is at version 2, not 1",
        ),
        "Check": Case(
            read,
            {"writes": [doc | {"set": {"a": 1}}]},
            {},
            {"writes": [doc | {"set": {"a": "text"}}]},
            f"ERR_VALIDATION {name}/b: it fails the schema for {name}*: {broken}",
        ),
        "Promote": Case(
            write,
            doc | {"fromProject": name, "fromBranch": "source"},
            {"version": 3},
            {"version": 9},
            f"ERR_NOT_FOUND {name}/source has no version 9: it is at 1",
        ),
        "Redact": Case(
            "admin",
            doc | {"key": "a"},
            {"versions": 1, "copies": [], "pendingNodes": []},
            {"key": "typo"},
            f"ERR_NOT_FOUND {name}/b has never had the key 'typo'",
        ),
        "WatchAll": Case(
            None,
            {"prefix": name, "snapshot": True},
            {"watching": {"loading": True}},
            {"after": "x"},
            "ERR_VALIDATION 'x' is not a cursor that watch_all gave",
        ),
        "SetSchema": Case(
            "admin",
            pattern | {"schema": {"required": ["z"]}},
            {"violations": [doc | {"reason": ANY}], "nextPageToken": ""},
            {"schema": 1},
            "ERR_VALIDATION the schema: it must be an object",
        ),
        "CheckDocuments": Case(
            "admin",
            pattern,
            {"violations": []},
            {"pattern": "no*"},
            "ERR_NOT_FOUND no schema has the pattern 'no*'",
        ),
        "ListSchemas": Case("admin", {"prefix": name}, {"schemas": [pattern | {"schema": SCHEMA}]}),
        "DeleteSchema": Case(
            "admin",
            pattern,
            {},
            {"pattern": "no*"},
            "ERR_NOT_FOUND no schema has the pattern 'no*'",
        ),
        "Get": Case(
            read,
            doc,
            {"version": 2, "data": {"a": 2**60}},
            {"version": 9},
            f"ERR_NOT_FOUND {name}/b has no version 9: it is at 2",
        ),
        "History": Case(
            read,
            doc | {"limit": 1},
            {"changes": [second], "more": True},
            {"branch": "b" * 129},
            "ERR_VALIDATION branch must be 1 to 128 characters long, not 129",
        ),
        "ListDocuments": Case(
            None,
            {"prefix": name},
            {"documents": [doc | {"version": 2, "keyCount": 1}], "nextPageToken": ""},
            {"pageToken": "x"},
            "ERR_VALIDATION the page token is not one that an earlier page gave",
        ),
        "Watch": Case(
            read,
            doc | {"afterVersion": 1},
            {"watching": {"version": 1}},
            {"afterVersion": 9},
            f"ERR_VERSION_PRUNED {name}/b is at version 2, not yet 9",
        ),
        "Send": Case(
            talk,
            {"envelope": envelope},
            {"status": "accepted", "seq": 2},
            {"envelope": envelope | {"to": ["nobody"]}},
            f"ERR_VALIDATION recipient 'nobody' is unknown, or may not use '{name}'",
        ),
        "Subscribe": Case(
            talk,
            room,
            {"subscribed": {"afterSeqs": {name: 0}}},
            {"afterSeqs": {name: 1}},
            "ERR_VALIDATION a subscription to one room resumes after one seq",
        ),
        "Ack": Case(
            talk,
            room | {"seq": 1},
            {},
            {"seq": 2},
            f"ERR_VALIDATION seq 2 is beyond what {name} was sent in '{name}': 1",
        ),
        "Leave": Case(
            talk,
            room,
            {},
            {"idempotencyKey": "k" * 513},
            "ERR_LIMIT_EXCEEDED the idempotency key is 513 bytes; the limit is 512",
        ),
        "Who": Case(
            talk,
            room,
            {"members": [{"id": "root"}], "more": False},
            {"room": "r" * 129},
            "ERR_VALIDATION room must be 1 to 128 characters long, not 129",
        ),
        "ListRooms": Case(
            None,
            {"prefix": name},
            {"rooms": [{"name": name, "lastSeq": 1, "memberCount": 1}]},
            {"prefix": "p" * 2000},
            "ERR_LIMIT_EXCEEDED the prefix is 2,000 bytes; the limit is 1,028",
        ),
        "Peek": Case(
            talk,
            room,
            {"messages": [{"payload": {"n": 1}, "from": {"agentId": "root"}, "to": [name]}]},
            {"room": "r" * 129},
            "ERR_VALIDATION room must be 1 to 128 characters long, not 129",
        ),
        "Join": Case(talk, room, {}, *long_room),
        "RemoveFromRoom": Case(
            "admin",
            room | {"identity": "root"},
            {},
            {"identity": "nobody"},
            f"ERR_NOT_FOUND 'nobody' is not a member of '{name}'",
        ),
        "GetRoom": Case(talk, room, {"history": "private", "firstMember": "root"}, *long_room),
        "ConfigureRoom": Case(
            talk,
            room | {"history": "private"},
            {"history": "private"},
            {"history": "shared"},
            f"ERR_FORBIDDEN only the first member of '{name}', root, or an admin may configure it",
        ),
        "WaitForAnswer": Case(
            talk,
            room | {"seq": task},
            {"answer": {"replyTo": task, "outcome": "dead", "payload": {"reason": "broken"}}},
            {"seq": 9},
            f"ERR_NOT_FOUND '{name}' has no message 9",
        ),
        "ReadBy": Case(
            talk,
            room | {"seq": 1},
            {"recipients": [{"id": name, "acknowledged": False}], "more": False},
            {"seq": 9},
            f"ERR_NOT_FOUND '{name}' has no stored message 9 that {name} may see (a task is none)",
        ),
        "TakeTask": Case(
            talk, queue | ttl, {"task": {"payload": "job", "queue": "q"}, "attempt": 1}, *short
        ),
        "WaitForTask": Case(talk, queue, {"waiting": True}, *long_room),
        "FinishTask": Case(
            talk,
            room | {"lease": lease, "result": {"n": 1}},
            {"state": "done"},
            {"lease": 2**62},
            f"ERR_CONFLICT the claim {2**62} was never given out",
        ),
        "ListQueues": Case(talk, room, {"queues": [{"name": "q", "waiting": 1}]}, *long_room),
        "ListTasks": Case(
            talk,
            queue,
            {"tasks": [{"task": {"seq": task}, "attempts": 1, "reason": "broken"}], "more": False},
            {"state": "gone"},
            "ERR_VALIDATION the state is one of waiting, delayed, claimed, dead, not 'gone'",
        ),
        "ClearTask": Case(
            talk,
            queue | {"seq": task, "resend": True},
            {"seq": task + 2},
            {"seq": 9},
            "ERR_NOT_FOUND the queue 'q' has no task 9",
        ),
        "Lease": Case(None, ttl, {"lease": ANY, "epoch": ANY}, *short),
        "Renew": Case(None, {"leases": [lease, 2**62]}, {"lost": [2**62]}, *no_leases),
        "Release": Case(None, {"leases": [lease]}, {}, *no_leases),
        "Lock": Case(lock, {"name": name} | ttl, {"lease": ANY, "held": True}, *short),
        "WaitForLock": Case(
            lock,
            {"name": name, "lease": lease},
            {"held": True},
            {"lease": 2**62},
            f"ERR_CONFLICT lease {2**62} was never given out",
        ),
        "Unlock": Case(
            "admin",
            {"name": name},
            {"holder": name},
            {"name": "free"},
            "ERR_NOT_FOUND nobody holds the lock 'free'",
        ),
        "ListLocks": Case(
            None,
            {"prefix": name},
            {"locks": [{"name": name, "holder": name, "fence": lease, "waiters": 0}]},
            {"pageToken": "x"},
            "ERR_VALIDATION the page token is not one that an earlier page gave",
        ),
        "CreateToken": Case(
            "admin",
            {"identity": name, "grants": ["room:x"], "sendRate": {"messages": 1, "periodMs": 1000}},
            {"token": {"grants": ["room:x"], "sendRate": {"periodMs": 1000}}, "secret": ANY},
            {"grants": []},
            "ERR_VALIDATION a token needs at least one grant",
        ),
        "ListTokens": Case("admin", {"afterId": "g"}, {"tokens": [], "more": False}),
        "RevokeToken": Case(
            "admin",
            {"id": token_id},
            {},
            {"id": "0" * 16},
            "ERR_NOT_FOUND there is no token with id 0000000000000000",
        ),
        "Status": Case(None, {}, {"node": transports.NODE, "identity": name}),
        "Settings": Case(
            "admin",
            {"set": {"version-retain": 10_000}},
            {"settings": {"version-retain": 10_000}},
            {"set": {"version-retain": 10_000}, "idempotencyKey": "k" * 513},
            "ERR_LIMIT_EXCEEDED the idempotency key is 513 bytes; the limit is 512",
        ),
        "TransferLeader": Case(
            "admin",
            {"node": leader},
            {},
            {"node": "n9"},
            "ERR_VALIDATION there is no node 'n9'; there are n1, n2, n3",
        ),
        "AddMember": Case(
            "admin",
            {"node": name, "address": vacant, "relay": True},
            {"answered": False},
            {"address": "nowhere"},
            "ERR_VALIDATION 'nowhere' is not an address: write HOST:PORT",
        ),
        "RemoveMember": Case(
            "admin",
            {"node": name},
            {},
            {"node": "n9"},
            f"ERR_NOT_FOUND there is no member n9; there are n1, n2, n3, {name}",
        ),
        "MoveMember": Case(
            "admin",
            {"node": name, "address": vacant},
            {"answered": False},
            {"node": "n9"},
            f"ERR_NOT_FOUND there is no member n9; there are n1, n2, n3, {name}",
        ),
        "Backup": Case("admin", {}, {"data": ANY}),
    }


def part_of(found, expected):
    """What was found, less the fields that are not expected."""
    if isinstance(expected, dict) and isinstance(found, dict):
        return {key: part_of(found[key], expected[key]) for key in expected if key in found}
    if isinstance(expected, list) and len(found) == len(expected):
        return list(map(part_of, found, expected))
    return found


async def shared_work(cluster, token, name, method):
    """Set up the lock or the task that the method needs, and return their numbers."""

    async def call(method, **params):
        return await transports.grpc(cluster, token, method, params)

    if method in ("Renew", "Release", "WaitForLock", "Unlock", "ListLocks"):
        return {"lease": (await call("Lock", name=name, ttlMs=60_000))["lease"]}
    if "Task" not in method and method not in ("ListQueues", "WaitForAnswer"):
        return {}
    envelope = {"roomId": name, "idempotencyKey": "t", "from": {}, "queue": "q", "payload": "job"}
    numbers = {"task": (await call("Send", envelope=envelope))["seq"]}
    if method not in ("TakeTask", "WaitForTask", "ListQueues"):
        numbers["lease"] = (await call("TakeTask", room=name, queue="q", ttlMs=60_000))["lease"]
        if method != "FinishTask":
            await call(
                "FinishTask", room=name, lease=numbers["lease"], outcome="fail", reason="broken"
            )
    return numbers


@pytest.fixture
async def root(secured):
    async with secured.client(transports.NODE, token=ROOT_TOKEN) as client:
        yield client


@pytest.fixture
def vacant():
    """An address at which nothing listens."""
    with new_socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


@pytest.mark.parametrize("transport", TRANSPORTS)
@pytest.mark.parametrize("method", RPCS)
async def test_an_operation_is_the_same_on_every_transport(
    secured, root, room, vacant, method, transport
):
    name = room
    await root.publish(name, "b", {"a": 1})
    await root.publish(name, "b", {"a": 2**60})
    if "Schema" in method or "Check" in method:
        await root.set_schema(f"{name}*", SCHEMA)
    if method == "Promote":
        await root.publish(name, "source", {"a": 3})
    spare = await root.create_token(name, [f"room:{name}", f"lock:{name}"])
    async with root.subscribe(name):
        await root.send(name, {"n": 1}, to=[name])
    numbers = await shared_work(secured, spare.secret, name, method)
    case = cases(name, spare.id, await secured.leader(), vacant=vacant, **numbers)[method]
    everything_else = [f"read:{name}/b", f"write:{name}/b", f"room:{name}", f"lock:{name}"]
    if method in ("RemoveMember", "MoveMember"):
        await root.add_member(name, vacant, relay=True)
    grants = [case.grant] if case.grant else everything_else
    allowed = await root.create_token(name, [*grants, f"read:{name}/source"])

    async def call(token, params):
        return await transport(secured, token, method, params)

    with pytest.raises(Unauthenticated, match="not valid"):
        await call("rct_" + "A" * 43, case.params)
    if case.grant:
        too_much = case.grant, case.grant.replace("read:", "write:")
        other = await root.create_token(
            name, sorted({*everything_else, f"read:{name}/source"} - {*too_much})
        )
        with pytest.raises(Forbidden, match=f"lacks the grant {case.grant}$"):
            await call(other.secret, case.params)
    if case.bad:
        with pytest.raises(RaftcastError) as refused:
            await call(allowed.secret, case.params | case.bad)
        assert f"{refused.value.code} {refused.value}" == case.error
    assert part_of(await call(allowed.secret, case.params), case.answer) == case.answer
    if method in ("AddMember", "MoveMember"):
        await root.remove_member(name)
    if method == "Backup":  # A node makes one at a time.
        folder = secured.data_dir / transports.NODE
        await until(lambda: not list(folder.glob("transfer-*")))


@pytest.mark.parametrize("transport", [transports.grpc_bytes, transports.session_bytes])
async def test_an_unknown_method_is_named(secured, transport):
    with pytest.raises(ValidationError, match=r"no method '.*Destroy'"):
        await transport(secured, ROOT_TOKEN, "Destroy", b"")


async def test_an_unknown_method_is_named_on_the_websocket(secured):
    with pytest.raises(ValidationError, match="there is no method 'Destroy'; there are Publish"):
        await transports.websocket(secured, ROOT_TOKEN, "Destroy", {})


WRITES = [name for name, rpc in RPCS.items() if rpc.is_idempotent] + [
    "Ack",
    "Join",
    "Renew",
    "Release",
    "Subscribe",
    "TransferLeader",
    "AddMember",
    "RemoveMember",
    "MoveMember",
    "Check",
]


@pytest.mark.parametrize("method", WRITES)
async def test_a_write_with_an_unknown_field_is_refused(secured, root, room, method):
    await root.publish(room, "b", {"a": 1})
    await root.publish(room, "b", {"a": 2})
    params = cases(room, "0" * 16, await secured.leader())[method].params
    for transport in (transports.grpc_bytes, transports.session_bytes):
        with pytest.raises(ValidationError, match=f"{method}Request has no field 99"):
            await transport(
                secured, ROOT_TOKEN, method, encoded(method, params) + number_field(99, 1)
            )
    spoiled = (
        {"envelope": params["envelope"] | {"colour": 1}} if method == "Send" else {"colour": 1}
    )
    for transport in (transports.http, transports.websocket):
        with pytest.raises(ValidationError, match="unknown field, 'colour'"):
            await transport(secured, ROOT_TOKEN, method, params | spoiled)
    assert (await root.get(room, "b")).version == 2


async def test_an_unknown_field_is_found_at_any_depth_of_a_write_and_ignored_in_a_read(
    secured, room
):
    in_sender = message_field(1, message_field(3, number_field(99, 1)))
    send, get = (encoded(method, cases(room)[method].params) for method in ("Send", "Get"))
    with pytest.raises(ValidationError, match="Sender has no field 99"):
        await transports.grpc_bytes(secured, ROOT_TOKEN, "Send", send + in_sender)
    assert await transports.grpc_bytes(secured, ROOT_TOKEN, "Get", get + number_field(99, 1))


async def test_a_websocket_stream_has_results_until_it_ends_or_is_cancelled(secured, root, room):
    async with Socket(secured, "n3") as socket:
        await socket.ask("hello", token=ROOT_TOKEN, skipBacklog=True)
        await socket.put("call", id="w", method="Watch", params={"project": room, "branch": "b"})
        assert (await socket.get())["result"]["watching"]["version"] == 0
        await root.publish(room, "b", {"a": 1})
        frame = await socket.get()
        assert (frame["id"], frame["result"]["changes"]["changes"][0]["changed"]) == ("w", {"a": 1})

        await socket.put("call", id="w", method="Status")
        refusal = await socket.get()
        assert ("id" in refusal, refusal["reason"]) == (
            False,
            "the id 'w' is that of an open stream",
        )
        await socket.put("cancel", id="w", colour=1)
        assert (await socket.get()).keys() == {"type", "code", "reason"}
        await socket.put("cancel", id="w")
        assert await socket.get() == {"type": "end", "id": "w"}
        await root.publish(room, "b", {"a": 2})

        await socket.put("call", id="w", method="Subscribe", params={"room": room})
        assert "subscribed" in (await socket.get())["result"]
        await root.leave(room)
        assert await socket.get() == {"type": "result", "id": "w", "result": {"left": {}}}
        assert await socket.get() == {"type": "end", "id": "w"}
