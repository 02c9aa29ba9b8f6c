"""Runs in a LangGraph checkpointer.

A run is one thread. Its head is a checkpoint whose metadata sums it up, for listing. Its journal is batches of lines,
written with `put_writes` on numbered pages, so that a reader can fetch only what is new.
"""

import asyncio
import contextlib
import copy
import os
import time
import weakref
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any, TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, Checkpoint, CheckpointTuple, empty_checkpoint

from troupeflow.journal.blocking_saver import ask, callers_loop
from troupeflow.journal.head import FORMAT, MARKS, PRIVATE, Head, as_copied, read_head, to_metadata
from troupeflow.journal.serializers import NAMES_CODE, PlainReader
from troupeflow.state.errors import RunBusy, RunNotFound, StoreError, TroupeflowError, UsageError
from troupeflow.state.text import shorten

__all__ = ["FORMAT", "HEADS", "THREAD_PREFIX", "Head", "Store", "address", "anchor"]

T = TypeVar("T")

HEADS, _JOURNAL, _PROBE = "troupeflow", "troupeflow-journal", "troupeflow-probe"
# Apart from the user's own threads, whose history would otherwise list our pages.
THREAD_PREFIX = "troupeflow:"
_BATCHES_A_PAGE = 32
# A serializer copies a text and passes bytes on, so a longer batch is written as UTF-8.
_LONGEST_TEXT = 1_000_000
_stores: "weakref.WeakSet[Store]" = weakref.WeakSet()


