"""Every promise's check can fail: each is given a true history with one thing falsified."""

import copy
import math

import pytest

from support import promises
from support.cast import DOCUMENTS, LATECOMER, OUTSIDER, ROOMS
from support.history import REMOVAL, Event, History, Listening
from support.platform_team import PAIR
from support.sim_run import run_seed

DOCUMENT, ROOM = DOCUMENTS[0], ROOMS[0]
DOCTORINGS = []


@pytest.fixture(scope="module")
def true_history():
    history = run_seed(0)
    promises.check_promises(history)
    return history


def breaks(promise):
    return lambda doctor: DOCTORINGS.append(pytest.param(promise, doctor, id=doctor.__name__))


def longest(history, topic, wanted=lambda stream: True):
    streams = (s for s in history.streams if s.topic == topic and wanted(s))
    return max(streams, key=lambda stream: len(stream.events))


def acknowledged(history, topic=DOCUMENT):
    return [write for write in history.writes if write.topic == topic and write.positions]


def last_read(history):
    reads = (read for read in history.reads if not read.may_be_stale)
    return max(reads, key=lambda read: read.started)


def add_stream(history, reader, after, events):
    stream = history.stream(ROOM, reader, after)
    for event in events:
        history.receive(stream, event)


def owed_to_alice(history):
    log = history.logs[ROOM]
    return [e for e in log if e.author != "alice" and (e.content is None or "alice" in e.content)]


@breaks(promises.acknowledged_writes_are_present)
def a_version_is_lost(history):
    history.logs[DOCUMENT].pop()


@breaks(promises.acknowledged_writes_are_present)
def a_message_is_lost(history):
    del history.logs[ROOM][3]


@breaks(promises.acknowledged_writes_are_present)
def a_message_has_another_sender(history):
    history.logs[ROOM][3] = history.logs[ROOM][3]._replace(author="somebody-else")


@breaks(promises.there_is_one_order)
def one_watcher_sees_two_versions_exchanged(history):
    one, other, *_ = history.logs[DOCUMENT]
    history.stream(DOCUMENT, "odd", 0).events += one, other
    history.stream(DOCUMENT, "odd", 0).events += (
        other._replace(position=1),
        one._replace(position=2),
    )


@breaks(promises.there_is_one_order)
def messages_arrive_backwards(history):
    longest(history, ROOM).events.reverse()


@breaks(promises.there_is_one_order)
def a_write_overtakes_one_that_was_acknowledged(history):
    min(acknowledged(history), key=lambda write: write.positions).started = history.now()


@breaks(promises.there_is_one_order)
def a_condition_is_ignored(history):
    write = acknowledged(history)[5]
    write.if_version = write.positions[0] - 2


@breaks(promises.watchers_see_no_gap_or_repeat)
def a_version_is_skipped(history):
    del longest(history, DOCUMENT).events[1]


@breaks(promises.watchers_see_no_gap_or_repeat)
def the_first_version_is_skipped(history):
    del longest(history, DOCUMENT).events[0]


@breaks(promises.watchers_see_no_gap_or_repeat)
def a_version_comes_twice(history):
    events = longest(history, DOCUMENT).events
    events.append(events[-1])


@breaks(promises.watchers_see_no_gap_or_repeat)
def the_last_version_never_comes(history):
    longest(history, DOCUMENT, lambda stream: stream.reaches_the_end).events.pop()


@breaks(promises.nothing_uncommitted_is_seen)
def a_watcher_sees_a_version_that_never_was(history):
    ghost = Event(len(history.logs[DOCUMENT]) + 1, "ghost", "alice", {"a": 1})
    longest(history, DOCUMENT).events.append(ghost)


@breaks(promises.nothing_uncommitted_is_seen)
def a_watcher_sees_half_a_version(history):
    events = longest(history, DOCUMENT).events
    events[0] = events[0]._replace(content=dict([*events[0].content.items()][:1]))


@breaks(promises.nothing_uncommitted_is_seen)
def a_refused_write_is_stored(history):
    acknowledged(history)[0].refused = True


@breaks(promises.nothing_uncommitted_is_seen)
def a_read_shows_other_content(history):
    last_read(history).data["a"] = "ghost"


def first_delete(history):
    logs = history.logs.items()
    return next((topic, e) for topic, log in logs for e in log if e.content == REMOVAL)


@breaks(promises.a_delete_lists_all_that_was_there)
def a_delete_leaves_a_key_out(history):
    topic, event = first_delete(history)
    history.deleted_keys[topic, event.position].pop()


@breaks(promises.nothing_uncommitted_is_seen)
def a_deleted_document_keeps_a_key(history):
    topic, event = first_delete(history)
    history.read(topic, history.now(), event.position, {"a": 1}, may_be_stale=True)


@breaks(promises.reads_are_not_stale)
def a_read_misses_the_last_write(history):
    history.read(DOCUMENT, history.now(), len(history.logs[DOCUMENT]) - 1, {})


@breaks(promises.reads_are_not_stale)
def a_read_goes_back_behind_another(history):
    history.writes.clear()
    last_read(history).version = 0


@breaks(promises.a_key_has_one_effect)
def a_retry_is_stored_again(history):
    log = history.logs[ROOM]
    log.append(log[0]._replace(position=log[-1].position + 1))


@breaks(promises.a_key_has_one_effect)
def a_retry_gets_another_answer(history):
    write = acknowledged(history)[0]
    write.positions.append(write.positions[0] + 1)


