"""RFC 9110 and server-sent events, as far as the released statuses allow."""

import asyncio
import gzip
import json

import aiohttp
import pytest

from support.real import RealCluster
from support.rest import Rest

BODY = json.dumps({"set": {"a": 1}}).encode()


@pytest.fixture
def rest(shared):
    return Rest(shared, "n2")


@pytest.fixture
def path(doc):
    return "/v1/documents/{}/{}".format(*doc)


async def exchange(cluster, *heads):
    """Requests on one connection, sent as they are written. Returns all that comes back."""
    reader, writer = await asyncio.open_connection(*cluster.nodes["n2"].http)
    *earlier, last = (head.encode("latin-1") + b"\r\nHost: localhost\r\n" for head in heads)
    writer.write(b"\r\n".join([*earlier, last + b"Connection: close\r\n\r\n"]))
    try:
        return await asyncio.wait_for(reader.read(), 20)
    finally:
        writer.close()


async def test_a_wrong_method_is_405_and_is_told_the_right_ones(rest, path):
    for method, route, allowed in [
        ("PUT", path, "DELETE, GET, HEAD, OPTIONS, POST"),
        ("GET", f"{path}/rollback", "OPTIONS, POST"),
        ("POST", "/v1/openapi.json", "GET, HEAD, OPTIONS"),
    ]:
        async with rest.open(method, route) as answer:
            assert (answer.status, answer.headers["Allow"]) == (405, allowed)
            assert (await answer.json())["code"] == "ERR_VALIDATION"
    async with rest.open("PUT", "/v1/nothing") as answer:
        assert answer.status == 404


async def test_head_answers_as_get_does_with_no_body(shared, rest, path):
    await rest.post(path, {"set": {"a": "x" * 100_000}})
    routes = [path, f"{path}/history", f"{path}/watch", "/v1/watch", "/v1/status", f"{path}x"]
    answers = await exchange(shared, *(f"HEAD {route} HTTP/1.1" for route in routes))
    *heads, rest_of_it = answers.split(b"\r\n\r\n")
    assert [head[:12] for head in heads] == [b"HTTP/1.1 200"] * 5 + [b"HTTP/1.1 404"]
    assert (b"text/event-stream" in heads[2], rest_of_it) == (True, b"")


async def test_if_match_takes_a_list_and_a_repeat_still_takes_effect_once(rest, path):
    async def publish(tags, key=""):
        headers = {"If-Match": tags, "Idempotency-Key": key}
        answer = await rest.post(path, {"set": {"a": tags}}, headers)
        return answer.body.get("version", answer.status)

    tag = (await rest.post(path, BODY)).headers["ETag"]
    assert [await publish(f'"9", "a,b", {tag}, 0', key="k") for _ in range(2)] == [2, 2]
    assert [await publish(f"{tag}, 7"), await publish('"foreign"')] == [409, 409]
    assert [await publish("2, junk"), await publish(",".join(["2"] * 17))] == [422, 422]
    assert await publish("1,2,3") == 3
    reads = [(await rest.get(path, {"If-Match": tags})).status for tags in ("*", "2, 3", tag)]
    assert reads == [200, 200, 409]


@pytest.mark.parametrize(
    ("coding", "body", "status", "words"),
    [
        ("gzip", gzip.compress(BODY), 200, "version"),
        ("gzip", BODY, 422, "not valid gzip"),
        ("gzip", gzip.compress(BODY)[:15], 422, "not valid"),
        ("compress", BODY, 415, "cannot be 'compress'"),
    ],
    ids=["sound", "plain", "cut", "unknown"],
)
async def test_a_coded_body_is_read_or_refused_by_cause(rest, path, coding, body, status, words):
    async with rest.open("POST", path, {"Content-Encoding": coding}, data=body) as answer:
        assert (answer.status, words in await answer.text()) == (status, True)


@pytest.mark.parametrize(
    "head",
    [
        "GET /v1/documents/a/%FF HTTP/1.1",
        "GET /v1/documents?prefix=%C3 HTTP/1.1",
        "GET /v1/watch HTTP/1.1\r\nLast-Event-ID: \xff",
    ],
)
async def test_bytes_that_are_not_utf_8_are_refused(shared, head):
    assert (await exchange(shared, head)).startswith(b"HTTP/1.1 422")


async def test_a_token_in_a_subprotocol_is_not_logged(shared, rest):
    async with (
        aiohttp.ClientSession() as http,
        http.ws_connect(f"{rest.url}/ws", protocols=["bearer", "a-secret-token"]),
    ):
        assert "a-secret-token" not in shared.log_file("n2").read_text()


async def test_an_event_source_is_told_to_come_back_while_there_is_no_quorum(tmp_path):
    with RealCluster(tmp_path) as cluster:
        cluster.start("n1")
        await cluster.until_logged("n1", "not ready")
        rest, route = Rest(cluster, "n1"), "/v1/documents/a/b/watch"

        async def ask(**headers):
            async with rest.open("GET", route, headers) as answer:
                return answer.status, answer.content_type, await answer.text()

        plain, (status, kind, text) = await asyncio.gather(ask(), ask(Accept="text/event-stream"))
        assert (plain[0], status, kind) == (503, 200, "text/event-stream")
        assert text.startswith("retry: 1000\nevent: error\n")
        assert "ERR_UNAVAILABLE" in text
