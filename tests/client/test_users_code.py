"""Whatever a program's own code raises, awaits or cancels, nothing hangs and no notice is lost."""

import asyncio
import contextlib
import io
import socket
import subprocess
import sys

import pytest

from raftcast.client import AsyncClient, Client, Dropped, Unavailable, _background, _notices

from support.real import DOC, take, until
from support.scripted import ScriptedNode

pytestmark = pytest.mark.timeout(60)


@pytest.fixture(params=["grpc", "ws"])
def endpoint(request, shared):
    return shared.address("n1") if request.param == "grpc" else f"ws://{shared.nodes['n1'].http}"


async def cause_a_notice(client, room):
    assert (await client.send(room, "it goes nowhere", hop=0)).status == "dropped_hop"


@contextlib.asynccontextmanager
async def after_a_gap(on_error):
    """Yields the node, and a subscription that has a gap and then a message to read."""
    async with ScriptedNode() as node, AsyncClient(node.address, on_error=on_error) as client:
        entering = asyncio.create_task(client.subscribe("r", timeout=0.5).__aenter__())
        (request,) = await node.requests()
        node.respond(request, subscribe={"subscribed": {"epoch": "e", "after_seqs": {"r": 0}}})
        node.respond(request, subscribe={"gap": {"room": "r", "seq": 4, "reason": "retention"}})
        node.respond(request, subscribe={"messages": {"envelopes": [{"room_id": "r", "seq": 5}]}})
        yield node, await entering


async def answer_the_ack(node):
    (request,) = await node.requests()
    node.respond(request, ack={})
    return request.ack.seq


async def test_a_gap_is_heard_once_before_it_is_acknowledged_though_its_reader_is_cancelled():
    heard, may_return = [], asyncio.Event()

    async def on_error(error):
        heard.append(error.seq)
        await may_return.wait()

    async with after_a_gap(on_error) as (node, messages):
        reading = asyncio.create_task(anext(messages))
        await until(lambda: heard)
        reading.cancel()
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(messages), 0.1)
        assert not node.has_requests
        may_return.set()
        assert (await anext(messages)).seq == 5
        assert (heard, await answer_the_ack(node)) == ([4], 4)


async def test_an_on_error_that_never_returns_holds_nobody_up_for_long(monkeypatch, caplog):
    monkeypatch.setattr(_notices, "_PATIENCE_SECONDS", 0.05)
    forever = asyncio.Event()
    async with after_a_gap(lambda _: forever.wait()) as (node, messages):
        assert (await anext(messages)).seq == 5
        assert "has yet to return" in caplog.text
        await answer_the_ack(node)
    forever.set()


@pytest.mark.parametrize("raised", [ValueError, asyncio.CancelledError, GeneratorExit])
@pytest.mark.parametrize("is_async", [False, True])
async def test_a_notice_is_logged_if_on_error_raises(shared, room, caplog, raised, is_async):
    def fail(_error):
        raise raised

    async def fail_later(error):
        await asyncio.sleep(0)
        fail(error)

    async with shared.client(on_error=fail_later if is_async else fail) as client:
        await cause_a_notice(client, room)
        await cause_a_notice(client, room)
    assert sum(room in record.getMessage() for record in caplog.records) == 2


async def test_an_async_on_error_may_call_and_close_its_client(shared, room, doc, caplog):
    closed = asyncio.Event()

    async def on_error(error):
        await client.publish(*doc, {"was": isinstance(error, Dropped)})
        await client.close()
        closed.set()

    await cause_a_notice(client := shared.client(on_error=on_error), room)
    await closed.wait()
    async with shared.client() as other:
        assert (await other.get(*doc)).data == {"was": True}
    assert not caplog.records


async def test_on_errors_beyond_a_number_at_once_are_logged(shared, room, monkeypatch, caplog):
    monkeypatch.setattr(_notices, "_MOST_RUNNING", 2)
    may_return = asyncio.Event()
    async with shared.client(on_error=lambda _: may_return.wait()) as client:
        for _ in range(3):
            await cause_a_notice(client, room)
        may_return.set()
    assert len(caplog.records) == 1


