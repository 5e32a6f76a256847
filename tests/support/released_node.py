"""The last release's node, loaded into this process so that the simulator can run it."""

import contextlib
import dataclasses
import functools
import importlib
import sys
import types
from unittest import mock

import apsw
from google.protobuf import descriptor_pool

from raftcast.access.authenticator import UnknownTokenError
from raftcast.core import errors
from raftcast.state.migrations import migrate

from support import release

_USED = (
    "access.gate cluster.tuning protos.peer_pb2 protos.session_pb2 "
    "server.node server.plans server.session"
)


def _is_ours(name):
    return name.partition(".")[0] == "raftcast"


@functools.cache
def _modules():
    """It shares today's errors, so that a test catches both alike."""
    todays = {name: sys.modules.pop(name) for name in list(sys.modules) if _is_ours(name)}
    package, pool = types.ModuleType("raftcast"), descriptor_pool.DescriptorPool()
    package.__path__ = [str(release.source())]
    sys.modules.update({"raftcast": package, "raftcast.core.errors": errors})
    try:
        with mock.patch.object(descriptor_pool, "Default", return_value=pool):
            used = [importlib.import_module(f"raftcast.{name}") for name in _USED.split()]
        assert all(module.__file__.startswith(package.__path__[0]) for module in used)
        return types.SimpleNamespace(**{m.__name__.rpartition(".")[2]: m for m in used})
    finally:
        for name in list(filter(_is_ours, sys.modules)):
            del sys.modules[name]
        sys.modules.update(todays)


def _as(message_type, message):
    return message_type.FromString(message.SerializeToString())


def start_node(arguments, options, environment):
    old = _modules()
    names = {field.name for field in dataclasses.fields(old.tuning.Tuning)}
    shared = {name: value for name, value in vars(environment.tuning).items() if name in names}
    environment = dataclasses.replace(environment, tuning=old.tuning.Tuning(**shared))
    node = old.node.Node(old.node.NodeSettings(*arguments, **options), environment)
    receive = node.replica.receive
    node.replica.receive = lambda peer, frame: receive(peer, _as(old.peer_pb2.PeerMessage, frame))
    return node


def open_session(node, token, wake, credit):
    old = _modules()
    try:
        session = old.session.Session(
            old.plans.Caller(node, node.gate.identify(token)), wake, credit
        )
    except old.gate.UnknownTokenError as error:
        raise UnknownTokenError(*error.args) from None
    handle = session.handle
    session.handle = lambda requests: handle([_as(old.session_pb2.Request, r) for r in requests])
    session.mark_online = session.show_as_online
    return session


@contextlib.contextmanager
def migrated_copy(db):
    with contextlib.closing(apsw.Connection(":memory:")) as copy:
        copy.execute("\n".join(db.iterdump()))
        migrate(copy, 1)
        yield copy
