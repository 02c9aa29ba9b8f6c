"""What a compiled workflow takes from a graph around it, and gives back."""

import copy
import operator
import random
import uuid
import warnings
from dataclasses import make_dataclass
from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, SystemMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.channels import EphemeralValue, Topic
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.managed import RemainingSteps
from langgraph.types import Command, Overwrite, interrupt

from troupeflow import Agent, Approve, Context, Function, Map, Sequential, UsageError, WorkflowState
from troupeflow.testing import FunctionModel, tool_call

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


def test_a_host_with_a_task_and_no_message_from_the_user_passes_its_messages_on():
    model, said = FunctionModel(lambda _: "Bon."), [SystemMessage("In French."), AIMessage("It is 42.")]
    hosted(WithTask, Agent("a", model=model).compile()).invoke({"task": "Write.", "messages": said})
    since = "<since_the_task>\n<reply>\nIt is 42.\n</reply>\n</since_the_task>"
    assert prompt_of(model) == [("system", "In French."), ("human", f"Write.\n\n{since}")]


def test_a_hosts_own_run_id_and_workspace_stay_and_a_workflows_are_replaced():
    state = TypedDict("Host", {"task": str, "run_id": str, "workspace": object})  # noqa: UP013
    host = hosted(state, Sequential([str.upper]).compile(), Sequential([str.lower]).compile())
    own = {"task": "Hi", "run_id": "job-7", "workspace": "acme"}
    assert host.invoke(own) == own
    assert list(host.invoke({"task": "Hi"})["workspace"]) == ["lower"]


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


def extended(old, new):
    old.extend(new)
    return old


@pytest.mark.parametrize("reducer", [operator.add, extended])
@pytest.mark.parametrize("seed", range(8))
@pytest.mark.sampled
def test_nested_writes_and_overwrites_end_as_those_of_plain_nodes(reducer, seed):
    class Own(WorkflowState):
        key: Annotated[list[str], reducer]

    def nested(updates):
        cut = chance.randrange(len(updates))
        return Sequential([nested(updates[:cut]), nested(updates[cut:])] if cut else [*map(writer, updates)])

    def seen(text, context: Context):
        return context.state["key"]

    chance = random.Random(seed)
    updates = [Overwrite([name]) if chance.random() < 0.3 else [name] for name in "abcde"]
    state = TypedDict("Host", {"task": str, "key": Annotated[list[str], reducer]})  # noqa: UP013
    nodes = [lambda _, update=update: {"key": copy.deepcopy(update)} for update in updates]
    expected = hosted(state, *nodes).invoke({"task": "t", "key": ["old"]})["key"]
    flow = Sequential([nested(updates), seen], state=Own)
    run = flow.run("t", initial={"key": ["old"]})
    compiled = flow.compile().invoke({"task": "t", "key": ["old"]})
    as_node = hosted(state, flow.compile()).invoke({"task": "t", "key": ["old"]})
    assert [run.output, run.state["key"], compiled["output"], compiled["key"], as_node["key"]] == [expected] * 5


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


class Notes(WorkflowState):
    key: Annotated[list, operator.add]
    limit: int


def test_a_member_that_is_given_a_state_gives_the_whole_state():
    member = Sequential([writer(["new"])], state=Notes).compile()
    state = Sequential([member]).run({"messages": ["Hi."], "key": ["old"], "limit": 1}).output
    assert (state["key"], state["limit"], len(state["messages"])) == (["old", "new"], 1, 2)


def test_a_function_is_warned_that_a_batch_gives_only_what_was_written():
    flow = Sequential([writer(["new"])], state=Notes).compile()
    with pytest.warns(UserWarning, match="only what a compiled workflow wrote"):
        [state] = Function(lambda _: flow.batch([{"task": "t", "key": ["old"]}])).run("t").output
    assert state["key"] == ["new"]


