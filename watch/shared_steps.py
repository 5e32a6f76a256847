"""What was last read from each place in history. Watchers in step ask for the same, in turn."""

from collections import OrderedDict
from typing import NamedTuple

from raftcast.core import limits
from raftcast.delivery.subscription import Reading

_KEPT_BYTES = 4 * limits.MIB
_ENTRY_BYTES = 1024  # Its objects, and the names in its place.

# A document, the version to read after, and a prefix.
Place = tuple[str, int, str]


class Step(NamedTuple):
    reading: Reading
    last_version: int


class SharedSteps:
    def __init__(self) -> None:
        self._steps: OrderedDict[Place, Step] = OrderedDict()
        self._size = 0

    def find(self, place: Place, newest_version: int) -> Step | None:
        """Only one that a new read would not make longer."""
        step = self._steps.get(place)
        if step and step.last_version < newest_version and not _is_full(step):
            self._size -= _weight(self._steps.pop(place))
            return None
        return step

    def add(self, place: Place, step: Step) -> None:
        self._steps[place] = step
        self._size += _weight(step)
        while self._size > _KEPT_BYTES:
            self._size -= _weight(self._steps.popitem(last=False)[1])


def _is_full(step: Step) -> bool:
    return step.reading.scanned_bytes >= limits.RUN_BYTES


def _weight(step: Step) -> int:
    return step.reading.scanned_bytes + _ENTRY_BYTES
