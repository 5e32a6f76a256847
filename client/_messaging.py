"""The client's calls that send and read messages."""

import asyncio
from collections.abc import Iterable
from typing import Any

from raftcast.client._background import blocking, blocking_as, subscribing
from raftcast.client._base import (
    delay_ms,
    given_key,
    list_of_texts,
    milliseconds,
    optional_text,
)
from raftcast.client._blocking_subscriptions import BlockingMessage, BlockingMessages
from raftcast.client._calls import Deadline
from raftcast.client._messages import Message, Messages
from raftcast.client._models import DeadTask, Dropped, Identity, Receipt
from raftcast.client._rooms import RoomCalls
from raftcast.client._wait import Wait
from raftcast.core import limits
from raftcast.core.errors import RaftcastError, ValidationError
from raftcast.core.formats import FIRST_FORMAT
from raftcast.core.names import check_name, check_number, check_text, quoted
from raftcast.core.values import encode_value
from raftcast.protos import broker_pb2
from raftcast.protos.broker_pb2 import (
    AckRequest,
    AckResponse,
    Envelope,
    PeekRequest,
    PeekResponse,
    ReadByRequest,
    ReadByResponse,
    Recipients,
    SendRequest,
    SubscribeRequest,
    WaitForAnswerRequest,
    WaitForAnswerResponse,
)

_ACK_ANSWER_SECONDS = 5.0


