"""Runs the team of agents on a real cluster: its jobs, and beside them users of the SDK.

Each user has a thread and a loop of its own, so that it can freeze as a stopped process does.
"""

import asyncio
import contextlib
import itertools
import random
import time
from concurrent.futures import ThreadPoolExecutor

from raftcast.client import AsyncClient, Conflict, DeadTask, RaftcastError, Unavailable
from raftcast.client._calls import Deadline
from raftcast.client._wait import Wait
from raftcast.core.rpcs import RPC_BY_REQUEST_TYPE

from support.agent_record import PROJECT, QUEUE, ROOM, Holding, Question, Sent, Task, Write
from support.agent_team import (
    ADMIN,
    BYSTANDER,
    LEAD,
    LOCKS,
    SERVICES,
    STRANGER,
    WAIT_SECONDS,
    WORKERS,
    Team,
)

_CALL_SECONDS = 120
_MOST_JOBS, _PAUSE_SECONDS = 4, 0.2  # These set the load.
_TTL, _FROZEN_SECONDS, _GLANCE_SECONDS = 2, 3.2, 0.02
_FORMS = "{0.grpc}", "ws://{0.http}"


class RealAgents:
    def __init__(self, cluster, record, rng):
        self._cluster, self._record, self._rng = cluster, record, rng
        self._team = Team(record, rng, time.monotonic, self._start)
        self._tokens = self._team.tokens | {ADMIN: cluster.root_token}
        self._jobs, self._forms = set(), itertools.cycle(_FORMS)

    @contextlib.asynccontextmanager
    async def running(self):
        team = self._team
        async with contextlib.AsyncExitStack() as stack:
            self._clients = {  # They connect at their first call.
                name: await stack.enter_async_context(self._client(name)) for name in self._tokens
            }
            await self._do(team.set_up())
            self._tasks = await stack.enter_async_context(asyncio.TaskGroup())
            start = self._tasks.create_task
            listeners = [start(self._listen(BYSTANDER, ROOM)), start(self._listen(STRANGER, None))]
            listeners.append(start(self._keep_replying(WORKERS[2])))
            users = [(name, use) for name in WORKERS[:2] for use in (_hold_locks, _work)]
            users.append((LEAD, _ask))
            busy = [start(_in_a_thread(self._use(*each))) for each in users]
            busy.append(start(self._keep_working()))
            yield self
            team.is_finishing = True
            await asyncio.wait(busy)
            while self._jobs:
                await asyncio.wait(self._jobs)
            await self._do(team.finish())
            for listener in listeners:
                listener.cancel()

    def _client(self, name):
        nodes, form = list(self._cluster.nodes.values()), next(self._forms)
        endpoints = [form.format(node) for node in self._rng.sample(nodes, len(nodes))]
        options = {"timeout": _CALL_SECONDS, "on_error": lambda _error: None}
        return AsyncClient(endpoints, token=self._tokens[name], **options)

    async def _use(self, name, use):
        rng = random.Random(self._rng.random())
        async with self._client(name) as client:
            while not self._team.is_finishing:
                await use(client, name, self._team, rng)
                await asyncio.sleep(_PAUSE_SECONDS)

    async def _listen(self, name, room):
        async with self._clients[name].subscribe(room) as messages:
            async for message in messages:
                self._record.show(name, "Subscribe", [message])

    async def _keep_replying(self, name):
        async with self._clients[name].subscribe(ROOM, auto_ack=False) as messages:
            async for message in messages:
                if message.kind == "question":
                    await message.reply("yes", once=True)

    # The jobs

    async def _keep_working(self):
        while not self._team.is_finishing:
            if len(self._jobs) < _MOST_JOBS:
                self._start(self._team.any_job())
            await asyncio.sleep(_PAUSE_SECONDS)

    def _start(self, job):
        self._jobs.add(task := self._tasks.create_task(self._do(job)))
        task.add_done_callback(self._jobs.discard)

    async def _do(self, job):
        answer = None
        with contextlib.suppress(StopIteration):
            while True:
                step = job.send(answer)
                answer = await (
                    self._call(*step) if isinstance(step, tuple) else asyncio.sleep(step)
                )

    async def _call(self, who, request):
        client, rpc = self._clients[who], RPC_BY_REQUEST_TYPE[type(request)]
        try:
            if not rpc.is_stream:
                deadline = Deadline.after(_CALL_SECONDS)
                return await client._calls.call(request, rpc.response_type, deadline)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(WAIT_SECONDS):
                    return await Wait(client._link, request, rpc.response_type).answer()
        except Unavailable:
            raise
        except RaftcastError as refusal:
            return refusal


