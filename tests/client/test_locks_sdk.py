"""Leases and locks through the SDK, against real nodes."""

import asyncio

import pytest

from raftcast.client import Client, Conflict, Forbidden, ValidationError

from support.real import ROOT_TOKEN, until


async def waiters(client, name):
    return [each.waiters for each in await client.locks(name)]


async def test_a_lock_has_one_holder_and_its_waiters_come_in_order(shared, room):
    order, inside = [], []

    async def take_turn(client, number):
        async with client.lock(f"{room}/a b") as lock:
            inside.append(number)
            await client.publish("locked", room, {"n": number}, fence=lock)
            order.append((lock.fence, *inside))
            inside.clear()

    async with shared.client("n1") as one, shared.client("n2") as two:
        async with one.lock(f"{room}/a b") as first, asyncio.TaskGroup() as group:
            for number in range(4):
                group.create_task(take_turn(two if number % 2 else one, number))
                await until(lambda n=number: has_waiters(one, room, n + 1))
            (info,) = await two.locks(room)
            assert (info.name, info.fence) == (first.name, first.fence)
            await first.__aexit__(None, None, None)
        assert [each[1:] for each in order] == [(0,), (1,), (2,), (3,)]
        assert [each[0] for each in order] == sorted({each[0] for each in order})
        assert first.is_lost
        assert await one.locks(room) == []


async def has_waiters(client, name, count):
    return await waiters(client, name) == [count]


async def test_a_wait_that_ends_or_is_cancelled_leaves_the_line(client, room):
    async def enter(**options):
        async with client.lock(room, **options):
            pytest.fail("it is held")

    async with client.lock(room):
        with pytest.raises(Conflict, match="is held by"):
            await enter(wait=0)
        with pytest.raises(Conflict, match=r"still held after 0\.2 s"):
            await enter(wait=0.2)
        assert await waiters(client, room) == [0]
        for turns in range(1, 40, 3):  # At every stage of asking.
            waiting = asyncio.create_task(enter(ttl=600))
            for _ in range(turns):
                await asyncio.sleep(0)
            waiting.cancel()
        await client.get("sync", room)
        await until(lambda: has_waiters(client, room, 0))


async def test_a_lease_outlasts_its_ttl_and_its_keys_go_with_its_block(client, doc):
    async with client.mirror(*doc, missing_ok=True) as mirror:
        async with client.lease(ttl=2) as lease:
            await client.publish(*doc, {"10.0.0.5:80": 1}, lease=lease)
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(lease.lost(), 3.5)
            assert dict(mirror) == {"10.0.0.5:80": 1}
        await until(lambda: not mirror)
    with pytest.raises(Conflict, match="lost or released"):
        await client.publish(*doc, {"a": 1}, lease=lease)


async def test_closing_the_client_releases_its_locks(shared, client, room):
    async with shared.client() as holder:
        await holder.lock(room, ttl=600).__aenter__()
    assert await client.locks(room) == []


async def test_a_holder_whose_loop_was_blocked_knows_at_once_and_is_fenced_off(shared, doc, room):
    errors = []
    async with shared.client(on_error=errors.append) as client, client.lock(room, ttl=2) as lock:
        with Client(shared.address("n2"), token="other") as other, other.lock(room) as next_:
            assert lock.is_lost  # The line above has blocked this loop until the lock was free.
            assert next_.fence > lock.fence
            other.publish(*doc, {"a": 1}, fence=next_)
        for fence in lock, lock.fence:
            with pytest.raises(Conflict, match="lost"):
                await client.publish(*doc, {"a": 2}, fence=fence)
        await lock.lost()
        await until(lambda: errors)
    assert f"the lock '{room}' was lost" in str(errors[0])


async def test_a_holder_hears_when_an_admin_takes_its_lock(secured, room):
    tokens = await secured.mint("alice", grants=[f"lock:{room}/*"])
    async with (
        secured.client(token=tokens["alice"]) as alice,
        secured.client(token=ROOT_TOKEN) as root,
        root.lock(f"{room}-hidden"),
        alice.lock(f"{room}/a", ttl=2) as lock,
    ):
        assert [each.name for each in await alice.locks(room)] == [lock.name]
        with pytest.raises(Forbidden, match="lacks the grant lock:"):
            await alice.lock(room).__aenter__()
        with pytest.raises(Forbidden, match="admin"):
            await alice.unlock(lock.name)
        assert await root.unlock(lock.name) == "alice"
        await lock.lost()


async def test_a_lock_is_kept_when_its_node_freezes_and_when_the_leader_dies(launch, room):
    cluster = await launch()
    leader = await cluster.leader()
    follower, _ = cluster.others(leader)
    async with (
        cluster.client(follower) as client,
        cluster.client(leader) as rival,
        client.lock(room, ttl=4) as lock,
    ):
        entering = asyncio.create_task(rival.lock(room, ttl=4).__aenter__())
        with cluster.suspended(follower), pytest.raises(TimeoutError):
            await asyncio.wait_for(lock.lost(), 4.5)
        cluster.kill(leader)
        await client.publish("shop", "prod", {"a": 1}, fence=lock)
        assert not entering.done()
        await lock.__aexit__(None, None, None)
        assert (await entering).fence > lock.fence


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"ttl": 1}, "from 2 s"),
        ({"ttl": float("nan")}, "number of seconds"),
        ({"ttl": "10"}, "number of seconds"),
        ({"ttl": 1e12}, "from 2 s"),
        ({"wait": -1}, "number of seconds"),
    ],
)
async def test_a_bad_time_is_refused_at_once(client, options, cause):
    with pytest.raises(ValidationError, match=cause):
        client.lock("a", **options)
