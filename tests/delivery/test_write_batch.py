"""Small writes wait for the end of the pacer's slice, and never change their order."""

from raftcast.delivery.write_batch import MOST_WRITES, SMALL_BYTES, WriteBatch


class Socket:
    def __init__(self):
        self.written, self.is_closed = [], False

    def write(self, data):
        assert not self.is_closed
        self.written.append(data)

    def is_closing(self):
        return self.is_closed


def test_a_small_write_is_held_only_within_the_block():
    batch, socket = WriteBatch(), Socket()
    with batch:
        batch.write(socket, b"held")
        assert socket.written == []
    assert socket.written == [b"held"]
    batch.write(socket, b"at once")
    assert socket.written == [b"held", b"at once"]


def test_a_large_write_is_made_at_once_and_overtakes_nothing():
    batch, socket, large = WriteBatch(), Socket(), bytes(SMALL_BYTES + 1)
    with batch:
        batch.write(socket, b"small")
        batch.write(socket, large)
        assert socket.written == [b"small", large]


def test_only_so_many_writes_are_held():
    batch, socket = WriteBatch(), Socket()
    with batch:
        for _ in range(MOST_WRITES + 1):
            batch.write(socket, b"small")
        assert len(socket.written) == MOST_WRITES


def test_a_socket_that_has_closed_meanwhile_is_passed_over():
    batch, closed, other = WriteBatch(), Socket(), Socket()
    with batch:
        batch.write(closed, b"lost")
        batch.write(other, b"sent")
        closed.is_closed = True
    assert other.written == [b"sent"]
