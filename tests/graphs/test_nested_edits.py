"""Edits of the typed state while a step inside a subgraph waits."""

import operator
from typing import Annotated

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

from troupeflow import Competitive, Context, Loop, Map, Sequential, WorkflowState

THREAD = {"configurable": {"thread_id": "1"}}
UPDATE = {"limit": 2, "notes": ["mine"]}


class Limited(WorkflowState):
    notes: Annotated[list[str], operator.add]
    limit: int


def ask(_):
    return interrupt("Go on?")


def note(_, context: Context):
    context.update(notes=[f"saw {context.state['limit']}"])
    return "x"


def waiting(*members):
    graph = Sequential([*members, note], state=Limited).compile(InMemorySaver())
    return graph, graph.invoke({"task": "a", "limit": 1}, THREAD)["__interrupt__"]


NESTINGS = {
    "flat": lambda: [ask, note],
    "chain": lambda: [Sequential([ask, note])],
    "deep": lambda: [Sequential([Sequential([ask]), note])],
    "deeper": lambda: [Sequential([Sequential([ask, note])])],
    "map": lambda: [Map(Sequential([ask, note]), over=list)],
    "loop": lambda: [Loop(Sequential([ask, note]), until=bool, max_rounds=2)],
}


@pytest.mark.parametrize("nesting", NESTINGS)
def test_an_update_that_comes_with_an_answer_reaches_every_later_step(nesting):
    graph, _ = waiting(*NESTINGS[nesting]())
    state = graph.invoke(Command(resume="yes", update=UPDATE), THREAD)
    assert (state["limit"], state["notes"]) == (2, ["mine", "saw 2", "saw 2"])


def test_it_counts_once_though_questions_are_answered_one_by_one():
    graph, asked = waiting(Competitive([Sequential([ask, note]), Sequential([ask, note])], merge=len))
    [left] = graph.invoke(Command(resume={asked[0].id: "yes"}, update=UPDATE), THREAD)["__interrupt__"]
    assert graph.invoke(Command(resume={left.id: "yes"}), THREAD)["notes"] == ["mine", *["saw 2"] * 3]


def inner_config(graph):
    return graph.get_state(THREAD, subgraphs=True).tasks[0].state.config


def test_an_answer_after_an_update_of_the_subgraph_is_taken():
    graph, _ = waiting(Sequential([note, ask, note]))
    graph.update_state(inner_config(graph), {"limit": 3})
    assert graph.invoke(Command(resume="yes"), THREAD)["notes"] == ["saw 1", "saw 3", "saw 3"]


def test_a_key_that_is_edited_in_both_places_is_warned_of():
    graph, _ = waiting(Sequential([note, ask, note]))
    graph.update_state(inner_config(graph), {"limit": 3})
    with pytest.warns(UserWarning, match="The edit inside counts"):
        assert graph.invoke(Command(resume="yes", update={"limit": 2}), THREAD)["limit"] == 3
