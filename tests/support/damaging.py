"""Damages copies of a SQLite store in seeded ways, and tells what reading each one gives.

    python -m tests.support.damaging COUNT

prints the tally for a store of each format.
"""

import contextlib
import random
import sqlite3
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.journal.test_format_1 import workflow
from tests.support.stores import sql
from troupeflow import Approve, Budget, RunFailed, RunNotFound, StoreError
from troupeflow.journal.opening import open_store
from troupeflow.runs.run_data import run_data

RUNS = ("done", "fork", "asking", "failed")
_PAGE = 4096


def store_of_format(number, path):
    """Gives the file's bytes."""
    if number == 1:
        with contextlib.closing(sqlite3.connect(path)) as database:
            database.executescript((Path(__file__).parents[1] / "journal/format-1.sql").read_text("utf-8"))
        sql(path, "DELETE FROM writes WHERE thread_id = 'troupeflow:mid-step'")
        sql(path, "DELETE FROM checkpoints WHERE thread_id = 'troupeflow:mid-step'")
    else:
        for run_id in "asking", "failed", "done":
            run = workflow([], run_id != "failed").run(
                "飞书多少钱？", checkpointer=path, run_id=run_id, budget=Budget()
            )
            with contextlib.suppress(RunFailed):
                if run_id != "asking":
                    run.resume({run.pending[0].id: Approve()})
        run.fork(run_id="fork").resume()
    store = open_store(path)
    store.wait_for(store.shrink)
    return path.read_bytes()


def all_of(path):
    """All that a user can read of the store."""
    store, flow = open_store(path), workflow([])
    runs = [flow.load(run_id, checkpointer=path) for run_id in RUNS]
    seen = [(run_data(run), run.events, dict(run.workspace), run.sources, run._journal.ledger.records) for run in runs]
    return repr(seen), store.wait_for(store.heads)


def damage(whole, path, seed):
    rng, data = random.Random(seed), bytearray(whole)
    kind = rng.choice(["bit", "bytes", "page", "cut", "row", "letter", "swap"])
    at = rng.randrange(len(data))
    if kind == "bit":
        data[at] ^= 1 << rng.randrange(8)
    elif kind == "bytes":
        data[at : at + 16] = rng.randbytes(16)
    elif kind == "page":
        data[at - at % _PAGE : at - at % _PAGE + _PAGE] = bytes(_PAGE)
    elif kind == "cut":
        del data[max(at, 1) :]
    path.write_bytes(data)
    if kind in ("row", "letter", "swap"):
        table, column = rng.choice([("writes", "value"), ("writes", "value"), ("checkpoints", "metadata")])
        (row, blob), (other, others) = rng.sample(sql(path, f"SELECT rowid, {column} FROM {table} ORDER BY 1"), 2)
        change, at = f"UPDATE {table} SET {column} = ? WHERE rowid = ?", rng.randrange(len(blob))
        if kind == "row":
            sql(path, f"DELETE FROM {table} WHERE rowid = ?", row)
        elif kind == "letter":
            sql(path, change, blob[:at] + rng.choice("abxyz0189").encode() + blob[at + 1 :], row)
        else:
            sql(path, change, others, row)
            sql(path, change, blob, other)
    return kind


def outcomes(number, folder, seeds):
    """For each seed, the kind of damage, and "same", "different" or the name of the error."""
    whole = store_of_format(number, folder / "whole.db")
    expected = all_of(folder / "whole.db")
    for seed in seeds:
        kind = damage(whole, path := folder / f"{seed}.db", seed)
        try:
            yield seed, kind, "same" if all_of(path) == expected else "different"
        except (StoreError, RunNotFound) as error:
            yield seed, kind, type(error).__name__
        except Exception as error:
            yield seed, kind, f"raw {error!r}"


if __name__ == "__main__":
    for number in 1, 2:
        with tempfile.TemporaryDirectory() as folder:
            found = list(outcomes(number, Path(folder), range(int(sys.argv[1]))))
        print(f"Format {number}:", dict(Counter(outcome for *_, outcome in found)))
        print([each for each in found if each[2] not in ("same", "StoreError")])
