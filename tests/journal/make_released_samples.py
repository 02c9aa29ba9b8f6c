"""Makes the samples of one store format, in `samples/`. Every later release must open them as they are.

From the root of this repository, with a checkout of that format's release in RELEASE (07cf6f1 for format 1):

    PYTHONPATH=RELEASE:$PWD python tests/journal/make_released_samples.py format-1

`seen.json.xz` holds, for each sample, what the release itself read back (`seen`), the calls made before it was
stored (`paid`), and the calls (`left`) and `result` when the release went on with it.
"""

import contextlib
import itertools
import json
import lzma
import sqlite3
import sys
import tempfile
from pathlib import Path

from tests.support import released_samples as samples
from tests.support.released_samples import PATTERNS, TASK, Parts
from troupeflow import Approve, Budget, RunFailed

FOLDER = Path(__file__).resolve().with_name("samples") / sys.argv[1]


def store_runs(path):
    """Each pattern finished, after each of its steps, and after each of its model calls. Gives each one's calls."""
    paid = {}

    def start(name, label, **options):
        parts = Parts()
        paid[f"{name}-{label}"] = parts.calls
        return PATTERNS[name](parts).start(TASK, checkpointer=path, run_id=f"{name}-{label}", **options)

    def approvals(run):
        return {question.id: Approve() for question in run.pending}

    for name in PATTERNS:
        samples.finish_run(done := start(name, "done"))
        for steps in itertools.count(0 if name == "nested" else 1):
            if name == "first" and steps == 3:  # Its third member never ends.
                break
            trial = PATTERNS[name](Parts()).start(TASK)
            for _ in range(steps):
                trial.step(approvals(trial))
            if trial.status == "done":
                break
            run = start(name, f"step{steps}")
            for _ in range(steps):
                run.step(approvals(run))
        for calls in range(1, done.usage.calls if name != "first" else 0):
            run = start(name, f"call{calls}", budget=Budget(calls=calls)).resume()
            while run.pending:
                run.resume(approvals(run))

    for label in "fork", "fork_done":
        sequential = PATTERNS["sequential"](parts := Parts())
        original = sequential.load("sequential-done", checkpointer=path)
        fork = original.fork({"price": samples.Price(yuan=7)}, run_id=f"sequential-{label}")
        fork.step() if label == "fork" else fork.resume()
        paid[fork.id] = parts.calls
    return paid


def store_thread(name, kind, path):
    """Gives the calls made, and the ids of the interrupts that are open."""
    thread, result = samples.THREADS[name], {}
    with samples.opened_thread(name, kind, parts := Parts(broken=name == "failed"), path) as (graph, config):
        for move in thread.before:
            given = move if isinstance(move, dict) else samples.approval(result["__interrupt__"], move)
            with contextlib.suppress(RunFailed if parts.broken else ()):
                result = graph.invoke(given, config, interrupt_before=list(thread.stop_before) or None)
    return parts.calls, [it.id for it in result.get("__interrupt__", [])]


def dump(path):
    with contextlib.closing(sqlite3.connect(path)) as database:
        save(f"{path.stem}.sql.xz", "\n".join(database.iterdump()))


def save(name, text):
    (FOLDER / name).write_bytes(lzma.compress(text.encode(), preset=9 | lzma.PRESET_EXTREME))


def main():
    FOLDER.mkdir()
    known = {"runs": {}, "threads": {}}
    paid = store_runs(path := Path("runs.db"))
    dump(path)
    for run_id, calls in paid.items():
        run = PATTERNS[run_id.split("-")[0]](parts := Parts()).load(run_id, checkpointer=path)
        seen, result = samples.read_run(run), samples.finish_run(run)
        known["runs"][run_id] = {"seen": seen, "paid": calls, "left": parts.calls, "result": result}

    for kind in "file", "saver":
        path = Path(f"threads-{kind}.db")
        stored = {name: store_thread(name, kind, path) for name, its in samples.STORED_THREADS if its == kind}
        dump(path)
        for name, (calls, asked) in stored.items():
            with samples.opened_thread(name, kind, parts := Parts(), path) as (graph, config):
                seen, result = samples.read_thread(graph, config), samples.finish_thread(graph, config, asked)
            sample = {"seen": seen, "paid": calls, "asked": asked, "left": parts.calls, "result": result}
            known["threads"][f"{name}-{kind}"] = sample
    save("seen.json.xz", json.dumps(known, ensure_ascii=False))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        main()
