"""Leases, locks and fences, on the simulator."""

import pytest

from raftcast.core import limits
from raftcast.core.errors import Conflict, Forbidden, LimitExceeded, NotFound, ValidationError
from raftcast.core.serials import new_client_id, serial_key
from raftcast.watch.operations import LARGE_KEYS

from support.sim import EAGER_COMPACTION
from support.sim_client import DOCUMENT, publish_request

TTL = 2000


def lock(client, name="deploy", ttl_ms=TTL, **fields):
    return client.do("Lock", name=name, ttl_ms=ttl_ms, **fields)


def holders(client):
    return [(each.name, each.holder, each.waiters) for each in client.do("ListLocks").locks]


def is_live(cluster, lease, node="n1"):
    found = cluster.members[node].node.leases.find(lease)
    return bool(found) and not found.is_lost


@pytest.mark.parametrize("offset", [0.0, 0.13, 0.26, 0.39, 0.49])
def test_a_lease_never_ends_early_and_ends_within_a_second_of_its_time(simulate, offset):
    cluster = simulate()
    client = cluster.client("n2")
    lease = client.do("Lease", ttl_ms=TTL).lease
    cluster.run(1 + offset)
    assert client.do("Renew", leases=[lease]).lost == []
    renewed_at = cluster.time
    cluster.run_until(lambda: not is_live(cluster, lease))
    assert 2 <= cluster.time - renewed_at <= 3.05
    assert client.do("Renew", leases=[lease]).lost == [lease]


def test_a_new_leader_starts_a_lease_afresh(simulate):
    cluster = simulate()
    lease = cluster.client("n2").do("Lease", ttl_ms=4000).lease
    cluster.run(3.8)
    cluster.kill("n1")
    cluster.run_until(cluster.leaders)
    elected_at = cluster.time
    cluster.run_until(lambda: not is_live(cluster, lease, "n2"))
    assert 4 <= cluster.time - elected_at <= 5


def test_renewals_of_many_clients_share_an_entry(simulate):
    cluster = simulate()
    clients = [cluster.client("n2") for _ in range(20)]
    leases = [client.do("Lease", ttl_ms=60_000).lease for client in clients]
    before, calls = cluster["n1"].journal.last.number, []
    for client, lease in zip(clients, leases, strict=True):
        calls.append(client.start("Renew", leases=[lease]))
        cluster.run(0.004)
    assert all(call.result().lost == [] for call in calls)
    assert cluster["n1"].journal.last.number - before <= 3  # One may be a step of log time.


def test_a_renewal_passes_its_own_sessions_postponed_write(simulate):
    cluster = simulate()
    client = cluster.client("n2")
    client.do("SetSchema", pattern="shop/*", schema="{}")
    lease = client.do("Lease", ttl_ms=TTL).lease
    cluster.check_seconds = lambda: 4
    write = client.publish({"a": 1})
    cluster.run(0.5)
    assert client.do("Renew", leases=[lease]).lost == []
    assert not write.done


def test_only_its_holder_renews_or_releases_a_lease(simulate):
    cluster = simulate()
    alice, bob = cluster.client("n1", "alice"), cluster.client("n2", "bob")
    lease, own = lock(alice).lease, bob.do("Lease", ttl_ms=TTL).lease
    assert bob.do("Renew", leases=[lease, own]).lost == [lease]
    with pytest.raises(Forbidden, match="does not belong to bob"):
        bob.do("Release", leases=[own, lease])
    assert is_live(cluster, own)
    with pytest.raises(Forbidden, match="does not belong to bob"):
        bob.publish({"a": 1}, fence=lease).result()
    with pytest.raises(Conflict, match="epoch"):
        alice.do("Release", leases=[lease], epoch="another")
    for _ in range(2):
        alice.do("Release", leases=[lease, lease])
    assert holders(bob) == []


