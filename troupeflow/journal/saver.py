"""A store as a LangGraph checkpointer, for `compile("runs.db")`.

LangGraph's own SQLite and PostgreSQL savers are either sync or bound to one event loop. This one serves both.
"""

import copy
from collections.abc import AsyncIterator, Iterator
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple

from troupeflow.journal.blocking_saver import ask
from troupeflow.journal.store import Store
from troupeflow.journal.versions import next_version


def _forwarded(name: str) -> tuple[Any, Any]:
    def blocking(self: "StoreSaver", *args: Any, **kwargs: Any) -> Any:
        return self.store.wait_for(lambda: ask(self._saver(), name, *args, **kwargs))

    async def twin(self: "StoreSaver", *args: Any, **kwargs: Any) -> Any:
        return await self.store.call(lambda: ask(self._saver(), name, *args, **kwargs))

    return blocking, twin


class StoreSaver(BaseCheckpointSaver[Any]):
    def __init__(self, store: Store) -> None:
        super().__init__(serde=store.given.serde)
        self.store = store

    def _saver(self) -> BaseCheckpointSaver[Any]:
        """In LangGraph's strict mode, a graph's copy of this saver has a serializer that knows the state's types."""
        saver = self.store.saver
        if self.serde is not saver.serde:
            saver = copy.copy(saver)
            saver.serde = self.serde
        return saver

    get_tuple, aget_tuple = _forwarded("get_tuple")
    put, aput = _forwarded("put")
    put_writes, aput_writes = _forwarded("put_writes")
    delete_thread, adelete_thread = _forwarded("delete_thread")
    get_delta_channel_history, aget_delta_channel_history = _forwarded("get_delta_channel_history")

    def list(self, *args: Any, **kwargs: Any) -> Iterator[CheckpointTuple]:
        yield from self.store.wait_for(lambda: ask(self._saver(), "list", *args, **kwargs))

    async def alist(self, *args: Any, **kwargs: Any) -> AsyncIterator[CheckpointTuple]:
        for found in await self.store.call(lambda: ask(self._saver(), "list", *args, **kwargs)):
            yield found

    def get_next_version(self, current: Any, channel: None) -> Any:
        return next_version(self.store.given, current)
