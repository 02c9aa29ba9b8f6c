"""A long chain runs as several graphs, and the joins between them must not show."""

import pytest

from troupeflow import Function, RunFailed, Sequential
from troupeflow.engine.step import Result
from troupeflow.graphs.wiring import END, SECTION_NODES, START
from troupeflow.graphs.workflow import Workflow


def chain(length, calls, broken=()):
    def link(number):
        async def work(seen):
            calls.append(number)
            if number in broken:
                raise ValueError("broken")
            return [*seen, number]

        return Function(work, name=f"s{number}")

    return Sequential([link(number) for number in range(length)])


@pytest.mark.parametrize("length", [SECTION_NODES, SECTION_NODES + 1, 2 * SECTION_NODES + 1])
def test_each_member_runs_once_and_in_order(length):
    calls = []
    assert chain(length, calls).run([-1]).output == list(range(-1, length))
    assert calls == list(range(length))


def test_stepping_crosses_a_join():
    calls, length = [], SECTION_NODES + 2
    run = chain(length, calls).start([-1])
    for number in range(length):
        assert (run.next, calls) == ([f"s{number}"], list(range(number)))
        run.step()
    assert run.output == list(range(-1, length))


@pytest.mark.parametrize("at", [SECTION_NODES - 1, SECTION_NODES])
def test_a_failure_at_a_join_stops_the_chain_and_is_resumed(at):
    calls, broken, length = [], {at}, SECTION_NODES + 2
    with pytest.raises(RunFailed) as failure:
        chain(length, calls, broken).run([-1])
    assert calls == list(range(at + 1))
    broken.clear()
    assert failure.value.run.resume().output == list(range(-1, length))
    assert calls == [*range(at + 1), *range(at, length)]


def test_a_conditional_edge_leads_back_across_a_join():
    length = SECTION_NODES + 1

    class Laps(Workflow):
        def wire(self, graph):
            async def count(step):
                step.carry = Result.of(step.carry.value + 1)

            for number in range(length):
                graph.node(f"n{number}", count)
                graph.edge(f"n{number - 1}" if number else START, f"n{number}")
            routes = {"again": "n0", "done": END}
            graph.branch(f"n{length - 1}", lambda step: "again" if step.carry.value < 3 * length else "done", routes)

    assert Laps().run(0).output == 3 * length
