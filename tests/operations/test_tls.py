"""TLS on all three ports, with real certificates."""

import asyncio
import contextlib
import io
import os
import shutil
import ssl
import subprocess
from datetime import UTC, datetime

import aiohttp
import grpc
import pytest

from raftcast.client import AsyncClient, Unauthenticated, Unavailable

from support.certificates import HOST, OURS, THEIRS, YESTERDAY, cluster_with_tls, tls_variables
from support.real import (
    CHECKOUT,
    DOC,
    ROOT_TOKEN,
    RealCluster,
    assert_one_line,
    free_nodes,
    publish_many,
    run_command,
    versions,
)

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with cluster_with_tls(tmp_path_factory.mktemp("cluster")) as cluster:
        asyncio.run(cluster.start_all())
        yield cluster


async def test_every_port_serves_over_tls_and_a_snapshot_crosses_it(cluster):
    async with (
        cluster.client("n1", token=ROOT_TOKEN) as client,
        client.watch(*DOC) as changes,
        aiohttp.ClientSession() as session,
        session.ws_connect(
            f"wss://{cluster.nodes['n2'].http}/ws",
            ssl=ssl.create_default_context(cafile=cluster.ca),
        ) as socket,
    ):
        await socket.send_json({"type": "hello", "token": ROOT_TOKEN})
        assert (await socket.receive_json())["type"] == "welcome"
        assert (await cluster.command("publish", "shop/prod", "a=1")).returncode == 0
        assert await versions(changes, 1) == [1]
        assert (await client.backup(io.BytesIO())).applied_index

        last = await publish_many(client, 60, padding=250_000)
        cluster.kill("n3")
        shutil.rmtree(cluster.data_dir / "n3")
        await cluster.restart("n3")
    assert await cluster.metric("n3", "raftcast_raft_snapshots_installed_total")
    async with cluster.pinned_client("n3", token=ROOT_TOKEN) as client:
        assert (await client.get(*DOC)).version == last


async def test_wss_endpoints_work_and_ws_ones_say_what_is_wrong(cluster):
    address = cluster.nodes["n1"].http
    async with AsyncClient(f"wss://{address}", token=ROOT_TOKEN, ca=cluster.ca) as client:
        assert await client.publish("over", "wss", {"a": 1}) == 1
        assert (await client.backup(io.BytesIO())).applied_index
    result = await cluster.command("get", "over/wss", "--endpoints", f"wss://{address}")
    assert result.returncode == 0
    result = await cluster.command("get", "over/wss", "--endpoints", f"ws://{address}")
    assert_one_line(result, "write wss://")
    async with AsyncClient(f"wss://{address}") as client:
        with pytest.raises(Unauthenticated, match="--ca"):
            await client.get(*DOC)
    async with AsyncClient(f"ws://{address}", timeout=1) as client:
        with pytest.raises(Unavailable, match="wss://"):
            await client.get(*DOC)


async def test_nothing_is_served_in_clear(cluster):
    async with cluster.client(token=ROOT_TOKEN, ca=None, timeout=1) as client:
        with pytest.raises(Unavailable, match="--ca"):
            await client.get(*DOC)
    with pytest.raises(aiohttp.ClientError):
        async with aiohttp.request("GET", f"http://{cluster.nodes['n1'].http}/healthz"):
            pass


@contextlib.asynccontextmanager
async def server_with(certificate):
    """A node would not start with some of these."""
    server, address = grpc.aio.server(), str(free_nodes(1)[0].grpc)
    if certificate:
        pair = certificate.private_key_pem.bytes(), certificate.cert_chain_pems[0].bytes()
        server.add_secure_port(address, grpc.ssl_server_credentials([pair]))
    else:
        server.add_insecure_port(address)
    await server.start()
    try:
        yield address
    finally:
        await server.stop(None)


@pytest.mark.parametrize(
    ("certificate", "words"),
    [
        (THEIRS.issue_cert(HOST), "not from the authority given"),
        (OURS.issue_cert("another.example"), "does not name this host"),
        (OURS.issue_cert(HOST, not_after=YESTERDAY), "has expired"),
        (None, "does not use TLS"),
    ],
)
@pytest.mark.parametrize("scheme", ["", "wss://"])
async def test_a_client_says_at_once_what_is_wrong_with_a_certificate(
    cluster, certificate, words, scheme
):
    async with (
        server_with(certificate) as port,
        AsyncClient(address := scheme + port, ca=cluster.ca) as client,
    ):
        for call in (client.get(*DOC), client.nodes()):
            with pytest.raises(Unauthenticated, match=words):
                await call
        assert_one_line(await cluster.command("get", "a/b", "--endpoints", address), words)


