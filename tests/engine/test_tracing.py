"""Spans, as a real OpenTelemetry instrumentation of LangChain makes them."""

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
from troupeflow import Agent, Answer, Approve, Competitive, Function, Map, Pipeline, Sequential, Tool
from troupeflow.testing import FunctionModel, tool_call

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


@pytest.mark.slow
@pytest.mark.parametrize("pattern", PATTERNS)
def test_the_spans_of_every_pattern_are_its_events(spans, pattern):
    with ModelServer(cooperate) as server:
        run = Sequential([PATTERNS[pattern].build(server.model())], name="all").run(TASK)
    expected = ["all", *(f"all/{it.step}" for it in run.events if it.type == "step_started")]
    expected += [f"all/{step}/model" for step, usage in run.usage.by_step.items() for _ in range(usage.calls)]
    expected += [f"all/{it.step}/{it.tool}" for it in run.events if it.type == "tool_called"]
    assert sorted(path.removesuffix("!") for path in spans()) == sorted(expected)
