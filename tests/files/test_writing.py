"""What is written reads back as it was, or the refusal says why it would not."""

import io
import json
import os
import subprocess

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from raftcast.core.errors import ValidationError
from raftcast.core.replacing import holds, replacing
from raftcast.files.formats import Format
from raftcast.files.reading import read_values
from raftcast.files.writing import write_values

LOOKALIKES = ["no", "on", "y", "08:30", "1:30", "1e3", "0o7", "09", "null", "", "<<", "2026-01-02"]
AWKWARD = "a1é😀 \n\r\t\0\x1b\x7f\x85\xa0\u2028\ufeff'\"\\$`#=:-[{&*!|>%~"
TEXTS = st.sampled_from(LOOKALIKES) | st.text(AWKWARD, max_size=6)
SCALARS = TEXTS | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
KEYS = st.sampled_from([key for key in LOOKALIKES if key]) | st.text("ab.é", min_size=1, max_size=5)
VALUES = SCALARS | st.just({}) | st.lists(SCALARS | st.dictionaries(TEXTS, SCALARS), max_size=3)


def ignore(_warning):
    pass


def read_back(text, format_):
    return read_values(io.BytesIO(text.encode()), "app", format_, (), ignore)


@pytest.mark.parametrize("format_", [Format.YAML, Format.JSON, Format.TOML])
@given(values=st.dictionaries(KEYS, VALUES, max_size=5), is_flat=st.booleans())
def test_a_document_comes_back_the_same(format_, values, is_flat):
    again = read_back(write_values(values, format_, is_flat, ignore), format_)
    assert json.dumps(again, sort_keys=True) == json.dumps(values, sort_keys=True)


@pytest.mark.parametrize("format_", Format)
def test_the_order_in_which_keys_arrived_changes_no_byte(format_):
    values = {"r.z": "1", "b": "2", "r.a": "3"}
    backwards = dict(reversed(values.items()))
    assert len({write_values(each, format_, False, ignore) for each in (values, backwards)}) == 1


@given(st.dictionaries(st.text("a.é😀 =:#!\\", min_size=1, max_size=5), TEXTS, max_size=5))
def test_properties_come_back_the_same_from_ascii(values):
    text = write_values(values, Format.PROPERTIES, False, pytest.fail)
    assert text.isascii()
    assert read_back(text, Format.PROPERTIES) == values


def test_a_reader_of_yaml_1_1_agrees():
    values = {text or "empty": text for text in LOOKALIKES} | {"large": 1e17}
    assert yaml.safe_load(write_values(values, Format.YAML, False, pytest.fail)) == values


def test_keys_nest_as_far_as_they_can():
    values = {"a.b": 1, "a.b.c": 2, "a.d.e": None, ".f": 3}
    tree = {"a": {"b": 1, "b.c": 2, "d": {"e": None}}, ".f": 3}
    assert json.loads(write_values(values, Format.JSON, False, (warnings := []).append)) == tree
    assert ["'a.b' is a value, so 'a.b.c'" in each for each in warnings] == [True]
    assert json.loads(write_values(values, Format.JSON, True, pytest.fail)) == values


@given(st.lists(TEXTS | st.sampled_from(["$(echo a)", "it's", "a\\", "'\\n", "~"]), max_size=8))
def test_env_reads_alike_here_and_in_a_shell(texts):
    values, content = {}, ""
    for number, text in enumerate(texts):
        try:
            content += write_values({f"K{number}": text}, Format.ENV, False, ignore)
            values[f"K{number}"] = text
        except ValidationError:
            assert set(text) & set("'\\\0\r")
    assert read_back(content, Format.ENV) == values
    script = content + "".join(f'printf "%s\\0" "${key}"\n' for key in values)
    printed = subprocess.run(["sh"], input=script.encode(), capture_output=True, check=True)
    assert printed.stdout.decode().split("\0")[:-1] == list(values.values())


@pytest.mark.parametrize(
    ("format_", "values", "words"),
    [
        ("toml", {"a": [{"b": None}]}, "'a': it has no null"),
        ("properties", {"a": None}, "'a': it has no lists"),
        ("env", {"a": [1]}, "'a': it has no lists"),
        ("env", {"a b": "c"}, "'a b': a name has only"),
        ("env", {"a": "it's $5"}, "'a': no quoting"),
    ],
)
def test_what_a_format_cannot_hold_is_refused_by_key(format_, values, words):
    with pytest.raises(ValidationError, match=words):
        write_values(values, Format(format_), False, pytest.fail)


@pytest.mark.parametrize(("key", "value"), [("db.host", "x"), ("PASSWORD", "a${b}")])
def test_env_names_what_a_shell_or_a_library_would_misread(key, value):
    warnings = []
    write_values({"A": "b", key: value}, Format.ENV, False, warnings.append)
    assert [repr(key) in each for each in warnings] == [True]


def test_lines_of_text_stay_lines_in_yaml():
    assert write_values({"a": "b\nc\n"}, Format.YAML, False, pytest.fail) == "a: |\n  b\n  c\n"


def test_env_says_that_numbers_become_text():
    warnings = []
    text = write_values({"A": 20, "B": True}, Format.ENV, False, warnings.append)
    assert text == "A=20\nB=true\n"
    assert "become text" in warnings[0]


def test_a_replaced_file_keeps_its_mode_and_its_link_and_an_open_reader_its_content(tmp_path):
    target, link = tmp_path / "real", tmp_path / "link"
    target.write_text("old")
    target.chmod(0o640)
    link.symlink_to(target)
    with link.open() as reader:
        with replacing(link) as file:
            file.write(b"new")
        assert reader.read() == "old"
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("new", 0o640)
    assert link.is_symlink()
    assert holds(link, b"new")
    assert not holds(link, b"old")
    assert sorted(os.listdir(tmp_path)) == ["link", "real"]


def test_only_a_regular_file_is_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ValidationError, match="not a regular file"), replacing(tmp_path / "pipe"):
        pass
