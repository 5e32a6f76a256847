"""The unified diff of two files."""

import re

from hypothesis import given
from hypothesis import strategies as st

from raftcast.cli.text_difference import show_text_difference, unified_diff

LINES = st.lists(st.sampled_from(["a", "b", "c", ""]), max_size=30)


def text_of(lines):
    return "".join(f"{line}\n" for line in lines)


def patched(old, diff):
    new, done = [], 0
    for line in diff:
        if hunk := re.match(r"@@ -(\d+),(\d+)", line):
            start = int(hunk[1]) - (hunk[2] != "0")
            new, done = new + old[done:start], start
            continue
        if line[0] != "+":
            assert old[done] == line[1:]
            done += 1
        if line[0] != "-":
            new.append(line[1:])
    return new + old[done:]


@given(LINES, LINES)
def test_the_diff_turns_the_old_file_into_the_new(old, new):
    assert patched(old, unified_diff(text_of(old), text_of(new))) == new


def test_changes_far_apart_in_a_large_file_stay_small():
    lines = ["}", "{"] * 50_000
    diff = unified_diff(text_of(["a", *lines, "b"]), text_of(["c", *lines, "d"]))
    assert [line for line in diff if line[0] in "-+"] == ["-a", "+c", "-b", "+d"]


def test_files_that_are_costly_to_compare_are_replaced_whole():
    old, new = ["a", "b", "b"] * 20_000, ["b", "a", "a"] * 20_000
    diff = list(unified_diff(text_of(old), text_of(new)))
    assert (len(diff), patched(old, diff)) == (120_001, new)


def test_what_cannot_be_seen_is_shown_where_it_is_the_difference(capsys):
    show_text_difference("\ufeffa\r\n\tb\x1b\n", "a\n\tb\x1b")
    assert capsys.readouterr().out.splitlines()[1:] == [
        *("-\\ufeffa\\u000d", "-\tb\\u001b"),
        *("+a", "+\tb\\u001b", "\\ No newline at end of file"),
    ]
    assert list(unified_diff("a\r\n", "b\r\n")) == ["@@ -1,1 +1,1 @@", "-a", "+b"]
