"""The commands that make, list and revoke tokens."""

import re
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Annotated, Any

import typer

from raftcast.cli.command import examples
from raftcast.cli.connecting import Cluster, client_command
from raftcast.cli.options import (
    IdempotencyKey,
    Json,
)
from raftcast.cli.output import as_json, say, say_stderr, say_table, short_time, warn
from raftcast.core import limits
from raftcast.core.names import quoted

if TYPE_CHECKING:
    from raftcast import client

SUMMARY = "Make, list and revoke tokens. These need the admin grant."
CREATE_EXAMPLE = "token create deploy-bot --grant 'write:shop/*' --expires 30d"

_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": limits.DAY_SECONDS}
_DURATION = re.compile(r"(?P<count>[1-9][0-9]{0,5})(?P<unit>[smhd])")


@examples(CREATE_EXAMPLE)
@client_command
def create(
    cluster: Cluster,
    name: Annotated[str, typer.Argument(metavar="NAME", help="The identity that will hold it.")],
    grant: Annotated[
        list[str],
        typer.Option(help="read:GLOB, write:GLOB, room:GLOB, lock:GLOB or admin. Repeatable."),
    ],
    display_name: Annotated[
        str | None, typer.Option(help="The sender's name on its messages.")
    ] = None,
    agent_type: Annotated[
        str | None, typer.Option(help="The sender's type on its messages.")
    ] = None,
    expires: Annotated[
        str | None,
        typer.Option(metavar="DURATION", help="Its lifetime, such as 90s, 15m, 12h or 30d."),
    ] = None,
    send_rate: Annotated[
        str | None,
        typer.Option(metavar="N/PERIOD", help="Its message limit, such as 5/s, 60/m or 100/10m."),
    ] = None,
    json: Json = False,
) -> None:
    """Make a token, and print it alone. It cannot be shown again."""
    expires_in = None if expires is None else _duration("expires", expires)
    rate = None if send_rate is None else _rate(send_rate)
    for each in grant:  # A name may be so, and the token is made all the same.
        if re.search(r",\s*(read:|write:|room:|lock:|admin$)", each):
            warn(f"{quoted(each)} is taken as one grant: repeat --grant for each")
        elif each.endswith("/"):
            warn(f"{quoted(each)} matches only that name: for all under it, add *")
    made = cluster.run(
        lambda admin: admin.create_token(
            name,
            grant,
            display_name=display_name,
            agent_type=agent_type,
            expires_in=expires_in,
            send_rate=rate,
        ),
    )
    if json:
        say(as_json(_token_fields(made) | {"secret": made.secret}))
    else:
        say_stderr(f"made token {made.id} for {made.identity}")
        say(made.secret)


@examples("token list --json")
@client_command
def list_(
    cluster: Cluster,
    json: Json = False,
) -> None:
    """List the tokens, without their secrets."""
    tokens = cluster.run(lambda admin: admin.list_tokens())
    if json:
        say(as_json([_token_fields(each) for each in tokens]))
    else:
        rows = [
            (each.id, each.identity, _expiry(each), _rate_text(each) or "-", " ".join(each.grants))
            for each in tokens
        ]
        say_table([("ID", "IDENTITY", "EXPIRES", "SEND RATE", "GRANTS"), *rows])


@examples("token revoke 3f9a0c1e5b7d2468")
@client_command
def revoke(
    cluster: Cluster,
    token_id: Annotated[str, typer.Argument(metavar="ID", help="As `token list` shows it.")],
    idempotency_key: IdempotencyKey = None,
    json: Json = False,
) -> None:
    """Remove a token, and end its open streams."""
    cluster.run(
        lambda admin: admin.revoke_token(token_id, idempotency_key=idempotency_key),
    )
    say(as_json({"revoked": token_id}) if json else f"revoked token {token_id}")


def _duration(flag: str, text: str) -> timedelta:
    if not (match := _DURATION.fullmatch(text)):
        raise typer.BadParameter("write a time such as 90s, 15m or 30d", param_hint=f"'--{flag}'")
    return timedelta(seconds=int(match["count"]) * _UNIT_SECONDS[match["unit"]])


def _rate(text: str) -> tuple[int, timedelta]:
    if not (match := re.fullmatch(r"([0-9]{1,9})/(.*)", text)):
        raise typer.BadParameter("write a rate such as 5/s or 60/m", param_hint="'--send-rate'")
    period = f"1{match[2]}" if match[2] in _UNIT_SECONDS else match[2]
    return int(match[1]), _duration("send-rate", period)


def _rate_text(token: "client.Token") -> str | None:
    if not token.send_rate:
        return None
    return f"{token.send_rate[0]}/{token.send_rate[1].total_seconds():.0f}s"


def _expiry(token: "client.Token") -> str:
    if not token.expires:
        return "never"
    return "expired" if token.expires <= datetime.now(UTC) else short_time(token.expires)


def _token_fields(token: "client.Token") -> dict[str, Any]:
    names = "id", "identity", "grants", "display_name", "agent_type"
    return {name: getattr(token, name) for name in names} | {
        "created": token.created.isoformat(timespec="seconds"),
        "expires": token.expires and token.expires.isoformat(timespec="seconds"),
        "send_rate": _rate_text(token),
    }
