"""The runs that a server can show: those of its workflow in one store, of which only the ones in use are in memory."""

import asyncio
import contextlib
import time
import weakref
from collections import Counter
from collections.abc import Iterator
from typing import Any, Literal

from troupeflow.graphs.workflow import Workflow
from troupeflow.journal.store import Head, Store
from troupeflow.runs.run import Run
from troupeflow.runs.tasks import checked_id
from troupeflow.state.errors import RunBusy, RunNotFound, StoreError, UsageError
from troupeflow.state.usage import Budget

Mark = Literal["queued", "queued_step", "step"]
"""A head's `reason` while a run waits for its turn, or when a person holds it. Its next start or end clears it."""
QUEUED: tuple[Mark, ...] = ("queued", "queued_step")

_KEPT_OPEN = 16
_SECONDS_BETWEEN_LOOKS = 0.1


class RunCache:
    def __init__(self, flow: Workflow, store: Store, deps: Any, recipe: dict[str, Any] | None) -> None:
        self.flow, self.store = flow, store
        self._deps, self._recipe = deps, recipe
        # One object a run, so that its sockets hear what its driver does.
        self._open: weakref.WeakValueDictionary[str, Run] = weakref.WeakValueDictionary()
        self.driven_here: set[Run] = set()
        """These need no reading from the store."""
        self._recent: dict[str, Run] = {}
        self._followed: Counter[Run] = Counter()
        self._follower: asyncio.Task[None] | None = None

    async def create(self, task: Any, run_id: str | None, budget: Budget | None, thread: str | None) -> Run:
        await self._refuse_used(run_id)
        how: dict[str, Any] = {"run_id": run_id, "budget": budget, "thread": thread, "recipe": self._recipe}
        run = await Run.create(self.flow, task, checkpointer=self.store, deps=self._deps, **how)
        return self._keep(run)

    async def fork(self, run: Run, edits: dict[str, Any], rerun: list[str] | str, run_id: str | None) -> Run:
        await self._refuse_used(run_id)
        return self._keep(await run.afork(edits, rerun=rerun, run_id=run_id))

    async def get(self, run_id: str) -> Run:
        """As it now stands."""
        if run := self._open.get(run_id):
            if run not in self.driven_here:
                await run.arefresh()
            return self._keep(run)
        try:
            run = await Run.load(self.flow, run_id, checkpointer=self.store, deps=self._deps)
        except UsageError as no_id:
            raise RunNotFound(no_id.cause, no_id.remedy) from None
        if not self._owns(run._journal.head):
            raise RunNotFound(f"run '{run_id}' belongs to another workflow", "Serve that one to see it.")
        return self._keep(run)

    async def heads(self, limit: int | None = None, before: str | None = None, **equal: str) -> list[Head]:
        """Newest first."""
        found: list[Head] = []
        while limit is None or len(found) < limit:
            page = await self.store.call(self._page, limit, before, equal)
            found += filter(self._owns, page)
            if limit is None or len(page) < limit:
                break
            before = page[-1].cursor
        return found[:limit]

    async def is_queued(self, run: Run) -> bool:
        if run.status in ("running", "done"):
            return False
        return (await self.store.call(self.store.existing_head, run.id)).reason in QUEUED

    async def mark(self, run: Run, mark: Mark | None, *, while_driving: bool = False) -> None:
        """Leave word for other servers, and for this one's next start. `None` says what the journal says."""
        store, ledger = self.store, run._journal.ledger

        def write() -> None:
            holder = object()
            if not while_driving:
                store.take(run.id, holder)
            try:
                head = store.existing_head(run.id)
                if mark in QUEUED and head.reason in QUEUED:
                    raise queued_already(run)
                if not while_driving or (run.id in store.drivers and head.status == "running"):
                    plain = {"status": ledger.status, "reason": ledger.ending.get("reason")}
                    store.put_head(head.model_copy(update={"reason": mark} if mark else plain))
            finally:
                store.release(run.id, holder)

        await store.call(write)

    @contextlib.contextmanager
    def following(self, run: Run) -> Iterator[None]:
        """Meanwhile the run's watchers also hear what other processes store."""
        self._followed[run] += 1
        if self._follower is None or self._follower.done():
            self._follower = asyncio.create_task(self._follow())
        try:
            yield
        finally:
            self._followed[run] -= 1
            if not self._followed[run]:
                del self._followed[run]
            if not self._followed:
                self._follower.cancel()
                self._follower = None

    async def _follow(self) -> None:
        spent = 0.0
        while True:
            # However many runs are followed, the store has at least half its time for requests.
            await asyncio.sleep(max(_SECONDS_BETWEEN_LOOKS, spent))
            started = time.monotonic()
            for run in list(self._followed):
                if run not in self.driven_here:
                    with contextlib.suppress(StoreError):  # The next look may find the store back.
                        await run._journal.catch_up()
            spent = min(time.monotonic() - started, 1)

    def _page(self, limit: int | None, before: str | None, equal: dict[str, str]) -> list[Head]:
        heads = self.store.heads(limit, before, workflow=self.flow.name, **equal)
        died = [head.status == "running" and not self.store.is_driven(head.run_id) for head in heads]
        return [h.model_copy(update={"status": "paused"}) if d else h for h, d in zip(heads, died, strict=True)]

    def _owns(self, head: Head) -> bool:
        """Names such as "research" are shared, so the command line's note of its file or folder counts too."""
        ours, theirs = self._recipe, head.recipe
        differs = ours and theirs and any(ours.get(key) != theirs.get(key) for key in ("flow", "docs", "web", "mode"))
        return head.workflow == self.flow.name and not differs

    def _keep(self, run: Run) -> Run:
        run = self._open.setdefault(run.id, run)
        self._recent.pop(run.id, None)
        self._recent[run.id] = run
        if len(self._recent) > _KEPT_OPEN:
            del self._recent[next(iter(self._recent))]
        return run

    async def _refuse_used(self, run_id: str | None) -> None:
        if run_id and run_id.endswith("/report"):
            raise UsageError(f"the run id '{run_id}' would be read as another run's report", "Choose another.")
        if run_id is not None and await self.store.call(self.store.head, checked_id(run_id)) is not None:
            raise RunBusy(f"the run id '{run_id}' is used", "Choose another, or leave it out.")


def queued_already(run: Run) -> RunBusy:
    return RunBusy(f"run '{run.id}' is waiting for its turn already", "Wait for it to pause or end, or cancel it.")
