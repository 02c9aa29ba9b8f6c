"""A person edits a thread while an agent is in the middle of its turn; and what a tool's `Command` may do."""

import operator
import time
from typing import Annotated

import pytest
from langchain.tools import ToolRuntime, tool
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt
from pydantic import BaseModel

from troupeflow import Agent, Approve, Context, Function, RunFailed, Sequential, UsageError, WorkflowState
from troupeflow.testing import FunctionModel, ScriptedModel, tool_call

THREAD = {"configurable": {"thread_id": "1"}}


class Order(WorkflowState):
    amount: int
    tries: Annotated[int, operator.add]


def calling(*names, down=()):
    def reply(messages):
        results = [it.text for it in messages if it.type == "tool"]
        if len(results) < len(names):
            return tool_call(names[len(results)])
        return KeyError("down") if down else ", ".join(results)

    return FunctionModel(reply)


def update(runtime, status="success", **keys):
    return Command(update={**keys, "messages": [ToolMessage("ok", tool_call_id=runtime.tool_call_id, status=status)]})


@tool
def quote(runtime: ToolRuntime) -> Command:
    """Quotes."""
    return update(runtime, amount=500)


@tool
def pay(runtime: ToolRuntime) -> str:
    """Pays."""
    interrupt("Pay?")
    return f"paid {runtime.state['amount']}"


def clerk(*names):
    graph = Agent("a", model=calling(*names), tools=[quote, pay], state=Order).compile(InMemorySaver())
    graph.invoke({"task": "go", "amount": 1}, THREAD)
    return graph


@pytest.mark.parametrize("with_the_answer", [True, False])
def test_an_edit_replaces_what_a_tool_wrote_before_it_but_not_after(with_the_answer):
    graph = clerk("quote", "pay", "quote", "pay")
    if not with_the_answer:
        graph.update_state(THREAD, {"amount": 50})
    graph.invoke(Command(resume="yes", update={"amount": 50} if with_the_answer else None), THREAD)
    state = graph.invoke(Command(resume="yes"), THREAD)
    assert (state["output"], state["amount"]) == ("ok, paid 50, ok, paid 500", 500)


def test_a_second_update_that_would_break_the_thread_is_refused():
    graph = clerk("pay", "pay")
    graph.invoke(Command(resume="yes", update={"amount": 2}), THREAD)
    with pytest.raises(UsageError, match="already updated 'amount'"):
        graph.invoke(Command(resume="yes", update={"amount": 3}), THREAD)
    graph.update_state(THREAD, {"amount": 3})
    assert graph.invoke(Command(resume="yes"), THREAD)["output"] == "paid 2, paid 3"


def test_an_edit_around_a_pattern_that_has_written_the_key_is_warned_of():
    inner = Sequential([Function(lambda _: 500, name="quote", writes="amount"), Function(interrupt, name="ask")])
    graph = Sequential([inner], state=Order).compile(InMemorySaver())
    graph.invoke({"task": "go", "amount": 1}, THREAD)
    with pytest.warns(UserWarning, match="has written the key 'amount', so the edit around it does not count"):
        graph.invoke(Command(resume="yes", update={"amount": 50}), THREAD)


def test_an_edit_that_counted_is_not_warned_of_later(recwarn):
    def double(_, context: Context):
        return context.state["amount"] * 2

    steps = [Function(interrupt, name="ask"), Function(double, writes="amount"), Function(interrupt, name="again")]
    graph = Sequential([Sequential(steps)], state=Order).compile(InMemorySaver())
    graph.invoke({"task": "go", "amount": 1}, THREAD)
    graph.invoke(Command(resume="yes", update={"amount": 50}), THREAD)
    assert (graph.invoke(Command(resume="yes"), THREAD)["amount"], list(recwarn)) == (100, [])


def failed_after_a_charge(shape):
    charged, down = [], [True]

    @tool
    def charge(runtime: ToolRuntime) -> str:
        """Charges."""
        charged.append(runtime.state["amount"])
        return "charged"

    flow = shape(Agent("a", model=calling("charge", down=down), tools=[charge]))
    graph = flow.compile(InMemorySaver())
    with pytest.raises(RunFailed):
        graph.invoke({"task": "go", "amount": 1}, THREAD)
    down.clear()
    return graph, charged


