"""The promises, as functions of a History. Each yields a line for every breach that it finds."""

import bisect
import itertools
import json
import math
from collections import Counter, defaultdict

from support.agent_promises import AGENT_PROMISES
from support.history import PREFIX, REMOVAL
from support.platform_team import PAIR, file_text


def acknowledged_writes_are_present(history):
    for write in history.writes:
        for position in write.positions:
            stored = _event_at(history, write.topic, position)
            if stored != (position, write.key, write.author, write.content):
                yield f"{write} was acknowledged, but its place holds {stored}"


def there_is_one_order(history):
    """All readers see it, and it respects conditions and what was acknowledged earlier."""
    first_seen = {}
    for stream in history.streams:
        for event in stream.events:
            if (other := first_seen.setdefault((stream.topic, event.position), event)) != event:
                yield f"{stream.reader} saw {event} in {stream.topic.name}, and another {other}"
        for earlier, later in itertools.pairwise(stream.events):
            if later.position < earlier.position:
                yield f"{stream.reader} saw {later} after {earlier}"
    writes = {write.key: write for write in history.writes}
    for topic, log in history.logs.items():
        latest_start = -1
        for event in (event for event in log if event.key in writes):
            write = writes[event.key]
            if write.acknowledged < latest_start:
                yield f"{write} comes after a write that began once it was acknowledged"
            before = _event_at(history, topic, event.position - 1)
            was_absent = before and before.content == REMOVAL
            if write.if_version not in (None, event.position - 1, 0 if was_absent else None):
                yield f"{write} became version {event.position}"
            latest_start = max(latest_start, write.started)


def watchers_see_no_gap_or_repeat(history):
    for stream in (stream for stream in history.streams if not stream.topic.is_room):
        for due, event in enumerate(stream.events, stream.after + 1):
            if event.position != due:
                yield f"{stream.reader} got version {event.position} in place of {due}"
                break
        newest = len(history.logs[stream.topic])
        if stream.reaches_the_end and stream.cursor < newest:
            yield f"{stream.reader} stopped at version {stream.cursor} of {newest}"


def nothing_uncommitted_is_seen(history):
    """Nor is anything stored that nobody wrote, or whose writer was refused."""
    for stream in history.streams:
        for event in stream.events:
            if (stored := _event_at(history, stream.topic, event.position)) != event:
                yield f"{stream.reader} saw {event}, but its place holds {stored}"
    asked = {w.key: (w.topic, w.author, w.content) for w in history.writes if not w.refused}
    for topic, log in history.logs.items():
        for event in log:
            if asked.get(event.key) != (topic, event.author, event.content):
                yield f"{event} in {topic.name} was never written, or was refused"
    for topic, reads in _by_topic(history.reads).items():
        log, content, version = history.logs[topic], {}, 0
        for read in sorted(reads, key=lambda read: read.version):
            for event in log[version : read.version]:
                content = _after(content, event)
            version = read.version
            if version > len(log) or read.data != content:
                yield f"{read} is not that version's content, {content}"


def a_delete_lists_all_that_was_there(history):
    """A client of the first release knows of it only by its keys. It never deletes nothing."""
    for topic, log in history.logs.items():
        keys = None
        for event in () if topic.is_room else log:
            if event.content != REMOVAL:
                keys = set(_after(dict.fromkeys(keys or (), 0), event))
                continue
            if keys is None or history.deleted_keys[topic, event.position] != sorted(keys):
                yield f"{event} in {topic.name} does not list what there was, {keys}"
            keys = None


def a_rollback_restores_its_version(history):
    for topic, writes in _by_topic(w for w in history.writes if w.rollback_to).items():
        contents = list(itertools.accumulate(history.logs[topic], _after, initial={}))
        for write in writes:
            for position in (each for each in write.positions if each < len(contents)):
                if contents[position] != contents[write.rollback_to]:
                    yield f"{write} gave {contents[position]}, not {contents[write.rollback_to]}"


def a_prefix_leaves_out_only_other_keys(history):
    for stream in history.prefix_streams:
        due, content = [], {}
        for event in history.logs[stream.topic]:
            changed = dict.fromkeys(content) if event.content == REMOVAL else event.content
            if part := {key: value for key, value in changed.items() if key.startswith(PREFIX)}:
                due.append((event.position, part))
            content = _after(content, event)
        seen = [(event.position, event.content) for event in stream.events]
        if seen != due[: None if stream.reaches_the_end else len(seen)]:
            yield f"{stream.reader} got {seen[-3:]} in {stream.topic.name}, of {due[-3:]}"


