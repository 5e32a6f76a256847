"""Reads a JSON object that a client wrote, refusing wrong types and unknown fields by name."""

from typing import Any

from raftcast.core import limits
from raftcast.core.errors import ValidationError
from raftcast.core.names import check_number, quoted


class Fields:
    """Each getter consumes its field, and gives None if it is absent. Null is not absent."""

    def __init__(self, what: str, value: object) -> None:
        if not isinstance(value, dict):
            raise ValidationError(f"{what} must be a JSON object")
        self._what, self._unread = what, dict[str, Any](value)

    def __contains__(self, name: str) -> bool:
        return name in self._unread

    def names(self) -> list[str]:
        return list(self._unread)

    def take(self, name: str) -> Any:
        return self._unread.pop(name, None)

    def text(self, name: str) -> str | None:
        text: str | None = self._typed(name, str, "a string")
        return text

    def required_text(self, name: str) -> str:
        if (text := self.text(name)) is None:
            raise ValidationError(f"{self._what} needs {quoted(name)}, a string")
        return text

    def flag(self, name: str) -> bool:
        return bool(self._typed(name, bool, "true or false"))

    def number(self, name: str, least: int = 0, most: int = limits.MAX_NUMBER) -> int | None:
        number: int | None = self._typed(name, int, "a whole number")
        if number is not None:
            check_number(quoted(name), number, least, most)
        return number

    def texts(self, name: str) -> list[str] | None:
        texts: list[str] | None = self._typed(name, list, "a list of strings")
        if texts and not all(isinstance(text, str) for text in texts):
            raise ValidationError(f"{quoted(name)} must be a list of strings")
        return texts

    def numbers(self, name: str) -> list[int]:
        numbers: list[int] = self._typed(name, list, "a list of whole numbers") or []
        for number in numbers:
            check_number(f"each of {name!r}", number)
        return numbers

    def object(self, name: str) -> "Fields | None":
        return Fields(quoted(name), self.take(name)) if name in self._unread else None

    def objects(self, name: str) -> "list[Fields]":
        items = self._typed(name, list, "a list of objects") or ()
        return [Fields(f"each of {quoted(name)}", item) for item in items]

    def finish(self) -> None:
        if unknown := sorted(self._unread):
            raise ValidationError(f"{self._what} has an unknown field, {quoted(unknown[0])}")

    def _typed(self, name: str, kind: type, description: str) -> Any:
        if name in self._unread and not isinstance(self._unread[name], kind):
            raise ValidationError(f"{quoted(name)} must be {description}")
        return self.take(name)
