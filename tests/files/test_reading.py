"""Config files, as people save them."""

import io
import json
from pathlib import PurePath

import pytest

from raftcast.core import limits
from raftcast.core.errors import LimitExceeded, RaftcastError, ValidationError
from raftcast.files.formats import Format, format_of
from raftcast.files.reading import read_values

BIG = 123456789012345678901234567890
TYPED = {
    "db.host": "бд.example",
    "db.pool": 20,
    "db.id": BIG,
    "名前": "one\ntwo\n",
    "hosts": ["a", {"b": 1.5}],
    "none": {},
    "day": "2026-01-02",
}
CLEAN = {
    "yaml": f"""# Shop
db:
  host: бд.example  # in Cyrillic
  pool: 20
  id: {BIG}
名前: |
  one
  two
hosts: [a, {{b: 1.5}}]
none: {{}}
day: 2026-01-02
""",
    "json": f"""{{"db": {{"host": "бд.example", "pool": 20, "id": {BIG}}},
"名前": "one\\ntwo\\n", "hosts": ["a", {{"b": 1.5}}], "none": {{}}, "day": "2026-01-02"}}
""",
    "toml": f'''# Shop
"名前" = """
one
two
"""
hosts = ["a", {{b = 1.5}}]
day = 2026-01-02
[none]
[db]
host = "бд.example"  # in Cyrillic
pool = 20
id = {BIG}
''',
    "env": """# Shop
export HOST=бд.example # in Cyrillic

POOL = 20
LINES="one
two"
RAW='${HOME} # \\n'
URL=http://a/b?c=d#e
EMPTY=
""",
}
TEXTS = {
    "HOST": "бд.example",
    "POOL": "20",
    "LINES": "one\ntwo",
    "RAW": "${HOME} # \\n",
    "URL": "http://a/b?c=d#e",
    "EMPTY": "",
}


def read(format_, content, whole=(), warnings=None):
    data = content if isinstance(content, bytes) else content.encode()
    warn = pytest.fail if warnings is None else warnings.append
    return read_values(io.BytesIO(data), "app", Format(format_), whole, warn)


def as_text(values):
    return json.dumps(values, sort_keys=True)  # Python would take 1 for True.


@pytest.mark.parametrize("format_", CLEAN)
@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_mark_and_line_ends_change_nothing(format_, mark, line_end):
    values = read(format_, mark + CLEAN[format_].replace("\n", line_end))
    assert as_text(values) == as_text(TEXTS if format_ == "env" else TYPED)


@pytest.mark.parametrize(
    ("written", "value"),
    [
        *(
            (text, text)
            for text in ["no", "on", "Yes", "y", "08:30", "1:30:00", "1_000", "0b1", "="]
        ),
        *(
            (text, text)
            for text in ["1.2.3", "2026-13-45 10:00:00", "2026-01-02T03:04:05.123456789Z"]
        ),
        ("2026-01-02 03:04:05 -5", "2026-01-02T03:04:05-05:00"),
        ("!!timestamp 2026-01-02", "2026-01-02"),
        ("TRUE", True),
        ("~", None),
        ("", None),
        ("1e3", 1000.0),
        ("-.5", -0.5),
        ("0o17", 15),
        ("0xff", 255),
        ("'20'", "20"),
        ("!!str 20", "20"),
        ("!!int '20'", 20),
        ("!!float 2", 2.0),
        ("[{404: a, true: b}]", [{"404": "a", "true": "b"}]),
        ("[{url: http://a/b}]", [{"url": "http://a/b"}]),
    ],
)
def test_yaml_follows_version_1_2(written, value):
    assert as_text(read("yaml", f"%YAML 1.2\n---\nkey: {written}\n---\n")) == as_text(
        {"key": value}
    )


def test_a_maps_own_keys_win_over_merged_ones_and_the_first_merged_over_later_ones():
    text = "a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 3, <<: [*a, *b]}\nd: [*a]"
    values = read("yaml", text)
    assert [values[key] for key in ("c.x", "c.y", "c.z", "d")] == [3, 1, 2, [{"x": 1, "y": 1}]]


def test_toml_times_become_iso_text():
    values = read("toml", "a = [08:30:00]\nb = 2026-01-02 03:04:05Z")
    assert values == {"a": ["08:30:00"], "b": "2026-01-02T03:04:05+00:00"}


def test_what_will_not_come_back_as_it_was_written_draws_a_warning():
    text, warnings = "hosts:\n  a.example: 1\nmode: 0755\n", []
    assert read("yaml", text, warnings=warnings) == {"hosts.a.example": 1, "mode": 755}
    assert "app: line 3: 0755 is the number 755" in warnings[0]
    assert "--whole 'hosts'" in warnings[1]
    assert read("yaml", "hosts: {a.example: 1}", whole=["hosts"]) == {"hosts": {"a.example": 1}}
    with pytest.raises(ValidationError, match="no 'host'"):
        read("yaml", "hosts: {a: 1}", whole=["host"])


@pytest.mark.parametrize(
    ("format_", "line"),
    [("yaml", "a: 1.10"), ("yaml", "a: 1234e56"), ("yaml", "a: +4912345"), ("env", r'A="C:\new"')],
)
def test_what_was_probably_meant_as_plain_text_draws_a_warning(format_, line):
    read(format_, line, warnings=(warnings := []))
    assert ["line 1" in each and "quotes" in each for each in warnings] == [True]


