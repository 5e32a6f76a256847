"""The routes that read and publish documents."""

from typing import Any

from aiohttp import web

from raftcast.core import limits
from raftcast.core.errors import NotFound, ValidationError
from raftcast.core.fields import Fields
from raftcast.core.values import encode_object, encode_value, value_of
from raftcast.protos.session_pb2 import Request
from raftcast.protos.watch_pb2 import (
    GetRequest,
    GetResponse,
    HistoryRequest,
    HistoryResponse,
    ListDocumentsRequest,
    ListDocumentsResponse,
    PublishRequest,
    PublishResponse,
)
from raftcast.server.http.call import RestCall, json_array, json_response, version_tag
from raftcast.server.http.frames import change_fields, values_to_json


def listing_fields(query: Fields) -> dict[str, Any]:
    return {
        "prefix": query.text("prefix"),
        "after": query.text("after"),
        "limit": query.number("limit", 1, limits.MAX_LISTED),
        "page_token": query.text("pageToken"),
    }


async def list_documents(call: RestCall) -> web.Response:
    request = Request(list_documents=ListDocumentsRequest(**listing_fields(call.query)))
    page = ListDocumentsResponse.FromString(await call.ask(request))
    documents = [
        {
            "project": each.project,
            "branch": each.branch,
            "version": each.version,
            "keyCount": each.key_count,
            "sizeBytes": each.size_bytes,
        }
        for each in page.documents
    ]
    return json_response({"documents": documents, "nextPageToken": page.next_page_token})


async def get(call: RestCall) -> web.StreamResponse:
    """The whole document in one answer, though only a page of it is ever in memory."""
    request = GetRequest(
        project=call.path["project"],
        branch=call.path["branch"],
        version=call.query.number("version", least=1),
        stale=call.query.flag("stale"),
    )
    page = GetResponse.FromString(await call.ask(Request(get=request)))
    if not page.version:  # So that `curl --fail` does not save a typo as an empty configuration.
        raise NotFound(f"nothing has been published to {request.project}/{request.branch}")
    tag = version_tag(page.epoch, page.version)
    if any(known.value in (tag, "*") for known in call.request.if_none_match or ()):
        return web.Response(status=304, headers={"ETag": f'"{tag}"'})

    response = web.StreamResponse(headers={"ETag": f'"{tag}"'})
    response.content_type, response.charset = "application/json", "utf-8"
    if call.request.method == "HEAD":
        return response
    await call.start_stream(response)
    heading = encode_object({"version": page.version, "epoch": page.epoch}, {"data": "{"})
    await response.write(heading.removesuffix("}").encode())
    separator = ""
    while True:
        if page.data:
            await response.write((separator + values_to_json(page.data)[1:-1]).encode())
            separator = ", "
        if not page.next_page_token:
            await response.write_eof(b"}}\n")
            return response
        request.page_token = page.next_page_token
        page = GetResponse.FromString(await call.ask(Request(get=request)))


async def publish(call: RestCall) -> web.Response:
    body = Fields("the body", await call.body())
    values = body.object("set") or Fields("'set'", {})
    request = PublishRequest(
        project=call.path["project"],
        branch=call.path["branch"],
        set={key: encode_value(value_of(key), values.take(key)) for key in values.names()},
        delete=body.texts("delete"),
        comment=body.text("comment"),
        idempotency_key=call.idempotency_key(),
    )
    body.finish()
    condition = call.tagged_version("If-Match")
    if (unless := call.request.headers.get("If-None-Match")) is not None:
        if unless != "*" or condition:
            raise ValidationError("a publish takes If-Match, or else If-None-Match: *")
        condition = "", 0
    if condition:
        request.epoch, request.if_version = condition
    made = PublishResponse.FromString(await call.ask(Request(publish=request)))
    response = json_response({"version": made.version, "epoch": made.epoch})
    response.etag = version_tag(made.epoch, made.version)
    return response


async def history(call: RestCall) -> web.Response:
    request = HistoryRequest(
        project=call.path["project"],
        branch=call.path["branch"],
        before_version=call.query.number("beforeVersion", least=1),
        limit=call.query.number("limit", 1, limits.MAX_HISTORY_VERSIONS),
    )
    page = HistoryResponse.FromString(await call.ask(Request(history=request)))
    changes = json_array(
        encode_object(change_fields(change), {"changed": values_to_json(change.changed)})
        for change in page.changes
    )
    return json_response({"epoch": page.epoch, "more": page.more}, changes=changes)
