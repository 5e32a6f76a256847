"""The watch promises, through the SDK and real nodes."""

import asyncio
import contextlib

import grpc
import pytest

from raftcast.client import Unavailable, VersionPruned
from raftcast.protos.watch_pb2 import WatchRequest
from raftcast.protos.watch_pb2_grpc import WatchServiceStub

from support.proxy import Proxy
from support.real import DOC, RealCluster, publish_many, take, until, versions

PROJECT_AND_BRANCH = {"project": DOC[0], "branch": DOC[1]}


def through(last, first=1):
    return list(range(first, last + 1))


def channel_with_a_small_window(address):
    """Otherwise gRPC would buffer megabytes on behalf of a reader that has stopped."""
    options = [("grpc.http2.bdp_probe", 0), ("grpc.use_local_subchannel_pool", 1)]
    return grpc.aio.insecure_channel(address, options)


@contextlib.asynccontextmanager
async def steady_writes(client, document=DOC):
    """Yields the list of versions acknowledged so far."""
    acknowledged, stop = [], asyncio.Event()

    async def write():
        while not stop.is_set():
            count = len(acknowledged)
            values, old = {f"k{count % 7}": count}, [f"k{(count + 3) % 7}"]
            acknowledged.append(await client.publish(*document, values, delete=old))

    writing = asyncio.create_task(write())
    try:
        yield acknowledged
    finally:
        stop.set()
        await writing


@pytest.mark.parametrize("behind", [3, 2500])
async def test_wch_001_a_watcher_that_resumes_on_another_node_misses_nothing(
    shared, client, doc, behind
):
    async with shared.pinned_client("n2") as first, first.watch(*doc) as changes:
        await publish_many(client, 10, doc)
        seen = await versions(changes, 5)
        cursor = {"after_version": changes.version, "epoch": changes.epoch}
    missed_until = await publish_many(client, behind, doc, padding=500)

    async with shared.pinned_client("n3") as second:
        async with steady_writes(client, doc) as live:
            changes = await second.watch(*doc, **cursor).__aenter__()
            await until(lambda: len(live) >= 20)
            seen += await versions(changes, missed_until - 5)
        seen += await versions(changes, len(live))
    assert seen == through(live[-1])


async def test_wch_002_a_consumer_that_stops_reading_is_ended_while_another_gets_all(launch):
    cluster = await launch("--slow-after", "1", size=1)
    async with (
        cluster.client() as client,
        client.watch(*DOC) as healthy,
        channel_with_a_small_window(cluster.address("n1")) as channel,
    ):
        stalled = WatchServiceStub(channel).Watch(WatchRequest(**PROJECT_AND_BRANCH))
        assert (await stalled.read()).HasField("watching")
        reading = asyncio.create_task(versions(healthy, 5000))
        for _ in range(10):
            await publish_many(client, 500, padding=1000)
        assert await reading == through(5000)
        await cluster.until_metric("n1", "raftcast_watch_dropped_total", 1)

        responses = []
        while (response := await stalled.read()) is not grpc.aio.EOF:
            responses.append(response)
        sent = [change.version for response in responses for change in response.changes.changes]
        assert 0 < len(sent) < 5000
        assert sent == through(responses[-1].snapshot_required.version)
        assert await stalled.code() is grpc.StatusCode.OK
        assert await cluster.metric("n1", "raftcast_watch_conns") == 1


async def test_wch_003_all_watchers_see_the_same_rising_versions(shared, doc):
    async with contextlib.AsyncExitStack() as stack:
        clients = [
            await stack.enter_async_context(shared.pinned_client(n, token=n)) for n in shared.nodes
        ]
        watches = [
            await stack.enter_async_context(c.watch(*doc)) for c in clients for _ in range(3)
        ]

        async def write(client, writer):
            return {await client.publish(*doc, {"k": [writer, n]}): [writer, n] for n in range(100)}

        results = await asyncio.gather(*(write(c, w) for w, c in enumerate(clients * 2)))
        first, *rest = [await take(watch, 600) for watch in watches]
    assert [change.version for change in first] == through(600)
    assert {c.version: c.changed["k"] for c in first} == {
        v: k for r in results for v, k in r.items()
    }
    assert {change.author for change in first} == set(shared.nodes)
    assert all(changes == first for changes in rest)


