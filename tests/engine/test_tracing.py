"""Spans, as a real OpenTelemetry instrumentation of LangChain makes them."""

import re

import pytest
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt
from openinference.instrumentation.langchain import LangChainInstrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tests.support.model_server import ModelServer, Refuse
from tests.support.pattern_table import PATTERNS, TASK, cooperate
from troupeflow import Agent, Answer, Approve, Competitive, Function, Handoff, Map, Pipeline, Sequential, Tool
from troupeflow.testing import FunctionModel, ScriptedModel, tool_call

THREAD = {"configurable": {"thread_id": "t"}}


@pytest.fixture
def spans():
    """Gives the spans since it was last called, each as its path from the root, with "!" if it failed."""
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))

    def taken():
        by_id = {span.context.span_id: span for span in exporter.get_finished_spans()}
        exporter.clear()

        def path(span):
            name = "model" if span.attributes["openinference.span.kind"] == "LLM" else span.name
            return f"{path(by_id[span.parent.span_id])}/{name}" if span.parent else name

        return sorted(path(span) + ("" if span.status.is_ok else "!") for span in by_id.values())

    LangChainInstrumentor().instrument(tracer_provider=provider)
    yield taken
    LangChainInstrumentor().uninstrument()


def desk():
    def refund() -> str:
        return "paid"

    @tool
    def look() -> str:
        """Looks."""
        return "seen"

    calls = [tool_call("refund"), tool_call("look"), tool_call("helper", task="x")]
    model = FunctionModel(lambda sent: "ok" if sent[-1].type == "tool" else calls)
    helper = Agent("helper", model=FunctionModel(lambda _: "ok"))
    prepare = Pipeline(name="prepare")
    prepare.add("read", str)
    clerk = Agent("clerk", model=model, tools=[Tool(refund, approve=True), look, helper])
    return Sequential([prepare, clerk], name="desk")


IN_THE_CLERK = [f"desk/clerk{rest}" for rest in ("", "/helper", "/helper/model", "/look", "/model")]
AFTER_THE_ANSWER = ["desk", "desk/clerk", "desk/clerk/model", "desk/clerk/refund"]


def test_each_step_and_call_is_one_span_and_a_replayed_step_is_none(spans):
    run = desk().run("go")
    assert spans() == ["desk", *IN_THE_CLERK, "desk/prepare", "desk/prepare/read"]
    assert run.next == [] and spans() == ["@next"]
    run.resume({"q1": Approve()})
    assert spans() == AFTER_THE_ANSWER
    run.fork().resume()
    assert spans() == ["desk"]


@pytest.mark.filterwarnings("ignore:The next model is tried")
def test_a_failed_gemini_call_and_the_streamed_one_after_it_are_one_span_each(spans):
    google = pytest.importorskip("langchain_google_genai").ChatGoogleGenerativeAI
    with ModelServer("42.") as server:
        server.fail(Refuse(503))
        gemini = google(model="gemini-2.5-flash", base_url=server.url, api_key="a-test-key", vertexai=False)
        assert list(Agent("a", model=[gemini, server.model()]).stream("go"))[-1].value == "42."
    assert spans() == ["a", "a/model", "a/model!"]


def test_a_compiled_graph_has_the_same_spans_inside_its_nodes(spans):
    graph = desk().compile(InMemorySaver())
    graph.invoke({"task": "go"}, THREAD)
    assert [path for path in spans() if "clerk" in path] == IN_THE_CLERK
    graph.invoke(Command(resume=Approve()), THREAD)
    assert [path for path in spans() if "@" not in path] == AFTER_THE_ANSWER


def test_a_step_that_is_tried_again_is_one_span_and_a_failed_rival_shows(spans):
    divisors = [1, 0]
    rivals = [Function(lambda _: 1 / divisors.pop(), name="flaky", retries=1), Function(lambda _: 1 / 0, name="loser")]
    Competitive(rivals, merge=len, name="race").run("go")
    assert spans() == ["race", "race/@merge", "race/flaky", "race/loser!"]


