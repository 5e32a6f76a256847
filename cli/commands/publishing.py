"""The commands that make one version of one document."""

import contextlib
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from raftcast.cli.command import examples, refuse_with
from raftcast.cli.connecting import Cluster, client_command, holding_a_lease
from raftcast.cli.edits import Edit, KeyEdit, check_limits, publish_edits
from raftcast.cli.input_files import InputFile
from raftcast.cli.options import (
    STANDARD_STREAM,
    AllowEmpty,
    Comment,
    Document,
    DropFile,
    DryRun,
    Epoch,
    Exact,
    Fence,
    IdempotencyKey,
    IfVersion,
    Json,
    Raw,
    Replace,
)
from raftcast.cli.output import as_json, say, warn
from raftcast.core.errors import Conflict, RaftcastError, ValidationError
from raftcast.core.names import quoted, split_document
from raftcast.core.values import parse_value, value_of
from raftcast.files.formats import Format
from raftcast.files.nesting import clash_warning

if TYPE_CHECKING:
    from raftcast.client import AsyncClient

_MOST_PREFIX_READS = 8  # Beyond these, one read of the whole document is likely to cost less.


@examples(
    "publish shop/prod db.host=10.0.0.5 db.pool:=20 -m 'new database'",
    "publish shop/prod -f app.yaml --exact --dry-run",
    "publish edge/nginx -f nginx.conf --raw",
    "publish shop/prod --format json --replace < app.json",
    "publish svc/api node1:=8080 --lease 10",
)
@client_command
def publish(
    cluster: Cluster,
    document: Document,
    assignments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="KEY=TEXT | KEY:=JSON", help="Such as db.host=10.0.0.5 db.pool:=20."
        ),
    ] = None,
    delete: Annotated[
        list[str] | None, typer.Option(metavar="KEY", help="Delete this key. Repeatable.")
    ] = None,
    files: Annotated[
        list[Path] | None,
        typer.Option("--file", "-f", metavar="FILE", help="Publish what differs from this file."),
    ] = None,
    format_: Annotated[
        Format | None,
        typer.Option("--format", help="The file's format. With no file, read standard input."),
    ] = None,
    exact: Exact = False,
    raw: Raw = False,
    whole: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY", help="Keep this map of the file as one value. Repeatable."),
    ] = None,
    replace: Replace = False,
    allow_empty: AllowEmpty = False,
    drop_file: DropFile = False,
    lease: Annotated[
        float | None,
        typer.Option(
            metavar="TTL", help="Keep running. The keys go when this ends, or TTL seconds after."
        ),
    ] = None,
    dry_run: DryRun = False,
    comment: Comment = "",
    if_version: IfVersion = None,
    epoch: Epoch = None,
    fence: Fence = None,
    idempotency_key: IdempotencyKey = None,
    json: Json = False,
) -> None:
    """Set and delete keys, or publish a config file, as one version."""
    if files and len(files) > 1:
        raise typer.BadParameter("give one file", param_hint="'--file'")
    if lease is not None:
        refuse_with("--lease", exact=exact, raw=raw, replace=replace, dry_run=dry_run)
        refuse_with("--lease", idempotency_key=idempotency_key)  # A repeat has another lease.
    split_document(document)
    path = files[0] if files else STANDARD_STREAM if format_ or exact or raw else None
    source = InputFile(path, format_) if path else None
    options: dict[str, Any] = {
        "comment": comment,
        "fence": fence,
        "idempotency_key": idempotency_key,
    }
    edit: Edit
    if source and (exact or raw):
        if raw:
            refuse_with("--raw", exact=exact, format=format_)
        flag = "--raw" if raw else "--exact"
        refuse_with(flag, delete=delete, whole=whole, drop_file=drop_file)
        if assignments:
            reason = f"with {flag} the file is the whole content; name it with -f"
            raise typer.BadParameter(reason, param_hint=quoted(assignments[0]))
        edit = source.as_edit(document, raw, if_version, allow_empty)
    else:
        values = _parse_assignments(assignments or [])
        if values or delete or not (source or replace or drop_file):
            check_limits(values, delete or [])
        given = (source.values(whole or []) if source else {}) | values
        origin = (source.format, source.name) if source else ()
        edit = keys = KeyEdit(
            document, given, delete or (), if_version, replace, drop_file, *origin
        )
        keys.check_not_empty(allow_empty)
        if lease is not None:
            _hold_keys(cluster, keys, lease, epoch, options, json)
            return
        if (values or delete) and not (source or replace or dry_run):
            version = cluster.run(lambda client: _publish_keys(client, keys, epoch, options))
            _say_written(document, version, json)
            return
    [outcome] = cluster.run(lambda client: publish_edits(client, [edit], dry_run, epoch, **options))
    if json:
        say(as_json(outcome.fields()))
    else:
        outcome.show(dry_run)


