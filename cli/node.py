"""The process of one node. `raftcast serve` checks its flags, and then becomes this.

Parsing them loads 11 MiB of libraries, which only a new interpreter is rid of.
"""

import contextlib
import json
import os
import re
import sys
from pathlib import Path
from typing import NamedTuple, NoReturn

from raftcast.cli.logs import LogFormat, failures_logged, start_logging
from raftcast.cli.secret_files import (
    OLD_SECRET_VARIABLE,
    ROOT_TOKEN_VARIABLE,
    SECRET_VARIABLE,
    read_secret,
)
from raftcast.core.addresses import Address
from raftcast.core.errors import FatalError

_BEARER_TOKEN = re.compile(r"[A-Za-z0-9._~+/=-]{16,256}")  # What fits in a header as it is.


class NodeFlags(NamedTuple):
    """Checked, and in JSON's types. They hold no secret, since they go on a command line."""

    id: str
    peers: dict[str, str]
    join: list[str]
    raft: str
    grpc: str
    http: str
    advertised_grpc: str
    advertised_http: str
    data_dir: str
    no_auth: bool
    create_secrets: bool
    tls_files: list[str]
    log_format: str
    delivery: tuple[int, float, float]
    recent_events: int
    shares: dict[str, int]
    stop_with_stdin: bool


def become_node(flags: NodeFlags) -> NoReturn:
    """The process keeps its id, its environment, its standard streams and, for `ps`, its words."""
    command = sys.executable, "-P", "-m", "raftcast.cli.node", json.dumps(flags._asdict())
    os.execv(sys.executable, [*command, "raftcast", *sys.argv[1:]])


def _run(flags: NodeFlags) -> None:
    root_token = None if flags.no_auth else _read_root_token(flags.create_secrets)
    secrets = _read_cluster_secrets(create=flags.create_secrets)
    if not secrets[0] and not flags.no_auth:
        raise FatalError(f"set {SECRET_VARIABLE}, the same on every node, to guard the peer port")

    from raftcast.delivery.accounts import Resource
    from raftcast.delivery.table import DeliverySettings
    from raftcast.server.node import NodeSettings
    from raftcast.server.process import ProcessSettings, run_node
    from raftcast.server.tls import TlsFiles

    node = NodeSettings(
        id=flags.id,
        voters=[] if flags.join else list(flags.peers),
        peer_addresses=flags.peers,
        join=flags.join,
        advertised_grpc=flags.advertised_grpc,
        advertised_http=flags.advertised_http,
        delivery=DeliverySettings(*flags.delivery),
        recent_events=flags.recent_events,
        root_token=root_token,
        shares={Resource(name): amount for name, amount in flags.shares.items()},
    )
    run_node(
        ProcessSettings(
            node=node,
            raft=Address.parse(flags.raft),
            grpc=Address.parse(flags.grpc),
            http=Address.parse(flags.http),
            data_dir=Path(flags.data_dir),
            cluster_secrets=secrets,
            reread_cluster_secrets=_read_cluster_secrets,
            tls=TlsFiles(*map(Path, flags.tls_files)) if flags.tls_files else None,
            stop_with_stdin=flags.stop_with_stdin,
        )
    )


def _read_cluster_secrets(create: bool = False) -> list[bytes]:
    """The secret, and during a rotation the old one, whose file is there only then."""
    secret = read_secret(SECRET_VARIABLE, create=create)
    old = read_secret(OLD_SECRET_VARIABLE, missing_ok=True)
    if old and not secret:
        raise FatalError(f"set {SECRET_VARIABLE} as well as {OLD_SECRET_VARIABLE}")
    return [os.fsencode(each) for each in ([secret, old] if old else [secret])]


def _read_root_token(create: bool) -> str:
    token = read_secret(ROOT_TOKEN_VARIABLE, create=create)
    if not token:
        raise FatalError(f"set {ROOT_TOKEN_VARIABLE}, the same on every node, or pass --no-auth")
    if not _BEARER_TOKEN.fullmatch(token):
        raise FatalError(
            f"{ROOT_TOKEN_VARIABLE} must be 16 to 256 letters, digits and -._~+/=, "
            "such as rct_$(openssl rand -hex 32)"
        )
    return token


def main() -> None:
    flags = NodeFlags(**json.loads(sys.argv[1]))
    with contextlib.suppress(OSError):  # So that `pkill raftcast` finds it, on Linux.
        Path("/proc/self/comm").write_text("raftcast")
    start_logging(flags.id, log_format := LogFormat(flags.log_format))
    with failures_logged(log_format):
        _run(flags)


if __name__ == "__main__":
    main()