async def test_an_on_error_that_cancels_the_task_that_called_it_stops_nothing(shared, client, doc):
    await client.publish(*doc, {"a": 1})
    async with (
        shared.client(on_error=lambda _: asyncio.current_task().cancel()) as reader,
        reader.mirror(*doc) as mirror,
    ):
        await client.delete(*doc)
        await until(lambda: mirror.removed)
        await mirror.wait_for(await client.publish(*doc, {"a": 2}), timeout=10)


def test_an_exit_from_on_error_ends_an_asyncio_program(shared, room):
    program = f"""if True:
        import asyncio, sys
        from raftcast.client import AsyncClient
        async def main():
            async with AsyncClient({shared.endpoints()}, on_error=lambda _: sys.exit(7)) as client:
                await client.send({room!r}, 1, hop=0)
                await asyncio.Event().wait()
        asyncio.run(main())"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True).returncode == 7


def test_an_exit_from_a_callback_leaves_the_blocking_client_working(shared, room, doc, caplog):
    with Client(shared.endpoints(), on_error=sys.exit) as client:
        client.send(room, 1, hop=0)
        with pytest.raises(SystemExit):
            client.backup(io.BytesIO(), on_progress=lambda *_: sys.exit())
        assert client.publish(*doc, {"a": 1}) == 1
    assert room in caplog.text


def test_a_blocking_on_error_may_close_what_another_thread_reads(shared, room, doc):
    with Client(shared.endpoints(), on_error=lambda _: watch.close()) as client:
        watch = client.watch(*doc).open()
        client.send(room, 1, hop=0)
        assert list(watch) == []


async def test_an_async_on_progress_is_awaited(client):
    seen = []

    async def on_progress(done, _total):
        await asyncio.sleep(0)
        seen.append(done)

    assert (await client.backup(io.BytesIO(), on_progress=on_progress)).size_bytes == seen[-1]


def test_one_client_serves_one_event_loop_after_another(endpoint, doc, room, caplog):
    client = AsyncClient(endpoint, token=room)

    async def work():
        async with client.lease(ttl=2) as lease, client.watch(*doc) as changes:
            version = await client.publish(*doc, {"a": 1})
            assert (await anext(changes)).version == version
            if version == 3:  # It outlives its ttl, so the timer is on this loop.
                with pytest.raises(TimeoutError):
                    await asyncio.wait_for(lease.lost(), 2.2)
            return (await client.get(*doc)).version

    assert [asyncio.run(work()) for _ in range(3)] == [1, 2, 3]
    asyncio.run(client.close())
    assert not caplog.records


async def test_a_client_is_refused_at_once_on_a_second_loop_that_runs_meanwhile(client, doc):
    await client.get(*doc)
    for call in (client.get(*doc), client.get(*doc, stale=True), client.close()):
        with pytest.raises(RuntimeError, match="another event loop"):
            await asyncio.to_thread(asyncio.run, call)
    assert await client.publish(*doc, {"a": 1}) == 1


async def test_a_blocking_and_an_async_client_share_a_process(shared, client, doc, caplog):
    with Client(shared.endpoints()) as blocking:
        await asyncio.gather(
            asyncio.to_thread(lambda: [blocking.get(*doc) for _ in range(100)]),
            *(client.get(*doc, stale=True) for _ in range(10)),
            publish_one_by_one(client, doc),
        )
    assert not caplog.records


async def publish_one_by_one(client, doc):
    for number in range(50):
        await client.publish(*doc, {"a": number})


async def test_cancelling_all_other_tasks_ends_subscriptions_and_not_the_client(endpoint, doc):
    before = asyncio.all_tasks()
    async with AsyncClient(endpoint) as client, client.watch(*doc) as changes:
        for task in asyncio.all_tasks() - before:
            task.cancel()
        with pytest.raises(Unavailable, match="cancelled"):
            await anext(changes)
        assert await client.publish(*doc, {"a": 1}) == 1


async def test_every_iterator_survives_a_wait_that_timed_out(shared, client, doc, room):
    async with (
        shared.client(token=room) as reader,
        reader.watch(*doc) as watch,
        reader.watch_all("/".join(doc)) as watch_all,
        reader.mirror(*doc, missing_ok=True) as mirror,
        contextlib.aclosing(mirror.updates()) as updates,
        reader.subscribe(room) as messages,
        reader.work(room, "q") as tasks,
    ):
        await anext(updates)
        iterators = watch, watch_all, updates, messages, tasks
        for seconds in (0, 0.001, 0.05):
            waits = (asyncio.wait_for(anext(each), seconds) for each in iterators)
            ends = await asyncio.gather(*waits, return_exceptions=True)
            assert {type(end) for end in ends} == {TimeoutError}
        await client.publish(*doc, {"a": 1})
        await client.send(room, "message")
        await client.send(room, "task", queue="q")
        *versions, message, task = [(await take(each, 1))[0] for each in iterators]
        assert [each.version for each in versions] == [1, 1, 1]
        assert (message.payload, task.payload, task.attempt) == ("message", "task", 1)
    assert [each async for each in updates] == []


async def test_a_subscription_that_is_cancelled_just_as_it_opens_is_closed():
    async with ScriptedNode() as node, AsyncClient(node.address) as client:
        entering = asyncio.create_task((watch := client.watch(*DOC)).__aenter__())
        request, wake = await node.watch_request(), watch._wake
        watch._wake = lambda: (wake(), entering.cancel())
        node.notify(request, watching={"version": 1, "epoch": "e"})
        assert [each.HasField("cancel") for each in await node.requests()] == [True]


async def test_a_task_is_given_back_though_the_exception_cannot_be_printed(client, room):
    class UnprintableError(Exception):
        def __str__(self):
            raise ValueError

    await client.send(room, 1, queue="q")
    with contextlib.suppress(UnprintableError):
        async with client.work(room, "q") as tasks:
            await anext(tasks)
            raise UnprintableError
    async with client.work(room, "q") as tasks:
        assert (await take(tasks, 1))[0].attempt == 2


@contextlib.contextmanager
def interrupted_as_it_succeeds(monkeypatch):
    """A signal's handler raises in the caller's thread, when the client's has done the work."""
    run = _background.BACKGROUND.run

    def run_and_interrupt(start):
        run(start)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(_background.BACKGROUND, "run", run_and_interrupt)
        with pytest.raises(KeyboardInterrupt):
            yield


