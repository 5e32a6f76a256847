"""The routes that send to rooms and look into them."""

import secrets

from aiohttp import web

from raftcast.broker.envelope_json import envelope_from_json, envelope_to_json
from raftcast.core import limits
from raftcast.core.errors import ValidationError
from raftcast.core.fields import Fields
from raftcast.protos.broker_pb2 import (
    ListRoomsRequest,
    ListRoomsResponse,
    PeekRequest,
    PeekResponse,
    Receipt,
    SendRequest,
    WhoRequest,
    WhoResponse,
)
from raftcast.protos.session_pb2 import Request
from raftcast.server.http.call import RestCall, json_array, json_response
from raftcast.server.http.rest_documents import listing_fields


async def list_rooms(call: RestCall) -> web.Response:
    request = Request(list_rooms=ListRoomsRequest(**listing_fields(call.query)))
    page = ListRoomsResponse.FromString(await call.ask(request))
    rooms = [
        {"name": room.name, "lastSeq": room.last_seq, "memberCount": room.member_count}
        for room in page.rooms
    ]
    return json_response({"rooms": rooms, "nextPageToken": page.next_page_token})


async def send(call: RestCall) -> web.Response:
    """The body is an envelope, from which what the request says elsewhere may be left out."""
    room, key = call.path["room"], call.idempotency_key()
    envelope = envelope_from_json(Fields("the body", await call.body()))
    if key and envelope.idempotency_key not in ("", key):
        raise ValidationError("Idempotency-Key differs from the body's idempotencyKey")
    envelope.idempotency_key = key or envelope.idempotency_key or secrets.token_urlsafe(16)
    envelope.room_id = envelope.room_id or room
    envelope.sender.SetInParent()
    request = Request(send=SendRequest(topic=room, envelope=envelope))
    receipt = Receipt.FromString(await call.ask(request))
    return json_response({"status": receipt.status, "seq": receipt.seq})


async def peek(call: RestCall) -> web.Response:
    request = PeekRequest(
        room=call.path["room"],
        before_seq=call.query.number("beforeSeq", least=1),
        limit=call.query.number("limit", 1, limits.MAX_LISTED),
    )
    page = PeekResponse.FromString(await call.ask(Request(peek=request)))
    messages = json_array(map(envelope_to_json, page.envelopes))
    return json_response({"nextBeforeSeq": page.next_before_seq}, messages=messages)


async def who(call: RestCall) -> web.Response:
    request = WhoRequest(room=call.path["room"], after_id=call.query.text("after"))
    page = WhoResponse.FromString(await call.ask(Request(who=request)))
    members = [{"id": member.id, "online": member.online} for member in page.members]
    return json_response({"members": members, "more": page.more})
