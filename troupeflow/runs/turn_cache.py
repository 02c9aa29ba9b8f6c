"""Conversations' finished turns, kept in memory. They outlive a store, which is closed when no run holds it."""

import threading
from collections.abc import Hashable

from troupeflow.state.turns import Turn

_MOST_TURNS = 2000
_MOST_CHARACTERS = 32_000_000  # A turn holds its attachments and its tools' results.


class TurnCache:
    """When it is full, the turns that came first leave."""

    def __init__(self) -> None:
        self._turns: dict[Hashable, tuple[Turn, int]] = {}
        self._characters = 0
        self._changing = threading.Lock()

    def get(self, key: Hashable) -> Turn | None:
        return kept[0] if (kept := self._turns.get(key)) else None

    def clear(self) -> None:
        with self._changing:
            self._turns, self._characters = {}, 0

    def keep(self, key: Hashable, turn: Turn) -> None:
        # Nothing waits for the lock, which a forked process may find held for good.
        if (size := len(repr(turn))) > _MOST_CHARACTERS or not self._changing.acquire(blocking=False):
            return
        try:
            if key not in self._turns:
                self._turns[key] = (turn, size)
                self._characters += size
            while len(self._turns) > _MOST_TURNS or self._characters > _MOST_CHARACTERS:
                self._characters -= self._turns.pop(next(iter(self._turns)))[1]
        finally:
            self._changing.release()
