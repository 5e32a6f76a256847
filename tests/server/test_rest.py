"""The routes under /v1."""

import asyncio
import re

import pytest
from openapi_spec_validator import validate

from raftcast.core import limits
from raftcast.protos.watch_pb2 import PublishRequest
from raftcast.protos.watch_pb2_grpc import WatchServiceStub

from support.real import ROOT_TOKEN, publish_many, until
from support.rest import OPENAPI, PATHS, Rest, next_event

BIG = 123456789012345678901234567890


@pytest.fixture
def rest(shared):
    return Rest(shared, "n2")


@pytest.fixture
def path(doc):
    return "/v1/documents/{}/{}".format(*doc)


async def test_the_description_is_valid_and_is_served(rest):
    validate(OPENAPI)
    async with rest.open("GET", "/v1/openapi.json") as response:
        assert await response.json() == OPENAPI


async def test_every_described_parameter_is_taken(rest, path, room):
    await rest.post(path, {"set": {"a": 1}})
    await rest.post(f"/v1/schemas/{room}*", {"schema": {}})
    await rest.post(f"/v1/rooms/{room}/messages", {"to": ["somebody"]})
    samples = {"integer": "1", "boolean": "false", "string": ""}
    for template, operations in PATHS.items():
        # A wait answers only once something happens. test_every_operation.py sets that up.
        if "get" not in operations or operations["get"]["operationId"].startswith("waitFor"):
            continue
        described = operations["get"].get("parameters", [])
        schemas = {p["name"]: p["schema"] for p in described if p["in"] == "query"}
        query = {n: s["enum"][0] if "enum" in s else samples[s["type"]] for n, s in schemas.items()}
        url = template.replace("/v1/documents/{project}/{branch}", path).format(
            room=room, pattern=f"{room}*", queue="q"
        )
        assert (await rest.get(url, **query)).status == 200, template
        assert "'typo'" in (await rest.get(url, **query, typo=1)).body["reason"]


async def test_publish_get_and_history(rest, client, doc, path):
    assert (await rest.get(path)).status == 404
    first = await rest.post(path, {"set": {"a": BIG, "é": None}, "comment": "first"})
    await rest.post(path, '\ufeff{"delete": ["é"]}'.encode())
    assert (await client.get(*doc)).data == {"a": BIG}
    old = await rest.get(path, version=1)
    assert old.body == first.body | {"data": {"a": BIG, "é": None}}
    assert old.headers["ETag"] == first.headers["ETag"]
    page = (await rest.get(f"{path}/history", limit=1)).body
    assert (page["more"], page["changes"][0]["deleted"]) == (True, ["é"])
    (change,) = (await rest.get(f"{path}/history", beforeVersion=2)).body["changes"]
    assert (change["changed"]["a"], change["comment"]) == (BIG, "first")


async def test_names_may_hold_anything_and_a_large_document_comes_whole(rest, client, room):
    values = {f"k{number}": number for number in range(2 * limits.PAGE_KEYS + 1)}
    await client.publish(room, "a/{b} 100%é", values)
    assert (await rest.get(f"/v1/documents/{room}/a%2F%7Bb%7D%20100%25é")).body["data"] == values
    (listed,) = (await rest.get("/v1/documents", prefix=room)).body["documents"]
    assert (listed["branch"], listed["keyCount"]) == ("a/{b} 100%é", len(values))
    async with rest.open("GET", f"/v1/documents/{room}/a/b") as response:
        assert (response.status, "%2F" in (await response.json())["reason"]) == (404, True)


async def test_conditions_and_keys(rest, path):
    async def publish(value, **headers):
        named = {name.replace("_", "-"): text for name, text in headers.items()}
        answer = await rest.post(path, {"set": {"a": value}}, named)
        return answer.body.get("version", answer.status)

    assert [await publish(1, If_None_Match="*") for _ in range(2)] == [1, 409]
    tag = (await rest.call("HEAD", path)).headers["ETag"]
    assert (await rest.get(path, {"If-None-Match": tag})).status == 304
    assert await publish(2, If_Match='"other-1"') == 409
    assert [await publish(2, If_Match=tag, Idempotency_Key="k") for _ in range(2)] == [2, 2]
    assert [await publish(3, Idempotency_Key="k"), await publish(3, If_Match=tag)] == [409, 409]
    assert [await publish(3, If_Match="*"), await publish(3, If_Match="2")] == [422, 3]
    assert (await rest.get(path, {"If-None-Match": tag})).status == 200


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        (b"a=1", 422, "not valid JSON"),
        (b"\xff", 422, "not UTF-8"),
        (b"[]", 422, "JSON object"),
        (b'{"a": 1}', 422, "unknown field, 'a'"),
        (b'{"set": {"a": 1, "a": 2}}', 422, "twice"),
        (b'{"set": {"\\ud800": 1}}', 422, "surrogate"),
        (b'{"delete": "a"}', 422, "list of strings"),
        (b"{}", 422, "at least one key"),
        pytest.param(b"[" * 100_000, 429, "deep", id="deep"),
        pytest.param(b" " * (limits.MAX_FRAME_BYTES + 1), 429, "limited to", id="large"),
    ],
)
@pytest.mark.filterwarnings("ignore:Sending a large body")
async def test_a_bad_body_is_refused_by_its_cause(rest, path, body, status, words):
    answer = await rest.post(path, body)
    assert (answer.status, words in answer.body["reason"]) == (status, True), answer


