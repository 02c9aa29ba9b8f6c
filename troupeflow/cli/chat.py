"""`troupeflow chat`."""

import contextlib
import sys
import uuid
from typing import Annotated, Any

import typer
from typer import Option

from troupeflow.cli import options
from troupeflow.cli.options import DEFAULT_CHECKPOINTER
from troupeflow.cli.run import budget_of
from troupeflow.cli.terminal import read_input, say


def chat(
    flow: options.FlowArgument = None,
    thread: Annotated[str | None, Option("--thread", metavar="NAME", help="Go on with this conversation.")] = None,
    docs: options.DocsOption = None,
    web: options.WebOption = False,
    model: options.ModelOption = None,
    mode: options.ModeOption = None,
    checkpointer: options.CheckpointerOption = DEFAULT_CHECKPOINTER,
    max_tokens: options.MaxTokensOption = None,
    max_calls: options.MaxCallsOption = None,
    max_cost: options.MaxCostOption = None,
    max_seconds: options.MaxSecondsOption = None,
) -> None:
    """Talk to a workflow, a line for each turn. Ctrl-D ends the conversation.

    Limits hold for each turn.
    """
    from troupeflow.cli.driving import Sitting
    from troupeflow.cli.failures import Exit
    from troupeflow.cli.flows import Recipe
    from troupeflow.cli.kept_runs import store_to_write
    from troupeflow.cli.next_command import NextCommand
    from troupeflow.journal.background import blocking
    from troupeflow.runs.run import Run

    recipe = Recipe.of(flow, docs=docs, web=web, model=model, mode=mode)
    workflow, name = recipe.build(), thread or uuid.uuid4().hex[:8]
    recipe.check_model()
    store, budget = store_to_write(checkpointer), budget_of(max_tokens, max_calls, max_cost, max_seconds)
    sitting = Sitting(store, NextCommand(checkpointer, {}), None, as_events=False, quiet=True, asks=True)
    how: dict[str, Any] = {"checkpointer": store, "thread": name, "recipe": recipe.model_dump(mode="json")}
    say(f"To go on with this conversation later, add: --thread {name}")
    for head in store.wait_for(lambda: store.heads(1, thread=name)):
        if (last := workflow.load(head.run_id, checkpointer=store)).status in ("ready", "paused"):
            say(f"The last turn has not finished: {head.task}")
            sitting.drive(last, budget)
    has_failed = False
    while (line := _next_line()) is not None:
        if line:
            run = blocking(Run.create(workflow, line, budget=budget, **how))
            try:
                sitting.drive(run)
                has_failed = False
            except typer.Exit as stop:
                if stop.exit_code != Exit.FAILED:  # A turn that failed is left out, and the conversation goes on.
                    raise
                has_failed = True
    if has_failed and not sys.stdin.isatty():  # A script has no other way to know.
        raise typer.Exit(Exit.FAILED)


def _next_line() -> str | None:
    if sys.stdin.isatty():
        print("> ", end="", file=sys.stderr, flush=True)
    with contextlib.suppress(KeyboardInterrupt):
        if line := read_input():
            return line.strip()
    return None
