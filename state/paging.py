"""Lists a table's rows in order of name, for a reader who may see only some of them.

A page token is a row's id: the name at which a page stopped may be hidden from the reader.
"""

import contextlib
import re
from collections.abc import Callable
from typing import Any

from raftcast.core import limits
from raftcast.core.errors import LimitExceeded, ValidationError
from raftcast.core.names import check_text
from raftcast.core.sql import Sql
from raftcast.protos.broker_pb2 import ListRoomsRequest
from raftcast.protos.leases_pb2 import ListLocksRequest
from raftcast.protos.watch_pb2 import ListDocumentsRequest, ListSchemasRequest

ListRequest = ListDocumentsRequest | ListLocksRequest | ListRoomsRequest | ListSchemasRequest

_PAGE_TOKEN = re.compile(r"[0-9]{1,18}")
NAME_BYTES = 4 * (2 * limits.MAX_NAME_CHARS + 1)


def check_limit(limit: int) -> None:
    if limit > limits.MAX_LISTED:
        raise LimitExceeded(f"a page is limited to {limits.MAX_LISTED:,}")


def check_listing(request: ListRequest) -> None:
    check_text("the prefix", request.prefix, NAME_BYTES)
    check_text("the name to list after", request.after, NAME_BYTES)
    check_limit(request.limit)


def list_page(
    db: Sql,
    table: str,
    columns: str,
    request: ListRequest,
    may_see: Callable[[str], bool],
    where: str = "true",
) -> tuple[list[Any], str]:
    """Return rows of the name and the columns, and the next page's token."""
    start = max(request.prefix, f"{request.after}\0", _name_at(db, table, request))
    query = f"SELECT id, name, {columns} FROM {table} WHERE name >= ? AND {where} ORDER BY name"
    listed: list[Any] = []
    with contextlib.closing(db.execute(query, (start,))) as rows:
        for count, (row_id, name, *rest) in enumerate(rows):
            if not name.startswith(request.prefix):
                break
            is_full = len(listed) == (request.limit or limits.DEFAULT_LISTED)
            if count == limits.PAGE_ROWS or ((is_seen := may_see(name)) and is_full):
                return listed, str(row_id)
            if is_seen:
                listed.append((name, *rest))
    return listed, ""


def _name_at(db: Sql, table: str, request: ListRequest) -> str:
    if not (token := request.page_token):
        return ""
    if _PAGE_TOKEN.fullmatch(token):
        query = f"SELECT name FROM {table} WHERE id = ?"
        for (name,) in db.execute(query, (int(token),)).fetchall():
            return str(name)
        if isinstance(request, ListLocksRequest):  # It has been freed, and `after` must do.
            return ""
    raise ValidationError("the page token is not one that an earlier page gave")
