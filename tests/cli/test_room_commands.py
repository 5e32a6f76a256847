"""Asking, answering, reading and looking after rooms, as typed."""

import json

import pytest

from support.real import until


async def test_a_question_is_answered_once_in_private_and_in_its_trace(typed, start, shared, room):
    asker = start("ask", room, "merge?", "--to", "bob", "--token", "ann", "--timeout", 600)
    async with shared.client(token="bob") as bob, shared.client(token="cat") as cat:
        await cat.join(room)
        (question,) = await until(lambda: bob.messages(room))
        reply = "--reply-to", 1, "--once", "--token"
        assert "--to" in typed("send", room, "me too", *reply, "cat", code=1)
        assert typed("send", room, "yes\x1b\nnow", *reply, "bob") == f"{room} #2 accepted\n"
        assert typed("send", room, "no", *reply, "bob") == f"{room} #2 duplicate\n"
        assert (asker.wait(), asker.stdout.read()) == (0, "yes\\u001b\nnow\n")
        assert await cat.messages(room) == []
    _, answer = json.loads(typed("messages", room, "--token", "ann", "--json"))
    assert (answer["to"], answer["reply_to"]) == (["ann"], 1)
    assert (answer["trace_id"], answer["hop"]) == (question.trace_id, question.hop - 1)
    assert "no answer" in typed("ask", room, "?", "--to", "bob", "--timeout", 1, code=1)


async def test_a_reply_with_no_hops_left_says_how_to_go_on(typed, client, room):
    await client.send(room, "last", to=["bob"], hop=1)
    reply = "send", room, "more", "--reply-to", 1, "--token", "bob"
    assert "--new-trace" in typed(*reply, code=1)
    assert "accepted" in typed(*reply, "--new-trace")


async def test_a_room_from_its_first_member_to_its_last(typed, client, room):
    bob = "--token", "bob"
    typed("join", room, *bob)
    assert typed("room", room, "--history", "shared", *bob).split()[:2] == ["history", "shared"]
    assert typed("send", room, "one", "--mention", "bob", "--mention", "ghost").endswith(
        "accepted\nwarning: mentioned, but not among its recipients: ghost\n"
    )
    for text in "two", "three":
        await client.send(room, {"text": text})
    assert typed("messages", room, "--limit", 1, "--token", "late") == (
        f"{room} #3 anonymous: three\nthere are more: add --after=0\n"
    )
    typed("ack", room, 2, "--only", *bob)
    waiting = json.loads(typed("messages", room, "--waiting", "--json", *bob))
    assert [message["seq"] for message in waiting] == [1, 3]
    assert typed("read-by", room, 1) == "bob  unread\n"
    typed("ack", room, 1, *bob)
    assert json.loads(typed("read-by", room, 1, "--json")) == {"bob": True}
    row = typed("who", room, "--long").splitlines()[1].split()
    assert (row[0], row[4]) == ("bob", "1")
    assert json.loads(typed("who", room, "--json"))[0]["waiting"] == 1
    await client.join(room)
    typed("room", room, "--remove", "bob")
    typed("leave", room)
    assert await client.who(room) == []


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("send r hi --delay 0", "it needs --queue"),
        ("send r hi --once", "it needs --reply-to"),
        ("send r hi --queue q --to bob", "cannot be used with --queue"),
        ("ask r hi --max-attempts 2", "it needs --queue"),
        ("queue r --retry 1", "it needs QUEUE"),
        ("queue r q --retry 1 --discard 1", "cannot be used with --retry"),
        ("room r --remove bob --history shared", "cannot be used with --remove"),
        ("work r q --retry-delay nan -- cat", "must be from 0"),
        ("work r q sed -i x", "put -- before the command"),
        ("publish a/b --delete k --lease 5", "it needs keys"),
        ("lock name", "Missing argument"),
    ],
)
def test_flags_that_make_no_sense_are_refused(typed, line, words):
    assert words in typed(*line.split(), code=2)
