import asyncio
import functools
import threading

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.tools import tool
from pydantic import BaseModel

from tests.support.steps import noted, prompt_of, says, steps_with
from troupeflow import Agent, Context, ModelError, OutputError, RunFailed, Sequential, Source, UsageError
from troupeflow.testing import FunctionModel, ScriptedModel, tool_call


class Score(BaseModel):
    a: int


def add(a: int, b: int = 1) -> int:
    """Add two numbers."""
    return a + b


def results(model):
    return [message for message in model.requests[-1] if isinstance(message, ToolMessage)]


def test_an_agent_answers_and_its_entry_holds_the_whole_exchange():
    model = ScriptedModel([tool_call("add", a=2, b=3), "五"])
    run = Agent("算术", "Be exact.", model=model, tools=[add]).run("2+3?")
    assert run.output == "五"
    entry = run.workspace["算术"]
    assert [(m.type, m.text) for m in entry.messages] == [
        ("system", "Be exact."),
        ("human", "2+3?"),
        ("ai", ""),
        ("tool", "5"),
        ("ai", "五"),
    ]
    assert entry.usage.calls == run.usage.calls == 2
    assert [event.type for event in run.events] == [
        "run_started",
        "step_started",
        "tool_called",
        "tool_returned",
        "step_completed",
        "run_completed",
    ]
    model.assert_finished()


def test_the_calls_of_one_turn_run_together_even_if_they_block():
    barrier = threading.Barrier(12, timeout=10)

    def wait(n: int):
        barrier.wait()
        return n

    model = ScriptedModel([[tool_call("wait", n=n) for n in range(12)], "done"])
    Agent("a", model=model, tools=[wait]).run("go")
    assert [message.text for message in results(model)] == [str(n) for n in range(12)]


def broken(x: int):
    raise KeyError("no such city")


MALFORMED = AIMessage("", invalid_tool_calls=[{"name": "add", "args": '{"a": oops', "id": "c1", "error": None}])


@pytest.mark.parametrize(
    ("call", "told"),
    [
        (tool_call("broken", x=1), "KeyError: 'no such city'"),
        (tool_call("ghost"), "The tools are: add, broken"),
        (tool_call("add", a="two"), "a: Input should be a valid integer"),
        (tool_call("add", a=1, c=2), "c: there is no such argument"),
        (MALFORMED, "not a JSON object"),
    ],
)
def test_a_bad_call_goes_back_to_the_model_as_its_result(call, told):
    model = ScriptedModel([call, "sorry"])
    assert Agent("a", model=model, tools=[add, broken]).run("go").output == "sorry"
    (result,) = results(model)
    assert told in result.text
    assert result.status == "error"


@pytest.mark.parametrize(
    ("value", "text"),
    [(range(3), "[0, 1, 2]"), (2**70, str(2**70)), ((1, 2), "[1, 2]"), ("a\ud800b", "a\ufffdb"), (None, "(done)")],
    ids=range(5),
)
def test_odd_tool_results_are_converted(value, text, tmp_path):
    def odd():
        return value

    model = ScriptedModel([tool_call("odd"), "ok"])
    Agent("a", model=model, tools=[odd]).run("go", checkpointer=tmp_path / "runs.db")
    assert results(model)[0].text == text


def test_out_of_rounds_it_is_asked_once_to_answer_without_tools():
    model = FunctionModel(lambda m: "partial" if "no more tools" in m[-1].text else tool_call("add", a=1))
    run = Agent("a", model=model, tools=[add], max_tool_rounds=3).run("go")
    assert (run.output, len(model.requests), len(results(model))) == ("partial", 4, 3)
    assert run.workspace["a"].details == {"stopped": "out of tool rounds after 3"}


def test_a_model_that_never_stops_calling_fails_with_its_work_kept():
    model = FunctionModel(lambda _: tool_call("add", a=1))
    with pytest.raises(RunFailed, match="still called tools after 3 rounds") as caught:
        Agent("a", model=model, tools=[add], max_tool_rounds=3).run("go")
    assert len(model.requests) == 4
    assert sum(message.type == "tool" for message in caught.value.run.messages("a")) == 3


@pytest.mark.parametrize(
    "reply", ['{"a":1}', '```JSON\n{"a":1}\n```', '<think>{"a":0}</think>{"a":1}', '{"a":0}</think>{"a":1}']
)
def test_typed_output_is_read_as_models_write_it(reply):
    assert Agent("a", model=ScriptedModel([reply]), output=Score).run("go").output == Score(a=1)


def test_unreadable_output_is_asked_for_twice_more_with_the_fault():
    model = ScriptedModel([Score.model_json_schema(), '{"a": "many"}', "I give up"])
    with pytest.raises(RunFailed) as caught:
        Agent("a", model=model, output=Score).run("go")
    error = caught.value.run.error
    assert isinstance(error, OutputError)
    assert (error.reply, error.layer, caught.value.run.usage.calls) == ("I give up", "agent", 3)
    assert "integer" in model.requests[2][-1].text


def test_a_cut_off_answer_is_never_passed_on_as_whole():
    cut = AIMessage("The first half", response_metadata={"finish_reason": "length"})
    assert Agent("a", model=ScriptedModel([cut, "Short."])).run("go").output == "Short."


