"""The client's one stream to the cluster, moved to another node when it fails or to spread load.

Calls and subscriptions outlive a stream. Each is a Listener, and resends on every new stream.
"""

import asyncio
import contextlib
import itertools
import time
from collections import deque
from collections.abc import Callable, Coroutine, Iterator
from dataclasses import dataclass
from typing import Any

from raftcast.client._dialer import Dialer
from raftcast.client._endpoints import (
    SHORTEST_BACKOFF_SECONDS,
    Endpoint,
    Endpoints,
    backoff_seconds,
)
from raftcast.client._forks import FORKS
from raftcast.client._notices import Notices, OnError, log
from raftcast.client._parts import Parts
from raftcast.client._runs import RunDecoder
from raftcast.client._stream import Stream
from raftcast.core.errors import (
    InternalError,
    RaftcastError,
    Unavailable,
    ValidationError,
    error_from_code,
)
from raftcast.core.formats import FIRST_FORMAT
from raftcast.core.frames import REQUEST_OVERHEAD_BYTES, FrameLoad
from raftcast.core.limits import REPORTED_RESPONSES
from raftcast.protos.session_pb2 import ClientFrame, FramePart, Request, Welcome
from raftcast.protos.views_pb2 import ResponseView, ServerFrameView

# Adds its requests to a frame, if they fit. If it returns False, it goes first in the next frame.
Sender = Callable[[ClientFrame, FrameLoad], bool]
# Gets each response to a request, still encoded, or the error that ends it.
Handler = Callable[[bytes | RaftcastError], None]
# Runs while the link is connected, and is told whether that is for the first time.
Spreader = Callable[["Link", bool], Coroutine[Any, Any, None]]

# A stream that lasts this long resets the backoff.
_STABLE_SECONDS = 1.0
_FINISH_SECONDS = 10.0
_ANOTHER_LOOP = (
    "this AsyncClient is in use on another event loop: make one for each loop, or use the "
    "blocking Client, which threads may share"
)


@dataclass(frozen=True, slots=True, eq=False)
class Listener:
    on_connected: Callable[[], None]  # A new stream knows nothing of earlier requests.
    fail: Callable[[RaftcastError], None]  # Called on an error that no retry can fix.
    on_outage: Callable[[], None] | None = None  # Called each time that every node has failed.


