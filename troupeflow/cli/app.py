"""The commands, by name."""

from typing import Annotated

import typer

from troupeflow.cli.browse import delete, runs, show
from troupeflow.cli.chat import chat
from troupeflow.cli.draw import draw
from troupeflow.cli.evaluate import evaluate
from troupeflow.cli.failures import Commands
from troupeflow.cli.run import resume, run
from troupeflow.cli.serve import serve, worker

# Help is plain text: Rich's would take longer to import than all the rest of `--help`.
app = typer.Typer(
    cls=Commands,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for command in (run, chat, resume, runs, show, delete, draw, serve, worker):
    app.command()(command)
app.command("eval")(evaluate)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"troupeflow {version('troupeflow')}")
        raise typer.Exit


@app.callback()
def troupeflow(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Multi-agent workflows that you can step through, edit and re-run.

    \b
    troupeflow run "Compare Larkspur and Tidewire" --docs examples/docs
    troupeflow run app.py:flow "Should we move to Postgres?"
    """


def main() -> None:
    # On Windows, Typer would expand the `?` and `*` of a task as a file pattern.
    typer.main.get_command(app).main(prog_name="troupeflow", windows_expand_args=False)
