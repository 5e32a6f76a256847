"""The command that publishes several files as one change."""

import re
from pathlib import Path
from typing import Annotated

import typer

from raftcast.cli.command import examples, refuse_with
from raftcast.cli.connecting import Cluster, client_command
from raftcast.cli.edits import Edit, KeyEdit, publish_edits
from raftcast.cli.input_files import InputFile
from raftcast.cli.options import (
    STANDARD_STREAM,
    AllowEmpty,
    Comment,
    DropFile,
    DryRun,
    Epoch,
    Exact,
    Fence,
    IdempotencyKey,
    Json,
    Raw,
    Replace,
)
from raftcast.cli.output import Style, as_json, say
from raftcast.core import limits
from raftcast.core.errors import LimitExceeded, ValidationError
from raftcast.core.names import quoted, split_document
from raftcast.files.formats import Format


@examples(
    "publish-many shop/prod=app.yaml billing/prod=billing.yaml --exact",
    "publish-many shop/prod=app.yaml billing/prod=billing.yaml --exact --dry-run",
    "publish-many shop/prod=db.yaml billing/prod=db.yaml --if-version shop/prod=4",
)
@client_command
def publish_many(
    cluster: Cluster,
    pairs: Annotated[
        list[str],
        typer.Argument(metavar="PROJECT/BRANCH=FILE ...", help="Such as shop/prod=app.yaml."),
    ],
    exact: Exact = False,
    raw: Raw = False,
    format_: Annotated[
        Format | None, typer.Option("--format", help="The format of all the files.")
    ] = None,
    replace: Replace = False,
    allow_empty: AllowEmpty = False,
    drop_file: DropFile = False,
    dry_run: DryRun = False,
    comment: Comment = "",
    if_version: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PROJECT/BRANCH=N", help="Only if that document is at this version. Repeatable."
        ),
    ] = None,
    epoch: Epoch = None,
    fence: Fence = None,
    idempotency_key: IdempotencyKey = None,
    json: Json = False,
) -> None:
    """Publish a file to each of several documents: to all of them, or to none."""
    if raw:
        refuse_with("--raw", exact=exact, format=format_, drop_file=drop_file)
    if exact:
        refuse_with("--exact", drop_file=drop_file)
    if len(paths := _by_document(pairs, "FILE")) > limits.MAX_WRITES_TOGETHER:
        raise LimitExceeded(f"at most {limits.MAX_WRITES_TOGETHER} documents can change together")
    if list(paths.values()).count(str(STANDARD_STREAM)) > 1:
        raise ValidationError("standard input can be read for only one document")
    conditions = _by_document(if_version or [], "N")
    for document, number in conditions.items():
        if document not in paths:
            raise ValidationError(f"--if-version names {document}, which is given no file")
        if not re.fullmatch(r"[0-9]{1,18}", number):
            raise ValidationError(f"--if-version {document}: {quoted(number)} is not a version")
    edits: list[Edit] = []
    for document, path in paths.items():
        file = InputFile(Path(path), format_)
        version = int(conditions[document]) if document in conditions else None
        if exact or raw:
            edits.append(file.as_edit(document, raw, version, allow_empty))
        else:
            values = file.values()
            edit = KeyEdit(
                document, values, (), version, replace, drop_file, file.format, file.name
            )
            edit.check_not_empty(allow_empty)
            edits.append(edit)
    outcomes = cluster.run(
        lambda client: publish_edits(
            client,
            edits,
            dry_run,
            epoch,
            comment=comment,
            fence=fence,
            idempotency_key=idempotency_key,
        )
    )
    if json:
        say(as_json({outcome.document: outcome.fields() for outcome in outcomes}))
        return
    for outcome in outcomes:
        if dry_run and outcome.difference:
            say(f"--- {outcome.document}", f"+++ {paths[outcome.document]}", style=Style.BOLD)
        outcome.show(dry_run)


def _by_document(pairs: list[str], what: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for pair in pairs:
        document, _, value = pair.partition("=")
        if not value:
            raise ValidationError(f"{quoted(pair)} is not PROJECT/BRANCH={what}")
        split_document(document)
        if document in found:
            raise ValidationError(f"{document} is given twice")
        found[document] = value
    return found
