"""What all of the client's calls share."""

import asyncio
import math
import os
from collections.abc import Iterable
from typing import Any, TypeVar

from raftcast.client._acks import Acks
from raftcast.client._calls import Calls, Deadline
from raftcast.client._dialer import Dialer
from raftcast.client._endpoints import Endpoints
from raftcast.client._link import Link
from raftcast.client._notices import OnError
from raftcast.client._renewer import Renewer
from raftcast.client._spreading import keep_spreading
from raftcast.core import limits
from raftcast.core.errors import ValidationError
from raftcast.core.names import check_delay, check_number, check_text, check_ttl
from raftcast.protos.broker_pb2 import ListRoomsRequest, ListRoomsResponse
from raftcast.protos.leases_pb2 import ListLocksRequest, ListLocksResponse
from raftcast.protos.watch_pb2 import (
    ListDocumentsRequest,
    ListDocumentsResponse,
    ListSchemasRequest,
    ListSchemasResponse,
)

Page = TypeVar(
    "Page", ListDocumentsResponse, ListLocksResponse, ListRoomsResponse, ListSchemasResponse
)
_FLUSH_SECONDS = 2.0


def optional_text(what: str, text: str | None, max_bytes: int = limits.MAX_KEY_BYTES) -> str:
    check_text(what, text := "" if text is None else text, max_bytes)
    return text


def given_key(key: str | None) -> str:
    return optional_text("the idempotency key", key)


def milliseconds(what: str, seconds: float) -> int:
    is_number = isinstance(seconds, int | float) and not isinstance(seconds, bool)
    if not is_number or not 0 <= seconds < limits.MAX_NUMBER / 1000:
        raise ValidationError(f"{what} must be a number of seconds, from 0, not {seconds!r:.40}")
    return math.ceil(seconds * 1000)


def ttl_ms(seconds: float) -> int:
    check_ttl(ttl := milliseconds("the ttl", seconds))
    return ttl


def delay_ms(seconds: float) -> int:
    check_delay(delay := milliseconds("the delay", seconds))
    return delay


def list_of_texts(what: str, texts: Iterable[str]) -> list[str]:
    if texts == ():  # The default, for which the checks below are slow.
        return []
    if isinstance(texts, str) or not isinstance(texts, Iterable):
        raise ValidationError(f"{what} must be a list of strings, not {type(texts).__name__}")
    listed = list(texts)
    for text in listed:
        check_text(f"each item of {what}", text, limits.MAX_VALUE_BYTES)
    return listed


class BaseClient:
    def __init__(
        self,
        endpoints: str | Iterable[str],
        *,
        token: str | None = None,
        ca: str | os.PathLike[str] | None = None,
        timeout: float = limits.DEFAULT_TIMEOUT_SECONDS,
        discover: bool = True,
        spread: bool = False,
        on_error: OnError | None = None,
    ) -> None:
        self._timeout = _checked_timeout(timeout)
        dialer = Dialer(optional_text("the token", token).strip(), ca)
        listed = endpoints.split(",") if isinstance(endpoints, str) else endpoints
        known = Endpoints(list_of_texts("endpoints", listed), discover, spread, ca is not None)
        self._link = Link(known, dialer, on_error, keep_spreading if spread else None)
        self._calls = Calls(self._link)
        self._acks = Acks(self._link, self._calls, self._timeout)
        self._renewer = Renewer(self._link, self._calls, self._timeout)

    async def close(self) -> None:
        """Send pending acknowledgements and release all leases, for up to 2 s, and disconnect.

        Open calls and subscriptions fail with `Unavailable`. The end of `async with` calls this.

        Example:
            await client.close()
        """
        if self._link.is_left_behind():
            self._link.is_closed = True
            return
        try:
            await asyncio.gather(
                self._acks.flush(_FLUSH_SECONDS), self._renewer.close(_FLUSH_SECONDS)
            )
        finally:
            await self._link.close()

    def _seconds(self, timeout: float | None) -> float:
        return self._timeout if timeout is None else _checked_timeout(timeout)

    def _deadline(self, timeout: float | None) -> Deadline:
        return Deadline.after(self._seconds(timeout))

    async def _pages(
        self,
        request: ListDocumentsRequest | ListLocksRequest | ListRoomsRequest | ListSchemasRequest,
        page_type: type[Page],
        prefix: str,
        after: str,
        limit: int,
        timeout: float | None,
    ) -> list[Any]:
        """Collect up to `limit` items. A page's items are in its first field."""
        check_number("limit", limit, least=1)
        request.prefix = optional_text("the prefix", prefix, limits.MAX_VALUE_BYTES)
        request.after = optional_text("after", after, limits.MAX_VALUE_BYTES)
        deadline, field = self._deadline(timeout), page_type.DESCRIPTOR.fields[0].name
        listed: list[Any] = []
        while True:
            request.limit = min(limit - len(listed), limits.MAX_LISTED)
            page = await self._calls.call(request, page_type, deadline)
            listed += getattr(page, field)
            if len(listed) == limit or not page.next_page_token:
                return listed
            request.page_token = page.next_page_token
            if listed and isinstance(request, ListLocksRequest):  # The token's lock may be freed.
                request.after = listed[-1].name


def _checked_timeout(seconds: float) -> float:
    # A retry any later might find its idempotency key expired, and take effect twice.
    if not isinstance(seconds, int | float) or not 0 < seconds <= limits.MAX_RETRY_SECONDS:
        raise ValidationError(f"timeout must be above 0 and at most {limits.MAX_RETRY_SECONDS} s")
    return seconds
