"""The turns around a run, as the conversation remembers them. A thread's runs also include those that it forgot."""

import contextlib
from typing import Any, NamedTuple

from troupeflow.journal.head import Head
from troupeflow.journal.journal import Journal
from troupeflow.journal.store import Store
from troupeflow.runs.conversations import opened
from troupeflow.runs.run import Run
from troupeflow.runs.stored_run import journal_of
from troupeflow.state.errors import RunNotFound, StoreError

_MOST_TURNS = 30
_MOST_KEPT = 2000


class _Turn(NamedTuple):
    head: Head
    previous: list[Any] | None

    @classmethod
    def of(cls, journal: Journal) -> "_Turn":
        return cls(journal.head, journal.ledger.creation.get("previous"))


class Conversations:
    def __init__(self, store: Store) -> None:
        self._store = store
        # Only a run's journal names the turn before it. That never changes, so each journal is read once.
        self._previous: dict[tuple[str, float], list[Any] | None] = {}

    async def around(self, run: Run) -> dict[str, Any]:
        """`turns` are oldest first. `last` is the thread's last turn, if a follow-up of `run` would forget it."""
        own = await self._back_from(_Turn.of(journal_of(run)))
        # A conversation that began as a plain run has that run's id as its name.
        present = await self._back_from(await self._last_turn(run.thread or run.id))
        ids = [head.run_id for head in present]
        later = present[ids.index(run.id) + 1 :] if run.id in ids else []
        is_behind = bool(ids) and ids[-1] not in {head.run_id for head in own}
        return {
            "turns": [{"id": head.run_id, "task": head.task} for head in (*own, *later)],
            "last": ids[-1] if is_behind else None,
        }

    async def _last_turn(self, thread: str) -> _Turn | None:
        """One that failed or was cancelled is left out."""
        heads = await self._store.call(lambda: self._store.heads(1, thread=thread))
        last = await self._turn_at([heads[0].run_id, heads[0].created]) if heads else None
        return await self._turn_at(last.previous) if last and last.head.status in ("failed", "cancelled") else last

    async def _back_from(self, turn: _Turn | None) -> list[Head]:
        heads: list[Head] = []
        while turn and len(heads) < _MOST_TURNS:
            heads.insert(0, turn.head)
            turn = await self._turn_at(turn.previous)
        return heads

    async def _turn_at(self, link: list[Any] | None) -> _Turn | None:
        """`None` if the turn was deleted or is damaged."""
        with contextlib.suppress(RunNotFound, StoreError):
            if link and (head := await self._store.call(self._store.head, link[0])) and head.created == link[1]:
                if (key := (head.run_id, head.created)) in self._previous:
                    return _Turn(head, self._previous[key])
                if journal := await opened(self._store, link):
                    if len(self._previous) >= _MOST_KEPT:
                        self._previous.clear()
                    turn = _Turn.of(journal)
                    self._previous[key] = turn.previous
                    return turn
        return None
