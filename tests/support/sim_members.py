"""An operator who changes a simulated cluster's members at random, and waits for no answer."""

from raftcast.core.errors import DamagedError, RaftcastError

_MOST_MACHINES = 7


class SimOperator:
    """`forgetful` gives the nodes that may have lost something."""

    def __init__(self, cluster, forgetful):
        self._cluster, self._rng, self._forgetful = cluster, cluster.rng, forgetful
        self._doomed = set()  # Their removal has been asked for.

    def majority_remember(self, forgetful, removed=()):
        """Whichever of the changes that have been asked for are made."""
        known = self._cluster.known_members()
        remembering = set(known.voters) - self._doomed - forgetful - set(removed)
        return len(remembering) > len(forgetful - (set(known.relays) - self._doomed))

    def add(self, via, relay=False):
        """A new machine, one that was removed, or one that still waits to be added."""
        cluster, letter = self._cluster, "r" if relay else "n"
        members = cluster.known_members().by_id
        ids = [f"{letter}{number}" for number in range(1, 9) if f"{letter}{number}" not in members]
        name = self._rng.choice(ids[:2])
        if (
            name not in cluster.names
            and len(set(cluster.names) - cluster.removed) >= _MOST_MACHINES
        ):
            return
        if name not in cluster.names or (name in cluster.removed and name not in cluster.members):
            cluster.add_machine(name)
            if self._rng.random() < 0.8:
                cluster.start(name)
        self._ask(cluster.add_member, name, via, relay)

    def remove(self, name, via):
        forgetful = self._forgetful()
        if not forgetful or self.majority_remember(forgetful, [name]):
            self._doomed.add(name)
            self._ask(self._cluster.remove_member, name, via)

    def move(self, name, via):
        """Only a node that can still find all the others."""
        cluster = self._cluster
        views = cluster.known_members(), cluster[name].membership.known
        if views[0].index == views[1].index and not self._misplaced():
            cluster.kill(name)
            cluster.moves[name] += 1
            cluster.joiners.add(name)
            if self._rng.random() < 0.5:
                cluster.start(name)
            self._ask(cluster.move_member, name, via)

    def tidy_up(self):
        """Once all is mended: finish what was begun, and take away what is no member."""
        cluster = self._cluster
        cluster.run(cluster.tuning.change_timeout_seconds + 1)
        for name in sorted(cluster.joiners & cluster.members.keys()):
            if self._is_stranded(name):
                cluster.restart(name)
        cluster.run_until(self._steady_leader)
        members = cluster[self._steady_leader()].membership.known.by_id
        for name in list(cluster.names):
            if name not in members:
                cluster.drop_machine(name)
            elif name in cluster.removed:
                cluster.add_machine(name)
                cluster.start(name)
        for name in self._misplaced():
            cluster.run_until(self._steady_leader)
            cluster.move_member(name, self._steady_leader()).result()
        cluster.member_folders |= {name: cluster.folder(name) for name in members}
        self._doomed.clear()

    def _is_stranded(self, name):
        """Those that it was told to ask have gone, and so has every voter that it knows of."""
        cluster, replica = self._cluster, self._cluster[name]
        if not replica.membership.is_relay or replica.route.has_leader:
            return not replica.links.heartbeats()
        known = replica.membership.known
        running = (voter for voter in known.voters if voter in cluster.members)
        return all(known.by_id[voter].address != cluster.address(voter) for voter in running)

    def _steady_leader(self):
        cluster = self._cluster
        steady = (n for n in cluster.leaders() if not cluster[n].membership.is_changing)
        return next((name for name in steady if cluster[name].ready), None)

    def _misplaced(self):
        members = self._cluster.known_members().by_id
        return [name for name in members if members[name].address != self._cluster.address(name)]

    def _ask(self, change, name, via, *options):
        if via in self._cluster.members and not self._cluster.members[via].paused:
            try:
                change(name, via, *options)
            except (RaftcastError, DamagedError):
                return  # It takes no connection now.
