"""A team of agents' work under faults: leases, locks, tasks, questions and history.

Each job is a generator. It yields an identity with a request, which is retried until it is
answered, and is sent the answer or the refusal. A wait that is still open after WAIT_SECONDS gives
None. It yields a number to pause for that long. So the simulator and real clusters run the same
jobs.
"""

import base64
import itertools
import json

from raftcast.core.errors import Conflict, Forbidden, NotFound, RaftcastError
from raftcast.protos import access_pb2, broker_pb2, leases_pb2, queues_pb2, watch_pb2

from support.agent_record import PROJECT, QUEUE, ROOM, Holding, Question, Sent, Task, Write

ADMIN = "root"
LEAD, WORKERS = "lead", ("ann", "ben", "cy")
BYSTANDER = "bystander"  # A member, to whom nobody writes directly.
STRANGER = "stranger"  # Never joins.
GUEST = "guest"  # Joins and is removed, again and again.
LOCKS = "plain", "checked"  # Each guards the document of its name. The second has a schema.
SERVICES = "services", "checked-services"  # Documents of leased keys.
WAIT_SECONDS = 0.5
_GRANTS = f"write:{PROJECT}/*", f"room:{ROOM}", "lock:*"
_TTLS = 2, 2, 3
_FROZEN_SECONDS = 1.2  # Beyond the ttl: a lease ends within a second of that.
_ENDING_SECONDS = 1  # One that is given up during its write keeps its keys for at most that long.
_LONG_TTL = 600


def _accepted(answer):
    assert not isinstance(answer, RaftcastError), answer
    return answer


def _is_conflict(answer):
    return isinstance(answer, Conflict) or not _accepted(answer)


def _effect(answer):
    return [getattr(answer, field, None) for field in ("lease", "version", "seq", "state")]


