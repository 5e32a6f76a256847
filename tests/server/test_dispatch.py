"""A node does not start while an operation is half defined."""

import copy

import pytest

from raftcast.core.errors import FatalError
from raftcast.core.rpcs import RPCS
from raftcast.state.operation import Read
from raftcast.watch import operations


def changed(name, **attributes):
    rpc = copy.copy(RPCS[name])
    vars(rpc).update(attributes)
    return rpc


@pytest.mark.parametrize(
    ("name", "rpc", "words"),
    [
        ("Get", changed("Get", grant=""), "the rpc Get names no grant"),
        ("Get", changed("Get", grant="raed:{project}"), "the rpc Get names no grant"),
        ("Get", changed("Get", routes=[]), "the rpc Get has no HTTP route"),
        ("Get", changed("Get", is_stream=True), "only one of the rpc Get and its handler"),
        ("Count", changed("Get"), "the rpc Count has no handler"),
    ],
)
def test_a_node_does_not_start_with_a_faulty_rpc(simulate, monkeypatch, name, rpc, words):
    monkeypatch.setitem(RPCS, name, rpc)
    with pytest.raises(FatalError, match=words):
        simulate(size=1)


def test_a_node_does_not_start_with_a_handler_that_has_no_rpc(simulate, monkeypatch):
    count = type("Count", (Read,), {"read": None, "__module__": operations.__name__})
    monkeypatch.setattr(operations, "Count", count, raising=False)
    with pytest.raises(FatalError, match="the operation Count has no rpc"):
        simulate(size=1)
