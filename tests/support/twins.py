"""Five shapes, each as a workflow and as the same graph written by hand in LangGraph, around the same members.

The graphs by hand keep values as ours do, in `workspace`, so that one edit suits both.
"""

import contextlib
import operator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Annotated, Any, TypedDict

from langgraph.config import get_config, get_store, get_stream_writer
from langgraph.graph import END, START, StateGraph

from troupeflow import Competitive, Function, Loop, Pipeline, PlanExec, Sequential


@dataclass
class Members:
    """Notes each call with all that it was given. Those named in `failing` raise."""

    calls: list = field(default_factory=list)
    failing: set = field(default_factory=set)

    def __call__(self, name, value):
        user = get_config()["configurable"].get("user")
        kept = (store := get_store()) and (item := store.get(("users",), "ann")) and item.value["likes"]
        self.calls.append((name, str(value), user, kept))
        get_stream_writer()({"from": name})
        if name in self.failing or name == "broken":
            raise RuntimeError(f"{name} is down")
        return f"{name}({','.join(value.values()) if isinstance(value, dict) else value})"

    def function(self, name):
        return Function(lambda value: self(name, value), name=name)

    def taken(self):
        calls, self.calls = sorted(self.calls), []
        return calls


class State(TypedDict, total=False):
    task: Any
    workspace: Annotated[dict, operator.or_]
    output: Any


class Hand:
    """A graph by hand, whose entries' paths begin with `prefix`."""

    def __init__(self, members, prefix):
        self.members, self.prefix, self.graph = members, prefix, StateGraph(State)
        self.start, self.end = (START, END) if prefix else ("@enter", "@finish")

    def get(self, state, name):
        return state["workspace"][self.prefix + name]["value"]

    def has(self, state, name):
        return self.prefix + name in state["workspace"]

    def put(self, values):
        return {"workspace": {self.prefix + name: {"value": value} for name, value in values.items()}}

    def step(self, name, *needs, member=None):
        def node(state):
            given = {each: self.get(state, each) for each in needs} or {"": state["task"]}
            return self.put({name: self.members(member or name, given if len(given) > 1 else given.popitem()[1])})

        self.graph.add_node(name, node).add_edge(list(needs) if len(needs) > 1 else (*needs, self.start)[0], name)


def chain(members):
    return Sequential(map(members.function, "abc"), name="shape")


def chain_by_hand(hand):
    hand.step("a"), hand.step("b", "a"), hand.step("c", "b")
    hand.graph.add_edge("c", hand.end)
    return lambda state: hand.get(state, "c")


def competition(members):
    return Competitive(map(members.function, "ab"), merge=lambda got: members("merge", got), name="shape")


def competition_by_hand(hand):
    hand.step("a"), hand.step("b"), hand.step("@merge", "a", "b", member="merge")
    hand.graph.add_edge("@merge", hand.end)
    return lambda state: hand.get(state, "@merge")


DAG = {"a": [], "b": ["a"], "c": ["b"], "d": ["a"], "e": ["c", "d"]}


def dag(members):
    flow = Pipeline(name="shape")
    for name, needs in DAG.items():
        flow.add(name, members.function(name), needs=needs)
    return flow


def dag_by_hand(hand):
    for name, needs in DAG.items():
        hand.step(name, *needs)
    hand.graph.add_edge("e", hand.end)
    return lambda state: hand.get(state, "e")


def _enough(value):
    return value.count("a(") >= 3


def loop(members):
    return Loop(members.function("a"), until=_enough, max_rounds=9, name="shape")


def loop_by_hand(hand):
    def rounds(state):
        return [name for name in ["a", *(f"a#{n}" for n in range(2, 10))] if hand.has(state, name)]

    def last(state):
        return hand.get(state, rounds(state)[-1]) if rounds(state) else state["task"]

    def body(state):
        return hand.put({f"a#{len(rounds(state)) + 1}".removesuffix("#1"): hand.members("a", last(state))})

    hand.graph.add_node("a", body).add_edge(hand.start, "a")
    hand.graph.add_conditional_edges(
        "a", lambda state: "done" if _enough(last(state)) else "again", {"again": "a", "done": hand.end}
    )
    return last


def _plan(second):
    return {
        "steps": [{"id": "a", "task": "a", "agent": "a"}, {"id": "b", "task": "b", "agent": second, "needs": ["a"]}]
    }


def plan(members):
    def planner(given):
        members("planner", "goal" if isinstance(given, str) else "setback")
        return _plan("broken" if isinstance(given, str) else "b")

    return PlanExec(planner=planner, agents=list(map(members.function, ["a", "broken", "b"])), name="shape")


def plan_by_hand(hand):
    def planner(name, given, second):
        return lambda state: hand.members("planner", given) and hand.put({name: _plan(second)})

    def execute(state):
        made = {} if hand.has(state, "a") else {"a": hand.members("a", state["task"])}
        second = hand.get(state, "@replan" if hand.has(state, "@replan") else "@plan")["steps"][1]["agent"]
        with contextlib.suppress(RuntimeError):  # The edge finds that `b` is missing.
            made["b"] = hand.members(second, made.get("a") or hand.get(state, "a"))
        return hand.put(made)

    graph = hand.graph.add_node("plan", planner("@plan", "goal", "broken")).add_node("execute", execute)
    graph.add_node("reflect", lambda state: None).add_node("replan", planner("@replan", "setback", "b"))
    graph.add_node("synthesize", lambda state: None).add_edge("synthesize", hand.end)
    for source, target in [(hand.start, "plan"), ("plan", "execute"), *pairwise(["reflect", "replan", "execute"])]:
        graph.add_edge(source, target)
    routes = {"failed": "reflect", "done": "synthesize"}
    graph.add_conditional_edges("execute", lambda state: "done" if hand.has(state, "b") else "failed", routes)
    return lambda state: hand.get(state, "b")


SHAPES = {
    "chain": (chain, chain_by_hand),
    "competition": (competition, competition_by_hand),
    "dag": (dag, dag_by_hand),
    "loop": (loop, loop_by_hand),
    "plan": (plan, plan_by_hand),
}


def ours(shape, nested, members):
    flow = SHAPES[shape][0](members)
    return Sequential([members.function("first"), flow, members.function("last")]) if nested else flow


def by_hand(shape, nested, members):
    hand = Hand(members, "shape/" if nested else "")
    output = SHAPES[shape][1](hand)
    if nested:
        subgraph, inner_output, hand = hand.graph.compile(name="shape"), output, Hand(members, "")

        def node(state):
            last = subgraph.invoke({"task": hand.get(state, "first")})
            return {"workspace": last["workspace"] | {"shape": {"value": inner_output(last)}}}

        def output(state):
            return hand.get(state, "last")

        hand.step("first")
        hand.graph.add_node("shape", node).add_edge("first", "shape")
        hand.step("last", "shape")
        hand.graph.add_edge("last", hand.end)
    graph = hand.graph.add_node("@start", lambda state: None).add_node("@enter", lambda state: None)
    graph.add_node("@finish", lambda state: {"output": output(state)})
    return graph.add_edge(START, "@start").add_edge("@start", "@enter").add_edge("@finish", END)