class MessageCalls(RoomCalls):
    async def send(
        self,
        room: str,
        payload: Any,
        *,
        to: Iterable[str] | None = None,
        mentions: Iterable[str] = (),
        kind: str = "",
        delivery_mode: str = "store_if_offline",
        queue: str | None = None,
        max_attempts: int | None = None,
        delay: float = 0,
        reply_to: int | None = None,
        once: bool = False,
        hop: int = limits.DEFAULT_HOPS,
        trace_id: str | None = None,
        idempotency_key: str | None = None,
        timeout: float | None = None,
    ) -> Receipt:
        """Send a message to a room. The sender does not join the room, or get its own message.

        Args:
            room: The room's name. It need not exist yet.
            payload: Any JSON value.
            to: Deliver only to these identities, members or not. By default, to every member.
            mentions: Identities to highlight it for. This does not change who receives it.
            kind: A label for the recipients, passed through unchanged.
            delivery_mode: "store_if_offline", or "online_only" to reach only current subscribers.
            queue: Make it a task, which waits for one worker of this queue, and goes to no member.
                This identity gets a direct message when the task is done or dead.
            max_attempts: How often workers may take the task before it is dead. By default, 5.
            delay: Seconds for which no worker gets the task.
            reply_to: The seq that it answers. `Message.reply` sets this, and carries the trace on.
            once: As for `Message.reply`.
            hop: The hop limit. Each delivery lowers it by one, and at 0 a message is dropped.
            trace_id: The trace to continue, for loop detection. By default, a new one.
            idempotency_key: Makes a repeat within 10 minutes harmless. By default, a new key.
            timeout: Seconds to try for, retries included. By default, the client's.

        Returns:
            A receipt. A message that reaches nobody raises no error, so check its `status`. If a
            loop guard has dropped it, `on_error` also gets a `Dropped`.

        Raises:
            Conflict: The idempotency key was used for other content.
            LimitExceeded: The message is too large, or the token's send rate is exceeded.
            ValidationError: An identity in `to` has no valid token for the room.

        Example:
            receipt = await client.send("deploys", {"text": "v2 is out"}, mentions=["bob"])
            print(receipt.status, receipt.seq)
        """
        request = _new_message(room, payload, to, mentions, kind, hop, trace_id, idempotency_key)
        envelope = request.envelope
        envelope.delivery_mode = optional_text("delivery_mode", delivery_mode)
        if queue is not None or max_attempts is not None or delay:
            _make_task(envelope, queue, max_attempts, delay)
        if reply_to is not None or once:
            check_number("reply_to", reply_to, least=1)
            envelope.reply_to, envelope.once = reply_to or 0, bool(once)
        receipt = await self._calls.call(
            request, broker_pb2.Receipt, self._deadline(timeout), ("room", room), envelope
        )
        if (status := receipt.status) != "accepted":
            if status.startswith("dropped_"):
                self._link.report(Dropped(room, status))
            elif status == "duplicate" and not idempotency_key and not once:
                status = "accepted"  # It can only come from this call's own retry.
        return Receipt(status, receipt.seq, (*receipt.unreached,) if mentions != () else ())

    async def ask(
        self,
        room: str,
        payload: Any,
        *,
        to: str | Iterable[str] | None = None,
        queue: str | None = None,
        max_attempts: int | None = None,
        kind: str = "",
        hop: int = limits.DEFAULT_HOPS,
        trace_id: str | None = None,
        idempotency_key: str | None = None,
        timeout: float = 60,
    ) -> Message:
        """Send a message, and return the first reply from one who was asked, across failovers.

        That reply alone is acknowledged. One that comes too late waits like any message.

        Args:
            room: The room's name.
            payload: Any JSON value.
            to: Who is asked. With neither this nor `queue`, the room is, which this joins first.
            queue: Make it a task for one worker of this queue, and return the task's result.
            max_attempts: How often workers may take that task before it is dead. By default, 5.
            kind: A label for the recipients, passed through unchanged.
            hop: The hop limit. The answer needs one too.
            trace_id: The trace to continue, for loop detection. By default, a new one.
            idempotency_key: With the same one, a repeat within 10 minutes waits for the answer to
                the first question, and sends no other. By default, a new key.
            timeout: Seconds to wait for the answer.

        Raises:
            DeadTask: The task has failed for good.
            Dropped: A loop guard stopped the question, or there was nobody to ask.
            TimeoutError: It was sent, and no answer came. A task stays in its queue.

        Example:
            answer = await client.ask("dev", {"text": "May I merge?"}, to="bob", timeout=60)
            print(answer.payload)
        """
        if not milliseconds("timeout", timeout):
            raise ValidationError("timeout must be above 0")
        names = [to] if isinstance(to, str) else to
        request = _new_message(room, payload, names, (), kind, hop, trace_id, idempotency_key)
        request.envelope.delivery_mode = "store_if_offline"  # So that it can repeat a send.
        if queue is not None or max_attempts is not None:
            _make_task(request.envelope, queue, max_attempts, 0)
        elif hop == 1:  # It would arrive, but its answer would not.
            raise Dropped(room, "dropped_hop")
        over, deadline = Deadline.after(timeout), self._deadline(min(timeout, self._timeout))
        # A cluster that cannot tell of an answer refuses this, before any question is sent.
        if to is None and queue is None:
            await self.join(room, timeout=deadline.seconds)
        elif self._link.welcome.active_format <= FIRST_FORMAT:
            await self.room_settings(room, timeout=deadline.seconds)
        sent = await self._calls.call(
            request, broker_pb2.Receipt, deadline, ("room", room), request.envelope
        )
        if not sent.seq:
            raise Dropped(room, sent.status)
        return await self._answer_to(room, sent.seq, over)

    async def _answer_to(self, room: str, seq: int, over: Deadline) -> Message:
        request = WaitForAnswerRequest(room=room, seq=seq, epoch=self._link.welcome.epoch)
        try:
            async with asyncio.timeout(over.remaining):
                found = await Wait(self._link, request, WaitForAnswerResponse).answer()
        except TimeoutError:
            raise TimeoutError(
                f"no answer to message {seq} of {quoted(room)} came in {over.seconds:g} s: it "
                "still stands, and a late answer will be among this identity's messages"
            ) from None
        answer = self._as_message(found.answer)
        try:
            await answer.ack(only=True, timeout=_ACK_ANSWER_SECONDS)
        except RaftcastError as error:  # It stays among the waiting messages.
            self._link.report(error)
        if answer.outcome == "dead":
            raise DeadTask(seq, answer.payload["reason"])
        return answer

    def subscribe(
        self,
        room: str | None = None,
        *,
        after_seq: int | None = None,
        epoch: str | None = None,
        auto_ack: bool = True,
        timeout: float | None = None,
    ) -> Messages:
        """Join a room and receive its messages in order, at least once, across failovers.

        Lost messages are reported to the client's `on_error`, as a `Gap`.

        Args:
            room: The room to join. With None, join nothing and receive all of this identity's
                messages, from every room.
            after_seq: Start after this seq of `room`. By default, after the last acknowledged.
            epoch: The epoch that `after_seq` was saved with. If the cluster has another, a `Gap` is
                reported and `after_seq` is ignored.
            auto_ack: Acknowledge a message when the loop asks for the next, or the block ends
                without an exception. If false, only `ack` acknowledges.
            timeout: Seconds to wait on entering and on leaving the block. By default, the client's.

        Example:
            # The cluster stores the acknowledged position, so this resumes by itself.
            async with client.subscribe("deploys") as messages:
                async for message in messages:
                    handle(message)

            # To keep your own position, save a seq with its epoch. Both are None at first.
            seq, epoch = load_position()
            async with client.subscribe("deploys", after_seq=seq, epoch=epoch) as messages:
                async for message in messages:
                    handle(message)
                    save_position(message.seq, message.epoch)
        """
        if room is not None:
            check_name("room", room)
        if after_seq is not None:
            check_number("after_seq", after_seq)
        elif epoch:
            raise ValidationError("an epoch needs the after_seq that belongs to it")
        request = SubscribeRequest(
            room=room, after_seq=after_seq, epoch=optional_text("epoch", epoch)
        )
        acks = self._acks if auto_ack else None
        return Messages(self, self._link, acks, request, self._seconds(timeout))

    async def ack(
        self,
        room: str,
        seq: int,
        *,
        only: bool = False,
        epoch: str | None = None,
        timeout: float | None = None,
    ) -> None:
        """Acknowledge a room's messages up to `seq`, so that later subscriptions start after it.

        Args:
            room: The room's name.
            seq: The last message to acknowledge. Repeating an acknowledgement does no harm.
            only: Acknowledge that message alone, and leave the earlier ones waiting.
            epoch: The epoch that `seq` belongs to.
            timeout: Seconds to try for, retries included. By default, the client's.

        Raises:
            Conflict: The cluster has another epoch.
            LimitExceeded: With `only`, 1,000 are acknowledged ahead of a waiting one already.
            ValidationError: `seq` is beyond the last message addressed to this identity.

        Example:
            async with client.subscribe("deploys", auto_ack=False) as messages:
                message = await anext(messages)
                await client.ack(message.room, message.seq, epoch=message.epoch)
        """
        check_name("room", room)
        check_number("seq", seq)
        request = AckRequest(
            room=room, seq=seq, only=bool(only), epoch=optional_text("epoch", epoch)
        )
        await self._calls.call(request, AckResponse, self._deadline(timeout))

    async def messages(
        self,
        room: str,
        *,
        after_seq: int = 0,
        limit: int = limits.DEFAULT_LISTED,
        newest: bool = False,
        waiting: bool = False,
        timeout: float | None = None,
    ) -> list[Message]:
        """Read stored messages, oldest first. This neither joins nor acknowledges.

        They are those that this identity sent or was sent, and the room's shared history.

        Args:
            room: The room's name.
            after_seq: Read only those after this seq, as for the next page.
            limit: The most messages to return.
            newest: If there are more than that, return the last, not the first.
            waiting: Read only those that this identity has yet to acknowledge.
            timeout: Seconds to try for, retries included. By default, the client's.

        Example:
            for message in await client.messages("dev", limit=20, newest=True):
                print(message.sender, message.payload)
        """
        check_name("room", room)
        check_number("after_seq", after_seq)
        check_number("limit", limit, least=1)
        request = PeekRequest(
            room=room, after_seq=None if newest else after_seq, waiting=bool(waiting)
        )
        deadline, found = self._deadline(timeout), list[Envelope]()
        while True:
            request.limit = min(limit - len(found), limits.MAX_LISTED)
            page = await self._calls.call(request, PeekResponse, deadline)
            found += [envelope for envelope in page.envelopes if envelope.seq > after_seq]
            if newest and len(found) < limit and page.next_before_seq > after_seq + 1:
                request.before_seq = page.next_before_seq
            elif len(found) < limit and page.next_after_seq:
                request.after_seq = page.next_after_seq
            else:
                return [self._as_message(each) for each in (found[::-1] if newest else found)]

    async def whoami(self, *, timeout: float | None = None) -> Identity:
        """Return this client's identity and its rooms. This neither joins nor acknowledges.

        Args:
            timeout: Seconds to try for, retries included. By default, the client's.

        Example:
            for room in (await client.whoami()).rooms:
                print(room, await client.messages(room, waiting=True))
        """
        async with self.subscribe(auto_ack=False, timeout=timeout) as opened:
            rooms = tuple(sorted(opened._received))
            return Identity(self._link.welcome.identity, rooms, opened.epoch)

    async def read_by(
        self, room: str, seq: int, *, timeout: float | None = None
    ) -> dict[str, bool]:
        """Return a stored message's recipients, and whether each has acknowledged it.

        Args:
            room: The room's name.
            seq: The message's. Of a broadcast's recipients, those that have left are not listed.
            timeout: Seconds to try for, retries included. By default, the client's.

        Raises:
            NotFound: The message is not stored, or is not one that this identity may read.

        Example:
            receipt = await client.send("dev", {"text": "main is frozen"})
            print(await client.read_by("dev", receipt.seq))
        """
        check_name("room", room)
        check_number("seq", seq, least=1)
        deadline, request = self._deadline(timeout), ReadByRequest(room=room, seq=seq)
        readers: dict[str, bool] = {}
        while True:
            page = await self._calls.call(request, ReadByResponse, deadline)
            readers |= {each.id: each.acknowledged for each in page.recipients}
            if not page.more:
                return readers
            request.after_id = page.recipients[-1].id

    def _as_message(self, envelope: Envelope) -> Message:
        return Message(envelope, self._link.welcome.epoch, self._link.welcome.identity, self)


