"""`troupeflow runs`, `show` and `delete`. None of them imports the code that a run names."""

import os
import re
import time
from typing import Annotated, Literal

from typer import Argument, Option

from troupeflow.cli import options
from troupeflow.cli.options import DEFAULT_CHECKPOINTER
from troupeflow.cli.terminal import print_event, print_json, print_text, say

AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
# There is no "m": someone who meant months would lose all their runs.
_UNITS = {
    "s second seconds": 1,
    "min minute minutes": 60,
    "h hour hours": 3600,
    "d day days": 86_400,
    "w week weeks": 604_800,
}


def runs(
    limit: Annotated[int, Option("--limit", "-n", metavar="N", min=1, help="List this many.")] = 20,
    status: Annotated[
        Literal["ready", "running", "paused", "done", "failed", "cancelled"] | None,
        Option("--status", metavar="STATUS", help="Only ready, running, paused, done, failed or cancelled ones."),
    ] = None,
    as_json: AsJson = False,
    checkpointer: options.CheckpointerOption = DEFAULT_CHECKPOINTER,
) -> None:
    """List the stored runs, newest first."""
    from troupeflow.cli import summaries
    from troupeflow.cli.kept_runs import standing_heads, store_to_read
    from troupeflow.runs.run_data import head_data

    none_yet = checkpointer == DEFAULT_CHECKPOINTER and not os.path.exists(checkpointer)
    heads = [] if none_yet else standing_heads(store_to_read(checkpointer), limit + 1, status)
    if as_json:
        print_json([head_data(head) for head in heads[:limit]], indent=2)
    elif heads:
        print_text(summaries.runs_table(heads[:limit]))
    else:
        say(f"No {status} runs." if status else 'No runs yet. Start one with: troupeflow run "TASK" --docs DIR')
    if len(heads) > limit:
        say("There are older runs. Raise --limit to list them.")


def show(
    run_id: options.RunIdArgument,
    step: Annotated[str | None, Argument(metavar="[STEP]", help="Show this step's input, prompt and result.")] = None,
    out: Annotated[
        str | None, Option("--out", "-o", metavar="FILE", help="Write only the result; - prints it.")
    ] = None,
    as_json: AsJson = False,
    events: Annotated[bool, Option("--events", help="Print the stored events, one JSON object a line.")] = False,
    checkpointer: options.CheckpointerOption = DEFAULT_CHECKPOINTER,
) -> None:
    """Show a run's steps, usage, open questions and result."""
    from troupeflow.cli import summaries
    from troupeflow.cli.destination import checked_out
    from troupeflow.cli.kept_runs import KeptRun, expect_no_classes, store_to_read
    from troupeflow.cli.next_command import NextCommand
    from troupeflow.cli.results import deliver_result, say_marks
    from troupeflow.runs.run_data import run_data
    from troupeflow.state.errors import UsageError

    if (out is not None) + as_json + events > 1 or (step is not None and (out is not None or events)):
        raise UsageError("those options ask for different things", "Give one of STEP, --out, --json and --events.")
    expect_no_classes()
    run = KeptRun.read(store_to_read(checkpointer), run_id)
    resume = NextCommand(checkpointer, {}).resume(run_id, run.options_to_go_on())
    if out is not None:
        if run.status != "done":
            raise UsageError(f"run '{run_id}' is {run.status}, so it has no result", f"Resume with: {resume}")
        deliver_result(run, checked_out(out))
        say_marks(run, quiet=True)
    elif events:
        for event in run.events:
            print_event(event)
    elif as_json:
        print_json(run_data(run) if step is None else summaries.step_data(run, step), indent=2)
    else:
        print_text(summaries.run_text(run, resume) if step is None else summaries.step_text(run, step))


def delete(
    run_ids: Annotated[list[str] | None, Argument(metavar="[ID...]", help="As 'troupeflow runs' lists them.")] = None,
    older_than: Annotated[
        str | None,
        Option("--older-than", metavar="AGE", help="All runs not worked on for this long, such as 30d, 12h or 2w."),
    ] = None,
    checkpointer: options.CheckpointerOption = DEFAULT_CHECKPOINTER,
) -> None:
    """Delete stored runs, by id or by age. If an id is unknown or its run is running, none is deleted."""
    from troupeflow.cli.kept_runs import store_to_read
    from troupeflow.runs.tasks import checked_id
    from troupeflow.state.errors import RunBusy, UsageError

    if bool(run_ids) == (older_than is not None):
        raise UsageError("delete takes either ids or --older-than", "Give one of the two.")
    if older_than is not None:
        _delete_old(_seconds_in(older_than), checkpointer)
        return
    store = store_to_read(checkpointer)
    for run_id in map(checked_id, run_ids or ()):
        store.wait_for(store.refuse_unknown, run_id)
        if store.wait_for(store.is_driven, run_id):
            raise RunBusy(f"run '{run_id}' is running", "Wait for it to end, or stop its process.")
    for run_id in dict.fromkeys(run_ids or ()):
        store.wait_for(store.delete, run_id)
        say(f"Deleted {run_id}")


def _delete_old(seconds: float, checkpointer: str) -> None:
    from troupeflow.cli.kept_runs import store_to_read
    from troupeflow.journal.retention import delete_if_older

    store, moment, count = store_to_read(checkpointer), time.time() - seconds, 0
    for run_id, is_deleted in delete_if_older(store, moment):
        count += is_deleted
        if not is_deleted:
            say(f"Kept {run_id}, which is running")
    say(f"Deleted {count} run{'s' * (count != 1)}")
    store.wait_for(store.shrink)


def _seconds_in(age: str) -> float:
    from troupeflow.state.errors import UsageError

    found = re.fullmatch(r"(\d+(?:\.\d+)?) *([a-z]+)", age.strip().lower())
    for names, seconds in _UNITS.items():
        if found and found[2] in names.split():
            return float(found[1]) * seconds
    raise UsageError(f"--older-than {age!r} is not an age", "Give a number and s, min, h, d or w, as in 30d.")
