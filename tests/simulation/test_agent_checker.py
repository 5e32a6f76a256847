"""Every check of the agents' promises can fail: each is given a true history, falsified once."""

import contextlib
import copy
import dataclasses
import json
from unittest import mock

import pytest

from raftcast.core.rpcs import RPCS
from raftcast.protos.watch_pb2 import Change
from raftcast.server.dispatch import Dispatcher

from support import agent_promises as promises
from support import sim_agents
from support.agent_record import Write
from support.agent_team import ADMIN, LOCKS, SERVICES, STRANGER
from support.history import History
from support.real import ROOT_TOKEN
from support.sim import SimCluster
from support.sim_agents import LATER_CALLS, SimAgents

DOCTORINGS = []


@pytest.fixture(scope="module")
def true_run(tmp_path_factory):
    """The team alone, with time to work between elections. Also the operations that it used."""
    history, used, check = History(), set(), Dispatcher._authorize
    cluster = SimCluster(tmp_path_factory.mktemp("agents"), root_token=ROOT_TOKEN)
    cluster.check_seconds = lambda: cluster.rng.choice([0.001, 0.1])

    def connect(name):
        ready = [node for node in cluster.names if cluster[node].ready]
        return ready and cluster.client(cluster.rng.choice(ready), agents.tokens.get(name))

    def note(dispatcher, rpc, *rest):
        used.add(rpc.name)
        check(dispatcher, rpc, *rest)

    def serve(is_finishing):
        cluster.run(0.1)
        agents.poll(is_finishing)

    with (
        contextlib.closing(cluster),
        mock.patch.object(Dispatcher, "_authorize", note),
        mock.patch.object(sim_agents, "SHARE_OF_RUNS", 1),
    ):
        cluster.start(*cluster.names)
        cluster.elect("n1")
        agents = SimAgents(cluster, history.agents, connect, is_lost)
        for number in range(1, 400):
            agents.add_job()
            serve(False)
            if number % 45 == 0:
                cluster.restart(*cluster.leaders(), power_cut=True)
        while not agents.is_idle:
            assert cluster.time < 60, "the team cannot finish its work"
            serve(True)
        history.close(cluster.settled_tables())
    return history, used


def is_lost(call):
    return not call or call.client.is_gone or call.error


def breaks(promise, words):
    """The words tell apart the rules of one promise."""

    def add(doctor):
        DOCTORINGS.append(pytest.param(promise, words, doctor, id=doctor.__name__))

    return add


def holders(record):
    return sorted(
        (h for h in record.holdings if h.lock == LOCKS[0] and h.has_held), key=lambda h: h.id
    )


def abandoned(record):
    """Its time ran out."""
    return next(h for h in record.holdings if h.lock and h.id not in record.given_up)


def ended_as(record, state):
    return next(claim for claim in record.holdings if claim.state == state)


def notice_of(record, seq):
    return next(m for m in record.messages.values() if m.outcome and m.reply_to == seq)


def second_claim(record):
    """One that followed a retry, with the claim before it."""
    retried = [c for c in record.holdings if c.outcome == "retry" and c.state == "delayed"]
    return next(
        (a, b) for a in retried for b in record.holdings if b.task == a.task and b.id > a.id
    )


def add_change(record, branch, **fields):
    changes = record.changes[branch]
    changes.append(Change(version=len(changes) + 1, **fields))
    return len(changes)


def add_write(record, branch, **guards):
    record.writes["extra"] = write = Write(branch, 0, **guards)
    write.version = add_change(record, branch, comment="extra", changed={"extra": "1"})
    return write


@breaks(promises.a_lock_has_one_holder, "both relied on")
def two_believe_that_they_hold_a_lock(record):
    first, *_, last = holders(record)
    first.trusted_until = record.given_up[first.id] = last.trusted_until


@breaks(promises.a_lock_has_one_holder, "was listed with")
def a_lock_is_listed_with_another_holder(record):
    record.listings.append((0, LOCKS[0], holders(record)[0].id, "nobody"))


