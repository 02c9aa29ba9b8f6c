"""The calls, in any process, that work on one batch at the same time."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence
from typing import Self

from troupeflow.journal.store import Store
from troupeflow.state.errors import RunBusy, StoreError
from troupeflow.state.values import fingerprint


class Peers:
    """Only the first of them tries failed runs again, since a later one cannot tell old failures from the first's."""

    def __init__(self, store: Store | None, ids: Sequence[str]) -> None:
        self._store, self.is_first = store if ids else None, True
        self._lease = f"\x1fbatch {fingerprint(sorted(ids))}"  # No run's id can look like this.

    @contextlib.asynccontextmanager
    async def joined(self) -> AsyncIterator[Self]:
        if (store := self._store) is None:
            yield self
            return
        try:
            try:
                await store.call(store.take, self._lease, self)
            except RunBusy:
                self.is_first = False
            except StoreError:
                pass  # A finished batch can still be read from a store that cannot be written.
            yield self
        finally:
            with contextlib.suppress(StoreError):  # It must not hide the outcome; the lease ends with the process.
                await asyncio.shield(store.call(store.release, self._lease, self))

    async def first_is_working(self) -> bool:
        return self._store is not None and await self._store.call(self._store.is_driven, self._lease)
