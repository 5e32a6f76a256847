"""The SDK's cheaper ways to decode must keep up with the messages that they stand for."""

import pytest

from raftcast.protos import session_pb2, views_pb2, watch_pb2

REAL = {**vars(session_pb2), **vars(watch_pb2)}
WHOLE_VIEWS = set(views_pb2.DESCRIPTOR.message_types_by_name) - {"MapView", "ChangeView"}


@pytest.mark.parametrize("name", sorted(WHOLE_VIEWS))
def test_a_view_has_every_field_of_its_message(name):
    view, real = getattr(views_pb2, name), REAL[name.removesuffix("View")]
    numbers = [{f.name: f.number for f in each.DESCRIPTOR.fields} for each in (view, real)]
    assert numbers[0] == numbers[1]
