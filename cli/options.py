"""Arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

STANDARD_STREAM = Path("-")

IdempotencyKey = Annotated[
    str | None, typer.Option(help="Running it again with this key, within 10 minutes, is safe.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Document = Annotated[str, typer.Argument(metavar="PROJECT/BRANCH", help="Such as shop/prod.")]
Room = Annotated[str, typer.Argument(metavar="ROOM", help="The room's name, such as deploys.")]
Command = Annotated[
    list[str],
    typer.Argument(metavar="COMMAND", help="After --, a program and its arguments. No shell."),
]
Epoch = Annotated[
    str | None, typer.Option(help="The epoch that the version number given belongs to.")
]
Prefix = Annotated[str, typer.Option(help="Only keys that start with this.")]
Flat = Annotated[bool, typer.Option("--flat", help="Write dotted keys as they are, not nested.")]
Comment = Annotated[str, typer.Option("--comment", "-m", help="Kept with the version.")]
IfVersion = Annotated[
    int | None, typer.Option(metavar="N", help="Only if the document is at this version.")
]
Fence = Annotated[
    int | None,
    typer.Option(metavar="N", min=1, help="Only while you hold the lock that has this fence."),
]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Show the difference, check it, and publish nothing.")
]
Exact = Annotated[
    bool, typer.Option("--exact", help="Keep the file byte for byte, as the whole content.")
]
Raw = Annotated[bool, typer.Option("--raw", help="As --exact, for any text. It has no keys.")]
Replace = Annotated[
    bool, typer.Option("--replace", help="Also delete the keys that are not given.")
]
AllowEmpty = Annotated[
    bool, typer.Option("--allow-empty", help="Let --replace, --exact or --raw empty a document.")
]
DropFile = Annotated[
    bool, typer.Option("--drop-file", help="Write keys to a document with a file, which then goes.")
]
