"""What a command wants a document to hold, and the write that gets it there."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from raftcast.cli.difference import Content, Difference
from raftcast.cli.output import say, sdk_warnings, warn
from raftcast.core.errors import Conflict, ValidationError
from raftcast.core.formats import FIRST_FORMAT
from raftcast.core.names import split_document
from raftcast.core.values import check_change, encode_value, value_of
from raftcast.files.formats import Format
from raftcast.files.nesting import check_shapes, clash_warning

if TYPE_CHECKING:
    from raftcast.client import AsyncClient, Publish, Snapshot

_ATTEMPTS = 20  # An attempt is repeated only if another writer published first.


class Plan(NamedTuple):
    difference: Difference
    write: "Publish | None"
    warning: str | None = None


@dataclasses.dataclass(frozen=True)
class KeyEdit:
    document: str
    values: dict[str, Any]
    deleted: Sequence[str] = ()
    if_version: int | None = None
    replace: bool = False
    drop_file: bool = False
    format: Format | None = None  # Of the file that the values are from.
    name: str = ""  # That file's.

    def check_not_empty(self, allow_empty: bool) -> None:
        source = self.name or "the arguments"
        if self.replace and not self.values and not allow_empty:
            raise ValidationError(
                f"there are no keys in {source}, so --replace would empty {self.document}: "
                "--allow-empty allows that"
            )
        if self.format and not self.values and not self.replace:
            warn(f"there are no keys in {source}")

    def plan(self, now: "Snapshot") -> Plan:
        """Compare and swap: the write is conditional on the version that was compared."""
        from raftcast.client import Publish

        wanted = self.values if self.replace else now.data | self.values
        wanted = {key: wanted[key] for key in wanted.keys() - self.deleted}
        old = Content.of(now)
        difference = Difference(old, Content(wanted, None if self.drop_file else old.file))
        if not difference:
            stays = f"{self.document} keeps its file, since no key differs; --exact replaces it"
            return Plan(difference, None, stays if old.file else None)
        if old.file and not self.drop_file:
            raise ValidationError(
                f"{self.document} has a file: publish a new one with --exact or --raw, "
                "or add --drop-file to keep only keys"
            )
        changed = difference.changed
        if not changed and not difference.deleted:  # Only the file goes, but a write needs a key.
            changed = {key: wanted[key] for key in sorted(wanted)[:1]}
        check_limits(changed, difference.deleted)
        added = changed.keys() - now.data.keys()
        is_flat = self.format is Format.PROPERTIES  # There `a` beside `a.b` is common.
        if self.format and not is_flat and not self.replace:
            check_shapes(wanted.keys() - self.values.keys(), added)
        write = Publish(
            *split_document(self.document),
            changed,
            delete=difference.deleted,
            if_version=now.version,
            drop_file=bool(old.file),
        )
        return Plan(difference, write, None if is_flat else clash_warning(wanted, added))


@dataclasses.dataclass(frozen=True)
class FileEdit:
    document: str
    name: str
    content: Content
    if_version: int | None = None
    is_empty: bool = False  # And nobody has said that it may be.
    notice: str | None = None  # Why it has no keys. After a write, the SDK says that.

    def plan(self, now: "Snapshot") -> Plan:
        from raftcast.client import Publish

        difference = Difference(Content.of(now), self.content)
        if self.is_empty and difference and (now.data or (now.file or "").strip()):
            raise ValidationError(
                f"there is nothing in {self.name}, so it would empty {self.document}: "
                "--allow-empty allows that"
            )
        assert self.content.file
        text, format_ = self.content.file
        names = split_document(self.document)
        write = Publish(*names, file=text, format=format_, if_version=self.if_version)
        return Plan(difference, write)


Edit = KeyEdit | FileEdit


@dataclasses.dataclass(frozen=True)
class Outcome:
    document: str
    version: int
    difference: Difference
    is_published: bool

    def fields(self) -> dict[str, Any]:
        return {"version": self.version, "published": self.is_published} | self.difference.fields()

    def show(self, dry_run: bool) -> None:
        document, version, summary = self.document, self.version, self.difference.summary()
        if self.is_published:
            say(f"{document} version {version}: {summary}")
        elif dry_run and self.difference:
            self.difference.show()
            say(f"{document} stays at version {version}; this would be {summary}")
        else:
            say(f"{document} is unchanged, at version {version}")


async def publish_edits(
    client: "AsyncClient", edits: Sequence[Edit], dry_run: bool, epoch: str | None, **options: Any
) -> list[Outcome]:
    """All or none. `options` are those that the SDK's writes share."""
    refused_at = None
    for attempts_left in reversed(range(_ATTEMPTS)):
        snapshots = [await client.get(*split_document(edit.document)) for edit in edits]
        plans = [edit.plan(now) for edit, now in zip(edits, snapshots, strict=True)]
        versions = {edit.document: now.version for edit, now in zip(edits, snapshots, strict=True)}
        writes = [plan.write for plan in plans if plan.write]
        # As on a repeat, conditions no longer matter once the content is there.
        if differs := any(plan.difference for plan in plans):
            for edit, now in zip(edits, snapshots, strict=True):
                _check_condition(edit.document, now, edit.if_version, epoch)
        try:
            if dry_run and writes:
                await _check(client, writes)
            elif differs:
                with sdk_warnings():
                    written = await _write(client, writes, epoch=snapshots[0].epoch, **options)
                names = (f"{write.project}/{write.branch}" for write in writes)
                versions |= zip(names, written, strict=True)
            break
        except Conflict:
            if not attempts_left or versions == refused_at:  # Then it is a fence, not a race.
                raise
            refused_at = versions
        except ValidationError as error:
            raise _with_file_name(error, edits) from None
    for edit, plan in zip(edits, plans, strict=True):
        if dry_run and isinstance(edit, FileEdit) and edit.notice:
            warn(edit.notice)
        elif plan.warning:
            warn(plan.warning)
    return [
        Outcome(document, version, plan.difference, version != now.version)
        for (document, version), plan, now in zip(versions.items(), plans, snapshots, strict=True)
    ]


