"""`run --watch`: the same command with `--reuse`, again whenever a source file, a prompt or a document is saved."""

import importlib.util
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from typer import Context
from watchfiles import watch

from troupeflow.cli import watched_run
from troupeflow.cli.failures import Exit
from troupeflow.cli.importing import file_in
from troupeflow.cli.terminal import say
from troupeflow.cli.used_files import UsedFiles, version
from troupeflow.state.errors import UsageError
from troupeflow.tools.documents.listing import documents

_POLL_MILLISECONDS = 200
_MOST_RUNS_IN_A_ROW = 3


def run_on_each_save(context: Context, task: str, flow: str | None, docs: str | None, out: str | None) -> None:
    """Each run has a process of its own, so that it imports the code as it is now."""
    words = ["run", *_options(context), "--reuse", "--", *filter(None, [flow]), task]
    file = file_in(flow)
    code = [Path.cwd(), file.parent if file and file.is_file() else Path.cwd()] if flow else []
    folder, result = (Path(name).expanduser().resolve() if name else None for name in (docs, out))
    folders, known = {*code, *filter(None, [folder])} or {Path.cwd()}, _versions(folder, result)
    used, exit_code, in_a_row = UsedFiles(), 0, 0
    # Watching begins before the first run, so that a save during any run is not missed.
    for number, changes in enumerate(watch(*folders, rust_timeout=_POLL_MILLISECONDS, yield_on_timeout=True)):
        saved = _changed(used.loaded)
        if not in_a_row:  # Or the run may have written them. A save of one that it uses shows in `used`.
            saved |= {name for _, name in changes if name.endswith(".py") and Path(name) != result}
        for name in sorted(opened := _changed(used.opened) - saved):
            say(
                f"warning: {name} has changed, but a step opens it, and a step that has finished keeps its result. "
                "Read the file at the top of your module, or run once without --watch and --reuse."
            )
        if exit_code == Exit.FAILED:  # The file may be why.
            saved |= opened
        if changes:
            before, known = known, _versions(folder, result)
            saved |= {name for name, *_ in before ^ known}
        if saved and in_a_row >= _MOST_RUNS_IN_A_ROW and not any(name.endswith(".py") for name in saved):
            say(f"warning: the run itself seems to change {min(saved)}. If it was you, save the file again.")
            saved.clear()
        if number and not saved:
            in_a_row = 0
            continue
        for name in sorted(saved):
            say(f"Changed: {name}")
            if name.endswith(".py"):  # Python would trust it after an edit of the same size within one second.
                Path(importlib.util.cache_from_source(name)).unlink(missing_ok=True)
        exit_code = _run(words, used)
        in_a_row += 1
        say("Waiting for a change. Ctrl-C stops.")


def _run(words: list[str], used: UsedFiles) -> int:
    """Brings `used` up to date, and gives the exit code."""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "used.json")
        ended = subprocess.run([sys.executable, "-m", watched_run.__name__, str(report), *words], check=False)
        now = UsedFiles.read(report)
    if now is None:
        return Exit.FAILED
    # A workflow that cannot be loaded has not got to all of its files, and a kept step opens nothing.
    used.loaded = used.loaded | now.loaded if ended.returncode == Exit.BAD_INPUT else now.loaded
    used.opened |= now.opened
    for versions in used.loaded, used.opened:
        versions |= {name: version(name) for name in now.written if name in versions}
    return ended.returncode


def _changed(versions: dict[str, str]) -> set[str]:
    """Since the last look."""
    changed = {name: now for name, before in versions.items() if (now := version(name)) != before}
    versions |= changed
    return set(changed)


def _versions(folder: Path | None, result: Path | None) -> set[tuple[str, int, int]]:
    """Of the documents. A store, a log or a result in their folder changes with each run, and would start the next."""
    if folder is None:
        return set()
    outputs = [it for it in map(os.fstat, (1, 2)) if it.st_ino]  # On Windows, a console's is 0, as is a listed file's.
    return {
        (str(folder / name), stat.st_size, stat.st_mtime_ns)
        for name, stat in documents(folder, skipped=lambda path, reason: None)
        if folder / name != result and not any(os.path.samestat(stat, output) for output in outputs)
    }


def _options(context: Context) -> list[str]:
    if context.params["run_id"] is not None:
        raise UsageError("--watch makes many runs, and --id names one", "Leave out --id.")
    given = [(it.opts[0], context.params[it.name]) for it in context.command.params if it.name]
    given = [(flag, it) for flag, it in given if flag.startswith("--") and flag not in ("--watch", "--reuse")]
    return [flag if it is True else f"{flag}={it}" for flag, it in given if it is not None and it is not False]
