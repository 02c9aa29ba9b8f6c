"""Many runs of one workflow, under one budget."""

import asyncio
import contextlib
import warnings
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from troupeflow.engine.budget import Meter
from troupeflow.engine.dag import cancel_all
from troupeflow.journal.opening import Checkpointer, aopen_store
from troupeflow.journal.store import Store
from troupeflow.runs import changes
from troupeflow.runs.jobs import Job
from troupeflow.runs.peers import Peers
from troupeflow.runs.reuse import warn_of_uncompared
from troupeflow.runs.run import Run, drive_run
from troupeflow.runs.setup import Flow, Live
from troupeflow.runs.stored_run import journal_of
from troupeflow.runs.tasks import budget_record, checked_id, checked_initial, creation_record, task_key
from troupeflow.state.errors import RunBusy, UsageError
from troupeflow.state.messages import senders_in
from troupeflow.state.text import dumps
from troupeflow.state.usage import Budget
from troupeflow.state.values import has_inner_set, in_one_order, restore

_SECONDS_BETWEEN_LOOKS = 0.1
_GIVEN = {
    "conversation": "its conversation changed",
    "attachments": "its attachments changed",
    "initial": "its `initial` changed",
}


async def run_batch(
    flow: Flow,
    tasks: Iterable[Any],
    ids: Sequence[str] | None,
    max_parallel: int,
    checkpointer: Checkpointer,
    budget: Budget | None,
    initial: Mapping[str, Any] | None,
    reuse: bool,
    progress: bool,
    temporal: str | None,
    live: Live,
    variant: str = "",
) -> list[Run]:
    """`variant` keeps these runs apart from those of another workflow with the same name."""
    if budget is not None:
        budget_record(budget)
    pairs = _checked_pairs(tasks, ids)
    store = None if checkpointer is None else await aopen_store(checkpointer)
    hand_over = None if temporal is None else await _workers(flow, store, temporal, budget, live)
    runs = _Runs(flow, pairs, store, live, variant, budget, initial, reuse)
    async with Peers(store, [run_id for _, run_id in pairs if run_id]).joined() as peers:
        await runs.load_stored()
        await _finish_all(runs, peers, hand_over, max_parallel, progress)
    return [run for run, _ in runs.made]


async def _finish_all(
    runs: "_Runs",
    peers: Peers,
    hand_over: Callable[[Run], Awaitable[None]] | None,
    max_parallel: int,
    progress: bool,
) -> None:
    from troupeflow.views.progress import batch_bar

    pairs, ledgers = runs.pairs, [journal_of(run).ledger for run in runs.kept.values()]
    budget = runs.budget or next((Budget(**ledger.budget) for ledger in ledgers if ledger.budget), None)
    meter = Meter(budget, ledgers) if budget else None
    waiting, is_shared = deque(range(len(pairs))), runs.store is not None and any(run_id for _, run_id in pairs)
    if meter and not peers.is_first:
        notice = "Another call is working on this batch, and each counts only its own spending against the budget."
        warnings.warn(f"{notice} Together they can spend more.", stacklevel=1)

    async def finish(run: Run, job: Job) -> bool:
        """False while another process, which has the same batch, is doing this one."""
        if is_shared and run.status != "done":
            await run.arefresh()
        if run.status == "done" or job.is_spent(run):
            return True
        if run.status in ("failed", "cancelled") and not peers.is_first:
            return not await peers.first_is_working()
        if hand_over:
            await hand_over(run)
            return True
        if run.status != "running":
            with contextlib.suppress(RunBusy):
                await drive_run(run, warns=False, budget=budget, meter=meter, unless=lambda: job.is_spent(run))
                return True
        return False

    async def store_all() -> None:
        for number in range(len(pairs)):
            await runs.at(number)

    with batch_bar(len(pairs)) if progress else contextlib.nullcontext(lambda failed: None) as advance:

        async def work() -> None:
            while waiting:
                run, job = await runs.at(number := waiting.popleft())
                if await finish(run, job):
                    advance(run.status == "failed")
                else:
                    waiting.append(number)
                    await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)

        workers = [asyncio.create_task(work()) for _ in range(min(max_parallel, len(pairs)))]
        if is_shared:  # A caller may load or cancel a run by its id before its turn has come.
            workers.append(asyncio.create_task(store_all()))
        try:
            await asyncio.gather(*workers)
        finally:
            await cancel_all([worker for worker in workers if not worker.done() and not worker.cancelling()])
            await asyncio.gather(*workers, return_exceptions=True)


