"""Each admin action leaves a line: who, what, when and how it ended, and never a secret."""

import contextlib
import copy
import json
import logging
from datetime import UTC, datetime
from unittest.mock import ANY

import pytest

from raftcast.client import Forbidden, RaftcastError, Unavailable
from raftcast.core.credentials import new_secret
from raftcast.core.rpcs import RPCS
from raftcast.state.operation import Write

from support import transports
from support.real import ROOT_TOKEN
from support.transports import TRANSPORTS, encoded

SCHEMA = {"properties": {"password": {"not": {"const": "hunter2"}}}}


@pytest.fixture
def cluster(simulate):
    return simulate(root_token=ROOT_TOKEN)


@pytest.fixture
def lines(caplog):
    """Gives those logged since it was last called."""
    caplog.set_level(logging.INFO)

    def take():
        found = [record.audit for record in caplog.records if hasattr(record, "audit")]
        caplog.clear()
        return found

    return take


def ask(client, method, **params):
    return client.call("call", method=method, request=encoded(method, params))


def make_token(cluster, identity, *grants):
    secret = new_secret()
    made = cluster.client("n1").call(
        "create_token", identity=identity, grants=grants, secret=secret
    )
    return made.result().token.id, secret


def test_every_kind_of_admin_operation_gets_one_line(cluster, lines):
    id_, secret = make_token(cluster, "ops", "admin")
    request = {"identity": "ops", "grants": ["admin"], "secret": "[hidden]"}
    made = {"action": "CreateToken", "request": request, "outcome": "done", "id": id_}
    assert lines() == [{"who": "root", "token": ""} | made]

    cluster.settle()
    ops, doc = cluster.client("n2", secret), {"project": "shop", "branch": "prod"}
    for value in ("hunter2", "changed"):
        ops.publish({"password": value}).result()
    for method, params, shown, end in [
        ("Settings", {"set": {"version-retain": 9}, "idempotencyKey": "k"}, {"set": ANY}, {}),
        ("Redact", doc | {"key": "password"}, None, {}),
        (
            "SetSchema",
            {"pattern": "a*", "schema": SCHEMA},
            {"pattern": "a*", "schema": "[hidden]"},
            {},
        ),
        ("ListSchemas", {}, None, {}),
        (
            "CheckDocuments",
            {"pattern": "b*"},
            None,
            {"outcome": "refused", "error": "ERR_NOT_FOUND"},
        ),
        ("DeleteSchema", {"pattern": "b*"}, None, {"outcome": "refused", "error": "ERR_NOT_FOUND"}),
        ("TransferLeader", {"node": "n3"}, None, {}),
        ("Backup", {}, None, {"outcome": "started"}),
    ]:
        call = ask(ops, method, **params)
        cluster.run_until(lambda call=call: call.done)
        line = {"action": method, "request": shown or params, "outcome": "done"}
        assert lines() == [{"who": "ops", "token": id_} | line | end]


def test_what_needs_no_admin_gets_no_line(cluster, lines):
    root = cluster.client("n1")
    for call in (
        root.publish({"a": 1}),
        root.call("get"),
        root.call("settings"),
        root.call("status"),
    ):
        call.result()
    assert lines() == []


def test_the_grant_alone_decides(simulate, monkeypatch, lines):
    rpc = copy.copy(RPCS["Rollback"])
    vars(rpc).update(grant="admin", grant_for=lambda request: "admin")
    monkeypatch.setitem(RPCS, "Rollback", rpc)
    root = simulate(1, root_token=ROOT_TOKEN).client("n1")
    root.publish_many(2)
    ask(root, "Rollback", project="shop", branch="prod", version=1).result()
    assert [(line["action"], line["request"]["version"]) for line in lines()] == [("Rollback", 1)]


def test_no_admin_write_joins_a_group_whose_writes_would_share_a_line(cluster):
    for operation in cluster.members["n1"].node.dispatcher.operations.values():
        if operation.rpc.grant == "admin" and isinstance(operation, Write):
            assert type(operation).prepare is Write.prepare


