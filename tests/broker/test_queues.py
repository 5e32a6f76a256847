"""Work queues, on the simulator."""

import json

import pytest

from raftcast.core import limits
from raftcast.core.errors import Conflict, Forbidden, LimitExceeded, NotFound, ValidationError

from support.sim import EAGER_COMPACTION

QUEUE = {"room": "lobby", "queue": "review"}


def submit(client, payload="job", **fields):
    return client.say(payload, queue="review", **fields).result().seq


def take(client, ttl_ms=2000, **fields):
    return client.do("TakeTask", ttl_ms=ttl_ms, **QUEUE | fields)


def finish(client, taken, **fields):
    return client.do("FinishTask", room="lobby", lease=taken.lease, **fields).state


def counts(client):
    queues = client.do("ListQueues", room="lobby").queues
    return [(each.waiting, each.delayed, each.claimed, each.dead) for each in queues]


def outcomes(client):
    found = client.do("Peek", room="lobby", after_seq=0).envelopes
    return [(e.reply_to, e.outcome, e.sender.agent_id, json.loads(e.payload)) for e in found]


@pytest.fixture
def team(simulate):
    cluster = simulate()
    return cluster, *(cluster.client(f"n{n}", name) for n, name in enumerate(["lead", "a", "b"], 1))


def test_each_task_goes_to_one_worker_and_its_result_to_its_sender(team):
    cluster, lead, a, b = team
    member = cluster.client("n1", "member").subscribe()
    lead.say("before").result()
    first, second = submit(lead, 1), submit(lead, 2)
    lead.say("after").result()
    by_a, by_b = take(a), take(b)
    assert [(each.task.seq, each.attempt) for each in (by_a, by_b)] == [(first, 1), (second, 1)]
    assert not take(a).HasField("task")
    assert counts(lead) == [(0, 0, 2, 0)]
    assert finish(b, by_b, result='"two"') == finish(a, by_a, result='"one"') == "done"
    assert outcomes(lead)[2:] == [(second, "done", "b", "two"), (first, "done", "a", "one")]
    assert counts(lead) == []
    cluster.settle()
    assert member.payloads == ["before", "after"]
    assert cluster.row_counts("n1", "tasks", "task_envelopes", "queues", "leases") == [0] * 4


def test_a_sender_hears_from_a_worker_of_its_own_identity(team):
    _, lead, *_ = team
    inbox, seq = lead.subscribe(), submit(lead)
    finish(lead, take(lead), result="1")
    assert lead.do("WaitForAnswer", room="lobby", seq=seq).answer.payload == "1"
    assert inbox.payloads == [1]


def test_a_claim_that_is_not_renewed_goes_to_another_and_cannot_finish(team):
    cluster, lead, a, b = team
    seq, by_a = submit(lead), take(a)
    for _ in range(4):
        cluster.run(1)
        assert a.do("Renew", leases=[by_a.lease]).lost == []
    assert not take(b).HasField("task")
    assert b.do("WaitForTask", **QUEUE).waiting
    by_b = take(b)
    assert (by_b.task.seq, by_b.attempt) == (seq, 2)
    with pytest.raises(Conflict, match="has been lost"):
        finish(a, by_a, result="1")
    with pytest.raises(Forbidden):
        finish(a, by_b, result="1")
    finish(b, by_b, result="2")
    with pytest.raises(Conflict):
        finish(b, by_b, result="2")
    assert outcomes(lead) == [(seq, "done", "b", 2)]


def test_a_retried_take_or_finish_takes_effect_once(team):
    _, lead, a, _ = team
    submit(lead), submit(lead)
    taken = take(a, idempotency_key="t")
    assert take(a, idempotency_key="t") == taken
    for _ in range(2):
        assert finish(a, taken, result="1", idempotency_key="f") == "done"
    assert (counts(lead), len(outcomes(lead))) == ([(1, 0, 0, 0)], 1)


