"""Bytes on a peer connection, through the real protocol object, and batches sent to a leader."""

import asyncio
import itertools

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from raftcast.cluster.peers.framing import FrameReader, framed
from raftcast.cluster.peers.handshake import MAX_HANDSHAKE_FRAME_BYTES, Handshake
from raftcast.cluster.peers.tcp import TcpNetwork, _Connection
from raftcast.protos.log_pb2 import Batch
from raftcast.protos.peer_pb2 import Hello, PeerMessage

from support.mutations import spoiled_bytes

SECRET = b"secret"


class Wire(asyncio.Transport):
    """Stands for the socket, and for the replica, of the listening node n2."""

    def __init__(self, replica):
        super().__init__()
        self.hello, self.admits = replica.hello, replica.admits
        self.received, self.complaints, self.is_closed, self.is_up = [], [], False, False
        self._answers = FrameReader()
        network = TcpNetwork("n2", [SECRET], lambda call: call())
        network.replica = self
        network.warn = lambda dialed, caller, reason: self.complaints.append(reason)
        self._connection = _Connection(network, None)
        self._connection.connection_made(self)

    def arrive(self, data, piece_bytes=1000):
        for start in range(0, len(data), piece_bytes):
            self._connection.data_received(data[start : start + piece_bytes])

    def shake_hands(self, spoil=lambda data: data):
        dialer = Handshake(
            [SECRET], Hello(node="n1", voters=["n1", "n2", "n3"], dialed="n2"), is_dialer=True
        )
        self.arrive(framed(spoil(dialer.opening())))
        if hello := self._answers.take(MAX_HANDSHAKE_FRAME_BYTES):
            self.arrive(framed(dialer.feed(hello)))

    def write(self, data):
        self._answers.feed(data)

    def close(self):
        self.is_closed = True

    def is_closing(self):
        return self.is_closed

    def link_up(self, peer):
        self.is_up = True

    def receive(self, peer, message):
        self.received.append(message)


@pytest.fixture
def cluster(simulate):
    return simulate()


@pytest.fixture
def traffic(cluster):
    """Real messages, of the kinds that carry a write."""
    seen = [cluster.network.record(kind) for kind in ("forward", "append", "append_reply")]
    cluster.client("n2").publish({"a": 1}).result()
    return [message for _, _, message in itertools.chain(*seen)]


def test_nothing_is_read_from_a_stranger(cluster):
    @given(st.lists(st.binary(max_size=40) | st.binary(max_size=40).map(framed)), st.data())
    def check(pieces, data):
        def spoil(hello):
            assume((spoiled := data.draw(spoiled_bytes(hello[:-16]))) != hello[:-16])
            return spoiled + hello[-16:]  # The nonce is not seeded.

        noisy, spoiled = Wire(cluster["n2"]), Wire(cluster["n2"])
        noisy.arrive(b"".join(pieces))
        spoiled.shake_hands(spoil)
        assert spoiled.is_closed
        for wire in (noisy, spoiled):
            assert not wire.is_up
            assert not wire.received
            assert bool(wire.complaints) == wire.is_closed

    check()


def test_a_damaged_stream_gives_an_exact_prefix_however_it_is_cut_up(cluster, traffic):
    stream = b"".join(framed(message.SerializeToString()) for message in traffic)

    @given(st.just(stream) | spoiled_bytes(stream), st.integers(1, 200))
    def check(data, piece_bytes):
        wire = Wire(cluster["n2"])
        wire.shake_hands()
        wire.arrive(data, piece_bytes)
        # Eight zeros are a whole frame, of a message that says nothing.
        received = [message for message in wire.received if message.ByteSize()]
        assert received == (traffic if data == stream else traffic[: len(received)])
        assert bool(wire.complaints) == wire.is_closed

    check()


def test_a_whole_frame_that_is_no_message_closes_the_connection(cluster):
    @given(st.binary(min_size=1, max_size=30))
    def check(body):
        wire = Wire(cluster["n2"])
        wire.shake_hands()
        wire.arrive(framed(body))
        assert wire.received or wire.complaints == ["it sent a frame that is not a peer message"]

    check()


def test_a_forwarded_batch_that_cannot_be_read_stays_out_of_the_log(cluster):
    barrier = Batch(format=1, id=b"id", deadline_ms=2**40).SerializeToString()

    @given(spoiled_bytes(barrier) | st.integers(0, 9).map(lambda n: bytes([8, n])))
    def check(payload):
        message = PeerMessage(term=cluster["n1"].journal.term, forward=payload)
        cluster.network.inject("n2", "n1", message)
        cluster.client("n3").publish({"alive": 1}).result()

    check()
    assert cluster.agreed_content() == {"alive": 1}
