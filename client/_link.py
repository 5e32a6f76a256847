"""The client's one stream to the cluster, moved to another node whenever it fails.

Calls and subscriptions outlive a stream. Each is a Listener, and resends on every new stream.
"""

import asyncio
import contextlib
import itertools
import logging
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import grpc

from raftcast.client._endpoints import SHORTEST_BACKOFF_SECONDS, Endpoints, backoff_seconds
from raftcast.client._forks import FORKS
from raftcast.client._grpc import CONNECT_SECONDS, Dialer, read_message
from raftcast.core.addresses import Address
from raftcast.core.errors import InternalError, RaftcastError, Unavailable, ValidationError
from raftcast.core.formats import FIRST_FORMAT
from raftcast.core.frames import FrameLoad
from raftcast.protos.session_pb2 import ClientFrame, Request, Response, ServerFrame, Welcome
from raftcast.protos.session_pb2_grpc import SessionServiceStub

log = logging.getLogger("raftcast.client")

Stream = grpc.aio.StreamStreamCall[ClientFrame, ServerFrame]
Batch = tuple[list[Request], FrameLoad]

# A stream that lasts this long resets the backoff.
_STABLE_SECONDS = 1.0


class Listener(NamedTuple):
    on_connected: Callable[[], None]  # A new stream knows nothing of earlier requests.
    fail: Callable[[RaftcastError], None]  # Called on an error that no retry can fix.


class Link:
    def __init__(
        self,
        endpoints: Endpoints,
        dialer: Dialer,
        on_error: Callable[[RaftcastError], None] | None,
    ) -> None:
        self.endpoints, self.dialer, self._on_error = endpoints, dialer, on_error
        self.channel: grpc.aio.Channel | None = None  # Set while connected.
        self.welcome = Welcome()  # From the latest stream.
        self.routes: dict[int, Callable[[Response], None]] = {}
        self._listeners: dict[Listener, None] = {}
        self._ids = itertools.count(1)
        self._outbox: deque[Callable[[], Batch]] = deque()
        self._has_requests, self._has_new_work = asyncio.Event(), asyncio.Event()
        self._task: asyncio.Task[None] | None = None
        self.is_closed = False

    def check_open(self) -> None:
        FORKS.note_use()
        if self.is_closed:
            raise RuntimeError("the client is closed")

    def attach(self, listener: Listener) -> None:
        self.check_open()
        is_new = listener not in self._listeners
        self._listeners[listener] = None
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._run(), name="raftcast link")
        self._has_new_work.set()
        if is_new and self.channel:
            listener.on_connected()

    def detach(self, listener: Listener) -> None:
        self._listeners.pop(listener, None)

    def route(self, handler: Callable[[Response], None]) -> int:
        """Return a request id, whose responses go to `handler` while this stream lasts."""
        request_id = next(self._ids)
        self.routes[request_id] = handler
        return request_id

    def send(self, request: Request) -> None:
        self.send_batch(lambda: ([request], FrameLoad.of(request)))

    def send_batch(self, build: Callable[[], Batch]) -> None:
        """`build` runs when the stream can write, and its requests go in one frame."""
        if self.channel:
            self._outbox.append(build)
            self._has_requests.set()

    def format_error(self, needed_format: int, what: str) -> ValidationError | None:
        """Check the format for a node of the first release. Later releases check it themselves."""
        if self.welcome.active_format or needed_format == FIRST_FORMAT:
            return None
        return ValidationError(
            f"{what} needs format {needed_format}, and the cluster is at format {FIRST_FORMAT}: "
            f"upgrade {self.welcome.node}, and any other node that `raftcast status` shows as old"
        )

    def report(self, error: RaftcastError) -> None:
        try:
            if self._on_error:
                self._on_error(error)
            else:
                log.warning("%s: %s", error.code, error)
        except Exception:
            log.exception("on_error raised")

    def timed_out(self, seconds: float) -> Unavailable:
        causes = self.endpoints.explain_failures() or "the node is connected but has not answered"
        return Unavailable(f"no answer from the cluster in {seconds:g} s ({causes})")

    async def close(self) -> None:
        self.is_closed = True
        self._fail_all(Unavailable("the client was closed"))
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    async def _run(self) -> None:
        try:
            await self._keep_connected()
        except RaftcastError as refusal:  # Such as a bad token: another node would say the same.
            self._fail_all(refusal)
        except Exception as error:
            log.exception("the client failed")
            self._fail_all(InternalError(f"the client failed: {error!r}"))

    async def _keep_connected(self) -> None:
        endpoint: Address | None = None
        failed_rounds = 0
        while True:
            for endpoint in self.endpoints.in_order(after=endpoint):  # noqa: B020
                if await self._use_endpoint(endpoint) >= _STABLE_SECONDS:
                    failed_rounds = 0
                    break
            else:
                self.endpoints.check_trust()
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

    async def _use_endpoint(self, endpoint: Address) -> float:
        """Use one node until its stream fails, and return the seconds that it was connected."""
        connected_at = None
        async with self.dialer.open(endpoint) as channel:
            stream: Stream = SessionServiceStub(channel).Connect(metadata=self.dialer.metadata)
            try:
                welcome = (await _read(stream, CONNECT_SECONDS)).welcome
                self.endpoints.on_welcome(endpoint, welcome)
                connected_at = time.monotonic()
                self.channel, self.welcome = channel, welcome
                await self._exchange_frames(stream, 2 * welcome.keepalive_ms / 1000)
            except (Unavailable, InternalError) as error:
                log.debug("leaving %s: %s", endpoint, error)
                self.endpoints.on_failure(endpoint, error)
            finally:
                self.channel = None
                self.routes.clear()
                self._outbox.clear()
                stream.cancel()
        return time.monotonic() - connected_at if connected_at else 0

    async def _exchange_frames(self, stream: Stream, silence_seconds: float) -> None:
        for listener in list(self._listeners):
            listener.on_connected()
        writer = asyncio.create_task(self._write_frames(stream), name="raftcast writer")
        try:
            while True:
                for response in (await _read(stream, silence_seconds)).responses:
                    if response.HasField("error") and response.error.code == Unavailable.code:
                        raise Unavailable(response.error.reason)
                    if handler := self.routes.get(response.id):
                        handler(response)
        finally:
            writer.cancel()

    async def _write_frames(self, stream: Stream) -> None:
        # A failed write also fails the read loop, which reports the cause.
        with contextlib.suppress(grpc.aio.BaseError, asyncio.InvalidStateError):
            while True:
                await self._has_requests.wait()
                self._has_requests.clear()
                if requests := self._take_requests():
                    await stream.write(ClientFrame(requests=requests))

    def _take_requests(self) -> list[Request]:
        requests: list[Request] = []
        load = FrameLoad()
        while self._outbox:
            batch, batch_load = built = self._outbox.popleft()()
            load += batch_load
            if requests and not load.fits():
                self._put_back(built)
                break
            requests += batch
        return requests

    def _put_back(self, batch: Batch) -> None:
        self._outbox.appendleft(lambda: batch)
        self._has_requests.set()

    def _fail_all(self, error: RaftcastError) -> None:
        listeners, self._listeners = self._listeners, {}
        for listener in listeners:
            listener.fail(error)


async def _read(stream: Stream, seconds: float) -> ServerFrame:
    if (frame := await read_message(stream, ServerFrame, seconds)) is None:
        raise Unavailable("the node ended the stream")
    return frame
