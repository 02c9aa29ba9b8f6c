"""One run's records: applied at once, written in batches, and announced once they are safe."""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import AsyncIterator, Callable
from itertools import takewhile
from typing import Any

from troupeflow.journal import format_1
from troupeflow.journal.checksums import checked, checksum, with_checksum
from troupeflow.journal.events import is_event, to_event
from troupeflow.journal.ledger import Ledger
from troupeflow.journal.packing import Packer, Record
from troupeflow.journal.store import FORMAT, Head, Store
from troupeflow.state.errors import StoreError
from troupeflow.state.events import Event
from troupeflow.state.secrets import redact
from troupeflow.state.turns import Turn

Listener = Callable[[Event], object]


class Unwritable(Exception):
    """The store failed. This is no step's failure, so it passes every retry, replan and undo."""

    def __init__(self, error: StoreError) -> None:
        self.error = error


class Journal:
    """With no store, the records live only here."""

    def __init__(self, head: Head, store: Store | None = None) -> None:
        self.head = head
        self.store = store
        self.listeners: dict[Listener, bool] = {}
        """Each with whether it wants tokens."""
        self.in_flight: set[object] = set()
        """Sync calls that a cancel left running, kept for the run's next resume."""
        self.turns: list[Turn] | None = None
        """The earlier turns of the run's thread, once they have been read."""
        self.announced = 0
        """The `seq` of the last event that is safely stored."""
        self._clear()

    def _clear(self) -> None:
        self.ledger = Ledger()
        self._packer = Packer()
        self._batches = 0
        self._checksum = checksum(self.head.run_id)
        self._waiting: list[Record] = []
        self._waiting_written: asyncio.Future[None] | None = None
        self._last_written: asyncio.Future[None] | None = None
        self._writer: asyncio.Task[None] | None = None
        self._broken: StoreError | None = None

    @classmethod
    async def open(cls, store: Store, run_id: str) -> "Journal":
        journal = cls(await store.call(store.existing_head, run_id), store)
        await journal.catch_up()
        head, ledger = journal.head, journal.ledger
        if journal._batches < max(head.batches, 1) or (head.format == 1 and format_1.lost_its_end(head, ledger)):
            await store.call(store.existing_head, run_id)  # It may just have been deleted.
            raise store.damaged(run_id, "it has lost records")
        head.parent = head.parent or ledger.creation.get("forked_from")
        return journal

    @classmethod
    async def create(cls, head: Head, store: Store | None, records: list[Record]) -> "Journal":
        journal = cls(head, store)
        if store is None:
            for record in records:
                journal.add(record)
            return journal
        for record in records:
            journal._apply(record)
        journal.head = head.model_copy(update={"batches": 1})
        await store.call(store.create, journal.head, journal._packed(journal.ledger.records))
        journal._batches, journal.announced = 1, len(journal.ledger.events)
        return journal

    def scratch_copy(self, until: float = math.inf) -> "Journal":
        """With no store. It ends with the event whose `seq` is `until`."""
        copy = Journal(self.head)
        for record in takewhile(lambda _: len(copy.ledger.events) < until, list(self.ledger.records)):
            copy.ledger.apply(record)
        copy.announced = len(copy.ledger.events)
        return copy

    async def catch_up(self) -> bool:
        """Read what other drivers have written since, and say whether anything changed."""
        if self.store is None or self._writer:
            return False
        known, broken = self._batches, self._broken
        batches = await self.store.call(self.store.read, self.head.run_id, 0 if broken else known)
        if (self._batches, self._broken) != (known, broken) or self._writer:
            return False  # Another reader, or our own driver, got here first.
        if broken:  # The ledger holds records that were never stored.
            self._clear()
        for batch in batches:
            try:
                records = self._take_in(batch)
            except Exception as error:
                self._broken = self.store.damaged(self.head.run_id, error)
                raise self._broken from error
            self._batches += 1
            self._announce([record for record in records if record.get("seq", 0) > self.announced])
        return bool(broken or batches)

    def _packed(self, records: list[Record]) -> str:
        batch, self._checksum = with_checksum("\n".join(map(self._packer.pack, records)), self._checksum)
        return batch

    def _take_in(self, batch: str) -> list[Record]:
        """Format 1's batches have no checksum. The first that is written after them covers them too."""
        unchecked = batch.startswith("{")
        text, self._checksum = (batch, checksum(batch, self._checksum)) if unchecked else checked(batch, self._checksum)
        records = [self._packer.unpack(line) for line in text.split("\n")]
        for record in records:
            if unchecked:
                format_1.check(record, self.ledger)
            self.ledger.apply(record)
        return records

    @contextlib.asynccontextmanager
    async def lease(self, force: bool = False) -> AsyncIterator[None]:
        if self.store is None:
            yield
            return
        async with self.store.leased(self.head.run_id, force):
            await self.store.call(self.store.existing_head, self.head.run_id)
            yield

    def append(self, kind: str, step: str = "", /, **fields: Any) -> None:
        """Records appended with no `await` between them are stored together or not at all."""
        self.add({"type": kind, "step": step, **fields})

    def add(self, record: Record) -> None:
        self._send(self._apply(record))

    def token(self, step: str, text: str, final: bool) -> None:
        seq = len(self.ledger.events)
        record = {"type": "token", "step": step, "seq": seq, "time": time.time(), "text": text, "final": final}
        if self._writer:
            self._send(record)  # Behind the events that came before it.
        else:
            self._announce([record])

    def waits_for(self, question_id: str) -> None:
        """A step stops for this question. A run shows all that are open, so only a compiled graph has to know."""

    @property
    def wants_tokens(self) -> bool:
        return any(list(self.listeners.values()))

    async def flush(self) -> None:
        if self._last_written and not self._last_written.done():
            await asyncio.shield(self._last_written)
        if self._broken:
            raise Unwritable(self._broken)

    async def mend_head(self) -> None:
        """A crash just after the run's last record leaves a head that still says "running"."""
        if self.store and self.head.status != self.ledger.status:
            self.head = self.head.model_copy(
                update={"status": self.ledger.status, "reason": None, "batches": self._batches}
            )
            await self.store.call(self.store.put_head, self.head)

    def _apply(self, record: Record) -> Record:
        record = record | {"time": time.time()}
        record.pop("seq", None)
        if is_event(record):
            record["seq"] = len(self.ledger.events) + 1
        self.ledger.apply(record)
        return record

    def _send(self, record: Record) -> None:
        if self.store is None:
            self._announce([record])
            return
        if not self._waiting:
            self._last_written = self._waiting_written = asyncio.get_running_loop().create_future()
        self._waiting.append(record)
        self._writer = self._writer or asyncio.create_task(self._write(self.store))

    async def _write(self, store: Store) -> None:
        try:
            while self._waiting:
                records, written, self._waiting = self._waiting, self._waiting_written, []
                assert written is not None
                try:
                    await self._write_batch(store, records)
                except StoreError as error:
                    self._broken = error
                written.set_result(None)
        except asyncio.CancelledError:
            # The loop is closing. What reached the store is read back before the run goes on.
            self._broken = StoreError("the event loop closed while the run was being stored", "Resume the run.")
            for unwritten in (written, self._waiting_written):
                if unwritten and not unwritten.done():
                    unwritten.set_result(None)
            self._waiting = []
            raise
        finally:
            self._writer = None

    async def _write_batch(self, store: Store, records: list[Record]) -> None:
        if self._broken:
            return
        if stored := [record for record in records if record["type"] != "token"]:
            standing: dict[str, Any] = {}
            if any(record["type"].startswith("run_") for record in stored):
                standing = {"status": self.ledger.status, "reason": self.ledger.ending.get("reason")}
                self.head = self.head.model_copy(update=standing)
            await store.call(self._store_batch, store, stored, bool(standing), self.ledger.status == "running")
            self._batches += 1
        self._announce(records)

    def _store_batch(self, store: Store, records: list[Record], has_moved: bool, is_running: bool) -> None:
        """`has_moved`: the run's status has changed with these records."""
        run_id, number = self.head.run_id, self._batches
        if self.head.format < FORMAT:  # First, so that an earlier release never meets records that it cannot read.
            store.put_head(store.existing_head(run_id))
            self.head.format = FORMAT
        # In this order, a crash in between leaves a head that says "running", which makes a server look again.
        if has_moved and is_running:
            store.put_head(self.head.model_copy(update={"batches": number}))
        store.write(run_id, number, self._packed(records))
        if not is_running:
            head = self.head if has_moved else store.existing_head(run_id)  # A server may have marked it.
            store.put_head(head.model_copy(update={"batches": number + 1}))

    def _announce(self, records: list[Record]) -> None:
        for record in records:
            if "seq" not in record:
                continue
            self.announced = record["seq"]
            listeners = [each for each, tokens in list(self.listeners.items()) if tokens or record["type"] != "token"]
            if listeners:
                event = to_event(record, self.head.run_id)
                for listener in listeners:
                    try:
                        listener(event)
                    except Exception as error:
                        logging.getLogger("troupeflow").warning("a watcher raised %s", redact(repr(error)))
