"""A damaged store gives `StoreError`, or the very same runs."""

import json

import pytest

from tests.support import damaging
from tests.support.stores import sql
from troupeflow import Approve, Budget, Function, Sequential, StoreError
from troupeflow.journal.opening import open_store

LONG = Sequential([str.upper] * 110)


@pytest.mark.parametrize("seeds", [range(15), pytest.param(range(15, 300), marks=pytest.mark.slow)])
def test_damage_never_gives_another_run(seeds, tmp_path):
    found = {outcome for *_, outcome in damaging.outcomes(2, tmp_path, seeds)}
    assert {"StoreError"} <= found <= {"StoreError", "same"}


@pytest.mark.parametrize("seeds", [range(10), pytest.param(range(10, 300), marks=pytest.mark.slow)])
def test_damage_to_format_1_raises_no_error_but_ours(seeds, tmp_path):
    found = list(damaging.outcomes(1, tmp_path, seeds))
    assert [each for each in found if each[2].startswith("raw")] == []
    assert {outcome for _, kind, outcome in found if kind in ("row", "cut")} == {"StoreError"}


def test_a_lost_page_is_noticed_in_a_run_whose_driver_died(tmp_path):
    LONG.run("go", checkpointer=(path := tmp_path / "runs.db"), run_id="r")
    store = open_store(path)
    store.put_head(store.head("r").model_copy(update={"status": "running", "batches": 1}))
    sql(path, "DELETE FROM checkpoints WHERE checkpoint_id LIKE '%000000000001'")
    with pytest.raises(StoreError, match="lost records"):
        LONG.load("r", checkpointer=path)


def test_a_lost_answer_is_noticed(tmp_path):
    flow = Function(str, approve="before")
    run = flow.run("go", checkpointer=(path := tmp_path / "runs.db"))
    run._blocking(run._driver.amend({run.pending[0].id: Approve()}, None, Budget()))
    sql(path, "DELETE FROM writes WHERE rowid = (SELECT max(rowid) FROM writes)")
    with pytest.raises(StoreError, match="lost records"):
        flow.load(run.id, checkpointer=path)


def test_a_run_that_lost_its_head_is_neither_unknown_nor_written_over(checkpointer):
    Function(str).run("go", checkpointer=checkpointer, run_id="r")
    sql(checkpointer, "DELETE FROM checkpoints WHERE checkpoint_ns = 'troupeflow'")
    with pytest.raises(StoreError, match="lost its head"):
        Function(str).load("r", checkpointer=checkpointer)
    with pytest.raises(StoreError, match="lost its head"):
        Function(str).run("again", checkpointer=checkpointer, run_id="r")


def test_a_run_of_format_1_becomes_format_2_only_when_it_goes_on(tmp_path):
    def formats():
        heads = sql(path, "SELECT metadata FROM checkpoints WHERE checkpoint_ns = 'troupeflow'")
        return {head["run_id"]: head["format"] for head in (json.loads(text) for (text,) in heads)}

    damaging.store_of_format(1, path := tmp_path / "runs.db")
    run = damaging.workflow([]).load("asking", checkpointer=path)
    assert set(formats().values()) == {1}
    events = run.resume({run.pending[0].id: Approve()}).events
    assert formats() == {"asking": 2, "done": 1, "fork": 1, "failed": 1}
    assert damaging.workflow([]).load("asking", checkpointer=path).events == events

    # From then on, the checksums cover what was stored before.
    [(first,)] = sql(path, "SELECT value FROM writes WHERE thread_id = 'troupeflow:asking' ORDER BY rowid LIMIT 1")
    sql(path, "UPDATE writes SET value = ? WHERE value = ?", first.replace("飞书".encode(), "钉钉".encode()), first)
    with pytest.raises(StoreError, match="checksum"):
        damaging.workflow([]).load("asking", checkpointer=path)
