"""Whatever arrives on the peer port without the secret is dropped, and disturbs nothing."""

import asyncio
import contextlib
import dataclasses
import pickle
import random

import pytest

from raftcast.cli.secret_files import SECRET_VARIABLE
from raftcast.cluster.peers import framing
from raftcast.cluster.peers.framing import ProtocolError
from raftcast.cluster.peers.handshake import Handshake
from raftcast.cluster.storage.disk import Folder
from raftcast.cluster.storage.identity import load_identity
from raftcast.protos.peer_pb2 import Hello, PeerMessage

from support.real import RealCluster, until

VOTERS = ["n1", "n2", "n3"]


def framed(*bodies):
    return b"".join(map(framing.framed, bodies))


async def is_dropped(address, data):
    reader, writer = await asyncio.open_connection(*address)
    with contextlib.closing(writer), contextlib.suppress(ConnectionError):
        writer.write(data)
        await asyncio.wait_for(reader.read(), 20)
    return True


class CreatesFile:
    def __init__(self, path):
        self._path = str(path)

    def __reduce__(self):
        return open, (self._path, "w")


async def test_garbage_is_dropped_and_the_cluster_does_not_notice(shared, client, doc, tmp_path):
    hello = Hello(protocol=1, node="n1", voters=VOTERS).SerializeToString()
    coup = PeerMessage(term=10**6, vote_request={"last_term": 10**6}).SerializeToString()
    rng, a_pickle = random.Random(0), pickle.dumps(CreatesFile(tmp_path / "unpickled"))
    garbage = [
        b"GET / HTTP/1.1\r\n\r\n",
        b"\xff" * 1_000_000,
        framed(a_pickle, a_pickle),
        framed(b"", b""),
        framed(hello, coup, coup),
        framed(hello)[:-1],
        *(framed(rng.randbytes(rng.randrange(99)), rng.randbytes(32)) for _ in range(20)),
    ]
    await shared.until_logged("n3", "n3: ready")  # That line comes a moment after /readyz says so.
    term, log = await shared.metric("n3", "raftcast_raft_term"), shared.log_file("n3").read_text()
    await asyncio.gather(*(is_dropped(shared.nodes["n3"].raft, data) for data in garbage))
    await asyncio.gather(*(is_dropped(shared.nodes["n3"].raft, b"") for _ in range(100)))
    assert await client.publish(*doc, {"a": 1}) == 1
    assert await shared.metric("n3", "raftcast_raft_term") == term
    assert len(shared.log_file("n3").read_text().removeprefix(log).splitlines()) == 1
    assert not (tmp_path / "unpickled").exists()


async def test_a_node_with_another_secret_is_kept_out_and_both_logs_say_why(tmp_path):
    with RealCluster(tmp_path) as cluster:
        cluster.start("n1")
        cluster.environment[SECRET_VARIABLE] = "another secret"
        cluster.start("n2")
        await until(lambda: "same secret" in cluster.log_file("n1").read_text())
        await until(lambda: "this cluster's secret" in cluster.log_file("n2").read_text())
        assert await cluster.metric("n2", "raftcast_raft_peers_connected") == 0
        assert "another secret" not in cluster.log_file("n2").read_text()


async def test_a_node_with_another_clusters_folder_stops_and_says_so(launch):
    cluster = await launch()
    cluster.kill("n2")
    async with cluster.client() as client:
        epoch = (await client.get("a", "b")).epoch
        with contextlib.closing(Folder(cluster.data_dir / "n2")) as folder:
            identity = load_identity(folder, "n2", list(cluster.nodes))
            dataclasses.replace(identity, cluster_id="0" * 16).save(folder)
        cluster.start("n2")
        assert await until(cluster.processes["n2"].poll) == 1
        assert f"the other nodes are cluster {epoch}" in cluster.last_log_line("n2")
        assert await client.publish("a", "b", {"a": 1}) == 1


def shake(dialer, listener):
    """Return the frames that the dialer sent."""
    sent = [dialer.opening()]
    sent.append(dialer.feed(listener.feed(sent[0])))
    dialer.feed(listener.feed(sent[1]))
    return sent


def test_a_recorded_handshake_cannot_be_played_again():
    def listener():
        return Handshake([b"secret"], Hello(node="n2", voters=VOTERS), is_dialer=False)

    hello, proof = shake(
        Handshake([b"secret"], Hello(node="n1", voters=VOTERS, dialed="n2"), is_dialer=True),
        listener(),
    )
    second = listener()
    second.feed(hello)
    with pytest.raises(ProtocolError, match="secret"):
        second.feed(proof)


@pytest.mark.parametrize("secret", [b"new", b"old"])
def test_a_listener_answers_with_whichever_of_its_secrets_the_dialer_proved(secret):
    dialer = Handshake([secret], Hello(node="n1", voters=VOTERS, dialed="n2"), is_dialer=True)
    shake(
        dialer,
        listener := Handshake([b"new", b"old"], Hello(node="n2", voters=VOTERS), is_dialer=False),
    )
    assert dialer.proven
    assert listener.shared_secret([b"new", b"old"]) == secret


def test_a_later_proof_counts_only_from_the_other_end_of_the_same_connection():
    def connection():
        ends = (
            Handshake([b"old"], Hello(node="n1", voters=VOTERS, dialed="n2"), is_dialer=True),
            Handshake([b"old"], Hello(node="n2", voters=VOTERS), is_dialer=False),
        )
        shake(*ends)
        return ends

    (dialer, listener), (another_dialer, _) = connection(), connection()
    listener.take_proofs([listener.own_proof(b"new"), another_dialer.own_proof(b"new")])
    assert listener.shared_secret([b"new"]) is None
    listener.take_proofs([dialer.own_proof(b"new")])
    assert listener.shared_secret([b"old", b"new"]) == b"new"


def test_a_listener_cannot_pass_by_echoing_the_dialer():
    dialer = Handshake([b"secret"], Hello(node="n1", voters=VOTERS, dialed="n2"), is_dialer=True)
    with pytest.raises(ProtocolError, match="secret"):
        dialer.feed(dialer.feed(dialer.opening()))


@pytest.mark.parametrize(
    ("node", "voters", "words"),
    [("n3", VOTERS, "it is node 'n3'"), ("n2", ["n1", "n2", "n4"], "voters")],
)
def test_the_right_secret_is_not_enough(node, voters, words):
    dialer = Handshake([b"secret"], Hello(node="n1", voters=VOTERS, dialed="n2"), is_dialer=True)
    shake(dialer, Handshake([b"secret"], Hello(node=node, voters=voters), is_dialer=False))
    with pytest.raises(ProtocolError, match=words):
        dialer.peer()
