"""The idempotency keys that the SDK makes up: a client's id and a serial number.

The SDK tells the cluster below which serial it has had every answer, so those need not be kept
(Raft dissertation, section 6.3).
"""

import re
import secrets

_PREFIX = "rcs1-"
_ID_BYTES = 12
_SERIAL_CHARS = 8
_KEY = re.compile(rf"({_PREFIX}[0-9a-f]{{{2 * _ID_BYTES}}}-)([0-9a-f]{{{_SERIAL_CHARS}}})")

FIRST_SERIAL_FORMAT = 2
MAX_SERIAL = 16**_SERIAL_CHARS - 1


def new_client_id() -> str:
    return f"{_PREFIX}{secrets.token_hex(_ID_BYTES)}-"


def serial_key(client_id: str, serial: int) -> str:
    return f"{client_id}{serial:08x}"


def split_key(key: str) -> tuple[str, int] | None:
    """The client id and the serial, for a key that the SDK could have made."""
    match = _KEY.fullmatch(key)
    return (match[1], int(match[2], 16)) if match else None
