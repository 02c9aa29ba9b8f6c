import contextlib
import inspect
import threading
from dataclasses import dataclass, field

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from tests.support.steps import noted
from troupeflow import Approve, Function, RunFailed, Sequential, UsageError, extend
from troupeflow.extend import END, START, Result, Workflow, run_child

THREAD = {"configurable": {"thread_id": "t"}}
# A name may be added here, and never taken away.
NAMES = """
    END MemberLike Options Paused Result START Step StepError TroupeflowError UsageError Wiring Workflow
    call call_off call_once function_or_none run_child to_member to_members transfer_in whole_number with_transfers
"""
ATTRIBUTES = {
    extend.Wiring: "node edge branch fan_out output",
    extend.Step: "carry details feedback local shared finished result decide decided remember remembered",
    extend.Result: "value of join listing count items after",
    extend.Workflow: "add_member wire settings check_whole",
}


def test_its_names_stay_and_are_explained():
    assert sorted(extend.__all__) == NAMES.split()
    things = [getattr(extend, name) for name in extend.__all__ if name not in ("END", "START", "MemberLike")]
    things += [getattr(kind, name) for kind, names in ATTRIBUTES.items() for name in names.split()]
    assert [thing for thing in things if not thing.__doc__] == []
    assert list(inspect.signature(run_child).parameters)[:3] == ["parent", "key", "given"]


def pattern(wire, *members):
    flow = type("Custom", (Workflow,), {"wire": lambda self, graph: wire(graph)})()
    for member in members:
        flow.add_member(member)
    return flow


def runs(key):
    async def node(step):
        step.carry = await run_child(step, key, step.carry)

    return node


@pytest.fixture(params=["run", "stepped", "compiled", "at breakpoints", "nested in a graph"])
def output_of(request):
    """Drives a workflow to its end in one of five ways, and approves all that it asks. Gives the questions too."""

    def output_of(flow, task="t"):
        asked = []
        if request.param in ("run", "stepped"):
            run = flow.start(task)
            while run.status != "done":
                asked += [question.step for question in run.pending]
                answers = {question.id: Approve() for question in run.pending}
                run.resume(answers or None) if answers or request.param == "run" else run.step()
            return run.output, asked
        flow = Sequential([flow]) if request.param == "nested in a graph" else flow
        graph = flow.compile(InMemorySaver(), interrupt_after="*" if request.param == "at breakpoints" else None)
        graph.invoke({"task": task}, THREAD)
        while (state := graph.get_state(THREAD)).tasks:
            asked += [each.value["step"].rpartition("/")[2] for each in state.interrupts]
            graph.invoke(Command(resume=Approve()) if state.interrupts else None, THREAD)
        return state.values["output"], asked

    return output_of


def test_the_released_example_runs_unchanged(output_of):
    from tests.support.released_escalate import Escalate

    flow = Escalate(Function(str.strip), Function(str.upper), enough=str.isupper)
    assert [output_of(flow, task)[0] for task in (" a ", " B ")] == [" A ", "B"]


@pytest.mark.parametrize("caught", [Exception, BaseException])
def test_a_pattern_cannot_swallow_a_pause(output_of, caught):
    async def careless(step):
        with contextlib.suppress(caught):
            step.carry = await run_child(step, "a")

    def wire(graph):
        graph.node("a", careless, runs="a")
        graph.edge(START, "a")

    assert output_of(pattern(wire, noted("a", [], approve="before"))) == ("a(t)", ["a"])


@dataclass
class Count:
    rounds: int = 0
    lock: object = None


@pytest.mark.parametrize("holds_an_object", [False, True])
def test_a_pattern_may_count_before_its_await(output_of, holds_an_object, request):
    async def again(step):
        count = step.local(Count)
        count.rounds, count.lock = count.rounds + 1, threading.Lock() if holds_an_object else None
        step.carry = await run_child(step, "a", step.carry, turn=count.rounds)

    def wire(graph):
        graph.node("a", again, runs="a")
        graph.edge(START, "a")
        graph.branch("a", lambda step: "end" if step.local(Count).rounds == 3 else "on", {"end": END, "on": "a"})

    calls = []
    flow = pattern(wire, noted("a", calls, approve="after"))
    if holds_an_object and "breakpoints" in request.node.name:
        with pytest.raises(UsageError, match="cannot pass a breakpoint"):
            output_of(flow)
    else:
        assert (output_of(flow), len(calls)) == (("a(a(a(t)))", ["a", "a#2", "a#3"]), 3)


def test_each_class_of_variables_has_its_own_object(output_of):
    def new_class():
        @dataclass
        class Seen:
            names: list = field(default_factory=list)

        return Seen

    def with_classes(first, second):
        def write(step):
            step.local(first).names.append("one")
            step.local(Count).rounds = 3

        def read(step):
            step.carry = Result.of([step.local(second).names, step.local(Count).rounds])

        return pattern(
            lambda g: (g.node("write", write), g.node("read", read), g.edge(START, "write"), g.edge("write", "read"))
        )

    with pytest.raises((UsageError, RunFailed), match="two classes called"):
        with_classes(new_class(), new_class()).run("t")
    assert output_of(with_classes(same := new_class(), same))[0] == [["one"], 3]


@pytest.mark.parametrize("with_a_choice", [False, True])
def test_a_join_waits_for_branches_of_unequal_length(output_of, with_a_choice):
    async def join(step):
        step.carry = await run_child(step, "join", Result.join({name: step.result(name) for name in "ac"}))

    def wire(graph):
        for name in "abc":
            graph.node(name, runs(name), runs=name)
        graph.node("join", join, runs="join")
        graph.edge(START, "a", "b")
        graph.branch("b", lambda _: "on", {"on": "c", "off": "join"}) if with_a_choice else graph.edge("b", "c")
        graph.edge("a", "join")
        graph.edge("c", "join")

    calls = []
    flow = pattern(wire, *(noted(name, []) for name in "abc"), noted("join", calls, dict))
    assert (output_of(flow)[0], calls) == ({"a": "a(t)", "c": "c(b(t))"}, ["join"])


@pytest.mark.parametrize(
    ("wire", "cause"),
    [
        (lambda g: None, "no edge from START"),
        (lambda g: g.node("a", runs("a")), "two nodes called 'a'"),
        (lambda g: g.edge(START, "z"), "'z', which is not a node"),
        (lambda g: (g.edge(START, "a"), g.branch("a", str, {"x": "z"})), "'z', which is not a node"),
        (lambda g: (g.edge(START, "a"), g.edge("a", "a")), "loop with no way out"),
        (lambda g: (g.edge(START, "a"), g.branch("a", str, {"x": "a"})), "loop with no way out"),
        (lambda g: (g.edge(START, "a"), g.edge("a", END), g.branch("a", str, {"x": END})), "both a branch"),
        (lambda g: (g.edge(START, "a"), g.node("b", runs("b"), runs="b")), "'b', which is not a member"),
    ],
)
def test_wiring_that_cannot_run_is_refused_before_any_step(wire, cause):
    calls = []
    flow = pattern(lambda graph: (graph.node("a", runs("a"), runs="a"), wire(graph)), noted("a", calls))
    for use in flow.compile, lambda: Sequential([noted("first", calls), flow]).run("t"):
        with pytest.raises(UsageError, match=cause):
            use()
    assert calls == []


def test_a_pattern_with_no_wire_is_refused():
    with pytest.raises(UsageError, match="no `wire`"):
        type("Custom", (Workflow,), {})().run("t")
