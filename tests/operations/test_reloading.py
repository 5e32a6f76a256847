"""SIGHUP: certificates are renewed and the cluster secret is rotated, and no write fails."""

import asyncio
import os
import signal
import ssl
import subprocess
from datetime import UTC, datetime, timedelta

import pytest
import trustme

from raftcast.cli.secret_files import OLD_SECRET_VARIABLE, SECRET_VARIABLE
from raftcast.client import AsyncClient, Unauthenticated

from support.certificates import HOST, OURS, THEIRS, YESTERDAY, cluster_with_tls, tls_variables
from support.every_call import making_every_call
from support.real import DOC, ROOT_TOKEN, RealCluster, free_nodes, until
from support.steady import seeing_no_failure

pytestmark = pytest.mark.long

EXPIRY = "raftcast_certificate_expiry_seconds"


async def hang_up(cluster, node, words):
    """Return the line with those words that it then logs."""
    start = len(cluster.log_file(node).read_text())
    cluster.processes[node].send_signal(signal.SIGHUP)

    def answer():
        lines = cluster.log_file(node).read_text()[start:].split("\n")[:-1]
        return next((line for line in lines if words in line), None)

    return await until(answer)


def served(cluster, node):
    """The certificates that its three ports show."""
    ports = cluster.nodes[node].grpc, cluster.nodes[node].http, cluster.nodes[node].raft
    return {ssl.get_server_certificate(port) for port in ports}


def links_lost(cluster):
    return sum(cluster.log_file(n).read_text().count("lost the connection") for n in cluster.nodes)


async def test_the_certificates_and_their_authority_are_replaced_under_load(tmp_path):
    with cluster_with_tls(tmp_path) as cluster:
        await cluster.start_all()
        only_old = tls_variables(tmp_path / "old")["RAFTCAST_TLS_CA"]
        cluster.ca = tls_variables(tmp_path / "both", trusted=(OURS, THEIRS))["RAFTCAST_TLS_CA"]
        end = (datetime.now(UTC) + timedelta(days=40)).replace(microsecond=0)
        renewed, new = OURS.issue_cert(HOST), THEIRS.issue_cert(HOST, not_after=end)
        async with seeing_no_failure(cluster.nodes, ROOT_TOKEN, cluster.ca) as progress:
            for certificate, trusted in (
                (renewed, [OURS, THEIRS]),
                (new, [OURS, THEIRS]),
                (new, [THEIRS]),
            ):
                tls_variables(tmp_path / "tls", certificate, trusted)
                for node in cluster.nodes:
                    assert "reloaded" in await hang_up(cluster, node, "the certificate")
                    shown = await asyncio.to_thread(served, cluster, node)
                    assert shown == {certificate.cert_chain_pems[0].bytes().decode()}
                    await progress()
        assert not links_lost(cluster)
        assert await cluster.metric("n1", EXPIRY) == end.timestamp()
        async with AsyncClient(cluster.endpoints(), ca=only_old) as client:
            with pytest.raises(Unauthenticated, match="not from the authority given"):
                await client.nodes()

        # n2 is dialed by n1, and dials n3.
        await cluster.restart("n2")
        await cluster.until_metric("n2", "raftcast_raft_peers_connected", 2)
        cluster.environment |= tls_variables(tmp_path / "stale", trusted=(OURS, THEIRS))
        cluster.start("n2")
        await cluster.until_logged("n1", "its certificate is refused")
        await cluster.until_logged("n2", "gave up the peer connection to n3")


async def test_a_founder_that_has_gained_a_peer_refuses_a_certificate_that_cannot_dial(tmp_path):
    with cluster_with_tls(tmp_path, 1) as cluster:
        await cluster.start_all()
        with_key("rsa:2048 -addext extendedKeyUsage=serverAuth")(tmp_path / "tls")
        assert await hang_up(cluster, "n1", "reloaded the certificate")
        async with AsyncClient(cluster.endpoints(), token=ROOT_TOKEN, ca=cluster.ca) as client:
            await client.add_member("r1", str(free_nodes(2)[1].raft), relay=True)
        assert "needs both serverAuth and clientAuth" in await hang_up(cluster, "n1", "kept the")

        cluster.kill("n1")
        cluster.start("n1")  # Its flags still name it alone.
        assert await cluster.exit_code("n1") == 1
        assert "needs both serverAuth and clientAuth" in cluster.last_log_line("n1")


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    with cluster_with_tls(tmp_path_factory.mktemp("alone"), 1) as cluster:
        tls_variables(cluster.data_dir / "tls", OURS.issue_cert(HOST, "localhost"))
        cluster.environment["RAFTCAST_ADVERTISE_HTTP"] = "localhost:443"
        asyncio.run(cluster.start_all())
        yield cluster


