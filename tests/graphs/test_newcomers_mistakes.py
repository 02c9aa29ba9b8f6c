"""What people write who know another framework."""

import pytest
from langgraph.types import Command

from troupeflow import Agent, Function, Handoff, Loop, Map, RunFailed, Sequential, UsageError, WorkflowState


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda: Sequential(len, str), r"too many positional.*Write Sequential\(\[members…\]\)"),
        (lambda: Handoff(len, str), r"Write Handoff\(\[agents…\]\)"),
        (lambda: Agent(role="Analyst", goal="Compare"), r"'name'.*Write Agent\(name, instructions\)"),
    ],
)
def test_misplaced_arguments_are_told_where_they_go(mistake, advice):
    with pytest.raises(UsageError, match=advice) as error:
        mistake()
    assert isinstance(error.value, TypeError)


def test_a_default_in_a_state_class_is_refused():
    class State(WorkflowState):
        count: int = 3

    with pytest.raises(UsageError, match=r"initial=\{'count'"):
        Function(len, state=State)


def test_a_function_that_returns_a_command_is_told_what_to_write():
    with pytest.raises(RunFailed, match=r"context\.update"):
        Function(lambda task: Command(update={"count": 5})).run("task")


def test_a_map_says_that_chat_messages_are_read_as_a_conversation():
    with pytest.raises(RunFailed, match="read as a conversation"):
        Map(len).run([{"role": "user", "content": "Hello"}])


def test_a_loop_warns_that_a_complaint_ends_it():
    with pytest.warns(UserWarning, match="gave a text, which ends the loop"):
        Loop(lambda n: n + 1, until=lambda n: n > 3 or "too small", max_rounds=9).run(0)
