"""The runs that a server can show: those of its workflow in one store, of which only the ones in use are in memory."""

import asyncio
import contextlib
import functools
import os
import re
import time
import weakref
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from typing import Any, Literal

from troupeflow.graphs.workflow import Workflow
from troupeflow.journal.store import Head, Store
from troupeflow.runs.run import Run
from troupeflow.runs.stored_run import journal_of
from troupeflow.runs.tasks import checked_id
from troupeflow.state.errors import RunBusy, RunNotFound, StoreError, UsageError
from troupeflow.state.events import Status
from troupeflow.state.usage import Budget
from troupeflow.views.activity import Activity

Mark = Literal["queued", "queued_step", "step"]
"""A head's `reason` while a run waits for its turn, or when a person holds it. Its next start or end clears it."""
QUEUED: tuple[Mark, ...] = ("queued", "queued_step")

_KEPT_OPEN = 16
_NO_RUN = "\x1f"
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
        self._activities: weakref.WeakKeyDictionary[Run, Activity] = weakref.WeakKeyDictionary()
        self._followed: Counter[Run] = Counter()
        self._follower: asyncio.Task[None] | None = None

    async def create(self, task: Any, run_id: str | None, budget: Budget | None, thread: str | None) -> Run:
        how: dict[str, Any] = {"run_id": run_id, "budget": budget, "thread": thread, "recipe": self._recipe}
        async with self._unused(run_id):
            return self._keep(await Run.create(self.flow, task, checkpointer=self.store, deps=self._deps, **how))

    async def fork(self, run: Run, edits: dict[str, Any], run_id: str | None, **how: Any) -> Run:
        self.refuse_foreign(run)
        async with self._unused(run_id):
            return self._keep(await run.afork(edits, run_id=run_id, **how))

    async def follow_up(self, run: Run, task: Any) -> Run:
        self.refuse_foreign(run)
        return self._keep(await run.astart_follow_up(task))

    def activity(self, run: Run) -> Activity:
        return self._activities[run]

    def made_by(self, run: Run) -> str | None:
        """The name of its workflow, if other options built that one, so that the run can only be read here."""
        head = journal_of(run).head
        return None if self.can_drive(head) else head.workflow

    def can_drive(self, head: Head) -> bool:
        return head.workflow == self.flow.name and self._agrees(head, "mode", "verify")

    def refuse_foreign(self, run: Run) -> None:
        if self.made_by(run):
            cause = f"run '{run.id}' was made with another mode or model, so this server can only show it"
            raise RunBusy(cause, f"Serve with its options again, or run: troupeflow resume {run.id}")

    async def get(self, run_id: str) -> Run:
        """As it now stands."""
        if (run := self._open.get(run_id)) and (run in self.driven_here or await self._is_stored(run)):
            if run not in self.driven_here:
                await run.arefresh()
            return self._keep(run)
        try:
            run = await Run.load(self.flow, run_id, checkpointer=self.store, deps=self._deps)
        except RunNotFound:
            raise _unknown(run_id) from None
        except UsageError as no_id:
            raise RunNotFound(no_id.cause, no_id.remedy) from None
        if not self._owns(journal_of(run).head):
            raise RunNotFound(f"run '{run_id}' belongs to another workflow", "Serve that one to see it.")
        return self._keep(run)

    async def heads(self, limit: int | None = None, before: str | None = None, **equal: str) -> list[Head]:
        """Newest first, as they are stored."""
        found: list[Head] = []
        equal |= {} if self._serves_research() else {"workflow": self.flow.name}
        while limit is None or len(found) < limit:
            page = await self.store.call(functools.partial(self.store.heads, limit, before, **equal))
            found += filter(self._owns, page)
            if limit is None or len(page) < limit:
                break
            before = page[-1].cursor
        return found[:limit]

    async def listed(self, limit: int, before: str | None, status: Status | None) -> list[Head]:
        """Newest first, each with the status that it has now."""
        stored = await self.heads(limit, before, **({"status": status} if status else {}))
        if status:  # Whatever is stored as running may have come to any status.
            stored = list({it.run_id: it for it in stored + await self.heads(None, before, status="running")}.values())
        stored.sort(key=lambda head: head.cursor, reverse=True)
        heads = [head.model_copy(update={"status": await self.status_of(head)}) for head in stored]
        return [head for head in heads if status in (None, head.status)][:limit]

    async def status_of(self, head: Head) -> Status:
        """A head says "running" also when its driver has died. Then the run itself is asked."""
        if head.status != "running" or await self.store.call(self.store.is_driven, head.run_id):
            return head.status
        try:
            return (await self.get(head.run_id)).status
        except (RunNotFound, StoreError):  # One damaged run must not hide the others.
            return "paused"

    async def is_queued(self, run: Run) -> bool:
        if run.status in ("running", "done"):
            return False
        if (head := await self.store.call(self.store.head, run.id)) is None:
            raise _unknown(run.id)
        return head.reason in QUEUED

    async def mark(self, run: Run, mark: Mark | None, *, while_driving: bool = False) -> None:
        """Leave word for other servers, and for this one's next start. `None` says what the journal says."""
        store, ledger = self.store, journal_of(run).ledger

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

    async def touch(self, run: Run) -> None:
        """Changes nothing, and raises unless the store can be written."""

        def rewrite() -> None:
            with self.store.holding(run.id):
                self.store.put_head(self.store.existing_head(run.id))

        try:
            await self.store.call(self.store.existing_head, run.id)
        except StoreError:
            await self.store.call(self.store.head, _NO_RUN)  # If this can be looked up, only the one run is damaged.
        else:
            await self.store.call(rewrite)

    async def discard(self, run: Run) -> None:
        """Delete a new run, unless someone has taken it up after all."""

        def erase() -> None:
            with self.store.holding(run.id):
                if (head := self.store.existing_head(run.id)).status == "ready" and head.reason is None:
                    self.store.erase(run.id)

        await self.store.call(erase)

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
                        await journal_of(run).catch_up()
            spent = min(time.monotonic() - started, 1)

    def _serves_research(self) -> bool:
        """The command line's own job, whose workflow and its name depend on the mode."""
        return self._recipe is not None and not self._recipe.get("flow")

    def _owns(self, head: Head) -> bool:
        """Names such as "research" are shared, so the command line's note of its file or folder counts too."""
        is_ours = head.workflow == self.flow.name or (self._serves_research() and bool(head.recipe))
        return is_ours and self._agrees(head, "flow", "docs", "web")

    def _agrees(self, head: Head, *options: str) -> bool:
        ours, theirs = self._recipe, head.recipe
        if not ours or not theirs:
            return True
        return all(ours.get(it) == theirs.get(it) or _option(ours, it) == _option(theirs, it) for it in options)

    async def _is_stored(self, run: Run) -> bool:
        """Another process may have deleted it, and its id may since name another run."""
        head = await self.store.call(self.store.head, run.id)
        return head is not None and head.created == journal_of(run).head.created

    def _keep(self, run: Run) -> Run:
        known = self._open.get(run.id)
        if known and journal_of(known).head.created == journal_of(run).head.created:
            run = known
        self._open[run.id] = run
        if run not in self._activities:
            # Watched from the start, so that its models stream before any client has connected.
            run.watch(self._activities.setdefault(run, Activity()).note, tokens=True)
        self._recent.pop(run.id, None)
        self._recent[run.id] = run
        if len(self._recent) > _KEPT_OPEN:
            del self._recent[next(iter(self._recent))]
        return run

    @contextlib.asynccontextmanager
    async def _unused(self, run_id: str | None) -> AsyncIterator[None]:
        await self._refuse_used(run_id)
        try:
            yield
        except UsageError:
            await self._refuse_used(run_id)  # Another request may have taken the id meanwhile.
            raise

    async def _refuse_used(self, run_id: str | None) -> None:
        if run_id and run_id.endswith("/report"):
            raise UsageError(f"the run id '{run_id}' would be read as another run's report", "Choose another.")
        if run_id in (".", ".."):
            raise UsageError(f"the run id '{run_id}' would be read as a move to another address", "Choose another.")
        if run_id is not None and await self.store.call(self.store.head, checked_id(run_id)) is not None:
            raise RunBusy(f"the run id '{run_id}' is used", "Choose another, or leave it out.")


def _unknown(run_id: str) -> RunNotFound:
    """The store's own message has its path, which is no client's business."""
    return RunNotFound(f"there is no run '{run_id}' on this server", "Check the id.")


def queued_already(run: Run) -> RunBusy:
    return RunBusy(f"run '{run.id}' is waiting for its turn already", "Wait for it to pause or end, or cancel it.")


def _option(recipe: dict[str, Any], name: str) -> Any:
    """An older run's note lacks the options that came later, which is the same as having them off."""
    value = recipe.get(name) or None
    if name != "flow" or not (found := re.fullmatch(r"(.+)\.py(?:[:：](\w*))?", value or "")):
        return value
    # `app.py`, `./app.py:flow` and `app:flow` name one workflow.
    file = os.path.normpath(found[1]).removeprefix(recipe.get("directory", "") + os.sep)
    return f"{file.replace(os.sep, '.')}:{found[2] or 'flow'}"
