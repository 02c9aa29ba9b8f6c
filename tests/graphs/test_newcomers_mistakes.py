"""What people write who know another framework."""

import operator
import weakref
from typing import Annotated

import pytest
from langchain_core.embeddings import FakeEmbeddings
from langchain_core.prompts import PromptTemplate
from langchain_core.vectorstores import InMemoryVectorStore
from langgraph.types import Command
from pydantic import validate_call

from tests.support.steps import says
from troupeflow import (
    Agent,
    Competitive,
    Context,
    Function,
    Handoff,
    Loop,
    Map,
    Pipeline,
    PlanExec,
    Router,
    RunFailed,
    Sequential,
    Tool,
    UsageError,
    WorkflowState,
    research,
)


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda: Sequential(len, str), r"too many positional.*Write Sequential\(\[members…\]\)"),
        (lambda: Loop(len, until=bool), r"Write Loop\(body, until=…, max_rounds=…\)"),
        (lambda: Handoff(len, str), r"Write Handoff\(\[agents…\]\)"),
        (lambda: Agent(role="Analyst", goal="Compare"), r"'name'.*Write Agent\(name, instructions\)"),
    ],
)
def test_misplaced_arguments_are_told_where_they_go(mistake, advice):
    with pytest.raises(UsageError, match=advice) as error:
        mistake()
    assert isinstance(error.value, TypeError)


@pytest.mark.parametrize(
    ("build", "unused"),
    [
        (lambda: Competitive([len, str], merge=max, lead=repr), "lead= is never asked"),
        (lambda: Router.by_cost(prompts={"route": "Pick one."}), 'never uses the prompt "route"'),
    ],
)
def test_an_option_that_can_have_no_effect_is_a_warning(build, unused):
    with pytest.warns(UserWarning, match=unused):
        build()


@pytest.mark.parametrize("name", ["docs", "web"])
@pytest.mark.parametrize("given", [Tool(len), InMemoryVectorStore(FakeEmbeddings(size=2)).as_retriever()])
def test_research_says_where_a_retriever_or_a_tool_goes(name, given):
    with pytest.raises(UsageError, match=rf"{name}= cannot take a \w+.*search_with"):
        research(**{name: given})


def test_a_default_in_a_state_class_is_refused():
    class State(WorkflowState):
        count: int = 3

    with pytest.raises(UsageError, match=r"initial=\{'count'"):
        Function(len, state=State)


def test_a_function_that_returns_a_command_is_told_what_to_write():
    with pytest.raises(RunFailed, match=r"context\.update"):
        Function(lambda task: Command(update={"count": 5})).run("task")


def test_a_map_says_that_chat_messages_are_read_as_a_conversation():
    with pytest.raises(RunFailed, match="read as a conversation"):
        Map(len).run([{"role": "user", "content": "Hello"}])


@pytest.mark.parametrize("complaint", ["too small", (False, "too small")])
def test_a_loop_warns_that_a_complaint_ends_it(complaint):
    with pytest.warns(UserWarning, match="which ends the loop"):
        Loop(lambda n: n + 1, until=lambda n: n > 3 or complaint, max_rounds=9).run(0)


class Log(WorkflowState):
    log: Annotated[list[str], operator.add]


def double(number: int):
    return number * 2


def appends(context: Context):
    context.state["log"].append("a")


def appends_and_updates(context: Context):
    (log := context.state["log"]).append("a")
    context.update(log=log)


def appends_and_returns(context: Context):
    (log := context.state["log"]).append("a")
    return log


def appends_and_reads_again(context: Context):
    context.state["log"].append("a")
    return len(context.state["log"])


def appends_by_a_name(context: Context):
    log = context.state["log"]
    log.append("a")
    return "saved"


def converts(number: int | str):
    return int(number)


def reads_its_task(context: Context):
    return context.task


def approved_with(value):
    return Function(str, approve="before").run(120).resume({"q1": {"action": "approve", "value": value}})


def two_steps(expert):
    steps = [{"id": task, "task": task, "agent": "expert"} for task in ("kelp", "dulse")]
    return PlanExec(plan={"steps": steps}, agents=[Function(expert, name="expert")])


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda: Function(double).run("21"), "asks for an int, and is given a text"),
        (lambda: Sequential([appends], state=Log).run("x"), r"adds to a copy .* context.update\(log=…\)"),
        (lambda: Sequential([appends_and_reads_again], state=Log).run("x"), "adds to a copy"),
        (lambda: Sequential([appends_by_a_name], state=Log).run("x"), "adds to a copy"),
        (lambda: Sequential([lambda _: {"log": ["a"]}, str], state=Log).run("x"), "returns a dict"),
        (lambda: Sequential([lambda _: {"log": ["a"]}], state=Log).run("x"), "returns a dict with the state's key"),
        (lambda: Agent("你是翻译，把输入译成英文。"), "The name comes first"),
        (lambda: Agent("Translate the text into English."), "The name comes first"),
        (lambda: approved_with(1), "the value in the approval of question q1 is not used"),
        (lambda: two_steps(str.upper).run("Compare"), "'kelp' and 'dulse' give the function 'expert' the same input"),
    ],
)
def test_a_mistake_that_would_end_as_done_is_warned_of(mistake, advice):
    with pytest.warns(UserWarning, match=advice):
        mistake()


