"""What an answer does to the typed state, to the task, and to the effects that came before it."""

import contextlib
import operator
from functools import partial
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ToolCallLimitMiddleware
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from pydantic import Field

from troupeflow import (
    Agent,
    Approve,
    Context,
    Edit,
    Function,
    Loop,
    ModelError,
    Pipeline,
    PlanExec,
    Reflexion,
    Reject,
    RunFailed,
    Sequential,
    Tool,
    UsageError,
    WorkflowState,
)
from troupeflow.testing import FunctionModel, ScriptedModel, tool_call

THREAD = {"configurable": {"thread_id": "t"}}


class State(WorkflowState):
    limit: int
    room: str
    rooms: Annotated[list[str], operator.add]
    notes: Annotated[list[str] | None, operator.add]
    stock: Annotated[int, Field(ge=0), operator.add]


def paying(paid):
    def pay(order: str, context: Context):
        """Pay."""
        paid.append(context.state["limit"])
        return "paid"

    return pay


def clerk(pay, instructions="", **options):
    script = [tool_call("pay", order="a"), tool_call("pay", order="b"), "Done"]
    model = FunctionModel(lambda messages: script[sum(it.type == "tool" for it in messages)])
    return Agent("clerk", instructions, model=model, tools=[Tool(pay, approve=lambda order: order == "b")], **options)


def planned(pay, **options):
    steps = [{"id": "a", "task": "a", "agent": "pay"}, {"id": "b", "task": "b", "agent": "asks", "needs": ["a"]}]
    return PlanExec(plan={"steps": steps}, agents=[pay, Function(pay, name="asks", approve="before")], **options)


@pytest.mark.filterwarnings("ignore:.*goes on with the prompt")
@pytest.mark.parametrize("how", ["command", "update_state", "nested"])
@pytest.mark.parametrize(
    "build",
    [
        clerk,
        planned,
        partial(clerk, reads=["limit"]),
        partial(clerk, instructions=lambda context: f"Pay up to {context.state['limit']}."),
        lambda pay, **options: Sequential([Function(pay, approve="after"), Function(pay, name="more")], **options),
    ],
)
def test_a_key_that_is_edited_with_an_answer_counts_from_there_on_and_repeats_nothing(build, how):
    pay = paying(paid := [])
    flow = Sequential([Sequential([build(pay)])], state=State) if how == "nested" else build(pay, state=State)
    graph = flow.compile(InMemorySaver())
    graph.invoke({"task": "t", "limit": 100}, THREAD)
    if how == "update_state":
        graph.update_state(THREAD, {"limit": 50})
    end = graph.invoke(Command(resume=Approve(), update=None if how == "update_state" else {"limit": 50}), THREAD)
    assert (paid, end.get("__interrupt__")) == ([100, 50], None)


def test_a_model_that_is_not_told_of_an_edited_key_is_a_warning():
    graph = clerk(paying(paid := []), reads=["limit"], state=State).compile(InMemorySaver())
    graph.invoke({"task": "t", "limit": 100}, THREAD)
    with pytest.warns(UserWarning, match="not told that the key 'limit' was edited"):
        graph.invoke(Command(resume=Reject("no"), update={"limit": 50}), THREAD)
    assert paid == [100]


@pytest.mark.parametrize(("key", "good", "bad"), [("limit", 5, "forty"), ("rooms", ["a"], "a")])
def test_an_edit_must_fit_the_key_that_its_step_writes(key, good, bad):
    flow, refusal = Function(lambda _: good, name="a", writes=key, approve="after", state=State), f"key '{key}'"
    run = flow.run("t")
    with pytest.raises(UsageError, match=refusal):
        run.resume({"q1": Edit(bad)})
    assert run.resume({"q1": Edit(good * 2)}).state[key] == good * 2
    with pytest.raises(UsageError, match=refusal):
        run.fork({"a": bad})
    graph = flow.compile(InMemorySaver())
    graph.invoke({"task": "t"}, THREAD)
    assert refusal in graph.invoke(Command(resume=Edit(bad)), THREAD)["__interrupt__"][0].value["refused"]


def test_an_edit_is_checked_against_the_state_before_its_step():
    steps = [Function(lambda _: 10, name="add", writes="stock"), Function(lambda _: -8, name="take", writes="stock")]
    assert Sequential(steps, state=State).run("t").fork({"take": -7}).resume().state["stock"] == 3


