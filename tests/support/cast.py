"""Who takes part in a run under faults, and what they write. The same for every kind of run."""

from support.history import Topic

DOCUMENTS = Topic("shop/prod"), Topic("shop/test")
ROOMS = Topic("deploys", is_room=True), Topic("alerts", is_room=True)
GRANTS = "write:*", "room:*"

MEMBERS = "alice", "bob", "carol"  # They join every room before the first message.
LATECOMER = "dave"  # Joins under load.
OUTSIDER = "erin"  # Joins nothing, and so gets direct messages only.
EVERYONE = (*MEMBERS, LATECOMER, OUTSIDER)
VISITOR = "frank"  # Joins and leaves the lounge, again and again.
ABSENTEE = "grace"  # Joins the lounge and never reads, so that its messages have a recipient.
TOKEN_LIFE_MS = 86_400_000  # A run is far shorter, but a wrong clock jumps further.


def draft_write(history, rng, author, topic, **fields):
    if topic.is_room:
        others = [name for name in EVERYONE if name != author]
        to = rng.choice([None, rng.sample(others, 1), [*rng.sample(others, 2), author]])
        return history.write(topic, author, to, **fields)
    # Several keys, so that half a version would show.
    values = dict.fromkeys(rng.sample("abcdefg", 3), len(history.writes))
    return history.write(topic, author, values, **fields)
