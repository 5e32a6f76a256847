"""The idempotency keys that the SDK makes up: a client's id and a serial number.

The SDK tells the cluster below which serial it has had every answer, so those need not be kept
(Raft dissertation, section 6.3). Two keys of one client sort as their serials do.
"""

import secrets

_PREFIX = "rcs1-"
_ID_BYTES = 12
_SERIAL_CHARS = 8
_KEY_CHARS = len(_PREFIX) + 2 * _ID_BYTES + 1 + _SERIAL_CHARS

FIRST_SERIAL_FORMAT = 2
MAX_SERIAL = 16**_SERIAL_CHARS - 1


def new_client_id() -> str:
    return f"{_PREFIX}{secrets.token_hex(_ID_BYTES)}-"


def serial_key(client_id: str, serial: int) -> str:
    return f"{client_id}{serial:08x}"


def client_id_in(key: str) -> str | None:
    """None for a key that a user gave."""
    return key[:-_SERIAL_CHARS] if len(key) == _KEY_CHARS and key.startswith(_PREFIX) else None
