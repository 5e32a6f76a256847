"""The commands that set, list and delete schemas."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from raftcast.cli.command import examples
from raftcast.cli.connecting import Cluster, client_command, slow_client_command
from raftcast.cli.input_files import InputFile
from raftcast.cli.options import IdempotencyKey, Json
from raftcast.cli.output import as_json, say, say_stderr, say_table, warn
from raftcast.core.errors import ValidationError
from raftcast.core.names import quoted
from raftcast.files.formats import Format

SUMMARY = "Set, list and delete the JSON Schemas that writes must pass. These need the admin grant."
SET_EXAMPLE = "schema set 'shop/*' schema.json"

Pattern = Annotated[
    str, typer.Argument(metavar="PATTERN", help="PROJECT/BRANCH, where * stands for any text.")
]

_SHOWN_CHARS = 70
_OTHER_KEYWORDS = "then", "else", "title", "description", "default", "examples", "definitions", "id"


@examples(SET_EXAMPLE)
@slow_client_command
def set_(
    cluster: Cluster,
    pattern: Pattern,
    path: Annotated[Path, typer.Argument(metavar="FILE", help="A JSON Schema, in JSON or YAML.")],
    format_: Annotated[
        Format | None,
        typer.Option("--format", help="The file's format, if its name does not tell."),
    ] = None,
    idempotency_key: IdempotencyKey = None,
    json: Json = False,
) -> None:
    """Check every later write against a schema. The documents that fail it now are listed."""
    file = InputFile(path, format_)
    if (schema := file.tree()) == {}:
        raise ValidationError(f"{file.name}: it is empty, so it would allow everything")
    for doubt in _doubts(schema) if isinstance(schema, dict) else ():
        warn(f"{file.name}: {doubt}")
    try:
        failing = cluster.run(
            lambda client: client.set_schema(pattern, schema, idempotency_key=idempotency_key)
        )
    except ValidationError as error:
        raise ValidationError(f"{file.name}: {error}") from None
    if json:
        say(as_json({"pattern": pattern, "violations": list(map(dataclasses.asdict, failing))}))
        return
    say(f"the schema for {pattern} is set")
    if failing:
        warn("these documents fail it; they stay as they are, and their next write must pass")
        say(*(f"{each.project}/{each.branch}: {each.reason}" for each in failing))


def _doubts(schema: dict[str, Any]) -> Iterator[str]:
    """JSON Schema ignores what it does not know, so a mistake would let everything pass."""
    from jsonschema import Draft7Validator, Draft202012Validator

    known = {*Draft7Validator.VALIDATORS, *Draft202012Validator.VALIDATORS, *_OTHER_KEYWORDS}
    for name in (n for n in schema if n not in known and not n.startswith(("$", "x-"))):
        yield f"{quoted(name)} is not a keyword of JSON Schema, and checks nothing"
    for names in (schema.get("properties"), schema.get("required")):
        for name in names if isinstance(names, dict | list) else ():
            if isinstance(name, str) and "." in name:
                yield f"no key matches {quoted(name)}, since keys are nested at their dots"


@examples("schema list", "schema list --json")
@client_command
def list_(cluster: Cluster, json: Json = False) -> None:
    """List the schemas by pattern. With --json, each in full."""
    schemas = cluster.run(lambda client: client.list_schemas())
    if json:
        say(as_json(schemas))
    elif not schemas:
        say_stderr("there are no schemas")
    else:
        texts = {pattern: as_json(schema) for pattern, schema in schemas.items()}
        rows = [
            (p, text[:_SHOWN_CHARS] + "..." * (len(text) > _SHOWN_CHARS))
            for p, text in texts.items()
        ]
        say_table([("PATTERN", "SCHEMA"), *rows])


@examples("schema delete 'shop/*'")
@client_command
def delete(
    cluster: Cluster, pattern: Pattern, idempotency_key: IdempotencyKey = None, json: Json = False
) -> None:
    """Remove the schema that was set for exactly this pattern."""
    cluster.run(lambda client: client.delete_schema(pattern, idempotency_key=idempotency_key))
    say(as_json({"pattern": pattern}) if json else f"the schema for {pattern} is deleted")
