"""A fork must not make an effect happen unasked, or make a conversation forget one."""

import pytest

from troupeflow import Agent, Approve, Context, Edit, Function, Handoff, Sequential, WorkflowState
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


def approved_mailing(whole, answer):
    """The run, and what its functions have done."""
    done = []

    def send(text, context: Context):
        done.append(f"{text} for {context.state['amount']}")

    inside = [Function(lambda text: done.append("drafted") or text, name="draft"), send]
    mail = Sequential(inside, name="mail", approve=() if whole else "before")
    steps = [Function(lambda _: 10, name="amount", writes="amount"), Function(lambda _: "hi", name="text"), mail]
    flow = Sequential([*steps, Function(str, name="last")], state=Order, approve="before" if whole else ())
    run = flow.run("go")
    return run.resume({run.pending[0].id: answer}), done


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize(
    ("change", "sent"),
    [
        ({"edits": {"mail/draft": "bye"}}, "bye for 10"),
        ({"edits": {"amount": 9999}}, "hi for 9999"),
        ({"rerun": "mail/send"}, "hi for 10"),
    ],
)
def test_an_approved_pattern_asks_again_before_it_does_other_work(change, sent, whole):
    run, done = approved_mailing(whole, Approve())
    fork = run.fork(**change).resume()
    assert (fork.status, done) == ("paused", ["drafted", "hi for 10"])
    assert (fork.resume({fork.pending[0].id: Approve()}).status, done[2:]) == ("done", [sent])


@pytest.mark.parametrize(("whole", "edits"), [(True, {}), (False, {}), (False, {"last": "x"})])
def test_an_approved_pattern_that_a_fork_keeps_does_not_ask(whole, edits):
    run, done = approved_mailing(whole, Approve())
    assert (run.fork(edits).resume().status, len(done)) == ("done", 2)


def test_a_change_after_a_pattern_that_was_approved_with_an_edit_gives_no_warning(recwarn):
    run, done = approved_mailing(False, Edit("hello"))
    assert (run.fork(rerun="last").resume().status, len(done), recwarn.list) == ("done", 2, [])


def test_a_pattern_that_was_approved_with_an_edit_keeps_it_and_warns():
    run, done = approved_mailing(False, Edit("hello"))
    with pytest.warns(UserWarning, match="'mail' was approved with an edited input"):
        run.fork({"amount": 9999}).resume()
    assert done[2:] == ["hello for 9999"]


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
