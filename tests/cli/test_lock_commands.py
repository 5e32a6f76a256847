"""lock, locks, unlock, --fence and --lease."""

import fcntl
import json
import os
import pty
import signal
import sys
import termios

import pytest

from support.processes import STUBBORN, alive, pids_from
from support.real import COMMAND, free_nodes, until

NAMES_SIGNALS = """
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGUSR1})
print(open("/dev/tty").readline().strip(), flush=True)
for _ in range(3):
    print(signal.sigwait({signal.SIGINT, signal.SIGUSR1}).name, flush=True)
"""


async def test_a_command_gets_its_streams_and_a_fence_and_gives_its_code(
    raftcast, client, room, name, doc
):
    reading, writing = os.pipe()
    os.write(writing, b"inherited\n")
    os.close(writing)
    script = (
        f"cat - /dev/fd/{reading}; yes | head -1; "
        f"{COMMAND} publish {name} a=1 --fence $RAFTCAST_FENCE; exit 7"
    )
    arguments = "lock", room, "--", "sh", "-c", script
    printed = raftcast(*arguments, code=7, input="typed\n", pass_fds=[reading])
    os.close(reading)
    assert printed == f"typed\ninherited\ny\n{name} version 1\n"
    assert await client.locks(room) == []


async def test_every_write_is_refused_with_a_lost_fence(typed, client, room, doc, tmp_path):
    name = "/".join(doc)
    (tmp_path / "a.json").write_text('{"a": 9}')
    async with client.lock(room) as lock:
        await client.publish(*doc, {"a": 1}, fence=lock)
        await client.publish(room, "source", {"b": 1})
    for write in (
        ["publish", name, "a=2"],
        ["publish", name, "-f", "a.json", "--exact"],
        ["publish-many", f"{name}=a.json", f"{room}/other=a.json"],
        ["promote", f"{room}/source", name],
        ["rollback", name, 1],
        ["delete", name],
    ):
        assert "lost or released" in typed(*write, "--fence", lock.fence, code=1)
    assert (await client.get(*doc)).version == 1


async def test_a_command_that_cannot_start_is_named(raftcast, typed, client, room, tmp_path):
    (tmp_path / "plain").write_text("#!/bin/sh\n")
    (tmp_path / "script").write_text("#!/no/such/shell\n")
    (tmp_path / "script").chmod(0o755)
    assert "sh -c" in typed("lock", room, "--", "echo hello", code=127)
    assert "Permission denied" in typed("lock", room, "--", "./plain", code=126)
    assert "interpreter was not found" in raftcast("lock", room, "--", "./script", code=127)
    assert await client.locks(room) == []


@pytest.mark.long
async def test_a_waiter_runs_nothing_and_leaves_the_line_when_stopped(
    raftcast, start, client, room, tmp_path
):
    async def waiters():
        return (await client.locks(room))[0].waiters

    async with client.lock(room):
        assert "is held by" in raftcast("lock", room, "--wait", 0, "--", "touch", "ran", code=1)
        waiter = start("lock", room, "--wait", "inf", "--", "touch", "ran")
        await until(waiters)
        waiter.terminate()
        assert waiter.wait() == 128 + signal.SIGTERM
        assert await waiters() == 0
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
async def test_nothing_of_a_command_is_left_when_the_next_gets_the_lock(start, client, room, fate):
    holder = start("lock", room, "--ttl", 2, "--", "sh", "-c", STUBBORN)
    assert len(alive(pids := pids_from(holder.stderr))) == 3
    holder.send_signal(fate)
    async with client.lock(room):
        assert alive(pids) == []
    if fate == signal.SIGSTOP:
        holder.send_signal(signal.SIGCONT)
        assert holder.wait() == 1
        assert "was lost, so the command was ended" in holder.stderr.read()


@pytest.mark.long
async def test_a_command_dies_with_its_guard(start, room):
    holder = start("lock", room, "--", "sh", "-c", "sleep 100 & echo $PPID $$ $! >&2; wait")
    guard, *pids = pids_from(holder.stderr)
    os.kill(guard, signal.SIGKILL)
    assert holder.wait() == 128 + signal.SIGKILL
    await until(lambda: not alive(pids))