def test_an_edit_of_a_pattern_warns_of_the_key_that_keeps_the_old_result():
    run = Sequential([Function(len, writes="limit")], approve="after", state=State).run("abc")
    with pytest.warns(UserWarning, match="does not change the state's key 'limit', which 'len' wrote"):
        run.resume({"q1": Edit(1)})


def test_an_edit_of_the_workflows_input_is_its_task_from_then_on():
    model = FunctionModel(lambda _: "Yes")
    run = Sequential([Agent("a", model=model), Agent("b", model=model)], approve="before").run("Refund $5000")
    run.resume({"q1": Edit("Refund $7")}).follow_up("Thanks").resume({"q1": Approve()})
    sent = [" ".join(message.text for message in request) for request in model.requests]
    assert len(sent) == 4 and all("$7" in it and "$5000" not in it for it in sent)


def test_new_instructions_run_a_step_whose_result_was_edited():
    edited = Agent("a", "Old", model=FunctionModel(lambda it: it[0].text)).run("t").fork({"a": "Mine"}).resume()
    fork = edited.fork(instructions={"a": "New"}).resume()
    assert fork.output == "New" and "New" in fork.draw("mermaid") and "Old" not in fork.draw("mermaid")


def test_an_edit_that_a_fork_never_reaches_is_a_warning():
    run = Loop(Function(lambda n: n * 2, name="twice"), until=lambda n: n > 20, max_rounds=9).run(3)
    with pytest.warns(UserWarning, match="'twice#3' has no effect"):
        assert run.fork({"twice": 30, "twice#3": 99}).resume().output == 30


def booking(held, **options):
    def hold(room, context: Context):
        held.append(room)
        context.update(room=context.state.get("room", "") + room, rooms=[room], notes=[room])
        return room

    steps = [Function(hold, compensate=lambda entry: held.remove(entry.value)), Function(str, approve="before")]
    return Sequential(steps, name="book", **options)


@pytest.mark.parametrize(("given", "rooms"), [({"task": "single"}, ["own", "single"]), (None, ["own", "suite"])])
def test_what_an_undone_step_wrote_leaves_the_threads_state(given, rooms):
    graph = booking(held := [], state=State).compile(InMemorySaver())
    graph.invoke({"task": "suite", "rooms": ["own"]}, THREAD)
    with pytest.raises(RunFailed):
        graph.invoke(Command(resume=Reject("no")), THREAD)
    values = graph.get_state(THREAD).values
    assert (held, values["rooms"], values["room"]) == ([], ["own"], None)
    graph.invoke(given, THREAD)
    end = graph.invoke(Command(resume=Approve()), THREAD)
    assert (end["rooms"], end["notes"], [end["room"]], held) == (rooms, *[rooms[1:]] * 3)


def test_a_workflow_that_fails_as_a_tool_is_undone():
    model = ScriptedModel([tool_call("book", task="suite"), tool_call("book", task="single"), "Done"])
    run = Agent("clerk", model=model, tools=[booking(held := [])], state=State).run("t")
    run.resume({"q1": Reject("no")}).resume({"q2": Approve()})
    assert (run.status, held, run.state["rooms"]) == ("done", ["single"], ["single"])


def test_an_undone_tool_that_is_tried_again_does_all_its_steps():
    model = ScriptedModel([tool_call("book", task="suite"), ModelError("down", fatal=True), "Done"])
    run = Agent("clerk", model=model, tools=[booking(held := [])], state=State).run("t")
    with pytest.raises(RunFailed):
        run.resume({"q1": Reject("no")})
    [question] = run.resume().pending
    assert (run.resume({question.id: Approve()}).status, held) == ("done", ["suite"])


def test_a_failure_beside_a_question_is_raised_as_a_failure():
    flow = Pipeline().add("stock", Function(lambda _: 1 / 0)).add("pay", Function(str, approve="before"))
    with pytest.raises(RunFailed, match="ZeroDivisionError"):
        flow.compile(InMemorySaver()).invoke({"task": "t"}, THREAD)


def talking(seen, **options):
    return Agent("a", model=FunctionModel(lambda it: seen.append([each.text for each in it]) or "Yes"), **options)


