"""The `raftcast` command."""

import signal
import sys

# Loading the command takes long enough to meet a SIGHUP, which would end a node. Blocked, it waits
# through `serve`'s exec until server/process.py takes it.
if sys.argv[1:2] == ["serve"] and sys.platform != "win32":
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGHUP})
