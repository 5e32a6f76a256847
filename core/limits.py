"""The limits and defaults that users can meet. docs/reference.md lists them."""

KIB = 1024
MIB = 1024 * KIB
GIB = 1024 * MIB
DAY_SECONDS = 86_400

# What a request may hold
MAX_NAME_CHARS = 128
MAX_KEY_BYTES = 512  # Also prefixes and idempotency keys.
MAX_COMMENT_BYTES = 4 * KIB
MAX_VALUE_BYTES = 256 * KIB  # Also an envelope.
MAX_VALUE_DEPTH = 64  # Within the recursion limits of common JSON parsers.
MAX_CHANGE_BYTES = 1 * MIB  # A version travels whole, in one frame.
MAX_DOCUMENT_KEYS = 100_000
MAX_DOCUMENT_BYTES = 64 * MIB  # A mirror holds it all in memory.
MAX_ROLLBACK_KEYS = 2 * MAX_DOCUMENT_KEYS  # It holds them in memory to compare them.
DELETED_HISTORY_MS = 7 * DAY_SECONDS * 1000  # For how long a delete can be rolled back.
MAX_NUMBER = 2**63 - 1  # SQLite's largest integer.
MAX_FRAME_BYTES = 2 * MIB
# A frame's writes share an entry. Each of these bounds the time to apply it to about 0.1 s.
MAX_FRAME_REQUESTS = 1024
MAX_FRAME_ROWS = 10_000
MAX_RECIPIENTS = 1000  # In `to`, and in `mentions`. Each costs a row.
MAX_GRANTS = 64
MAX_TOKENS = 100_000
MAX_TOKEN_LIFE_MS = 100 * 365 * DAY_SECONDS * 1000
MAX_FILE_BYTES = 4 * MIB  # More than a version may change, and parsed within seconds.
MAX_EXACT_FILE_BYTES = 1 * MIB  # It travels with its version's keys, in one frame.
MAX_WRITES_TOGETHER = 100  # In one publish_many.
MAX_EXCEPT_PREFIXES = 100
MAX_SCHEMAS = 256  # Each document's name is matched against them all.
MAX_PATTERN_STARS = 4
MAX_CHECKED_BYTES = 8 * MIB  # The content that one request has checked against schemas.
MAX_CHECK_SECONDS = 5  # Of CPU, for one document.
MAX_WAITING_CHECKS = 64  # For one identity, on one node.
RETAINED_POSITIONS = 250_000  # How far back, in versions of all documents, watch_all resumes.
MAX_ACKED_ALONE = 1000  # For one member, behind a message that is still waiting.

# Leases and locks
MIN_LEASE_MS = 2000  # Four steps of log time, and room for an election.
MAX_LEASE_MS = DAY_SECONDS * 1000
MAX_LEASES = 100_000  # Of one identity: its locks, places in line and claims too.
MAX_CLUSTER_LEASES = 1_000_000
MAX_LEASES_TOGETHER = 1000  # In one renewal or release.
MAX_LEASE_KEYS = 1000  # Their names fit in one version.
MAX_LEASED_DOCUMENT_KEYS = 20_000  # A delete of the document goes through them.

# Work queues. Retention never takes a task, so a room that is full refuses more.
DEFAULT_ATTEMPTS = 5
MAX_ATTEMPTS = 1000
MAX_DELAY_MS = 30 * DAY_SECONDS * 1000
MAX_ROOM_TASKS = 1_000_000
MAX_ROOM_TASK_BYTES = 1 * GIB
MAX_REASON_BYTES = 4 * KIB

# Loops. Hops stop a chain, and the trace's budget stops one that branches.
DEFAULT_HOPS = 32
MAX_HOPS = 2**31 - 1
MAX_TRACE_MESSAGES = 256
TRACE_WINDOW_MS = 10 * 60_000

# What a node holds for its clients
# A token's default shares. Each is also what all tokens may hold, but for a reserve.
MAX_CONNECTIONS = 120_000  # Streams and calls, of which a gRPC socket can carry many.
MAX_SUBSCRIPTIONS = 100_000
MAX_FOLLOWED_ROOMS = 500_000  # A subscription to all rooms holds a read position in each.
MAX_REQUEST_MIB = 128  # Received, and not yet answered.
MAX_UNSENT_MIB = 256  # Written, and not yet taken by the client.
MAX_UNANSWERED_REQUESTS = 4 * MAX_FRAME_REQUESTS  # Beyond these, a connection is not read.
MAX_UNANSWERED_BYTES = 2 * MAX_FRAME_BYTES
RECENT_EVENTS_BYTES = 16 * MIB  # For documents, and as much again for rooms.
RECENT_MESSAGES = 10_000
HELLO_SECONDS = 10.0  # How long a WebSocket may stay without an identity.
STALLED_HTTP_SECONDS = 90.0  # How long a WebSocket or HTTP client may go without reading.
CREDIT_BYTES = 256 * KIB  # What a subscription may be sent before its client grants more.
REPORTED_RESPONSES = 32  # The SDK reports each time that it has received this many.

# The size of answers. Each is exceeded by at most one value or version, so it stays under
# the 4 MB at which gRPC clients stop by default. A session's frame can hold several.
RUN_BYTES = 64 * KIB  # One subscription's share of a frame.
FRAME_FILL_BYTES = 256 * KIB
PAGE_BYTES = 1 * MIB
MAX_SESSION_FRAME_BYTES = 8 * MIB
PAGE_KEYS = 2000  # About 10 ms of reading.
DEFAULT_HISTORY_VERSIONS = 20
MAX_HISTORY_VERSIONS = 1000
DEFAULT_LISTED = 100  # Documents, rooms or messages.
MAX_LISTED = 1000
PAGE_ROWS = 2000  # Rows that one such page may scan, since its reader may see only a few.

# Retries. MAX_RETRY_SECONDS plus COMMAND_DEADLINE_MS must stay under IDEMPOTENCY_TTL_MS, so that
# the last retry still finds its key.
IDEMPOTENCY_TTL_MS = 10 * 60_000
COMMAND_DEADLINE_MS = 30_000
MAX_RETRY_SECONDS = 5 * 60

# Members. Each voter adds to every commit, and each relay to every node's reports.
MAX_VOTERS = 7
MAX_RELAYS = 200

# The SDK
DEFAULT_TIMEOUT_SECONDS = 30.0
MAX_WAITING_CALLS = 100_000

# Defaults of `raftcast serve`
DEFAULT_WATCH_BUFFER_EVENTS = 1000
DEFAULT_WATCH_EVENT_RETAIN = 10_000
DEFAULT_SLOW_AFTER_SECONDS = 5.0
DEFAULT_KEEPALIVE_SECONDS = 30.0  # Under the 60 s at which common proxies drop a quiet stream.

# Replicated settings and their defaults. Apply reads them, so a default can never change.
VERSION_RETAIN = "version-retain"
VERSION_RETAIN_BYTES = "version-retain-bytes"
ROOM_RETAIN = "room-retain"
ROOM_RETAIN_BYTES = "room-retain-bytes"
ROOM_RETAIN_SECONDS = "room-retain-seconds"
DEFAULT_SETTINGS = {
    VERSION_RETAIN: 10_000,
    VERSION_RETAIN_BYTES: 1 * GIB,
    ROOM_RETAIN: 100_000,
    ROOM_RETAIN_BYTES: 256 * MIB,
    ROOM_RETAIN_SECONDS: 7 * DAY_SECONDS,
}
