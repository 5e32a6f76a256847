"""Config files, as people save them."""

import io
import json
import re
from pathlib import PurePath

import pytest

from raftcast.core import limits
from raftcast.core.errors import LimitExceeded, RaftcastError, ValidationError
from raftcast.files.formats import Format, NoKeysError, format_of
from raftcast.files.reading import read_values, values_in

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
    "properties": r"""# Shop
HOST = бд.example
! Another comment \
POOL:20
LINES one\n\
      two
RAW=${HOME} # \\n
URL=http\://a/b?c=d#e
EMPTY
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
    values = read(format_, mark + CLEAN[format_].replace("\n", line_end), warnings=[])
    assert as_text(values) == as_text(TYPED if Format(format_).nests else TEXTS)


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
    text = f"%YAML 1.2\n---\nkey: {written}\n---\n"
    assert as_text(values_in(text, Format.YAML)) == as_text({"key": value})


def test_a_maps_own_keys_win_over_merged_ones_and_the_first_merged_over_later_ones():
    text = "a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 3, <<: [*a, *b]}\nd: [*a]"
    values = read("yaml", text)
    assert [values[key] for key in ("c.x", "c.y", "c.z", "d")] == [3, 1, 2, [{"x": 1, "y": 1}]]


def test_toml_times_become_iso_text():
    values = read("toml", "a = [08:30:00]\nb = 2026-01-02 03:04:05Z", warnings=[])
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
        ("yaml", "a: &a [*a]\n", "line 1: an alias"),
        ("yaml", "a: .inf\n", "line 1: JSON cannot hold"),
        ("yaml", "a: 1e999\n", "'a'"),
        ("yaml", "a: !Ref b\n", "line 1: a tag"),
        ("yaml", "a: !!int b\n", "line 1: the tag '!!int'"),
        ("yaml", "a: !!python/object/apply:os.getpid []\n", "a tag"),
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
        ("toml", "a =\xa01\n", "line 1 has a no-break space"),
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
    assert format_of(PurePath("application.properties")) == "properties"
    formats = " ".join(format_of(PurePath(name)) for name in names)
    assert formats == "yaml yaml json toml env env env json"
    with pytest.raises(ValidationError, match="--format"):
        format_of(PurePath("app.conf"))


NO_KEYS = [
    *(("yaml", text) for text in ["a: 1\n---\nb: 2", "a: !Ref b", "a: !Sub [b]", "- a", "a: .inf"]),
    *(("yaml", text) for text in ["'': 1", "a.b: 1\na: {b: 2}", "1: a\n'1': b", "a: &a [*a]"]),
    *(("yaml", text) for text in ["? [a]\n: 1", "a: {{ b }}", "a: !!binary aGk=", "a: {<<: 1}"]),
    *(("yaml", text) for text in ["a: 1\n...\nb: 2", "a: 1\n\ufeff---\nb: 2", '"a\\tb": 1']),
    ("yaml", "a: 0x" + "f" * 5000),
    ("yaml", "a: &x.y >\n  b\n  \t\n  c"),
    ("yaml", laughs("{{<<: [{}]}}")),
    *(("json", text) for text in ['{"a": 1, "a": 2}', "[1]", '{"": 1}', '{"a": 1e999}', "null"]),
    *(("json", text) for text in ['{"a": "\\ud800"}', '{"a": ' + "9" * 5000 + "}"]),
    ("json", '{"a":' + "[" * 65 + "]" * 65 + "}"),
    *(("toml", text) for text in ["a = inf", '"" = 1', '"a.b" = 1\na.b = 2', "k" * 513 + " = 1"]),
    *(("env", text) for text in ["A=1\nA=2", "PASSED_ON", "A=" + "x" * limits.MAX_VALUE_BYTES]),
    *(("properties", text) for text in ["=1", "a\\nb=1", "a=\\ud800"]),
]


@pytest.mark.parametrize(("format_", "text"), NO_KEYS, ids=lambda each: each[:20])
def test_a_valid_file_without_keys_is_told_from_one_with_a_later_syntax_error(format_, text):
    with pytest.raises(NoKeysError):
        values_in(text, Format(format_))
    with pytest.raises(ValidationError, match=r"line \d") as refusal:
        values_in(text + '\nz="\\u: [', Format(format_))
    assert not isinstance(refusal.value, NoKeysError)


@pytest.mark.parametrize(
    ("format_", "text"),
    [
        ("yaml", "a: !Ref b\n---\nc: 1\nc: 2"),
        ("yaml", "a: !Ref b\nc: *missing"),
        ("yaml", "a: &x.y 1\nb: *.example.com"),
        ("yaml", "a: &x.y 1\n%b: 2"),
        ("yaml", "a: '\x7f'\nb: \x7f"),
        ("yaml", "\t\na:\n  b: 1\n  \tc: 2"),
        ("json", '{"a": 1, "a": "NaN",\n"b": NaN}'),
    ],
)
def test_a_fault_on_the_last_line_is_found_past_an_oddity(format_, text):
    with pytest.raises(ValidationError, match=f"^line {len(text.splitlines())}: ") as refusal:
        values_in(text, Format(format_))
    assert not isinstance(refusal.value, NoKeysError)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("a: 'b'\n\t\n \t# c\nd: 2\n", {"a": "b", "d": 2}),
        ("\t\na: |\n  b\n  \t\n  \t# c\n  \td\n  -\te\n", {"a": "b\n\t\n\t# c\n\td\n-\te\n"}),
        ("a: |\n  \tb: c\n", {"a": "\tb: c\n"}),
        ("a:\n-\tb\n- \t[c]\nd:\n \te\n", {"a": ["b", ["c"]], "d": "e"}),
        ("a: &x.y {b: 1}\nc: [*x.y]\nd: 'e &x.y'", {"a.b": 1, "c": [{"b": 1}], "d": "e &x.y"}),
        ("a: &é/1 1\nb: *é/1\nc: rm *.pyc\nd: ''", {"a": 1, "b": 1, "c": "rm *.pyc", "d": ""}),
        ("a: [::1, :b, {c: :d}]", {"a": ["::1", ":b", {"c": ":d"}]}),
        ('a: "\\ud83d\\ude00"\nb: \\ud83d\\ude00', {"a": "😀", "b": "\\ud83d\\ude00"}),
        ('a: "\x7f"', {"a": "\x7f"}),
        ("%YAML 1.3\n%OTHER x\n---\na: 1", {"a": 1}),
    ],
)
def test_valid_yaml_that_libyaml_refuses_is_read(text, values):
    assert values_in(text, Format.YAML) == values


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("colour=red #1\nname=caf\\u00e9 ", {"colour": "red #1", "name": "café "}),
        ("a\\ b\\:c = = d\ne  f:g\nh::i", {"a b:c": "= d", "e": "f:g", "h": ":i"}),
        ("a=b\\\\\nc=d\\\n  #e\nf=g\\\n\nh=i\\", {"a": "b\\", "c": "d#e", "f": "g", "h": "i"}),
        ("a=\\ud83d\\u\\\n de00\\q\\t\n\\\n#b", {"a": "😀q\t"}),
        ('a="b"\x0bc\u2028d\n\f a.b=1', {"a": '"b"\x0bc\u2028d', "a.b": "1"}),
        ("a=1\na=2", {"a": "2"}),
    ],
)
def test_properties_read_as_in_java(text, values):
    assert values_in(text, Format.PROPERTIES) == values


# The last column: whether it concerns the keys, and so a file that is kept exactly too.
CHANGES_OF_MEANING = [
    ("yaml", "nodeSelector: {kubernetes.io/os: linux}", "split 'kubernetes.io/os'", False),
    ("yaml", "nginx.conf: x", "split 'nginx.conf'", False),
    ("toml", 'package-dir = {"" = "src"}', "empty name in 'package-dir'", False),
    ("yaml", "debug: off", "'off' is read as text, but is a boolean in YAML 1.1", True),
    ("yaml", "limit: 10_000", "'10_000' is read as text, but is a number in YAML 1.1", True),
    ("yaml", "ports: [22:22]", "'22:22' is read as text", True),
    ("yaml", "mode: 0644", "0644 is the number 644, but octal in YAML 1.1", True),
    ("yaml", "rate: 1e-3", "1e-3 is the number 0.001, but text in YAML 1.1", True),
    ("yaml", "day: 2026-01-02", "a date in YAML 1.1", False),
    ("yaml", "pages: {404: a}", "the key '404' will come back as text", False),
    ("yaml", "routes: {/b: 1, /*: 2}", "'routes' will come back in sorted order", False),
    ("toml", "day = 2026-01-02", "'day' will come back as text", False),
    ("json", '{"use": {"node": 1, "default": 2}}', "'use' will come back in sorted order", False),
    ("env", 'HOST=db\nURL="pg://${HOST}/shop"', "line 2: '${HOST}' in 'URL'", True),
    ("env", "PATH=$HOME/bin", "'$HOME' in 'PATH'", True),
    ("env", "DATA=~/data", "the ~ in 'DATA'", False),
    ("env", "export A=1", "export is dropped", False),
    ("properties", "a=1\na=2", "line 2: 'a' appears again", True),
    ("properties", "a=C:\\temp", "a backslash is an escape", True),
    ("properties", "\ufeffa=1", "byte order mark", True),
]


@pytest.mark.parametrize(("format_", "text", "words", "is_of_keys"), CHANGES_OF_MEANING)
def test_a_change_of_meaning_draws_one_warning_that_names_it(format_, text, words, is_of_keys):
    read(format_, text, warnings=(warnings := []))
    assert [words in each and "--exact" in each for each in warnings] == [True]
    values_in(text, Format(format_), warn=(warnings := []).append)
    assert [words in each and "--exact" not in each for each in warnings] == [True] * is_of_keys


@pytest.mark.parametrize(
    ("format_", "text"),
    [
        ("yaml", "# Shop\nz: &z {port: 80, tls: true, rate: 0.5}\ny: *z\na: ['no', 1.2.3]"),
        ("json", '{"a": {"b": 1}, "c": [{"z": 1, "y": 2}]}'),
        ("toml", "z = 1\n[a.b]\nc = 10_000"),
        ("env", "Z=1\nA='${Z}'\nPRICE=\"5$\" # In $US"),
        ("properties", "z.y=${a}\nz=1"),
    ],
)
def test_an_ordinary_file_draws_no_warning(format_, text):
    assert read(format_, text, warnings=(warnings := []))
    assert warnings == []


def test_many_warnings_of_a_kind_become_one():
    read("yaml", "".join(f"k{n}: yes\n" for n in range(50)), warnings=(warnings := []))
    assert ["'yes' on line 6 and 44 more" in each for each in warnings] == [True]


@pytest.mark.parametrize(
    ("format_", "text"),
    [
        *(("yaml", f"a: {value}") for value in ("!s3cr3t", "*s3cr3t", "0123456", "123_4567")),
        ("env", "A=x$s3cr3t"),
    ],
)
def test_no_message_shows_what_may_be_a_password(format_, text):
    said = []
    try:
        values_in(text, Format(format_), warn=said.append)
    except ValidationError as error:
        said.append(str(error))
    assert said
    assert not re.search("s3cr3t|456", " ".join(said))


def test_a_comment_after_an_empty_value_is_not_the_value():
    assert read("env", "PASSWORD=   # set later\n") == {"PASSWORD": ""}