def test_waiters_get_a_lock_in_order_and_fences_rise(simulate):
    cluster = simulate()
    clients = [cluster.client(f"n{n % 3 + 1}", f"c{n}") for n in range(4)]
    locks = [lock(client, ttl_ms=60_000, wait=True) for client in clients]
    assert [each.held for each in locks] == [True, False, False, False]
    assert [each.lease for each in locks] == sorted({each.lease for each in locks})
    with pytest.raises(Conflict, match="the lock 'deploy' is held by c0"):
        lock(clients[0])
    waits = [
        client.start("WaitForLock", name="deploy", lease=each.lease)
        for client, each in zip(clients, locks, strict=True)
    ]
    with pytest.raises(Conflict, match="still waiting"):
        clients[1].publish({"a": 1}, fence=locks[1].lease).result()

    clients[1].do("Release", leases=[locks[1].lease])
    with pytest.raises(Conflict, match="lost or released"):
        waits[1].result()
    assert holders(clients[0]) == [("deploy", "c0", 2)]
    assert not waits[2].done
    clients[0].do("Release", leases=[locks[0].lease])
    assert waits[2].result().held
    assert holders(clients[0]) == [("deploy", "c2", 1)]
    assert not waits[3].done


def test_a_retried_request_for_a_lock_gets_the_same_lease(simulate):
    cluster = simulate()
    first = lock(cluster.client("n1"), idempotency_key="k")
    assert lock(cluster.client("n2"), idempotency_key="k") == first


def test_every_write_is_refused_once_its_fence_is_lost(simulate):
    cluster = simulate()
    client = cluster.client("n2")
    fence = lock(client).lease
    client.publish({"a": 1}, fence=fence).result()
    client.publish({"a": 2}, branch="staging").result()
    source = {"from_project": "shop", "from_branch": "staging"}
    writes = {
        "Publish": DOCUMENT | {"set": {"a": "2"}},
        "PublishMany": {"writes": [DOCUMENT | {"set": {"a": "2"}}]},
        "Promote": DOCUMENT | source,
        "Rollback": DOCUMENT | {"version": 1},
        "Delete": DOCUMENT,
    }
    cluster.run_until(lambda: not is_live(cluster, fence))
    newer = lock(client, ttl_ms=60_000).lease
    for method, fields in writes.items():
        with pytest.raises(Conflict, match=f"fence {fence} has been lost"):
            client.do(method, fence=fence, **fields)
    assert client.call("get").result().version == 1
    for method, fields in writes.items():
        client.do(method, fence=newer, **fields)
    with pytest.raises(Conflict, match="a lease without a lock"):
        client.publish({"a": 1}, fence=client.do("Lease", ttl_ms=TTL).lease).result()


def test_a_lock_does_not_pass_on_before_a_fenced_write_that_has_started(simulate):
    cluster = simulate()
    alice, bob = cluster.client("n1", "alice"), cluster.client("n2", "bob")
    alice.do("SetSchema", pattern="shop/*", schema="{}")
    fence, waiter = lock(alice).lease, lock(bob, ttl_ms=60_000, wait=True).lease
    turn = bob.start("WaitForLock", name="deploy", lease=waiter)
    cluster.check_seconds = lambda: 4
    write = alice.publish({"a": 1}, fence=fence)
    cluster.run_until(lambda: not is_live(cluster, fence))
    assert not write.done
    assert cluster.client("n3", "alice").do("Renew", leases=[fence]).lost == [fence]
    turn.result()
    assert bob.content() == {"a": 1}


@pytest.mark.parametrize("offset", [0.0, 0.13, 0.26, 0.39, 0.49])
def test_a_lease_released_during_its_write_loses_its_keys_within_a_second(simulate, offset):
    cluster = simulate()
    client, other = cluster.client("n1", "alice"), cluster.client("n2", "alice")
    client.do("SetSchema", pattern="shop/*", schema="{}")
    lease = client.do("Lease", ttl_ms=60_000).lease
    cluster.check_seconds = lambda: 0.2 + offset
    write = client.publish({"a": 1}, lease=lease)
    cluster.run(0.1)
    other.do("Release", leases=[lease])
    assert not write.done
    assert write.result().version == 1
    cluster.run_until(lambda: other.content() == {}, seconds=1)


