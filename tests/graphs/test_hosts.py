"""What a compiled workflow takes from a graph around it, and gives back."""

from dataclasses import make_dataclass
from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

from troupeflow import Agent, Context, Sequential, WorkflowState
from troupeflow.testing import FunctionModel

THREAD = {"configurable": {"thread_id": "1"}}


class WithTask(MessagesState):
    task: str


def hosted(state, *nodes, checkpointer=None):
    named = [(f"n{number}", node) for number, node in enumerate(nodes)]
    return StateGraph(state).add_sequence(named).add_edge(START, "n0").compile(checkpointer)


def prompt_of(model):
    return [(message.type, message.text) for message in model.requests[-1]]


def test_what_other_nodes_found_and_said_follows_the_task():
    def retrieve(state):
        call = AIMessage("", tool_calls=[{"name": "look", "args": {}, "id": "1"}])
        return {"messages": [call, ToolMessage("It is 42.", name="look", tool_call_id="1"), AIMessage("Be brief.")]}

    model, blind = FunctionModel(lambda _: "42"), FunctionModel(lambda _: "42")
    flow = Sequential([Agent("a", model=model), Agent("b", model=blind, sees=["input", "conversation"])])
    hosted(MessagesState, retrieve, flow.compile()).invoke({"messages": ["How many?"]})
    since = '<tool_result name="look">\nIt is 42.\n</tool_result>\n<reply>\nBe brief.\n</reply>'
    assert prompt_of(model) == [("human", f"How many?\n\n<since_the_task>\n{since}\n</since_the_task>")]
    assert prompt_of(blind) == [("human", "<input>\n42\n</input>")]


@pytest.mark.parametrize("messages", [["A long text."], ["A long text.", "Sum it up."]])
def test_a_host_with_a_task_passes_its_messages_on_and_the_task_once(messages):
    model = FunctionModel(lambda _: "Short.")
    hosted(WithTask, Agent("a", model=model).compile()).invoke({"task": "Sum it up.", "messages": messages})
    assert prompt_of(model) == [("human", "A long text."), ("human", "Sum it up.")]


def test_a_task_that_outranks_a_newer_message_is_warned_of():
    host = hosted(WithTask, Agent("a", model=FunctionModel(lambda _: "Yes.")).compile(), checkpointer=InMemorySaver())
    host.invoke({"task": "one"}, THREAD)
    with pytest.warns(UserWarning, match="not the user's newest message"):
        host.invoke({"messages": ["two"]}, THREAD)


def writer(update):
    def write(text, context: Context):
        context.update(key=update)
        return text

    return write


REDUCERS = {
    "a counter": (Annotated[int, lambda old, _: old + 1], 0, 0),
    "a running mean": (Annotated[float, lambda old, new: (old + new) / 2], 8.0, 2.0),
    "an item at a time": (Annotated[list, lambda old, new: [*old, new]], "a", "b"),
}


@pytest.mark.parametrize(
    "as_class", [lambda keys: TypedDict("Host", keys), lambda keys: make_dataclass("Host", keys.items())]
)
@pytest.mark.parametrize("reducer", REDUCERS)
def test_any_reducer_gives_what_it_gives_to_plain_nodes(reducer, as_class, recwarn):
    hint, first, update = REDUCERS[reducer]

    class Own(WorkflowState):
        key: hint

    state, given = as_class({"task": str, "key": hint}), {"task": "t", "key": first}
    for count in 1, 2:
        flow = Sequential([writer(update) for _ in range(count)], state=Own).compile()
        by_hand = hosted(state, *[lambda _: {"key": update}] * count)
        assert hosted(state, flow).invoke(given)["key"] == by_hand.invoke(given)["key"]
        assert len([it for it in recwarn if "cannot be joined" in str(it.message)]) == count - 1


@pytest.mark.parametrize("nested", [False, True])
def test_the_messages_stream_has_the_answer_once_as_create_agents_has(nested):
    def streamed(graph):
        return "".join(message.text for message, _ in graph.stream({"messages": ["Hi."]}, stream_mode="messages"))

    model = FunctionModel(lambda _: "Hello there.")
    agent = Agent("a", model=model)
    flow = Sequential([Sequential([agent])]) if nested else agent
    assert streamed(flow.compile()) == streamed(create_agent(model)) == "Hello there."


def test_replies_with_one_id_do_not_replace_each_other_in_a_thread():
    graph = Agent("a", model=FunctionModel(lambda _: AIMessage("Yes.", id="same"))).compile(InMemorySaver())
    graph.invoke({"messages": ["one"]}, THREAD)
    assert [it.text for it in graph.invoke({"messages": ["two"]}, THREAD)["messages"]] == ["one", "Yes.", "two", "Yes."]
