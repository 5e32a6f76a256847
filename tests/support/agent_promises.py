"""The promises of leases, locks, tasks and conversation, as functions of a History."""

import itertools
import json
import math
from collections import defaultdict

from support.agent_team import STRANGER

# Each step of log time is rounded to a millisecond.
_ROUNDING_SECONDS = 0.005


def a_lock_has_one_holder(history):
    """By the holders' own beliefs, and by every listing."""
    record = history.agents
    for line in _grouped(record.holdings, "lock").values():
        yield from _overlaps(record, line)
    by_id, writers = {held.id: held for held in record.holdings}, _with_writes(record)
    for asked, name, fence, holder in record.listings:
        if (held := by_id.get(fence)) and (held.lock, held.holder) != (name, holder):
            yield f"{holder} was listed with {name} and the fence of {held}"
        if fence not in writers and record.ended.get(fence, math.inf) < asked:
            yield f"{name} was listed with fence {fence}, after that had ended"


def waiters_get_a_lock_in_order_and_fences_rise(history):
    record = history.agents
    for line in _grouped(record.holdings, "lock").values():
        for first, second in itertools.permutations(line, 2):
            if first.granted < second.asked:
                if first.id >= second.id:
                    yield f"{second} has no higher fence than {first}"
                if second.held_from < record.relied_on_until(first) - _ROUNDING_SECONDS:
                    yield f"{second} passed {first}"


def a_lost_fence_writes_nothing(history):
    """Not after a refusal, and not after the next holder has the lock."""
    record = history.agents
    for branch, changes in record.changes.items():
        fences = [
            (change.version, write.fence)
            for change in changes
            if (write := record.writes.get(change.comment)) and write.fence
        ]
        for (_, earlier), (version, later) in itertools.pairwise(fences):
            if later < earlier:
                yield f"version {version} of {branch} has fence {later}, after {earlier}"
        for held in record.holdings:
            if held.lock == branch and held.found_version is not None:
                for version, fence in fences:
                    if fence < held.id and version > held.found_version:
                        yield f"fence {fence} wrote version {version} during {held}"
    for label, write in record.writes.items():
        stored = [c.version for c in record.changes.get(write.branch, ()) if c.comment == label]
        if stored != ([] if write.version is None else [write.version]):
            yield f"{write} made the versions {stored}"
        ended = record.ended.get(write.fence or write.lease, math.inf)
        if ended <= write.started and not write.is_refused:
            yield f"{write} was accepted, though its lease had ended at {ended}"


def a_lease_never_ends_early(history):
    record = history.agents
    for held in record.holdings:
        ended = record.ended.get(held.id, math.inf)
        if ended < record.relied_on_until(held) - _ROUNDING_SECONDS:
            yield f"{held} had ended at {ended}"


def a_new_leader_starts_a_lease_afresh(history):
    record = history.agents
    listed_at = {fence: asked for asked, _, fence, _ in sorted(record.listings)}
    writers = _with_writes(record)
    for held in record.holdings:
        ended = record.ended.get(held.id, math.inf)
        if held.id in writers or record.given_up.get(held.id, math.inf) <= ended:
            continue
        for earliest, latest in record.elections:
            has_survived = latest <= listed_at.get(held.id, -math.inf)
            if has_survived and ended < earliest + held.ttl - _ROUNDING_SECONDS:
                yield f"{held} had ended at {ended}, with a leader of {earliest} or later"


def leased_keys_go_and_no_others(history):
    """Every lease has ended by the end."""
    record = history.agents
    for branch, changes in record.changes.items():
        leased = set()
        for change in changes:
            write = record.writes.get(change.comment)
            if not write and (change.changed or not leased.issuperset(change.deleted)):
                yield f"nobody wrote version {change.version} of {branch}: {change}"
            leased -= {*change.changed, *change.deleted}
            leased |= set(change.changed if write and write.lease else ())
        if leased:
            yield f"{branch} still has {sorted(leased)}"


def a_task_has_one_claim(history):
    """A claim that is lost finishes nothing."""
    record = history.agents
    for claims in _grouped(record.holdings, "task").values():
        yield from _overlaps(record, claims)
        for claim in (each for each in claims if each.state):
            later = (each.granted for each in claims if each.id > claim.id)
            if min([record.ended.get(claim.id, math.inf), *later]) < claim.finished:
                yield f"{claim} was accepted after it was lost"


def attempts_are_bounded_and_delays_kept(history):
    record = history.agents
    for seq, claims in _grouped(record.holdings, "task").items():
        if not (task := record.tasks.get(seq)):
            yield f"nobody sent the task of {claims[0]}"
            continue
        least, not_before = 1, task.not_before
        for claim in claims:
            if not least <= claim.attempt <= task.max_attempts:
                yield f"{claim} is not attempt {least} to {task.max_attempts}"
            if claim.granted < not_before - _ROUNDING_SECONDS:
                yield f"{claim} came before {not_before}"
            least = claim.attempt + (not (claim.state and claim.outcome == "unstarted"))
            not_before = claim.finished + claim.delay if claim.state else not_before