def test_a_run_inside_a_step_is_nested_in_it_and_a_question_is_no_error(spans):
    scorer = Agent("scorer", model=FunctionModel(lambda _: "ok"))
    score = Function(lambda item: interrupt("Go?") and scorer.run(item).output, name="score")
    run = Map(score).run(["a"], config={"run_name": "mine"})
    root, item = spans()
    assert root == "mine" and item.startswith("mine/score#") and "!" not in item
    run.resume({"q1": Answer(True)})
    assert spans() == [root, item, f"{item}/scorer", f"{item}/scorer/model"]


def pay() -> str:
    return "paid"


def payer(name="payer"):
    return Agent(name, model=ScriptedModel([tool_call("pay"), "ok"]), tools=[Tool(pay, approve=True)])


def calling(given, name, **arguments):
    return Agent("a", model=ScriptedModel([tool_call(name, **arguments), "ok"]), tools=[given])


def retried_tool():
    divisors = [1, 0]

    def divide() -> float:
        return 1 / divisors.pop()

    return calling(Tool(divide, retries=1), "divide")


def fallback():
    return Agent("a", model=FunctionModel(lambda _: 1 / 0).with_fallbacks([ScriptedModel(["ok"])]))


def with_callbacks():
    def ask(callbacks) -> str:
        return ScriptedModel(["ok"]).invoke("x", {"callbacks": callbacks.copy()}).text

    return calling(ask, "ask")


def handoff():
    return Handoff([Agent("a", model=ScriptedModel([tool_call("transfer_to_payer")])), payer()], name="team")


PAYING = ["payer/model", "payer/model", "payer/pay"]
# The spans of calls, each below its step, over a run and its resumes.
CALLS = {
    "fallback": (fallback, ["a/model", "a/model!"]),
    "retried tool": (retried_tool, ["a/divide", "a/divide!", "a/model", "a/model"]),
    "callbacks": (with_callbacks, ["a/ask", "a/ask/model", "a/model", "a/model"]),
    "workflow as a tool": (
        lambda: calling(Sequential([payer()], name="desk"), "desk", task="x"),
        [*(f"a/desk/{it}" for it in PAYING), "a/model", "a/model"],
    ),
    "map": (
        lambda: Sequential([Function(lambda _: ["x"], name="list"), Map(payer(), name="each")], name="all"),
        [f"all/each/{it}" for it in PAYING],
    ),
    "handoff": (handoff, ["team/a/model", "team/a/transfer_to_payer", *(f"team/{it}" for it in PAYING)]),
}


@pytest.mark.filterwarnings("ignore:The next model is tried")
@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("name", CALLS)
def test_each_call_is_one_span_below_its_step_across_an_approval(spans, name, compiled):
    build, expected = CALLS[name]
    if compiled:
        graph = build().compile(InMemorySaver())
        if "__interrupt__" in graph.invoke({"task": "go"}, THREAD):
            graph.invoke(Command(resume=Approve()), THREAD)
    elif (run := build().run("go")).pending:
        run.resume({"q1": Approve()})
    # A compiled pattern is a node and a graph of the same name, and a Map's item has no id there.
    paths = (re.sub(r"\b(\w+)/\1\b" if compiled else r"()#\w+", r"\1", path) for path in spans())
    assert [it for it in sorted(paths) if re.search(r"/(model|pay|divide|ask|transfer_\w+)!?$", it)] == expected


@pytest.mark.slow
@pytest.mark.parametrize("pattern", PATTERNS)
def test_the_spans_of_every_pattern_are_its_events(spans, pattern):
    with ModelServer(cooperate) as server:
        run = Sequential([PATTERNS[pattern].build(server.model())], name="all").run(TASK)
    expected = ["all", *(f"all/{it.step}" for it in run.events if it.type == "step_started")]
    expected += [f"all/{step}/model" for step, usage in run.usage.by_step.items() for _ in range(usage.calls)]
    expected += [f"all/{it.step}/{it.tool}" for it in run.events if it.type == "tool_called"]
    assert sorted(path.removesuffix("!") for path in spans()) == sorted(expected)
