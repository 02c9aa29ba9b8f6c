"""Role plays as chat-format JSON Lines, the form that fine-tuning services read."""

import os
from collections.abc import Iterable
from pathlib import Path

from troupeflow.nodes.prompts import fill_or_add
from troupeflow.nodes.role_play.dialogue import RolePlayResult
from troupeflow.runs.run import Run
from troupeflow.state.errors import UsageError
from troupeflow.state.text import dumps


def export_plays(runs: Iterable[Run], path: str | os.PathLike[str], script: str, only_done: bool) -> int:
    """A run that has no result, or no solution in it, has no line. `script` is for a play inside another workflow."""
    rows = []
    for run in [runs] if isinstance(runs, Run) else runs:
        if not isinstance(run, Run) or (run.status == "done" and not isinstance(run.output, RolePlayResult)):
            raise UsageError(f"{run!r} is not a run of a role play", "Give what play.batch(tasks) returned.")
        if run.status == "done" and (play := run.output).turns and (play.done or not only_done):
            # An example ends with the reply to be learned, so an unanswered last instruction is left out.
            said = [{"role": line.side, "content": line.content} for line in play.transcript[: 2 * play.turns]]
            own = run.instructions("assistant") if run.outline().kind == "role_play" else None
            system = fill_or_add(own or script, "{task}", task=play.task)
            rows.append(dumps({"messages": [{"role": "system", "content": system}, *said]}) + "\n")
    try:
        Path(path).expanduser().write_text("".join(rows), encoding="utf-8", newline="\n")
    except OSError as error:
        raise UsageError(
            f"'{path}' cannot be written: {error.strerror}", "Name a file in a folder that exists."
        ) from error
    return len(rows)
