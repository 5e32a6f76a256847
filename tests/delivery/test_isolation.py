"""What one token may make a node hold or do, and what that leaves for others."""

import logging

import pytest

from raftcast.core.errors import LimitExceeded, Unavailable
from raftcast.core.limits import MIB
from raftcast.delivery import table
from raftcast.delivery.accounts import REQUEST_BYTES, Accounts, NoRoom, Resource
from raftcast.delivery.budget import TURN_SECONDS, Budget
from raftcast.delivery.subscription import DUE
from raftcast.protos.session_pb2 import Request

from support.sim_client import publish_request


class ManualClock:
    def __init__(self):
        self.time, self.due = 0.0, []

    def now(self):
        return self.time

    def call_later(self, _seconds, callback):
        self.due.append(callback)

    def turn(self):
        """Return how long it took."""
        started, due, self.due = self.time, self.due, []
        for callback in due:
            callback()
        return self.time - started


def hub(cluster, name="n1"):
    return cluster.members[name].node.hub


def test_a_turn_is_short_and_a_light_token_does_not_wait_for_a_heavy_one():
    clock, done = ManualClock(), []
    budget, accounts = Budget(clock), Accounts(clock, {}, {})

    def job(name, seconds):
        def run():
            clock.time += seconds
            done.append(name)

        budget.run(accounts.open(name, name), run)

    for _ in range(100):
        job("heavy", 0.02)
    assert done == ["heavy"]
    for _ in range(50):
        job("light", 0.001)
    turns = []
    while "light" in done[-1:] or done.count("light") < 50:
        turns.append(clock.turn())
    assert max(turns) < 0.02 + 2 * TURN_SECONDS
    assert done.count("heavy") <= 5, "each has had about the same time"
    while clock.due:
        clock.turn()
    assert len(done) == 150


def test_one_token_may_fill_the_node_and_leaves_a_reserve_for_those_that_hold_little():
    accounts = Accounts(ManualClock(), {}, {})
    accounts.open("fleet", "fleet").take(Resource.SUBSCRIPTIONS, 100_000)
    with pytest.raises(NoRoom, match="a token is limited to 100,000 subscriptions"):
        accounts.open("fleet", "fleet").take(Resource.SUBSCRIPTIONS)
    for name in "abcdefghij":
        accounts.open(name, name).take(Resource.SUBSCRIPTIONS, 2500)
        with pytest.raises(NoRoom, match="a node is limited to 100,000 subscriptions"):
            accounts.open(name, name).take(Resource.SUBSCRIPTIONS)
    with pytest.raises(NoRoom):
        accounts.open("k", "k").take(Resource.SUBSCRIPTIONS)


def test_a_refusal_names_the_limit_and_the_log_and_a_metric_name_the_identity(simulate, caplog):
    cluster = simulate(1, shares={"subscriptions": 1, "connections": 2})
    greedy = [cluster.client("n1", 'gr"eedy') for _ in range(2)]
    greedy[0].watch()
    refused = [greedy[1].call("watch") for _ in range(50)]
    with pytest.raises(LimitExceeded, match="1 subscriptions"):
        refused[-1].result()
    assert refused[0].responses[0].error.try_another_node
    own = greedy[0].call("watch")
    cluster.run_until(lambda: own.done)
    assert not own.responses[0].error.try_another_node, "it would fill any other node too"
    with pytest.raises(Unavailable, match="2 connections"):
        cluster.client("n1", 'gr"eedy')
    with pytest.raises(LimitExceeded):
        greedy[0].publish({"a": "x" * 300_000}).result()
    assert cluster.client("n1", "other").watch().kinds == ["watching"]

    warnings = [r.getMessage() for r in caplog.records if r.levelno == logging.WARNING]
    assert len(warnings) == 3
    assert all("""refused 'gr"eedy': """ in line for line in warnings)
    metrics = cluster.members["n1"].node.metrics.render().decode()
    assert (
        r'raftcast_identity_refusals_total{identity="gr\"eedy",limit="subscriptions"} 51.0'
        in metrics
    )


def test_the_metric_keeps_only_the_most_recent_identities():
    accounts = Accounts(ManualClock(), {}, {})
    for number in range(1000):
        accounts.note_refusal(str(number), "request", LimitExceeded())
    assert (len(accounts.refusals), accounts.refused) == (100, 1000)


def test_subscriptions_that_are_never_read_count_with_their_cursors(simulate):
    cluster = simulate(1, shares={"request-bytes": 8 * MIB})
    client = cluster.client("n1")
    client.stop_reading()
    client.call("get")
    cluster.run(0.01)
    request = Request(subscribe={"after_seqs": {f"room-{n}": 1 for n in range(5000)}})
    for _ in range(10):
        client.offer(request)
        cluster.run(0.01)
    assert 2 < len(hub(cluster).table) < 8
    assert hub(cluster).accounts.totals[REQUEST_BYTES] < 8 * MIB
    (other,) = cluster.client("n1").offer(publish_request({"same token": 1}))
    assert other.result().version == 1
    cluster.run_until(lambda: client.session.connection.error, 7)


def test_a_request_stops_counting_once_its_watch_is_open(simulate):
    cluster = simulate(1)
    cluster.client("n1").offer(Request(watch={"project": "shop", "branch": "prod"}))
    cluster.run(0.1)
    assert (len(hub(cluster).table), hub(cluster).accounts.totals[REQUEST_BYTES]) == (1, 0)


