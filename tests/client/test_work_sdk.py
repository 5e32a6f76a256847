"""Work queues, questions and history through the SDK, against real nodes."""

import asyncio
import contextlib
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from raftcast.client import Client, Conflict, DeadTask, Dropped, QueueInfo, ValidationError
from raftcast.core import limits

from support.real import until


@pytest.fixture
async def team(shared):
    """A lead and two others, each on its own node. Each has the `errors` that it was told."""
    async with contextlib.AsyncExitStack() as stack:
        clients = []
        for node, name in zip(shared.nodes, ["lead", "bob", "carol"], strict=True):
            errors = []
            clients.append(client := shared.client(node, token=name, on_error=errors.append))
            client.errors = errors
            await stack.enter_async_context(client)
        yield clients


async def outcomes(lead, room):
    return [(m.reply_to, m.outcome, m.payload) for m in await lead.messages(room) if m.outcome]


async def has_outcomes(lead, room, count):
    return len(await outcomes(lead, room)) == count


async def test_workers_share_tasks_and_each_is_done_once(team, room):
    lead, *workers = team
    done = []

    async def work(client):
        async with client.work(room, "q") as tasks:
            async for task in tasks:
                done.append(task.payload)
                if task.payload % 2:  # The others are done by moving on.
                    await task.done(-task.payload)

    running = [asyncio.create_task(work(client)) for client in workers]
    seqs = [(await lead.send(room, n, queue="q")).seq for n in range(30)]
    await until(lambda: has_outcomes(lead, room, 30))
    for each in running:
        each.cancel()
    assert sorted(done) == list(range(30))
    expected = [(seq, "done", -n if n % 2 else None) for n, seq in enumerate(seqs)]
    assert sorted(await outcomes(lead, room)) == expected
    assert await lead.queues(room) == []
    assert [client.errors for client in team] == [[], [], []]


async def test_a_task_goes_back_when_its_block_raises_or_is_left(team, room):
    lead, bob, _ = team
    asking = asyncio.create_task(lead.ask(room, "job", queue="q", max_attempts=3))

    async def fail():
        async with bob.work(room, "q") as tasks:
            async for task in tasks:
                raise KeyError(task.attempt)

    with pytest.raises(KeyError):
        await fail()
    async with bob.work(room, "q") as tasks:
        left = await anext(tasks)
    with pytest.raises(Conflict, match="finished or given back"):
        await left.done()
    with pytest.raises(KeyError):
        await fail()
    with pytest.raises(DeadTask, match="KeyError: 3") as dead:
        await asking
    (info,) = await lead.list_tasks(room, "q")
    assert (info.seq, info.payload, info.worker) == (dead.value.seq, "job", "bob")
    assert await lead.resend_task(room, "q", info.seq) > info.seq
    assert await lead.queues(room) == [QueueInfo("q", 1, 0, 0, 0)]


async def test_an_ask_with_the_key_of_a_send_waits_for_that_task(team, room):
    lead, bob, _ = team
    sent = await lead.send(room, "job", queue="q", idempotency_key="k")
    async with bob.work(room, "q") as tasks:
        await (await anext(tasks)).done(7)
    answer = await lead.ask(room, "job", queue="q", idempotency_key="k")
    assert (answer.reply_to, answer.payload) == (sent.seq, 7)


async def test_a_wait_for_a_task_can_be_cancelled_at_any_moment_without_using_an_attempt(
    team, room
):
    lead, bob, _ = team
    await lead.send(room, "job", queue="q", max_attempts=1)
    async with bob.work(room, "q") as tasks:
        for turns in range(1, 8):
            waiting = asyncio.create_task(anext(tasks))
            for _ in range(turns):
                await asyncio.sleep(0)
            assert waiting.cancel()
            await asyncio.wait([waiting])
        task = await anext(tasks)
        assert task.attempt == 1
        with pytest.raises(ValidationError, match="the result"):
            await task.done(object())
        with pytest.raises(ValidationError, match="not acknowledged"):
            await task.ack()
        await task.reply("progress")
        await task.done("result")
    assert [m.payload for m in await lead.messages(room)] == ["progress", "result"]


