"""The parent of a command that may run only while a lease lasts.

It is a process of its own, so that the command ends even if raftcast is killed or frozen. It starts
once for each task, so it runs as a script, and imports little.

    Arguments       SOCKET GRACE DEADLINE COMMAND...
    It is told      until DEADLINE      the command must be dead by then, on the monotonic clock
                    signal NUMBER       pass this on
                    end of file         end the command now
    It reports      errno NUMBER        the command could not start
                    exit CODE           the command ended by itself. Below 0, by a signal
                    ended 0             the guard ended it

On Linux it adopts orphans, so it finds every descendant. Elsewhere it has only its process group.
"""

import contextlib
import ctypes
import os
import select
import signal
import sys
import time

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_KILLING_SECONDS = 5.0  # A process may be another user's, or stuck in the kernel.
_STOPPING = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM}


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value))


def _descendants() -> list[int]:
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as stat:
            parent = int(stat.read().rpartition(b")")[2].split()[1])
            children.setdefault(parent, []).append(int(name))
    found = children.pop(os.getpid(), [])
    for pid in found:
        found += children.pop(pid, [])
    return found


class _Guard:
    def __init__(self, link: int, grace: float, deadline: float) -> None:
        self._link, self._grace, self._deadline = link, grace, deadline
        self._code: int | None = None
        self._unread, self._signals, self._was_asked_to_stop = b"", list[int](), False
        # What is sent to the whole process group, as by a terminal, must leave the guard running.
        signal.pthread_sigmask(signal.SIG_SETMASK, signal.valid_signals() - {signal.SIGCHLD})
        self._child_changed, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        os.set_inheritable(link, False)
        _prctl(_PR_SET_CHILD_SUBREAPER, 1)

    def run(self, command: list[str]) -> None:
        if not self._listen(0):  # The guard may have been slow to start.
            self._report("ended 0")
            return
        self._pid = os.fork()
        if not self._pid:
            self._become(command)
        self._watch()
        code = self._code
        was_signalled = _STOPPING & {*signal.sigpending(), *self._signals}
        # A command that ends in good order may leave a daemon behind on purpose.
        if code is None or code < 0 or self._was_asked_to_stop or was_signalled:
            self._end_all()
        self._report("ended 0" if code is None else f"exit {code}")

    def _become(self, command: list[str]) -> None:
        try:
            _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
            for ignored_by_python in signal.SIGPIPE, signal.SIGXFSZ:
                signal.signal(ignored_by_python, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_SETMASK, ())
            os.execvp(command[0], command)
        except OSError as error:
            self._report(f"errno {error.errno}")
        finally:
            os._exit(1)

    def _watch(self) -> None:
        while self._code is None:
            while self._signals:
                self._pass_on(self._signals.pop(0))
            may_go_on = self._listen(self._time_left())
            self._reap()
            if not may_go_on:
                return

    def _time_left(self) -> float:
        return max(0.0, self._deadline - self._grace - time.monotonic())

    def _listen(self, seconds: float) -> bool:
        """Return whether the command may go on."""
        if self._link in self._wait(seconds, self._link):
            try:
                received = os.read(self._link, 65536)
            except ConnectionError:
                return False
            if not received:
                return False
            *lines, self._unread = (self._unread + received).split(b"\n")
            for word, value in map(bytes.split, lines):
                if word == b"until":
                    self._deadline = float(value)
                else:
                    self._signals.append(int(value))
        return self._time_left() > 0

    def _pass_on(self, number: int) -> None:
        self._was_asked_to_stop |= number in _STOPPING
        if number in signal.sigpending():  # It went to the whole group, so the command has had it.
            signal.sigwait([number])
        else:
            with contextlib.suppress(PermissionError):
                os.kill(self._pid, number)

    def _end_all(self) -> None:
        kill_at = min(self._deadline, time.monotonic() + self._grace)
        self._signal_all(signal.SIGTERM)
        while self._reap() and (left := kill_at - time.monotonic()) > 0:
            self._wait(left)
        give_up_at = time.monotonic() + _KILLING_SECONDS
        while self._reap() and time.monotonic() < give_up_at:
            self._signal_all(signal.SIGKILL)  # Again and again, since they may be forking.
            self._wait(0.01)

    def _signal_all(self, number: int) -> None:
        if sys.platform == "linux":
            targets = _descendants()
        else:
            targets = [0 if os.getpgrp() == os.getpid() else self._pid]
        for pid in targets:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(pid, number)

    def _wait(self, seconds: float, *others: int) -> list[int]:
        poller = select.poll()
        for descriptor in self._child_changed, *others:
            poller.register(descriptor, select.POLLIN)
        ready = [descriptor for descriptor, _ in poller.poll(seconds * 1000)]
        if self._child_changed in ready:
            os.read(self._child_changed, 4096)
        return ready

    def _reap(self) -> bool:
        """Return whether any child is left."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._pid:
                    self._code = os.waitstatus_to_exitcode(ended[1])
        except ChildProcessError:
            return False
        return True

    def _report(self, line: str) -> None:
        with contextlib.suppress(OSError):  # Raftcast may be dead.
            os.write(self._link, f"{line}\n".encode())


if __name__ == "__main__":
    _Guard(int(sys.argv[1]), float(sys.argv[2]), float(sys.argv[3])).run(sys.argv[4:])