def test_an_admin_cannot_hide_by_leaving_or_by_revoking_its_own_token(cluster, lines):
    id_, secret = make_token(cluster, "ops", "admin")
    lines()
    leaver = cluster.client("n1", secret)
    leaver.call("settings", set={"version-retain": 1})
    leaver.session.close()
    cluster.client("n1", secret).call("revoke_token", id=id_)
    cluster.run(1)
    assert [(line["who"], line["request"], line["outcome"]) for line in lines()] == [
        ("ops", {"set": {"version-retain": 1}}, "done"),
        ("ops", {"id": id_}, "done"),
    ]


def test_a_write_that_may_yet_commit_is_neither_done_nor_refused(cluster, lines):
    root = cluster.client("n1")
    cluster.isolate("n1")
    with pytest.raises(Unavailable):
        root.call("settings", set={"version-retain": 1}).result()
    cluster.run(10)
    assert [(line["outcome"], line["error"]) for line in lines()] == [
        ("unknown", "ERR_UNAVAILABLE")
    ]


@pytest.mark.parametrize("padding", [0, 40_000], ids=["small", "checked in steps"])
def test_an_attempt_without_the_grant_is_logged(cluster, lines, padding):
    id_, secret = make_token(cluster, "eve", "read:*")
    lines()
    with pytest.raises(Forbidden):
        ask(
            cluster.client("n1", secret), "SetSchema", pattern="*", schema={"title": "x" * padding}
        ).result()
    request = {"pattern": "*", "schema": "[hidden]"}
    end = {"outcome": "refused", "error": "ERR_FORBIDDEN"}
    assert lines() == [
        {"who": "eve", "token": id_, "action": "SetSchema", "request": request} | end
    ]


def test_one_token_cannot_flood_the_log_or_crowd_out_another(cluster, lines):
    secrets = {name: make_token(cluster, name, "read:*")[1] for name in ("eve", "bob")}
    eve, bob = (cluster.client("n1", secret) for secret in secrets.values())
    lines()
    for client in [eve] * 500 + [bob]:
        client.call("list_tokens")
    assert [line["who"] for line in lines()] == ["eve"] * 20 + ["bob"]
    cluster.run(11)
    eve.call("list_tokens")
    assert [(line["who"], line.get("more")) for line in lines()] == [("eve", 480), ("eve", None)]


@pytest.mark.parametrize("secret", [ROOT_TOKEN, new_secret()], ids=["root", "token"])
def test_a_secret_in_the_wrong_field_is_not_logged(cluster, caplog, secret):
    caplog.set_level(logging.INFO)
    root = cluster.client("n1")
    for method, params in {
        "RevokeToken": {"id": secret[4:]},
        "TransferLeader": {"node": secret},
        "Settings": {"set": {secret: 1}},
        "CreateToken": {"identity": secret, "grants": [f"room:{secret}"]},
        "Redact": {"project": "a", "branch": "b", "key": "k" * 460 + secret},
    }.items():
        with contextlib.suppress(RaftcastError):
            ask(root, method, **params).result()
    assert caplog.text.count("audit: ") == 5
    assert secret[4:16] not in caplog.text


@pytest.mark.parametrize("transport", TRANSPORTS)
async def test_a_real_log_has_the_line_on_every_transport(secured, room, transport):
    pattern = f'{room}*", "outcome": "done\u2028\u202e'
    with pytest.raises(RaftcastError, match="no schema"):
        await transport(secured, ROOT_TOKEN, "DeleteSchema", {"pattern": pattern})
    prefix = f"{room}\nINFO n2: audit: forged\x1b[2J"
    await transport(secured, ROOT_TOKEN, "ListSchemas", {"prefix": prefix})

    found = [
        line for line in secured.log_file(transports.NODE).read_text().splitlines() if room in line
    ]
    assert all(line.isascii() and line.isprintable() for line in found)
    parts = [line.partition(" INFO n2: audit: ") for line in found]
    assert [(json.loads(p[2])["request"], json.loads(p[2])["outcome"]) for p in parts] == [
        ({"pattern": pattern}, "refused"),
        ({"prefix": prefix}, "done"),
    ]
    assert abs(datetime.now(UTC) - datetime.fromisoformat(parts[0][0])).total_seconds() < 120
