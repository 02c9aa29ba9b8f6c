"""What people write who know another framework."""

import pytest
from langchain_core.embeddings import FakeEmbeddings
from langchain_core.vectorstores import InMemoryVectorStore
from langgraph.types import Command

from troupeflow import (
    Agent,
    Competitive,
    Function,
    Handoff,
    Loop,
    Map,
    Router,
    RunFailed,
    Sequential,
    Tool,
    UsageError,
    WorkflowState,
    research,
)


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda: Sequential(len, str), r"too many positional.*Write Sequential\(\[members…\]\)"),
        (lambda: Loop(len, until=bool), r"Write Loop\(body, until=…, max_rounds=…\)"),
        (lambda: Handoff(len, str), r"Write Handoff\(\[agents…\]\)"),
        (lambda: Agent(role="Analyst", goal="Compare"), r"'name'.*Write Agent\(name, instructions\)"),
    ],
)
def test_misplaced_arguments_are_told_where_they_go(mistake, advice):
    with pytest.raises(UsageError, match=advice) as error:
        mistake()
    assert isinstance(error.value, TypeError)


@pytest.mark.parametrize(
    ("build", "unused"),
    [
        (lambda: Competitive([len, str], merge=max, lead=repr), "lead= is never asked"),
        (lambda: Router.by_cost(prompts={"route": "Pick one."}), 'never uses the prompt "route"'),
    ],
)
def test_an_option_that_can_have_no_effect_is_a_warning(build, unused):
    with pytest.warns(UserWarning, match=unused):
        build()


@pytest.mark.parametrize("name", ["docs", "web"])
@pytest.mark.parametrize("given", [Tool(len), InMemoryVectorStore(FakeEmbeddings(size=2)).as_retriever()])
def test_research_says_where_a_retriever_or_a_tool_goes(name, given):
    with pytest.raises(UsageError, match=rf"{name}= cannot take a \w+.*search_with"):
        research(**{name: given})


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


@pytest.mark.parametrize("complaint", ["too small", (False, "too small")])
def test_a_loop_warns_that_a_complaint_ends_it(complaint):
    with pytest.warns(UserWarning, match="which ends the loop"):
        Loop(lambda n: n + 1, until=lambda n: n > 3 or complaint, max_rounds=9).run(0)