def issued(authority=OURS, hosts=(HOST, "localhost"), **options):
    return lambda folder: tls_variables(folder, authority.issue_cert(*hosts, **options))


def by(script):
    return lambda folder: subprocess.run(script, shell=True, cwd=folder, check=True)


def with_key(kind):
    return by(
        f"openssl req -x509 -newkey {kind} -noenc -keyout KEY -out CERT -subj /CN=node "
        f"-addext subjectAltName=IP:{HOST},DNS:localhost && cat CERT >> CA"
    )


SPOILED = {
    "missing": (by("rm CERT"), "CERT: No such file"),
    "a folder": (by("rm KEY && mkdir KEY"), "KEY: Is a directory"),
    "empty": (by(": > CERT"), "holds no certificate"),
    "half a certificate": (by("truncate -s 300 CERT"), "CERT is cut short"),
    "half a key": (by("truncate -s 100 KEY"), "holds no key"),
    "half of a second authority": (by("head -c 300 CERT >> CA"), "CA is cut short"),
    "another key": (by("openssl ecparam -genkey -name prime256v1 -out KEY"), "values mismatch"),
    "a key of another kind": (by("openssl genrsa -out KEY 2048"), "KEY cannot be used with"),
    "a password": (by("openssl ec -in KEY -aes128 -passout pass:word -out K; mv K KEY"), "encrypt"),
    "expired": (issued(not_after=YESTERDAY), "has expired"),
    "not yet valid": (issued(not_before=YESTERDAY + timedelta(days=2)), "not yet valid"),
    "another authority": (issued(THEIRS), "unable to get local issuer"),
    "another host": (issued(hosts=["another.example"]), "IP address mismatch"),
    "an advertised host dropped": (issued(hosts=[HOST]), "does not name localhost"),
    "Ed25519": (with_key("ed25519"), "RSA, P-256 or P-384"),
    "Ed448": (with_key("ed448"), "RSA, P-256 or P-384"),
    "P-521": (with_key("ec -pkeyopt ec_paramgen_curve:P-521"), "RSA, P-256 or P-384"),
}


@pytest.mark.parametrize(("spoil", "words"), SPOILED.values(), ids=SPOILED)
async def test_a_bad_certificate_is_refused_and_the_old_one_kept(alone, tmp_path, spoil, words):
    folder = alone.data_dir / "tls"
    folder.rename(tmp_path / "earlier")
    issued(key_type=trustme.KeyType.ECDSA)(folder)
    alone.ca = tls_variables(tmp_path / "client")["RAFTCAST_TLS_CA"]
    assert "reloaded" in await hang_up(alone, "n1", "the certificate")
    good = (folder / "CERT").read_text()

    spoil(folder)
    line = await hang_up(alone, "n1", "the certificate")
    assert "ERROR n1: kept the certificate in use: " in line
    assert words in line
    assert served(alone, "n1") == {good}
    async with alone.pinned_client("n1", token=ROOT_TOKEN) as client:
        assert await client.publish(*DOC, {"after": str(tmp_path)})


HANG_UP_AT_EACH_IMPORT = """
import os, signal, sys

def hang_up(event, details):
    if event == "import" and details[0].startswith("raftcast.") and details[0] != "raftcast.cli":
        os.kill(os.getpid(), signal.SIGHUP)

sys.addaudithook(hang_up)
"""


@pytest.mark.parametrize("has_tls", [False, True])
async def test_no_sighup_ends_a_node_while_it_starts_serves_or_stops(tmp_path, has_tls):
    (tmp_path / "sitecustomize.py").write_text(HANG_UP_AT_EACH_IMPORT)
    with cluster_with_tls(tmp_path, 1) if has_tls else RealCluster(tmp_path, 1) as cluster:
        cluster.environment["PYTHONPATH"] = str(tmp_path)
        await cluster.start_all()
        await cluster.until_logged("n1", "reloaded the cluster secret")
        process = cluster.processes["n1"]

        async def keep_hanging_up():
            while process.poll() is None:
                process.send_signal(signal.SIGHUP)
                await asyncio.sleep(0.002)

        signals = asyncio.create_task(keep_hanging_up())
        assert (await cluster.command("publish", "a/b", "c=1")).returncode == 0
        process.terminate()
        await signals
        assert process.returncode == 0
        assert "ERROR" not in cluster.log_file("n1").read_text()


