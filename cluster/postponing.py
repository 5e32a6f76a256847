"""Lets the log go on past a command that takes long to apply.

Its entry only stores it. Every node then prepares it in the background, a step at a time. Once they
are ready the leader puts its ticket in a later entry, where it takes effect at once and whole. Only
the log decides when: a node that is not ready by then, as after a restart, prepares it first.
"""

import contextlib
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Protocol

from raftcast.cluster.membership import Membership
from raftcast.cluster.proposals import Outcome
from raftcast.cluster.storage.store import Store
from raftcast.core.clock import Clock
from raftcast.core.errors import DamagedError
from raftcast.core.limits import MIB

PAUSE_SECONDS = 0.001  # Between steps.
# Steps can write far faster than the log does, and apply waits while a checkpoint copies it.
_CHECKPOINT_BYTES = 8 * MIB
# A follower that is not ready keeps its own clients waiting, but it must not hold up the write.
_WAIT_FOR_FOLLOWERS_SECONDS = 2.0


class PostponedCommands(Protocol):
    @property
    def unprepared(self) -> Collection[int]:
        """The tickets of those that have started, and have steps left."""

    @property
    def prepared(self) -> Collection[int]:
        """And of those that have none."""

    def startable(self) -> list[int]:
        """Some that waited behind others, and need wait no longer. They fit in one entry."""

    def take_step(self, ticket: int | None = None) -> None:
        """It changes nothing that a client or another node could tell."""

    def resume(self, ticket: int) -> Outcome | list[Outcome] | None:
        """For apply. None if it is still postponed."""


@dataclass
class Postponing:
    commands: PostponedCommands
    store: Store
    membership: Membership
    clock: Clock
    on_prepared: Callable[[], None]
    _is_scheduled: bool = False
    _prepared_at: dict[int, float] = field(default_factory=dict)

    def prepare_soon(self) -> None:
        if self.commands.unprepared and not self._is_scheduled:
            self._is_scheduled = True
            self.clock.call_later(PAUSE_SECONDS, self._take_step)

    def due(self) -> list[int]:
        """The tickets that the leader should put in its next entry."""
        if not (prepared := self.commands.prepared):
            return self.commands.startable()
        now, earlier = self.clock.now(), self._prepared_at
        self._prepared_at = {ticket: earlier.get(ticket, now) for ticket in prepared}
        voters = self.membership.voter_heartbeats().values()
        serving = [each.prepared for each in voters if each.ready]
        finished = [
            ticket
            for ticket, at in self._prepared_at.items()
            if now - at > _WAIT_FOR_FOLLOWERS_SECONDS or all(ticket in each for each in serving)
        ]
        return finished[:1] + self.commands.startable()

    def _take_step(self) -> None:
        self._is_scheduled = False
        if self.store.paused:  # The end of the pause brings a step of the replica's.
            return
        if self.store.database.uncheckpointed_bytes > _CHECKPOINT_BYTES:
            self.store.checkpoint(lambda _: self.on_prepared())
        elif before := len(self.commands.unprepared):
            with contextlib.suppress(DamagedError):  # The store has noted it.
                self.store.begin()
                self.commands.take_step()
            if len(self.commands.unprepared) < before:
                self.on_prepared()
            self.prepare_soon()