def _new_message(
    room: str,
    payload: Any,
    to: Iterable[str] | None,
    mentions: Iterable[str],
    kind: str,
    hop: int,
    trace_id: str | None,
    idempotency_key: str | None,
) -> SendRequest:
    check_name("room", room)
    check_number("hop", hop, -limits.MAX_HOPS, limits.MAX_HOPS)
    check_text("payload", text := encode_value("payload", payload), limits.MAX_VALUE_BYTES)
    # Filled in place, and only with what is given: each field is a fiftieth of the call's cost.
    envelope = (request := SendRequest()).envelope
    envelope.room_id, envelope.payload, envelope.hop = room, text, hop
    envelope.sender.SetInParent()
    if to is not None:
        envelope.to.CopyFrom(Recipients(names=list_of_texts("to", to)))
    if mentions != ():
        envelope.mentions.extend(list_of_texts("mentions", mentions))
    if kind != "":
        envelope.kind = optional_text("kind", kind)
    if trace_id is not None:
        envelope.trace_id = optional_text("trace_id", trace_id)
    if idempotency_key is not None:
        envelope.idempotency_key = given_key(idempotency_key)
    return request


def _make_task(envelope: Envelope, queue: str | None, attempts: int | None, delay: float) -> None:
    if queue is None:
        raise ValidationError("max_attempts and delay are for a task, which needs a queue")
    check_name("queue", queue)
    check_number("max_attempts", 1 if attempts is None else attempts, 1, limits.MAX_ATTEMPTS)
    envelope.queue, envelope.max_attempts, envelope.delay_ms = queue, attempts or 0, delay_ms(delay)


class BlockingMessageCalls:
    _inner: MessageCalls

    send = blocking(MessageCalls.send)
    ask = blocking_as(MessageCalls.ask, BlockingMessage)
    subscribe = subscribing(MessageCalls.subscribe, BlockingMessages)
    ack = blocking(MessageCalls.ack)
    messages = blocking_as(MessageCalls.messages, lambda all_: [*map(BlockingMessage, all_)])
    whoami = blocking(MessageCalls.whoami)
    read_by = blocking(MessageCalls.read_by)