def a_task_ends_once_and_its_sender_is_told(history):
    record = history.agents
    notices = _grouped([each for each in record.messages.values() if each.outcome], "reply_to")
    for seq in (notices.keys() | record.left_tasks.keys()) - record.tasks.keys():
        yield f"nobody sent task {seq}"
    all_claims = _grouped(record.holdings, "task")
    for seq, task in record.tasks.items():
        if len(notices[seq]) != 1:
            yield f"the sender of task {seq} was told {len(notices[seq])} times"
            continue
        (notice,), claims = notices[seq], all_claims[seq]
        outcome, payload = notice.outcome, json.loads(notice.payload)
        if notice.to.names != [task.sender] or task.told not in (None, outcome):
            yield f"{task} has the notice {notice}"
        is_kept = outcome == "dead" and not task.is_cleared
        if (left := record.left_tasks.get(seq)) != ("dead" if is_kept else None):
            yield f"task {seq} is {outcome}, and its row is {left}"
        endings = [(c.id, c.state) for c in claims if c.state in ("done", "dead")]
        if endings and endings != [(claims[-1].id, outcome)]:
            yield f"task {seq} is {outcome}, and was ended by {endings}, of {claims}"
        if outcome == "done" and endings != [(payload, outcome)]:
            yield f"task {seq} has the result of claim {payload}, and was ended by {endings}"
        has_failed = any(claim.state and claim.outcome == "fail" for claim in claims)
        if outcome == "dead" and not has_failed and payload["attempts"] != task.max_attempts:
            yield f"{task} is dead after {payload['attempts']} attempts"


def an_answer_is_the_first_reply_of_one_who_was_asked(history):
    """And with `once`, each of them makes one."""
    record = history.agents
    replies = _grouped(record.messages.values(), "reply_to")
    for question in record.questions:
        stored = [
            (each.seq, each.sender.agent_id)
            for each in replies[question.seq]
            if each.sender.agent_id in question.asked
        ]
        if len({sender for _, sender in stored}) != len(stored):
            yield f"{question} has the replies {stored}"
        for reply in (each for each in question.replies if (each.seq, each.sender) not in stored):
            yield f"{reply} was acknowledged, and the replies are {stored}"
        if question.answer not in (None, min(stored, default=[None])[0]):
            yield f"{question} was answered, of {stored}"


def no_third_party_sees_a_direct_message(history):
    record = history.agents
    for viewer, route, seq in sorted(record.shown):
        if not (message := record.messages.get(seq)):
            yield f"{route} showed {viewer} seq {seq}, which is no stored message"
        elif message.HasField("to") and viewer not in (message.sender.agent_id, *message.to.names):
            yield f"{route} showed {viewer} {message}"


def shared_history_is_all_since_it_was_set(history):
    record = history.agents
    earliest, latest = record.sharing or (math.inf, math.inf)
    seen = {seq for viewer, _, seq in record.shown if viewer == STRANGER}
    for sent in record.broadcasts:
        if sent.acknowledged < earliest and sent.seq in seen:
            yield f"a stranger saw {sent}, which is private"
        for asked, least, seqs in record.pages:
            is_owed = latest < sent.started and sent.acknowledged < asked and sent.seq >= least
            if is_owed and sent.seq not in seqs:
                yield f"a stranger's page {seqs} lacks {sent}"


AGENT_PROMISES = (
    a_lock_has_one_holder,
    waiters_get_a_lock_in_order_and_fences_rise,
    a_lost_fence_writes_nothing,
    a_lease_never_ends_early,
    a_new_leader_starts_a_lease_afresh,
    leased_keys_go_and_no_others,
    a_task_has_one_claim,
    attempts_are_bounded_and_delays_kept,
    a_task_ends_once_and_its_sender_is_told,
    an_answer_is_the_first_reply_of_one_who_was_asked,
    no_third_party_sees_a_direct_message,
    shared_history_is_all_since_it_was_set,
)


def _grouped(records, attribute):
    """Leases come in order of id."""
    groups = defaultdict(list)
    for record in sorted(records, key=lambda each: getattr(each, "id", 0)):
        if key := getattr(record, attribute):
            groups[key].append(record)
    return groups


def _with_writes(record):
    """A lock that is lost stays listed until its write is over."""
    return {write.fence or write.lease for write in record.writes.values()}


def _overlaps(record, holdings):
    for one, other in itertools.combinations(holdings, 2):
        until = min(map(record.relied_on_until, (one, other)))
        if max(one.held_from, other.held_from) < until - _ROUNDING_SECONDS:
            yield f"{one} and {other} were both relied on"
