"""Hypothesis strategies that spoil valid input. Wholly random input seldom gets past a parser."""

import copy

from hypothesis import strategies as st

AWKWARD_TEXTS = st.sampled_from(
    ["", " ", "\0", "\ud800", "\u2028", "a/b", "*", "%s{}", "'; --", "é" * 129, "x" * 600]
)
_AWKWARD_NUMBERS = st.sampled_from(
    [-1, 0, 1, 0.5, 1.0, 1e308, float("nan"), *(2**n - d for n in (31, 53, 63, 64) for d in (0, 1))]
)
_TEXTS = AWKWARD_TEXTS | st.sampled_from(["lobby", "bob", "online_only"]) | st.text(max_size=5)
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | _AWKWARD_NUMBERS | _TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_TEXTS, inner, max_size=3),
    max_leaves=4,
)


@st.composite
def spoiled_bytes(draw, data):
    data = bytearray(data)
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(data)))
        new = draw(st.binary(max_size=3))
        data[start : start + draw(st.sampled_from([len(new), len(new), 0, 5, len(data)]))] = new
    return bytes(data)


@st.composite
def spoiled_object(draw, original):
    """With some members, at any depth, replaced, removed or added."""
    whole = copy.deepcopy(original)
    for _ in range(draw(st.integers(0, 2))):
        owner = draw(st.sampled_from(list(_objects(whole))))
        name = draw(st.sampled_from([*owner, "unheard-of"]))
        if draw(st.integers(0, 4)):
            owner[name] = draw(JSON_VALUES)
        else:
            owner.pop(name, None)
    return whole


def _objects(value):
    if isinstance(value, dict):
        yield value
        for member in value.values():
            yield from _objects(member)