def _with_file_name(error: ValidationError, edits: Sequence[Edit]) -> ValidationError:
    """The node's refusal begins with the document, as it does not know the file's name."""
    for edit in edits:
        if edit.name and str(error).startswith(f"{edit.document}: "):
            return ValidationError(f"{edit.name}, for {error}")
    return error


def _check_condition(
    document: str, now: "Snapshot", if_version: int | None, epoch: str | None
) -> None:
    matching = None, now.version, 0 if now.removed else None
    if if_version not in matching or epoch not in (None, now.epoch):
        raise Conflict(f"{document} is at version {now.version} of epoch {now.epoch}")


async def _check(client: "AsyncClient", writes: Sequence["Publish"]) -> None:
    try:
        await client.check(writes)
    except ValidationError:
        # A cluster at the first format cannot check, and has no schema that keys could fail.
        has_file = any(write.file is not None for write in writes)
        formats = (node.active_format for node in await client.nodes())
        if has_file or max(formats) > FIRST_FORMAT:
            raise


async def _write(client: "AsyncClient", writes: Sequence["Publish"], **options: Any) -> list[int]:
    if len(writes) > 1:
        return await client.publish_many(writes, **options)
    names, options["if_version"] = (writes[0].project, writes[0].branch), writes[0].if_version
    if (write := writes[0]).file is not None:
        return [await client.publish_file(*names, write.file, format=str(write.format), **options)]
    options |= {"delete": write.delete, "drop_file": write.drop_file}
    return [await client.publish(*names, write.values, **options)]


def check_limits(values: dict[str, Any], deleted: Sequence[str]) -> None:
    check_change({key: encode_value(value_of(key), values[key]) for key in values}, deleted)
