"""Many runs of one workflow, under one budget."""

import asyncio
import contextlib
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Any

from troupeflow.engine.budget import Meter
from troupeflow.engine.dag import cancel_all
from troupeflow.journal.opening import Checkpointer, aopen_store
from troupeflow.journal.store import Store
from troupeflow.runs import changes
from troupeflow.runs.jobs import Job
from troupeflow.runs.run import Run, drive_run
from troupeflow.runs.setup import Flow, Live
from troupeflow.runs.stored_run import journal_of
from troupeflow.runs.tasks import budget_record, checked_id, creation_record, task_key
from troupeflow.state.errors import RunBusy, UsageError
from troupeflow.state.usage import Budget
from troupeflow.state.values import plain

_SECONDS_BETWEEN_LOOKS = 0.1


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
    from troupeflow.views.progress import batch_bar

    if budget is not None:
        budget_record(budget)
    pairs = _checked_pairs(tasks, ids)
    store = None if checkpointer is None else await aopen_store(checkpointer)
    hand_over = None if temporal is None else await _workers(flow, store, temporal, budget, live)
    stored = [await _stored(flow, task, run_id, store, live) for task, run_id in pairs]
    changed = [(run, changes.doubts(journal_of(run).ledger, flow, live)) for run in stored if run]
    changed = [(run, doubts) for run, doubts in changed if doubts]
    if changed and not reuse:
        what = f"{len(changed)} of the batch's runs keep results that this workflow might not give"
        changes.warn_of(what, changed[0][1], "To run what has changed, pass reuse=True; or choose new ids.")
    outdated = {run.id for run, _ in changed if reuse}
    how: dict[str, Any] = {"budget": budget, "initial": initial, "reuse": reuse}
    samples = _samples(pairs, variant) if store else [""] * len(pairs)
    runs: dict[int, tuple[Run, Job]] = {}

    async def prepared(number: int) -> tuple[Run, Job]:
        if number not in runs:
            run, (task, run_id) = stored[number], pairs[number]
            if run is None or run.id in outdated:
                run = await _created(flow, task, None if run else run_id, store, live, sample=samples[number], **how)
            runs[number] = run, Job.of(run)
        return runs[number]

    # A run is made when its turn comes. But with ids, a budget or reuse, what is stored at the start matters to all.
    is_all_new = ids is None and budget is None and not reuse
    ledgers = [] if is_all_new else [(await prepared(number))[0]._journal.ledger for number in range(len(pairs))]
    budget = budget or next((Budget(**ledger.budget) for ledger in ledgers if ledger.budget), None)
    meter = Meter(budget, ledgers) if budget else None
    waiting = deque(range(len(pairs)))

    async def finish(run: Run, job: Job) -> bool:
        """False while another process, which has the same batch, is doing this one."""
        if ids is not None and run.status != "done":
            await run.arefresh()
        if run.status == "done" or job.is_spent(run):
            return True
        if hand_over:
            await hand_over(run)
            return True
        if run.status != "running":
            with contextlib.suppress(RunBusy):
                await drive_run(run, warns=False, budget=budget, meter=meter)
                return True
        return False

    with batch_bar(len(pairs)) if progress else contextlib.nullcontext(lambda failed: None) as advance:

        async def work() -> None:
            while waiting:
                run, job = await prepared(number := waiting.popleft())
                if await finish(run, job):
                    advance(run.status == "failed")
                else:
                    waiting.append(number)
                    await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)

        workers = [asyncio.create_task(work()) for _ in range(min(max_parallel, len(pairs)))]
        try:
            await asyncio.gather(*workers)
        finally:
            await cancel_all([worker for worker in workers if not worker.done() and not worker.cancelling()])
            await asyncio.gather(*workers, return_exceptions=True)
    return [runs[number][0] for number in range(len(pairs))]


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
    tasks = list(tasks)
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


def _samples(pairs: list[tuple[Any, str | None]], variant: str) -> list[str]:
    """Each repeat of a task is a sample of its own, so that `reuse` does not make them copies of one."""
    repeats: Counter[str] = Counter()
    samples = []
    for task, _ in pairs:
        repeats[key := task_key(creation_record(task))] += 1
        samples.append(variant if repeats[key] == 1 else f"{variant}#{repeats[key]}")
    return samples


async def _stored(flow: Flow, task: Any, run_id: str | None, store: Store | None, live: Live) -> Run | None:
    if store is None or run_id is None or await store.call(store.head, run_id) is None:
        return None
    run = await Run.load(flow, run_id, checkpointer=store, **live)
    if plain(journal_of(run).ledger.creation["task"]) != plain(creation_record(task)["task"]):
        raise UsageError(
            f"the run id '{run_id}' is used by another task", "Keep each id with its task, or choose new ids."
        )
    return run


async def _created(flow: Flow, task: Any, run_id: str | None, store: Store | None, live: Live, **settings: Any) -> Run:
    """Or the run that another process with the same batch has just made."""
    while True:
        try:
            return await Run.create(flow, task, checkpointer=store, run_id=run_id, **settings, **live)
        except (UsageError, RunBusy) as refusal:
            if run := await _stored(flow, task, run_id, store, live):
                return run
            if isinstance(refusal, UsageError):
                raise
        await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