async def test_events_resume_from_the_last_id_on_another_node(shared, rest, client, doc, path):
    await client.publish(*doc, {f"k{n}": "x" * 40_000 for n in range(3)})
    async with rest.open("GET", f"{path}/watch?snapshot=true") as stream:
        opening = [await next_event(stream) for _ in range(3)]
        assert [(kind, bool(tag)) for kind, tag, _ in opening] == [
            ("watching", False),
            ("snapshot", False),
            ("snapshot", True),
        ]
        await client.publish(*doc, {"a": "x\n\ndata: y"})
        kind, last_id, change = await next_event(stream)
        assert (kind, change["changed"]) == ("change", {"a": "x\n\ndata: y"})
    await publish_many(client, 2, doc)
    resume = Rest(shared, "n3").open(
        "GET", f"{path}/watch?snapshot=true", {"Last-Event-ID": last_id}
    )
    async with resume as stream:
        events = [await next_event(stream) for _ in range(3)]
    assert [(kind, data["version"]) for kind, _, data in events] == [
        ("watching", 2),
        ("change", 3),
        ("change", 4),
    ]


async def test_line_breaks_inside_a_value_do_not_end_its_event(rest, channel, doc, path):
    request = PublishRequest(project=doc[0], branch=doc[1], set={"a": "[\r\n\n1]"})
    await WatchServiceStub(channel).Publish(request)
    async with rest.open("GET", f"{path}/watch", {"Last-Event-ID": "0"}) as stream:
        await next_event(stream)
        assert (await next_event(stream))[2]["changed"] == {"a": [1]}


async def test_a_watch_is_kept_alive_answers_410_when_pruned_and_ends_with_its_token(launch):
    cluster = await launch(
        "--watch-event-retain=0", "--keepalive=0.2", size=1, root_token=ROOT_TOKEN
    )
    path = "/v1/documents/shop/prod/watch"
    async with cluster.client(token=ROOT_TOKEN) as root:
        token = await root.create_token("reader", ["read:*"])
        rest = Rest(cluster, "n1", token.secret)
        await root.settings({"version-retain": 1})
        await publish_many(root, 3)
        for last_id in ("1", "otherepoch-3", "9"):
            assert (await rest.get(path, {"Last-Event-ID": last_id})).status == 410
        async with rest.open("GET", path):
            await cluster.until_metric("n1", "raftcast_watch_conns", 1)
        await cluster.until_metric("n1", "raftcast_watch_conns", 0)
        async with rest.open("GET", path) as stream:
            await stream.content.readuntil(b"event: keepalive")
            await root.revoke_token(token.id)
            assert re.search(r"event: error\n.*ERR_UNAUTHENTICATED.*\n\n$", await stream.text())


async def test_send_and_look(secured, tokens, room):
    alice, bob, carol = (Rest(secured, "n1", tokens[name]) for name in ("alice", "bob", "carol"))
    path, secret = f"/v1/rooms/{room}/messages", {"payload": BIG, "to": ["bob"]}
    assert (await alice.post(path, {"payload": 1})).body == {"status": "no_recipients", "seq": 0}
    statuses = [await alice.post(path, secret, {"Idempotency-Key": "k"}) for _ in range(2)]
    assert [each.body["status"] for each in statuses] == ["accepted", "duplicate"]
    assert (await alice.post(path, {"payload": 1, "too": ["bob"]})).status == 422
    assert (await alice.post(path, secret | {"roomId": "other"})).status == 422
    (seen,) = (await bob.get(path)).body["messages"]
    assert (seen["payload"], seen["from"]["agentId"]) == (BIG, "alice")
    assert (await carol.get(path)).body["messages"] == []
    assert (await carol.get("/v1/rooms")).body["rooms"] == [
        {"name": room, "lastSeq": 1, "memberCount": 0}
    ]
    async with secured.client(token=tokens["bob"]) as client, client.subscribe(room) as messages:
        async with asyncio.timeout(30):
            assert (await anext(messages)).payload == BIG
        members = (await carol.get(f"/v1/rooms/{room}/members")).body["members"]
        assert members == [{"id": "bob", "online": True}]


async def test_a_watcher_is_online(shared, room, path):
    async with shared.client(token=room) as client, client.subscribe(room):
        pass
    async with shared.client() as client:

        async def is_shown(online):
            return [member.online for member in await client.who(room)] == [online]

        await until(lambda: is_shown(False))
        async with Rest(shared, "n2", room).open("GET", f"{path}/watch"):
            await until(lambda: is_shown(True))


async def test_without_authentication_a_foreign_page_is_refused(rest, path):
    async with rest.open(
        "POST", path, {"Origin": "http://example.com"}, json={"set": {"a": 1}}
    ) as r:
        assert r.status == 403
    assert (await rest.get(path)).status == 404


@pytest.mark.parametrize("limit", [0, 1001, 10**11])
async def test_a_limit_out_of_range_is_invalid_and_names_the_range(rest, path, limit):
    for route in (f"{path}/history", "/v1/documents", "/v1/rooms", "/v1/rooms/r/messages"):
        answer = await rest.get(route, limit=limit)
        assert (answer.status, answer.body["reason"]) == (
            422,
            "'limit' must be between 1 and 1,000",
        )


async def test_a_header_that_a_write_would_not_heed_is_refused(rest, room):
    token = {"identity": room, "grants": ["admin"]}
    answer = await rest.post("/v1/tokens", token, {"Idempotency-Key": "k"})
    assert (answer.status, "takes no Idempotency-Key" in answer.body["reason"]) == (422, True)
    assert room not in [each["identity"] for each in (await rest.get("/v1/tokens")).body["tokens"]]
    assert (await rest.post(f"/v1/rooms/{room}/ack", {"seq": 0}, {"If-Match": "1"})).status == 422