@breaks(promises.a_lock_has_one_holder, "after that had ended")
def a_lock_is_listed_after_it_has_ended(record):
    held = abandoned(record)
    record.listings.append((record.ended[held.id] + 1, held.lock, held.id, held.holder))


@breaks(promises.waiters_get_a_lock_in_order_and_fences_rise, "no higher fence")
def a_fence_falls(record):
    holders(record)[-1].id = 0


@breaks(promises.waiters_get_a_lock_in_order_and_fences_rise, "passed")
def a_waiter_is_passed(record):
    times = {"asked": 0, "granted": 0, "trusted_until": 1000, "held_from": float("inf")}
    record.holdings.append(dataclasses.replace(holders(record)[0], id=0, **times))


@breaks(promises.a_lost_fence_writes_nothing, "has fence")
def an_old_fence_writes_after_a_newer_one(record):
    add_write(record, LOCKS[0], fence=holders(record)[0].id)


@breaks(promises.a_lost_fence_writes_nothing, "wrote version")
def a_write_lands_after_the_next_holder_has_read(record):
    add_write(record, LOCKS[0], fence=holders(record)[-2].id)


@breaks(promises.a_lost_fence_writes_nothing, "made the versions")
def a_refused_write_is_stored(record):
    add_write(record, LOCKS[0], fence=holders(record)[-1].id).version = None


@breaks(promises.a_lost_fence_writes_nothing, "was accepted")
def a_lock_that_nobody_has_taken_since_still_writes(record):
    add_write(record, LOCKS[0], fence=holders(record)[-1].id).started = 1000


@breaks(promises.a_lease_never_ends_early, "had ended")
def a_lease_ends_a_tenth_of_a_second_early(record):
    held = abandoned(record)
    record.ended[held.id] = held.trusted_until - 0.1


@breaks(promises.a_new_leader_starts_a_lease_afresh, "with a leader of")
def a_lease_ends_soon_after_an_election(record):
    held = abandoned(record)
    listed_at = max(asked for asked, _, fence, _ in record.listings if fence == held.id)
    record.elections.append((listed_at, listed_at))


@breaks(promises.leased_keys_go_and_no_others, "still has")
def a_key_outlives_its_lease(record):
    add_write(record, SERVICES[0], lease=1)


@breaks(promises.leased_keys_go_and_no_others, "nobody wrote")
def a_key_goes_that_was_written_since(record):
    add_write(record, SERVICES[0])
    add_change(record, SERVICES[0], deleted=["extra"])


@breaks(promises.a_task_has_one_claim, "both relied on")
def two_believe_that_they_claim_a_task(record):
    first, second = second_claim(record)
    first.trusted_until = record.given_up[first.id] = second.trusted_until
    record.given_up[second.id] += 1


@breaks(promises.a_task_has_one_claim, "after it was lost")
def a_lost_claim_finishes_its_task(record):
    lost = (c for c in record.holdings if c.task and c.id in record.ended and not c.state)
    claim = next(lost)
    claim.state, claim.finished = "done", claim.finished + 1


@breaks(promises.attempts_are_bounded_and_delays_kept, "is not attempt")
def a_task_gets_an_attempt_too_many(record):
    claim = ended_as(record, "done")
    claim.attempt = record.tasks[claim.task].max_attempts + 1


@breaks(promises.attempts_are_bounded_and_delays_kept, "is not attempt")
def an_attempt_is_not_counted(record):
    first, second = second_claim(record)
    second.attempt = first.attempt


@breaks(promises.attempts_are_bounded_and_delays_kept, "came before")
def a_retry_comes_before_its_delay_is_over(record):
    first, second = second_claim(record)
    second.granted = first.finished + first.delay / 2


@breaks(promises.attempts_are_bounded_and_delays_kept, "nobody sent")
def a_task_is_claimed_that_nobody_sent(record):
    del record.tasks[ended_as(record, "done").task]


@breaks(promises.a_task_ends_once_and_its_sender_is_told, "nobody sent")
def a_retried_send_makes_a_second_task(record):
    record.left_tasks[10_000] = "waiting"


@breaks(promises.a_task_ends_once_and_its_sender_is_told, "told 0 times")
def a_task_dies_untold(record):
    del record.messages[notice_of(record, ended_as(record, "dead").task).seq]


