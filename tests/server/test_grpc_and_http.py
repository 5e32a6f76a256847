"""The node as generated clients, grpcurl, probes and Prometheus see it."""

import asyncio

import grpc
import pytest
from google.protobuf.descriptor_pool import DescriptorPool
from google.rpc import error_details_pb2, status_pb2
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from raftcast.protos.session_pb2 import ClientFrame
from raftcast.protos.session_pb2_grpc import SessionServiceStub
from raftcast.protos.watch_pb2 import (
    GetRequest,
    HistoryRequest,
    PublishRequest,
    RollbackRequest,
    WatchRequest,
)
from raftcast.protos.watch_pb2_grpc import WatchServiceStub

from support.real import RealCluster, publish_many, until, versions

INVALID = grpc.StatusCode.INVALID_ARGUMENT, "ERR_VALIDATION"
TOO_MUCH = grpc.StatusCode.RESOURCE_EXHAUSTED, "ERR_LIMIT_EXCEEDED"
LARGEST = '"' + "x" * (256 * 1024 - 2) + '"'


@pytest.fixture
def names(doc):
    return {"project": doc[0], "branch": doc[1]}


async def failure(call):
    """The status code with ErrorInfo.reason, and the message."""
    with pytest.raises(grpc.aio.AioRpcError) as raised:
        await call
    status = status_pb2.Status.FromString(
        raised.value.trailing_metadata()["grpc-status-details-bin"]
    )
    info = error_details_pb2.ErrorInfo()
    assert status.details[0].Unpack(info)
    return (raised.value.code(), info.reason), raised.value.details()


async def test_the_plain_calls_work_from_generated_stubs(channel, names):
    stub, as_alice = WatchServiceStub(channel), [("authorization", "Bearer alice")]
    stream = stub.Watch(WatchRequest(snapshot=True, **names))
    assert (await stream.read()).watching.version == 0
    assert (await stream.read()).snapshot.last
    first = await stub.Publish(PublishRequest(set={"a": "1"}, **names), metadata=as_alice)
    assert (await stream.read()).changes.changes[0].author == "alice"
    await stub.Publish(PublishRequest(set={"a": "2"}, if_version=1, epoch=first.epoch, **names))
    assert (await stub.Rollback(RollbackRequest(version=1, **names))).version == 3
    assert (await stub.Get(GetRequest(**names))).data == {"a": "1"}
    assert len((await stub.History(HistoryRequest(**names))).changes) == 3


@pytest.mark.parametrize(
    ("fields", "expected", "words"),
    [
        ({"project": ""}, INVALID, "1 to 128"),
        ({"branch": "é" * 129}, INVALID, "1 to 128"),
        ({"project": "a/b"}, INVALID, "'/'"),
        ({"branch": "a\nb"}, INVALID, "control"),
        ({"set": {}}, INVALID, "at least one key"),
        ({"set": {"": "1"}}, INVALID, "empty"),
        ({"set": {"a\x00": "1"}}, INVALID, "control"),
        ({"set": {"a": "1"}, "delete": ["a"]}, INVALID, "both set and deleted"),
        ({"set": {"a": ""}}, INVALID, "not valid JSON"),
        ({"set": {"a": "{'b': 1}"}}, INVALID, "not valid JSON"),
        ({"set": {"a": "1 2"}}, INVALID, "not valid JSON"),
        ({"set": {"a": "[NaN]"}}, INVALID, "finite"),
        ({"set": {"a": "-Infinity"}}, INVALID, "finite"),
        ({"set": {"a": "1e999"}}, INVALID, "finite"),
        ({"set": {"a": "9" * 5000}}, INVALID, "digits"),
        ({"set": {"a": '{"b": 1, "b": 2}'}}, INVALID, "twice"),
        ({"set": {"a": '"\\ud800"'}}, INVALID, "surrogate"),
        ({"if_version": 2**64 - 1}, INVALID, "if_version"),
        ({"set": {"é" * 257: "1"}}, TOO_MUCH, "512"),
        ({"set": {"a": LARGEST + " "}}, TOO_MUCH, "262,144"),
        ({"set": {"a": "[" * 65 + "]" * 65}}, TOO_MUCH, "64 levels"),
        ({"set": {"a": "[" * 200_000}}, TOO_MUCH, "64 levels"),
        ({"set": dict.fromkeys("abcd", LARGEST)}, TOO_MUCH, "1,048,576"),
        ({"comment": "x" * 4097}, TOO_MUCH, "4,096"),
        ({"idempotency_key": "x" * 513}, TOO_MUCH, "512"),
    ],
)
async def test_a_bad_publish_is_refused_by_name_and_changes_nothing(
    channel, names, fields, expected, words
):
    stub = WatchServiceStub(channel)
    found, message = await failure(
        stub.Publish(PublishRequest(**names | {"set": {"a": "1"}} | fields))
    )
    assert found == expected
    assert words in message
    assert (await stub.Publish(PublishRequest(set={"é" * 256: LARGEST}, **names))).version == 1


