"""What the step wrapper gives every pattern: stepping, resuming, forking, nesting, compiling and drawing."""

from xml.etree import ElementTree

import pytest

from tests.support.model_server import ModelServer
from tests.support.pattern_table import PATTERNS, TASK, cooperate
from tests.support.steps import plan, prompt_of
from troupeflow import Agent, Competitive, Function, Pipeline, PlanExec, Router, Sequential
from troupeflow.state.values import as_text
from troupeflow.testing import FunctionModel


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.sampled
def test_every_way_of_running_gives_the_same_output_for_the_same_calls(pattern, tmp_path):
    with ModelServer(cooperate) as server:

        def build():
            return PATTERNS[pattern].build(server.model())

        whole = build().run(TASK)
        calls = len(server.requests)

        stepped = build().start(TASK, checkpointer=tmp_path / "runs.db")
        while stepped.status != "done":
            assert stepped.next or pattern.startswith("Agent")
            stepped = build().load(stepped.id, checkpointer=tmp_path / "runs.db").step()
        assert (stepped.output, len(server.requests)) == (whole.output, 2 * calls)

        assert (whole.fork().resume().output, len(server.requests)) == (whole.output, 2 * calls)
        assert Sequential([build(), Function(str)]).run(TASK).output == str(whole.output)
        assert build().compile().invoke({"task": TASK})["messages"][-1].text == as_text(whole.output)
    for drawn in build(), whole:
        assert ElementTree.fromstring(drawn.draw()).tag.endswith("svg") and drawn.draw("mermaid")


@pytest.mark.slow
@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_graph_that_is_built_anew_at_each_node_gives_the_same_output_for_the_same_calls(pattern, tmp_path, caplog):
    with ModelServer(cooperate) as server:
        whole, given, thread = PATTERNS[pattern].build(server.model()).run(TASK), {"task": TASK}, {"thread_id": "t"}
        calls, config = len(server.requests), {"configurable": thread}
        for _ in range(100):
            graph = PATTERNS[pattern].build(server.model()).compile(tmp_path / "threads.db", interrupt_after="*")
            state, given = graph.invoke(given, config), None
            if not graph.get_state(config).next:
                break
        assert (state["messages"][-1].text, len(server.requests)) == (as_text(whole.output), 2 * calls)
    assert "replayed from its start" not in caplog.text


ENDING_IN = {
    "Sequential": lambda model, **rules: Sequential([str.strip, Agent("a", model=model)], **rules),
    "Pipeline": lambda model, **rules: Pipeline(**rules).add("a", Agent("a", model=model)),
    "Competitive": lambda model, **rules: Competitive([str.strip, str.upper], merge="fusion", lead=model, **rules),
    "PlanExec": lambda model, **rules: PlanExec(plan=plan("a"), model=model, **rules),
    "PlanExec, summed up": lambda model, **rules: PlanExec(plan=plan("a", "b"), model=model, **rules),
    "Router": lambda model, **rules: Router({"a": Agent("a", model=model)}, **rules),
}


@pytest.mark.parametrize("pattern", ENDING_IN)
def test_a_failed_check_of_a_pattern_reaches_the_step_that_writes_its_result(pattern):
    def check(text):
        if text != "long":
            raise ValueError("Too short.")

    model = FunctionModel(lambda messages: "long" if "Too short." in prompt_of(messages) else "short")
    assert ENDING_IN[pattern](model, check=check, retries=1).run("x").output == "long"
