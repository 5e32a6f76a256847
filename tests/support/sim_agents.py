"""Runs the team of agents' jobs on a simulated cluster.

A job goes on at the moment of its answer, so that it can race with another, and times are exact.
"""

import math

from raftcast.core.errors import Unavailable, ValidationError
from raftcast.core.rpcs import RPC_BY_REQUEST_TYPE

from support.agent_record import ROOM
from support.agent_team import ADMIN, BYSTANDER, STRANGER, WAIT_SECONDS, Team

SHARE_OF_RUNS = 0.25  # The team adds about 60% to the cost of one.
_MOST_JOBS = 8
_PATIENCE_SECONDS = 1
_LEASE, _QUEUE = {"ttl_ms": 2000}, {"room": ROOM, "queue": "q"}
_ENVELOPE = {"room_id": ROOM, "idempotency_key": "k", "sender": {}}
_DOCUMENT = {"project": "shop", "branch": "prod"}
# All that the team uses of format 2.
LATER_CALLS = [
    ("Lease", _LEASE),
    ("Renew", {"leases": [1]}),
    ("Release", {"leases": [1]}),
    ("Lock", {"name": "a"} | _LEASE),
    ("WaitForLock", {"name": "a", "lease": 1}),
    ("Unlock", {"name": "a"}),
    ("ListLocks", {}),
    ("Publish", _DOCUMENT | {"set": {"a": "1"}, "lease": 1}),
    ("Publish", _DOCUMENT | {"set": {"a": "1"}, "fence": 1}),
    ("Rollback", _DOCUMENT | {"version": 1, "fence": 1}),
    ("Send", {"envelope": _ENVELOPE | {"queue": "q"}}),
    ("Send", {"envelope": _ENVELOPE | {"reply_to": 1, "once": True}}),
    ("TakeTask", _QUEUE | _LEASE),
    ("WaitForTask", _QUEUE),
    ("FinishTask", {"room": ROOM, "lease": 1}),
    ("ClearTask", _QUEUE | {"seq": 1}),
    ("ListQueues", {"room": ROOM}),
    ("ListTasks", _QUEUE),
    ("Ack", {"room": ROOM, "seq": 1, "only": True}),
    ("Join", {"room": ROOM}),
    ("RemoveFromRoom", {"room": ROOM, "identity": "bob"}),
    ("GetRoom", {"room": ROOM}),
    ("ConfigureRoom", {"room": ROOM, "history": "shared"}),
    ("WaitForAnswer", {"room": ROOM, "seq": 1}),
    ("ReadBy", {"room": ROOM, "seq": 1}),
    ("Peek", {"room": ROOM, "after_seq": 0}),
    ("Peek", {"room": ROOM, "waiting": True}),
]


def _needs_later_format(error):
    return isinstance(error, ValidationError) and "needs format 2" in str(error)


class SimAgents:
    """`connect` gives an identity a connection to some node, and `is_lost` gives a call up."""

    def __init__(self, cluster, record, connect, is_lost):
        self._cluster, self._record, self._rng = cluster, record, cluster.rng
        self._connect, self._is_lost = connect, is_lost
        self._team = Team(record, self._rng, lambda: cluster.time, self._start)
        self.tokens, self._began_mixed = self._team.tokens, bool(cluster.old)
        self._jobs, self._has_begun, self._is_ending = {}, False, False
        self._takes_part = self._rng.random() < SHARE_OF_RUNS
        self._listeners = [self._listen(BYSTANDER, room=ROOM), self._listen(STRANGER)]
        self._terms, self._polled_at = len(cluster.leaders_by_term), cluster.time

    @property
    def is_idle(self):
        return not self._jobs and self._is_ending == self._has_begun

    @property
    def is_ready(self):
        return self._record.is_set_up == self._has_begun

    def begin(self):
        """In a mixed cluster, that waits for the last upgrade."""
        if self._takes_part and not self._has_begun and not self._cluster.old:
            self._has_begun = True
            self._start(self._team.set_up())

    def add_job(self):
        self.begin()
        if self._cluster.old:
            self._try_a_later_call()
        elif self._record.is_set_up and len(self._jobs) < _MOST_JOBS:
            self._start(self._team.any_job())

    def poll(self, is_finishing):
        cluster, self._team.is_finishing = self._cluster, is_finishing
        if self._terms != len(cluster.leaders_by_term):
            self._record.elections.append((self._polled_at, cluster.time))
        self._terms, self._polled_at = len(cluster.leaders_by_term), cluster.time
        for job in list(self._jobs):
            self._advance(job)
        for listener in self._listeners if self._record.is_set_up else ():
            next(listener)
        if is_finishing and self._has_begun and not self._jobs and not self._is_ending:
            self._is_ending = True
            self._start(self._team.finish())

    def _try_a_later_call(self):
        method, fields = self._rng.choice(LATER_CALLS)
        if (client := self._connect(ADMIN)) and not client.is_old:
            call = client.start(method, **fields)

            def check():
                assert isinstance(call.error, Unavailable) or _needs_later_format(call.error), (
                    method
                )

            call.on_response(check)

    def _start(self, steps):
        def job():
            answer = None
            while True:
                try:
                    step = steps.send(answer)
                except StopIteration:
                    return
                if isinstance(step, tuple):
                    answer = yield from self._insist(*step, lambda: self._advance(running))
                else:
                    answer = yield from self._pause(step)

        self._jobs[running := job()] = None
        self._advance(running)

    def _advance(self, job):
        if job in self._jobs and next(job, "over") == "over":
            del self._jobs[job]

    def _pause(self, seconds):
        """The end of the run cuts it short, except in the last job."""
        until = self._cluster.time + seconds
        while self._cluster.time < until and (self._is_ending or not self._team.is_finishing):
            yield

    def _insist(self, who, request, wake):
        """An attempt that is given up may still be under way."""
        cluster, rpc = self._cluster, RPC_BY_REQUEST_TYPE[type(request)]
        deadline = cluster.time + WAIT_SECONDS if rpc.is_stream else math.inf
        while cluster.time < deadline:
            if not (client := self._connect(who)):
                yield
                continue
            (call,) = client.offer(rpc.as_call(request.SerializeToString()))
            call.on_response(wake)
            until = min(
                deadline, cluster.time + self._rng.choice([0.001, *[_PATIENCE_SECONDS] * 9])
            )
            yield
            while not (_has_answer(call, rpc) or self._is_lost(call)) and cluster.time < until:
                yield
            if _has_answer(call, rpc):
                if not call.error:
                    return rpc.response_type.FromString(b"".join(r.result for r in call.responses))
                is_behind = self._began_mixed and _needs_later_format(call.error)
                if not (is_behind or isinstance(call.error, Unavailable)):
                    return call.error
                yield
            elif rpc.is_stream and not client.is_gone:
                call.cancel()
        return None

    def _listen(self, who, **start):
        """From the room's first message, or in all rooms."""
        start |= {"after_seq": 0} if start else {"after_seqs": {ROOM: 0}}
        while True:
            client, taken = self._connect(who), 0
            call = client.call("subscribe", **start) if client else None
            yield
            while not self._is_lost(call):
                for response in call.responses[taken:]:
                    self._record.show(who, "Subscribe", response.subscribe.messages.envelopes)
                taken = len(call.responses)
                yield


def _has_answer(call, rpc):
    """A wait's keepalives are empty."""
    return any(not rpc.is_stream or r.result or r.HasField("error") for r in call.responses)
