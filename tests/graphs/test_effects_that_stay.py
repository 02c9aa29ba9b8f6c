"""An effect is undone as it was made, or the user hears that it stays."""

import threading

import pytest

from troupeflow import Agent, Edit, Function, PlanExec, RunFailed, Sequential
from troupeflow.testing import ScriptedModel, tool_call


def fail(_):
    raise ConnectionError("down")


def test_an_undo_that_fails_is_logged_though_the_run_ends_well(caplog):
    verdicts = iter([False, True])
    run = Function(str, name="pay", compensate=fail, retries=1, check=lambda _: next(verdicts)).run("x")
    assert run.status == "done" and "Undoing 'pay' failed, so its effect stays" in caplog.text


def test_an_undo_gets_the_result_from_before_an_edit():
    refunds = []
    pay = Function(int, approve="after", compensate=lambda entry: refunds.append(entry.value))
    with pytest.raises(RunFailed):
        Sequential([pay, fail]).run(500).resume({"q1": Edit(100)})
    assert refunds == [500]


def test_a_result_that_cannot_be_stored_is_undone():
    undone = []
    with pytest.raises(RunFailed, match="cannot be stored"):
        Function(lambda _: object(), retries=1, compensate=lambda entry: undone.append(entry.details)).run("x")
    assert undone == [{"unfinished": True}] * 2


def test_a_workflow_as_a_tool_that_outlasts_a_failed_check_is_warned_of():
    pay = Function(str, name="pay", compensate=fail)
    model = ScriptedModel([tool_call("pay", task="500"), "Paid.", "It is over the limit."])
    with pytest.warns(UserWarning, match="'clerk/pay' is not undone"):
        Agent("clerk", model=model, tools=[pay], check=lambda text: "Paid" not in text).run("x")


def test_a_sync_step_that_runs_on_after_its_time_out_is_logged(caplog):
    gate = threading.Event()
    with pytest.raises(RunFailed):
        Function(lambda _: gate.wait(20), name="pay", timeout=0.2).run("x")
    gate.set()
    assert "Step 'pay' still runs after its time-out" in caplog.text


def test_a_repair_that_rewords_a_finished_step_is_warned_of():
    def plan(task, then):
        last = {"id": "2", "task": "ship", "agent": then, "needs": ["1"]}
        return {"steps": [{"id": "1", "task": task, "agent": "pay"}, last]}

    model = ScriptedModel([plan("Charge", "fail"), "It is down.", plan("Charge (done)", "ship")])
    with pytest.warns(UserWarning, match="changes the finished step '1', so it runs again"):
        PlanExec(model=model, agents=[Function(str, name="pay"), fail, Function(str, name="ship")]).run("x")


def test_reuse_warns_of_an_input_that_was_edited(tmp_path):
    flow = Sequential([Function(str, name="pay", approve="before")])
    flow.run(500, checkpointer=tmp_path / "runs.db").resume({"q1": Edit(100)})
    with pytest.warns(UserWarning, match="'pay': its input was edited by hand"):
        assert flow.run(500, checkpointer=tmp_path / "runs.db", reuse=True).output == "100"