class Team:
    """`start` runs another job beside the present one."""

    def __init__(self, record, rng, now, start):
        self.record, self._rng, self._now, self._start = record, rng, now, start
        self._numbers, self._has_guest = itertools.count(1), False
        self.is_finishing = False
        self.tokens = {
            name: "rct_" + base64.urlsafe_b64encode(rng.randbytes(32)).decode()[:43]
            for name in (LEAD, *WORKERS, BYSTANDER, STRANGER, GUEST)
        }

    def label(self):
        return f"a{next(self._numbers)}"

    def set_up(self):
        for name, secret in self.tokens.items():
            token = {"identity": name, "grants": _GRANTS, "secret": secret}
            _accepted((yield ADMIN, access_pb2.CreateTokenRequest(**token)))
        schema = {"pattern": f"{PROJECT}/checked*", "schema": "{}"}
        _accepted((yield from self._write(ADMIN, watch_pb2.SetSchemaRequest, **schema)))
        for branch in LOCKS:
            yield from self._publish(LEAD, branch, ["n"])
        for name in (LEAD, *WORKERS, BYSTANDER):
            _accepted((yield name, broker_pb2.JoinRequest(room=ROOM)))
        self.record.is_set_up = True

    def any_job(self):
        jobs = {
            self._contend: 4,
            self._hand_over_during_a_write: 3,
            self._abandon_a_lock: 2,
            self._register: 2,
            self._unlock: 1,
            self._delegate: 3,
            self._work: 4,
            self._converse: 1,
            self._pry: 1,
            self._host_a_guest: 0.5,
            self._share_history: 0.5,
        }
        return self._rng.choices(list(jobs), jobs.values())[0]()

    def finish(self):
        """The last job."""
        request = queues_pb2.ListQueuesRequest(room=ROOM)
        while any(
            queue.waiting or queue.delayed or queue.claimed
            for queue in _accepted((yield LEAD, request)).queues
        ):
            yield from self._work()
        yield _ENDING_SECONDS

    def _write(self, who, kind, **fields):
        return self._send(who, kind(idempotency_key=self.label(), **fields))

    def _send(self, who, request):
        """Now and then the answer is taken as lost, and the write is made again."""
        answer = yield who, request
        if any(effect := _effect(answer)) and self._rng.random() < 0.1:
            assert _effect(again := (yield who, request)) == effect, (answer, again)
        return answer

    # Leases

    def _obtain(self, who, kind, ttl=None, **fields):
        """Return the answer too. A refusal, or an empty queue, gives no lease."""
        ttl, asked = ttl or self._rng.choice(_TTLS), self._now()
        answer = yield from self._write(who, kind, ttl_ms=ttl * 1000, **fields)
        if _is_conflict(answer) or not answer.lease:
            return None, answer
        held = Holding(answer.lease, who, ttl, asked, self._now(), asked + ttl, fields.get("name"))
        self.record.holdings.append(held)
        return held, answer

    def _renew(self, held):
        sent = self._now()
        if _accepted((yield held.holder, leases_pb2.RenewRequest(leases=[held.id]))).lost:
            self.record.note_ended(held.id, self._now())
            return False
        held.trusted_until = sent + held.ttl
        return True

    def _release(self, held):
        self.record.note_given_up(held.id, self._now())
        _accepted((yield held.holder, leases_pb2.ReleaseRequest(leases=[held.id])))
        self.record.note_ended(held.id, self._now())

    def _lose(self, held):
        """Its holder goes on as if it had not."""
        if self._rng.random() < 0.5:
            yield from self._release(held)
        else:
            yield held.ttl + _FROZEN_SECONDS

    def _register(self):
        rng, branch = self._rng, self._rng.choice(SERVICES)
        held, _ = yield from self._obtain(who := rng.choice(WORKERS), leases_pb2.LeaseRequest)
        keys = [f"{held.id}-{n}" for n in range(rng.choice([2, 3]))]
        if (yield from self._publish(who, branch, keys, lease=held.id)):
            if rng.random() < 0.3:
                yield from self._publish(LEAD, branch, keys[1:])
            if rng.random() < 0.5:
                yield from self._renew(held)
            yield rng.uniform(0, held.ttl + _FROZEN_SECONDS)
            if keys[0] not in (yield from self._get(who, branch)).data:
                self.record.note_ended(held.id, self._now())
        if rng.random() < 0.3:
            self._start(self._publish(who, branch, [f"{held.id}-late"], lease=held.id))
        yield from self._release(held)

    # Locks

    def _get(self, who, branch):
        return _accepted((yield who, watch_pb2.GetRequest(project=PROJECT, branch=branch)))

    def _publish(self, who, branch, keys, **guards):
        values = dict.fromkeys(keys, str(next(self._numbers)))
        fields = {"project": PROJECT, "branch": branch, "set": values}
        return self._change(who, branch, watch_pb2.PublishRequest, fields, **guards)

    def _change(self, who, branch, kind, fields, fence=0, lease=0):
        """Return whether it was accepted."""
        label = self.label()
        write = self.record.writes[label] = Write(branch, self._now(), fence, lease)
        guards = {name: value for name, value in (("fence", fence), ("lease", lease)) if value}
        answer = yield from self._write(who, kind, comment=label, **fields, **guards)
        if _is_conflict(answer):
            assert guards, answer
            write.is_refused = True
            self.record.note_ended(fence or lease, self._now())
        else:
            result = answer.results[0] if kind is watch_pb2.PublishManyRequest else answer
            write.version = None if result.unchanged else result.version
        return not write.is_refused

    def _write_fenced(self, held):
        scope = {"project": PROJECT, "branch": held.lock}
        values = dict.fromkeys("abc"[: self._rng.choice([1, 3])], str(next(self._numbers)))
        source = {"from_project": PROJECT, "from_branch": LOCKS[held.lock == LOCKS[0]]}
        kind, fields = self._rng.choice(
            [
                *[(watch_pb2.PublishRequest, scope | {"set": values})] * 3,
                (watch_pb2.PublishManyRequest, {"writes": [scope | {"set": values}]}),
                (watch_pb2.RollbackRequest, scope | {"version": 1}),
                (watch_pb2.PromoteRequest, scope | source),
            ]
        )
        return self._change(held.holder, held.lock, kind, fields, fence=held.id)

    def _wait_for_turn(self, held, meanwhile):
        request = leases_pb2.WaitForLockRequest(name=held.lock, lease=held.id)
        while (answer := (yield held.holder, request)) is None:
            if self.is_finishing:
                return
            yield from meanwhile()
        if _is_conflict(answer):
            self.record.note_ended(held.id, self._now())
        else:
            held.held_from = self._now()

    def _contend(self):
        rng, name = self._rng, self._rng.choice(LOCKS)
        fields = {"name": name, "wait": rng.random() < 0.9}
        held, answer = yield from self._obtain(
            rng.choice(WORKERS), leases_pb2.LockRequest, **fields
        )
        if not held:
            assert not fields["wait"], answer
            return
        if answer.held:
            held.held_from = held.granted
        else:
            yield from self._wait_for_turn(held, lambda: self._renew(held))
        if held.has_held:
            held.found_version = (yield from self._get(held.holder, name)).version
            if rng.random() < 0.3:
                yield from self._lose(held)
            if rng.random() < 0.3:  # It lets go with the write under way.
                self._start(self._write_fenced(held))
            else:
                yield from self._write_fenced(held)
        yield from self._release(held)

    def _list_locks(self, prefix=""):
        sent = self._now()
        locks = _accepted((yield LEAD, leases_pb2.ListLocksRequest(prefix=prefix))).locks
        self.record.listings += [(sent, each.name, each.fence, each.holder) for each in locks]
        return locks

    def _holder_and_waiter(self, name):
        """Of a new lock. The waiter's own lease is safe."""
        held, _ = yield from self._obtain(WORKERS[0], leases_pb2.LockRequest, name=name)
        held.held_from = held.granted
        waiter, _ = yield from self._obtain(
            WORKERS[1], leases_pb2.LockRequest, _LONG_TTL, name=name, wait=True
        )
        return held, waiter

    def _hand_over_during_a_write(self):
        held, waiter = yield from self._holder_and_waiter(name := f"{LOCKS[1]}-{self.label()}")
        self._start(self._publish(held.holder, name, ["a"], fence=held.id))
        yield from self._list_locks(name)
        self._start(self._release(held))
        yield from self._wait_for_turn(waiter, lambda: self._list_locks(name))
        if waiter.has_held:
            waiter.found_version = (yield from self._get(waiter.holder, name)).version
        yield from self._release(waiter)

    def _abandon_a_lock(self):
        """The waiter sees just when it ends."""
        held, waiter = yield from self._holder_and_waiter(name := f"file/{self.label()}/")
        if self._rng.random() < 0.7:
            yield from self._renew(held)
        yield from self._wait_for_turn(waiter, lambda: self._list_locks(name))
        if waiter.has_held:
            self.record.note_ended(held.id, waiter.held_from)
        yield from self._release(waiter)

    def _unlock(self):
        for lock in (yield from self._list_locks(self._rng.choice(LOCKS))):
            self.record.note_given_up(lock.fence, self._now())
            target = {"name": lock.name, "fence": lock.fence}
            answer = yield from self._write(ADMIN, leases_pb2.UnlockRequest, **target)
            assert isinstance(answer, Conflict | NotFound) or answer.holder == lock.holder
            self.record.note_ended(lock.fence, self._now())

    # Tasks

    def _say(self, who, to=None, **fields):
        label, sent = self.label(), self._now()
        envelope = {"room_id": ROOM, "idempotency_key": label, "payload": json.dumps(label)}
        envelope |= {"sender": {}, "to": to and {"names": to}, **fields}
        receipt = _accepted((yield from self._send(who, broker_pb2.SendRequest(envelope=envelope))))
        assert receipt.seq, receipt
        return Sent(receipt.seq, who, sent, self._now())

    def _answer_to(self, who, seq, times=1):
        for _ in range(times):
            answer = yield who, broker_pb2.WaitForAnswerRequest(room=ROOM, seq=seq)
            if answer is not None:
                self.record.show(who, "WaitForAnswer", [envelope := _accepted(answer).answer])
                return envelope
            if self.is_finishing:
                break
        return None

    def _delegate(self):
        rng = self._rng
        attempts, delay = rng.choice([1, 2, 3]), rng.choice([0, 0, 0.7])
        options = {"queue": QUEUE, "max_attempts": attempts, "delay_ms": int(delay * 1000)}
        sent = yield from self._say(who := rng.choice([LEAD, WORKERS[0]]), **options)
        task = self.record.tasks[sent.seq] = Task(who, attempts, sent.started + delay)
        if not self.is_finishing:
            self._start(self._work())
        if notice := (yield from self._answer_to(who, sent.seq, 3)):
            task.told = notice.outcome
        if task.told == "dead" and rng.random() < 0.7:
            yield from self._clear(sent.seq, task, resend=rng.random() < 0.7)

    def _clear(self, seq, task, resend):
        scope, started = {"room": ROOM, "queue": QUEUE}, self._now()
        listed = yield LEAD, queues_pb2.ListTasksRequest(after_seq=seq - 1, limit=1, **scope)
        assert [each.task.seq for each in _accepted(listed).tasks] == [seq]
        answer = yield from self._write(
            LEAD, queues_pb2.ClearTaskRequest, seq=seq, resend=resend, **scope
        )
        task.is_cleared = True
        assert bool(_accepted(answer).seq) == resend
        if resend:
            self.record.tasks[answer.seq] = Task(task.sender, task.max_attempts, started)

    def _work(self):
        rng, who, scope = self._rng, self._rng.choice(WORKERS), {"room": ROOM, "queue": QUEUE}
        if (yield who, queues_pb2.WaitForTaskRequest(**scope)) is None:
            return
        claim, taken = yield from self._obtain(who, queues_pb2.TakeTaskRequest, **scope)
        if not claim:
            _accepted(taken)
            return
        claim.task, claim.attempt, claim.held_from = taken.task.seq, taken.attempt, claim.granted
        claim.outcome = "done"
        if not self.is_finishing:
            claim.outcome = rng.choice(["done", "done", "retry", "retry", "fail", "unstarted"])
            if rng.random() < 0.3:
                self._start(self._work())
                yield from self._lose(claim)
            elif rng.random() < 0.3:
                yield from self._renew(claim)
        fields = {"room": ROOM, "lease": claim.id, "outcome": claim.outcome}
        if claim.outcome == "done":
            fields["result"] = str(claim.id)
        elif claim.outcome == "retry":
            claim.delay = rng.choice([0, 0.7])
            fields["delay_ms"] = int(claim.delay * 1000)
        claim.finished = self._now()
        self.record.note_given_up(claim.id, claim.finished)
        answer = yield from self._write(who, queues_pb2.FinishTaskRequest, **fields)
        claim.state = None if _is_conflict(answer) else answer.state

    # Conversation

    def _converse(self):
        """Two are asked at once, and each replies twice."""
        rng = self._rng
        asker, *asked, third = rng.sample([LEAD, *WORKERS], 4)
        sent = yield from self._say(asker, asked)
        self.record.questions.append(question := Question(sent.seq, asker, asked))
        yield from self._say(third, [asker], reply_to=sent.seq)
        self._start(self._reply_twice(asked[0], question))
        yield from self._reply_twice(asked[1], question)
        if answer := (yield from self._answer_to(asker, sent.seq, 3)):
            question.answer = answer.seq
        self._start(self._answer_to(third, sent.seq))
        _accepted((yield asked[0], broker_pb2.AckRequest(room=ROOM, seq=sent.seq, only=True)))
        readers = _accepted((yield asker, broker_pb2.ReadByRequest(room=ROOM, seq=sent.seq)))
        has_read = {each.id: each.acknowledged for each in readers.recipients}
        assert has_read == {asked[0]: True, asked[1]: False}
        waiting = broker_pb2.PeekRequest(room=ROOM, before_seq=sent.seq + 1, limit=1, waiting=True)
        for name in asked:
            seqs = [each.seq for each in _accepted((yield name, waiting)).envelopes]
            assert (seqs == [sent.seq]) != has_read[name]

    def _reply_twice(self, who, question):
        for _ in range(2):
            reply = yield from self._say(who, [question.asker], reply_to=question.seq, once=True)
            question.replies.append(reply)

    def _pry(self):
        rng, record = self._rng, self.record
        record.broadcasts.append((yield from self._say(rng.choice(WORKERS))))
        for who in (STRANGER, rng.choice([ADMIN, BYSTANDER, *WORKERS])):
            start = rng.choice([{}, {"after_seq": record.broadcasts[-1].seq // 2}])
            started = self._now()
            page = _accepted((yield who, broker_pb2.PeekRequest(room=ROOM, limit=20, **start)))
            record.show(who, "Peek", page.envelopes)
            if who == STRANGER and not start:
                seqs = [each.seq for each in page.envelopes]
                record.pages.append((started, page.next_before_seq, seqs))
            for question in record.questions[-1:]:
                answer = yield who, broker_pb2.ReadByRequest(room=ROOM, seq=question.seq)
                if not isinstance(answer, NotFound) and _accepted(answer).recipients:
                    record.shown.add((who, "ReadBy", question.seq))

    def _share_history(self):
        record, setting = self.record, {"room": ROOM, "history": "shared"}
        if record.sharing:
            return
        record.sharing = sharing = [float("inf")] * 2
        refusal = yield from self._write(WORKERS[0], broker_pb2.ConfigureRoomRequest, **setting)
        assert isinstance(refusal, Forbidden), refusal
        sharing[0] = self._now()
        _accepted((yield from self._write(LEAD, broker_pb2.ConfigureRoomRequest, **setting)))
        sharing[1] = self._now()
        settings = _accepted((yield STRANGER, broker_pb2.GetRoomRequest(room=ROOM)))
        assert (settings.history, settings.first_member) == ("shared", LEAD)
        yield from self._pry()

    def _host_a_guest(self):
        """A join that was given up may yet undo the removal."""
        if self._has_guest:
            return
        self._has_guest = True
        _accepted((yield GUEST, broker_pb2.JoinRequest(room=ROOM)))
        who = _accepted((yield GUEST, broker_pb2.WhoRequest(room=ROOM, details=True)))
        assert {each.id for each in who.members} == self.tokens.keys() - {STRANGER}
        guest = {"room": ROOM, "identity": GUEST}
        _accepted((yield from self._write(ADMIN, broker_pb2.RemoveFromRoomRequest, **guest)))
        self._has_guest = False
