"""Certificates for real nodes, from two authorities."""

from datetime import UTC, datetime, timedelta

import trustme

from support.real import ROOT_TOKEN, RealCluster

OURS, THEIRS = trustme.CA(), trustme.CA()
HOST = "127.0.0.1"
YESTERDAY = datetime.now(UTC) - timedelta(days=1)


def tls_variables(folder, certificate=None, trusted=(OURS,)):
    certificate = certificate or OURS.issue_cert(HOST)
    contents = {
        "CERT": certificate.cert_chain_pems[0].bytes(),
        "KEY": certificate.private_key_pem.bytes(),
        "CA": b"".join(authority.cert_pem.bytes() for authority in trusted),
    }
    folder.mkdir(exist_ok=True)
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    return {f"RAFTCAST_TLS_{name}": str(folder / name) for name in contents}


def cluster_with_tls(folder, size=3):
    variables = tls_variables(folder / "tls")
    cluster = RealCluster(folder, size, root_token=ROOT_TOKEN, ca=variables["RAFTCAST_TLS_CA"])
    cluster.environment |= variables
    return cluster
