"""The command that erases a leaked value from history."""

import dataclasses
from typing import Annotated

import typer

from raftcast.cli.command import examples
from raftcast.cli.connecting import Cluster, slow_client_command
from raftcast.cli.options import Document, IdempotencyKey, Json
from raftcast.cli.output import as_json, say
from raftcast.core.names import split_document


@examples("redact shop/prod db.password", "redact edge/nginx --files")
@slow_client_command
def redact(
    cluster: Cluster,
    document: Document,
    key: Annotated[
        str | None, typer.Argument(metavar="KEY", help="Change or delete it first.")
    ] = None,
    files: Annotated[
        bool, typer.Option("--files", help="In place of a key, erase every earlier file.")
    ] = False,
    idempotency_key: IdempotencyKey = None,
    json: Json = False,
) -> None:
    """Erase a key's earlier values for good, from history and from every node's disk.

    The earlier files that held them go too. It needs the admin grant.
    """
    if files == (key is not None):
        raise typer.BadParameter("give a key or --files, and not both", param_hint="'KEY'")
    project, branch = split_document(document)
    done = cluster.run(
        lambda client: client.redact(
            project, branch, key, files=files, idempotency_key=idempotency_key
        )
    )
    if json:
        say(as_json(dataclasses.asdict(done)))
        return
    erased = "earlier files" if files else f"earlier values of {key}"
    versions = f"{done.versions:,} version{'' if done.versions == 1 else 's'}"
    say(f"{document}: {erased} erased from {versions}")
    if done.copies:
        say(f"linked by promotion, so redact them too: {', '.join(done.copies)}")
    if done.pending_nodes:
        say(f"away or not finished, and will erase it later: {', '.join(done.pending_nodes)}")
    current = "file" if files else "value"
    say(f"the current {current} stays, and backups made before now still hold what was erased")