class Link:
    def __init__(
        self,
        endpoints: Endpoints,
        dialer: Dialer,
        on_error: OnError | None,
        spreader: Spreader | None = None,
    ) -> None:
        self.endpoints, self.dialer, self.notices = endpoints, dialer, Notices(on_error)
        self.report = self.notices.report
        self.loop: asyncio.AbstractEventLoop  # That of its task.
        self.stream: Stream | None = None  # Set while connected.
        self.endpoint: Endpoint  # That of the stream, or the last one tried.
        self.has_moved = False  # Whether the stream replaced one that had not failed.
        self.welcome = Welcome()  # From the latest stream.
        self.routes: dict[int, Handler] = {}
        self.runs = RunDecoder()
        self.finishing: set[asyncio.Task[None]] = set()  # Closing waits for these.
        self._listeners: dict[Listener, None] = {}
        self._ids = itertools.count(1)
        self._outbox: deque[Sender] = deque()
        self._is_dispatching = False
        self._parts = Parts()
        self._received = self._reported = 0  # Responses on this stream.
        self._has_new_work = asyncio.Event()
        self._task: asyncio.Task[None] | None = None
        self._spreader, self._is_holding, self._connected_at = spreader, False, 0.0
        self._stream_tasks: set[asyncio.Task[None]] = set()
        self._lost: asyncio.Future[BaseException]  # Set by the first of those to raise.
        self.is_closed = False

    def check_open(self) -> None:
        FORKS.note_use()
        if self.is_closed:
            raise RuntimeError("the client is closed")
        if self._task and self.loop is not asyncio.get_running_loop() and not self._task.done():
            raise RuntimeError(_ANOTHER_LOOP)

    def is_left_behind(self) -> bool:
        """Whether its task is on a loop that has stopped. Raises if on another that is running."""
        if not self._task or self._task.done() or self.loop is asyncio.get_running_loop():
            return False
        if self.loop.is_running():
            raise RuntimeError(_ANOTHER_LOOP)
        return True

    def attach(self, listener: Listener) -> None:
        self.check_open()
        if self.stream and listener in self._listeners:
            return
        self._listeners[listener] = None
        if self._task is None or self._task.done():
            self.loop, self._has_new_work = asyncio.get_running_loop(), asyncio.Event()
            self._task = asyncio.create_task(self._run(), name="raftcast link")
            self._task.add_done_callback(self._on_task_done)
        self._has_new_work.set()
        if self.stream:
            listener.on_connected()

    def detach(self, listener: Listener) -> None:
        self._listeners.pop(listener, None)

    def route(self, handler: Handler) -> int:
        """Return a request id, whose responses go to `handler` while this stream lasts."""
        request_id = next(self._ids)
        self.routes[request_id] = handler
        return request_id

    def send(self, request: Request) -> None:
        def add(frame: ClientFrame, load: FrameLoad) -> bool:
            if fits := load.take(request.ByteSize() + REQUEST_OVERHEAD_BYTES):
                frame.requests.append(request)
            return fits

        self.send_with(add)

    def send_with(self, sender: Sender) -> None:
        """`sender` runs when the stream can write."""
        if self.stream:
            self._outbox.append(sender)
            if not self._is_dispatching:
                self.stream.wake()

    @contextlib.contextmanager
    def holding_requests(self, most_seconds: float) -> Iterator[None]:
        def release() -> None:
            self._is_holding = False
            if self.stream:
                self.stream.wake()

        self._is_holding, timer = True, asyncio.get_running_loop().call_later(most_seconds, release)
        try:
            yield
        finally:
            timer.cancel()
            release()

    async def move_to(self, endpoint: Endpoint) -> bool:
        """The present stream serves until that node has welcomed a new one, or if it never does."""
        moved: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        carrying = self._start(self._carry(endpoint, moved))
        await asyncio.wait([carrying, moved], return_when=asyncio.FIRST_COMPLETED)
        return moved.done()

    def format_error(self, needed_format: int, what: str) -> ValidationError | None:
        """Check the format for a node of the first release. Later releases check it themselves."""
        if self.welcome.active_format or needed_format == FIRST_FORMAT:
            return None
        return ValidationError(
            f"{what} needs format {needed_format}, and the cluster is at format {FIRST_FORMAT}: "
            f"upgrade {self.welcome.node}, and any other node that `raftcast status` shows as old"
        )

    def timed_out(self, seconds: float) -> Unavailable:
        causes = self.endpoints.explain_failures() or "the node is connected but has not answered"
        return Unavailable(f"no answer from the cluster in {seconds:g} s ({causes})")

    async def close(self) -> None:
        self.is_closed = True
        self._fail_all(Unavailable("the client was closed"))
        if self._task and not self._task.done():
            self._task.cancel()
            await asyncio.wait([self._task])
        if self.finishing:
            await asyncio.wait(self.finishing, timeout=_FINISH_SECONDS)
        await self.notices.wait_for_all()

    def _on_task_done(self, task: asyncio.Task[None]) -> None:
        """`asyncio.run` cancels all tasks at its end. The next call starts another, on any loop."""
        if task.cancelled() and task is self._task:
            self._fail_all(Unavailable("the client's task was cancelled, as when its loop ends"))

    async def _run(self) -> None:
        try:
            await self._keep_connected()
        except RaftcastError as refusal:  # Such as a bad token: another node would say the same.
            self._fail_all(refusal)
        except Exception as error:
            log.exception("the client failed")
            self._fail_all(InternalError(f"the client failed: {error!r}"))

    async def _keep_connected(self) -> None:
        last: Endpoint | None = None
        failed_rounds = 0
        while True:
            for endpoint in self.endpoints.in_order(after=last):
                seconds, last = await self._use_endpoint(endpoint), self.endpoint
                if seconds >= _STABLE_SECONDS:
                    failed_rounds = 0
                    break
            else:
                self.endpoints.check_trust()
                for listener in list(self._listeners):
                    if listener.on_outage:
                        listener.on_outage()
                if failed_rounds == 1:  # A single failed round may be only an election.
                    causes = self.endpoints.explain_failures()
                    self.report(Unavailable(f"no node is available; still trying ({causes})"))
                await self._back_off(backoff_seconds(failed_rounds))
                failed_rounds += 1

    async def _back_off(self, seconds: float) -> None:
        """A new call cuts the wait short, since the cluster may be back."""
        self._has_new_work.clear()
        await asyncio.sleep(SHORTEST_BACKOFF_SECONDS)
        with contextlib.suppress(TimeoutError):
            # Python 3.11's wait_for loses a cancellation that comes as the wait ends.
            async with asyncio.timeout(seconds - SHORTEST_BACKOFF_SECONDS):
                await self._has_new_work.wait()

    async def _use_endpoint(self, endpoint: Endpoint) -> float:
        """Use that node, and any it moves to, until one fails. Return the seconds connected."""
        self.endpoint, self._connected_at = endpoint, 0.0
        self._lost = asyncio.get_running_loop().create_future()
        self._start(self._carry(endpoint))
        try:
            raise await self._lost
        except (Unavailable, InternalError) as error:
            log.debug("leaving %s: %s", self.endpoint, error)
            self.endpoints.on_failure(self.endpoint, error)
        finally:
            for task in self._stream_tasks:
                task.cancel()
            if self._stream_tasks:
                await asyncio.wait(self._stream_tasks)
        return time.monotonic() - self._connected_at if self._connected_at else 0

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        def on_done(task: asyncio.Task[None]) -> None:
            self._stream_tasks.remove(task)
            error = Unavailable("it was cancelled") if task.cancelled() else task.exception()
            if error and not self._lost.done():
                self._lost.set_result(error)

        self._stream_tasks.add(task := asyncio.create_task(work, name="raftcast connection"))
        task.add_done_callback(on_done)
        return task

    async def _carry(self, endpoint: Endpoint, moved: asyncio.Future[None] | None = None) -> None:
        """Run one stream. Raise what ends it, unless the link is using another."""

        def receive(frame: ServerFrameView) -> None:
            if self.stream is not stream:
                if moved and not (self.stream and frame.welcome.epoch == self.welcome.epoch):
                    raise Unavailable("it belongs to another cluster, or the move is too late")
                self._adopt(endpoint, stream, frame.welcome)
                if moved:
                    moved.set_result(None)
            self._is_dispatching = True
            try:
                self._dispatch(responses := frame.responses[:], endpoint)
            finally:
                self._is_dispatching = False
            self._received += len(responses)
            # Only now, so that every task that was answered makes its next call before the write.
            # Those calls then share an entry, which costs the cluster far more than a write does.
            if self._outbox or self._report_is_due():
                stream.wake()

        stream: Stream = self.dialer.stream(
            endpoint, receive, lambda: self._next_frame() if self.stream is stream else None
        )
        try:
            await stream.run()
        except RaftcastError as error:
            if self.stream is stream or not (moved or self._connected_at):
                raise
            log.debug("not using %s: %s", endpoint, error)
        finally:
            if self.stream is stream:
                self._drop_stream()

    def _dispatch(self, responses: list[ResponseView], endpoint: Endpoint) -> None:
        routes = self.routes
        for response in responses:
            if (kind := response.WhichOneof("kind")) != "error":
                body = getattr(response, kind) if kind else b""
            else:
                body = error_from_code(response.error.code, response.error.reason)
                if isinstance(body, Unavailable):
                    raise body
                if response.error.try_another_node and self.endpoints.may_leave_full_node(endpoint):
                    raise Unavailable(str(body))
            if handler := routes.get(response.id):
                handler(body)
        self.runs.forget()

    def _adopt(self, endpoint: Endpoint, stream: Stream, welcome: Welcome) -> None:
        """To the listeners a move is a failover that takes no time."""
        is_first = not self.endpoints.has_connected
        self.endpoints.on_welcome(endpoint, welcome)
        self.has_moved = self.stream is not None
        if self.stream:
            self.stream.end(Unavailable(f"moved to {endpoint}"))
            self._drop_stream()
        else:
            self._connected_at = time.monotonic()
            if self._spreader:
                self._start(self._spreader(self, is_first))
        self.endpoint, self.stream, self.welcome = endpoint, stream, welcome
        stream.allow_silence(2 * welcome.keepalive_ms / 1000)
        for listener in list(self._listeners):
            listener.on_connected()

    def _drop_stream(self) -> None:
        self.stream = None
        self.routes.clear()
        self._outbox.clear()
        self._parts = Parts()
        self._received = self._reported = 0

    def _next_frame(self) -> bytes | None:
        frame, load, outbox, parts = ClientFrame(), FrameLoad(), self._outbox, self._parts
        if not (self._is_holding or parts.rest):
            while outbox and outbox[0](frame, load):
                outbox.popleft()
        is_large = load.size > parts.most_whole and frame.ByteSize() > parts.most_whole
        if is_large and self.welcome.active_format:
            parts.rest, frame = memoryview(frame.SerializeToString()), ClientFrame()
            load.requests = 0
        if parts.rest and (part := parts.take()):
            self._add_part(frame, part)
        elif not load.requests and not self._report_is_due():
            return None
        frame.responses_received = self._reported = self._received
        return frame.SerializeToString()

    def _add_part(self, frame: ClientFrame, part: FramePart) -> None:
        def on_answer(_answer: object) -> None:
            del self.routes[part.id]
            self._parts.on_answered()
            if self.stream:
                self.stream.wake()

        part.id = self.route(on_answer)
        frame.part.CopyFrom(part)

    def _report_is_due(self) -> bool:
        """Any frame carries the report, so it gets its own only while more is expected."""
        return self._received - self._reported >= REPORTED_RESPONSES and bool(self.routes)

    def _fail_all(self, error: RaftcastError) -> None:
        listeners, self._listeners = self._listeners, {}
        for listener in listeners:
            listener.fail(error)
