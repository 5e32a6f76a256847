"""A command is a function with @examples, in a module that main.py names."""

import re
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import TypeVar

import typer

F = TypeVar("F", bound=Callable[..., None])


def examples(*lines: str) -> Callable[[F], F]:
    """Mark a function as a command, whose --help ends with these examples."""

    def mark(command: F) -> F:
        command.__dict__["examples"] = lines
        return command

    return mark


def refuse_with(flag: str, **others: object) -> None:
    """Refuse any of the other options that was given."""
    _refuse(f"it cannot be used with {flag}", others)


def refuse_without(missing: str, **others: object) -> None:
    _refuse(f"it needs {missing}", others)


def _refuse(reason: str, options: dict[str, object]) -> None:
    for name, value in options.items():
        if value:
            raise typer.BadParameter(reason, param_hint=f"'--{name.replace('_', '-')}'")


def epilog(lines: Sequence[str]) -> str:
    # \b keeps the lines of its paragraph from being joined.
    return "\n".join(["\b", "Examples:", *(f"  raftcast {each}" for each in lines)])


def add_commands(app: typer.Typer, *modules: ModuleType) -> None:
    for command in (each for module in modules for each in vars(module).values()):
        if lines := getattr(command, "__dict__", {}).get("examples"):
            name = command.__name__.rstrip("_").replace("_", "-")
            summary = re.split(r"(?<=\.)\s", command.__doc__ or "")[0]  # Typer would cut it short.
            app.command(name, short_help=summary, epilog=epilog(lines))(command)