@breaks(promises.messages_reach_exactly_their_recipients)
def a_direct_message_reaches_a_third_party(history):
    log = history.logs[ROOM]
    private = next(e for e in log if e.content and "alice" not in (*e.content, e.author))
    add_stream(history, "alice", private.position - 1, [private])


@breaks(promises.messages_reach_exactly_their_recipients)
def a_sender_gets_its_own_message(history):
    own = next(event for event in history.logs[ROOM] if event.content is None)
    add_stream(history, own.author, own.position - 1, [own])


@breaks(promises.messages_reach_exactly_their_recipients)
def a_broadcast_reaches_one_who_never_joined(history):
    event = next(e for e in history.logs[ROOM] if e.content is None and e.author != OUTSIDER)
    add_stream(history, OUTSIDER, event.position - 1, [event])


@breaks(promises.messages_reach_exactly_their_recipients)
def a_broadcast_reaches_one_who_joined_after_it(history):
    for join in history.joins_of(ROOM, LATECOMER):
        join.started, join.finished = history.now(), math.inf


@breaks(promises.messages_reach_exactly_their_recipients)
def the_last_message_never_comes(history):
    last = owed_to_alice(history)[-1]
    for stream in history.streams:
        if stream.reader == "alice" and last in stream.events:
            stream.events.remove(last)


@breaks(promises.messages_reach_exactly_their_recipients)
def one_subscription_skips_a_message(history):
    first, _, third, *_ = owed_to_alice(history)
    add_stream(history, "alice", 0, [first, third])


@breaks(promises.messages_reach_exactly_their_recipients)
def an_acknowledged_message_comes_again(history):
    first = owed_to_alice(history)[0]
    history.finish(history.ack(ROOM, "alice", first.position))
    add_stream(history, "alice", None, [first])


@breaks(promises.messages_reach_exactly_their_recipients)
def an_unacknowledged_message_does_not_come_again(history):
    history.acks.clear()
    history.streams[:] = []
    add_stream(history, "alice", None, owed_to_alice(history)[1:])


@breaks(promises.a_rollback_restores_its_version)
def a_rollback_restores_another_version(history):
    write = next(
        w for w in acknowledged(history) if w.content not in (REMOVAL, {}) and w.positions[0] > 1
    )
    write.rollback_to = write.positions[0] - 1


@breaks(promises.a_prefix_leaves_out_only_other_keys)
def a_watcher_of_a_prefix_misses_a_version(history):
    del history.prefix_streams[0].events[0]


def three_chats(history, online_only):
    events = []
    for seq in (1001, 1002, 1003):
        history.acknowledge(write := history.chat("alice", online_only), seq)
        events.append(Event(seq, write.key, "alice", None))
    return events


@breaks(promises.a_visitor_misses_nothing_unawares)
def an_online_only_message_is_skipped_with_no_gap(history):
    visit = history.visit(True)
    visit.subscriptions.append(Listening(opened=0, events=three_chats(history, True)[::2]))


@breaks(promises.a_visitor_misses_nothing_unawares)
def an_online_only_message_is_stored(history):
    history.stored_chatter += three_chats(history, True)


@breaks(promises.a_visitor_misses_nothing_unawares)
def a_message_outlasts_a_leave(history):
    events = three_chats(history, False)
    history.visit(True).subscriptions.append(Listening(events=events))


@breaks(promises.waiting_messages_are_counted_exactly)
def a_waiting_broadcast_is_not_counted(history):
    room, seq, _, _ = history.tables["n1"]["broadcasts"][-1]
    history.tables["n1"]["broadcasts"].append((room, seq + 1000, "nobody", 0))


@breaks(promises.files_come_back_exactly)
def a_file_loses_its_carriage_returns(history):
    for change in history.platform.changes.values():
        change.file.text = change.file.text.replace("\r", "")


@breaks(promises.nothing_stored_fails_its_schema)
def a_refused_value_is_stored(history):
    history.platform.changes[PAIR[1], 1].changed["n"] = "-1"


@breaks(promises.documents_change_together)
def half_of_a_write_is_stored(history):
    record = history.platform
    record.order = [each for each in record.order if each[1] != (PAIR[1], 1)]


@breaks(promises.documents_change_together)
def half_of_a_write_arrives_alone(history):
    history.platform.followings[0].notices.append([(PAIR[0], 1)])


@breaks(promises.watch_all_has_no_gap_or_repeat)
def watch_all_skips_a_notice(history):
    del max(history.platform.followings, key=lambda each: len(each.notices)).notices[0]


@breaks(promises.watch_all_has_no_gap_or_repeat)
def a_snapshot_shows_a_later_version(history):
    history.platform.followings[0].snapshot.append((PAIR[0], 1000))


@breaks(promises.a_redacted_secret_is_gone)
def a_secret_stays_in_a_row(history):
    history.platform.redacted.append("password")


@breaks(promises.replicas_are_identical)
def one_replica_lacks_a_row(history):
    history.tables["n3"]["idempotency_keys"].pop()


@pytest.mark.parametrize(("promise", "doctor"), DOCTORINGS)
def test_a_doctored_history_is_caught(true_history, promise, doctor):
    history = copy.deepcopy(true_history)
    doctor(history)
    with pytest.raises(AssertionError, match=promise.__name__):
        promises.check_promises(history)


def test_every_promise_has_a_doctored_history():
    assert {each.values[0] for each in DOCTORINGS} == set(promises.PROMISES)


def test_a_run_in_which_nothing_happened_does_not_pass():
    history = History()
    history.tables = {"n1": {}, "n2": {}}
    with pytest.raises(AssertionError):
        promises.check_promises(history)
