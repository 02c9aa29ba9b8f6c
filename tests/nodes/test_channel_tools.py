"""Code that reads and writes LangGraph's channels directly, as deepagents' file tools do."""

import asyncio
import operator
import threading
from collections.abc import Sequence
from typing import Annotated

import pytest
from langchain_core.runnables import RunnableConfig
from langgraph.channels import UntrackedValue
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_config
from langgraph.func import task
from langgraph.graph.ui import AnyUIMessage, delete_ui_message, push_ui_message, ui_message_reducer
from langgraph.types import Command, Overwrite, RetryPolicy, interrupt

from troupeflow import Agent, Answer, Competitive, Context, Function, Loop, RunFailed, Sequential, WorkflowState
from troupeflow.testing import FunctionModel, ScriptedModel, tool_call


class Desk(WorkflowState):
    lines: Annotated[list[str], operator.add]
    ui: Annotated[Sequence[AnyUIMessage], ui_message_reducer]


def write(line: str) -> None:
    get_config()["configurable"]["__pregel_send"]([("lines", [line])])


def read() -> str:
    return " ".join(get_config()["configurable"]["__pregel_read"]("lines", True))


def ask() -> str:
    return interrupt("Go on?")


@pytest.mark.parametrize("compiled", [False, True])
def test_what_a_tool_wrote_is_there_once_after_a_pause_and_is_in_the_final_state(compiled, tmp_path):
    calls = [tool_call("write", line="a"), tool_call("ask"), tool_call("write", line="b"), tool_call("read")]
    model = ScriptedModel([*calls, "Done."])
    agent = Agent("a", model=model, tools=[write, ask, read], state=Desk)
    if compiled:
        graph, thread = agent.compile(checkpointer=InMemorySaver()), {"configurable": {"thread_id": "1"}}
        graph.invoke({"messages": ["go"]}, thread)
        state = graph.invoke(Command(resume="yes"), thread)
    else:
        paused = agent.run("go", checkpointer=tmp_path / "runs.db")
        run = agent.load(paused.id, checkpointer=tmp_path / "runs.db")
        state = run.resume({run.pending[0].id: Answer("yes")}).state
    assert (model.requests[-1][-1].text, state["lines"]) == ("a b", ["a", "b"])


def test_a_later_step_reads_what_a_function_wrote():
    run = Sequential([Function(write), Function(lambda _: read(), name="read")], state=Desk).run("a")
    assert (run.output, run.state["lines"]) == ("a", ["a"])


def test_an_update_may_depend_on_an_earlier_one_of_the_same_step():
    def show(_):
        push_ui_message("card", {}, id="old")
        push_ui_message("card", {}, id="new")
        delete_ui_message("old")

    assert [card["id"] for card in Sequential([Function(show)], state=Desk).run("go").state["ui"]] == ["new"]


@task
def write_in_a_task(line: str, config: RunnableConfig) -> str:
    config["configurable"]["__pregel_send"]([("lines", [line])])
    return read()


@task
async def write_in_two_tasks(line: str) -> str:
    write(line)
    return await write_in_a_task(line * 2)


async def delegate(line: str) -> str:
    return await write_in_two_tasks(line)


@pytest.mark.parametrize("in_a_tool", [False, True])
def test_what_a_task_writes_is_kept_once(in_a_tool):
    step = Agent("a", model=calling(tool_call("delegate", line="b")), tools=[delegate]) if in_a_tool else delegate
    run = Sequential([lambda _: write("a") or "b", step, Function(ask)], state=Desk).run("go")
    assert run.workspace["a" if in_a_tool else "delegate"].value == "a b bb"
    assert run.resume({run.pending[0].id: Answer("yes")}).state["lines"] == ["a", "b", "bb"]


def test_what_a_tools_task_wrote_is_kept_in_a_thread_that_pauses_later():
    model = ScriptedModel([tool_call("delegate", line="b"), tool_call("ask"), "Done."])
    graph = Agent("a", model=model, tools=[delegate, ask], state=Desk).compile(InMemorySaver())
    asyncio.run(graph.ainvoke({"task": "go"}, thread := {"configurable": {"thread_id": "1"}}))
    assert asyncio.run(graph.ainvoke(Command(resume="yes"), thread))["lines"] == ["b", "bb"]


def test_a_tasks_update_is_kept_when_a_thread_goes_on_after_a_failure():
    faults = [ConnectionError()]

    def note(_, context: Context):
        task(lambda: context.update(lines=["a"]))().result()
        if faults:
            raise faults.pop()

    graph, thread = Sequential([note], state=Desk).compile(InMemorySaver()), {"configurable": {"thread_id": "1"}}
    with pytest.raises(RunFailed):
        graph.invoke({"task": "go"}, thread)
    assert graph.invoke(None, thread)["lines"] == ["a"]


def test_what_a_failed_try_of_a_task_wrote_is_left_out():
    tries = []

    @task(retry_policy=RetryPolicy(initial_interval=0, jitter=False))
    def flaky():
        tries.append(write(str(len(tries))))
        if len(tries) == 1:
            raise ConnectionError

    assert Function(lambda _: flaky().result(), state=Desk).run("go").state["lines"] == ["1"]


def test_a_task_that_writes_after_its_step_has_ended_warns():
    ended = threading.Event()

    @task
    def late():
        ended.wait()
        write("late")

    async def start(_):
        late()
        await asyncio.sleep(0)

    with pytest.warns(UserWarning, match="key 'lines' is not kept"):
        Function(start, check=lambda _: ended.set() or True, state=Desk).run("go")