def test_a_task_is_dead_after_its_attempts_and_can_be_sent_again(team):
    cluster, lead, a, b = team
    seq = submit(lead, max_attempts=3)
    assert finish(a, take(a), outcome="unstarted") == "waiting"
    assert finish(a, take(a), outcome="retry", reason="busy") == "waiting"
    b.do("Release", leases=[take(b).lease])
    assert take(b).attempt == 3
    cluster.run(3.1)
    ((reply_to, outcome, sender, report),) = outcomes(lead)
    assert (reply_to, outcome, sender, report["attempts"]) == (seq, "dead", "root", 3)
    (dead,) = a.do("ListTasks", **QUEUE).tasks
    assert (dead.task.seq, dead.worker, dead.reason) == (seq, "b", report["reason"])
    assert not take(a).HasField("task")

    again = a.do("ClearTask", seq=seq, resend=True, **QUEUE).seq
    with pytest.raises(NotFound):
        a.do("ClearTask", seq=seq, resend=True, **QUEUE)
    taken = take(a)
    assert (taken.task.seq, taken.attempt, taken.task.hop) == (again, 1, dead.task.hop)
    assert finish(a, taken, outcome="fail", reason="no such branch") == "dead"
    assert outcomes(lead)[1][:3] == (again, "dead", "a")
    a.do("ClearTask", seq=again, **QUEUE)
    assert counts(lead) == []


def test_only_its_sender_discards_a_task_that_has_not_started(simulate):
    cluster = simulate(root_token="r" * 40)
    lead, other = (
        cluster.client(
            "n1", cluster.client("n1").do("CreateToken", identity=name, grants=["room:*"]).secret
        )
        for name in ("lead", "other")
    )
    claimed, waiting, delayed = submit(lead), submit(lead), submit(lead, delay_ms=1000)
    take(other, 60_000)
    with pytest.raises(Forbidden, match="only lead or an admin"):
        other.do("ClearTask", seq=waiting, **QUEUE)
    for seq, resend in (claimed, False), (waiting, True):
        with pytest.raises(Conflict, match="not dead"):
            lead.do("ClearTask", seq=seq, resend=resend, **QUEUE)
    for seq in waiting, delayed:
        lead.do("ClearTask", seq=seq, **QUEUE)
    cluster.run(3)
    assert [each[:2] for each in outcomes(lead)] == [(waiting, "dead"), (delayed, "dead")]
    assert counts(lead) == [(0, 0, 1, 0)]


@pytest.mark.parametrize("offset", [0.0, 0.25, 0.45])
def test_a_delay_is_never_short_and_holds_up_no_other_task(team, offset):
    cluster, lead, a, _ = team
    cluster.run(offset)
    first, second = submit(lead), submit(lead)
    assert finish(a, take(a), outcome="retry", delay_ms=1500) == "delayed"
    delayed_at = cluster.time
    submit(lead, delay_ms=60_000)
    assert take(a, 60_000).task.seq == second
    assert counts(lead) == [(0, 2, 1, 0)]
    a.do("WaitForTask", **QUEUE)
    assert 1.5 <= cluster.time - delayed_at <= 2.55
    assert take(a).task.seq == first


def test_a_task_wakes_one_idle_worker_and_then_two_more_if_that_one_is_frozen(team):
    cluster, lead, *_ = team
    waits = [cluster.client("n2", f"w{n}").start("WaitForTask", **QUEUE) for n in range(5)]
    cluster.run(0.1)
    submit(lead)
    cluster.run_until(lambda: any(wait.done for wait in waits))
    cluster.run(0.01)
    assert sum(wait.done for wait in waits) == 1
    cluster.run(0.5)
    assert sum(wait.done for wait in waits) == 3
    take(lead, 60_000)
    cluster.run(2)
    assert sum(wait.done for wait in waits) == 3


def test_retention_takes_no_task_and_a_full_room_refuses_more(team, monkeypatch):
    cluster, lead, a, _ = team
    monkeypatch.setattr(limits, "MAX_ROOM_TASKS", 3)
    lead.call("settings", set={"room-retain": 1, "room-retain-seconds": 1}).result()
    seqs = [submit(lead) for _ in range(3)]
    with pytest.raises(LimitExceeded, match="limited to 3 tasks"):
        submit(lead)
    cluster.run(3)
    assert [each.name for each in lead.do("ListRooms").rooms] == ["lobby"]
    assert [take(a).task.seq for _ in seqs] == seqs


