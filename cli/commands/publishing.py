"""The commands that make versions."""

import dataclasses
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from raftcast.cli.command import examples
from raftcast.cli.connecting import Cluster, client_command
from raftcast.cli.difference import Difference
from raftcast.cli.options import (
    STANDARD_STREAM,
    Document,
    Epoch,
    IdempotencyKey,
    Json,
)
from raftcast.cli.output import as_json, say, warn
from raftcast.core.errors import Conflict, ValidationError
from raftcast.core.names import quoted, split_document
from raftcast.core.values import check_change, encode_value, parse_value, value_of
from raftcast.files.formats import Format, format_of
from raftcast.files.nesting import check_shapes

if TYPE_CHECKING:
    from raftcast.client import AsyncClient

Comment = Annotated[str, typer.Option("--comment", "-m", help="Kept with the version.")]
IfVersion = Annotated[
    int | None, typer.Option(metavar="N", help="Only if the document is at this version.")
]

_ATTEMPTS = 20  # An attempt is repeated only if another writer published first.


@examples(
    "publish shop/prod db.host=10.0.0.5 db.pool:=20 -m 'new database'",
    "publish shop/prod -f app.yaml --replace --dry-run",
    "publish shop/prod --format json < app.json",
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
    whole: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY", help="Keep this map of the file as one value. Repeatable."),
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Also delete the keys that are not given.")
    ] = False,
    allow_empty: Annotated[
        bool, typer.Option("--allow-empty", help="Let --replace delete every key.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the difference, and publish nothing.")
    ] = False,
    comment: Comment = "",
    if_version: IfVersion = None,
    epoch: Epoch = None,
    idempotency_key: IdempotencyKey = None,
    json: Json = False,
) -> None:
    """Set and delete keys, or publish a YAML, JSON, TOML or .env file, as one version."""
    if files and len(files) > 1:
        raise typer.BadParameter("give one file", param_hint="'--file'")
    source = files[0] if files else STANDARD_STREAM if format_ else None
    values = _parse_assignments(assignments or [])
    if values or delete or not (source or replace):
        _check_limits(values, delete or [])
    given = (_read(source, format_, whole or []) if source else {}) | values
    if replace and not given and not allow_empty:
        raise ValidationError(
            f"there are no keys in {_name_of(source)}, so --replace would empty {document}: "
            "--allow-empty allows that"
        )
    if source and not given and not replace:
        warn(f"there are no keys in {_name_of(source)}")
    options = {"comment": comment, "idempotency_key": idempotency_key}
    edit = _Edit(
        *split_document(document), given, delete or [], if_version, epoch, options, bool(source)
    )
    if not (source or replace or dry_run):
        _say_written(document, cluster.run(edit.publish_all), json)
        return
    version, difference = cluster.run(
        lambda client: edit.publish_difference(client, replace, dry_run)
    )
    if json:
        is_published = bool(difference) and not dry_run
        say(as_json({"version": version, "published": is_published} | difference.fields()))
    elif not difference:
        say(f"{document} is unchanged, at version {version}")
    elif dry_run:
        difference.show()
        say(f"{document} stays at version {version}; this would be {difference.summary()}")
    else:
        say(f"{document} version {version}: {difference.summary()}")


@examples("rollback shop/prod 3 -m 'undo the new database'")
@client_command
def rollback(
    cluster: Cluster,
    document: Document,
    version: Annotated[int, typer.Argument(help="The version whose content comes back.")],
    comment: Comment = "",
    if_version: IfVersion = None,
    epoch: Epoch = None,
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
            idempotency_key=idempotency_key,
        ),
    )
    undo = shlex.join(["raftcast", "rollback", document, str(version - 1)])
    said = f"{document} version {version}: deleted (to undo: {undo})"
    say(as_json({"version": version}) if json else said)


@dataclasses.dataclass(frozen=True)
class _Edit:
    project: str
    branch: str
    values: dict[str, Any]
    deleted: list[str]
    if_version: int | None
    epoch: str | None
    options: dict[str, Any]
    is_from_file: bool = False

    async def publish_all(self, client: "AsyncClient") -> int:
        return await client.publish(
            self.project,
            self.branch,
            self.values,
            delete=self.deleted,
            if_version=self.if_version,
            epoch=self.epoch,
            **self.options,
        )

    async def publish_difference(
        self, client: "AsyncClient", replace: bool, dry_run: bool
    ) -> tuple[int, Difference]:
        """Compare and swap: the write is conditional on the version that was compared."""
        for attempts_left in reversed(range(_ATTEMPTS)):
            now = await client.get(self.project, self.branch)
            wanted = self.values if replace else now.data | self.values
            difference = Difference(now.data, {k: wanted[k] for k in wanted.keys() - self.deleted})
            if not difference:
                break
            matching = None, now.version, 0 if now.removed else None
            if self.if_version not in matching or self.epoch not in (None, now.epoch):
                raise Conflict(
                    f"{self.project}/{self.branch} is at version {now.version} of epoch {now.epoch}"
                )
            _check_limits(difference.changed, difference.deleted)
            if self.is_from_file and not replace:
                kept = now.data.keys() - self.values.keys() - set(self.deleted)
                check_shapes(kept, difference.changed.keys() - now.data.keys())
            if dry_run:
                break
            edit = dataclasses.replace(
                self,
                values=difference.changed,
                deleted=difference.deleted,
                if_version=now.version,
                epoch=now.epoch,
            )
            try:
                return await edit.publish_all(client), difference
            except Conflict:
                if not attempts_left:
                    raise
        return now.version, difference


def _check_limits(values: dict[str, Any], deleted: list[str]) -> None:
    check_change({key: encode_value(value_of(key), values[key]) for key in values}, deleted)


def _name_of(source: Path | None) -> str:
    return "standard input" if source == STANDARD_STREAM else str(source or "the arguments")


def _read(source: Path, format_: Format | None, whole: list[str]) -> dict[str, Any]:
    from raftcast.files.reading import read_values

    if source != STANDARD_STREAM:
        with source.open("rb") as file:
            return read_values(file, str(source), format_ or format_of(source), whole, warn)
    if not format_:
        raise ValidationError("standard input needs --format")
    return read_values(sys.stdin.buffer, _name_of(source), format_, whole, warn)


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
