"""Runs the command, or with `import` loads every client module, without what Windows lacks."""

import asyncio
import importlib
import os
import pkgutil
import signal
import sys

# These choose their own code by the real platform.
for library in ("ctypes", "grpc.aio", "picows", "typer", "rich", "urllib.request", "zoneinfo"):
    importlib.import_module(library)

sys.platform = "win32"
for name in ("fcntl", "grp", "pty", "pwd", "pysyncobj", "resource", "termios", "tty", "uvloop"):
    sys.modules[name] = None
for name in [each.name for each in signal.Signals] + ["pthread_sigmask", "sigwait", "setitimer"]:
    if name not in ("SIGABRT", "SIGFPE", "SIGILL", "SIGINT", "SIGSEGV", "SIGTERM"):
        delattr(signal, name)
for name in ("O_NOFOLLOW", "fchmod", "fchown", "fdatasync", "fork", "getuid", "killpg", "setxattr"):
    delattr(os, name)
del asyncio.SelectorEventLoop.add_signal_handler  # The base class's raises, as on Windows.

if sys.argv[1] == "import":
    for package in ("raftcast.client", "raftcast.cli.commands", "raftcast.cli.mirroring"):
        for module in pkgutil.iter_modules(importlib.import_module(package).__path__):
            importlib.import_module(f"{package}.{module.name}")
else:
    importlib.import_module("raftcast.cli.main").main()