@dataclass
class _Runs:
    """A batch's runs. New ones are stored in order as they are asked for, so that the first need not wait for all."""

    flow: Flow
    pairs: list[tuple[Any, str | None]]
    store: Store | None
    live: Live
    variant: str
    budget: Budget | None
    initial: Mapping[str, Any] | None
    reuse: bool

    def __post_init__(self) -> None:
        self.kept: dict[str, Run] = {}
        """Those that an earlier call stored, and that this one goes on with."""
        self.made: list[tuple[Run, Job]] = []
        self._setup = self.flow.setup(**self.live)
        self._outdated: set[str] = set()
        self._repeats: Counter[str] = Counter()
        self._making = asyncio.Lock()

    async def load_stored(self) -> None:
        """Before anything runs, since an id may turn out to be another task's."""
        tasks = {run_id: task for task, run_id in self.pairs if run_id is not None}
        used = await self.store.call(self.store.used_ids, list(tasks)) if self.store and tasks else []
        self.kept = {run_id: await self._loaded(run_id, tasks[run_id]) for run_id in used}
        changed = {run_id: it for run_id, run in self.kept.items() if (it := self._doubts(run, tasks[run_id]))}
        if self.reuse:
            self._outdated = set(changed)
            self.kept = {run_id: run for run_id, run in self.kept.items() if run_id not in changed}
            for ledger in (journal_of(run).ledger for run in self.kept.values()):
                warn_of_uncompared(ledger, changes.Definitions(self.flow, ledger), self._setup)
        elif changed:
            what = f"{len(changed)} of the batch's runs keep results that this workflow might not give"
            remedy = "To run what has changed, pass reuse=True; or choose new ids."
            changes.warn_of(what, next(iter(changed.values())), remedy)

    async def at(self, number: int) -> tuple[Run, Job]:
        while len(self.made) <= number:
            async with self._making:
                if len(self.made) <= number:
                    self.made.append(await self._make(*self.pairs[len(self.made)]))
        return self.made[number]

    async def _make(self, task: Any, run_id: str | None) -> tuple[Run, Job]:
        sample = self._sample(task) if self.store else ""
        if run_id in self.kept:
            return self.kept[run_id], Job.of(self.kept[run_id])
        run_id = None if run_id in self._outdated else run_id
        how: dict[str, Any] = {"budget": self.budget, "initial": self.initial, "reuse": self.reuse, **self.live}
        while True:
            try:
                run = await Run.create(self.flow, task, checkpointer=self.store, run_id=run_id, sample=sample, **how)
                return run, Job.of(run)
            except (UsageError, RunBusy) as refusal:
                if self.store and run_id and run_id in await self.store.call(self.store.used_ids, [run_id]):
                    # Another process with the same batch has made it. If it has failed there, it is not tried again.
                    run = await self._loaded(run_id, task)
                    return run, Job.of(run) if run.status == "ready" else Job(run_id, after=0)
                if isinstance(refusal, UsageError):
                    raise
            await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)

    def _sample(self, task: Any) -> str:
        """Each repeat of a task is a sample of its own, so that `reuse` does not make them copies of one."""
        self._repeats[key := task_key(creation_record(task))] += 1
        return self.variant if self._repeats[key] == 1 else f"{self.variant}#{self._repeats[key]}"

    async def _loaded(self, run_id: str, task: Any) -> Run:
        run = await Run.load(self.flow, run_id, checkpointer=self.store, **self.live)
        stored, given = (in_one_order(it["task"]) for it in (journal_of(run).ledger.creation, creation_record(task)))
        if stored != given and dumps(stored) != dumps(given):  # No NaN equals another.
            raise UsageError(
                f"the run id '{run_id}' is used by another task", "Keep each id with its task, or choose new ids."
            )
        return run

    def _doubts(self, run: Run, task: Any) -> dict[str, str]:
        ledger, setup = journal_of(run).ledger, self._setup
        now = creation_record(task) | checked_initial(setup.schema, self.initial or {}, {})
        for part, why in _GIVEN.items():
            old, new = ledger.creation.get(part), now.get(part)
            if old != new and not (has_inner_set(old) and restore(old) == restore(new)):
                return {self.flow.name: why}
        if "senders" in ledger.creation and senders_in(ledger.creation) != senders_in(now):
            return {self.flow.name: "the id or the name of a message changed"}
        return changes.doubts(ledger, self.flow, setup.live)


async def _workers(
    flow: Flow, store: Store | None, address: str, budget: Budget | None, live: Live
) -> Callable[[Run], Awaitable[None]]:
    """Gives the function that has a worker drive a run, and waits for that."""
    from troupeflow.runs.temporal import Workers

    if passed := [name for name, value in {"budget": budget, **live}.items() if value is not None]:
        given = "one budget cannot be shared with" if budget is not None else f"`{passed[0]}` cannot be sent to"
        raise UsageError(f"{given} workers in other processes", "Leave it out, or leave out `temporal`.")
    workers = await Workers.connect(address, store, flow.name)
    await workers.warn_if_absent()

    async def hand_over(run: Run) -> None:
        await workers.hand(Job.of(run))
        await workers.wait(run.id)
        await run.arefresh()

    return hand_over


def _checked_pairs(tasks: Iterable[Any], ids: Sequence[str] | None) -> list[tuple[Any, str | None]]:
    """All is checked before anything is run or stored."""
    if isinstance(tasks, str | Mapping):
        raise UsageError("batch takes a list of tasks", "For one task, call run.")
    refuse_a_table(tasks, "tasks")
    tasks = [
        {key: _listed(part) for key, part in task.items()} if type(task) is dict else _listed(task) for task in tasks
    ]
    for number, task in enumerate(tasks, 1):
        try:
            creation_record(task)
        except UsageError as error:
            raise UsageError(f"task {number} of the batch: {error.cause}", error.remedy) from None
    if ids is None:
        return [(task, None) for task in tasks]
    checked = [checked_id(run_id) for run_id in ids]
    if not len(set(checked)) == len(checked) == len(tasks):
        raise UsageError(f"there are {len(tasks)} tasks and {len(set(checked))} different ids", "Give one id a task.")
    return list(zip(tasks, checked, strict=True))


def _listed(value: Any) -> Any:
    """A task is read several times, and an iterator would be empty after the first."""
    return restore(creation_record(value)["task"]) if isinstance(value, Iterator) else value


def refuse_a_table(rows: object, what: str) -> None:
    """Going through a DataFrame gives its column names. A database's query has a method `columns`, and gives rows."""
    if not callable(getattr(rows, "columns", list)):
        raise UsageError(f"the {what} are a table", 'Give its rows as dicts, as pandas\' to_dict("records") does.')