@examples("rollback shop/prod 3 -m 'undo the new database'")
@client_command
def rollback(
    cluster: Cluster,
    document: Document,
    version: Annotated[int, typer.Argument(help="The version whose content comes back.")],
    comment: Comment = "",
    if_version: IfVersion = None,
    epoch: Epoch = None,
    fence: Fence = None,
    idempotency_key: IdempotencyKey = None,
    json: Json = False,
) -> None:
    """Make a new version with the content of an old one."""
    project, branch = split_document(document)
    new_version = cluster.run(
        lambda client: client.rollback(
            project,
            branch,
            version,
            comment=comment,
            if_version=if_version,
            epoch=epoch,
            fence=fence,
            idempotency_key=idempotency_key,
        ),
    )
    _say_written(document, new_version, json)


@examples("delete shop/old", "delete shop/old --if-version 4 -m 'replaced by shop/eu'")
@client_command
def delete(
    cluster: Cluster,
    document: Document,
    comment: Comment = "",
    if_version: IfVersion = None,
    epoch: Epoch = None,
    fence: Fence = None,
    idempotency_key: IdempotencyKey = None,
    json: Json = False,
) -> None:
    """Delete a document. That is a version, so a rollback undoes it.

    Mirrors keep their last values, but those of release 0.1 become empty: upgrade them first.
    """
    project, branch = split_document(document)
    version = cluster.run(
        lambda client: client.delete(
            project,
            branch,
            comment=comment,
            if_version=if_version,
            epoch=epoch,
            fence=fence,
            idempotency_key=idempotency_key,
        ),
    )
    undo = shlex.join(["raftcast", "rollback", document, str(version - 1)])
    said = f"{document} version {version}: deleted (to undo: {undo})"
    say(as_json({"version": version}) if json else said)


def _hold_keys(
    cluster: Cluster,
    edit: KeyEdit,
    ttl: float,
    epoch: str | None,
    options: dict[str, Any],
    json: bool,
) -> None:
    from raftcast.cli.running.signals import exit_if_interrupted, until_stopped

    async def hold(client: "AsyncClient") -> None:
        async with client.lease(ttl=ttl) as lease:
            version = await _publish_keys(client, edit, epoch, options | {"lease": lease})
            _say_written(edit.document, version, json)
            await lease.lost()
        raise Conflict(f"the lease was lost, so its keys go from {edit.document}")

    if not edit.values:
        raise typer.BadParameter("it needs keys to set", param_hint="'--lease'")
    with holding_a_lease():
        exit_if_interrupted(cluster.run(lambda client: until_stopped(hold(client))))


async def _publish_keys(
    client: "AsyncClient", edit: KeyEdit, epoch: str | None, options: dict[str, Any]
) -> int:
    """Write the keys as they were typed, whether or not they differ."""
    names = split_document(edit.document)
    version = await client.publish(
        *names,
        edit.values,
        delete=edit.deleted,
        drop_file=edit.drop_file,
        if_version=edit.if_version,
        epoch=epoch,
        **options,
    )
    roots = {key.partition(".")[0] for key in edit.values}
    neighbours: set[str] = set()
    with contextlib.suppress(RaftcastError):  # The write is done, and must not seem to have failed.
        for prefix in roots if len(roots) <= _MOST_PREFIX_READS else [""]:
            neighbours.update((await client.get(*names, prefix=prefix)).data)
    if warning := clash_warning(neighbours, edit.values):
        warn(warning)
    return version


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
