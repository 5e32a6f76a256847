"""The command that runs one node."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from raftcast.cli.command import examples
from raftcast.cli.layout import CLUSTER_SIZES
from raftcast.cli.logs import LogFormat, failures_logged, start_logging
from raftcast.cli.secret_files import ROOT_TOKEN_VARIABLE, SECRET_VARIABLE, read_secret
from raftcast.core import limits
from raftcast.core.addresses import Address
from raftcast.core.errors import FatalError, ValidationError
from raftcast.core.names import quoted

if TYPE_CHECKING:
    from raftcast.delivery.accounts import Resource

_BEARER_TOKEN = re.compile(r"[A-Za-z0-9._~+/=-]{16,256}")  # What fits in a header as it is.
_EVERY_INTERFACE = ("0.0.0.0", "::")
_AMOUNT = re.compile(r"([1-9][0-9]{0,11})(KiB|MiB|GiB)?")
_UNITS = {"": 1, "KiB": limits.KIB, "MiB": limits.MIB, "GiB": limits.GIB}
_NODE_ID = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_SHORTEST_PERIOD_SECONDS, _LONGEST_PERIOD_SECONDS = 0.05, 86_400.0


def _flag(name: str, metavar: str | None, description: str) -> Any:
    variable = f"RAFTCAST_{name.upper().replace('-', '_')}"
    return typer.Option(f"--{name}", envvar=variable, metavar=metavar, help=description)


@examples(
    "serve --id n1 --peers n1=127.0.0.1:7421 --data-dir data/n1 \\\n"
    "      --grpc 127.0.0.1:7401 --http 127.0.0.1:7411 --no-auth"
)
def serve(
    node: Annotated[str, _flag("id", "ID", "This node's id, one of --peers.")],
    peers: Annotated[
        str, _flag("peers", "ID=HOST:PORT,...", "Every voter's peer address, this one's too.")
    ],
    grpc: Annotated[str, _flag("grpc", "HOST:PORT", "Where to listen for gRPC.")],
    http: Annotated[
        str, _flag("http", "HOST:PORT", "Where to serve the page, JSON routes and WebSockets.")
    ],
    data_dir: Annotated[Path, _flag("data-dir", "DIR", "This node's own folder.")],
    raft: Annotated[
        str | None, _flag("raft", "BIND:PORT", "Where to listen for peers, if not as in --peers.")
    ] = None,
    advertise_grpc: Annotated[
        str | None, _flag("advertise-grpc", "HOST:PORT", "Where clients reach it, if not --grpc.")
    ] = None,
    advertise_http: Annotated[
        str | None, _flag("advertise-http", "HOST:PORT", "Where browsers reach it, if not --http.")
    ] = None,
    no_auth: Annotated[
        bool, _flag("no-auth", None, "Trust every client. Allowed on loopback only.")
    ] = False,
    create_secrets: Annotated[
        bool, _flag("create-secrets", None, "Make the secrets' _FILE files if they are missing.")
    ] = False,
    tls_cert: Annotated[
        Path | None, _flag("tls-cert", "FILE", "Turns TLS on: this node's certificate.")
    ] = None,
    tls_key: Annotated[Path | None, _flag("tls-key", "FILE", "The certificate's key.")] = None,
    tls_ca: Annotated[
        Path | None, _flag("tls-ca", "FILE", "The authority behind every node's certificate.")
    ] = None,
    log_format: Annotated[
        LogFormat, _flag("log-format", None, "Log each event as a line of text or of JSON.")
    ] = LogFormat.TEXT,
    watch_buffer: Annotated[
        int, _flag("watch-buffer", "N", "Events that a stalled watcher may miss.")
    ] = limits.DEFAULT_WATCH_BUFFER_EVENTS,
    slow_after: Annotated[
        str, _flag("slow-after", "SECONDS", "How long it may then stall before it is dropped.")
    ] = f"{limits.DEFAULT_SLOW_AFTER_SECONDS:g}",
    watch_event_retain: Annotated[
        int, _flag("watch-event-retain", "N", "Recent events kept in memory.")
    ] = limits.DEFAULT_WATCH_EVENT_RETAIN,
    keepalive: Annotated[
        str, _flag("keepalive", "SECONDS", "The longest silence on a stream.")
    ] = f"{limits.DEFAULT_KEEPALIVE_SECONDS:g}",
    token_share: Annotated[
        str, _flag("token-share", "NAME=N,...", "What one token may hold on this node.")
    ] = "",
    stop_with_stdin: Annotated[
        bool,
        typer.Option("--stop-with-stdin", hidden=True, help="Stop when standard input closes."),
    ] = False,
) -> None:
    """Run one node of a cluster."""
    voters = _parse_peers(peers)
    if node not in voters:
        raise _bad_flag("id", f"{quoted(node)} is not one of --peers ({', '.join(voters)})")
    listeners = {"grpc": _address("grpc", grpc), "http": _address("http", http)}
    raft_address = _address("raft", raft) if raft else voters[node]
    grpc_address = _advertised_address("advertise-grpc", advertise_grpc or grpc, voters[node].host)
    http_address = _advertised_address("advertise-http", advertise_http or http, grpc_address.host)
    for flag, count in {
        "watch-buffer": watch_buffer,
        "watch-event-retain": watch_event_retain,
    }.items():
        if count < 0:
            raise _bad_flag(flag, "it must not be negative")
    periods = _seconds("slow-after", slow_after), _seconds("keepalive", keepalive)
    for flag, address in (listeners | {"raft" if raft else "peers": raft_address}).items():
        if no_auth and not address.is_loopback:
            raise _bad_flag(flag, f"with --no-auth it must be a loopback address, not {address}")
    tls_files = {"tls-cert": tls_cert, "tls-key": tls_key, "tls-ca": tls_ca}
    for flag, path in tls_files.items():
        if not path and any(tls_files.values()):
            raise _bad_flag(flag, "TLS needs all of --tls-cert, --tls-key and --tls-ca")

    shares = _parse_shares(token_share)

    start_logging(node, log_format)
    with failures_logged(log_format):
        root_token = None if no_auth else _read_root_token(create_secrets)
        secret = read_secret(SECRET_VARIABLE, create=create_secrets)
        if not secret and not no_auth:
            raise FatalError(
                f"set {SECRET_VARIABLE}, the same on every node, to guard the peer port"
            )

        from raftcast.delivery.table import DeliverySettings
        from raftcast.server.node import NodeSettings
        from raftcast.server.process import ProcessSettings, run_node
        from raftcast.server.tls import TlsFiles

        node_settings = NodeSettings(
            id=node,
            voters=list(voters),
            advertised_grpc=str(grpc_address),
            advertised_http=str(http_address),
            delivery=DeliverySettings(watch_buffer, *periods),
            recent_events=watch_event_retain,
            root_token=root_token,
            shares=shares,
        )
        run_node(
            ProcessSettings(
                node=node_settings,
                peers=voters,
                raft=raft_address,
                grpc=listeners["grpc"],
                http=listeners["http"],
                data_dir=data_dir,
                cluster_secret=os.fsencode(secret),
                tls=TlsFiles(*filter(None, tls_files.values())) if tls_cert else None,
                stop_with_stdin=stop_with_stdin,
            )
        )


def _bad_flag(flag: str, reason: str) -> typer.BadParameter:
    return typer.BadParameter(reason, param_hint=f"'--{flag}'")


def _address(flag: str, text: str) -> Address:
    try:
        return Address.parse(text)
    except ValidationError as error:
        raise _bad_flag(flag, str(error)) from None


def _advertised_address(flag: str, text: str, known_host: str) -> Address:
    address = _address(flag, text)
    return Address(known_host, address.port) if address.host in _EVERY_INTERFACE else address


def _seconds(flag: str, text: str) -> float:
    if re.fullmatch(r"[0-9]*\.?[0-9]+s?", text):
        seconds = float(text.removesuffix("s"))
        if _SHORTEST_PERIOD_SECONDS <= seconds <= _LONGEST_PERIOD_SECONDS:
            return seconds
    raise _bad_flag(
        flag, f"give {_SHORTEST_PERIOD_SECONDS:g} to {_LONGEST_PERIOD_SECONDS:g} seconds"
    )


def _parse_shares(text: str) -> "dict[Resource, int]":
    from raftcast.delivery.accounts import Resource

    shares = {}
    for item in filter(None, map(str.strip, text.split(","))):
        name, _, amount = item.partition("=")
        if name not in list(Resource):
            raise _bad_flag("token-share", f"{quoted(name)} is not one of {', '.join(Resource)}")
        if not (match := _AMOUNT.fullmatch(amount)):
            raise _bad_flag(
                "token-share", f"{name} must be a whole number above 0; bytes may be in MiB"
            )
        shares[Resource(name)] = int(match[1]) * _UNITS[match[2] or ""]
        if name.endswith("-bytes") and shares[Resource(name)] < limits.MAX_SESSION_FRAME_BYTES:
            raise _bad_flag("token-share", f"{name} must be at least 8MiB, for a few whole frames")
    return shares


def _parse_peers(text: str) -> dict[str, Address]:
    voters: dict[str, Address] = {}
    for item in text.split(","):
        voter, equals, address = item.strip().partition("=")
        if not equals or not _NODE_ID.fullmatch(voter):
            raise _bad_flag("peers", f"{quoted(item)} is not ID=HOST:PORT, with an id such as n1")
        if voter in voters or _address("peers", address) in voters.values():
            raise _bad_flag("peers", f"{quoted(item)} repeats an id or an address")
        voters[voter] = _address("peers", address)
    if len(voters) not in CLUSTER_SIZES:
        raise _bad_flag("peers", f"a cluster has 1, 3 or 5 voters, not {len(voters)}")
    return voters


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
