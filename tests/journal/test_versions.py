"""A compiled graph shortens the versions of LangGraph's own savers, which must not cost a thread its history."""

import sqlite3

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver

from troupeflow import Sequential


@pytest.fixture(params=["memory", "sqlite"])
def saver(request):
    connection = sqlite3.connect(":memory:", check_same_thread=False)
    yield InMemorySaver() if request.param == "memory" else SqliteSaver(connection)
    connection.close()


def test_branches_of_a_thread_keep_their_own_values_under_short_versions(saver):
    graph, thread = Sequential([str.strip, str.upper]).compile(saver), {"configurable": {"thread_id": "1"}}
    graph.invoke({"task": " one "}, thread)
    first = graph.get_state(thread).config
    before = next(state.config for state in graph.get_state_history(thread) if state.next == ("upper",))
    edited = graph.update_state(before, {"workspace": {"strip": {"value": "two"}}})

    assert graph.invoke(None, edited)["output"] == "TWO"
    assert graph.invoke(None, before)["output"] == graph.get_state(first).values["output"] == "ONE"
    assert graph.checkpointer is saver
    lengths = {len(version) for version in saver.get_tuple(first).checkpoint["channel_versions"].values()}
    assert max(lengths) <= 41 < len(saver.get_next_version(None, None))