def test_an_admin_takes_a_lock_from_the_holder_that_it_names(simulate):
    cluster = simulate()
    alice, admin = cluster.client("n1", "alice"), cluster.client("n2", "admin")
    first, second = (lock(alice, ttl_ms=60_000, wait=True).lease for _ in range(2))
    with pytest.raises(Conflict, match=f"has fence {first} now"):
        admin.do("Unlock", name="deploy", fence=second)
    for _ in range(2):
        assert admin.do("Unlock", name="deploy", idempotency_key="k").holder == "alice"
    assert alice.do("Renew", leases=[first, second]).lost == [first]
    with pytest.raises(NotFound):
        admin.do("Unlock", name="other")


def test_a_listing_goes_on_after_the_lock_of_its_page_token_is_freed(simulate):
    client = simulate().client("n1")
    leases = [lock(client, name, 60_000).lease for name in "abc"]
    page = client.do("ListLocks", limit=1)
    client.do("Release", leases=[leases[1]])
    page = client.do("ListLocks", page_token=page.next_page_token, after="a")
    assert [each.name for each in page.locks] == ["c"]


def test_keys_go_in_one_version_when_their_lease_ends_unless_written_since(simulate):
    cluster = simulate()
    client = cluster.client("n2", "api")
    lease, other = (client.do("Lease", ttl_ms=ttl).lease for ttl in (TTL, 60_000))
    client.publish(dict.fromkeys(["a", "b", "plain", "moved", "é𝄞"], 1), lease=lease).result()
    client.publish({"plain": 2}).result()
    client.publish({"moved": 2}, lease=other).result()
    watch = cluster.client("n3").watch(after_version=3)
    cluster.run_until(lambda: watch.changes)
    (change,) = watch.changes
    assert (change.version, change.deleted, change.author) == (4, ["a", "b", "é𝄞"], "api")
    assert abs(change.time_ms - cluster.members["n2"].unix_ms()) < 1000
    with pytest.raises(Conflict, match="lost or released"):
        client.publish({"a": 1}, lease=lease).result()
    client.do("Release", leases=[other])
    assert client.content() == cluster.agreed_content() == {"plain": 2}
    assert cluster.row_counts("n1", "leases", "leased_keys") == [0, 0]


@pytest.mark.parametrize("how", ["delete", "file", "group"])
def test_a_key_that_is_written_in_any_other_way_loses_its_lease(simulate, how):
    cluster = simulate()
    client = cluster.client("n1")
    lease = client.do("Lease", ttl_ms=60_000).lease
    client.publish({"a": 1}, lease=lease).result()
    if how == "delete":
        client.delete()
        client.call("rollback", version=1).result()
    elif how == "file":
        client.call("publish", file={"text": "a: 1", "format": "yaml"}).result()
    else:
        request = publish_request({"a": 1}, idempotency_key=serial_key(new_client_id(), 1))
        request.confirmed_below = 1
        client.send(request)[0].result()
    client.do("Release", leases=[lease])
    assert cluster.agreed_content() == {"a": 1}


def test_a_leases_keys_wait_for_a_large_write_to_their_document(simulate):
    cluster = simulate()
    client = cluster.client("n1")
    client.do("SetSchema", pattern="shop/*", schema='{"required": ["leased"]}')
    lease = client.do("Lease", ttl_ms=60_000).lease
    client.publish({"leased": 1}, lease=lease).result()
    cluster.check_seconds = lambda: 1
    values = {f"k{n}": n for n in range(LARGE_KEYS + 1)}
    large = cluster.client("n2").publish(values)
    cluster.run(0.5)
    client.do("Release", leases=[lease])
    assert client.content() == {"leased": 1}
    assert large.result().version == 2
    cluster.agreed_content()
    (removal,) = client.call("history", limit=1).result().changes  # No schema stops a lease's end.
    assert (removal.version, removal.deleted) == (3, ["leased"])


