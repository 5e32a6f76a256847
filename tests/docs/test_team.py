"""examples/team.py, whole and through kills."""

import asyncio
import contextlib
import re
import signal
import subprocess
import sys

import pytest

from support.real import CHECKOUT, until

pytestmark = pytest.mark.long

GOOD = [number for number in range(100) if number != 13]
HISTORY = ["newcomer: lead said today we make 100 edits", "newcomer: lead said 99 done, 1 dead"]


@contextlib.contextmanager
def playing(cluster, *arguments):
    program = sys.executable, "-u", CHECKOUT / "examples/team.py", *arguments
    endpoints = "--endpoints", ",".join(cluster.endpoints())
    with subprocess.Popen([*program, *endpoints], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


async def printed_by(process):
    printed, _ = await asyncio.to_thread(process.communicate, timeout=90)
    assert process.returncode == 0
    return printed


def check_report(printed):
    assert re.search(r"^lead: (ann|bob|cat) says yes$", printed, re.M)
    assert sorted(map(int, re.findall(r"edit (\d+) is done", printed))) == GOOD
    assert re.findall(r"edit (\d+) is dead: (.*)", printed) == [
        ("13", "FileNotFoundError: missing.py")
    ]


async def test_the_whole_team_runs_in_one_process(launch):
    with playing(await launch()) as team:
        check_report(printed := await printed_by(team))
    assert printed.splitlines()[-2:] == HISTORY


async def test_each_task_ends_once_though_a_worker_and_the_leader_are_killed(launch):
    cluster = await launch()
    async with cluster.client() as client:

        async def edits():
            files = (await client.get("team", "files")).data
            return sorted(number for listed in files.values() for number in listed)

        async def freeze_bob_at_work():
            bob.send_signal(signal.SIGSTOP)
            if len(await edits()) >= 10:
                claimed = await client.list_tasks("team", "edits", state="claimed")
                holders = [lock.holder for lock in await client.locks("team/")]
                if "bob" in holders and "bob" in [task.worker for task in claimed]:
                    return True
            bob.send_signal(signal.SIGCONT)
            return False

        with contextlib.ExitStack() as stack:
            ann, bob, cat, lead = (
                stack.enter_context(playing(cluster, name))
                for name in ("ann", "bob", "cat", "lead")
            )
            leader = await cluster.leader()
            await until(freeze_bob_at_work, pause=0.03)
            bob.kill()
            cluster.kill(leader)
            assert len(await edits()) < len(GOOD)
            check_report(await printed_by(lead))
            for worker in ann, cat:
                assert "edit" in await printed_by(worker)
        with playing(cluster, "newcomer") as newcomer:
            assert (await printed_by(newcomer)).splitlines() == HISTORY
        assert await edits() == GOOD
        (dead,), (queue,) = await client.list_tasks("team", "edits"), await client.queues("team")
        assert (dead.payload["edit"], dead.attempts) == (13, 5)
        assert (queue.waiting, queue.delayed, queue.claimed) == (0, 0, 0)
        assert await client.locks() == []