@breaks(promises.a_task_ends_once_and_its_sender_is_told, "told 2 times")
def a_task_ends_twice(record):
    record.messages[10_000] = notice_of(record, ended_as(record, "done").task)


@breaks(promises.a_task_ends_once_and_its_sender_is_told, "has the notice")
def another_than_the_sender_is_told(record):
    notice_of(record, ended_as(record, "done").task).to.names[:] = [STRANGER]


@breaks(promises.a_task_ends_once_and_its_sender_is_told, "its row is waiting")
def a_task_that_is_done_waits_again(record):
    record.left_tasks[ended_as(record, "done").task] = "waiting"


@breaks(promises.a_task_ends_once_and_its_sender_is_told, "its row is None")
def a_dead_task_vanishes(record):
    record.left_tasks.popitem()


@breaks(promises.a_task_ends_once_and_its_sender_is_told, "and was ended by")
def a_task_is_claimed_after_its_end(record):
    record.holdings.append(dataclasses.replace(ended_as(record, "dead"), id=10_000, state=None))


@breaks(promises.a_task_ends_once_and_its_sender_is_told, "has the result")
def the_result_is_another_workers(record):
    notice_of(record, ended_as(record, "done").task).payload = "0"


@breaks(promises.a_task_ends_once_and_its_sender_is_told, "is dead after")
def a_task_dies_with_attempts_left(record):
    claim = ended_as(record, "dead")
    claim.outcome, notice_of(record, claim.task).payload = "retry", json.dumps({"attempts": 0})


@breaks(promises.an_answer_is_the_first_reply_of_one_who_was_asked, "has the replies")
def a_reply_with_once_is_stored_twice(record):
    record.messages[10_000] = record.messages[record.questions[0].replies[0].seq]


@breaks(promises.an_answer_is_the_first_reply_of_one_who_was_asked, "was acknowledged")
def a_reply_loses_what_it_answers(record):
    record.messages[record.questions[0].replies[0].seq].reply_to = 0


@breaks(promises.an_answer_is_the_first_reply_of_one_who_was_asked, "was answered")
def the_answer_is_the_second_reply(record):
    question = record.questions[0]
    question.answer = max(reply.seq for reply in question.replies)


@breaks(promises.no_third_party_sees_a_direct_message, "Peek showed root")
def an_admin_sees_a_question(record):
    record.shown.add((ADMIN, "Peek", record.questions[0].seq))


@breaks(promises.no_third_party_sees_a_direct_message, "no stored message")
def a_task_is_delivered_as_a_message(record):
    record.shown.add((STRANGER, "Subscribe", min(record.tasks)))


@breaks(promises.shared_history_is_all_since_it_was_set, "which is private")
def history_from_before_is_shared(record):
    record.sharing = [1000, 1000]


@breaks(promises.shared_history_is_all_since_it_was_set, "lacks")
def shared_history_has_a_gap(record):
    record.pages.append((1000, 0, []))


def test_the_promises_hold_for_the_team_alone(true_run):
    for promise in promises.AGENT_PROMISES:
        assert not list(promise(true_run[0])), promise.__name__


@pytest.mark.parametrize(("promise", "words", "doctor"), DOCTORINGS)
def test_a_doctored_history_is_caught(true_run, promise, words, doctor):
    history = History()
    history.agents = copy.deepcopy(true_run[0].agents)
    doctor(history.agents)
    assert any(words in breach for breach in promise(history))


def test_every_promise_has_a_doctored_history():
    assert {each.values[0] for each in DOCTORINGS} == set(promises.AGENT_PROMISES)


def test_the_team_uses_every_later_operation_on_leases_and_rooms(true_run):
    later = {
        name
        for name, rpc in RPCS.items()
        if rpc.first_format > 1
        and rpc.request_type.DESCRIPTOR.file.name.endswith(
            ("leases.proto", "queues.proto", "broker.proto")
        )
    }
    assert later
    assert later <= true_run[1]
    assert later <= {name for name, _ in LATER_CALLS}