@pytest.mark.parametrize(
    "make",
    [
        lambda fn: Function(str, check=fn),
        lambda fn: Function(str, check=lambda _: task(fn)("").result()),
        lambda fn: Function(str, input=fn),
        lambda fn: Sequential([str], check=fn, name="inner"),
        lambda fn: Loop(str, until=fn, max_rounds=1),
    ],
)
def test_a_write_by_a_function_that_is_no_step_warns_and_no_step_sees_it(make):
    def note(_):
        write("a")
        return True

    flow = Sequential([make(note), Function(read)], state=Desk)
    with pytest.warns(UserWarning, match="key 'lines' is not kept"):
        run = flow.run("go")
    assert (run.output, run.state["lines"]) == ("", [])
    assert flow.compile().invoke({"task": "go"})["lines"] == ["a"]


def test_reading_a_key_that_the_state_lacks_fails_the_step():
    with pytest.raises(RunFailed, match="key 'lines', which the run does not have"):
        Agent("a", model=ScriptedModel([tool_call("read"), "Done."]), tools=[read]).run("go")


def test_code_may_catch_the_error_for_a_key_that_the_state_lacks():
    def read_if_there(_):
        try:
            return read()
        except KeyError:
            return "none"

    assert Function(read_if_there).run("go").output == "none"


def test_only_the_reducer_judges_a_write():
    flow = Function(lambda _: push_ui_message("card", {2030: 1})["name"], state=Desk)
    assert flow.run("go").state["ui"][0]["props"] == {2030: 1}
    with pytest.raises(RunFailed, match="step 'drop': a reducer of the state refuses what it wrote"):
        Function(lambda _: delete_ui_message("unknown"), name="drop", state=Desk).run("go")


@pytest.mark.parametrize("by_context", [False, True])
def test_many_writes_of_one_step_take_linear_time(by_context):
    reduced = []

    def append(old, new):
        reduced.append(new)
        return [*old, new]

    class Tokens(WorkflowState):
        tokens: Annotated[list[int], append]

    def speak(context: Context):
        for number in range(200):
            if by_context:
                context.update(tokens=number)
            else:
                get_config()["configurable"]["__pregel_send"]([("tokens", number)])

    assert Function(speak, state=Tokens).run("go").state["tokens"] == list(range(200))
    assert len(reduced) < 200 * 20


def test_what_is_written_to_an_untracked_channel_is_not_stored():
    class Session(WorkflowState):
        token: Annotated[str, UntrackedValue]

    def sign_in(_):
        get_config()["configurable"]["__pregel_send"]([("token", "hunter2")])

    flow = Sequential([sign_in, lambda _: len(get_config()["configurable"]["__pregel_read"]("token"))], state=Session)
    graph = flow.compile(checkpointer=(saver := InMemorySaver()))
    assert graph.invoke({"task": "go"}, {"configurable": {"thread_id": "1"}})["output"] == 7
    assert "hunter2" not in repr([saver.storage, saver.writes, saver.blobs])


def calling(*calls):
    """It makes the calls one by one, and answers with the last result."""

    def reply(messages):
        made = sum(message.type == "tool" for message in messages)
        return calls[made] if made < len(calls) else messages[-1].text

    return FunctionModel(reply)


@pytest.mark.parametrize("compiled", [False, True])
def test_a_workflow_that_is_a_tool_writes_in_the_order_of_the_calls_and_later_calls_see_it(compiled):
    team = Sequential([Function(lambda task: write(f"{task}({read()})"), name="add")], name="team", description="Adds.")
    calls = [tool_call("write", line="a"), tool_call("team", task="b"), tool_call("team", task="c"), tool_call("read")]
    agent = Agent("a", model=calling(*calls), tools=[write, team, read], state=Desk)
    if compiled:
        state = agent.compile().invoke({"task": "go"})
    else:
        run = agent.run("go")
        state = run.state | {"output": run.output}
        assert run.state_after("a/team/add")["lines"][-1] == "b(a)"
    assert (state["lines"], state["output"]) == (["a", "b(a)", "c(a b(a))"], "a b(a) c(a b(a))")


def test_an_overwrite_by_a_workflow_that_is_a_tool_clashes_with_a_step_beside_the_agent():
    def clear(context: Context):
        context.update(lines=Overwrite([]))

    team = Sequential([clear], name="team", description="Clears.")
    agent = Agent("a", model=calling(tool_call("team", task="x")), tools=[team])
    with pytest.raises(RunFailed, match="one overwrites it"):
        Competitive([agent, write], merge=list, state=Desk).run("go")


def test_a_fork_makes_again_each_call_that_read_a_changed_key():
    def count() -> int:
        return len(read())

    team = Sequential([str], name="team", description="Echoes.")
    model = calling(tool_call("team", task="x"), tool_call("count"), tool_call("read"))
    steps = [Function(lambda _: ["a"], name="first", writes="lines"), Function(lambda _: "go", name="second")]
    run = Sequential([*steps, Agent("a", model=model, tools=[team, count, read])], state=Desk).run("go")
    assert (run.output, run.fork({"first": ["b"]}).resume().output) == ("a", "b")


def test_a_call_that_a_fork_makes_again_counts_even_if_its_result_is_the_same():
    made = []

    def double() -> None:
        made.append(read())
        write(read() * 2)

    team = Sequential([str], name="team", description="Echoes.")
    model = calling(tool_call("team", task="x"), tool_call("double"), tool_call("ask"))
    steps = [Function(lambda _: ["a"], name="first", writes="lines"), Function(lambda _: "go", name="second")]
    run = Sequential([*steps, Agent("a", model=model, tools=[team, double, ask])], state=Desk).run("go")
    fork = run.fork({"first": ["b"]}).resume()
    fork.resume({fork.pending[0].id: Answer("yes")})
    assert (fork.state["lines"], made) == (["b", "bb"], ["a", "b"])
