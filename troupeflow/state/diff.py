"""How two runs differ."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from troupeflow.state.display import Displayed
from troupeflow.state.text import shorten
from troupeflow.state.usage import Usage
from troupeflow.state.values import plain
from troupeflow.state.workspace import Entry


def has_same_value(*entries: Mapping[str, Any]) -> bool:
    """As JSON, since Python takes 1 for `True`, and no NaN for another."""
    return len({json.dumps(plain([it["value"], it.get("updates", [])]), sort_keys=True) for it in entries}) == 1


class Change(NamedTuple):
    """One path's entry in each run; `None` where a run has none."""

    before: Entry | None
    after: Entry | None


@dataclass(frozen=True, repr=False)
class Diff(Displayed, Mapping[str, Change]):
    """Path to `Change`, where values or updates differ. `run_ids` and `usage` are pairs in the same order."""

    run_ids: tuple[str, str]
    usage: tuple[Usage, Usage]
    changes: dict[str, Change]
    same: list[str]

    def __getitem__(self, path: str) -> Change:
        return self.changes[path]

    def __iter__(self) -> Iterator[str]:
        return iter(self.changes)

    def __len__(self) -> int:
        return len(self.changes)

    def __repr__(self) -> str:
        calls = " and ".join(str(usage.calls) for usage in self.usage)
        return f"Diff(differ: {shorten(', '.join(self), 200) or 'none'}; same: {len(self.same)}; model calls: {calls})"