@pytest.mark.parametrize("then", ["pauses", "leaves"])
async def test_a_task_that_a_quick_loop_took_ahead_goes_back_unstarted(team, room, then):
    lead, bob, carol = team
    await asyncio.gather(*(lead.send(room, n, queue="q", max_attempts=1) for n in range(200)))
    async with bob.work(room, "q") as tasks, carol.work(room, "q") as others:
        async for task in tasks:
            await task.done()
            if tasks._ahead:
                break
        if then == "leaves":
            await tasks.__aexit__(None, None, None)

        async def is_unclaimed():
            return (await lead.queues(room))[0].claimed == 0

        await until(is_unclaimed)
        following = await anext(others)
        assert (following.payload, following.attempt) == (task.payload + 1, 1)
        await following.done()


async def test_concurrency_bounds_the_unfinished_tasks_and_a_dropped_one_goes_back(team, room):
    lead, bob, _ = team
    for n in range(3):
        await lead.send(room, n, queue="q")
    async with bob.work(room, "q", concurrency=2) as tasks:
        first, second = await anext(tasks), await anext(tasks)
        third = asyncio.create_task(anext(tasks))
        assert await lead.queues(room) == [QueueInfo("q", 1, 0, 2, 0)]
        await first.retry(delay=600)
        await (await third).fail("no")
        del second
        again = await anext(tasks)
        while again.payload != 1:
            again = await anext(tasks)
        assert again.attempt == 2
        await again.done()
    assert await lead.queues(room) == [QueueInfo("q", 0, 1, 0, 1)]


async def test_a_worker_whose_loop_was_blocked_loses_its_task_to_a_blocking_one(shared, team, room):
    lead, bob, _ = team
    seq = (await lead.send(room, "job", queue="q")).seq
    async with bob.work(room, "q", ttl=2) as tasks:
        late = await anext(tasks)
        with Client(shared.address("n3"), token="carol") as carol, carol.work(room, "q") as others:
            next(others).done("carol's")  # This blocks the loop until the claim has run out.
        assert late.is_lost
        with pytest.raises(Conflict, match="was lost"):
            await late.done("bob's")
    assert await outcomes(lead, room) == [(seq, "done", "carol's")]


def test_closing_a_blocking_loop_from_another_thread_ends_it(shared, room):
    with Client(shared.address("n1"), token="bob") as bob, ThreadPoolExecutor() as pool:
        tasks = bob.work(room, "q").open()
        seen = pool.submit(lambda: [task.payload for task in tasks])
        assert bob.ask(room, "job", queue="q").outcome == "done"
        tasks.close()
        assert seen.result(30) == ["job"]


async def test_ask_returns_the_reply_and_acknowledges_that_alone(team, room):
    lead, bob, carol = team
    await carol.send(room, "unrelated", to=["lead"])
    asking = asyncio.create_task(lead.ask(room, "may I?", to="bob"))
    async with bob.subscribe(room) as messages:
        question = await anext(messages)
        with pytest.raises(ValidationError, match="auto_ack=False"):
            await question.ack(only=True)
        assert (await question.reply("yes", once=True)).status == "accepted"
        assert (await question.reply("certainly", once=True)).status == "duplicate"
    answer = await asking
    assert (answer.payload, answer.sender, answer.reply_to) == ("yes", "bob", question.seq)
    assert [m.payload for m in await lead.messages(room, waiting=True)] == ["unrelated"]
    assert await lead.read_by(room, question.seq) == {"bob": True}
    with pytest.raises(TimeoutError, match="no answer to message"):
        await lead.ask(room, "anyone?", timeout=0.3)
    with pytest.raises(Dropped, match="nobody but its sender"):
        await lead.ask(room, "me?", to="lead")


