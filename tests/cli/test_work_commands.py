"""work and queue."""

import asyncio
import json
import signal

import pytest

from raftcast.client import DeadTask

from support.processes import STUBBORN, alive, pids_from
from support.real import until

BY_TASK = """
read -r word
case $word in
    fail) head -c 100000 /dev/zero | tr '\\0' x >&2; printf '\\033[2Jthe end' >&2; exit 3;;
    flood) exec yes;;
    daemon) sleep 3 & echo left;;
    who) echo $RAFTCAST_QUEUE $RAFTCAST_TASK_SENDER $RAFTCAST_TASK_ATTEMPT $RAFTCAST_TASK_SEQ;;
    *) echo "got $word";;
esac
"""


@pytest.fixture
def work(start, room):
    def begin(script, *flags):
        worker = start("work", room, "q", *flags, "--", "sh", "-c", script)
        assert worker.stderr.readline() == f"working on q in {room}\n"
        return worker

    return begin


async def test_a_worker_does_what_it_can_and_reports_the_rest(work, typed, client, room):
    async def ask(payload):
        return (await client.ask(room, payload, queue="q", max_attempts=2)).payload

    worker = work(BY_TASK, "--retry-delay", 0, "--json")
    errors = asyncio.create_task(asyncio.to_thread(worker.stderr.read))
    assert await ask({"text": "who"}) == {"text": "q anonymous 1 1"}
    assert typed("ask", room, "$(touch x) é", "--queue", "q") == "got $(touch x) é\n"
    assert await ask({"n": 1}) == {"text": 'got {"n": 1}'}
    assert await ask({"text": "daemon\n" + "unread" * 40_000}) == {"text": "left"}
    with pytest.raises(DeadTask, match=r"exited with 3: x+.*the end") as failed:
        await ask({"text": "fail"})
    with pytest.raises(DeadTask, match="output is over 262,144 bytes") as flooded:
        await ask({"text": "flood"})
    lines = [json.loads(worker.stdout.readline()) for _ in range(7)]
    assert [line["outcome"] for line in lines] == ["done"] * 4 + ["failed", "failed", "dead"]
    worker.terminate()
    assert worker.wait() == 0
    assert "\\u001b[2Jthe end" in await errors

    assert typed("queue", room).splitlines()[1].split() == ["q", "0", "0", "0", "2"]
    assert "\\u001b[2Jthe end" in typed("queue", room, "q")
    assert "discarded" in typed("queue", room, "q", "--discard", flooded.value.seq)
    again = json.loads(typed("queue", room, "q", "--retry", failed.value.seq, "--json"))
    shown = json.loads(typed("queue", room, "q", "--state", "waiting", "--json"))
    assert (shown["waiting"], shown["dead"]) == (1, 0)
    assert [(t["seq"], t["payload"]) for t in shown["tasks"]] == [(again["seq"], {"text": "fail"})]


@pytest.mark.long
async def test_tasks_run_side_by_side_and_as_json(work, client, room):
    meet = "touch $RAFTCAST_TASK_SEQ; until [ -e 1 -a -e 2 ]; do sleep 0.02; done"
    work(f"{meet}; sed s/true/yes/", "--raw", "--concurrency", 2)
    good, bad = await asyncio.gather(
        *(client.ask(room, payload, queue="q") for payload in ({"text": "a"}, True)),
        return_exceptions=True,
    )
    assert good.payload == {"text": "a"}
    assert "output is not valid JSON" in bad.reason


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 0)])
async def test_a_stopped_worker_ends_its_command_and_uses_up_no_attempt(
    work, client, room, number, code
):
    await client.send(room, 1, queue="q", max_attempts=1)
    worker = work(STUBBORN, "--ttl", 3)
    pids = pids_from(worker.stderr)
    worker.send_signal(number)
    assert (worker.wait(), alive(pids)) == (code, [])
    (task,) = await client.list_tasks(room, "q", state="waiting")
    assert task.attempts == 0


@pytest.mark.long
async def test_a_lost_claim_ends_the_command_and_the_worker_goes_on(work, client, room):
    await client.send(room, {"text": "stay"}, queue="q")
    worker = work(f"if grep -q stay; then {STUBBORN} fi; echo next", "--ttl", 2)
    pids = pids_from(worker.stderr)
    worker.send_signal(signal.SIGSTOP)
    async with client.work(room, "q") as tasks:
        task = await anext(tasks)
        assert (task.attempt, alive(pids)) == (2, [])
        assert 30 < task.time_left <= 60
        await task.done()
        assert task.time_left == 0
    worker.send_signal(signal.SIGCONT)
    assert (await client.ask(room, 1, queue="q")).payload == {"text": "next"}
    assert worker.stdout.readline().startswith(f"{room} #1 attempt 1 lost")


async def test_a_command_that_cannot_start_uses_up_no_attempt(
    raftcast, typed, client, room, tmp_path
):
    (tmp_path / "script").write_text("no first line\n")
    (tmp_path / "script").chmod(0o755)
    for _ in range(3):
        await client.send(room, 1, queue="q", max_attempts=1)
    assert "not found" in typed("work", room, "q", "--", "no-such-program", code=127)
    assert "#!" in raftcast("work", room, "q", "--concurrency", 2, "--", "./script", code=126)
    tasks = await client.list_tasks(room, "q", state="waiting")
    assert [task.attempts for task in tasks] == [0, 0, 0]


@pytest.mark.long
async def test_gauges_count_leases_and_tasks_and_again_after_a_restart(launch, typed):
    cluster = await launch(size=1)

    async def are_shown(leases, **tasks):
        lines = (await cluster.http("n1", "/metrics"))[1].splitlines()
        wanted = [f'raftcast_tasks{{state="{state}"}} {n}.0' for state, n in tasks.items()]
        return {f"raftcast_leases {leases}.0", *wanted} <= set(lines)

    async with cluster.client() as client, client.work("r", "q", concurrency=3) as tasks:
        for _ in range(6):
            await client.send("r", 1, queue="q")
        typed(
            "send",
            "b",
            "later",
            "--queue",
            "q",
            "--delay",
            600,
            "--endpoints",
            *cluster.endpoints(),
        )
        done, dead, claimed = [await anext(tasks) for _ in range(3)]
        await done.done()
        await dead.fail("no")
        assert await are_shown(1, waiting=3, delayed=1, claimed=1, dead=1)
        await cluster.restart("n1")
        await claimed.give_back()
        await until(lambda: are_shown(0, waiting=4, delayed=1, claimed=0, dead=1))
