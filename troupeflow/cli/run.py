"""`troupeflow run` and `troupeflow resume`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Option

from troupeflow.cli import options
from troupeflow.cli.options import DEFAULT_CHECKPOINTER
from troupeflow.cli.terminal import read_input, say

if TYPE_CHECKING:
    from troupeflow.state.usage import Budget


def run(
    context: Context,
    words: Annotated[
        list[str],
        Argument(metavar='[app.py:flow] "TASK"', help="The task, in quotes; - reads it from standard input."),
    ],
    docs: options.DocsOption = None,
    web: options.WebOption = False,
    model: options.ModelOption = None,
    mode: options.ModeOption = None,
    approve_plan: options.ApprovePlanOption = False,
    verify: options.VerifyOption = False,
    embeddings: options.EmbeddingsOption = None,
    out: options.OutOption = None,
    as_events: options.EventsOption = False,
    quiet: options.QuietOption = False,
    run_id: Annotated[str | None, Option("--id", metavar="ID", help="Name the run.")] = None,
    reuse: Annotated[bool, Option("--reuse", help="Keep what is unchanged from the last run on this task.")] = False,
    watch: Annotated[bool, Option("--watch", help="As --reuse, and again each time a source file is saved.")] = False,
    checkpointer: options.CheckpointerOption = DEFAULT_CHECKPOINTER,
    max_tokens: options.MaxTokensOption = None,
    max_calls: options.MaxCallsOption = None,
    max_cost: options.MaxCostOption = None,
    max_seconds: options.MaxSecondsOption = None,
) -> None:
    """Research a task and print a cited report, or run your own workflow."""
    reference, task = _flow_and_task(words)
    if watch:
        from troupeflow.cli.watching import run_on_each_save

        run_on_each_save(context, task, reference, docs, out)
        return

    from troupeflow.cli.destination import checked_out, would_be_searched
    from troupeflow.cli.driving import Sitting
    from troupeflow.cli.flows import Recipe
    from troupeflow.cli.kept_runs import store_to_write
    from troupeflow.cli.next_command import NextCommand
    from troupeflow.journal.background import blocking
    from troupeflow.runs.run import Run

    budget, path = budget_of(max_tokens, max_calls, max_cost, max_seconds), checked_out(out)
    recipe = Recipe.of(
        reference,
        docs=docs,
        web=web,
        model=model,
        mode=mode,
        approve_plan=approve_plan,
        verify=verify,
        embeddings=embeddings,
    )
    flow = recipe.build()
    recipe.check_model()
    if path and recipe.docs and would_be_searched(path, Path(recipe.docs)):
        say(f"warning: {out} is in the searched folder, so later runs may cite it as a source. Write it elsewhere.")
    store, stored = store_to_write(checkpointer), recipe.model_dump(mode="json")
    how: dict[str, Any] = {"run_id": run_id, "budget": budget, "reuse": reuse, "recipe": stored}
    started = blocking(Run.create(flow, task, checkpointer=store, **how))
    if not quiet:
        reused = f", reusing {started.parent}" if started.parent else ", with no earlier run on this task to reuse"
        say(f"Run {started.id}{reused if reuse else ''}")
    next_command = NextCommand(checkpointer, {"--out": path, "--json": as_events})
    asks = sys.stdin.isatty() and sys.stderr.isatty()
    Sitting(store, next_command, path, as_events, quiet, asks).drive(started)


def resume(
    run_id: options.RunIdArgument,
    flow: options.FlowOption = None,
    docs: Annotated[str | None, Option("--docs", metavar="DIR", help="The documents, if they have moved.")] = None,
    model: Annotated[str | None, Option("--model", metavar="NAME", help="Go on with another model.")] = None,
    out: options.OutOption = None,
    as_events: options.EventsOption = False,
    quiet: options.QuietOption = False,
    checkpointer: options.CheckpointerOption = DEFAULT_CHECKPOINTER,
    max_tokens: options.MaxTokensOption = None,
    max_calls: options.MaxCallsOption = None,
    max_cost: options.MaxCostOption = None,
    max_seconds: options.MaxSecondsOption = None,
    no_budget: Annotated[bool, Option("--no-budget", help="Drop the limits given earlier.")] = False,
) -> None:
    """Go on with a paused, failed or interrupted run, and answer its questions.

    Finished steps are not paid for again. Limits count the run's whole life.
    """
    from troupeflow.cli.destination import checked_out
    from troupeflow.cli.driving import Sitting
    from troupeflow.cli.kept_runs import KeptRun, expect_no_classes, store_to_read
    from troupeflow.cli.next_command import NextCommand
    from troupeflow.cli.rebuilding import rebuilt, recipe_of
    from troupeflow.state.errors import RunBusy
    from troupeflow.state.usage import Budget

    path, store = checked_out(out), store_to_read(checkpointer)
    kept = KeptRun.read(store, run_id)
    repeated = {"--flow": flow, "--docs": docs, "--model": model, "--out": path, "--json": as_events}
    sitting = Sitting(store, NextCommand(checkpointer, repeated), path, as_events, quiet, asks=True)
    if kept.status == "running":
        raise RunBusy(f"run '{run_id}' is running in another process", "Wait for it to end, or stop that process.")
    if kept.status == "done":
        say(f"Run {run_id} is done already.")
        expect_no_classes()
        sitting.conclude(kept)
        return
    limits = _given(tokens=max_tokens, calls=max_calls, cost=max_cost, seconds=max_seconds)
    budget = Budget(**({} if no_budget else kept.limits) | limits) if limits or no_budget else None
    recipe = recipe_of(kept.head, flow=flow, docs=docs, model=model)
    with rebuilt(kept.head, recipe) as workflow:
        recipe.check_model()
        sitting.drive(workflow.load(run_id, checkpointer=store), budget)


def budget_of(tokens: int | None, calls: int | None, cost: float | None, seconds: float | None) -> "Budget | None":
    from troupeflow.state.usage import Budget

    limits = _given(tokens=tokens, calls=calls, cost=cost, seconds=seconds)
    return Budget(**limits) if limits else None


def _given(**limits: float | None) -> dict[str, Any]:
    return {name: limit for name, limit in limits.items() if limit is not None}


def _flow_and_task(words: list[str]) -> tuple[str | None, str]:
    from troupeflow.cli.importing import is_reference
    from troupeflow.state.errors import UsageError

    if len(words) > 2 or (len(words) == 2 and not is_reference(words[0]) and ":" not in words[0]):
        if len(words) == 2 and is_reference(words[1]):
            remedy = f'Write the workflow first: troupeflow run {words[1]} "TASK".'
            raise UsageError(f"{words[1]} comes after the task", remedy)
        quotes = "ASCII quotes, not “…”" if "“" in "".join(words) else "quotes"
        raise UsageError("the task is in several pieces", f'Put it in {quotes}: troupeflow run [app.py:flow] "TASK".')
    if len(words) == 1 and is_reference(words[0]):
        raise UsageError(f"{words[0]} was given no task", f'Write: troupeflow run {words[0]} "TASK".')
    task = read_input(whole=True).strip() if words[-1] == "-" else words[-1]
    if not task.strip():
        raise UsageError("the task is empty", "Say in a sentence what should be done.")
    return (words[0] if len(words) == 2 else None), task
