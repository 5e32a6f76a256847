"""Joins encoded protobuf messages into larger ones without decoding them again."""


def _varint(number: int) -> bytes:
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def number_field(field_number: int, value: int) -> bytes:
    return _varint(field_number << 3) + _varint(value)


def message_field(field_number: int, encoded: bytes) -> bytes:
    return _varint(field_number << 3 | 2) + _varint(len(encoded)) + encoded
