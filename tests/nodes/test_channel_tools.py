"""Code that reads and writes LangGraph's channels directly, as deepagents' file tools do."""

import operator
from collections.abc import Sequence
from typing import Annotated

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_config
from langgraph.graph.ui import AnyUIMessage, delete_ui_message, push_ui_message, ui_message_reducer
from langgraph.types import Command, interrupt

from troupeflow import Agent, Answer, Function, RunFailed, Sequential, WorkflowState
from troupeflow.testing import ScriptedModel, tool_call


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


def test_reading_a_key_that_the_state_lacks_fails_the_step():
    with pytest.raises(RunFailed, match="key 'lines', which the run does not have"):
        Agent("a", model=ScriptedModel([tool_call("read"), "Done."]), tools=[read]).run("go")
