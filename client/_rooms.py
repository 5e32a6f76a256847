"""The client's calls about rooms and their members."""

from raftcast.client._background import blocking
from raftcast.client._base import BaseClient, given_key, optional_text
from raftcast.client._models import Member, RoomInfo, RoomSettings, from_unix_ms
from raftcast.core import limits
from raftcast.core.names import check_name
from raftcast.protos import broker_pb2
from raftcast.protos.broker_pb2 import (
    ConfigureRoomRequest,
    GetRoomRequest,
    JoinRequest,
    JoinResponse,
    LeaveRequest,
    LeaveResponse,
    ListRoomsRequest,
    ListRoomsResponse,
    RemoveFromRoomRequest,
    RemoveFromRoomResponse,
    WhoRequest,
    WhoResponse,
)


class RoomCalls(BaseClient):
    async def join(self, room: str, *, timeout: float | None = None) -> None:
        """Become a member without subscribing, so that broadcasts wait for this identity.

        Args:
            room: The room's name. It need not exist yet.
            timeout: Seconds to try for, retries included. By default, the client's.

        Example:
            await client.join("deploys")
        """
        check_name("room", room)
        deadline = self._deadline(timeout)
        await self._calls.call(JoinRequest(room=room), JoinResponse, deadline, ("room", room))

    async def leave(
        self, room: str, *, idempotency_key: str | None = None, timeout: float | None = None
    ) -> None:
        """Leave a room, and end this identity's subscriptions to it on every node.

        Its unacknowledged broadcasts are discarded. Its direct messages are kept.

        Args:
            room: The room's name.
            idempotency_key: Makes a repeat within 10 minutes harmless. By default, a new key.
            timeout: Seconds to try for, retries included. By default, the client's.

        Example:
            await client.leave("deploys")
        """
        check_name("room", room)
        key = given_key(idempotency_key)
        request = LeaveRequest(room=room, idempotency_key=key)
        await self._calls.call(
            request, LeaveResponse, self._deadline(timeout), ("room", room), request
        )

    async def remove_from_room(
        self,
        room: str,
        identity: str,
        *,
        idempotency_key: str | None = None,
        timeout: float | None = None,
    ) -> None:
        """As an admin, make another identity leave. It can join again while it has the grant.

        Args:
            room: The room's name.
            identity: The member.
            idempotency_key: Makes a repeat within 10 minutes harmless. By default, a new key.
            timeout: Seconds to try for, retries included. By default, the client's.

        Raises:
            NotFound: It is not a member.

        Example:
            await client.remove_from_room("deploys", "old-bot")
        """
        check_name("room", room)
        check_name("identity", identity)
        key, deadline = given_key(idempotency_key), self._deadline(timeout)
        request = RemoveFromRoomRequest(room=room, identity=identity, idempotency_key=key)
        await self._calls.call(request, RemoveFromRoomResponse, deadline, ("room", room), request)

    async def configure_room(
        self,
        room: str,
        *,
        history: str,
        idempotency_key: str | None = None,
        timeout: float | None = None,
    ) -> None:
        """Change a room's settings, as its first member or an admin.

        Args:
            room: The room's name. It need not exist yet.
            history: "shared" lets anyone with the room's grant read the broadcasts that are sent
                from now on, and stores one even if nobody has joined. "private" ends that.
            idempotency_key: Makes a repeat within 10 minutes harmless. By default, a new key.
            timeout: Seconds to try for, retries included. By default, the client's.

        Raises:
            Forbidden: It would be a change, and this identity may not make one.

        Example:
            await client.configure_room("dev", history="shared")
        """
        check_name("room", room)
        key, deadline = given_key(idempotency_key), self._deadline(timeout)
        request = ConfigureRoomRequest(
            room=room, history=optional_text("history", history), idempotency_key=key
        )
        await self._calls.call(request, broker_pb2.RoomSettings, deadline, ("room", room), request)

    async def room_settings(self, room: str, *, timeout: float | None = None) -> RoomSettings:
        """Return a room's settings.

        Args:
            room: The room's name.
            timeout: Seconds to try for, retries included. By default, the client's.

        Example:
            print((await client.room_settings("dev")).history)
        """
        check_name("room", room)
        request, deadline = GetRoomRequest(room=room), self._deadline(timeout)
        settings = await self._calls.call(request, broker_pb2.RoomSettings, deadline)
        return RoomSettings(settings.history, settings.first_member)

    async def who(self, room: str, *, timeout: float | None = None) -> list[Member]:
        """List a room's members in order of identity, with what is known of each.

        Args:
            room: The room's name.
            timeout: Seconds to try for, retries included. By default, the client's.

        Example:
            online = [member.id for member in await client.who("deploys") if member.online]
        """
        check_name("room", room)
        deadline, request = self._deadline(timeout), WhoRequest(room=room, details=True)
        members: list[Member] = []
        while True:
            page = await self._calls.call(request, WhoResponse, deadline)
            members += map(_member, page.members)
            if not page.more:
                return members
            request.after_id = members[-1].id

    async def list_rooms(
        self,
        prefix: str = "",
        *,
        after: str = "",
        limit: int = limits.DEFAULT_LISTED,
        timeout: float | None = None,
    ) -> list[RoomInfo]:
        """List the rooms that are in use, and that the token may use, in order of name.

        Args:
            prefix: List only names that start with this.
            after: List only names after this one, as for the next page.
            limit: The most rooms to return.
            timeout: Seconds to try for, retries included. By default, the client's.

        Example:
            for room in await client.list_rooms():
                print(room.name, room.member_count)
        """
        rooms = await self._pages(
            ListRoomsRequest(), ListRoomsResponse, prefix, after, limit, timeout
        )
        return [RoomInfo(room.name, room.last_seq, room.member_count) for room in rooms]


class BlockingRoomCalls:
    _inner: RoomCalls

    join = blocking(RoomCalls.join)
    leave = blocking(RoomCalls.leave)
    remove_from_room = blocking(RoomCalls.remove_from_room)
    configure_room = blocking(RoomCalls.configure_room)
    room_settings = blocking(RoomCalls.room_settings)
    who = blocking(RoomCalls.who)
    list_rooms = blocking(RoomCalls.list_rooms)


def _member(each: broker_pb2.Member) -> Member:
    seen = from_unix_ms(each.last_seen_ms) if each.last_seen_ms else None
    return Member(each.id, each.online, each.name or each.id, each.agent_type, each.waiting, seen)