@pytest.mark.parametrize(
    ("answer", "earlier"),
    [(Approve(), ["Refund", "Yes"]), (Edit("Ask"), ["Ask", "Yes"]), (Reject("no"), ["Refund", "(This request was s"])],
)
def test_a_threads_next_turn_knows_what_became_of_the_last_request(answer, earlier):
    graph = talking(seen := [], approve="before").compile(InMemorySaver())
    for given in ({"task": "Refund"}, Command(resume=answer), {"task": "Hello"}, Command(resume=Approve())):
        with contextlib.suppress(RunFailed):
            graph.invoke(given, THREAD)
    assert [text[:19] for text in seen[-1]] == [*earlier, "Hello"]


def refunding(refunds, returns="paid"):
    def refund(order: str):
        """Refund."""
        refunds.append(order)
        return returns

    return refund


def worker(*faults):
    left = list(faults)

    def reply(messages):
        if messages[-1].type != "tool":
            return tool_call("refund", order="a") if "failed" not in messages[0].text else "Try again."
        return left.pop(0) if left else "Done"

    return FunctionModel(reply)


ONE_STEP = {"steps": [{"id": "pay", "task": "Refund"}]}


@pytest.mark.parametrize(
    ("build", "fault", "times"),
    [
        (lambda model, tool: PlanExec(model=model, tools=[tool], plan=ONE_STEP), partial(ModelError, passing=True), 3),
        (lambda model, tool: Sequential([create_agent(model, [tool])]), ConnectionError, 1),
    ],
)
def test_a_tool_does_not_run_again_after_an_outage(build, fault, times):
    with pytest.raises(RunFailed, match="down") as failure:
        build(worker(*(fault("down") for _ in range(times))), refunding(refunds := [])).run("t")
    assert (failure.value.run.resume().output, refunds) == ("Done", ["a"])


def test_an_agent_whose_tool_met_an_outage_starts_again():
    def ping(host: str):
        """Ping."""
        if host == "typo":
            raise ConnectionError(host)

    model = ScriptedModel([tool_call("ping", host="typo"), tool_call("ping", host="right"), "Done"])
    assert Sequential([create_agent(model, [ping])], retries=1).run("t").output == "Done"


def test_a_key_that_an_earlier_try_wrote_starts_from_nothing():
    class Lowest(WorkflowState):
        price: Annotated[int | None, lambda old, new: new if old is None else min(old, new)]

    verdicts = iter([False, True])
    flow = Sequential([Function(lambda _: 50, writes="price")], check=lambda _: next(verdicts), retries=1, state=Lowest)
    assert flow.compile(InMemorySaver()).invoke({"task": "t"}, THREAD)["price"] == 50


def test_a_planner_is_told_which_calls_of_a_failed_step_had_worked():
    def planner(given):
        told.append(given)
        return ONE_STEP

    told, tools = [], [refunding([])]
    PlanExec(model=worker(ModelError("declined")), tools=tools, planner=planner).run("t")
    assert told[1].failed["pay"].endswith("Its calls of refund had worked, and are not undone.")


def test_an_action_that_gives_nothing_has_not_failed():
    tools = [Tool(refunding(refunds := [], returns={}), compensate=refunds.clear)]
    assert (PlanExec(model=worker(), tools=tools, plan=ONE_STEP).run("t").output, refunds) == ("Done", ["a"])


def test_an_effect_that_a_rejection_leaves_is_a_warning():
    run = Agent("a", model=worker(), tools=[refunding([])], approve="after").run("t")
    with pytest.warns(UserWarning, match="its call of 'refund' is not undone"), pytest.raises(RunFailed):
        run.resume({"q1": Reject("Too curt")})


def test_a_try_that_reflexion_does_not_undo_is_a_warning():
    with pytest.warns(UserWarning, match="does not undo its earlier try"):
        Reflexion(Function(str, compensate=len), judge=lambda _: False, max_rounds=2).run("t")


def test_a_limit_that_cannot_hold_over_a_thread_is_a_warning():
    limit = ToolCallLimitMiddleware(thread_limit=1)
    run = Sequential([create_agent(worker(), [refunding([])], middleware=[limit], checkpointer=InMemorySaver())]).run(
        "t"
    )
    with pytest.warns(UserWarning, match="`thread_limit` counts only this one"):
        run.follow_up("Again")
