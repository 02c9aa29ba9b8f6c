"""`update_state` changes the data of a pattern that a person has approved."""

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from troupeflow import Approve, Context, Edit, Function, PlanExec, Reject, RunFailed, Sequential, WorkflowState

THREAD = {"configurable": {"thread_id": "1"}}
WARNING = "was approved before update_state"
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


class Order(WorkflowState):
    amount: int


def failed_after_approval(nested, answer=None, first_edit=None, **options):
    paid, down = [], [True]

    def pay(text, context: Context):
        if down:
            raise RuntimeError("down")
        paid.append(context.state["amount"])
        return text

    steps, options = [Function(str, name="first"), pay], options | {"state": Order}
    flow = Sequential(steps, approve="before", name="p", **{} if nested else options)
    graph = (Sequential([flow], **options) if nested else flow).compile(InMemorySaver())
    graph.invoke({"task": "go", "amount": 1}, THREAD)
    if first_edit:
        graph.update_state(THREAD, first_edit)
    with pytest.raises(RunFailed):
        graph.invoke(Command(resume=answer or Approve()), THREAD)
    down.clear()
    return graph, paid


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("agrees", [False, True])
def test_a_pattern_that_starts_again_asks_again(nested, agrees):
    graph, paid = failed_after_approval(nested, retries=1)
    graph.update_state(THREAD, {"amount": 9})
    for _ in range(2):
        assert (len(graph.invoke(None, THREAD)["__interrupt__"]), paid) == (1, [])
    if agrees:
        assert (graph.invoke(Command(resume=Approve()), THREAD)["output"], paid) == ("go", [9])
    else:
        with pytest.raises(RunFailed, match="rejected"):
            graph.invoke(Command(resume=Reject()), THREAD)
        assert not paid


@pytest.mark.parametrize(
    ("nested", "edit", "options"),
    [
        (False, {"amount": 9}, {}),
        (False, {"task": "other"}, {}),
        (False, {"workspace": {"first": {"value": "other"}}}, {}),
        (False, {"amount": 9}, {"answer": Edit("mine"), "retries": 1}),
        (False, {"amount": 1}, {"first_edit": {"amount": 9}}),
        (True, {"amount": 9}, {}),
    ],
)
def test_a_pattern_that_cannot_ask_warns_before_a_step_runs(nested, edit, options):
    graph, paid = failed_after_approval(nested, **options)
    graph.update_state(graph.get_state(THREAD, subgraphs=True).tasks[0].state.config if nested else THREAD, edit)
    with pytest.raises((UserWarning, RunFailed), match=WARNING):
        graph.invoke(None, THREAD)
    assert not paid


def test_an_edit_of_an_approved_plan_is_warned_of_also_on_going_back():
    def plan(agent):
        return {"steps": [{"id": "a", "task": "a", "agent": agent}]}

    agents = [Function(str.lower, name="lower"), Function(str.upper, name="upper")]
    flow = PlanExec(planner=lambda _: plan("lower"), agents=agents, approve="plan")
    graph = flow.compile(InMemorySaver(), interrupt_before=["execute"])
    graph.invoke({"task": "Go"}, THREAD)
    graph.invoke(Command(resume=Approve()), THREAD)
    edited = graph.update_state(THREAD, {"workspace": {"@plan": {"value": plan("upper")}}})
    for config in THREAD, edited:
        with pytest.warns(UserWarning, match=WARNING):
            assert graph.invoke(None, config)["output"] == "GO"


@pytest.mark.parametrize(("nested", "retries"), [(False, 0), (False, 1), (True, 1)])
@pytest.mark.parametrize("amount", [1, 9])
def test_an_update_that_changes_nothing_keeps_the_approval(amount, nested, retries):
    graph, paid = failed_after_approval(nested, first_edit={"amount": amount}, retries=retries)
    graph.update_state(THREAD, {"amount": amount, "task": "go"})
    assert (graph.invoke(None, THREAD)["output"], paid) == ("go", [amount])


@pytest.mark.parametrize("nested", [False, True])
def test_an_edit_back_to_the_first_value_counts_and_is_asked_about(nested):
    graph, paid = failed_after_approval(nested, first_edit={"amount": 9}, retries=1)
    graph.update_state(THREAD, {"amount": 1})
    assert (len(graph.invoke(None, THREAD)["__interrupt__"]), paid) == (1, [])
    assert (graph.invoke(Command(resume=Approve()), THREAD)["amount"], paid) == (1, [1])


def test_an_edit_before_the_answer_is_covered_by_it():
    graph = Sequential([str], approve="before", state=Order).compile(InMemorySaver())
    graph.invoke({"task": "go", "amount": 1}, THREAD)
    graph.update_state(THREAD, {"amount": 9})
    assert graph.invoke(Command(resume=Approve()), THREAD)["amount"] == 9
