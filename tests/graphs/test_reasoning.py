"""Reflexion and ReWOO."""

import asyncio

import pytest
from langchain.agents import create_agent
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda
from langgraph.types import interrupt
from pydantic import BaseModel

from tests.support.steps import calls, noted, plan, prompt_of, says, steps_with
from troupeflow import (
    Agent,
    Answer,
    Competitive,
    Context,
    Edit,
    Pipeline,
    PlanError,
    PlanExec,
    Reflexion,
    ReWOO,
    Router,
    RunFailed,
    Sequential,
    search_folder,
)
from troupeflow.testing import FunctionModel, ScriptedModel


def slogans(limit):
    def write(messages):
        return "Fresh." if "lesson" in messages[-1].text else "The finest bread in town."

    return Reflexion(Agent("writer", model=FunctionModel(write)), judge=lambda text: len(text) <= limit or "Shorter.")


@pytest.mark.parametrize(("before", "after"), [(80, 20), (20, 80)])
def test_another_judge_leads_a_reused_run_the_way_that_it_leads_a_fresh_one(before, after, tmp_path):
    slogans(before).run("t", checkpointer=tmp_path / "runs.db")
    assert (
        slogans(after).run("t", checkpointer=tmp_path / "runs.db", reuse=True).output == slogans(after).run("t").output
    )


def test_an_edited_verdict_decides_whether_there_is_another_round():
    assert slogans(20).run("t").fork({"@judge": True}).resume().output.rounds == 1
    assert slogans(80).run("t").fork({"@judge": "Shorter."}).resume().output.answer == "Fresh."


@pytest.mark.parametrize("said", [{"lesson": ["Shorter", "name it"]}, {"lessons": "Shorter; name it"}])
def test_a_lesson_is_read_as_models_write_it(said):
    judge = ScriptedModel([{"passed": False, **said}])
    assert Reflexion(str.upper, judge=judge, max_rounds=1).run("t").output.lessons == ["Shorter; name it"]


def found_user(name: str) -> dict:
    """Finds a user."""
    return {"city": "Oslo"}


def calls_with(**arguments):
    first = {"id": "E1", "tool": "found_user", "args": {"name": "Ann"}}
    return {"steps": [first, {"id": "E2", "tool": "echo", "args": arguments}]}


def echo(city: str = "", ids: list[str] | None = None) -> list:
    """Gives its arguments."""
    return [city, ids]


@pytest.mark.parametrize("written", ["#E1.city", "{{#E1[city]}}", "${E1.city}", "E1[city]"])
def test_a_reference_in_another_form_is_asked_for_again(written):
    model = ScriptedModel([calls_with(city=written), calls_with(city="#E1[city]"), "Done."])
    run = ReWOO(tools=[found_user, echo], model=model).run("t")
    assert "write #E1[city]" in model.requests[1][-1].text
    assert run.workspace["E2"].value == '["Oslo", null]'


def test_a_number_stays_text_in_an_optional_list_of_texts():
    def order() -> str:
        """The last order."""
        return "10001"

    steps = [{"id": "E1", "tool": "order", "args": {}}, {"id": "E2", "tool": "echo", "args": {"ids": ["#E1"]}}]
    run = ReWOO(tools=[order, echo], model=ScriptedModel([{"steps": steps}, "Done."])).run("t")
    assert run.workspace["E2"].value == '["", ["10001"]]'


def test_every_lesson_goes_into_the_next_try():
    actor = ScriptedModel(["one", "two", "three"])
    judge = ScriptedModel(
        [
            {"passed": False, "lesson": "Too short."},
            '```json\n{"passed": false, "lesson": "缺少来源"}\n```',
            {"passed": True},
        ]
    )
    result = Reflexion(Agent("writer", model=actor), judge=judge, criteria="Be strict.").run("Write").output
    assert (result.answer, result.passed, result.rounds, str(result)) == ("three", True, 3, "three")
    assert all(part in prompt_of(actor.requests[2]) for part in ("Too short.", "缺少来源", "two"))
    assert all(part in prompt_of(judge.requests[0]) for part in ("Be strict.", "Write", "one"))


def test_if_no_try_passes_the_result_says_so():
    run = Reflexion(Agent("writer", model=says("no")), judge=lambda answer: "Say yes.", max_rounds=2).run("x")
    assert (run.output.passed, run.output.lessons, run.usage.calls) == (False, ["Say yes."] * 2, 2)
    assert "none passed" in run.report()


def test_lessons_reach_the_agents_inside_any_workflow_and_a_functions_context():
    model, seen = ScriptedModel(["a", "b"]), []

    def polish(text, context: Context):
        seen.append(context.feedback)
        return text

    flow = Reflexion(Sequential([Agent("draft", model=model), polish]), judge=lambda text: text == "b" or "Want b.")
    assert flow.run("x").output.answer == "b"
    assert "Want b." in prompt_of(model.requests[1]) and "Want b." in seen[1]


