"""`troupeflow run --watch`: the same command with `--reuse`, again whenever a source file or a document is saved."""

import importlib.util
import subprocess
import sys
from pathlib import Path

from typer import Context
from watchfiles import Change, DefaultFilter, watch

from troupeflow.cli.terminal import say
from troupeflow.state.errors import UsageError

_POLL_MILLISECONDS = 200


def run_on_each_save(context: Context, task: str, flow: str | None, docs: str | None, out: str | None) -> None:
    """Each run has a process of its own, so that it imports the code as it is now."""
    command = [
        sys.executable,
        "-m",
        "troupeflow",
        "run",
        *_options(context),
        "--reuse",
        "--",
        *filter(None, [flow]),
        task,
    ]
    file = Path((flow or "").rpartition(":")[0] or flow or ".").expanduser()
    code = [Path.cwd(), file.resolve().parent if file.is_file() else Path.cwd()] if flow else []
    documents, is_wanted = Path(docs).expanduser().resolve() if docs else None, DefaultFilter()
    result = Path(out).expanduser().resolve() if out else None

    def matters(change: Change, name: str) -> bool:
        path = Path(name)
        is_document = documents is not None and path.is_relative_to(documents) and ".troupeflow" not in path.parts
        return is_wanted(change, name) and path != result and (path.suffix == ".py" or is_document)

    folders = {*code, *filter(None, [documents])} or {Path.cwd()}
    # Watching begins before the first run, so that a save during any run is not missed.
    saves = watch(*folders, watch_filter=matters, rust_timeout=_POLL_MILLISECONDS, yield_on_timeout=True)
    for number, changes in enumerate(saves):
        if number and not changes:
            continue
        for name in sorted({name for _, name in changes}):
            say(f"Changed: {name}")
            if name.endswith(".py"):  # Python would trust it after an edit of the same size within one second.
                Path(importlib.util.cache_from_source(name)).unlink(missing_ok=True)
        subprocess.run(command, check=False)
        say("Waiting for a change. Ctrl-C stops.")


def _options(context: Context) -> list[str]:
    if context.params["run_id"] is not None:
        raise UsageError("--watch makes many runs, and --id names one", "Leave out --id.")
    given = [(it.opts[0], context.params[it.name]) for it in context.command.params if it.name]
    given = [(flag, it) for flag, it in given if flag.startswith("--") and flag not in ("--watch", "--reuse")]
    return [flag if it is True else f"{flag}={it}" for flag, it in given if it is not None and it is not False]
