"""Runs a suite. Each trial is a stored run whose id comes from what was tried, so a second call does only the rest."""

import asyncio
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from itertools import count, dropwhile
from typing import Any

from troupeflow.engine.dag import cancel_all
from troupeflow.engine.outages import is_outage, tools_left_down
from troupeflow.evaluation.faults import FAULTS, Fault, FaultySearch, is_failed_search
from troupeflow.evaluation.suite import Case, Fact
from troupeflow.graphs.workflow import Workflow
from troupeflow.journal.store import Store
from troupeflow.runs.changes import doubts
from troupeflow.runs.jobs import was_cut_short
from troupeflow.runs.run import Run, drive_run
from troupeflow.runs.stored_run import journal_of
from troupeflow.state.errors import ModelError, UsageError
from troupeflow.state.usage import Budget
from troupeflow.state.values import as_text, fingerprint, gist_of
from troupeflow.tools.search.folder import FolderSearch, search_folder


@dataclass(frozen=True)
class Contender:
    name: str
    build: Callable[[FolderSearch], Workflow]
    recipe: Callable[[Case], dict[str, Any]]
    """What is stored with a case's runs. Another recipe makes other runs."""
    replans: bool = True
    searches: bool = True


@dataclass(frozen=True)
class Trial:
    case: Case
    fault: Fault | None
    repeat: int
    """Tells apart the lines of a suite that are the same."""


@dataclass(frozen=True)
class Outcome:
    run_id: str
    task: str
    fault: Fault | None
    success: bool
    why_not: str
    missing: list[Fact]
    replanned: bool
    """A failed search led to a replan."""
    tokens: int | None
    cost: float | None
    seconds: float
    outage: str = ""
    """Of a miss, an outage that the workflow went on without. To try only misses again would raise the score."""


def trials_of(cases: Sequence[Case], faults: bool, *, searches: bool = True) -> list[Trial]:
    """Each case once as it is, and once with a fault. The kinds of fault take turns."""
    seen: Counter[str] = Counter()
    trials = []
    for number, case in enumerate(cases):
        # To a workflow that is given no folder, lines with the same task are the same.
        seen[key := case.folder + case.task if searches else case.task] += 1
        trials += [Trial(case, fault, seen[key]) for fault in [None, FAULTS[number % len(FAULTS)]][: 1 + faults]]
    return trials


async def run_trials(
    contender: Contender,
    trials: Sequence[Trial],
    store: Store,
    *,
    label: str,
    budget: Budget | None,
    parallel: int,
    advance: Callable[[bool], None],
) -> list[Outcome]:
    """Raises if the model cannot be used, as that says nothing of the workflow."""
    searches = {folder: search_folder(folder) for folder in {trial.case.folder for trial in trials}}
    places = asyncio.Semaphore(parallel)

    async def attempt(trial: Trial) -> Outcome:
        async with places:
            outcome = _outcome(trial, await _run(contender, trial, searches[trial.case.folder], store, label, budget))
        advance(not outcome.success)
        return outcome

    attempts = [asyncio.create_task(attempt(trial)) for trial in trials]
    try:
        return await asyncio.gather(*attempts)
    finally:
        await cancel_all([each for each in attempts if not each.done() and not each.cancelling()])
        await asyncio.gather(*attempts, return_exceptions=True)


async def _run(
    contender: Contender, trial: Trial, search: FolderSearch, store: Store, label: str, budget: Budget | None
) -> Run:
    recipe = contender.recipe(trial.case)
    run_id = (
        f"{label}-{fingerprint([recipe, trial.case.task, trial.fault, trial.repeat, budget and asdict(budget)])[:12]}"
    )
    faulty = FaultySearch.of(search, trial.fault) if trial.fault else None
    flow = contender.build(faulty or search)
    run = await _stored_or_new(flow, trial.case.task, store, run_id, recipe)
    if faulty:
        for event in run.events:
            faulty.note(event)
        run.watch(faulty.note, tokens=False)
    # A run that was stopped just after an outage first fails with that one, as it was recorded.
    for _ in range(1 + was_cut_short(run)):
        if run.status != "done" and not run.pending and (run.status != "failed" or _is_no_verdict(trial, run)):
            await drive_run(run, budget=budget)
    if run.error and _is_no_verdict(trial, run):
        raise run.error
    return run


