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
Epoch = Annotated[
    str | None, typer.Option(help="The epoch that the version number given belongs to.")
]
Prefix = Annotated[str, typer.Option(help="Only keys that start with this.")]
Flat = Annotated[bool, typer.Option("--flat", help="Write dotted keys as they are, not nested.")]
