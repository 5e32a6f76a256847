"""Worker processes, started when one is needed and ended when it has been idle for a while."""

import logging
import multiprocessing
import subprocess
import sys
import threading
from collections.abc import Callable

from raftcast.core.clock import Clock
from raftcast.core.errors import InternalError, LimitExceeded, RaftcastError

log = logging.getLogger(__name__)

_IDLE_SECONDS = 30.0
# A worker stops each check by itself. This is for many slow ones, or one that cannot be stopped.
_ANSWER_SECONDS = 20.0


class _Worker:
    def __init__(self) -> None:
        self._pipe, far_end = multiprocessing.Pipe()
        with far_end:
            command = sys.executable, "-P", "-m", "raftcast.watch.worker"
            self.process = subprocess.Popen(command, stdin=far_end.fileno())

    def ask(self, question: bytes) -> bytes:
        self._pipe.send_bytes(question)
        if not self._pipe.poll(_ANSWER_SECONDS):
            raise LimitExceeded(f"the checks of one request are limited to {_ANSWER_SECONDS:g} s")
        return self._pipe.recv_bytes()

    def end(self) -> None:
        self._pipe.close()
        self.process.kill()
        self.process.wait()


class WorkerProcesses:
    """Each question has a thread, which waits for its worker."""

    def __init__(
        self, clock: Clock, call_from_thread: Callable[[Callable[[], None]], None]
    ) -> None:
        self._clock, self._call_from_thread = clock, call_from_thread
        self._idle: dict[_Worker, float] = {}  # Since when, longest first.
        clock.call_later(_IDLE_SECONDS, self._end_idle)

    def ask(self, question: bytes, done: Callable[[bytes | RaftcastError], None]) -> None:
        worker = self._idle.popitem()[0] if self._idle else None
        threading.Thread(target=self._wait, args=(worker, question, done), daemon=True).start()

    def _wait(
        self, worker: _Worker | None, question: bytes, done: Callable[[bytes | RaftcastError], None]
    ) -> None:
        answer: bytes | RaftcastError
        try:
            if worker is None or worker.process.poll() is not None:
                worker = _Worker()
            answer = worker.ask(question)
        except LimitExceeded as refusal:
            answer = refusal
        except (OSError, EOFError) as error:
            log.error("a worker process failed: %r", error)
            answer = InternalError("the node's worker process failed, so nothing was checked")
        if worker and not isinstance(answer, bytes):
            worker.end()

        def finish() -> None:
            if worker and isinstance(answer, bytes):
                self._idle[worker] = self._clock.now()
            done(answer)

        self._call_from_thread(finish)

    def _end_idle(self) -> None:
        self._clock.call_later(_IDLE_SECONDS, self._end_idle)
        cutoff = self._clock.now() - _IDLE_SECONDS
        for worker in [worker for worker, since in self._idle.items() if since < cutoff]:
            del self._idle[worker]
            threading.Thread(target=worker.end, daemon=True).start()
