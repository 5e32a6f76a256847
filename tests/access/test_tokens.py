"""Tokens on the simulated cluster, where lag and time can be arranged."""

import asyncio
import fnmatch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from raftcast.access.grants import glob_matches
from raftcast.core.credentials import new_secret
from raftcast.core.errors import Conflict, LimitExceeded, Unauthenticated
from raftcast.server.live_session import authenticate

from support.sim import EAGER_COMPACTION

ROOT = "the root token"


@pytest.fixture
def cluster(simulate):
    return simulate(root_token=ROOT, tuning=EAGER_COMPACTION)


def create(cluster, **fields):
    request = {"identity": "bot", "grants": ["write:*", "room:*"]} | fields
    return cluster.client("n1", token=ROOT).call("create_token", **request).result()


def revoke(cluster, made):
    return cluster.client("n1", token=ROOT).call("revoke_token", id=made.token.id)


@given(st.text("ab/*", max_size=6), st.text("ab/*", max_size=6))
def test_globs_match_as_the_standard_librarys_do(glob, name):
    assert glob_matches(glob, name) == fnmatch.fnmatchcase(name, glob)


def test_only_the_star_is_special():
    assert glob_matches("[a]?", "[a]?")
    assert not glob_matches("[a]?", "ab")


async def test_a_token_that_a_lagging_node_has_yet_to_see_waits_for_a_barrier(cluster):
    cluster.network.held.add(("n1", "n3"))
    made = create(cluster)
    attempt = asyncio.create_task(authenticate(cluster.members["n3"].node, made.secret))
    await asyncio.sleep(0)
    assert not attempt.done()
    cluster.heal()
    cluster.run(0.1)
    assert (await attempt).identity == "bot"


def test_a_write_taken_by_a_node_that_had_not_heard_of_the_revocation_is_refused(cluster):
    made = create(cluster)
    cluster.settle()
    cluster.network.held.add(("n1", "n3"))
    revoke(cluster, made).result()
    write = cluster.client("n3", token=made.secret).publish({"a": 1})
    cluster.run(0.1)
    cluster.heal()
    with pytest.raises(Unauthenticated):
        write.result()
    assert cluster.client("n1", token=ROOT).content() == {}


@pytest.mark.parametrize("how", ["cut off", "by snapshot"])
def test_a_node_that_misses_the_revocation_still_ends_the_stream_within_4_s(cluster, how):
    made = create(cluster)
    cluster.settle()
    holder = cluster.client("n3", token=made.secret)
    watch = holder.watch()
    cluster.isolate("n3")
    revoke(cluster, made).result()
    for number in range(30):
        cluster.client("n1", token=ROOT).publish({"a": number}).result()
    if how == "by snapshot":
        cluster.heal()
    cluster.run_until(lambda: holder.error, seconds=4)
    assert cluster["n3"].snapshots_installed == (how == "by snapshot")
    assert watch.versions == []


def test_a_token_expires_although_the_cluster_was_down_meanwhile(cluster):
    made = create(cluster, expires_in_ms=60_000)
    cluster.close()
    cluster.run(61)
    cluster.start(*cluster.names)
    cluster.settle()
    with pytest.raises(Unauthenticated, match="expired"):
        cluster.client("n2", token=made.secret)


def test_a_retry_with_the_same_secret_makes_one_token_and_cannot_bring_it_back(cluster):
    secret = new_secret()
    first, again = create(cluster, secret=secret), create(cluster, secret=secret)
    assert first == again
    revoke(cluster, first).result()
    with pytest.raises(Conflict, match="has been revoked"):
        create(cluster, secret=secret)
    assert not cluster.client("n1", token=ROOT).call("list_tokens").result().tokens


def test_a_send_rate_holds_over_all_nodes_and_refills(cluster):
    made = create(cluster, send_rate={"messages": 3, "period_ms": 10_000})
    cluster.settle()
    bots = [cluster.client(name, token=made.secret) for name in cluster.names]
    for number, bot in enumerate(bots):
        assert bot.say("hi", to=["root"], idempotency_key=str(number)).result().status == "accepted"
    assert bots[0].say("hi", to=["root"], idempotency_key="0").result().status == "duplicate"
    for accepted, seconds in ((0, 4), (1, 60), (3, 0)):
        for _ in range(accepted):
            bots[1].say("hi", to=["root"]).result()
        with pytest.raises(LimitExceeded, match="3 messages in 10 s"):
            bots[2].say("hi", to=["root"]).result()
        cluster.run(seconds)


HOUR_MS = 3_600_000


@pytest.mark.parametrize(("wrong", "seconds"), [(["n2"], 120), (["n1", "n2", "n3"], 10)])
def test_a_clock_that_is_ahead_alone_or_briefly_ends_no_token(cluster, wrong, seconds):
    secret = create(cluster, expires_in_ms=HOUR_MS).secret
    cluster.settle()
    client = cluster.client("n2", token=secret)
    for name in wrong:
        cluster.members[name].wall_clock_ms += 2 * HOUR_MS
    cluster.run(seconds)
    assert not client.error
    assert not cluster.client("n2", token=secret).error


def test_a_token_expires_once_most_clocks_have_said_so_for_a_while(cluster):
    secret = create(cluster, expires_in_ms=HOUR_MS).secret
    cluster.settle()
    client = cluster.client("n2", token=secret)
    for name in ("n2", "n3"):
        cluster.members[name].wall_clock_ms += 2 * HOUR_MS
    cluster.run_until(lambda: client.error, 35)
    assert isinstance(client.error, Unauthenticated)


def test_a_token_made_on_a_node_whose_clock_is_behind_lasts_its_time(cluster):
    cluster.members["n1"].wall_clock_ms -= 2 * HOUR_MS
    secret = create(cluster, expires_in_ms=HOUR_MS).secret
    cluster.run(1)
    assert not cluster.client("n2", token=secret).error