class Store:
    """With a user's own checkpointer, leases hold within this process. SQLite and PostgreSQL extend them."""

    remedy = "Check the checkpointer, then resume the run."
    keeps_history = False
    """Known to keep more than a thread's newest checkpoint."""

    def __init__(self, saver: BaseCheckpointSaver[Any], name: str) -> None:
        self.given = saver
        """The checkpointer, for what needs no connection."""
        self.name = name
        self._begin_in_this_process()
        _stores.add(self)

    def _begin_in_this_process(self) -> None:
        """Also in a forked child, which has none of its parent's threads and must not use its leases."""
        self.drivers: dict[str, object] = {}
        # One thread keeps a run's writes in order, and lets every checkpointer be used through its blocking methods.
        self._thread = ThreadPoolExecutor(1, "troupeflow-store")

    @property
    def saver(self) -> BaseCheckpointSaver[Any]:
        """Ready for use, which may mean connecting again. So ask for it inside `call` or `wait_for`."""
        return self.given

    async def call(self, action: Callable[..., T], *arguments: Any) -> T:
        """Run one of the blocking methods below. It takes place even if the caller is cancelled."""
        job = asyncio.wrap_future(self._thread.submit(self._work, asyncio.get_running_loop(), action, arguments))
        job.add_done_callback(lambda done: done.cancelled() or done.exception())
        return await asyncio.shield(job)

    def wait_for(self, action: Callable[..., T], *arguments: Any) -> T:
        """`call`, for code with no event loop."""
        return self._thread.submit(self._work, None, action, arguments).result()

    def _work(self, loop: asyncio.AbstractEventLoop | None, action: Callable[..., T], arguments: tuple[Any, ...]) -> T:
        callers_loop.set(loop)
        return self.attempt(lambda: self._perform(lambda: action(*arguments)))

    def _perform(self, action: Callable[[], T]) -> T:
        return action()

    def attempt(self, action: Callable[..., T], *arguments: Any) -> T:
        try:
            return action(*arguments)
        except TroupeflowError:
            raise
        except Exception as error:
            cause = shorten(str(error) or type(error).__name__, 200)
            raise StoreError(f"cannot use {self.name}: {cause}", self.remedy, fatal=True) from error

    def damaged(self, run_id: str, why: str | Exception) -> StoreError:
        why = f"{why} is missing" if isinstance(why, KeyError) else shorten(str(why) or type(why).__name__, 200)
        remedy = "Restore the store from a backup, or remove the run with `troupeflow delete`."
        return StoreError(f"run '{run_id}' in {self.name} is damaged: {why}", remedy, fatal=True)

    def create(self, head: Head, batch: str) -> None:
        run_id = head.run_id
        used = UsageError(f"the run id '{run_id}' is used in {self.name}", "Choose another, or `load` that run.")
        if self.head(run_id):
            raise used
        with self.holding(run_id):
            if self.head(run_id):
                raise used
            self._refuse_shallow(run_id)
            # The head comes last, so that a run which can be found is whole. An earlier try may have left a batch.
            if left := self.read(run_id, 0):
                if len(left) > 1:
                    raise self.damaged(run_id, "it has lost its head")
                self.erase(run_id)
            self.write(run_id, 0, batch)
            self.put_head(head)

    def _refuse_shallow(self, run_id: str) -> None:
        if self.keeps_history:
            return
        for number in range(2):
            self._put(run_id, _PROBE, _page_id(number), {})
        first = self._get(run_id, _PROBE, _page_id(0))
        if first is None or first.checkpoint["id"] != _page_id(0):
            with contextlib.suppress(NotImplementedError):
                self.erase(run_id)
            cause = f"{self.name} keeps only the newest checkpoint of a thread, so it would lose a run's records"
            raise UsageError(cause, "Give a checkpointer that is not shallow, a file's path or a postgresql:// URL.")
        self.keeps_history = True

    def head(self, run_id: str) -> Head | None:
        found = self._get(run_id, HEADS)
        head = self._head_in(found) if found else None
        if head and head.format > FORMAT:
            raise StoreError(
                f"run '{run_id}' is stored in format {head.format}, and this troupeflow reads up to {FORMAT}",
                "Upgrade troupeflow.",
            )
        return head

    def used_ids(self, run_ids: list[str]) -> list[str]:
        """Those of them that are stored, in the same order."""
        found = self._stored_heads(run_ids)
        return [run_id for run_id in run_ids if run_id in found]

    def creation_times(self, run_ids: list[str]) -> dict[str, object]:
        """Of those that are stored. They are the copies in the metadata: quick to read, but unchecked."""
        return {run_id: found.metadata.get("created") for run_id, found in self._stored_heads(run_ids).items()}

    def _stored_heads(self, run_ids: list[str]) -> dict[str, CheckpointTuple]:
        return {run_id: found for run_id in run_ids if (found := self._get(run_id, HEADS))}

    def existing_head(self, run_id: str) -> Head:
        if head := self.head(run_id):
            return head
        if not self.read(run_id, 1):
            raise RunNotFound(f"there is no run '{run_id}' in {self.name}", "Check the id and the checkpointer.")
        if head := self.head(run_id):  # It was created between the two looks.
            return head
        raise self.damaged(run_id, "it has lost its head")

    def _head_in(self, found: CheckpointTuple) -> Head:
        place = found.config["configurable"]
        run_id = place["thread_id"].removeprefix(THREAD_PREFIX)
        try:
            head = read_head(found, PlainReader(self.given.serde))
            if (head.run_id, head.cursor, head.cursor) != (run_id, place["checkpoint_id"], found.checkpoint["id"]):
                raise ValueError("its head is another run's")
        except StoreError:
            raise
        except Exception as error:
            raise self.damaged(run_id, error) from error
        return head

    def heads(self, limit: int | None = None, before: str | None = None, **equal: str) -> list[Head]:
        """Newest first, as stored: one whose driver died still says "running".

        `equal` filters by a head's fields, such as `workflow`, `status`, `task_key`, `parent` and `thread`. An empty
        text matches a head that has none.
        """
        heads = map(self._head_in, self._newest_first(limit, before, equal))
        fitting = (head for head in heads if all((getattr(head, name) or "") == it for name, it in equal.items()))
        return list(islice(fitting, limit))

    def _newest_first(self, limit: int | None, before: str | None, equal: dict[str, str]) -> Iterator[CheckpointTuple]:
        """The heads before `before` that fit `equal`, perhaps among others. About `limit` of them will be taken."""
        saver, _ = self._reading()
        copied = {name: as_copied(value) for name, value in equal.items() if value and name not in PRIVATE}
        try:
            found = ask(saver, "list", None, filter={"troupeflow": "run", **copied})
        except ValueError:  # Redis's saver refuses keys that it has no index of.
            found = ask(saver, "list", None, filter={"source": MARKS["source"]})
        by_age = {item.config["configurable"]["checkpoint_id"]: item for item in found}
        return (by_age[cursor] for cursor in sorted(by_age, reverse=True) if before is None or cursor < before)

    def heads_on_task(self, head: Head, limit: int | None = None) -> list[Head]:
        """The runs of `head`'s workflow on its task, newest first.

        One with no `task_key` is known only to begin alike, so compare its whole task before you use it.
        """
        keyed = self.heads(limit, workflow=head.workflow, task_key=head.task_key) if head.task_key else []
        alike = self.heads(limit, workflow=head.workflow, task=head.task, task_key="")
        return sorted(keyed + alike, key=lambda each: each.cursor, reverse=True)[:limit]

    def put_head(self, head: Head) -> None:
        """Always in today's format, which earlier releases refuse."""
        head = head.model_copy(update={"format": max(head.format, FORMAT), "updated": time.time()})
        self._put(head.run_id, HEADS, head.cursor, to_metadata(head, self.given.serde))

    def write(self, run_id: str, number: int, batch: str | bytes) -> None:
        if isinstance(batch, str) and len(batch) > _LONGEST_TEXT:
            batch = batch.encode()
        page, row = divmod(number, _BATCHES_A_PAGE)
        if row == 0:
            self._put(run_id, _JOURNAL, _page_id(page), {})
        self._put_batch(run_id, address(run_id, _JOURNAL, _page_id(page)), f"{row:02d}", batch)

    def read(self, run_id: str, start: int) -> list[str]:
        """The batches from number `start` on."""
        page, row = divmod(start, _BATCHES_A_PAGE)
        batches = (last := self._page(run_id, page))[row:]
        while len(last) == _BATCHES_A_PAGE:
            batches += (last := self._page(run_id, page := page + 1))
        # The page is read again, since its driver may have filled it meanwhile.
        if start == 0 and batches and self._page(run_id, page + 1) and len(self._page(run_id, page)) < _BATCHES_A_PAGE:
            raise self.damaged(run_id, "it has lost records")
        return batches

    def _page(self, run_id: str, page: int) -> list[str]:
        if (found := self._get(run_id, _JOURNAL, _page_id(page))) is None:
            return []
        rows = {task: batch for task, _, batch in found.pending_writes or ()}
        numbers = [f"{row:02d}" for row in range(len(rows))]
        if found.checkpoint.get("id") != _page_id(page) or rows.keys() != set(numbers):
            raise self.damaged(run_id, "it has lost records")
        return [it.decode(errors="replace") if isinstance(it := rows[number], bytes) else it for number in numbers]

    def refuse_unknown(self, run_id: str) -> None:
        """A damaged run is known, so that it can be deleted."""
        with contextlib.suppress(StoreError):
            self.existing_head(run_id)

    def delete(self, run_id: str) -> None:
        with self.holding(run_id):
            self.refuse_unknown(run_id)
            self.erase(run_id)

    def erase(self, run_id: str) -> None:
        ask(self.saver, "delete_thread", THREAD_PREFIX + run_id)

    def shrink(self) -> None:
        """Give back the room that deleted runs took, where the store can."""

    @contextlib.contextmanager
    def holding(self, run_id: str) -> Iterator[None]:
        self.take(run_id, driver := object())
        try:
            yield
        finally:
            self.release(run_id, driver)

    @contextlib.asynccontextmanager
    async def leased(self, name: str, force: bool = False) -> AsyncIterator[None]:
        """`holding`, for async code. `name` is a run's id, or a text that none can be."""
        driver = object()
        try:
            await self.call(self.take, name, driver, force)
            yield
        finally:
            with contextlib.suppress(StoreError):  # It must not hide the outcome; the lease ends with the process.
                await self.call(self.release, name, driver)

    def take(self, run_id: str, driver: object, force: bool = False) -> None:
        """Make `driver` the run's only one. `force` unseats a driver in another process, where the store can."""
        if run_id in self.drivers or not self._lock(run_id, force):
            raise RunBusy(f"run '{run_id}' is running already", "Wait for it to pause or end, or stop its process.")
        self.drivers[run_id] = driver

    def release(self, run_id: str, driver: object) -> None:
        """It works also while the store cannot be reached or written."""
        if self.drivers.get(run_id) is driver:
            del self.drivers[run_id]
            self._unlock(run_id)

    def is_driven(self, run_id: str) -> bool:
        return run_id in self.drivers or self._locked_elsewhere(run_id)

    def _lock(self, run_id: str, force: bool) -> bool:
        return True

    def _unlock(self, run_id: str) -> None:
        pass

    def _locked_elsewhere(self, run_id: str) -> bool:
        return False

    def _reading(self) -> tuple[BaseCheckpointSaver[Any], PlainReader]:
        """A copy of the saver that builds no objects. The saver itself may be serving the user's own graphs."""
        saver = self.saver
        reader = PlainReader(saver.serde)
        if not hasattr(saver, "__del__"):  # Or the copy's end would close what the two share.
            saver = copy.copy(saver)
            saver.serde = reader
        return saver, reader

    def _get(self, run_id: str, namespace: str, checkpoint_id: str | None = None) -> CheckpointTuple | None:
        saver, reader = self._reading()
        try:
            found: CheckpointTuple | None = ask(saver, "get_tuple", address(run_id, namespace, checkpoint_id))
        except Exception:
            if not reader.found_object:
                raise
        if reader.found_object:
            raise self.damaged(run_id, NAMES_CODE)
        return found

    def _put(self, run_id: str, namespace: str, checkpoint_id: str, metadata: dict[str, Any]) -> None:
        ask(self.saver, "put", address(run_id, namespace), anchor(checkpoint_id), metadata, {})

    def _put_batch(self, run_id: str, page: RunnableConfig, row: str, batch: str | bytes) -> None:
        ask(self.saver, "put_writes", page, [("records", batch)], row)


def anchor(checkpoint_id: str) -> Checkpoint:
    checkpoint = empty_checkpoint()
    checkpoint["id"] = checkpoint_id
    return checkpoint


def address(run_id: str, namespace: str, checkpoint_id: str | None = None) -> RunnableConfig:
    place = {"thread_id": THREAD_PREFIX + run_id, "checkpoint_ns": namespace}
    return {"configurable": place | ({"checkpoint_id": checkpoint_id} if checkpoint_id else {})}


def _page_id(page: int) -> str:
    return f"00000000-0000-6000-8000-{page:012d}"


def _in_forked_child() -> None:
    for store in _stores:
        store._begin_in_this_process()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_forked_child)
