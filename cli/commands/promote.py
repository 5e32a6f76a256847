"""The command that gives one document the content of another."""

from typing import TYPE_CHECKING, Annotated

import typer

from raftcast.cli.command import examples
from raftcast.cli.connecting import Cluster, client_command
from raftcast.cli.difference import Content, Difference
from raftcast.cli.edits import Edit, FileEdit, KeyEdit, Outcome, publish_edits
from raftcast.cli.options import Comment, DryRun, Epoch, Fence, IdempotencyKey, IfVersion, Json
from raftcast.cli.output import as_json, say
from raftcast.core.errors import ValidationError
from raftcast.core.names import not_found, quoted, split_document

if TYPE_CHECKING:
    from raftcast.client import AsyncClient, Snapshot


@examples(
    "promote shop/staging shop/prod --dry-run",
    "promote shop/staging shop/prod --version 7 --except db.",
)
@client_command
def promote(
    cluster: Cluster,
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="Such as shop/staging.")],
    target: Annotated[str, typer.Argument(metavar="TARGET", help="Such as shop/prod.")],
    version: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="The source's version, if not its newest."),
    ] = None,
    except_: Annotated[
        list[str] | None,
        typer.Option(
            "--except", metavar="PREFIX", help="Leave the target's keys with it alone. Repeatable."
        ),
    ] = None,
    drop_file: Annotated[
        bool, typer.Option("--drop-file", help="Promote only keys, and leave the target no file.")
    ] = False,
    dry_run: DryRun = False,
    comment: Comment = "",
    if_version: IfVersion = None,
    epoch: Epoch = None,
    fence: Fence = None,
    idempotency_key: IdempotencyKey = None,
    json: Json = False,
) -> None:
    """Give a document the content of another, with its file, as one version."""
    source_names, target_names = split_document(source), split_document(target)
    prefixes = tuple(except_ or ())

    async def rehearse(client: "AsyncClient") -> Outcome:
        offered = await client.get(*source_names, version=version)
        if offered.removed or not offered.version:
            raise not_found(source, offered.version)
        now = await client.get(*target_names)
        edit = _edit_for(source, offered, target, now, prefixes, drop_file, if_version)
        return (await publish_edits(client, [edit], True, epoch))[0]

    async def write(client: "AsyncClient") -> tuple[int, bool]:
        before = await client.history(*target_names, limit=1)
        written = await client.promote(
            source,
            target,
            version=version,
            except_prefixes=prefixes,
            drop_file=drop_file,
            comment=comment,
            if_version=if_version,
            epoch=epoch,
            fence=fence,
            idempotency_key=idempotency_key,
        )
        return written, written != (before[0].version if before else 0)

    if dry_run:
        outcome = cluster.run(rehearse)
        if json:
            say(as_json(outcome.fields()))
        else:
            outcome.show(dry_run)
        return
    written, is_new = cluster.run(write)
    if json:
        say(as_json({"version": written, "published": is_new}))
    elif is_new:
        say(f"{target} version {written}: promoted from {source}")
    else:
        say(f"{target} is unchanged, at version {written}")


def _edit_for(
    source: str,
    offered: "Snapshot",
    target: str,
    now: "Snapshot",
    prefixes: tuple[str, ...],
    drop_file: bool,
    if_version: int | None,
) -> Edit:
    """The publish that has the effect of this promotion."""
    content = Content.of(offered)
    wanted = {key: value for key, value in offered.data.items() if not key.startswith(prefixes)}
    wanted |= {key: value for key, value in now.data.items() if key.startswith(prefixes)}
    if drop_file and content.file and not content.data:
        raise ValidationError(f"{source} is a file without keys, so --drop-file leaves nothing")
    if (content.file or now.file is not None) and not drop_file:
        if kept := Difference(Content(offered.data), Content(wanted)):
            raise ValidationError(
                f"{source if content.file else target} is kept as a file, and --except leaves "
                f"{quoted(min([*kept.changed, *kept.deleted]))} different: "
                "--drop-file promotes the keys alone"
            )
        if content.file:
            return FileEdit(target, source, content, if_version)
    return KeyEdit(target, wanted, (), if_version, replace=True, drop_file=True)
