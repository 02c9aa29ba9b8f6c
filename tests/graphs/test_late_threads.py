"""Under `invoke`, each node of a superstep has its own thread, and a busy host may start one of them late."""

import operator
import time
from typing import Annotated

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langgraph.checkpoint.memory import InMemorySaver

from tests.support.steps import noted
from troupeflow import Competitive, Context, Pipeline, WorkflowState

THREAD = {"configurable": {"thread_id": "t"}}


def with_a_late(node):
    class Delay(BaseCallbackHandler):
        def on_chain_start(self, *_, name=None, **__):
            time.sleep(0.03 if name == node else 0)

    return THREAD | {"callbacks": [Delay()]}


def test_a_late_rival_wins_without_a_question_for_the_one_that_waits():
    rivals = [noted("waits", calls := [], approve="before"), noted("late", calls)]
    graph = Competitive(rivals, first=1, merge="vote").compile(InMemorySaver())
    state = graph.invoke({"task": "t"}, with_a_late("late"))
    assert (state.get("output"), state.get("__interrupt__"), calls) == ("late(t)", None, ["late"])


class Scored(WorkflowState):
    score: int
    notes: Annotated[list[str], operator.add]


@pytest.mark.parametrize("late", "bc")
def test_a_late_nodes_write_comes_after_an_edit_that_is_put_back(late):
    def write(_, context: Context):
        context.update(score=2, notes=["written"])

    def flaky(_):
        tries.append(1)
        assert len(tries) > 1

    tries, flow = [], Pipeline(state=Scored, retries=1).add("a", write)
    flow.add("b", write, needs="a").add("c", str, needs="a").add("d", flaky, needs=["b", "c"])
    graph = flow.compile(InMemorySaver())
    graph.invoke({"task": "t"}, THREAD, interrupt_before=["b"])
    graph.update_state(THREAD, {"score": 9})
    state = graph.invoke(None, with_a_late(late))
    assert (state["score"], state["notes"]) == (2, ["written"] * 2)
