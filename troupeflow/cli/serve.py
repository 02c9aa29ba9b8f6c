"""`troupeflow serve` and `troupeflow worker`."""

from typing import Annotated

from typer import Option

from troupeflow.cli import options
from troupeflow.cli.options import DEFAULT_CHECKPOINTER
from troupeflow.cli.run import budget_of
from troupeflow.cli.terminal import say

_MaxRunning = Annotated[int, Option("--max-running", metavar="N", min=1, help="How many runs execute at once.")]


def serve(
    flow: options.FlowArgument = None,
    docs: options.DocsOption = None,
    web: options.WebOption = False,
    model: options.ModelOption = None,
    mode: options.ModeOption = None,
    approve_plan: options.ApprovePlanOption = False,
    verify: options.VerifyOption = False,
    embeddings: options.EmbeddingsOption = None,
    host: Annotated[str, Option("--host", metavar="ADDRESS", help="Any but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, Option("--port", metavar="N", min=0, max=65535, help="0 takes a free one.")] = 8000,
    token: Annotated[
        str | None,
        Option("--token", metavar="TOKEN", envvar="TROUPEFLOW_TOKEN", help="Better set as TROUPEFLOW_TOKEN."),
    ] = None,
    allow_host: Annotated[
        list[str] | None, Option("--allow-host", metavar="NAME", help="A name that clients use for this server.")
    ] = None,
    checkpointer: options.CheckpointerOption = DEFAULT_CHECKPOINTER,
    temporal: Annotated[str | None, Option("--temporal", metavar="HOST:PORT", help="Hand runs to workers.")] = None,
    max_running: _MaxRunning = 256,
    max_queued: Annotated[int, Option("--max-queued", metavar="N", min=0, help="How many more may wait.")] = 1000,
    max_rate: Annotated[int, Option("--max-rate", metavar="N", min=1, help="How many requests a second.")] = 5000,
    max_tokens: options.MaxTokensOption = None,
    max_calls: options.MaxCallsOption = None,
    max_cost: options.MaxCostOption = None,
    max_seconds: options.MaxSecondsOption = None,
) -> None:
    """Serve a workflow over HTTP and WebSocket, with a web page. Limits hold for each run."""
    from troupeflow.cli.flows import Recipe
    from troupeflow.cli.kept_runs import store_to_write
    from troupeflow.serving.app import create_app
    from troupeflow.serving.listening import listen, run_server

    recipe = Recipe.of(
        flow,
        docs=docs,
        web=web,
        model=model,
        mode=mode,
        approve_plan=approve_plan,
        verify=verify,
        embeddings=embeddings,
    )
    with listen(host, port, token) as listener:
        workflow = recipe.build()
        if temporal is None:
            recipe.check_model()
        app = create_app(
            workflow,
            checkpointer=store_to_write(checkpointer),
            token=token,
            hosts=[host, *(allow_host or ())],
            budget=budget_of(max_tokens, max_calls, max_cost, max_seconds),
            max_running=max_running,
            max_queued=max_queued,
            max_rate=max_rate,
            temporal=temporal,
        )
        app.state.recipe = recipe.model_dump(mode="json")
        run_server(app, listener, lambda url: say(f"Serving {workflow.name} at {url} (Ctrl-C stops it)"))


def worker(
    temporal: Annotated[str, Option("--temporal", metavar="HOST:PORT", help="The Temporal server.")],
    flow: options.FlowArgument = None,
    docs: options.DocsOption = None,
    web: options.WebOption = False,
    model: options.ModelOption = None,
    mode: options.ModeOption = None,
    approve_plan: options.ApprovePlanOption = False,
    verify: options.VerifyOption = False,
    embeddings: options.EmbeddingsOption = None,
    checkpointer: options.CheckpointerOption = DEFAULT_CHECKPOINTER,
    max_running: _MaxRunning = 32,
) -> None:
    """Take runs from Temporal and execute them. The checkpointer is the PostgreSQL database that all share."""
    import asyncio

    from troupeflow.cli.flows import Recipe
    from troupeflow.journal.opening import open_store
    from troupeflow.serving.worker import work
    from troupeflow.state.errors import UsageError

    if "://" not in checkpointer:
        raise UsageError("workers share their runs through PostgreSQL", "Add --checkpointer postgresql://….")
    recipe = Recipe.of(
        flow,
        docs=docs,
        web=web,
        model=model,
        mode=mode,
        approve_plan=approve_plan,
        verify=verify,
        embeddings=embeddings,
    )
    workflow = recipe.build()
    recipe.check_model()

    def announce(queue: str) -> None:
        say(f"Taking runs from {queue} (Ctrl-C stops it)")

    asyncio.run(work(workflow, open_store(checkpointer), temporal, max_running, announce))