# Users of the SDK


async def _in_a_thread(work):
    loop = asyncio.new_event_loop()
    task = loop.create_task(work)
    with contextlib.closing(loop), ThreadPoolExecutor(1) as thread:
        try:
            await asyncio.wrap_future(thread.submit(loop.run_until_complete, task))
        finally:
            loop.call_soon_threadsafe(task.cancel)


def _note_trust(held, holding):
    """The time is read first, so that the SDK has vouched for it."""
    now = time.monotonic()
    if is_trusted := not holding.is_lost:
        held.trusted_until = now
    return is_trusted


async def _rely_on(held, holding, rng):
    """If it freezes, it asks at once on waking, before its loop has run."""
    _note_trust(held, holding)
    if rng.random() < 0.2:
        time.sleep(_FROZEN_SECONDS)  # noqa: ASYNC251
    for _ in range(rng.choice([1, 1, 10, int(1.5 * _TTL / _GLANCE_SECONDS)])):
        if _note_trust(held, holding):
            await asyncio.sleep(_GLANCE_SECONDS)


def _holding(record, lease_id, name, asked, **fields):
    now = time.monotonic()
    record.holdings.append(held := Holding(lease_id, name, _TTL, asked, now, asked, **fields))
    held.held_from = now
    return held


async def _publish(client, team, branch, key, **guards):
    """By number, since the SDK itself refuses a lock that it knows to be lost."""
    label = team.label()
    write = team.record.writes[label] = Write(branch, time.monotonic(), **guards)
    try:
        write.version = await client.publish(PROJECT, branch, {key: label}, comment=label, **guards)
    except Conflict:
        write.is_refused = True
        team.record.note_ended(write.fence or write.lease, time.monotonic())


async def _hold_locks(client, name, team, rng):
    record, branch, asked = team.record, rng.choice(LOCKS), time.monotonic()
    async with client.lock(branch, ttl=_TTL, wait=None) as lock:
        held = _holding(record, lock.fence, name, asked, lock=branch)
        held.found_version = (await client.get(PROJECT, branch)).version
        await _publish(client, team, rng.choice(SERVICES), str(lock.id), lease=lock.id)
        await _rely_on(held, lock, rng)
        await _publish(client, team, branch, "a", fence=lock.fence)
        _note_trust(held, lock)


async def _work(client, name, team, rng):
    record, asked = team.record, time.monotonic()
    async with client.work(ROOM, QUEUE, ttl=_TTL) as tasks:
        try:
            async with asyncio.timeout(2 * WAIT_SECONDS):
                task = await anext(tasks)
        except TimeoutError:
            return
        claim = _holding(record, task._claim.id, name, asked, task=task.seq, attempt=task.attempt)
        await _rely_on(claim, task, rng)
        if rng.random() < 0.2:  # Leaving the block gives the task back.
            return
        claim.outcome, claim.finished = rng.choice(["done", "done", "fail"]), time.monotonic()
        with contextlib.suppress(Conflict):
            await (task.done(claim.id) if claim.outcome == "done" else task.fail("on purpose"))
            claim.state = "done" if claim.outcome == "done" else "dead"


async def _ask(client, name, team, rng):
    record, label, started = team.record, team.label(), time.monotonic()
    if rng.random() < 0.5:
        answer = await client.ask(
            ROOM, label, to=WORKERS[2], kind="question", timeout=_CALL_SECONDS
        )
        reply = Sent(answer.seq, answer.sender, started, time.monotonic())
        record.questions.append(Question(answer.reply_to, name, [WORKERS[2]], [reply], answer.seq))
        return
    options = {"queue": QUEUE, "max_attempts": 2, "idempotency_key": label}
    seq = (await client.send(ROOM, label, **options)).seq
    task = record.tasks[seq] = Task(name, 2, started)
    while not (task.told or team.is_finishing):
        try:  # With the same key, it waits for the same task.
            task.told = (await client.ask(ROOM, label, timeout=2, **options)).outcome
        except DeadTask:
            task.told = "dead"
        except (TimeoutError, Unavailable):
            continue
