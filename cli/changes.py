"""A version, as history and watch print it."""

from typing import TYPE_CHECKING, Any

from raftcast.cli.difference import File
from raftcast.cli.output import Style, as_json, say, short_time
from raftcast.cli.text_difference import show_text_difference
from raftcast.core.errors import Unavailable, VersionPruned
from raftcast.core.names import split_document

if TYPE_CHECKING:
    from raftcast.client import AsyncClient, Change, Snapshot

_MOST_LINES = 200  # Of one version's text, so that it does not bury the others.


def value_lines(values: dict[str, Any]) -> list[str]:
    return [f"  {key} = {as_json(value)}" for key, value in values.items()]


def content_fields(version: "Change | Snapshot") -> dict[str, Any]:
    """Those that most versions lack, and which are then left out."""
    file = File.of(version)
    return _present(removed=version.removed, file=file and file._asdict())


def change_fields(change: "Change") -> dict[str, Any]:
    return {
        "version": change.version,
        "changed": change.changed,
        "deleted": change.deleted,
        "author": change.author,
        "time": change.time.isoformat(timespec="milliseconds"),
        "comment": change.comment,
        **content_fields(change),
        **_present(
            file_dropped=change.file_dropped,
            redacted=change.redacted,
            redacted_changes=change.redacted_changes,
        ),
    }


def _present(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}


async def say_change(
    client: "AsyncClient",
    document: str,
    change: "Change",
    before: "Change | None" = None,
    *,
    is_named: bool = False,
) -> None:
    """`before` is the document's previous version, if it is at hand."""
    file = File.of(change)
    old_text = await _earlier_text(client, document, change.version - 1, before) if file else None
    heading = f"version {change.version}  {short_time(change.time)}  {change.author}"
    heading = f"{document} {heading}" if is_named else heading
    say(f"{heading}  {change.comment}".rstrip(), style=Style.BOLD)
    if file and old_text is not None:
        show_text_difference(old_text, file.text, "  ", _MOST_LINES)
    else:
        say(*value_lines(change.changed))
    if not old_text:
        say(*(f"  {key} deleted" for key in change.deleted), style=Style.RED)
    if file and old_text is None:
        say(f"  {file}; the version before it cannot be read, to compare them")
    elif file and old_text == file.text:
        say(f"  {file}")
    say(*(f"  {key} = (redacted)" for key in change.redacted_changes), style=Style.RED)
    if change.redacted:
        say("  this version was redacted, and cannot be read or rolled back to", style=Style.RED)
    if change.removed:
        say("  the document was deleted", style=Style.RED)
    elif change.file_dropped:
        say("  the file was dropped", style=Style.RED)


async def _earlier_text(
    client: "AsyncClient", document: str, version: int, before: "Change | None"
) -> str | None:
    """Empty if that version had no file. None if it cannot be read."""
    if not version:
        return ""
    if before and before.version == version and before.file is not None:
        return before.file
    try:
        return (await client.get(*split_document(document), version=version)).file or ""
    except (VersionPruned, Unavailable):
        return None
