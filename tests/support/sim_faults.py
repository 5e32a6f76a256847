"""Everything that goes wrong in a simulated run, chosen by the cluster's seed."""

import errno
import sqlite3

from raftcast.cluster.storage.disk import Lane
from raftcast.cluster.storage.journal import JOURNAL_FILE

from support.sim_disk import JOB_SECONDS

_YEAR_MS = 365 * 86_400_000


class DiskError(OSError):
    pass


def _is_injected(error):
    is_full = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
    return is_full or isinstance(error, DiskError)


class SimFaults:
    def __init__(self, cluster):
        self._cluster, self._rng = cluster, cluster.rng
        self._forgetful = set()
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
        cluster.settle()

    def _repair_machine(self, member):
        member.paused, member.disk.job_seconds = False, JOB_SECONDS
        member.disk.before_step = lambda step, name: None
        member.disk.stalled.clear()
        member.node.replica.store.db.execute("PRAGMA max_page_count=1000000")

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
        return self._rng.choice(self._cluster.others(name))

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
        self._cluster.members[name].wall_clock_ms += self._rng.randint(-_YEAR_MS, _YEAR_MS)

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
        self._cluster[name].store.db.execute("PRAGMA max_page_count=1")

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

    def _may_forget(self, name):
        """The promises hold while a majority remember."""
        cluster = self._cluster
        self._forgetful -= {each for each in cluster.members if cluster[each].membership.may_vote}
        if len(self._forgetful | {name}) > len(cluster.names) // 2:
            return False
        self._forgetful.add(name)
        return True
