"""Records in a file, each with a checksum and a length before it."""

import struct
import zlib
from collections.abc import Iterator

_WORD = struct.Struct("<I")


def with_checksum(body: bytes) -> bytes:
    size = _WORD.pack(len(body))
    return b"".join((_WORD.pack(zlib.crc32(body, zlib.crc32(size))), size, body))


def intact_bodies(data: bytes) -> Iterator[bytes]:
    """Yield each body, up to the first that is not intact."""
    view, offset = memoryview(data), 0
    while offset + 2 * _WORD.size <= len(data):
        (checksum,) = _WORD.unpack_from(data, offset)
        (size,) = _WORD.unpack_from(data, offset + _WORD.size)
        start = offset + 2 * _WORD.size
        if zlib.crc32(view[offset + _WORD.size : start + size]) != checksum:
            return
        yield data[start : start + size]
        offset = start + size