def a_visitor_misses_nothing_unawares(history):
    """An online_only message is never stored, and a leave gives up all that was waiting."""
    by_key = {write.key: write for write in history.chatter}
    for event in (event for event in history.stored_chatter if by_key[event.key].online_only):
        yield f"{event} was online_only, and is stored"
    sent = {write.positions[0]: write for write in history.chatter if write.positions}
    for visit in history.visits:
        for listening in (each for each in visit.subscriptions if each.events):
            events, gaps = listening.events, listening.gaps
            # A resume tells of what was missed meanwhile, before it goes on to live messages.
            is_told = listening.is_resumed and by_key[events[-1].key].started > listening.opened
            seqs = [event.position for event in events]
            if seqs != sorted(set(seqs)):
                yield f"the visitor got {seqs}"
            for event in events:
                if (write := by_key[event.key]).positions[:1] not in ([], [event.position]):
                    yield f"the visitor got {event}, which was acknowledged as {write.positions}"
                if visit.is_sure_to_have_left and write.acknowledged < visit.started:
                    yield f"the visitor got {event}, from before it came back"
            for seq in (seq for seq in range(seqs[0], seqs[-1]) if seq in sent and seq not in seqs):
                is_owed = is_told or sent[seq].started > listening.opened
                if not sent[seq].online_only or (is_owed and not any(seq <= gap for gap in gaps)):
                    yield f"the visitor was not sent {sent[seq]}, between {seqs[0]} and {seqs[-1]}"


def waiting_messages_are_counted_exactly(history):
    for node, tables in history.tables.items():
        for room_id, room, _, _, _, _, _, waiting, *_ in tables.get("rooms", ()):
            owed = 0
            for _, name, joined_after, _, acked, *_ in (
                m for m in tables["members"] if m[0] == room
            ):
                directs = (d for d in tables["directs"] if d[:2] == (room_id, name))
                owed += sum(seq > acked for _, _, seq, _ in directs)
                broadcasts = (b for b in tables["broadcasts"] if b[0] == room_id and b[2] != name)
                if joined_after is not None:
                    owed += sum(seq > max(acked, joined_after) for _, seq, _, _ in broadcasts)
            if waiting != owed:
                yield f"{node} counts {waiting} waiting in {room}, and {owed} are"


def reads_are_not_stale(history):
    writes = _by_topic(history.writes)
    for topic, reads in _by_topic(history.reads).items():
        known = [(w.acknowledged, w.positions[0]) for w in writes[topic] if w.positions]
        known_before = _highest_before(known + [(read.finished, read.version) for read in reads])
        for read in reads:
            if not read.may_be_stale and read.version < (known := known_before(read.started)):
                yield f"{read} began after version {known} was known"


def a_key_has_one_effect(history):
    counts = Counter(event.key for log in history.logs.values() for event in log)
    for key, count in counts.items():
        if count > 1:
            yield f"{key} took effect {count} times"
    for write in history.writes:
        if len(set(write.positions)) > 1 or (write.positions and write.refused):
            yield f"{write} got different answers"


def messages_reach_exactly_their_recipients(history):
    """In room order, once in each subscription, and again in the next until acknowledged."""
    inboxes = defaultdict(list)
    for stream in (stream for stream in history.streams if stream.topic.is_room):
        inboxes[stream.topic, stream.reader].append(stream)
    for (room, reader), streams in inboxes.items():
        received = {event.position for stream in streams for event in stream.events}
        owed = _owed_seqs(history, room, reader, received)
        if strays := received - set(owed):
            yield f"{reader} got {sorted(strays)} in {room.name}, which were for others"
        if any(s.reaches_the_end for s in streams) and (missed := set(owed) - received):
            yield f"{reader} never got {sorted(missed)} in {room.name}"
        acks = [ack for ack in history.acks if (ack.topic, ack.identity) == (room, reader)]
        surely_acked = _highest_before((ack.finished, ack.seq) for ack in acks)
        maybe_acked = _highest_before((ack.started, ack.seq) for ack in acks)
        for stream in (stream for stream in streams if stream.events):
            seqs = [event.position for event in stream.events]
            start = bisect.bisect_left(owed, seqs[0])
            if seqs != owed[start : start + len(seqs)]:
                yield f"{reader} got {seqs} in {room.name}, of {owed[start : start + len(seqs)]}"
            least = most = stream.after
            if stream.after is None:
                least, most = surely_acked(stream.started), maybe_acked(stream.first_event_at)
            if seqs[0] <= least:
                yield f"{reader} got {seqs[0]} in {room.name} again, being at {least}"
            if start and owed[start - 1] > most:
                yield f"{reader} was not sent {owed[start - 1]} in {room.name}, being at {most}"


def files_come_back_exactly(history):
    record = history.platform
    for version, text in record.files.items():
        stored = record.changes.get(version)
        if stored is None or (stored.file.text != text and not stored.redacted_file):
            yield f"{version} was acknowledged as {text!r}, and is {stored}"
    for version, text, data in record.reads:
        keys_as_file = file_text(data["n"], json.loads(data["password"]))
        if not text == keys_as_file == record.changes[version].file.text:
            yield f"{version} was read as {text!r}, with {data}"


