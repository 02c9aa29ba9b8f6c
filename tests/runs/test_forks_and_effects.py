"""A fork must not make an effect happen unasked, or make a conversation forget one."""

import pytest

from troupeflow import Agent, Approve, Context, Function, Handoff, Sequential, WorkflowState
from troupeflow.testing import FunctionModel, ScriptedModel, tool_call


class Order(WorkflowState):
    amount: int


@pytest.mark.parametrize(("edits", "status"), [({"amount": 9999}, "paused"), ({"amount": 10}, "done")])
def test_an_approval_does_not_hold_for_other_data_in_the_state(edits, status):
    paid = []

    def pay(_, context: Context):
        paid.append(context.state["amount"])

    steps = [Function(lambda _: 10, name="amount", writes="amount"), lambda _: "A7", Function(pay, approve="before")]
    run = Sequential(steps, state=Order).run("go")
    fork = run.resume({run.pending[0].id: Approve()}).fork(edits).resume()
    assert (fork.status, paid) == (status, [10])


def test_a_reworded_answer_keeps_its_tool_calls_for_the_next_turn(tmp_path):
    def refund():
        """Refunds."""
        return "R-77"

    model = ScriptedModel([tool_call("refund"), "Done.", "Yes."])
    run = Agent("a", model=model, tools=[refund]).run("Refund it", thread="x", checkpointer=tmp_path / "runs.db")
    run.fork({"a": "Thank you."}).resume().follow_up("Did you?")
    assert [it.text for it in model.requests[-1]] == ["Refund it", "", "R-77", "Thank you.", "Did you?"]


def test_an_edit_of_a_hand_off_is_warned_of():
    triage = Agent("triage", model=FunctionModel(lambda _: tool_call("transfer_to_billing")))
    run = Handoff([triage, Agent("billing", model=FunctionModel(lambda _: "Paid."))]).run("Refund it")
    with pytest.warns(UserWarning, match="Its edit becomes the answer"):
        assert run.fork({"triage": "No."}).resume().output == "No."
