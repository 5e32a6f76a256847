"""The keys to set and delete to turn one version's content into another's."""

import json
from collections.abc import Mapping
from typing import Any

from raftcast.cli.output import Style, as_json, say


def _is_same(one: Any, other: Any) -> bool:
    # As text, because in Python 1 == 1.0 == True.
    return json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)


class Difference:
    def __init__(self, old: Mapping[str, Any], new: Mapping[str, Any]) -> None:
        self.deleted = sorted(old.keys() - new.keys())
        self.changed = {
            key: new[key]
            for key in sorted(new)
            if key not in old or not _is_same(old[key], new[key])
        }
        self._previous = {key: old[key] for key in (*self.changed, *self.deleted) if key in old}

    def __bool__(self) -> bool:
        return bool(self.changed or self.deleted)

    def fields(self) -> dict[str, Any]:
        return {"changed": self.changed, "deleted": self.deleted, "previous": self._previous}

    def summary(self) -> str:
        altered = len(self._previous) - len(self.deleted)
        counts = {
            "added": len(self.changed) - altered,
            "changed": altered,
            "deleted": len(self.deleted),
        }
        return ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)

    def show(self) -> None:
        for key in sorted(self.changed.keys() | self.deleted):
            if key in self._previous:
                say(f"- {key} = {as_json(self._previous[key])}", style=Style.RED)
            if key in self.changed:
                say(f"+ {key} = {as_json(self.changed[key])}", style=Style.GREEN)
