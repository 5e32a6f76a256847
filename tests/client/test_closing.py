"""`close` ends the client at whichever turn of the event loop it comes."""

import asyncio
import socket
import time

import pytest

from raftcast.client import AsyncClient, Unavailable, _link


@pytest.fixture
def refusing():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{unheard.getsockname()[1]}"


async def close_during_a_call(client, turns):
    call = asyncio.create_task(client.get("shop", "prod"))
    await asyncio.sleep(0)
    for _ in range(turns):
        keep_the_loop_busy()
        await asyncio.sleep(0)
    async with asyncio.timeout(10):
        await client.close()
    with pytest.raises(Unavailable, match="closed"):
        await call


def keep_the_loop_busy():
    """gRPC's threads then finish each step between two turns, so the turns are repeatable."""
    time.sleep(0.005)


async def test_closing_as_a_connection_is_refused(refusing):
    for turns in range(15):
        await close_during_a_call(AsyncClient(refusing), turns)


async def test_closing_as_a_call_cuts_the_backoff_short(refusing, monkeypatch):
    monkeypatch.setattr(_link, "SHORTEST_BACKOFF_SECONDS", 0)
    monkeypatch.setattr(_link, "backoff_seconds", lambda failures: 30 * failures)
    for turns in range(5):
        backing_off = asyncio.Event()
        client = AsyncClient(refusing, on_error=lambda _, event=backing_off: event.set())
        first = asyncio.create_task(client.get("shop", "prod"))
        await backing_off.wait()
        first.cancel()
        await asyncio.wait([first])
        await close_during_a_call(client, turns)