ACTORS = {
    "a graph": create_agent,
    "a pipeline's step with a task": lambda model: Pipeline().add("w", Agent("w", model=model), task="Write."),
    "a fixed plan": lambda model: PlanExec(model=model, plan=plan("a")),
}


@pytest.mark.parametrize("actor", ACTORS)
def test_lessons_and_a_plans_task_reach_every_kind_of_member(actor):
    model = ScriptedModel(["a", "b"])
    flow = Reflexion(ACTORS[actor](model), judge=lambda text: text == "b" or "Want b.", name="expert")
    assert PlanExec(agents=[flow], plan=[{"id": "s", "task": "On kelp.", "agent": "expert"}]).run("x").output.passed
    assert "Want b." in prompt_of(model.requests[1])
    assert "On kelp." in prompt_of(model.requests[0]) or actor == "a fixed plan"


class Count(BaseModel):
    n: int


def test_a_typed_answer_stays_typed_and_alone_is_voted_on(tmp_path):
    def rival(name, *tries):
        actor = Agent(name, model=ScriptedModel([{"n": n} for n in tries]), output=Count)
        return Reflexion(actor, judge=lambda count: count.n > 0, name=name)

    flow = Competitive([rival("a", 41), rival("b", 0, 42), rival("c", 42)], merge="vote")
    run = flow.run("x", checkpointer=tmp_path / "runs.db")
    assert run.output.answer == flow.load(run.id, checkpointer=tmp_path / "runs.db").output.answer == Count(n=42)


def test_a_text_that_looks_like_a_number_is_passed_on_unchanged():
    def version():
        """The version."""
        return "1.10"

    def quote(what):
        """Quote it."""
        return repr(what)

    model = ScriptedModel([calls(("version", {}), ("quote", {"what": "#E1"})), "done"])
    assert ReWOO(tools=[version, quote], model=model).run("x").workspace["E2"].value == "'1.10'"


@pytest.mark.parametrize("judge", [lambda answer: None, says("Looks fine to me")])
def test_a_verdict_that_is_neither_yes_nor_no_never_passes(judge):
    with pytest.raises(RunFailed, match="@judge"):
        Reflexion(noted("actor", []), judge=judge).run("x")


def test_a_judge_that_gave_no_verdict_is_asked_again_on_a_resume():
    log = []
    run = Reflexion(noted("actor", log), judge=lambda answer: interrupt("Good?")).run("x")
    with pytest.raises(RunFailed, match="neither yes nor no"):
        run.resume({run.pending[0].id: Answer(None)})
    assert run.resume().resume({run.pending[0].id: Answer(True)}).output.passed
    assert len(log) == 1


def shop(log):
    def find(name: str) -> dict:
        """Find a product."""
        log.append(name)
        if name == "broken":
            raise OSError("the shop is down")
        return {"name": name, "price": len(name)}

    def add(a: int, b: int) -> int:
        """Add."""
        log.append((a, b))
        return a + b

    return [find, add]


SUM = calls(("find", {"name": "飞书"}), ("find", {"name": "slack"}), ("add", {"a": "#E1[price]", "b": "#E2[price]"}))


def test_two_calls_however_many_tools_run():
    log, model = [], ScriptedModel([SUM, "7 in all"])
    run = ReWOO(tools=shop(log), model=model).run("What do both cost?")
    assert (run.output, run.usage.calls, log[-1]) == ("7 in all", 2, (2, 5))
    assert run.plan.steps[2].needs == ["E1", "E2"] and run.workspace["E3"].value == "7"
    assert [event.type for event in run.events if event.plan] == ["plan_created", "plan_completed"]


def test_calls_that_do_not_refer_to_each_other_run_together():
    both = asyncio.Barrier(2)

    async def meet(name: str) -> str:
        """Wait for the other."""
        await asyncio.wait_for(both.wait(), 10)
        return name

    model = ScriptedModel([calls(("meet", {"name": "a"}), ("meet", {"name": "b"})), "met"])
    assert not steps_with(ReWOO(tools=[meet], model=model).run("x"), "step_failed")


@pytest.mark.parametrize(
    ("bad", "fault"),
    [
        (calls(("find", {"name": "a"}), ("find", {"name": "#E7"})), "E7"),
        (calls(("find", {"name": "#E2"}), ("find", {"name": "#E1"})), "cycle"),
        (calls(("find", {"name": "a"}), ("buy", {})), "'buy'"),
        (calls(("find", {"title": "a"})), "lacks 'name'"),
    ],
)
def test_a_bad_plan_is_refused_before_any_tool_runs(bad, fault):
    log, model = [], says(bad)
    with pytest.raises(RunFailed, match=fault) as failure:
        ReWOO(tools=shop(log), model=model).run("x")
    assert isinstance(failure.value.run.error, PlanError) and not log
    assert len(model.requests) == 3 and fault in model.requests[-1][-1].text