def test_a_prompt_holds_the_task_the_conversation_and_the_input_but_no_other_entry():
    model = says("ok")
    flow = Sequential([noted("first", [], lambda _: "SECRET"), noted("second", [], lambda _: "INPUT")])
    flow.add(Agent("a", "RULES", model=model))
    flow.run([SystemMessage("HOUSE"), HumanMessage("hi"), AIMessage("hello"), {"role": "user", "content": "TASK"}])
    (request,) = model.requests
    assert [message.type for message in request] == ["system", "human", "ai", "human"]
    assert all(word in prompt_of(request) for word in ("HOUSE", "RULES", "TASK", "INPUT"))
    assert "SECRET" not in prompt_of(request)


def test_an_earlier_tool_call_with_no_result_is_not_sent_on():
    model = says("ok")
    Agent("a", model=model).run([HumanMessage("hi"), tool_call("gone"), HumanMessage("again")])
    assert [message.type for message in model.requests[0]] == ["human", "human"]


def test_agents_share_structured_entries_through_the_workspace():
    writer = ScriptedModel([tool_call("write_workspace", key="prices", value={"飞书": 50}), "noted"])
    reader = ScriptedModel([tool_call("read_workspace"), tool_call("read_workspace", path="w/prices"), "read"])
    run = Sequential([Agent("w", model=writer, workspace=True), Agent("r", model=reader, workspace=True)]).run("go")
    assert run.workspace["w/prices"].value == {"飞书": 50}
    assert [message.text for message in results(reader)] == ['["w", "w/prices"]', '{"飞书": 50}']
    assert run.workspace["r"].reads == ["w", "w/prices"]


def test_tools_may_be_langchain_tools_partials_and_workflows_and_get_a_context():
    @tool
    def shout(text: str) -> str:
        """Shout."""
        return text.upper()

    async def who(greeting: str, context: Context):
        return f"{greeting} {context.deps} at {context.step}"

    calls = [tool_call("shout", text="a"), tool_call("add", a=1), tool_call("who", greeting="hi")]
    model = ScriptedModel([[*calls, tool_call("inner", task="x"), tool_call("inner", task="y")], "ok"])
    tools = [shout, functools.partial(add, b=10), who, noted("inner", [])]
    run = Agent("a", model=model, tools=tools).run("go", deps="Ann")
    assert [message.text for message in results(model)] == ["A", "11", "hi Ann at a", "inner(x)", "inner(y)"]
    assert run.workspace["a/inner#2"].value == "inner(y)"


def test_sources_travel_downstream_and_are_numbered_in_the_report():
    found = Source(location="a.md", text="Oxygen was named in 1777.")

    def search(query: str):
        return [found]

    model = ScriptedModel([tool_call("search", query="oxygen"), f"1777 [{found.id}]"])
    run = Sequential([Agent("a", model=model, tools=[search]), noted("b", [], str)]).run("when?")
    assert run.workspace["b"].sources == [found]
    assert "1777 [1]" in run.report()


def test_a_passing_fault_is_retried_without_repeating_paid_calls():
    used = []

    def pay():
        used.append(1)

    model = ScriptedModel([tool_call("pay"), ModelError("busy", passing=True), "paid"])
    run = Agent("a", model=model, tools=[pay]).run("go")
    assert (run.output, used, steps_with(run, "step_retried")) == ("paid", [1], ["a"])


def test_a_failed_check_is_shown_to_the_retry():
    def long_enough(text):
        assert len(text) > 3, "say more"

    model = ScriptedModel(["no", "a longer one"])
    assert Agent("a", model=model, check=long_enough).run("go").output == "a longer one"
    assert "say more" in model.requests[1][-1].text


def test_a_fatal_fault_is_not_retried():
    model = ScriptedModel([ModelError("wrong key", fatal=True), "never"])
    with pytest.raises(RunFailed, match="wrong key") as caught:
        Agent("a", model=model).run("go")
    assert (len(model.requests), caught.value.layer, caught.value.step) == (1, "model", "a")


async def test_run_works_inside_a_running_loop_and_its_twin_on_that_loop():
    loops = []

    async def where(_):
        loops.append(asyncio.get_running_loop())
        return "ok"

    flow = Sequential([where])
    assert flow.run("go").output == (await flow.arun("go")).output == "ok"
    assert [loop is asyncio.get_running_loop() for loop in loops] == [False, True]


@pytest.mark.parametrize(
    ("make", "told"),
    [
        (lambda: Agent("a/b"), "cannot be a name"),
        (lambda: Agent("a", tools=add), "not a list"),
        (lambda: Agent("a", tools=[add, add]), "two tools"),
        (lambda: Agent("a", output={}), "not a type"),
        (lambda: Agent("a", retries=-1), "retries"),
        (lambda: Agent("a", approve="always"), "approve"),
        (lambda: Agent("a", prompts={"plan": "x"}), "out_of_rounds"),
        (lambda: Agent("a", approve="plan").run("go"), "makes no plan"),
        (lambda: Agent("a").run("  "), "the task is empty"),
        (lambda: Agent("a").run(object()), "cannot be stored"),
    ],
)
def test_misuse_is_refused_with_its_cause(make, told):
    with pytest.raises(UsageError, match=told):
        make()
