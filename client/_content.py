"""An admin's calls about what documents may hold: schemas, and redaction."""

import json
from typing import Any

from raftcast.client._background import blocking
from raftcast.client._base import BaseClient, given_key, optional_text
from raftcast.client._models import Redaction, Violation
from raftcast.core import limits
from raftcast.core.names import check_document, check_key, check_text
from raftcast.core.values import encode_value
from raftcast.protos.watch_pb2 import (
    CheckDocumentsRequest,
    CheckDocumentsResponse,
    DeleteSchemaRequest,
    DeleteSchemaResponse,
    ListSchemasRequest,
    ListSchemasResponse,
    RedactRequest,
    RedactResponse,
    SetSchemaRequest,
)


class ContentCalls(BaseClient):
    async def set_schema(
        self,
        pattern: str,
        schema: Any,
        *,
        idempotency_key: str | None = None,
        timeout: float | None = None,
    ) -> list[Violation]:
        """Make writes to the matching documents pass a schema, and return those that fail it now.

        It needs the admin grant, and replaces any schema that has the same pattern.

        Args:
            pattern: PROJECT/BRANCH, where * stands for any text.
            schema: A JSON Schema, decoded, for the content with its dotted keys nested.
            idempotency_key: Makes a repeat within 10 minutes harmless. By default, a new key.
            timeout: Seconds to try for, retries included. By default, the client's.

        Raises:
            ValidationError: It is not a valid schema, or it refers to another by its address.

        Example:
            for violation in await client.set_schema("shop/*", {"required": ["db"]}):
                print(violation.branch, violation.reason)
        """
        check_text("the schema", text := encode_value("the schema", schema), limits.MAX_VALUE_BYTES)
        request = SetSchemaRequest(
            pattern=_pattern(pattern), schema=text, idempotency_key=given_key(idempotency_key)
        )
        deadline, order = self._deadline(timeout), ("schema", pattern)
        page = await self._calls.call(request, CheckDocumentsResponse, deadline, order, request)
        found = list(page.violations)
        while page.next_page_token:
            more = CheckDocumentsRequest(pattern=pattern, page_token=page.next_page_token)
            page = await self._calls.call(more, CheckDocumentsResponse, self._deadline(timeout))
            found += page.violations
        return [Violation(each.project, each.branch, each.reason) for each in found]

    async def list_schemas(self, *, timeout: float | None = None) -> dict[str, Any]:
        """Return every schema, decoded, by its pattern. It needs the admin grant.

        Args:
            timeout: Seconds to try for, retries included. By default, the client's.

        Example:
            print(list(await client.list_schemas()))
        """
        request = ListSchemasRequest()
        found = await self._pages(request, ListSchemasResponse, "", "", limits.MAX_SCHEMAS, timeout)
        return {each.pattern: json.loads(each.schema) for each in found}

    async def delete_schema(
        self, pattern: str, *, idempotency_key: str | None = None, timeout: float | None = None
    ) -> None:
        """Remove a schema. It needs the admin grant.

        Args:
            pattern: Exactly as it was given to `set_schema`.
            idempotency_key: Makes a repeat within 10 minutes harmless. By default, a new key.
            timeout: Seconds to try for, retries included. By default, the client's.

        Raises:
            NotFound: No schema has that pattern.

        Example:
            await client.delete_schema("shop/*")
        """
        key, order = given_key(idempotency_key), ("schema", pattern)
        request = DeleteSchemaRequest(pattern=_pattern(pattern), idempotency_key=key)
        deadline = self._deadline(timeout)
        await self._calls.call(request, DeleteSchemaResponse, deadline, order, request)

    async def redact(
        self,
        project: str,
        branch: str,
        key: str | None = None,
        *,
        files: bool = False,
        idempotency_key: str | None = None,
        timeout: float | None = None,
    ) -> Redaction:
        """Erase a key's earlier values for good, from history and from every node's disk.

        Change or delete the key first: its current value stays. It needs the admin grant.

        Args:
            project: The first part of the document's name: "shop" in shop/prod.
            branch: The second part: "prod" in shop/prod.
            key: The key. The earlier files that held its earlier values are erased too.
            files: In place of a key, erase every file but the current one.
            idempotency_key: Makes a repeat within 10 minutes harmless. By default, a new key.
            timeout: Seconds to try for, retries included. By default, the client's.

        Raises:
            Conflict: The key, or the file, has never been changed.
            NotFound: The document has never had that key, or any file.

        Example:
            await client.publish("shop", "prod", {"db.password": new_password})
            redaction = await client.redact("shop", "prod", "db.password")
        """
        check_document(project, branch)
        if key is not None:
            check_key(key)
        request = RedactRequest(project=project, branch=branch, key=key, files=bool(files))
        request.idempotency_key = given_key(idempotency_key)
        deadline, order = self._deadline(timeout), ("document", project, branch)
        done = await self._calls.call(request, RedactResponse, deadline, order, request)
        return Redaction(done.versions, list(done.copies), list(done.pending_nodes))


class BlockingContentCalls:
    _inner: ContentCalls

    set_schema = blocking(ContentCalls.set_schema)
    list_schemas = blocking(ContentCalls.list_schemas)
    delete_schema = blocking(ContentCalls.delete_schema)
    redact = blocking(ContentCalls.redact)


def _pattern(pattern: str) -> str:
    return optional_text("the pattern", pattern, limits.MAX_VALUE_BYTES)