async def test_the_sdk_resumes_after_snapshot_required_and_an_unread_watch_blocks_no_other(launch):
    cluster = await launch("--slow-after", "1", size=1)
    async with cluster.client() as client, client.watch(*DOC) as idle, client.watch(*DOC) as busy:
        reading = asyncio.create_task(versions(busy, 4000))
        for _ in range(8):
            await publish_many(client, 500, padding=1000)
        assert await reading == through(4000)
        await cluster.until_metric("n1", "raftcast_watch_dropped_total", 1)
        assert await cluster.metric("n1", "raftcast_watch_events_total") < 4000 + 400
        assert await versions(idle, 4000) == through(4000)


async def test_pruned_history_fails_a_watch_after_an_unbroken_prefix_and_reloads_a_mirror(launch):
    cluster = await launch("--watch-event-retain", "5", size=1)
    async with (
        Proxy(cluster.nodes["n1"].grpc) as proxy,
        cluster.client() as writer,
        proxy.client() as reader,
    ):
        await writer.settings({"version-retain": 5})
        await writer.publish(*DOC, {"old": 1})
        async with reader.watch(*DOC) as changes, reader.mirror(*DOC) as mirror:
            await writer.publish(*DOC, {"old": 2})
            await mirror.wait_for(2)
            proxy.cut()
            await publish_many(writer, 20)
            last = await writer.publish(*DOC, {"new": 1}, delete=["old"])
            assert (mirror.version, dict(mirror)) == (2, {"old": 2})
            proxy.mend()
            await mirror.wait_for(last)
            assert mirror.snapshot() == await writer.get(*DOC)
            assert await versions(changes, 1) == [2]
            with pytest.raises(VersionPruned):
                await anext(changes)
        with pytest.raises(VersionPruned):
            await reader.watch(*DOC, after_version=0).__aenter__()


async def test_content_from_one_node_plus_events_from_another_is_the_document(shared, client, doc):
    """Other systems have failed this: a2aproject/A2A#1410."""
    async with shared.pinned_client("n2") as reader, shared.pinned_client("n3") as watcher:
        starts = []
        async with steady_writes(client, doc):
            for _ in range(30):
                snapshot = await reader.get(*doc)
                watch = watcher.watch(*doc, after_version=snapshot.version, epoch=snapshot.epoch)
                starts.append((snapshot, await watch.__aenter__()))
        final = await client.get(*doc)
        for snapshot, changes in starts:
            data = snapshot.data
            for change in await take(changes, final.version - snapshot.version):
                data = {k: v for k, v in (data | change.changed).items() if k not in change.deleted}
            assert data == final.data


async def test_a_quiet_prefix_resumes_after_other_keys_churned_past_retention(launch):
    """Other systems have failed this: etcd-io/etcd#20262."""
    cluster = await launch("--watch-event-retain", "50")
    async with cluster.pinned_client("n1") as writer, cluster.client("n2") as reader:
        await writer.settings({"version-retain": 50})
        async with reader.watch(*DOC, prefix="quiet.") as changes:
            for _ in range(20):
                churned = await publish_many(writer, 10, key="noisy")
                await until(lambda churned=churned: changes.version == churned)
            cluster.kill("n2")
            last = await writer.publish(*DOC, {"quiet.a": 1})
            assert await versions(changes, 1) == [last]


async def test_a_node_cut_from_its_peers_ends_its_streams_and_the_sdk_moves(tmp_path):
    """Other systems have failed this: etcd-io/etcd#7593."""
    with RealCluster(tmp_path) as cluster:
        async with Proxy(cluster.nodes["n3"].raft) as proxy:
            cluster.detours = {("n1", "n3"): proxy.address, ("n2", "n3"): proxy.address}
            await cluster.start_all()
            async with (
                cluster.pinned_client("n1") as writer,
                cluster.client("n3") as reader,
                cluster.pinned_client("n3", timeout=1) as stranded,
                reader.watch(*DOC) as changes,
                grpc.aio.insecure_channel(cluster.address("n3")) as channel,
            ):
                await writer.publish(*DOC, {"before": 1})
                assert await versions(changes, 1) == [1]
                plain = WatchServiceStub(channel).Watch(WatchRequest(**PROJECT_AND_BRANCH))
                await plain.read()
                proxy.cut()
                await publish_many(writer, 50)
                assert await versions(changes, 50) == through(51, 2)
                assert await plain.code() is grpc.StatusCode.UNAVAILABLE
                assert (await cluster.http("n3", "/readyz"))[0] == 503
                assert (await cluster.http("n3", "/healthz"))[0] == 200
                assert (await stranded.get(*DOC, stale=True)).version == 1
                with pytest.raises(Unavailable, match="out of touch"):
                    await stranded.get(*DOC)
                proxy.mend()
                await cluster.wait_until_ready("n3")


