"""Joins encoded protobuf messages into larger ones without decoding them again."""

import functools

_CACHED = 4096  # In a fan-out the same few ids and sizes come again and again.


def _varint(number: int) -> bytes:
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


_VARINTS = [_varint(number) for number in range(1 << 7)]
_CONTINUED = [bytes([number | 0x80]) for number in range(1 << 7)]


def varint(number: int) -> bytes:
    """For numbers that seldom repeat, such as versions. Only the high bits are worth caching."""
    return (
        _VARINTS[number] if number < 0x80 else _CONTINUED[number & 0x7F] + _high_bits(number >> 7)
    )


_high_bits = functools.lru_cache(_CACHED)(_varint)


def number_tag(field_number: int) -> bytes:
    return _varint(field_number << 3)


@functools.lru_cache(_CACHED)
def number_field(field_number: int, value: int) -> bytes:
    return _varint(field_number << 3) + _varint(value)


@functools.lru_cache(_CACHED)
def field_header(field_number: int, size: int) -> bytes:
    """What goes before a message of that size."""
    return _varint(field_number << 3 | 2) + _varint(size)


def message_field(field_number: int, encoded: bytes) -> bytes:
    return field_header(field_number, len(encoded)) + encoded


@functools.lru_cache(_CACHED)
def _entry_headers(field_number: int, key_size: int, value_size: int) -> tuple[bytes, bytes]:
    before_key, before_value = field_header(1, key_size), field_header(2, value_size)
    size = len(before_key) + key_size + len(before_value) + value_size
    return field_header(field_number, size) + before_key, before_value


def map_entry(field_number: int, key: bytes, value: bytes) -> bytes:
    before_key, before_value = _entry_headers(field_number, len(key), len(value))
    return b"".join((before_key, key, before_value, value))
