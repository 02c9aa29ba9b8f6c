"""The calls, in any process, that work on one batch at the same time."""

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
        self._lease = f"\x1fbatch {fingerprint(sorted(ids))}"

    @contextlib.asynccontextmanager
    async def joined(self) -> AsyncIterator[Self]:
        async with contextlib.AsyncExitStack() as held:
            try:
                if self._store:
                    await held.enter_async_context(self._store.leased(self._lease))
            except RunBusy:
                self.is_first = False
            except StoreError:
                pass  # A finished batch can still be read from a store that cannot be written.
            yield self

    async def first_is_working(self) -> bool:
        return self._store is not None and await self._store.call(self._store.is_driven, self._lease)