async def test_each_error_has_its_status_and_code(channel, names):
    stub = WatchServiceStub(channel)
    longest = {"project": "\U0001f600" * 128, "branch": "\U0001f600" * 128}
    for call, expected in [
        (stub.Get(GetRequest(version=1, **longest)), (grpc.StatusCode.NOT_FOUND, "ERR_NOT_FOUND")),
        (
            stub.Publish(PublishRequest(delete=["a"], if_version=1, **names)),
            (grpc.StatusCode.ABORTED, "ERR_CONFLICT"),
        ),
        (
            stub.Watch(WatchRequest(after_version=1, **names)).read(),
            (grpc.StatusCode.OUT_OF_RANGE, "ERR_VERSION_PRUNED"),
        ),
        (stub.Watch(WatchRequest(after_version=1, snapshot=True, **names)).read(), INVALID),
        (stub.Rollback(RollbackRequest(**names)), INVALID),
        (stub.Get(GetRequest(version=2**63, **names)), INVALID),
        (stub.Get(GetRequest(page_token="?", **names)), INVALID),
        (
            stub.Get(GetRequest(**names), metadata=[("authorization", "Basic x")]),
            (grpc.StatusCode.UNAUTHENTICATED, "ERR_UNAUTHENTICATED"),
        ),
        (stub.History(HistoryRequest(limit=1001, **names)), TOO_MUCH),
        (channel.unary_unary("/raftcast.v1.WatchService/Publish")(b"\x0a\x01\xff"), INVALID),
    ]:
        assert (await failure(call))[0] == expected


async def test_a_message_over_2_mib_is_refused(channel, names):
    call = WatchServiceStub(channel).Publish(PublishRequest(comment="x" * 2**21, **names))
    assert await call.code() is grpc.StatusCode.RESOURCE_EXHAUSTED


async def test_the_stream_answers_a_bad_request_alone_and_ends_after_the_client_does(
    channel, names
):
    requests = [{"id": 1}, {"id": 2, "get": {}}, {"id": 3, "publish": names | {"set": {"a": "1"}}}]
    stream = SessionServiceStub(channel).Connect(iter([ClientFrame(requests=requests)]))
    first, *rest = [frame async for frame in stream]
    assert first.welcome.node == "n2"
    answers = {r.id: r.error.code or r.publish.version for frame in rest for r in frame.responses}
    assert answers == {1: "ERR_VALIDATION", 2: "ERR_VALIDATION", 3: 1}


@pytest.mark.parametrize(
    ("frame", "expected"),
    [(b"\xff" * 50, INVALID), (ClientFrame(requests=[{}] * 1025).SerializeToString(), TOO_MUCH)],
    ids=["garbage", "too many requests"],
)
async def test_a_bad_frame_ends_the_stream_with_its_error(channel, frame, expected):
    stream = channel.stream_stream("/raftcast.v1.SessionService/Connect")()
    await stream.read()
    await stream.write(frame)
    assert (await failure(stream.read()))[0] == expected


async def test_a_client_that_sends_faster_than_it_is_answered_gets_every_answer(channel, names):
    frames = [
        ClientFrame(requests=[{"id": 1000 * f + n, "get": names} for n in range(1000)])
        for f in range(12)
    ]
    stream = SessionServiceStub(channel).Connect(iter(frames))
    assert [r.id async for frame in stream for r in frame.responses] == list(range(12_000))


def test_reflection_describes_every_service(shared):
    with grpc.insecure_channel(shared.address("n1")) as channel:
        database = ProtoReflectionDescriptorDatabase(channel)
        pool = DescriptorPool(database)
        methods = {
            f"{service.rpartition('.')[2]}.{method.name}"
            for service in database.get_services()
            for method in pool.FindServiceByName(service).methods
        }
    assert methods >= {
        "WatchService.Watch",
        "ClusterService.Status",
        "SessionService.Connect",
        "Health.Check",
    }


async def test_health_and_readiness_follow_the_quorum(tmp_path):
    with RealCluster(tmp_path) as cluster:
        cluster.start("n1")
        await until(lambda: "gRPC on" in cluster.log_file("n1").read_text())
        async with grpc.aio.insecure_channel(cluster.address("n1")) as channel:
            request, statuses = health_pb2.HealthCheckRequest(), health_pb2.HealthCheckResponse
            health = health_pb2_grpc.HealthStub(channel).Watch(request, wait_for_ready=True)
            assert (await health.read()).status == statuses.NOT_SERVING
            status, reason = await cluster.http("n1", "/readyz")
            assert (status, "has not formed" in reason) == (503, True)
            assert await cluster.http("n1", "/healthz") == (200, "ok\n")
            cluster.start("n2")
            cluster.start("n3")
            assert (await health.read()).status == statuses.SERVING
            assert await cluster.http("n1", "/readyz") == (200, "ready\n")


async def test_metrics_count_what_happened_and_carry_no_users_names(shared, doc):
    rising = [
        "raftcast_raft_commit_index",
        "raftcast_raft_applied_index",
        "raftcast_commit_seconds_count",
        "raftcast_sync_seconds_count",
        "raftcast_watch_events_total",
    ]
    before = await asyncio.gather(*(shared.metric("n1", name) for name in rising))
    async with (
        shared.pinned_client("n1") as client,
        client.watch(*doc) as a,
        client.watch(*doc) as b,
    ):
        await publish_many(client, 5, doc)
        assert await versions(a, 5) == await versions(b, 5)
        after = await asyncio.gather(*(shared.metric("n1", name) for name in rising))
        _, text = await shared.http("n1", "/metrics")
    assert all(now > then for now, then in zip(after, before, strict=True))
    assert after[-1] - before[-1] == 10
    assert doc[1] not in text
    assert await shared.metric("n1", "raftcast_raft_term") >= 1
    _, text = await shared.http(await shared.leader(), "/metrics")
    assert 'raftcast_raft_role{role="leader"} 1.0' in text
