"""The blocking client, from threads and under gunicorn."""

import asyncio
import contextlib
import inspect
import os
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import aiohttp
import pytest

from raftcast import client as sdk
from raftcast.client import Client, Conflict, NotFound

from support.real import until


@pytest.fixture
def blocking(shared):
    with Client(shared.endpoints()) as client:
        yield client


@pytest.mark.parametrize(
    ("original", "twin"),
    [(sdk.AsyncClient, Client), (sdk.Message, sdk.BlockingMessage)],
)
def test_it_has_the_same_methods(original, twin):
    for name, method in inspect.getmembers(original, inspect.isfunction):
        if not name.startswith("_") or (name, twin) == ("__init__", Client):
            assert inspect.signature(getattr(twin, name)) == inspect.signature(method)
            assert not inspect.iscoroutinefunction(getattr(twin, name))


def test_documents(blocking, doc):
    with pytest.raises(NotFound), blocking.mirror(*doc):
        pass
    assert blocking.publish(*doc, {"a": 1}) == 1
    with pytest.raises(Conflict):
        blocking.publish(*doc, {"a": 2}, if_version=0)
    with pytest.raises(RuntimeError, match="enter the subscription"):
        blocking.mirror(*doc).get("a")
    with blocking.watch(*doc, after_version=0) as changes, blocking.mirror(*doc) as config:
        updates = config.updates()
        assert next(updates).data == {"a": 1}
        blocking.publish(*doc, {"b": 2}, delete=["a"])
        assert next(updates).data == dict(config) == blocking.get(*doc).data == {"b": 2}
        assert [next(changes).changed, changes.version] == [{"a": 1}, 1]
    assert list(updates) == []


def test_a_message_is_acknowledged_unless_the_body_raised(shared, blocking, room):
    blocking.send(room, "hello", to=["bob"])
    with Client(shared.endpoints(), token="bob") as bob:
        with contextlib.suppress(ZeroDivisionError), bob.subscribe(room) as messages:
            assert next(messages).seq / 0
        with bob.subscribe(room) as messages:
            assert next(messages).reply("hi").seq == 2
        blocking.send(room, "again")
        with bob.subscribe(room) as messages:
            assert next(messages).payload == "again"


def test_another_thread_can_end_a_loop(blocking, doc):
    with ThreadPoolExecutor() as pool, blocking.watch(*doc) as changes:
        waiting = pool.submit(list, changes)
        changes.close()
        assert waiting.result(30) == []


def test_threads_never_see_half_of_a_version(blocking, doc):
    def publish(number):
        keys = [f"k{number % 2}.{n}" for n in range(300)]
        gone = [f"k{1 - number % 2}.{n}" for n in range(300)]
        return blocking.publish(*doc, dict.fromkeys(keys, number), delete=gone)

    def keep_reading():
        while not done.is_set():
            assert len(config) == 300
            assert len(set(config.values())) == 1

    publish(0)
    done, interval = threading.Event(), sys.getswitchinterval()
    with blocking.mirror(*doc) as config, ThreadPoolExecutor(8) as pool:
        sys.setswitchinterval(1e-5)
        readers = [pool.submit(keep_reading) for _ in range(2)]
        try:
            config.wait_for(max(pool.map(publish, range(1, 30))))
        finally:
            done.set()
            sys.setswitchinterval(interval)
        assert [reader.result() for reader in readers] == [None, None]
        assert config.version == 30


def test_a_program_that_never_closes_it_exits_quietly(shared, doc):
    program = f"""
from raftcast.client import Client
Client({shared.endpoints()}).publish(*{doc}, {{"a": 1}})
config = Client({shared.endpoints()}).mirror(*{doc}).open()
print(config["a"])
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60)
    assert (result.returncode, result.stdout, result.stderr) == (0, b"1\n", b"")


def test_closing_an_unused_client_does_not_forbid_a_fork(shared, doc):
    program = f"""
import os
from raftcast.client import Client
Client({shared.endpoints()}).close()
if os.fork():
    os.wait()
else:
    print(Client({shared.endpoints()}).publish(*{doc}, {{"a": 1}}))
"""
    assert subprocess.check_output([sys.executable, "-c", program], timeout=60) == b"1\n"


@contextlib.contextmanager
def gunicorn(shared, doc, folder, *flags, **variables):
    """Yields a function that makes a request."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("GRPC_")}
    variables |= {"ENDPOINTS": ",".join(shared.endpoints()), "BRANCH": doc[1], "HOME": str(folder)}
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"

        async def ask():
            async with aiohttp.request("GET", url) as response:
                return await response.json()

        command = [sys.executable, "-m", "gunicorn", "gunicorn_app", "--workers=3", *flags]
        command += [
            f"--bind=fd://{listener.fileno()}",
            f"--chdir={Path(__file__).parents[1] / 'support'}",
        ]
        options = {"pass_fds": [listener.fileno()], "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, env=inherited | variables, **options) as server:
            try:
                yield ask
            finally:
                server.terminate()
                log = server.communicate(timeout=60)[1]
    assert "Traceback" not in log, log
    assert "SIGKILL" not in log, log


@pytest.mark.parametrize(
    ("flags", "variables"), [(["--threads=4"], {"USE_AT_IMPORT": "1"}), (["--preload"], {})]
)
async def test_every_gunicorn_worker_follows_changes(
    shared, client, doc, tmp_path, flags, variables
):
    async def all_workers_show(value):
        workers = set()

        async def have_all_answered():
            answers = await asyncio.gather(*(ask() for _ in range(12)))
            workers.update(each["pid"] for each in answers if each["value"] == value)
            return len(workers) == 3

        await until(have_all_answered)

    await client.publish(*doc, {"value": 1})
    with gunicorn(shared, doc, tmp_path, *flags, **variables) as ask:
        await all_workers_show(1)
        await client.publish(*doc, {"value": 2})
        await all_workers_show(2)


async def test_a_client_used_before_a_fork_says_what_to_do(shared, client, doc, tmp_path):
    await client.publish(*doc, {"value": 1})
    with gunicorn(shared, doc, tmp_path, "--preload", USE_AT_IMPORT="1") as ask:
        assert "Make the first call after the fork" in (await ask())["error"]
