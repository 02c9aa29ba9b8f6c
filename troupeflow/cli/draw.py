"""`troupeflow draw`."""

import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from troupeflow.cli import options
from troupeflow.cli.options import DEFAULT_CHECKPOINTER

Format = Literal["svg", "mermaid", "dot"]
_BY_SUFFIX: dict[str, Format] = {".svg": "svg", ".mmd": "mermaid", ".mermaid": "mermaid", ".dot": "dot", ".gv": "dot"}


def draw(
    target: Annotated[str, Argument(metavar="app.py:flow|ID", help="A workflow, or a stored run.")],
    out: options.OutOption = None,
    format: Annotated[
        Format | None,
        Option(
            "--format",
            "-f",
            metavar="FORMAT",
            help="svg, mermaid or dot. Default: by the ending of --out; mermaid on a terminal; else svg.",
        ),
    ] = None,
    timeline: Annotated[bool, Option("--timeline", help="Draw when each step of the run ran, as SVG.")] = False,
    flow: options.FlowOption = None,
    docs: Annotated[str | None, Option("--docs", metavar="DIR", help="The documents, if it needs them.")] = None,
    checkpointer: options.CheckpointerOption = DEFAULT_CHECKPOINTER,
) -> None:
    """Draw a workflow, or a run with each step's status, time and tokens."""
    from troupeflow.cli.destination import checked_out, deliver
    from troupeflow.cli.flows import Recipe
    from troupeflow.cli.importing import is_reference
    from troupeflow.cli.kept_runs import KeptRun, store_to_read
    from troupeflow.cli.rebuilding import rebuilt, recipe_of
    from troupeflow.runs.changes import stale_steps, warn_of
    from troupeflow.runs.stored_run import journal_of
    from troupeflow.state.errors import UsageError
    from troupeflow.views import drawing

    path = checked_out(out)
    format = format or _format_for(path, timeline)
    is_workflow = flow is None and is_reference(target) and not _is_a_run(target, checkpointer)
    if timeline and (is_workflow or format != "svg"):
        raise UsageError("a timeline is an SVG picture of a run", "Write: troupeflow draw ID --timeline --out run.svg.")
    if is_workflow:
        picture = Recipe.of(target, docs=docs).build().draw(format)
    elif timeline:
        picture = KeptRun.read(store_to_read(checkpointer), target).timeline()
    else:
        run = KeptRun.read(store_to_read(checkpointer), target)
        with rebuilt(run.head, recipe_of(run.head, flow=flow, docs=docs)) as workflow:
            picture = drawing.draw(workflow.outline(), run.drawn_events, format, run.status)
            if stale := stale_steps(journal_of(run).ledger, workflow):
                warn_of("the picture shows the workflow as it is now", stale, "The results are from before that.")
    if path or sys.stdout.isatty():
        deliver(picture, path)
    else:  # All three formats are UTF-8, whatever the terminal is.
        sys.stdout.buffer.write(f"{picture.rstrip()}\n".encode())
        sys.stdout.flush()


def _is_a_run(target: str, checkpointer: str) -> bool:
    """An id such as "nightly:1" has the form of a workflow's name. It is an id only if there is no such module."""
    from troupeflow.cli.kept_runs import store_to_read
    from troupeflow.state.errors import TroupeflowError

    source = target.partition(":")[0]
    package = source.partition(".")[0]
    if not package or source.lower().endswith(".py") or Path(package).is_dir() or Path(f"{package}.py").exists():
        return False
    try:
        if package in sys.modules or find_spec(package):
            return False
        store = store_to_read(checkpointer)
        return store.wait_for(store.head, target) is not None
    except TroupeflowError:
        return False


def _format_for(path: Path | None, timeline: bool) -> Format:
    from troupeflow.state.errors import UsageError

    if path is None:
        return "mermaid" if sys.stdout.isatty() and not timeline else "svg"
    if path.suffix.lower() not in _BY_SUFFIX:
        raise UsageError(f"cannot tell a format from '{path.name}'", "End it in .svg, .mmd or .dot, or add --format.")
    return _BY_SUFFIX[path.suffix.lower()]
