"""Where every request but a backup, from any transport, is checked and authorized."""

from collections.abc import Callable
from typing import Any

from raftcast.core.errors import ValidationError
from raftcast.protos.session_pb2 import Request
from raftcast.server import admin_plans, broker_plans, watch_plans
from raftcast.server.plans import Caller, Plan

PLANNERS: dict[str, Callable[[Caller, Any], Plan]] = {
    "publish": watch_plans.publish,
    "rollback": watch_plans.rollback,
    "get": watch_plans.get,
    "history": watch_plans.history,
    "list_documents": watch_plans.list_documents,
    "watch": watch_plans.watch,
    "send": broker_plans.send,
    "subscribe": broker_plans.subscribe,
    "ack": broker_plans.ack,
    "leave": broker_plans.leave,
    "who": broker_plans.who,
    "list_rooms": broker_plans.list_rooms,
    "peek": broker_plans.peek,
    "status": admin_plans.status,
    "settings": admin_plans.settings,
    "transfer_leader": admin_plans.transfer_leader,
    "create_token": admin_plans.create_token,
    "list_tokens": admin_plans.list_tokens,
    "revoke_token": admin_plans.revoke_token,
}


def prepare(caller: Caller, request: Request) -> Plan:
    kind = request.WhichOneof("kind") or ""
    if kind not in PLANNERS:
        raise ValidationError("the request is empty, or of a kind that this node does not know")
    plan, principal = PLANNERS[kind](caller, getattr(request, kind)), caller.principal
    principal.require(plan.need)
    if command := plan.command:
        command.author, command.time_ms = principal.identity, caller.node.clock.unix_ms()
        command.token_id = principal.token.info.id if principal.token else ""
        command.DiscardUnknownFields()  # A later release might give them a meaning in this log.
    return plan