def test_the_answer_is_told_of_a_failed_call_and_of_those_that_needed_it():
    steps = calls(("find", {"name": "broken"}), ("find", {"name": "ok"}), ("add", {"a": "#E1[price]", "b": 1}))
    log, model = [], ScriptedModel([steps, "partly"])
    assert ReWOO(tools=shop(log), model=model).run("x").output == "partly"
    assert "the shop is down" in prompt_of(model.requests[1]) and "Not run" in prompt_of(model.requests[1])
    assert sorted(log) == ["broken", "ok"]


def test_the_calls_can_be_edited_before_they_run():
    log = []
    run = ReWOO(tools=shop(log), model=ScriptedModel([SUM, "fine"]), approve="plan").run("x")
    assert not log
    run.resume({run.pending[0].id: Edit(calls(("find", {"name": "mine"})))})
    assert log == ["mine"]


def test_sources_reach_the_report(tmp_path):
    (tmp_path / "kelp.md").write_text("Kelp costs 9 euros.")
    search = search_folder(tmp_path)
    run = ReWOO(tools=[search], model=ScriptedModel([calls((search.name, {"query": "kelp"})), "9 euros"])).run("x")
    assert [source.text for source in run.workspace["@solve"].sources] == ["Kelp costs 9 euros."]


@pytest.mark.parametrize(
    "judge",
    [
        create_agent,
        lambda model: Agent("judge", model=model).compile(),
        lambda model: ChatPromptTemplate([("user", "Grade {answer}")]) | model | StrOutputParser(),
        lambda model: lambda answer: model.invoke(answer).text,
    ],
    ids=["create_agent", "compiled", "chain", "function"],
)
def test_a_verdict_in_json_text_is_read_from_any_judge(judge):
    model = ScriptedModel(['{"lesson": "Shorter.", "passed": false}', '```json\n{"lesson": "", "passed": true}\n```'])
    result = Reflexion(Agent("writer", model=ScriptedModel(["long", "short"])), judge=judge(model)).run("q").output
    assert (result.answer, result.passed, result.lessons) == ("short", True, ["Shorter."])


@pytest.mark.parametrize("wrap", [lambda function: function, lambda function: RunnableLambda(function) | str])
def test_json_that_a_complaint_quotes_is_no_verdict(wrap):
    judge = wrap(lambda answer: f"{answer} lacks the total.")
    assert not Reflexion(Agent("writer", model=says('{"ok": true}')), judge=judge, max_rounds=1).run("q").output.passed


def route_by_cost(*turns):
    def book(train: str):
        """Book a train."""

    model = FunctionModel(lambda sent: {"score": 0.1} if "Rate how much" in sent[0].text else "Shall I book it?")
    run = Router.by_cost(model=model, tools=[book]).run(turns[0])
    for turn in turns[1:]:
        run = run.follow_up(turn)
    return run.workspace["@route"].value.route


@pytest.mark.parametrize(
    ("turns", "route"),
    [
        (["查一下明天的高铁", "好的，谢谢"], "react"),
        (["Find a train", "ok"], "react"),
        (["Find a train", "thanks"], "direct"),
        (['Translate "good morning" into French and German'], "direct"),
        (['Translate the file "contract.txt" into Chinese'], "react"),
        (["把“员工手册”翻译成英文"], "react"),
        (['Translate "good morning" and email it to Bob'], "react"),
        (["写一首诗并保存到 poem.txt"], "react"),
    ],
)
def test_only_what_needs_no_tool_goes_to_the_route_without_tools(turns, route):
    assert route_by_cost(*turns) == route


@pytest.mark.parametrize(("found", "reference"), [(None, "#E1"), ({"email": None}, "#E1[email]")])
def test_none_reaches_the_next_call_as_none(found, reference):
    sent = []

    def find():
        """The customer."""
        return found

    def send(to: str | None):
        """Send a letter."""
        sent.append(to)

    model = ScriptedModel([calls(("find", {}), ("send", {"to": reference})), "done"])
    ReWOO(tools=[find, send], model=model).run("x")
    assert sent == [None]


def test_a_call_that_takes_only_text_still_follows_one_that_returns_nothing():
    def save():
        """Save it."""

    def notify(text: str):
        """Tell someone."""
        return f"told {text}"

    model = ScriptedModel([calls(("save", {}), ("notify", {"text": "#E1"})), "done"])
    assert ReWOO(tools=[save, notify], model=model).run("x").workspace["E2"].value == "told (done)"
