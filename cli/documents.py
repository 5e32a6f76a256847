"""The commands that publish, read and watch documents."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from raftcast.cli.options import (
    DEV_ENDPOINTS,
    TIMEOUT_SECONDS,
    Endpoints,
    IdempotencyKey,
    Json,
    Timeout,
    Token,
    with_client,
)
from raftcast.cli.output import as_json, complain, say
from raftcast.core import limits
from raftcast.core.errors import ValidationError
from raftcast.core.names import quoted
from raftcast.core.values import parse_value, value_of

if TYPE_CHECKING:
    from raftcast.client import AsyncClient, Change

Document = Annotated[str, typer.Argument(metavar="PROJECT/BRANCH", help="Such as shop/prod.")]
Comment = Annotated[str, typer.Option("--comment", "-m", help="Kept with the version.")]
IfVersion = Annotated[
    int | None, typer.Option(metavar="N", help="Only if the document is at this version.")
]
Epoch = Annotated[
    str | None, typer.Option(help="The epoch that the version number given belongs to.")
]


def publish(
    document: Document,
    assignments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="KEY=TEXT | KEY:=JSON", help="Such as db.host=10.0.0.5 db.pool:=20."
        ),
    ] = None,
    delete: Annotated[list[str] | None, typer.Option(metavar="KEY", help="Repeatable.")] = None,
    comment: Comment = "",
    if_version: IfVersion = None,
    epoch: Epoch = None,
    idempotency_key: IdempotencyKey = None,
    endpoints: Endpoints = DEV_ENDPOINTS,
    token: Token = None,
    timeout: Timeout = TIMEOUT_SECONDS,
    json: Json = False,
) -> None:
    """Set and delete keys, making the document's next version."""
    project, branch = parse_document(document)
    values = _parse_assignments(assignments or [])
    version = with_client(
        endpoints,
        token,
        timeout,
        lambda client: client.publish(
            project,
            branch,
            values,
            delete=delete or (),
            comment=comment,
            if_version=if_version,
            epoch=epoch,
            idempotency_key=idempotency_key,
        ),
    )
    _say_written(document, version, json)


def rollback(
    document: Document,
    version: Annotated[int, typer.Argument(help="The version whose content comes back.")],
    comment: Comment = "",
    if_version: IfVersion = None,
    epoch: Epoch = None,
    idempotency_key: IdempotencyKey = None,
    endpoints: Endpoints = DEV_ENDPOINTS,
    token: Token = None,
    timeout: Timeout = TIMEOUT_SECONDS,
    json: Json = False,
) -> None:
    """Make a new version with the content of an old one."""
    project, branch = parse_document(document)
    new_version = with_client(
        endpoints,
        token,
        timeout,
        lambda client: client.rollback(
            project,
            branch,
            version,
            comment=comment,
            if_version=if_version,
            epoch=epoch,
            idempotency_key=idempotency_key,
        ),
    )
    _say_written(document, new_version, json)


def get(
    document: Document,
    version: Annotated[int | None, typer.Option(metavar="N", help="An older version.")] = None,
    stale: Annotated[
        bool, typer.Option("--stale", help="Take one node's copy, even without a quorum.")
    ] = False,
    endpoints: Endpoints = DEV_ENDPOINTS,
    token: Token = None,
    timeout: Timeout = TIMEOUT_SECONDS,
    json: Json = False,
) -> None:
    """Print a document."""
    project, branch = parse_document(document)
    snapshot = with_client(
        endpoints,
        token,
        timeout,
        lambda client: client.get(project, branch, version=version, stale=stale),
    )
    if json:
        say(as_json({"version": snapshot.version, "epoch": snapshot.epoch, "data": snapshot.data}))
    else:
        note = "" if snapshot.version else " (nothing published)"
        say(f"{document} version {snapshot.version}{note}", *_value_lines(snapshot.data))


def history(
    document: Document,
    limit: Annotated[int, typer.Option(metavar="N")] = limits.DEFAULT_HISTORY_VERSIONS,
    before: Annotated[int | None, typer.Option(metavar="N", help="Only older versions.")] = None,
    endpoints: Endpoints = DEV_ENDPOINTS,
    token: Token = None,
    timeout: Timeout = TIMEOUT_SECONDS,
    json: Json = False,
) -> None:
    """List a document's versions, newest first."""
    project, branch = parse_document(document)
    changes = with_client(
        endpoints,
        token,
        timeout,
        lambda client: client.history(project, branch, limit=limit, before_version=before),
    )
    if json:
        say(as_json([_change_fields(change) for change in changes]))
    elif not changes:
        complain(f"{document} has no such versions")
    else:
        for change in changes:
            say(*_change_lines(change))


def watch(
    document: Document,
    after: Annotated[
        int | None, typer.Option(metavar="N", help="First replay the versions after this one.")
    ] = None,
    epoch: Epoch = None,
    prefix: Annotated[str, typer.Option(help="Only keys that start with this.")] = "",
    endpoints: Endpoints = DEV_ENDPOINTS,
    token: Token = None,
    timeout: Timeout = TIMEOUT_SECONDS,
    json: Json = False,
) -> None:
    """Print each new version until interrupted, moving to another node if need be."""
    project, branch = parse_document(document)
    watching = False

    async def follow(client: "AsyncClient") -> None:
        nonlocal watching
        async with client.watch(
            project, branch, after_version=after, epoch=epoch, prefix=prefix
        ) as changes:
            watching = True
            complain(f"watching {document} after version {changes.version}")
            async for change in changes:
                say(*([as_json(_change_fields(change))] if json else _change_lines(change)))

    with_client(endpoints, token, timeout, follow, wants_warnings=lambda: watching)


def parse_document(document: str) -> tuple[str, str]:
    project, slash, branch = document.partition("/")
    if not slash:
        raise ValidationError(f"{quoted(document)} is not a document: write PROJECT/BRANCH")
    return project, branch


def _parse_assignments(assignments: list[str]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for assignment in assignments:
        left, equals, text = assignment.partition("=")
        key = left.removesuffix(":")
        if not equals:
            raise ValidationError(f"{quoted(assignment)} is neither KEY=TEXT nor KEY:=JSON")
        if key in values:
            raise ValidationError(f"key {quoted(key)} is given twice")
        values[key] = text if key == left else parse_value(value_of(key), text)
    return values


def _say_written(document: str, version: int, json: bool) -> None:
    say(as_json({"version": version}) if json else f"{document} version {version}")


def _value_lines(values: dict[str, Any]) -> list[str]:
    return [f"  {key} = {as_json(value)}" for key, value in values.items()]


def _change_lines(change: "Change") -> list[str]:
    heading = f"version {change.version}  {change.time:%Y-%m-%d %H:%M:%S}Z  {change.author}"
    return [
        f"{heading}  {change.comment}".rstrip(),
        *_value_lines(change.changed),
        *(f"  {key} deleted" for key in change.deleted),
    ]


def _change_fields(change: "Change") -> dict[str, Any]:
    return {
        "version": change.version,
        "changed": change.changed,
        "deleted": change.deleted,
        "author": change.author,
        "time": change.time.isoformat(timespec="milliseconds"),
        "comment": change.comment,
    }
