import os
import time
from pathlib import Path

import pytest

from tests.support.serving import eventually
from tests.support.stores import sql
from troupeflow import Function, RunNotFound, Sequential
from troupeflow.journal.opening import open_store

FLOW = Sequential([lambda _: os.urandom(50_000).hex(), len])


@pytest.fixture
def days_ago(monkeypatch):
    now = time.time
    return lambda days: monkeypatch.setattr(time, "time", lambda: now() - days * 86_400)


def room(checkpointer):
    if checkpointer.startswith("postgresql://"):
        return sql(checkpointer, "SELECT pg_total_relation_size('checkpoint_writes')")[0][0]
    return sum(path.stat().st_size for path in Path(checkpointer).parent.glob("runs.db*"))


def test_old_runs_go_and_give_their_room_back_and_their_forks_stay_whole(troupeflow, checkpointer, days_ago):
    days_ago(40)
    old = [FLOW.run("go", checkpointer=checkpointer) for _ in range(20)]
    resumed = FLOW.start("go", checkpointer=checkpointer)
    days_ago(20)
    fork = old[0].fork()
    resumed.resume()
    days_ago(0)
    before = room(checkpointer)
    assert "Deleted 20 runs" in troupeflow("delete", "--older-than", "30d", "--checkpointer", checkpointer).stderr
    assert room(checkpointer) < before / 4
    assert [head.run_id for head in open_store(checkpointer).heads()] == [fork.id, resumed.id]
    assert dict(FLOW.load(fork.id, checkpointer=checkpointer).resume().workspace) == dict(old[0].workspace)
    with pytest.raises(RunNotFound):
        FLOW.load(old[0].id, checkpointer=checkpointer)


def test_an_old_run_that_is_being_driven_is_kept(troupeflow, checkpointer):
    def delete_all():
        return troupeflow("delete", "--older-than", "0s", "--checkpointer", checkpointer).stderr

    def is_kept(_):
        # The run's start is stored in the background, and until then it can be newer than the command.
        eventually(lambda: "Kept r, which is running" in delete_all())
        return "kept"

    assert Function(is_kept).run("go", checkpointer=checkpointer, run_id="r").output == "kept"
    assert "Deleted 1 run\n" in delete_all()


@pytest.mark.parametrize(
    "arguments", [[], ["r", "--older-than", "1d"], *(["--older-than", age] for age in ["30", "6m", "-1d", "", "d"])]
)
def test_an_unclear_request_deletes_nothing(troupeflow, arguments):
    Function(str).run("go", checkpointer="runs.db", run_id="r")
    assert "--older-than" in troupeflow("delete", *arguments, "--checkpointer", "runs.db", code=2).stderr
    assert Function(str).load("r", checkpointer="runs.db").output == "go"