async def _stored_or_new(flow: Workflow, task: str, store: Store, stem: str, recipe: dict[str, Any]) -> Run:
    """A run that another version of the workflow made says nothing of this one, which gets the next free id."""
    run_id, versions = stem, count(2)
    while await store.call(store.head, run_id):
        run = await Run.load(flow, run_id, checkpointer=store)
        if not doubts(journal_of(run).ledger, flow):
            return run
        run_id = f"{stem}-{next(versions)}"
    return await Run.create(flow, task, checkpointer=store, run_id=run_id, recipe=recipe)


def _is_no_verdict(trial: Trial, run: Run) -> bool:
    """A wrong key or an outage is not the workflow's failure. An injected fault looks like one, but is."""
    return met_an_outage(run) and (trial.fault is None or isinstance(run.error, ModelError | UsageError))


def met_an_outage(run: Run) -> bool:
    error = run.error
    if error is None or isinstance(error, ModelError | UsageError) or error.fatal:
        return isinstance(error, ModelError | UsageError) and (error.fatal or error.passing)
    events = journal_of(run).ledger.events
    return is_outage(next((it for it in events[::-1] if it["type"] == "step_failed" and it["step"] == error.step), {}))


def outage_passed_over(run: Run, *, only_a_models: bool = False) -> str:
    """One that the run did not stop at: a competitor lost, an item was skipped, or an agent did without its tool."""
    if run.status not in ("done", "failed") or met_an_outage(run):
        return ""
    for path, step in journal_of(run).ledger.traces.items():
        own = [step.failure] if step.failure and path != (run.error and run.error.step) else []
        for failure in [*filter(is_outage, own), *tools_left_down(step.calls.values()).values()]:
            error = failure.get("error") or {}
            is_own = error.get("step") in (path, None)  # The patterns around a step repeat its error.
            if is_own and (error.get("type") == ModelError.__name__ or not only_a_models):
                return f"step '{path}': {error.get('cause')}"
    return ""


def _outcome(trial: Trial, run: Run) -> Outcome:
    missing, why_not = [], ""
    if run.status != "done":
        why_not = str(run.error or journal_of(run).ledger.ending.get("text") or run.status)
    elif blank := _steps_without_output(run):
        why_not = f"no output from {', '.join(blank)}"
    elif missing := trial.case.missing_from(_words_of(gist_of(run.output))):
        why_not = f"it lacks {as_text(missing)}"
    if outage := why_not and outage_passed_over(run, only_a_models=bool(trial.fault)):
        why_not = f"after an outage in {outage}; {why_not}"
    after_the_fault = dropwhile(lambda event: not is_failed_search(event), run.events)
    replanned = any(
        event.type == "step_started" and (event.step or "").rpartition("/")[2].startswith(("@reflect", "@replan"))
        for event in after_the_fault
    )
    seconds = sum(end - start for start, end in journal_of(run).ledger.spans)
    usage = run.usage
    return Outcome(
        run.id,
        trial.case.task,
        trial.fault,
        not why_not,
        why_not,
        missing,
        replanned,
        usage.tokens,
        usage.cost,
        seconds,
        outage,
    )


def _words_of(result: Any) -> str:
    """JSON writes a line break as an escape, whose letter would join the next word."""
    text = as_text(result)
    return text if isinstance(result, str) else re.sub(r"\\(.)", lambda it: " " if it[1] in "nrt" else it[0], text)


def _steps_without_output(run: Run) -> list[str]:
    plans = {event.step: event.plan for event in run.events if event.plan}
    paths = [f"{owner}/{step.id}" if owner else step.id for owner, plan in plans.items() for step in plan.steps]
    workspace = run.workspace
    return [path for path in paths if path not in workspace or workspace[path].value in (None, "", [], {})]
