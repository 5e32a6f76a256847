"""The links between simulated nodes. Each delivers in order, until it breaks."""

from collections import defaultdict, deque

from raftcast.protos.peer_pb2 import PeerMessage

LINK_SECONDS = 0.0002


class SimNetwork:
    def __init__(self, now):
        self._now = now
        # (source, target) -> (arrival, message), for as long as the target thinks the link is up.
        # A message of None is the news that it is not.
        self.wires = {}
        self.broken = set()  # Wires that take no more.
        self.severed, self.held = set(), set()
        self.seconds = defaultdict(lambda: LINK_SECONDS)
        # Sees each message as it is sent, may change it, and drops it by returning False.
        self.tamper = lambda source, target, message: True

    def transmit(self, source, target, frame):
        message = PeerMessage.FromString(frame)
        if self.tamper(source, target, message) is not False:
            self._carry((source, target), message)

    def inject(self, source, target, message):
        self._carry((source, target), PeerMessage.FromString(message.SerializeToString()))

    def record(self, kind):
        """Return a list that collects (source, target, message) for messages of that kind."""
        seen, earlier = [], self.tamper

        def note(source, target, message):
            if message.HasField(kind):
                seen.append((source, target, message))
            return earlier(source, target, message)

        self.tamper = note
        return seen

    def buffered_bytes(self, source, target):
        wire = self.wires.get((source, target), ())
        return sum(message.ByteSize() for _, message in wire if message is not None)

    def is_whole(self, one, other):
        ways = (one, other), (other, one)
        return all(way in self.wires and way not in self.broken for way in ways)

    def open(self, one, other):
        for way in ((one, other), (other, one)):
            self.wires[way] = deque()
            self.broken.discard(way)

    def break_unnoticed(self, way, seconds):
        """What is on its way still arrives. The far end learns of the break that much later."""
        if way not in self.broken:
            self.broken.add(way)
            self.wires[way].append((self._now() + seconds, None))

    def _carry(self, way, message):
        if way in self.wires and way not in self.broken:
            self.wires[way].append((self._now() + self.seconds[way], message))
