"""What a team of agents asked, believed and saw. Times are seconds on one true clock."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

PROJECT, ROOM, QUEUE = "agents", "crew", "review"


@dataclass
class Holding:
    """A lease, alone or as a place in a lock's line or a claim on a task."""

    id: int
    holder: str
    ttl: float
    asked: float
    granted: float
    trusted_until: float  # By its holder, who counts from sending a renewal.
    lock: str | None = None
    held_from: float = math.inf  # When it heard that the lock or the task was its own.
    found_version: int | None = None  # Of the lock's document, read after that.
    task: int | None = None
    attempt: int = 0
    outcome: str = ""  # What the worker asked for, with this delay, at this time.
    delay: float = 0
    finished: float = math.inf
    state: str | None = None  # The answer, unless that was a refusal.

    @property
    def has_held(self):
        return self.held_from < math.inf


@dataclass
class Write:
    branch: str
    started: float
    fence: int = 0
    lease: int = 0
    version: int | None = None
    is_refused: bool = False


@dataclass
class Task:
    sender: str
    max_attempts: int
    not_before: float
    told: str | None = None  # The outcome, if its sender waited for it.
    is_cleared: bool = False


class Sent(NamedTuple):
    seq: int
    sender: str
    started: float
    acknowledged: float


@dataclass
class Question:
    seq: int
    asker: str
    asked: list[str]
    replies: list[Sent] = field(default_factory=list)  # Each was sent with `once`.
    answer: int | None = None


@dataclass
class Record:
    is_set_up: bool = False
    holdings: list[Holding] = field(default_factory=list)
    given_up: dict = field(default_factory=dict)  # Lease -> when anyone first asked to end it.
    ended: dict = field(default_factory=dict)  # Lease -> when it was first known to have ended.
    listings: list = field(default_factory=list)  # When it was asked, a lock, its fence and holder.
    elections: list = field(default_factory=list)  # Each was between these two times.
    writes: dict = field(default_factory=dict)  # By comment.
    tasks: dict = field(default_factory=dict)  # By seq.
    questions: list[Question] = field(default_factory=list)
    broadcasts: list[Sent] = field(default_factory=list)
    sharing: list = field(default_factory=list)  # History became shared between these two times.
    shown: set = field(default_factory=set)  # To whom, by which route, and the seq.
    pages: list = field(default_factory=list)  # The stranger's: when, down to which seq, the seqs.
    # At the end:
    changes: dict = field(default_factory=dict)  # By branch, in order.
    messages: dict = field(default_factory=dict)  # By seq.
    left_tasks: dict = field(default_factory=dict)  # Seq -> state.

    def note_given_up(self, lease, now):
        self.given_up.setdefault(lease, now)

    def note_ended(self, lease, now):
        self.ended.setdefault(lease, now)

    def show(self, viewer, route, messages):
        self.shown |= {(viewer, route, each.seq) for each in messages}

    def relied_on_until(self, held):
        return min(held.trusted_until, self.given_up.get(held.id, math.inf))