def test_no_loop_guard_stops_a_result(team):
    _, lead, a, _ = team
    assert lead.say(0, queue="review", hop=0).result().status == "dropped_hop"
    seq = submit(lead, hop=1, trace_id="t")
    for _ in range(limits.MAX_TRACE_MESSAGES - 1):
        call = a.say("progress", ["lead"], trace_id="t", reply_to=seq)
    assert call.result().status == "accepted"
    finish(a, take(a), result='"result"')
    answer = lead.do("WaitForAnswer", room="lobby", seq=seq).answer
    assert (answer.payload, answer.trace_id, answer.hop) == ('"result"', "t", 0)


def test_nobody_can_forge_an_outcome(team):
    _, lead, a, _ = team
    seq = submit(lead)
    a.say("forged", ["lead"], reply_to=seq, outcome="done").result()
    assert outcomes(lead) == [(seq, "", "a", "forged")]


def test_queues_survive_a_snapshot_and_a_power_cut(simulate):
    cluster = simulate(tuning=EAGER_COMPACTION)
    cluster.kill("n3")
    client = cluster.client("n1")
    seqs = [submit(client, n) for n in range(60)]
    taken = take(client, 60_000)
    cluster.start("n3")
    cluster.settle()
    assert cluster["n3"].snapshots_installed
    cluster.restart(*cluster.names, power_cut=True)
    cluster.agreed_content()
    client = cluster.client("n3")
    assert finish(client, taken) == "done"
    assert take(client).task.seq == seqs[1]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"queue": "a\0"}, "control characters"),
        ({"queue": "q", "to": ["a"]}, "cannot have 'to'"),
        ({"queue": "q", "delivery_mode": "online_only"}, "or be online_only"),
        ({"queue": "q", "max_attempts": 1001}, "between 0 and 1,000"),
        ({"queue": "q", "delay_ms": 2**63}, "limited to 30 days"),
        ({"max_attempts": 2}, "needs a queue"),
    ],
)
def test_a_bad_task_is_refused(simulate, fields, cause):
    with pytest.raises(ValidationError, match=cause):
        simulate(size=1).client("n1").say(1, **fields).result()


def test_a_bad_finish_leaves_the_claim_as_it_was(team):
    _, lead, a, _ = team
    submit(lead)
    taken = take(a, 60_000)
    for fields, cause in [
        ({"outcome": "finished"}, "the outcome is done"),
        ({"result": "{"}, "the result"),
        ({"outcome": "fail", "result": "1"}, "only a task that is done"),
        ({"reason": "why"}, "a reason needs"),
        ({"outcome": "fail", "delay_ms": 1}, "a delay needs"),
        ({"room": "other"}, "no claim in 'other'"),
        ({"lease": a.do("Lease", ttl_ms=60_000).lease}, "no claim in 'lobby'"),
    ]:
        with pytest.raises(ValidationError, match=cause):
            a.do("FinishTask", **{"room": "lobby", "lease": taken.lease} | fields)
    assert finish(a, taken) == "done"


def test_a_crowd_of_frozen_workers_does_not_keep_a_task_from_a_live_one(team):
    cluster, lead, *_ = team
    frozen, live = cluster.client("n2", "frozen"), cluster.client("n2", "live")
    for _ in range(200):
        frozen.start("WaitForTask", **QUEUE)
    cluster.run(0.1)
    wait = live.start("WaitForTask", **QUEUE)
    submit(lead)
    cluster.run(4)
    assert wait.done


def test_a_stream_of_new_delays_does_not_hold_up_one_that_is_over(team, monkeypatch):
    monkeypatch.setattr("raftcast.broker.queues._DUE_TASKS", 2)
    cluster, lead, a, _ = team
    seq, until = submit(lead, delay_ms=1000), cluster.time + 2.1
    while cluster.time < until:
        submit(lead, delay_ms=60_000)
        cluster.run(0.05)
    assert take(a).task.seq == seq