def in_a_row(agent):
    return Sequential([Function(str.upper, name="first"), agent], state=Order)


@pytest.mark.parametrize("how", ["command", "update_state", "update_state twice", "nested"])
@pytest.mark.filterwarnings("error::UserWarning")
def test_an_edit_after_a_failure_repeats_no_tool_call(how):
    graph, charged = failed_after_a_charge(
        (lambda agent: Sequential([in_a_row(agent)])) if how == "nested" else in_a_row
    )
    place = graph.get_state(THREAD, subgraphs=True).tasks[0].state.config if how == "nested" else THREAD
    for _ in range({"command": 0, "update_state twice": 2}.get(how, 1)):
        graph.update_state(place, {"amount": 2})
    state = graph.invoke(Command(update={"amount": 2}) if how == "command" else None, THREAD)
    assert (state["output"], state["amount"], charged) == ("charged", 2, [1])


def test_a_failed_agent_starts_again_if_its_input_is_edited_or_it_has_ended_since():
    graph, charged = failed_after_a_charge(in_a_row)
    failed = graph.get_state(THREAD).config
    graph.invoke(None, THREAD)
    graph.invoke(None, graph.update_state(failed, {"amount": 2}))
    assert charged == [1, 2]
    graph, charged = failed_after_a_charge(in_a_row)
    graph.invoke(None, graph.update_state(THREAD, {"workspace": {"first": {"value": "other"}}}))
    assert charged == [1, 1]


def test_going_back_takes_over_nothing_from_a_failure_that_was_mended_or_on_another_branch():
    graph, charged = failed_after_a_charge(in_a_row)
    failed = graph.get_state(THREAD).config
    for amount in (2, 3):
        graph.invoke(None, graph.update_state(failed, {"amount": amount}))
    assert charged == [1, 3]

    model = FunctionModel(lambda _: KeyError("down"))
    graph = Agent("a", model=model).compile(InMemorySaver())
    for go_on in (
        lambda: graph.invoke({"task": "Paris"}, THREAD),
        lambda: graph.invoke(None, graph.update_state(THREAD, {"task": "Tokyo"})),
        lambda: graph.invoke(None, graph.get_state(THREAD).parent_config),
    ):
        with pytest.raises(RunFailed):
            go_on()
    assert [request[-1].text for request in model.requests] == ["Paris", "Tokyo", "Paris"]


