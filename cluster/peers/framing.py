"""Frames on a peer connection: a length, a CRC-32 of the body, and the body.

TCP's own checksum is 16 bits, and ends at every proxy. One wrong bit in an entry would make
the replicas differ for ever.
"""

import struct
import zlib

_HEADER = struct.Struct(">II")


class ProtocolError(Exception):
    """Closes the connection. The message says what the other side did wrong."""


def framed(body: bytes) -> bytes:
    return _HEADER.pack(len(body), zlib.crc32(body)) + body


class FrameReader:
    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> None:
        self._buffer += data

    def take(self, max_bytes: int) -> bytes | None:
        """The next body, once all of it has arrived."""
        if len(self._buffer) < _HEADER.size:
            return None
        size, checksum = _HEADER.unpack_from(self._buffer)
        if size > max_bytes:
            raise ProtocolError("it does not speak the peer protocol: a frame is too large")
        end = _HEADER.size + size
        if len(self._buffer) < end:
            return None
        body = bytes(memoryview(self._buffer)[_HEADER.size : end])
        del self._buffer[:end]
        if zlib.crc32(body) != checksum:
            raise ProtocolError("a frame from it failed its checksum")
        return body