def nothing_stored_fails_its_schema(history):
    for version, change in history.platform.changes.items():
        if "n" in change.changed and int(change.changed["n"]) < 0:
            yield f"{version} is {change}"


def documents_change_together(history):
    record = history.platform
    pairs = [version for _, version in record.order if version[0] in PAIR]
    comments = [record.changes[version].comment for version in pairs]
    if [name for name, _ in pairs] != [*PAIR] * (len(pairs) // 2) or comments[::2] != comments[
        1::2
    ]:
        yield f"the pair's versions are {list(zip(pairs, comments, strict=True))}"
    for comment in (each for each in record.pairs if comments.count(each) != 2):
        yield f"the pair {comment} was acknowledged, and made {comments.count(comment)} versions"
    for notice in (notice for each in record.followings for notice in each.notices):
        if notice[-1][0] == PAIR[0]:
            yield f"a notice ends within a write: {notice}"


def watch_all_has_no_gap_or_repeat(history):
    order = history.platform.order
    for following in history.platform.followings:
        before = dict(version for at, version in order if at <= following.position)
        loaded = None if following.is_loaded else len(following.snapshot)
        if following.snapshot != sorted(before.items())[:loaded]:
            yield f"the snapshot at {following.position} was {following.snapshot}, not {before}"
        seen = [version for notice in following.notices for version in notice]
        due = [version for at, version in order if at > following.position]
        if seen != due[: None if following.is_current else len(seen)]:
            yield f"watch_all got {seen[-4:]} of {due[: len(seen) + 1][-4:]}"


def a_redacted_secret_is_gone(history):
    for trace in history.platform.traces:
        yield f"{trace} has a secret, though its node had reported it erased"
    for node, tables in history.tables.items():
        rows = repr(tables) if history.platform.redacted else ""
        for secret in (each for each in history.platform.redacted if each in rows):
            yield f"a row of {node} has {secret}"


def replicas_are_identical(history):
    (first, expected), *others = history.tables.items()
    for node, tables in others:
        for table in sorted(expected.keys() | tables.keys()):
            if tables.get(table, []) != expected.get(table, []):
                yield f"{node} and {first} differ in {table}"


PROMISES = (
    acknowledged_writes_are_present,
    there_is_one_order,
    watchers_see_no_gap_or_repeat,
    nothing_uncommitted_is_seen,
    a_delete_lists_all_that_was_there,
    a_rollback_restores_its_version,
    a_prefix_leaves_out_only_other_keys,
    a_visitor_misses_nothing_unawares,
    waiting_messages_are_counted_exactly,
    reads_are_not_stale,
    a_key_has_one_effect,
    messages_reach_exactly_their_recipients,
    files_come_back_exactly,
    nothing_stored_fails_its_schema,
    documents_change_together,
    watch_all_has_no_gap_or_repeat,
    a_redacted_secret_is_gone,
    replicas_are_identical,
)


def check_promises(history):
    breaches = [
        f"{promise.__name__}: {breach[:400]}"
        for promise in (*PROMISES, *AGENT_PROMISES)
        for breach in itertools.islice(promise(history), 3)
    ]
    assert not breaches, "\n".join(breaches)
    # An empty history breaks no promise either.
    for is_room in (False, True):
        assert any(w.positions for w in history.writes if w.topic.is_room == is_room)
        assert any(s.events for s in history.streams if s.topic.is_room == is_room)
    assert history.reads
    assert len(history.tables) > 1


def _after(content, event):
    merged = {} if event.content == REMOVAL else content | event.content
    return {key: value for key, value in merged.items() if value is not None}


def _event_at(history, topic, position):
    log = history.logs[topic]
    index = bisect.bisect_left(log, position, key=lambda event: event.position)
    return log[index] if index < len(log) and log[index].position == position else None


def _by_topic(records):
    groups = defaultdict(list)
    for record in records:
        groups[record.topic].append(record)
    return groups


def _highest_before(moments):
    """Given (time, value) pairs, return a function from a time to the highest value before it."""
    moments = sorted(moments)
    highest = list(itertools.accumulate((value for _, value in moments), max, initial=0))
    return lambda time: highest[bisect.bisect_left(moments, time, key=lambda pair: pair[0])]


def _owed_seqs(history, room, reader, received):
    """A broadcast sent while the reader was joining is owed if it, or an earlier one, arrived."""
    joins, writes = history.joins_of(room, reader), {w.key: w for w in history.writes}
    began = min((join.started for join in joins), default=math.inf)
    finished = min((join.finished for join in joins), default=math.inf)
    owed, is_member = [], False
    for event in history.logs[room]:
        if event.author == reader or event.key not in writes:
            continue
        if event.content is None and not is_member:
            write = writes[event.key]
            overlaps = bool(joins) and write.acknowledged > began
            is_member = write.started > finished or (overlaps and event.position in received)
        if is_member if event.content is None else reader in event.content:
            owed.append(event.position)
    return owed
