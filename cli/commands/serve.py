"""The command that runs one node."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from raftcast.cli.command import examples
from raftcast.cli.layout import CLUSTER_SIZES
from raftcast.cli.logs import LogFormat
from raftcast.cli.node import NodeFlags, become_node
from raftcast.core import limits
from raftcast.core.addresses import Address
from raftcast.core.errors import ValidationError
from raftcast.core.names import is_node_id, quoted

_AMOUNT = re.compile(r"([1-9][0-9]{0,11})(KiB|MiB|GiB)?")
_UNITS = {"": 1, "KiB": limits.KIB, "MiB": limits.MIB, "GiB": limits.GIB}
_SHORTEST_PERIOD_SECONDS, _LONGEST_PERIOD_SECONDS = 0.05, 86_400.0


def _flag(name: str, metavar: str | None, description: str) -> Any:
    variable = f"RAFTCAST_{name.upper().replace('-', '_')}"
    return typer.Option(f"--{name}", envvar=variable, metavar=metavar, help=description)


@examples(
    "serve --id n1 --peers n1=127.0.0.1:7421 --data-dir data/n1 \\\n"
    "      --grpc 127.0.0.1:7401 --http 127.0.0.1:7411 --no-auth",
    "serve --id n4 --join 127.0.0.1:7421 --raft 127.0.0.1:7424 --data-dir data/n4 \\\n"
    "      --grpc 127.0.0.1:7404 --http 127.0.0.1:7414 --no-auth",
)
def serve(
    node: Annotated[str, _flag("id", "ID", "This node's id.")],
    grpc: Annotated[str, _flag("grpc", "HOST:PORT", "Where to listen for gRPC.")],
    http: Annotated[
        str, _flag("http", "HOST:PORT", "Where to serve the page, JSON routes and WebSockets.")
    ],
    data_dir: Annotated[Path, _flag("data-dir", "DIR", "This node's own folder.")],
    peers: Annotated[
        str | None,
        _flag("peers", "ID=HOST:PORT,...", "To found a cluster: every voter, this one too."),
    ] = None,
    join: Annotated[
        str | None,
        _flag("join", "HOST:PORT,...", "To join a cluster: the peer address of any member."),
    ] = None,
    raft: Annotated[
        str | None, _flag("raft", "BIND:PORT", "Where to listen for peers, if not as in --peers.")
    ] = None,
    advertise_grpc: Annotated[
        str | None, _flag("advertise-grpc", "HOST:PORT", "Where clients reach it, if not --grpc.")
    ] = None,
    advertise_http: Annotated[
        str | None, _flag("advertise-http", "HOST:PORT", "Where clients reach it, if not --http.")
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
    seeds = [str(_address("join", each.strip())) for each in join.split(",")] if join else []
    voters = _parse_peers(peers) if peers else {}
    if seeds:
        voters[node] = voters.get(node) or _own_address(node, raft, advertise_grpc or grpc)
    elif not voters:
        raise _bad_flag("peers", "give it to found a cluster, or --join to join one")
    elif len(voters) not in CLUSTER_SIZES:
        raise _bad_flag(
            "peers",
            f"a new cluster has 1, 3 or 5 voters, not {len(voters)}; to join one, use --join",
        )
    elif node not in voters:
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

    become_node(
        NodeFlags(
            id=node,
            peers={voter: str(address) for voter, address in voters.items()},
            join=seeds,
            raft=str(raft_address),
            grpc=str(listeners["grpc"]),
            http=str(listeners["http"]),
            advertised_grpc=str(grpc_address),
            advertised_http=str(http_address),
            data_dir=str(data_dir),
            no_auth=no_auth,
            create_secrets=create_secrets,
            tls_files=[str(path) for path in tls_files.values() if path],
            log_format=log_format,
            delivery=(watch_buffer, *periods),
            recent_events=watch_event_retain,
            shares=_parse_shares(token_share),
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
    return Address(known_host, address.port) if address.is_every_interface else address


def _own_address(node: str, raft: str | None, grpc: str) -> Address:
    """Of a node that joins. Clients and its certificate need a host by which it is known."""
    if not is_node_id(node):
        raise _bad_flag("id", f"{quoted(node)} is not an id such as n4")
    if not raft:
        raise _bad_flag("raft", "with --join, say where to listen for peers")
    address = _advertised_address("raft", raft, _address("grpc", grpc).host)
    if address.is_every_interface:
        raise _bad_flag("advertise-grpc", "give this machine's host, which no other flag does")
    return address


def _seconds(flag: str, text: str) -> float:
    if re.fullmatch(r"[0-9]*\.?[0-9]+s?", text):
        seconds = float(text.removesuffix("s"))
        if _SHORTEST_PERIOD_SECONDS <= seconds <= _LONGEST_PERIOD_SECONDS:
            return seconds
    raise _bad_flag(
        flag, f"give {_SHORTEST_PERIOD_SECONDS:g} to {_LONGEST_PERIOD_SECONDS:g} seconds"
    )


def _parse_shares(text: str) -> dict[str, int]:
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
        shares[name] = int(match[1]) * _UNITS[match[2] or ""]
        if name.endswith("-bytes") and shares[name] < limits.MAX_SESSION_FRAME_BYTES:
            raise _bad_flag("token-share", f"{name} must be at least 8MiB, for a few whole frames")
    return shares


def _parse_peers(text: str) -> dict[str, Address]:
    voters: dict[str, Address] = {}
    for item in text.split(","):
        voter, equals, address = item.strip().partition("=")
        if not equals or not is_node_id(voter):
            raise _bad_flag("peers", f"{quoted(item)} is not ID=HOST:PORT, with an id such as n1")
        if voter in voters or _address("peers", address) in voters.values():
            raise _bad_flag("peers", f"{quoted(item)} repeats an id or an address")
        voters[voter] = _address("peers", address)
    return voters