@pytest.mark.long
async def test_a_command_outlasts_its_ttl_and_ends_when_an_admin_takes_the_lock(
    raftcast, typed, start, client, room
):
    holder = start("lock", f"{room}/a", "--ttl", 3, "--token", "ann", "--", "sh", "-c", STUBBORN)
    pids = pids_from(holder.stderr)
    assert "is still held" in raftcast("lock", f"{room}/a", "--wait", 3, "--", "true", code=1)
    assert alive(pids) == pids
    (listed,) = json.loads(typed("locks", room, "--json"))
    assert (listed["name"], listed["holder"], listed["waiters"]) == (f"{room}/a", "ann", 0)
    row = typed("locks", room).splitlines()[1].split()
    assert row[:3] == [f"{room}/a", "ann", str(listed["fence"])]
    assert "ERR_CONFLICT" in typed("unlock", f"{room}/a", "--fence", 10**9, code=1)
    assert typed("unlock", f"{room}/a") == f"{room}/a was taken from ann\n"
    assert holder.wait() == 1
    assert alive(pids) == []


async def test_a_signal_is_passed_on_and_what_the_command_leaves_then_is_ended(start, client, room):
    script = "trap 'echo bye; exit 3' TERM; sleep 100 & echo $! >&2; wait"
    holder = start("lock", room, "--", "sh", "-c", script)
    pids = pids_from(holder.stderr)
    holder.terminate()
    assert (holder.wait(), holder.stdout.read(), alive(pids)) == (3, "bye\n", [])
    assert await client.locks(room) == []


@pytest.mark.long
def test_a_daemon_that_a_command_starts_on_purpose_stays(raftcast, room):
    pid = int(raftcast("lock", room, "--", "sh", "-c", "sleep 20 >/dev/null 2>&1 & echo $!"))
    assert alive([pid])
    os.kill(pid, signal.SIGKILL)


def test_a_command_reads_the_terminal_and_gets_ctrl_c_once(start, room):
    keyboard, terminal = pty.openpty()
    holder = start(
        *("lock", room, "--", sys.executable, "-c", NAMES_SIGNALS),
        stdin=terminal,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    )
    os.write(keyboard, b"typed\n")
    assert holder.stdout.readline() == "typed\n"
    holder.send_signal(signal.SIGSTOP)  # So that a second SIGINT could not merge with the first.
    os.write(keyboard, b"\x03")
    assert holder.stdout.readline() == "SIGINT\n"
    holder.send_signal(signal.SIGCONT)
    for _ in range(2):  # The first may overtake a SIGINT that is being passed on.
        holder.send_signal(signal.SIGUSR1)
        assert holder.stdout.readline() == "SIGUSR1\n"
    assert holder.wait() == 0
    os.close(keyboard)
    os.close(terminal)


@pytest.mark.long
async def test_leased_keys_last_as_long_as_the_process(typed, start, client, doc, name):
    await client.publish(*doc, {"kept": 1, "a": 1})
    stopped = start("publish", name, "a:=1", "--lease", 60)
    assert stopped.stdout.readline() == f"{name} version 2\n"
    killed = start("publish", name, "b:=2", "--lease", 2, "--json")
    assert json.loads(killed.stdout.readline()) == {"version": 3}
    async with client.mirror(*doc) as keys:
        assert dict(keys) == {"kept": 1, "a": 1, "b": 2}
        killed.kill()
        stopped.terminate()
        assert stopped.wait() == 0
        await until(lambda: dict(keys) == {"kept": 1})
    assert "with --lease" in typed("publish", name, "a=1", "--lease", 2, "--replace", code=2)


@pytest.mark.parametrize("line", ["lock a true", "work r q true", "publish a/b a=1 --lease 5"])
@pytest.mark.long
def test_an_unreachable_cluster_is_named_with_no_key_to_retry_with(raftcast, line):
    away = "--endpoints", free_nodes(1)[0].grpc, "--timeout", 0.2
    assert raftcast(*line.split(), *away, code=1).endswith("refused) [ERR_UNAVAILABLE]\n")
