"""The SDK's idempotency keys, which the cluster forgets once they are confirmed."""

import pytest

from raftcast.core import limits
from raftcast.core.errors import Conflict
from raftcast.core.serials import serial_key

from support.sim import EAGER_COMPACTION
from support.sim_client import publish_request

CLIENT = f"rcs1-{'ab' * 12}-"


def write(serial, confirmed_below=1, value=None, **fields):
    key = serial_key(CLIENT, serial)
    request = publish_request({"n": value or serial}, idempotency_key=key, **fields)
    request.confirmed_below = confirmed_below
    return request


def versions(client, *requests):
    return [call.result().version for call in client.send(*requests)]


def test_confirmed_serials_leave_no_row(simulate):
    cluster = simulate(1)
    client = cluster.client("n1")
    for first in range(1, 1000, 100):
        versions(client, *(write(first + n, first) for n in range(100)))
        cluster["n1"].store.commit()
    versions(client, write(1001, 1001))
    assert cluster.row_counts("n1", "idempotency_keys", "clients") == [1, 1]


def test_serials_finish_in_any_order_and_each_once(simulate):
    client = simulate(1).client("n1")
    assert versions(client, write(3), write(5)) == [1, 2]
    assert versions(client, *map(write, range(1, 7))) == [3, 4, 1, 5, 2, 6]
    assert versions(client, write(6), write(1), write(1)) == [6, 3, 3]


@pytest.mark.parametrize("outage", ["none", "power cut", "snapshot"])
def test_a_late_copy_is_never_run_and_an_unconfirmed_one_gets_its_answer(simulate, outage):
    cluster = simulate(tuning=EAGER_COMPACTION)
    if outage == "snapshot":
        cluster.kill("n3")
    assert versions(cluster.client("n2"), write(1), write(2)) == [1, 2]
    assert versions(cluster.client("n1"), write(3, confirmed_below=2)) == [3]
    if outage == "power cut":
        cluster.restart(*cluster.names, power_cut=True)
    elif outage == "snapshot":
        for _ in range(60):
            cluster.client("n1").publish({"a": 1}, branch="other").result()
        cluster.start("n3")
    cluster.settle()
    assert cluster["n3"].snapshots_installed == (outage == "snapshot")

    late, retry = cluster.client("n3").send(write(1), write(2))
    with pytest.raises(Conflict, match="answered already"):
        late.result()
    assert retry.result().version == 2
    assert cluster.agreed_content() == {"n": 3}


def test_an_unconfirmed_serial_is_a_key_like_any_other(simulate):
    cluster = simulate(1)
    alice, bob = cluster.client("n1", "alice"), cluster.client("n1", "bob")
    assert versions(alice, write(1)) == [1]
    cluster.run(limits.IDEMPOTENCY_TTL_MS / 1000 - 5)
    assert versions(alice, write(1, 0), write(1, 0, if_version=7)) == [1, 1]
    with pytest.raises(Conflict, match="other content"):
        versions(alice, write(1, 0, value="other"))
    assert versions(bob, write(1, 0)) == [2]
    assert versions(alice, write(1, 0, branch="other")) == [1]
    cluster.run(limits.IDEMPOTENCY_TTL_MS / 1000 + 5)
    assert cluster.row_counts("n1", "idempotency_keys", "clients") == [0, 0]


def test_one_author_cannot_confirm_for_another(simulate):
    cluster = simulate(1)
    alice, bob = cluster.client("n1", "alice"), cluster.client("n1", "bob")
    assert versions(bob, write(9, confirmed_below=9)) == [1]
    assert versions(alice, write(1)) == [2]


def test_a_received_envelope_can_be_sent_again_after_its_serial_is_confirmed(simulate):
    cluster = simulate(1)
    alice, bob = cluster.client("n1", "alice"), cluster.client("n1", "bob")
    heard = [bob.subscribe(room) for room in ("lobby", "audit")]
    alice.say("hello", idempotency_key=serial_key(CLIENT, 1), hop=5).result()
    versions(alice, write(2, confirmed_below=2))
    (envelope,) = heard[0].envelopes
    envelope.room_id = "audit"
    statuses = [alice.call("send", envelope=envelope).result().status for _ in range(2)]
    assert statuses == ["accepted", "duplicate"]