async def test_a_client_passes_over_one_node_with_a_bad_certificate(cluster):
    async with server_with(THEIRS.issue_cert(HOST)) as address:
        endpoints = [address, cluster.address("n1")]
        async with AsyncClient(endpoints, token=ROOT_TOKEN, ca=cluster.ca) as client:
            assert await client.publish("passes", "over", {"a": 1}) == 1


def serve(folder, variables):
    node, *others = free_nodes(3)
    peers = ",".join(f"{each.id}={each.raft}" for each in (node, *others))
    flags = "--id", "n1", "--peers", peers, "--grpc", node.grpc, "--http", node.http
    return run_command(
        "serve", *flags, "--data-dir", folder / "data", "--no-auth", env=os.environ | variables
    )


@pytest.mark.parametrize(
    ("certificate", "words"),
    [
        (THEIRS.issue_cert(HOST), "unable to get local issuer certificate"),
        (OURS.issue_cert("another.example"), "IP address mismatch"),
        (OURS.issue_cert(HOST, not_after=YESTERDAY), "has expired"),
    ],
)
def test_a_node_does_not_start_with_a_bad_certificate(tmp_path, certificate, words):
    assert_one_line(serve(tmp_path, tls_variables(tmp_path, certificate)), words)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("KEY", OURS.issue_cert(HOST).private_key_pem.bytes(), "key values mismatch"),
        ("KEY", b"", "holds no key"),
        ("CERT", b"\x30\x82", "holds no certificate"),
        ("CA", OURS.cert_pem.bytes().decode().encode("utf-16"), "in UTF-8"),
    ],
    ids=["another key", "no key", "DER", "UTF-16"],
)
def test_a_node_names_the_file_that_is_wrong(tmp_path, name, content, words):
    variables = tls_variables(tmp_path)
    (tmp_path / name).write_bytes(content)
    assert_one_line(result := serve(tmp_path, variables), words)
    assert str(tmp_path / name) in result.stderr


@pytest.mark.parametrize("kind", ["ed25519", "ed448", "ec -pkeyopt ec_paramgen_curve:P-521"])
def test_a_node_does_not_start_with_a_key_that_grpc_cannot_use(tmp_path, kind):
    variables = tls_variables(tmp_path)
    script = f"openssl req -x509 -newkey {kind} -noenc -keyout KEY -out CERT -subj /CN=node "
    script += f"-addext subjectAltName=IP:{HOST} && cp CERT CA"
    subprocess.run(script, shell=True, cwd=tmp_path, check=True)
    assert_one_line(serve(tmp_path, variables), "RSA, P-256 or P-384")


async def test_files_saved_on_windows_work(tmp_path):
    with cluster_with_tls(tmp_path, 1) as cluster:
        for path in (tmp_path / "tls").iterdir():
            path.write_text(path.read_text(), "utf-8-sig", newline="\r\n")
        await cluster.start_all()
        assert (await cluster.command("status")).returncode == 0


@pytest.mark.parametrize(
    ("stranger", "reporter", "words"),
    [("n1", "n1", "same secret and TLS"), ("n3", "n2", "its certificate is refused")],
    ids=["dialing", "listening"],
)
async def test_a_peer_needs_a_certificate_beside_the_secret(tmp_path, stranger, reporter, words):
    with cluster_with_tls(tmp_path) as cluster:
        await cluster.start_all()
        cluster.environment |= tls_variables(
            tmp_path / "stranger", THEIRS.issue_cert(HOST), trusted=(OURS, THEIRS)
        )
        cluster.start(stranger)
        await cluster.until_logged(reporter, words)
        assert await cluster.metric("n2", "raftcast_raft_peers_connected") == 1


async def test_the_script_makes_certificates_that_last_a_year(tmp_path):
    script = [CHECKOUT / "deploy/make-certificates.sh", tmp_path, HOST]
    await asyncio.to_thread(subprocess.run, script, check=True)
    flags = "--tls-cert", tmp_path / f"{HOST}.pem", "--tls-key", tmp_path / f"{HOST}.key"
    ca = tmp_path / "ca.pem"
    with RealCluster(tmp_path, flags=[*flags, "--tls-ca", ca], ca=ca) as cluster:
        await cluster.start_all()
        assert "3 of 3" in (await cluster.command("status")).stdout
        expiry = await cluster.metric("n1", "raftcast_certificate_expiry_seconds")
    assert (datetime.fromtimestamp(expiry, UTC) - datetime.now(UTC)).days == 364
    assert {key.stat().st_mode & 0o777 for key in tmp_path.glob("*.key")} == {0o600}