def test_a_node_may_copy_what_the_workflow_wrote_into_a_key_of_another_name():
    flow = Sequential([writer(["new"])], state=Notes).compile()

    def node(state, config):
        return {"found": flow.invoke({"task": "t", "key": state["found"]}, config)["key"]}

    host = hosted(TypedDict("Host", {"found": Annotated[list, operator.add]}), node)
    assert host.invoke({"found": ["old"]})["found"] == ["old", "new"]


def waiting_host(memory=None):
    def refund(context: Context):
        return context.state["limit"]

    flow = Sequential([Function(str.strip, approve="after"), refund], state=Notes)
    host = hosted(Notes, flow.compile(memory), checkpointer=InMemorySaver())
    host.invoke({"messages": ["Refund."], "task": "Refund.", "key": [("a", 1)], "limit": 500}, THREAD)
    return host


@pytest.mark.parametrize("update", [{"limit": 50}, {"key": ["b"]}, {"messages": ["Less."]}, {"task": "Less."}])
def test_an_update_of_the_host_that_does_not_reach_the_workflow_is_warned_of(update):
    with pytest.warns(UserWarning, match=f"Your graph's `{next(iter(update))}` has changed") as caught:
        waiting_host().invoke(Command(resume=Approve(), update=update), THREAD)
    assert len(caught) == 1


@pytest.mark.parametrize("memory", [None, True])
@pytest.mark.filterwarnings("error")
def test_an_edit_of_the_workflows_own_state_reaches_its_steps_and_the_host(memory):
    host = waiting_host(memory)
    host.update_state(host.get_state(THREAD, subgraphs=True).tasks[0].state.config, {"limit": 50})
    state = host.invoke(Command(resume=Approve()), THREAD)
    assert (state["output"], state["limit"]) == (50, 50)


@pytest.mark.parametrize("key", ["messages", "output"])
def test_an_edit_that_the_steps_never_see_is_warned_of(key):
    graph = Sequential([str.upper]).compile(InMemorySaver(), interrupt_before=["upper"])
    graph.invoke({"messages": ["one"]}, THREAD)
    graph.update_state(THREAD, {key: "two"})
    with pytest.warns(UserWarning, match=f"An edit of `{key}`"):
        assert graph.invoke(None, THREAD)["output"] == "ONE"


@pytest.mark.parametrize("is_new", [False, True])
def test_a_message_that_is_sent_past_the_start_of_a_finished_thread_is_warned_of(is_new):
    graph = Sequential([str.upper]).compile(InMemorySaver())
    [asked, _] = graph.invoke({"messages": ["one"]}, THREAD)["messages"]
    with warnings.catch_warnings(action="error"):
        graph.invoke(Command(goto="upper"), THREAD)
    edit = {"messages": [{"role": "user", "content": "two", "id": None if is_new else asked.id}]}
    with pytest.warns(UserWarning, match="An edit of `messages`"):
        graph.invoke(Command(update=edit, goto="upper"), THREAD)


def test_a_thread_whose_task_is_edited_or_that_only_stops_gives_no_warning():
    graph = Sequential([str.split, Map(Function(str.upper))]).compile(InMemorySaver(), interrupt_before="*")
    with warnings.catch_warnings(action="error"):
        for given in {"task": "a b"}, {"messages": ["c"]}:
            graph.invoke(given, THREAD)
            while waiting := graph.get_state(THREAD).next:
                if waiting == ("split",) and "messages" in given:
                    graph.update_state(THREAD, {"task": "d", "messages": ["d"]})
                state = graph.invoke(None, THREAD)
    assert state["output"] == ["D"]


@pytest.mark.parametrize("subgraphs", [False, True])
@pytest.mark.parametrize("kind", ["graph", "chain", "function", "workflow"])
def test_the_messages_stream_has_the_answer_of_any_member_once(kind, subgraphs):
    model = FunctionModel(lambda _: "Hello there.")
    member = {
        "graph": lambda: create_agent(model),
        "chain": lambda: (lambda text: text) | model,
        "function": lambda: lambda text: model.invoke(text).text,
        "workflow": lambda: Agent("a", model=model).compile(),
    }[kind]()
    chunks = Sequential([member]).compile().stream({"task": "Hi."}, stream_mode="messages", subgraphs=subgraphs)
    assert "".join((it[1] if subgraphs else it)[0].text for it in chunks) == "Hello there."