async def test_a_sender_hears_of_a_dropped_message_and_can_start_a_new_trace(team, room):
    lead, bob, _ = team
    await lead.send(room, "last hop", to=["bob"], hop=1)
    (message,) = await bob.messages(room)
    assert (await message.reply("lost")).status == "dropped_hop"
    assert [(type(e), e.room, e.status) for e in bob.errors] == [(Dropped, room, "dropped_hop")]
    assert (await message.reply("heard", new_trace=True)).status == "accepted"

    for hop in 0, 1:
        with pytest.raises(Dropped, match="no hops left"):
            await lead.ask(room, "?", to="bob", hop=hop)
    sends = (
        lead.send(room, n, to=["bob"], trace_id=room) for n in range(limits.MAX_TRACE_MESSAGES)
    )
    await asyncio.gather(*sends)
    with pytest.raises(Dropped, match="its trace has had 256"):
        await lead.ask(room, "?", to="bob", trace_id=room)


async def test_a_late_joiner_reads_the_history_from_either_end(team, room):
    lead, bob, _ = team
    await lead.configure_room(room, history="shared")
    await asyncio.gather(*(lead.send(room, n) for n in range(2500)))
    assert (await lead.send(room, "hi", mentions=["bob"])).unreached == ("bob",)
    await bob.join(room)
    everything = await bob.messages(room, limit=5000)
    assert [m.payload for m in everything] == [*range(2500), "hi"]
    assert [m.payload for m in await bob.messages(room, after_seq=7, limit=2)] == [7, 8]
    newest = await bob.messages(room, limit=1500, newest=True, after_seq=1200)
    assert [m.payload for m in newest] == [*range(1200, 2500), "hi"]
    (member,) = await lead.who(room)
    assert (member.name, member.waiting, bool(member.last_seen)) == ("bob", 0, True)


BLOCKING_CONSUMER = """
import asyncio, os, sys, time
from raftcast.client import AsyncClient

async def main():
    async with AsyncClient(sys.argv[1], token="bob") as bob, bob.subscribe(sys.argv[2]) as inbox:
        async for message in inbox:
            time.sleep(0.005)
            if message.payload == int(sys.argv[3]):
                os._exit(9)

asyncio.run(main())
"""


@pytest.mark.parametrize("last", [9, 10])
async def test_a_handler_that_blocks_is_acknowledged_as_it_goes(shared, team, room, last):
    lead, bob, _ = team
    await asyncio.gather(*(lead.send(room, n, to=["bob"]) for n in range(1, 13)))
    command = sys.executable, "-c", BLOCKING_CONSUMER, shared.address("n2"), room, str(last)
    assert await asyncio.to_thread(subprocess.call, command) == 9
    assert (await bob.messages(room, waiting=True))[0].payload in (last - 1, last)


async def test_a_question_and_a_worker_outlast_the_leader(launch, room):
    cluster = await launch()
    leader = await cluster.leader()
    async with (
        cluster.client(leader, token="lead") as lead,
        cluster.client(leader, token="bob") as bob,
        bob.work(room, "q", ttl=5) as tasks,
    ):
        asking = asyncio.create_task(lead.ask(room, "job", queue="q"))
        task = await anext(tasks)
        cluster.kill(leader)
        await task.done("result")
        assert (await asking).payload == "result"


async def test_whoami_lists_the_rooms_where_messages_may_wait(shared, team, room):
    lead, name = team[0], f"dora-{room}"
    async with shared.client(token=name) as dora, dora.subscribe(auto_ack=False) as messages:
        assert ((me := await dora.whoami()).id, me.rooms) == (name, ())
        await dora.join(f"a{room}")
        sent = await lead.send(f"b{room}", "psst", to=[name])
        assert (await dora.whoami()).rooms == (f"a{room}", f"b{room}")
        assert ((message := await anext(messages)).payload, message.epoch) == ("psst", me.epoch)
        await dora.ack(f"b{room}", sent.seq)
        assert (await dora.whoami()).rooms == (f"a{room}",)
