"""Real nodes with few files to spare, clients that never read, and nodes that are full or busy."""

import asyncio
import contextlib
import sys

import aiohttp
import grpc
import pytest

from raftcast.client import AsyncClient, LimitExceeded
from raftcast.protos.session_pb2 import ClientFrame, Request
from raftcast.protos.session_pb2_grpc import SessionServiceStub
from raftcast.protos.watch_pb2 import GetRequest

from support.real import DOC, RealCluster, assert_one_line, publish_many, run_command, until


class FewFiles(RealCluster):
    def python(self, _node):
        script = self.data_dir / "python-with-few-files"
        script.write_text(f'#!/bin/sh\nulimit -n 400\nexec "{sys.executable}" "$@"\n')
        script.chmod(0o700)
        return str(script)


async def test_idle_sockets_on_every_port_make_way_and_never_take_the_nodes_own_files(tmp_path):
    with FewFiles(tmp_path, size=1) as cluster, contextlib.ExitStack() as stack:
        await cluster.start_all()
        node, readers = cluster.nodes["n1"], []
        async with cluster.client() as client, client.watch(*DOC) as changes:
            for address in [node.http, node.grpc, node.raft] * 450:
                reader, writer = await asyncio.open_connection(*address)
                stack.callback(writer.close)
                readers.append(reader)
            await publish_many(client, 50, padding=200_000)  # Past a checkpoint and a trim.
            async with AsyncClient(f"ws://{node.http}") as newcomer:
                assert await newcomer.publish(*DOC, {"a": 1}) == 51
            assert (await anext(changes)).version == 1
            async with asyncio.timeout(30):
                for reader in readers:
                    with contextlib.suppress(ConnectionError):
                        await reader.read()
        async with cluster.client() as newcomer:
            assert await newcomer.publish(*DOC, {"a": 2}) == 52


async def test_one_token_cannot_take_every_socket(tmp_path):
    with FewFiles(tmp_path, size=1) as cluster:
        await cluster.start_all()
        url, answers = f"http://{cluster.nodes['n1'].http}", []
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
            for name in ["greedy"] * 130 + ["other"]:
                headers = {"Authorization": f"Bearer {name}"}
                answers.append(await session.get(f"{url}/v1/documents/a/b/watch", headers=headers))
            assert [answer.status for answer in answers] == [200] * 99 + [503] * 31 + [200]
            assert "99 http-sockets" in await answers[-2].text()


async def test_the_sdk_leaves_a_full_node_and_gives_up_when_all_are(launch):
    cluster = await launch("--token-share", "subscriptions=1")
    async with contextlib.AsyncExitStack() as stack:
        for _ in cluster.nodes:
            client = await stack.enter_async_context(cluster.client("n1"))
            await stack.enter_async_context(client.watch(*DOC))
        for node in cluster.nodes:
            assert await cluster.metric(node, "raftcast_watch_conns") == 1
        client = await stack.enter_async_context(cluster.client("n1"))
        with pytest.raises(LimitExceeded, match="1 subscriptions"):
            await stack.enter_async_context(client.watch(*DOC))


async def test_clients_that_never_read_are_closed_once_their_token_is_past_its_share(launch):
    cluster = await launch("--token-share=unsent-bytes=8MiB", "--slow-after=0.2", size=1)
    gets = [Request(id=n, get={"project": DOC[0], "branch": DOC[1]}) for n in range(1, 30)]
    frame = ClientFrame(requests=gets).SerializeToString()
    opening = (
        b"GET /v1/session HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket"
        b"\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
    )
    async with cluster.client() as client, contextlib.AsyncExitStack() as stack:
        for key in "abcde":
            await client.publish(*DOC, {key: "x" * 260_000})

        async def open_one_more():
            """The kernel takes some megabytes of each, which the node does not hold."""
            reader, writer = await asyncio.open_connection(*cluster.nodes["n1"].http)
            stack.callback(lambda: writer.transport.abort())
            writer.write(opening)
            await reader.readuntil(b"\r\n\r\n")
            writer.write(b"\x82\xfe" + len(frame).to_bytes(2) + bytes(4) + frame)
            writer.transport.pause_reading()
            log = cluster.log_file("n1").read_text()
            return "refused 'anonymous': a token is limited to 8,388,608 unsent-bytes" in log

        await until(open_one_more, 10, pause=0.05)
        assert (await client.get(*DOC)).version == 5


@pytest.mark.parametrize(
    ("share", "words"),
    [
        ("watches=1", "is not one of connections"),
        ("rooms=0", "above 0"),
        ("unsent-bytes=1KiB", "8MiB"),
    ],
)
def test_a_bad_share_is_refused(tmp_path, share, words):
    flags = "--id n1 --peers n1=127.0.0.1:1 --grpc 127.0.0.1:2 --http 127.0.0.1:3 --no-auth"
    result = run_command("serve", *flags.split(), "--data-dir", tmp_path, "--token-share", share)
    assert_one_line(result, words)


async def test_an_unread_answer_to_a_plain_grpc_call_counts_too(launch):
    cluster = await launch(size=1)
    async with cluster.client() as client:
        await client.publish(*DOC, dict.fromkeys("abcd", "x" * 250_000))
    options = [("grpc.http2.bdp_probe", 0)]
    async with grpc.aio.insecure_channel(cluster.address("n1"), options) as channel:
        request = GetRequest(project=DOC[0], branch=DOC[1]).SerializeToString()
        unread = [channel.unary_stream("/raftcast.v1.WatchService/Get")(request) for _ in range(5)]

        async def are_counted():
            return await cluster.metric("n1", "raftcast_resource_held") > 5_000_000

        await until(are_counted)
        assert len(await unread[0].read()) > 1_000_000


async def test_a_frame_in_parts_is_taken_whole_and_is_limited_like_any_other(channel, client, doc):
    async def send_part(data, last=False):
        await stream.write(ClientFrame(part={"id": 9, "data": data, "last": last}))
        return [(each.id, each.WhichOneof("kind")) for each in (await stream.read()).responses]

    stream = SessionServiceStub(channel).Connect()
    await stream.read()
    publish = Request(id=1, publish={"project": doc[0], "branch": doc[1], "set": {"a": "1"}})
    frame = ClientFrame(requests=[publish]).SerializeToString()
    assert await send_part(frame[:7]) == [(9, "result")]
    assert (await client.get(*doc)).version == 0
    assert await send_part(frame[7:], last=True) == [(9, "result")]
    assert (await stream.read()).responses[0].publish.version == 1
    await send_part(bytes(1_500_000))
    with pytest.raises(grpc.aio.AioRpcError, match="a frame is limited to"):
        await send_part(bytes(1_500_000))