async def test_pings_find_a_suspended_node_and_never_draw_goaway(launch):
    """Other systems have failed this: etcd-io/etcd#8980 and etcd-io/jetcd#1075."""
    cluster = await launch()
    frozen = await cluster.leader()
    healthy = cluster.others(frozen)[0]
    eager_pings = [("grpc.keepalive_time_ms", 100), ("grpc.http2.max_pings_without_data", 0)]
    async with (
        cluster.pinned_client(healthy) as writer,
        cluster.client(frozen) as reader,
        reader.watch(*DOC) as changes,
        grpc.aio.insecure_channel(cluster.address(healthy), eager_pings) as channel,
    ):
        idle = WatchServiceStub(channel).Watch(WatchRequest(project="idle", branch="prod"))
        await idle.read()
        with cluster.suspended(frozen):
            await publish_many(writer, 10)
            async with asyncio.timeout(20):  # Keepalives alone would take a minute.
                assert await versions(changes, 10) == through(10)
        await writer.publish("idle", "prod", {"a": 1})
        assert (await idle.read()).changes.version == 1


async def test_keepalives_arrive_and_keep_an_idle_client_on_its_node(launch):
    cluster = await launch("--keepalive", "0.5", size=1)
    async with (
        Proxy(cluster.nodes["n1"].grpc) as proxy,
        proxy.client() as client,
        grpc.aio.insecure_channel(cluster.address("n1")) as channel,
    ):
        await client.publish(*DOC, {"a": 1})
        stream = WatchServiceStub(channel).Watch(WatchRequest(**PROJECT_AND_BRANCH))
        assert (await stream.read()).watching.keepalive_ms == 500
        assert [(await stream.read()).keepalive.version for _ in range(4)] == [1] * 4
        await client.publish(*DOC, {"a": 2})
        assert proxy.accepted == 1


async def test_publishers_and_watchers_carry_on_beside_200_stalled_readers(launch):
    """Other systems have failed this: etcd-io/etcd#18109."""
    cluster = await launch(size=1)
    async with (
        cluster.client() as client,
        channel_with_a_small_window(cluster.address("n1")) as channel,
    ):
        await publish_many(client, 1000, padding=4000)
        before = await cluster.metric("n1", "process_resident_memory_bytes")
        stub = WatchServiceStub(channel)
        stalled = [
            stub.Watch(WatchRequest(after_version=n % 2, **PROJECT_AND_BRANCH)) for n in range(200)
        ]
        await asyncio.gather(*(stream.read() for stream in stalled))
        async with client.watch(*DOC) as healthy:
            for _ in range(10):
                last = await publish_many(client, 200, padding=4000)
                assert await versions(healthy, 200) == through(last, last - 199)
        # They are owed 2 GB between them, and were sent only what their windows hold.
        assert await cluster.metric("n1", "raftcast_watch_events_total") < 2000 + 200 * 100
        assert await cluster.metric("n1", "process_resident_memory_bytes") - before < 200e6


async def test_1000_subscribers_ride_out_three_restarts_and_cause_no_election(launch):
    """Other systems have failed this: openobserve/openobserve#13676."""
    cluster = await launch()
    leader = await cluster.leader()
    host, term = cluster.others(leader)[0], await cluster.metric(leader, "raftcast_raft_term")
    async with contextlib.AsyncExitStack() as stack:
        writer = await stack.enter_async_context(cluster.pinned_client(leader))
        errors = []
        clients = [
            await stack.enter_async_context(cluster.pinned_client(host, on_error=errors.append))
            for _ in range(1000)
        ]
        watches = await asyncio.gather(*(client.watch(*DOC).__aenter__() for client in clients))
        for version in (1, 2, 3):
            cluster.kill(host)
            await writer.publish(*DOC, {"a": version})
            await cluster.restart(host)
            assert await asyncio.gather(*(versions(w, 1) for w in watches)) == [[version]] * 1000
        assert await cluster.metric(host, "raftcast_watch_conns") == 1000
    assert await cluster.metric(leader, "raftcast_raft_term") == term