@pytest.fixture
async def with_files(tmp_path):
    """A cluster, and the files of its secret and its old one."""
    secret, old = tmp_path / "secret", tmp_path / "old"
    secret.write_text("the first secret")
    with RealCluster(tmp_path, root_token=ROOT_TOKEN) as cluster:
        del cluster.environment[SECRET_VARIABLE]
        cluster.environment[f"{SECRET_VARIABLE}_FILE"] = str(secret)
        cluster.environment[f"{OLD_SECRET_VARIABLE}_FILE"] = str(old)
        await cluster.start_all()
        for node in cluster.nodes:
            await cluster.until_metric(node, "raftcast_raft_peers_connected", 2)
        yield cluster, secret, old


async def test_the_secret_is_rotated_and_no_connection_closes(with_files):
    cluster, secret, old = with_files
    async with seeing_no_failure(cluster.nodes, ROOT_TOKEN) as progress:
        for new, order in ("the second secret", "123"), ("the third secret", "321"):
            secret.rename(old)
            secret.write_text(new)
            for words in ("the old one is accepted too", "no other is accepted"):
                for number in order:
                    assert words in await hang_up(cluster, f"n{number}", "cluster secret")
                    await progress()
                old.unlink(missing_ok=True)

        secret.write_text("")
        assert "is empty" in await hang_up(cluster, "n2", "kept the cluster secret in use")
        secret.unlink()
        assert "No such file" in await hang_up(cluster, "n2", "kept the cluster secret in use")
        await asyncio.sleep(4.5)  # As long as a connection lasts without a shared secret.
    assert not links_lost(cluster)

    secret.write_text("the third secret")
    await cluster.restart("n1")
    await cluster.until_metric("n1", "raftcast_raft_peers_connected", 2)
    secret.write_text("the second secret")
    cluster.start("n1")
    await cluster.until_logged("n2", "does not have this cluster's secret")
    for node in cluster.nodes:
        log = cluster.log_file(node).read_text()
        assert not [each for each in ("first", "second", "third") if f"{each} secret" in log]


async def test_a_peer_that_has_only_the_secret_taken_away_is_dropped(with_files):
    cluster, secret, old = with_files
    secret.rename(old)
    secret.write_text("the second secret")
    for _ in range(2):
        for node in ("n1", "n3"):
            await hang_up(cluster, node, "reloaded the cluster secret")
        old.unlink(missing_ok=True)
    await cluster.until_metric("n2", "raftcast_raft_peers_connected", 0)
    logs = "".join(cluster.log_file(node).read_text() for node in cluster.nodes)
    assert "no longer shares a secret" in logs
    assert await cluster.metric("n1", "raftcast_raft_peers_connected") == 1
    await hang_up(cluster, "n2", "reloaded the cluster secret")
    await cluster.until_metric("n2", "raftcast_raft_peers_connected", 2)


async def test_a_secret_in_variables_is_rotated_by_restarts(launch):
    cluster = await launch(root_token=ROOT_TOKEN)
    first = cluster.environment[SECRET_VARIABLE]
    async with making_every_call(cluster.endpoints(), ROOT_TOKEN):
        for old in (first, ""):
            cluster.environment |= {SECRET_VARIABLE: "the new secret", OLD_SECRET_VARIABLE: old}
            for node in ("n2", "n1", "n3"):
                cluster.processes[node].terminate()
                assert await cluster.exit_code(node) == 0
                await cluster.restart(node)
                await cluster.until_metric(node, "raftcast_raft_peers_connected", 2)


async def test_a_file_that_never_answers_holds_up_neither_writes_nor_later_reloads(with_files):
    cluster, _, old = with_files
    os.mkfifo(old)
    async with cluster.pinned_client("n1", token=ROOT_TOKEN) as client:
        refusal = asyncio.create_task(hang_up(cluster, "n1", "cluster secret"))
        assert await client.publish(*DOC, {"a": 1}) == 1
        assert "reloading took over" in await refusal
    old.unlink()
    assert "reloaded" in await hang_up(cluster, "n1", "cluster secret")
