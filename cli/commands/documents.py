"""The commands that read a document and its history."""

import itertools
from typing import TYPE_CHECKING, Annotated

import typer

from raftcast.cli.changes import change_fields, content_fields, say_change, value_lines
from raftcast.cli.command import examples, refuse_with
from raftcast.cli.connecting import Cluster, client_command
from raftcast.cli.difference import File
from raftcast.cli.options import Document, Flat, Json, Prefix
from raftcast.cli.output import Style, as_json, say, say_file, say_stderr, warn
from raftcast.core import limits
from raftcast.core.errors import NotFound, ValidationError
from raftcast.core.names import not_found, quoted, split_document
from raftcast.files.formats import Format

if TYPE_CHECKING:
    from raftcast.client import AsyncClient, Snapshot


@examples(
    "get shop/prod",
    "get shop/prod --key db.host",
    "get shop/prod --exact > app.yaml",
    "get shop/prod --version 3 --format yaml > app.yaml",
)
@client_command
def get(
    cluster: Cluster,
    document: Document,
    version: Annotated[int | None, typer.Option(metavar="N", help="An older version.")] = None,
    stale: Annotated[
        bool, typer.Option("--stale", help="Take one node's copy, even without a quorum.")
    ] = False,
    key: Annotated[
        str | None,
        typer.Option(
            "--key", metavar="KEY", help="Print only this value: text bare, others as JSON."
        ),
    ] = None,
    prefix: Prefix = "",
    exact: Annotated[
        bool, typer.Option("--exact", help="Print only its file, byte for byte.")
    ] = False,
    format_: Annotated[
        Format | None, typer.Option("--format", help="Print only its content, as a config file.")
    ] = None,
    flat: Flat = False,
    json: Json = False,
) -> None:
    """Print a document."""
    if exact:
        refuse_with("--exact", key=key, prefix=prefix, flat=flat, json=json)
    if (json and format_) or (flat and not format_):
        raise typer.BadParameter("--flat needs it, and --json excludes it", param_hint="'--format'")
    if key is not None:
        refuse_with("--key", prefix=prefix)
    project, branch = split_document(document)
    snapshot = cluster.run(
        lambda client: client.get(
            project, branch, version=version, key=key, prefix=prefix, stale=stale
        ),
    )
    if format_ or exact or key:  # A typo must not become an empty file or variable.
        if snapshot.removed or not snapshot.version:
            raise not_found(document, snapshot.version)
        if key and not snapshot.data:
            hint = f"for the keys nested in one, use --prefix {quoted(key + '.')}"
            raise NotFound(f"{document} has no key {quoted(key)}; {hint}")
        if prefix and not snapshot.data:
            raise NotFound(f"no key of {document} starts with {quoted(prefix)}")
    if exact:
        say_file(_exact_text(document, snapshot, format_))
    elif format_:
        say_file(_text_in(format_, document, snapshot, flat))
    elif json:
        fields = {"version": snapshot.version, "epoch": snapshot.epoch, "data": snapshot.data}
        say(as_json(fields | content_fields(snapshot)))
    elif key:
        value = snapshot.data[key]
        say_file((value if isinstance(value, str) else as_json(value)) + "\n")
    else:
        say(f"{document} version {snapshot.version}{_note(snapshot)}", style=Style.BOLD)
        say(*value_lines(snapshot.data))


@examples("history shop/prod --limit 5", "history shop/prod --key db.host")
@client_command
def history(
    cluster: Cluster,
    document: Document,
    limit: Annotated[
        int, typer.Option(metavar="N", help="The most versions to list.")
    ] = limits.DEFAULT_HISTORY_VERSIONS,
    before: Annotated[int | None, typer.Option(metavar="N", help="Only older versions.")] = None,
    key: Annotated[
        str | None,
        typer.Option("--key", metavar="KEY", help="Only changes of this key, or of those in it."),
    ] = None,
    json: Json = False,
) -> None:
    """List a document's versions, newest first."""
    project, branch = split_document(document)

    async def show(client: "AsyncClient") -> None:
        changes = await client.history(project, branch, limit=limit, before_version=before, key=key)
        if json:
            say(as_json([change_fields(change) for change in changes]))
        elif not changes:
            say_stderr(f"{document} has no such versions")
        else:
            for change, older in itertools.zip_longest(changes, changes[1:]):
                await say_change(client, document, change, older)

    cluster.run(show)


def _note(snapshot: "Snapshot") -> str:
    if file := File.of(snapshot):
        return f" ({file}, which --exact prints)"
    return " (deleted)" if snapshot.removed else "" if snapshot.version else " (nothing published)"


def _exact_text(document: str, snapshot: "Snapshot", format_: Format | None) -> str:
    name = f"{document} version {snapshot.version}"
    if not (file := File.of(snapshot)):
        raise NotFound(f"{name} has no file, only keys: use --format without --exact")
    if format_ not in (None, file.format):
        raise ValidationError(f"{name} has {file}, which is not {format_}")
    return file.text


def _text_in(format_: Format, document: str, snapshot: "Snapshot", flat: bool) -> str:
    from raftcast.files.writing import write_values

    # What env writes is safe for a shell to source, which a published file need not be.
    if (file := File.of(snapshot)) and file.format == format_ != Format.ENV and not flat:
        return file.text
    if file and not snapshot.data:
        raise ValidationError(f"{document} has no keys, only {file}, which --exact prints")
    return write_values(snapshot.data, format_, flat, warn)
