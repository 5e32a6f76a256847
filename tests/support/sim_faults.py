"""Everything that goes wrong in a simulated run, chosen by the cluster's seed."""

import contextlib
import errno
import random
import sqlite3

import apsw

from raftcast.cluster.storage.disk import Lane
from raftcast.cluster.storage.journal import JOURNAL_FILE
from raftcast.core.errors import DamagedError

from support.damage import damage_a_file
from support.sim import WALL_CLOCK_MS
from support.sim_disk import JOB_SECONDS
from support.sim_members import SimOperator

_YEAR_MS = 365 * 86_400_000


class DiskError(OSError):
    pass


def _is_injected(error):
    is_full = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
    return is_full or isinstance(error, DiskError | apsw.FullError)


class SimFaults:
    def __init__(self, cluster):
        self._cluster, self._rng = cluster, cluster.rng
        self._forgetful, self._unscanned = set(), {}
        self._operator, self._changes_members = SimOperator(cluster, self._still_forgetful), False
        cluster.tolerates = _is_injected
        # A closed socket tells at once. A dead machine or a cut cable is found by its silence.
        cluster.seconds_to_notice = lambda: self._rng.choice([None, 0, 0.01, 3])
        # After these, a majority that does not include the victim must carry on.
        self.local = [
            self.isolate,
            self.deafen,
            self.mute,
            self.suspend,
            self.hang_disk,
            self.slow_disk,
            self.kill,
            self.cut_power,
            self.stop,
            self.crash_at_a_storage_step,
            self.disk_error,
            self.fill_database,
            self.jump_wall_clock,
        ]
        self._all = [
            *self.local,
            self.cut_one_link,
            self.hold_one_way,
            self.delay_one_way,
            self.split,
            self.restart,
            self.cut_all_power,
            self.wipe,
            self.damage_journal,
            self.damage_any_file,
            self.transfer_leader,
        ]

    def pick_victim(self, among):
        leaders = [name for name in self._cluster.leaders() if name in among]
        return self._rng.choice(leaders if leaders and self._rng.random() < 0.5 else among)

    def choose_some(self):
        """A run with few kinds of fault combines them in ways that a mix of all seldom does."""
        self._chosen = self._rng.sample(self._all, self._rng.randint(3, len(self._all)))
        if self._cluster.old:
            self._chosen += [self.upgrade, self.transfer_leader]

    def change_members_too(self):
        """Once the cluster has formed. A lone voter's clock would decide, so none jumps."""
        changes = [self.add_voter, self.add_relay, self.remove_member, self.move_member]
        changes += [self.remove_member, self.add_voter, self.wipe_and_join, self.lose_a_change]
        self._chosen += self._rng.choices(changes, k=max(4, len(self._chosen) // 2))
        for faults in (self._chosen, self.local):
            faults[:] = [fault for fault in faults if fault != self.jump_wall_clock]
        for member in self._cluster.members.values():
            member.wall_clock_ms = WALL_CLOCK_MS
        self._changes_members = True

    def strike(self):
        if running := sorted(self._cluster.members):
            self._rng.choice(self._chosen)(self.pick_victim(running))

    def repair_something(self):
        cluster, name = self._cluster, self._rng.choice(self._cluster.names)
        if name not in cluster.members:
            dies_starting = self._rng.random() < 0.2
            steps = self._rng.randrange(15) if dies_starting else 10**9
            cluster.start(name, prepare=lambda disk: disk.crash_after(steps))
        elif self._rng.random() < 0.5:
            self._repair_machine(cluster.members[name])
        else:
            cluster.network.held -= {(name, other) for other in cluster.names}
            cluster.join(name, *cluster.others(name))

    def repair_all(self):
        cluster = self._cluster
        cluster.network.seconds.clear()
        for member in list(cluster.members.values()):
            self._repair_machine(member)
            if member.node.replica.is_leaving:
                cluster.kill(member.name)
        cluster.start(*(name for name in cluster.names if name not in cluster.members))
        cluster.heal()

    def repair_all_and_settle(self):
        """An old node that needs a snapshot is upgraded, once no other old node can send one."""
        cluster = self._cluster
        self.repair_all()
        if cluster.old:
            cluster.run(20, cluster.is_settled)
        if cluster.old and not cluster.is_settled():
            (leader,) = cluster.leaders()
            assert cluster[leader].old_followers.waiting == cluster.old
            for name in sorted(cluster.old):
                cluster.upgrade(name)
        if self._changes_members and not cluster.old:
            self._operator.tidy_up()
        cluster.settle()

    def find_all_damage(self):
        """As time would. A fault on a minority must not come on top of damage to another node."""
        cluster = self._cluster
        for name in sorted(self._unscanned.keys() & cluster.members.keys()):
            self._is_sound(name)
            cluster.run(0.6)
            cluster[name].store.checkpoint(lambda _: None)
            cluster.run_until(lambda name=name: self._is_sound(name), 200)
        self.repair_all_and_settle()

    def _repair_machine(self, member):
        member.paused, member.disk.job_seconds = False, JOB_SECONDS
        member.disk.before_step = lambda step, name: None
        member.disk.stalled.clear()
        with contextlib.suppress(DamagedError):
            member.node.replica.store.db.execute("PRAGMA max_page_count=1000000").fetchall()

    # The network

    def isolate(self, name):
        self._cluster.isolate(name)

    def deafen(self, name):
        self._cluster.network.held |= {(other, name) for other in self._cluster.others(name)}

    def mute(self, name):
        self._cluster.network.held |= {(name, other) for other in self._cluster.others(name)}

    def cut_one_link(self, name):
        self._cluster.cut(name, self._another(name))

    def hold_one_way(self, name):
        self._cluster.network.held.add(self._either_way(name))

    def delay_one_way(self, name):
        self._cluster.network.seconds[self._either_way(name)] = self._rng.choice([0.005, 0.1, 0.8])

    def split(self, name):
        side = {name, self._another(name)}
        for one in sorted(side):
            self._cluster.cut(one, *(other for other in self._cluster.names if other not in side))

    def _another(self, name):
        return self._rng.choice(self._cluster.others(name) or [name])

    def _either_way(self, name):
        return tuple(self._rng.sample([name, self._another(name)], 2))

    # Processes

    def suspend(self, name):
        self._cluster.members[name].paused = True

    def kill(self, name):
        self._cluster.kill(name)

    def stop(self, name):
        self._cluster.stop(name)

    def restart(self, name):
        self._cluster.restart(name, power_cut=self._rng.random() < 0.5)

    def cut_power(self, name):
        self._cluster.kill(name, power_cut=True)

    def cut_all_power(self, _name):
        self._cluster.kill(*self._cluster.members, power_cut=True)

    def upgrade(self, name):
        """It may die while it migrates its folder."""
        if name in self._cluster.old:
            steps = self._rng.choice([self._rng.randrange(15), 10**9])
            self._cluster.upgrade(name, prepare=lambda disk: disk.crash_after(steps))

    def transfer_leader(self, name):
        if not self._cluster.members[name].paused:
            self._cluster[name].hand_over_to(self._rng.choice(self._cluster.names))

    def jump_wall_clock(self, name):
        """A majority of the clocks stay right, or tokens would expire, and rightly."""
        members = self._cluster.members
        wrong = {each for each in members if members[each].wall_clock_ms != WALL_CLOCK_MS}
        if len(wrong | {name}) <= len(self._cluster.names) // 2:
            members[name].wall_clock_ms += self._rng.randint(-_YEAR_MS, _YEAR_MS)

    # Members

    def add_voter(self, name):
        self._change(self._operator.add, name)

    def add_relay(self, name):
        self._change(self._operator.add, name, True)

    def remove_member(self, name):
        self._change(self._operator.remove, name, self._rng.choice(self._cluster.names))

    def move_member(self, name):
        self._change(self._operator.move, name, self._another(name))

    def wipe_and_join(self, name):
        if not self._cluster.old and self._may_forget(name):
            self._cluster.joiners.add(name)
            self.wipe(name)

    def lose_a_change(self, name):
        """The leader appends one that few or none receive, and then it dies or stays cut off."""
        cluster, rng = self._cluster, self._rng
        leader = next(iter(cluster.leaders()), name)
        unheard = [other for other in cluster.others(leader) if rng.random() < 0.8]
        cluster.network.held |= {(leader, other) for other in unheard}
        if rng.random() < 0.5:
            self._change(self._operator.remove, self._another(leader), leader)
        else:
            self._change(self._operator.add, leader)

    def _change(self, change, *arguments):
        """Half are struck in the middle, most often at the node that has just appended them."""
        cluster = self._cluster

        def changing():
            return [name for name in cluster.members if cluster[name].membership.is_changing]

        if not cluster.old:
            change(*arguments)
            if self._rng.random() < 0.5:
                cluster.run(0.5, changing)
                cluster.run(self._rng.choice([0, 0.0003, 0.001]))
                if victims := changing() or sorted(cluster.members):
                    faults = [
                        self.kill,
                        self.cut_power,
                        self.cut_all_power,
                        self.isolate,
                        self.split,
                    ]
                    self._rng.choice(faults)(self.pick_victim(victims))

    # Disks

    def slow_disk(self, name):
        self._cluster.members[name].disk.job_seconds = self._rng.choice([0.01, 0.2, 1])

    def hang_disk(self, name):
        lanes = self._rng.choice([[Lane.JOURNAL], [Lane.BULK], Lane])
        self._cluster.members[name].disk.stalled.update(lanes)

    def crash_at_a_storage_step(self, name):
        self._cluster.members[name].disk.crash_after(self._rng.randrange(40))

    def disk_error(self, name):
        error = DiskError(self._rng.choice([errno.ENOSPC, errno.EIO]), "simulated")
        self._cluster.members[name].disk.fail_after(self._rng.randrange(40), error)

    def fill_database(self, name):
        with contextlib.suppress(DamagedError):
            self._cluster[name].store.db.execute("PRAGMA max_page_count=1").fetchall()

    def wipe(self, name):
        if self._may_forget(name):
            self._cluster.kill(name)
            self._cluster.wipe(name)
            self._cluster.start(name)

    def damage_journal(self, name):
        if self._may_forget(name):
            self._cluster.kill(name)
            self._cluster.media[name].write_back()
            path = self._cluster.folder(name) / JOURNAL_FILE
            data = bytearray(path.read_bytes())
            place = int(self._rng.random() * len(data.rstrip(b"\0")))
            data[place] ^= 1
            path.write_bytes(data[: self._rng.choice([place, None])])
            self._cluster.start(name)

    def damage_any_file(self, name):
        """Not in a mixed cluster, whose old nodes would serve it."""
        cluster = self._cluster
        if cluster.old or not self._is_in_place(name) or not self._may_forget(name):
            return
        if name in self._unscanned:  # Both copies of its identity might then be hit.
            return
        if is_stopped := self._rng.random() < 0.5:
            cluster.kill(name)
            cluster.media[name].write_back()
        else:
            cluster[name].store.db.release_memory()
        # Sizes differ from run to run, so they must not decide what the cluster's seed gives next.
        damage_a_file(cluster.folder(name), random.Random(self._rng.random()))
        self._unscanned[name] = None
        if is_stopped:
            cluster.start(name)

    def _is_sound(self, name):
        """Damage may lie unnoticed until a checkpoint, and then two passes of the scan."""
        replica = self._cluster[name]
        if name in self._unscanned:
            if (seen := self._unscanned[name]) is None or seen[0] is not replica:
                seen = self._unscanned[name] = replica, replica.store.applied, None
            if seen[2] is None and replica.store.checkpointed > seen[1]:
                seen = self._unscanned[name] = replica, seen[1], replica.scan.passes
            if seen[2] is None or replica.scan.passes < seen[2] + 2:
                return False
            del self._unscanned[name]
        is_refilling = not self._cluster.members[name].is_old and not replica.repair.has_state
        return self._is_in_place(name) and not is_refilling

    def _is_in_place(self, name):
        replica = self._cluster[name]
        return replica.role in ("leader", "follower", "candidate", "relay")

    def _still_forgetful(self):
        cluster = self._cluster
        self._forgetful -= set(filter(self._is_sound, cluster.members))
        self._forgetful &= set(cluster.names)
        return self._forgetful

    def _may_forget(self, name):
        """The promises hold while a majority remember."""
        if not self._operator.majority_remember(self._still_forgetful() | {name}):
            return False
        self._forgetful.add(name)
        return True