@pytest.mark.parametrize("format_", Format)
def test_a_file_may_be_empty(format_):
    assert read(format_, "\n" if format_ == "json" else "# nothing\n") == {}


@pytest.mark.parametrize(
    ("format_", "content", "words"),
    [
        ("yaml", "a: 1\nb:\n  c: 1\n  c: 2\n", "line 4: the key 'c' appears twice"),
        ("yaml", "1: a\n'1': b\n", "line 2: the key '1' appears twice"),
        ("yaml", "a.b: 1\na: {b: 2}\n", "two keys become 'a.b'"),
        ("yaml", "a: 1\nb: c: d\n", "line 2"),
        ("yaml", "a: 1\nb: 'open\nc: 2\n", "from line 2"),
        ("yaml", "a:\n\tb: 1\n", "line 2 has a tab"),
        ("yaml", "a:\xa01\nb: 2\n", "line 1 has a no-break space"),
        ("yaml", "a:\n\xa0\xa0b: 1\n", "line 2: it begins with a no-break space"),
        ("env", "A=1\n\ufeffB=2\n", "line 2: a byte order mark"),
        ("json", '{"a": [1,]}', "trailing comma"),
        ("yaml", "a: 1\nb: \x07\n", "line 2: control characters"),
        ("yaml", "a: 1\n---\nb: 2\n", "line 3: a second YAML document"),
        ("yaml", "a: &a [*a]\n", "line 1: *a has no anchor"),
        ("yaml", "a: .inf\n", "line 1: JSON cannot hold"),
        ("yaml", "a: 1e999\n", "'a'"),
        ("yaml", "a: !Ref b\n", "line 1: the tag '!Ref'"),
        ("yaml", "a: !!int b\n", "line 1: the tag '!!int'"),
        ("yaml", "a: !!python/object/apply:os.getpid []\n", "the tag '!!python"),
        ("yaml", "a: {{ b }}\n", "line 1: a key must be text"),
        ("yaml", "a: {<<: 1}\n", "<< takes a map"),
        ("yaml", "- a\n", "top level must be a map"),
        ("json", '{"a": 1,\n"a": 2}', "'a' appears twice"),
        ("json", '{\n"a": 1,\n}', "line 2"),
        ("json", '{\n// note\n"a": 1}', "line 2: JSON has no comments"),
        ("json", '{"a": NaN}', "'NaN'"),
        ("json", '{"": 1}', "key must not be empty"),
        ("toml", "a = 1\na = 2\n", "line 2"),
        ("toml", "a = 1\na = 2", "line 2"),
        ("toml", '"a.b" = 1\na.b = 2\n', "two keys become 'a.b'"),
        ("toml", "a = nan\n", "'a'"),
        ("env", "A=1\n\n\nA=2\n", "line 4: the key 'A' appears twice"),
        ("env", "A=1\nB\n", "line 2: expected NAME=VALUE"),
        ("env", 'A=1\nB="open\n', "line 2: expected NAME=VALUE"),
        ("env", "A=1\nB=é\n".encode("cp1252"), "line 2: this is not UTF-8"),
        ("env", "A=1\n".encode("utf-16"), "not UTF-8"),
        ("env", "A=1\n".encode("utf-16-le"), "save the file as UTF-8"),
    ],
)
def test_a_refusal_names_the_file_and_the_line_or_key(format_, content, words):
    with pytest.raises(RaftcastError) as refusal:
        read(format_, content, warnings=[])
    assert str(refusal.value).startswith("app: ")
    assert words in str(refusal.value)


def laughs(form):
    rows = (f"a{n}: &a{n} " + form.format(", ".join([f"*a{n - 1}"] * 9)) for n in range(1, 30))
    return "\n".join(["a0: &a0 {x: 1}", *rows])


PAST_THE_LIMITS = {
    "aliases": ("yaml", laughs("[{}]"), "aliases expanded"),
    "merges": ("yaml", laughs("{{<<: [{}]}}"), "aliases expanded"),
    "bytes": ("env", "#" * (limits.MAX_FILE_BYTES + 1), "a file is limited"),
    "value": ("env", "A=" + "x" * limits.MAX_VALUE_BYTES, "the value of 'A'"),
    "keys": ("json", json.dumps(dict.fromkeys(range(100_001))), "100,000 keys"),
    "yaml depth": ("yaml", "a: " + "[" * 200 + "]" * 200, "more than 128 deep"),
    "json depth": ("json", '{"a":' + "[" * 100_000, "deep"),
    "toml depth": ("toml", "a = " + "[" * 100_000, "deep"),
    "value depth": ("json", '{"a":' + "[" * 65 + "]" * 65 + "}", "deep"),
}


@pytest.mark.parametrize("case", PAST_THE_LIMITS)
def test_a_file_past_the_limits_is_refused(case):
    format_, content, words = PAST_THE_LIMITS[case]
    with pytest.raises(LimitExceeded, match=words):
        read(format_, content)


def test_a_name_tells_the_format():
    names = "a.yml", "A.YAML", "a.b.json", "a.toml", ".env", "prod.env", ".env.local", ".env.json"
    formats = " ".join(format_of(PurePath(name)) for name in names)
    assert formats == "yaml yaml json toml env env env json"
    with pytest.raises(ValidationError, match="--format"):
        format_of(PurePath("app.conf"))