def test_an_interrupt_loses_no_item_and_leaves_no_lock_held(shared, doc, room, monkeypatch):
    with Client(shared.endpoints(), token=room) as client, Client(shared.endpoints()) as other:
        with client.watch(*doc) as watch, client.watch_all("/".join(doc)) as watch_all:
            client.publish(*doc, {"a": 1})
            for changes in (watch, watch_all):
                with interrupted_as_it_succeeds(monkeypatch):
                    next(changes)
            with client.watch_all("/".join(doc), after=watch_all.cursor) as resumed:
                assert (watch.version, next(watch).version, next(resumed).version) == (0, 1, 1)

        with client.subscribe(room) as messages:
            other.send(room, "unseen")
            with interrupted_as_it_succeeds(monkeypatch):
                next(messages)
        assert [each.payload for each in client.messages(room, waiting=True)] == ["unseen"]

        with interrupted_as_it_succeeds(monkeypatch):
            client.lock(room).open()
        with other.lock(room, wait=5) as lock:
            assert not lock.is_lost


@pytest.mark.parametrize("scheme", ["", "ws://"])
async def test_an_error_names_the_proxy_and_not_its_password(monkeypatch, scheme):
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        proxy = f"127.0.0.1:{unlistening.getsockname()[1]}"
        for name in ("grpc_proxy", "https_proxy", "no_grpc_proxy", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
            monkeypatch.delenv(name.upper(), raising=False)
        monkeypatch.setenv("http_proxy", f"http://me:hunter2@{proxy}")
        async with AsyncClient(f"{scheme}node.invalid:7401", timeout=0.4) as client:
            with pytest.raises(Unavailable, match=f"through the proxy {proxy}: .*refused") as error:
                await client.get(*DOC)
    assert "hunter2" not in str(error.value)
