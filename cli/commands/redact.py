"""The command that erases a leaked value from history."""

import dataclasses
from typing import TYPE_CHECKING, Annotated

import typer

from raftcast.cli.command import examples, refuse_with
from raftcast.cli.connecting import Cluster, slow_client_command
from raftcast.cli.options import Document, IdempotencyKey, Json
from raftcast.cli.output import as_json, say, warn
from raftcast.core.limits import MAX_HISTORY_VERSIONS
from raftcast.core.names import split_document

if TYPE_CHECKING:
    from raftcast.client import AsyncClient, Change, Snapshot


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
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say which versions set the key, and erase nothing.")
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
    if dry_run:
        refuse_with("--dry-run", files=files, json=json)
        _preview(cluster, project, branch, key or "")
        return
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
    if not done.versions:
        warn("no retained version had any: check the name, and that it has been changed")
    if done.copies:
        say(
            f"linked by promotion, so change it there and redact them too: {', '.join(done.copies)}"
        )
    if done.pending_nodes:
        say(f"away or not finished, and will erase it later: {', '.join(done.pending_nodes)}")
    current = "file" if files else "value"
    say(f"the current {current} stays, and backups made before now still hold what was erased")
    if files:
        say("the keys that were read from those files stay in history: redact each by name")


def _preview(cluster: Cluster, project: str, branch: str, key: str) -> None:
    """It shows no value."""

    async def read(client: "AsyncClient") -> tuple["Snapshot", list["Change"]]:
        history = client.history(project, branch, key=key, limit=MAX_HISTORY_VERSIONS)
        return await client.get(project, branch, key=key), await history

    now, changes = cluster.run(read)
    if not (changes := [each for each in changes if key in each.changed]):
        say(f"no retained version of {project}/{branch} set {key}")
    for change in changes:
        stays = key in now.data and as_json(now.data[key]) == as_json(change.changed[key])
        fate = "is the current value, and stays" if stays else "would be erased"
        say(f"what {change.author} set in version {change.version} {fate}")