@pytest.mark.filterwarnings("error")
def test_the_right_ways_get_no_warning():
    assert (Function(double).run(21).output, Function(converts).run("21").output) == (42, 21)
    assert Sequential([appends_and_updates], state=Log).run("x").state == {"log": ["a"]}
    assert Sequential([appends_and_returns], state=Log).run("x").output == ["a"]
    assert Sequential([lambda _: {"log": ["a"], "more": 1}], state=Log).run("x").state == {"log": []}
    assert two_steps(reads_its_task).run("Compare").output == {"kelp": "kelp", "dulse": "dulse"}
    assert approved_with(120).output == "120"
    assert Agent("Senior Market Research Analyst").name == "Senior Market Research Analyst"


@pytest.mark.filterwarnings("error")
def test_a_dict_that_reports_the_state_or_is_written_by_a_pattern_gets_no_warning():
    class Rows(Log):
        rows: list[dict]

    def reports(context: Context):
        return dict(context.state)

    def extends(context: Context):
        (log := context.state["log"]).append("a")
        return {"longer": log}

    assert Sequential([reports], state=Log).run("x").output == {"log": []}
    assert Sequential([extends], state=Log).run("x").output == {"longer": ["a"]}
    rows = Map(lambda it: {"log": it}, writes="rows")
    assert Sequential([rows], state=Rows).run(["a"]).state["rows"] == [{"log": "a"}]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["Head of Research and Product Development", "Acme Inc.", "请假助手"])
def test_a_title_is_not_taken_for_instructions(name):
    assert Agent(name).name == name


def test_the_warning_of_instructions_as_a_name_does_not_quote_them():
    with pytest.warns(UserWarning, match="The name comes first") as warned:
        Agent("Log in with hunter2.")
    assert "hunter2" not in str(warned[0].message)


@pytest.mark.filterwarnings("error")
def test_an_approval_may_repeat_the_value_that_it_was_shown():
    run = Function(lambda _: {1: 2}, approve="after").run("x")
    assert run.resume({"q1": {"action": "approve", "value": run.pending[0].value}}).output == {1: 2}


def test_a_step_does_not_hold_each_copy_of_the_state_that_it_has_read():
    class Tags(WorkflowState):
        tags: set[str]

    def reads_often(context: Context):
        copies = [weakref.ref(context.state["tags"]) for _ in range(9)]
        return sum(it() is not None for it in copies)

    assert Sequential([reads_often], state=Tags).run("x", initial={"tags": {"a"}}).output <= 1


@pytest.mark.filterwarnings("error")
def test_a_function_may_add_to_a_copy_of_the_state_for_its_own_use():
    def joins(line, context: Context):
        log = context.state["log"]
        log.append(line)
        return " ".join(log)

    assert Sequential([joins], state=Log).run("b", initial={"log": ["a"]}).output == "a b"


@pytest.mark.filterwarnings("error")
def test_a_dict_with_the_states_keys_may_be_meant_for_the_next_step():
    def prepare(line):
        return {"log": [line]}

    prompt = PromptTemplate.from_template("{log}") | (lambda it: it.text)
    assert Sequential([prepare, prompt], state=Log).run("a").output == "['a']"
    saves = Function(lambda given: given["log"], writes="log")
    assert Sequential([prepare, saves], state=Log).run("a").state == {"log": ["a"]}


@pytest.mark.filterwarnings("error")
def test_a_function_whose_arguments_pydantic_converts_may_be_given_a_text():
    assert Function(validate_call(double)).run("21").output == 42


def forgets(text):
    text.strip()


def misses(text) -> str:  # noqa: RET503
    if not text:
        return text


def only_logs(text) -> None:
    print(text)


def only_guards(text):
    assert text


def finds_nothing(text):
    return {}.get(text)


@pytest.mark.parametrize("fn", [forgets, misses])
def test_a_forgotten_return_warns_when_an_agent_is_sent_the_none(fn):
    agent = Agent("a", model=says("ok"))
    with pytest.warns(UserWarning, match=f"step '{fn.__name__}' returned nothing, so 'a' is sent the text 'null'"):
        Sequential([fn, agent]).run("go")
    with pytest.warns(UserWarning, match="returned nothing"):
        Pipeline().add("f", Sequential([fn])).add("n", len).add("a", agent, needs=["f", "n"]).compile().invoke(
            {"task": "go"}
        )


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_none_that_is_meant_or_that_no_model_gets_does_not_warn():
    agent = Agent("a", model=says("ok"))
    Sequential([only_logs, agent, only_guards, agent, finds_nothing, agent, forgets, str, agent, forgets]).run("go")