def test_idle_watches_get_their_keepalives_a_few_in_each_turn(simulate, monkeypatch):
    monkeypatch.setattr(table, "STEP_ITEMS", 3)
    cluster = simulate(1)
    client = cluster.client("n1")
    client.offer(*(Request(watch={"project": "shop", "branch": "prod"}) for _ in range(10)))
    cluster.run(0.1)
    *watches, cancelled = client.session.connection.subscriptions.values()
    opened_at = cancelled.active_at
    cluster.run_until(lambda: watches[0].state is DUE, 40)
    assert [watch.state is DUE for watch in watches] == [True] * 3 + [False] * 6
    client.session.connection.unsubscribe(cancelled.id)
    cluster.run(0.1)
    assert all(watch.active_at > opened_at + 29 for watch in watches)


def test_followed_rooms_count_as_they_grow(simulate):
    cluster = simulate(1, shares={"rooms": 3})
    inbox = cluster.client("n1", "bob").subscribe(room=None)
    for room in "abcd":
        cluster.client("n1").say(room, room_id=room, to=["bob"]).result()
        cluster.run(0.01)
    assert inbox.payloads == list("abc")
    assert isinstance(inbox.error, LimitExceeded)


def test_a_room_that_becomes_active_while_many_are_being_opened_is_not_missed(simulate):
    cluster = simulate(1)
    bob = cluster.client("n1", "bob")
    bob.write_seconds = 0.01
    cursors = {f"room-{n:04}": 0 for n in range(2000)}
    inbox = bob.call("subscribe", after_seqs=cursors)
    cluster.run_until(lambda: len(hub(cluster).table))
    bob.stop_reading()
    bob.call("get")
    cluster.run(0.001)
    assert not inbox.responses
    for room in ("room-1999", "room-0000", "unlisted"):
        cluster.client("n1").say(room, room_id=room, to=["bob"]).result()
    bob.resume_reading()
    cluster.run(1)
    assert sorted(inbox.payloads) == ["room-0000", "room-1999", "unlisted"]


def test_all_that_was_held_is_given_back(simulate):
    cluster = simulate()
    clients = [cluster.client("n2", "bob") for _ in range(3)]
    for client in clients:
        client.subscribe()
        client.subscribe(room=None)
        for _ in range(2):
            client.offer(*(Request(watch={"project": "a", "branch": "b"}) for _ in range(1000)))
        cluster.run(0.1)
        client.stop_reading()
        for _ in range(10):
            client.offer(*(publish_request({"a": 1}) for _ in range(1000)))
        client.offer(Request(subscribe={"after_seqs": {"a": 1}}))
    cluster.run(0.001)
    for client in clients:
        client.session.close()
    cluster.run(1)
    assert not any(hub(cluster, "n2").accounts.totals.values())
    assert not hub(cluster, "n2").accounts.by_key


def test_a_flood_waits_unread_is_all_answered_and_lets_a_bystander_pass(simulate):
    cluster = simulate()
    cluster.network.seconds["n2", "n1"] = 0.4  # So that the flood outlasts any timeout.
    flooders = [cluster.client("n2", "flood") for _ in range(4)]
    calls = [
        call
        for client in flooders
        for _ in range(4)
        for call in client.offer(*(publish_request({"a": 1}) for _ in range(1000)))
    ]
    cluster.run(0.01)
    assert 4096 <= flooders[0].session.account.load < 6000
    (bystander,) = cluster.client("n2", "bystander").offer(publish_request({"b": 1}))
    assert bystander.result().version <= 3001
    cluster.run_until(lambda: calls[-1].done and all(call.done for call in calls))
    assert all(call.acknowledged for call in calls)
    assert cluster.time > 6
    assert any(not frame for client in flooders for frame in client.frames), "it hears keepalives"


def test_one_tokens_subscriber_does_not_wait_for_anothers_hundreds(simulate):
    cluster = simulate(1)
    crowd = [cluster.client("n1", "crowd") for _ in range(200)]
    watches = [client.watch() for client in crowd]
    alone = cluster.client("n1", "alone").watch()
    for client in crowd:
        client.write_seconds = 0.001
    cluster.client("n1").publish({"a": 1})
    cluster.run_until(lambda: alone.changes)
    assert sum(bool(watch.changes) for watch in watches) < 20


def test_a_frame_that_is_held_back_goes_with_its_connection(simulate):
    cluster = simulate(1)
    stays, leaves = cluster.client("n1"), cluster.client("n1")
    hub(cluster).admission.add(account := stays.session.account, 10_000)
    leaves.offer(publish_request({"a": 1}))
    assert account.held_back
    leaves.session.close()
    assert not account.held_back


def test_the_rooms_of_subscriptions_that_are_still_opening_count(simulate):
    cluster = simulate(1, shares={"request-bytes": MIB})
    sender = cluster.client("n1")
    for call in [sender.say(1, room_id=f"room-{n}", to=["bob"]) for n in range(600)]:
        call.result()
    calls = cluster.client("n1", "bob").send(*(Request(subscribe={}) for _ in range(20)))
    cluster.run(1)
    assert 0 < sum(isinstance(call.error, LimitExceeded) for call in calls) < 20
