import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from raftcast.core.addresses import Address
from raftcast.core.errors import LimitExceeded, ValidationError
from raftcast.core.values import encode_value, parse_value
from raftcast.core.wire import message_field, number_field
from raftcast.protos.session_pb2 import Response

JSON_VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=10,
)


@given(JSON_VALUES)
def test_any_json_value_comes_back_the_same(value):
    assert parse_value("it", encode_value("it", value)) == value


@given(st.text('[]{}",:\\ud80e9.-1NaIfty ', max_size=12))
def test_what_is_accepted_can_be_written_again_as_strict_json(text):
    try:
        value = parse_value("it", text)
    except ValidationError:
        return
    assert json.loads(json.dumps(value, allow_nan=False, ensure_ascii=False).encode()) == value


@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ('{"a":', "}")])
def test_nesting_stops_at_exactly_64(opening, closing):
    assert parse_value("it", f"[[],{opening * 63}0{closing * 63}]")
    with pytest.raises(LimitExceeded, match="64 levels"):
        parse_value("it", f"{opening * 65}0{closing * 65}")


def test_brackets_in_a_string_are_not_nesting():
    assert parse_value("it", json.dumps("[" * 1000)) == "[" * 1000


@given(st.integers(0, 2**64 - 1), st.text(max_size=300))
def test_joined_fields_are_what_protobuf_would_encode(number, reason):
    expected = Response(id=number, error={"reason": reason})
    joined = number_field(1, number) + message_field(2, expected.error.SerializeToString())
    assert Response.FromString(joined) == expected


@pytest.mark.parametrize(
    ("text", "is_loopback"),
    [
        ("127.0.0.1:1", True),
        ("[::1]:65535", True),
        ("localhost:80", True),
        ("0.0.0.0:80", False),
        ("node_1.example:80", False),
    ],
)
def test_addresses(text, is_loopback):
    assert (str(Address.parse(text)), Address.parse(text).is_loopback) == (text, is_loopback)


@pytest.mark.parametrize(
    "text", ["", "host", ":80", "a:0", "a:65536", "http://a:80", "::1:80", "a..b:1"]
)
def test_what_is_not_an_address(text):
    with pytest.raises(ValidationError, match="HOST:PORT"):
        Address.parse(text)