def test_a_function_that_expects_the_config_is_told_of_get_config():
    def optional(text, config: RunnableConfig | None = None): ...

    with pytest.warns(UserWarning, match="get_config"):
        Function(optional)
    with warnings.catch_warnings(action="error"):
        Function(FunctionModel(str).invoke)
    with pytest.raises(UsageError, match="get_config"):
        Function(lambda text, config: text)


def test_a_managed_value_in_the_state_is_refused_by_name():
    class Managed(WorkflowState):
        remaining_steps: RemainingSteps

    with pytest.raises(UsageError, match="'remaining_steps' is a managed value"):
        Sequential([str.upper], state=Managed).run("t")


@pytest.mark.parametrize("channel", [EphemeralValue, Topic(int)])
def test_a_key_that_lasts_for_one_node_is_warned_of_only_where_it_differs(channel):
    class Fleeting(WorkflowState):
        hint: Annotated[int, channel]

    def look(_, context: Context):
        return "hint" in context.state

    write = Function(len, writes="hint")
    chain = Sequential([write, look], state=Fleeting)
    with warnings.catch_warnings(action="error"):
        assert chain.run("go").output is chain.compile().invoke({"task": "go"})["output"] is True
    with pytest.warns(UserWarning, match="empties the key 'hint'.*first step misses"):
        chain.compile().invoke({"task": "go", "hint": 1})
    with pytest.warns(UserWarning, match="the output lacks"):
        Sequential([write], state=Fleeting).compile().invoke({"task": "go"})
    with pytest.warns(UserWarning, match="your graph gets an old value"):
        StateGraph(Fleeting).add_node("n", chain.compile()).add_edge(START, "n").compile().invoke({"task": "go"})
    with pytest.warns(UserWarning, match="steps may miss"):
        Sequential([chain, look]).compile()


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_a_pattern_with_no_checkpoints_of_its_own_runs_under_any_durability(durability):
    def reply(messages):
        return messages[-1].text if messages[-1].type == "tool" else tool_call("shout", task="go")

    agent = Agent("a", model=FunctionModel(reply), tools=[Sequential([str.upper], name="shout")])
    graph = Sequential([agent, lambda said: Sequential([str.split]).run(said).output]).compile(InMemorySaver())
    assert graph.invoke({"task": "t"}, {"configurable": {"thread_id": "1"}}, durability=durability)["output"] == ["GO"]


@pytest.mark.parametrize("name", ["1", 1, uuid.UUID(int=1)])
def test_a_thread_goes_on_after_an_edit_whatever_the_type_of_its_id(name):
    calls, thread = [], {"configurable": {"thread_id": name}}

    def book():
        """Book."""
        return calls.append("book") or "Booked."

    def ask():
        """Ask."""
        return interrupt("Go on?")

    model = FunctionModel(lambda sent: [tool_call("book"), tool_call("ask"), "Done."][len(sent) // 2])
    agent = Agent("a", model=model, tools=[book, ask])
    graph = Sequential([Sequential([agent], name="inner")]).compile(InMemorySaver())
    graph.invoke({"task": "go"}, thread)
    graph.update_state(thread, {})
    with pytest.warns(UserWarning, match="may repeat what it did"):
        graph.invoke(None, thread)
    assert graph.invoke(Command(resume="yes"), thread)["output"] == "Done."


def test_a_workflow_with_no_checkpoints_warns_that_its_hosts_answer_cannot_reach_it():
    host = hosted(WithTask, Function(str, approve="before").compile(False), checkpointer=InMemorySaver())
    host.invoke({"task": "go"}, THREAD)
    with pytest.warns(UserWarning, match="no answer can reach"):
        host.invoke(Command(resume=Approve()), THREAD)