def test_leases_survive_a_snapshot_and_a_power_cut(simulate):
    cluster = simulate(tuning=EAGER_COMPACTION)
    cluster.kill("n3")
    client = cluster.client("n1")
    held = lock(client, ttl_ms=5000).lease
    for n in range(60):
        client.publish({f"k{n}": n}, lease=held).result()
    cluster.start("n3")
    cluster.settle()
    assert cluster["n3"].snapshots_installed
    cluster.restart(*cluster.names, power_cut=True)
    assert len(cluster.agreed_content()) == 60
    cluster.run(6.5)
    assert cluster.agreed_content() == {}
    assert lock(cluster.client("n3")).lease > held


def test_thousands_of_leases_end_a_bounded_number_at_a_time(simulate):
    cluster = simulate(size=1)
    client, leases = cluster.client("n1"), cluster.members["n1"].node.leases
    calls = [client.start("Lease", ttl_ms=TTL) for _ in range(2500)]
    calls[-1].result()
    cluster.run_until(lambda: leases.count < 2500)
    assert leases.count == 1500
    cluster.run(1.1)
    assert leases.count == 0


def test_limits_name_their_cause(simulate, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LEASES", 2)
    monkeypatch.setattr(limits, "MAX_LEASE_KEYS", 3)
    monkeypatch.setattr(limits, "MAX_LEASED_DOCUMENT_KEYS", 4)
    cluster = simulate()
    client = cluster.client("n1")
    first, second = (client.do("Lease", ttl_ms=60_000).lease for _ in range(2))
    with pytest.raises(LimitExceeded, match="an identity is limited to 2 leases"):
        lock(client)
    assert lock(cluster.client("n1", "another")).held
    for _ in range(2):
        client.publish(dict.fromkeys("abc", 1), lease=first).result()
    with pytest.raises(LimitExceeded, match="a lease is limited to 3 keys"):
        client.publish({"d": 1}, lease=first).result()
    with pytest.raises(LimitExceeded, match="a document is limited to 4 keys that have a lease"):
        client.publish(dict.fromkeys("de", 1), lease=second).result()
    with pytest.raises(ValidationError, match="not for a file"):
        client.call("publish", file={"text": "", "format": "raw"}, lease=first).result()
    for name, cause in ("", "empty"), ("a\nb", "control"), ("x" * 513, "513 bytes"):
        with pytest.raises((ValidationError, LimitExceeded), match=cause):
            lock(client, name)


def test_one_identitys_leases_do_not_hold_up_the_end_of_anothers(simulate):
    cluster = simulate(size=1)
    fleet, alice = cluster.client("n1", "a fleet"), cluster.client("n1", "alice")
    [fleet.start("Lease", ttl_ms=TTL) for _ in range(4000)][-1].result()
    lock(alice)
    locked_at, locks = cluster.time, cluster.members["n1"].node.leases.locks
    cluster.run_until(lambda: not locks.find("deploy"))
    assert 2 <= cluster.time - locked_at <= 3.05


def test_a_lease_ends_although_older_ones_are_renewed_faster_than_they_start(simulate, monkeypatch):
    monkeypatch.setattr("raftcast.leases.leases._STEP_LEASES", 3)
    cluster = simulate(size=1)
    busy, alice = cluster.client("n1", "busy"), cluster.client("n1", "alice")
    older = [busy.do("Lease", ttl_ms=60_000).lease for _ in range(3)]
    lock(alice)
    newer, until = [busy.do("Lease", ttl_ms=60_000).lease for _ in range(3)], cluster.time + 5
    while cluster.time < until:
        assert busy.do("Renew", leases=older + newer).lost == []
    assert holders(alice) == []