def test_a_call_that_failed_runs_again_once_its_key_is_mended():
    @tool
    def share(runtime: ToolRuntime) -> str:
        """Divides."""
        return str(10 // runtime.state["amount"])

    down = [True]
    graph = Agent("a", model=calling("share", down=down), tools=[share], state=Order).compile(InMemorySaver())
    with pytest.raises(RunFailed):
        graph.invoke({"task": "go", "amount": 0}, THREAD)
    down.clear()
    assert graph.invoke(None, graph.update_state(THREAD, {"amount": 5}))["output"] == "2"


def test_update_state_warns_that_a_subgraph_starts_again():
    graph, charged = failed_after_a_charge(lambda agent: Sequential([Sequential([agent], name="in")], state=Order))
    with pytest.warns(UserWarning, match="'in/a' may repeat what it did"):
        graph.invoke(None, graph.update_state(THREAD, {"amount": 2}))
    assert charged == [1, 2]


def test_an_edit_from_outside_of_an_entry_in_a_pattern_that_failed_is_warned_of():
    graph, _ = failed_after_a_charge(lambda agent: Sequential([in_a_row(agent)]))
    [inner] = graph.get_state(THREAD).next
    with pytest.warns(UserWarning, match="may not reach its steps"):
        graph.invoke(Command(update={"workspace": {f"{inner}/first": {"value": "other"}}}), THREAD)


@pytest.mark.parametrize("key", ["task", "messages", "output"])
def test_an_edit_of_a_key_that_a_nested_pattern_lacks_is_warned_of(key):
    graph, _ = failed_after_a_charge(lambda agent: Sequential([in_a_row(agent)]))
    with pytest.warns(UserWarning, match=f"has no `{key}`, so that edit is lost"):
        graph.update_state(graph.get_state(THREAD, subgraphs=True).tasks[0].state.config, {key: "other"})


@pytest.mark.parametrize("shape", ["plain", "nested", "retries", "compensate"])
def test_an_approved_step_that_failed_asks_again_after_update_state(shape):
    first = Function(str, compensate=(lambda *_: None) if shape == "compensate" else None)
    agent = Agent("a", model=calling("quote", down=[True]), tools=[quote], approve="before")
    flow = Sequential([first, agent], state=Order, retries=int(shape == "retries"))
    graph = (Sequential([flow]) if shape == "nested" else flow).compile(InMemorySaver())
    graph.invoke({"task": "go", "amount": 10}, THREAD)
    with pytest.raises(RunFailed):
        graph.invoke(Command(resume=Approve()), THREAD)
    place = graph.get_state(THREAD, subgraphs=True).tasks[0].state.config if shape == "nested" else THREAD
    graph.update_state(place, {"amount": 9999})
    with pytest.warns(UserWarning, match="a' may repeat what it did"):
        assert graph.invoke(None, THREAD)["__interrupt__"]


def test_the_next_turn_is_sent_the_edited_task():
    model = FunctionModel(lambda _: "Booked.")
    graph = Sequential([Agent("a", model=model)]).compile(InMemorySaver(), interrupt_before=["a"])
    graph.invoke({"messages": ["Book Oslo"]}, THREAD)
    graph.invoke(None, graph.update_state(THREAD, {"task": "Book Bergen"}))
    graph.invoke({"messages": ["Which city?"]}, THREAD)
    graph.invoke(None, THREAD)
    assert [it.text for it in model.requests[-1]] == ["Book Bergen", "Booked.", "Which city?"]


def test_a_command_that_reports_an_error_still_updates_the_state():
    @tool
    def login(runtime: ToolRuntime) -> Command:
        """Logs in."""
        return update(runtime, "error", tries=1)

    assert Agent("a", model=calling("login", "login"), tools=[login], state=Order).run("go").state["tries"] == 2


def test_a_command_that_changes_an_earlier_message_fails_the_step():
    @tool
    def blank(runtime: ToolRuntime) -> Command:
        """Blanks out the results so far."""
        results = [it for it in runtime.state["messages"] if it.type == "tool"]
        return Command(update={"messages": [it.model_copy(update={"content": "-"}) for it in results]})

    with pytest.raises(RunFailed, match="changes an earlier message"):
        Agent("a", model=calling("quote", "blank"), tools=[quote, blank], state=Order).run("go")


@pytest.mark.parametrize("compiled", [True, False])
def test_max_concurrency_limits_the_calls_of_one_reply(compiled):
    balance = [0]

    def deposit():
        """Adds one."""
        old = balance[0]
        time.sleep(0.01)
        balance[0] = old + 1

    calls = [{"name": "deposit", "args": {}, "id": str(number)} for number in range(4)]
    agent = Agent("a", model=ScriptedModel([AIMessage("", tool_calls=calls), "Done."]), tools=[deposit])
    config = {"max_concurrency": 1}
    agent.compile().invoke({"task": "go"}, config) if compiled else agent.run("go", config=config)
    assert balance == [4]


class Profile(BaseModel):
    name: str = ""
    city: str = ""


def moved(reducer):
    class State(WorkflowState):
        profile: Annotated[Profile, reducer]

    def move(_, context: Context):
        context.update(profile={"city": "Oslo"})

    return Function(move, state=State).run("go", initial={"profile": Profile(name="Ann")}).state["profile"]


def test_a_reducer_that_expects_a_dict_is_warned_of_and_the_advice_works(recwarn):
    kept = moved(lambda old, new: old.model_copy(update=new.model_dump(exclude_unset=True)))
    assert (kept, list(recwarn)) == (Profile(name="Ann", city="Oslo"), [])
    with pytest.warns(UserWarning, match="not the dict that was written"):
        moved(lambda old, new: old.model_copy(update=new) if isinstance(new, dict) else new)
