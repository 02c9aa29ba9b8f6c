"""Runs in a LangGraph checkpointer.

A run is one thread. Its head is a checkpoint whose metadata sums it up, for listing. Its journal is batches of lines,
written with `put_writes` on numbered pages, so that a reader can fetch only what is new.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar, cast

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointMetadata, empty_checkpoint
from pydantic import BaseModel, Field

from troupeflow.state.errors import RunBusy, RunNotFound, StoreError, TroupeflowError
from troupeflow.state.events import Status
from troupeflow.state.values import shorten

T = TypeVar("T")

FORMAT = 1
_HEAD, _JOURNAL = "troupeflow", "troupeflow-journal"
_BATCHES_A_PAGE = 32


class Head(BaseModel):
    """A run in brief. `cursor` sorts by age. `recipe` is the command line's note of how to build the workflow again."""

    run_id: str
    workflow: str
    task: str
    created: float
    status: Status = "ready"
    reason: str | None = None
    recipe: dict[str, Any] | None = None
    task_key: str = ""
    """A fingerprint of the whole task, of which `task` is only the beginning. Runs begun in format 1 have none."""
    parent: str | None = None
    """The id of the run that this one is a fork of."""
    thread: str | None = None
    """The conversation that this run is a turn of."""
    format: int = FORMAT
    cursor: str = Field(default_factory=lambda: empty_checkpoint()["id"])


class Store:
    """With a user's own checkpointer, leases hold within this process. SQLite and PostgreSQL extend them."""

    remedy = "Check the checkpointer, then resume the run."
    lists_by_age = False

    def __init__(self, saver: BaseCheckpointSaver[Any], name: str) -> None:
        self.saver = saver
        self.name = name
        self.drivers: dict[str, object] = {}
        # One thread keeps a run's writes in order, and lets every checkpointer be used through its blocking methods.
        self._thread = ThreadPoolExecutor(1, "troupeflow-store")

    async def call(self, action: Callable[..., T], *arguments: Any) -> T:
        """Run one of the blocking methods below. It takes place even if the caller is cancelled."""
        job = asyncio.wrap_future(self._thread.submit(self.attempt, action, *arguments))
        job.add_done_callback(lambda done: done.cancelled() or done.exception())
        return await asyncio.shield(job)

    def wait_for(self, action: Callable[..., T], *arguments: Any) -> T:
        """`call`, for code with no event loop."""
        return self._thread.submit(self.attempt, action, *arguments).result()

    def attempt(self, action: Callable[..., T], *arguments: Any) -> T:
        try:
            return action(*arguments)
        except TroupeflowError:
            raise
        except Exception as error:
            cause = shorten(str(error) or type(error).__name__, 200)
            raise StoreError(f"cannot use {self.name}: {cause}", self.remedy, fatal=True) from error

    def head(self, run_id: str) -> Head | None:
        found = self.saver.get_tuple(_address(run_id, _HEAD))
        if found is None:
            return None
        written = cast(dict[str, Any], found.metadata)
        if written["format"] > FORMAT:
            raise StoreError(
                f"run '{run_id}' is stored in format {written['format']}, and this troupeflow reads up to {FORMAT}",
                "Upgrade troupeflow.",
            )
        return Head.model_validate(written)

    def existing_head(self, run_id: str) -> Head:
        if head := self.head(run_id):
            return head
        raise RunNotFound(f"there is no run '{run_id}' in {self.name}", "Check the id and the checkpointer.")

    def heads(self, limit: int | None = None, before: str | None = None, **equal: str) -> list[Head]:
        """Newest first, as stored: one whose driver died still says "running". `equal` filters by a head's fields."""
        found = self.saver.list(
            None,
            filter={"troupeflow": "run", **equal},
            before={"configurable": {"checkpoint_id": before}} if before else None,
            limit=limit if self.lists_by_age else None,
        )
        heads = [Head.model_validate(item.metadata) for item in found]
        return sorted(heads, key=lambda head: head.cursor, reverse=True)[:limit]

    def heads_on_task(self, head: Head, limit: int | None = None) -> list[Head]:
        """The runs of `head`'s workflow on its task, newest first.

        One with no `task_key` is known only to begin alike, so compare its whole task before you use it.
        """
        keyed = self.heads(limit, workflow=head.workflow, task_key=head.task_key) if head.task_key else []
        alike = [each for each in self.heads(workflow=head.workflow, task=head.task) if not each.task_key]
        return sorted(keyed + alike, key=lambda each: each.cursor, reverse=True)[:limit]

    def put_head(self, head: Head) -> None:
        self._put(head.run_id, _HEAD, head.cursor, {"troupeflow": "run", **head.model_dump()})

    def write(self, run_id: str, number: int, batch: str) -> None:
        page, row = divmod(number, _BATCHES_A_PAGE)
        if row == 0:
            self._put(run_id, _JOURNAL, _page_id(page), {})
        self.saver.put_writes(_address(run_id, _JOURNAL, _page_id(page)), [("records", batch)], f"{row:02d}")

    def read(self, run_id: str, start: int) -> list[str]:
        """The batches from number `start` on."""
        batches: list[str] = []
        page, row = divmod(start, _BATCHES_A_PAGE)
        while found := self.saver.get_tuple(_address(run_id, _JOURNAL, _page_id(page))):
            rows = {int(task): batch for task, _, batch in found.pending_writes or ()}
            if sorted(rows) != list(range(len(rows))):
                raise StoreError(f"run '{run_id}' in {self.name} has lost records", "Restore it from a backup.")
            batches += [rows[index] for index in range(row, len(rows))]
            if len(rows) < _BATCHES_A_PAGE:
                break
            page, row = page + 1, 0
        return batches

    def delete(self, run_id: str) -> None:
        self.take(run_id, driver := object())
        try:
            self.existing_head(run_id)
            self.erase(run_id)
        finally:
            self.release(run_id, driver)

    def erase(self, run_id: str) -> None:
        self.saver.delete_thread(_thread_id(run_id))

    def take(self, run_id: str, driver: object, force: bool = False) -> None:
        """Make `driver` the run's only one. `force` unseats a driver in another process, where the store can."""
        if run_id in self.drivers or not self._lock(run_id, force):
            raise RunBusy(f"run '{run_id}' is being driven already", "Wait for it to pause or end, or stop its driver.")
        self.drivers[run_id] = driver

    def release(self, run_id: str, driver: object) -> None:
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

    def _put(self, run_id: str, namespace: str, checkpoint_id: str, metadata: dict[str, Any]) -> None:
        anchor = empty_checkpoint()
        anchor["id"] = checkpoint_id
        self.saver.put(_address(run_id, namespace), anchor, cast(CheckpointMetadata, metadata), {})


def _thread_id(run_id: str) -> str:
    # Apart from the user's own threads, whose history would otherwise list our pages.
    return f"troupeflow:{run_id}"


def _page_id(page: int) -> str:
    return f"00000000-0000-6000-8000-{page:012d}"


def _address(run_id: str, namespace: str, checkpoint_id: str | None = None) -> RunnableConfig:
    place = {"thread_id": _thread_id(run_id), "checkpoint_ns": namespace}
    return {"configurable": place | ({"checkpoint_id": checkpoint_id} if checkpoint_id else {})}
