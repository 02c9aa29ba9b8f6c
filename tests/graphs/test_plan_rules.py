"""A plan's rules hold for every kind of expert, and no step is lost between the planner and the run."""

import asyncio

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware, TodoListMiddleware
from langchain.agents.structured_output import ToolStrategy
from pydantic import BaseModel

from tests.support.steps import noted, plan, prompt_of, says, step_task
from troupeflow import Agent, Function, ModelError, PlanExec, ReWOO, RunFailed, Sequential
from troupeflow.extend import Workflow
from troupeflow.testing import FunctionModel, ScriptedModel, tool_call


def by(agent):
    return [{"id": "a", "task": "t", "agent": agent, "merge": "vote"}]


async def slow(task):
    await asyncio.sleep(5)


@pytest.mark.parametrize("agent", ["e", "f", ["e", "f"]], ids=["function", "pattern", "team"])
def test_step_check_and_step_timeout_hold_for_experts(agent):
    def experts(fn):
        return [Function(fn, name="e"), Sequential([fn], name="f")]

    options = {"plan": by(agent), "max_replans": 0}
    with pytest.raises(RunFailed, match="step 'a': its check returned False"):
        PlanExec(agents=experts(lambda task: "BAD"), step_check=lambda value: value != "BAD", **options).run("q")
    with pytest.raises(RunFailed, match=r"step 'a': it took over 0\.05 s"):
        PlanExec(agents=experts(slow), step_timeout=0.05, **options).run("q")


def test_an_expert_keeps_its_own_check_and_is_unchanged_outside_the_plan():
    expert = Function(lambda task: task, name="e", check=lambda value: value != "own")
    flow = PlanExec(agents=[expert], plan=by("e"), max_replans=0, step_check=lambda value: value != "plan's")
    for refused in ("own", "plan's"):
        with pytest.raises(RunFailed, match="its check returned False"):
            flow.run(refused)
    assert (flow.run("fine").output, expert.run("plan's").output) == ("fine", "plan's")


def test_a_changed_step_check_runs_an_experts_step_again(tmp_path):
    calls = []
    expert, kept = noted("e", calls), {"checkpointer": tmp_path / "runs.db", "reuse": True}
    for check, made in [(bool, 1), (bool, 1), (str.isascii, 2)]:
        PlanExec(agents=[expert], plan=by("e"), step_check=check).run("q", **kept)
        assert len(calls) == made


@pytest.mark.parametrize(
    "make",
    [
        lambda model, tools: create_agent(model, tools=tools, name="e"),
        lambda model, tools: Agent("e", model=model, tools=tools).compile(),
    ],
    ids=["create_agent", "compiled"],
)
def test_a_graph_that_is_an_expert_fails_if_its_tools_found_nothing(make):
    def price(item: str) -> list:
        """Look up a price."""
        return found

    model = FunctionModel(lambda sent: "It costs $9" if sent[-1].type == "tool" else tool_call("price", item="kelp"))
    expert, found = make(model, [price]), []
    flow = PlanExec(agents=[expert], plan=by("e"), max_replans=0)
    with pytest.raises(RunFailed, match="each of its tool calls failed or came back empty"):
        flow.run("q")
    assert Sequential([expert]).run("q").output == "It costs $9"
    found.append("$9")
    assert flow.run("q").output == "It costs $9"


class Price(BaseModel):
    usd: int


def test_only_a_graphs_searches_count_and_only_if_it_has_kept_them_all():
    def search(query: str) -> list:
        """Search."""
        return ["$8"] if query == "price" else []

    def output_of(*replies, **options):
        expert = create_agent(ScriptedModel(replies), [search], name="e", **options)
        return PlanExec(agents=[expert], plan=by("e"), max_replans=0).run("q").output

    found, missed = tool_call("search", query="price"), tool_call("search", query="discount")
    sums_up = SummarizationMiddleware(says("It costs $8."), trigger=("messages", 5), keep=("messages", 2))
    assert output_of(found, missed, "$8", middleware=[sums_up]) == "$8"
    with pytest.raises(RunFailed, match="came back empty"):
        output_of(missed, tool_call("Price", usd=99), response_format=ToolStrategy(Price))
    with pytest.raises(RunFailed, match="came back empty"):
        output_of(tool_call("write_todos", todos=[]), missed, "$99", middleware=[TodoListMiddleware()])


class Tickets(Workflow):
    leaf, sold = True, 0

    async def perform(self, step):
        self.sold += 1
        return self.sold


def test_an_expert_under_a_plans_limits_keeps_its_own_attributes():
    expert, steps = Tickets(name="e"), [*by("e"), {"id": "b", "task": "t", "agent": "e", "needs": ["a"]}]
    assert (PlanExec(agents=[expert], plan=steps, step_timeout=60).run("q").output, expert.sold) == (2, 2)


def failing(*tasks):
    return FunctionModel(lambda sent: ModelError("refused") if step_task(sent) in tasks else "ok")


def test_a_chain_of_new_steps_stands_in_for_one_failed_step_only():
    planner = ScriptedModel([plan("a", "b"), "why", plan("a1", "a2<a1"), plan("a1", "a2<a1", "b2", drop=["a", "b"])])
    run = PlanExec(model=failing("do a", "do b"), planner=planner).run("go")
    assert "step 'b' failed and is left as it was" in prompt_of(planner.requests[3])
    assert [step.id for step in run.plan.steps] == ["a1", "a2", "b2"]


def test_new_steps_that_need_each_other_may_stand_in_for_those_that_a_later_step_needed():
    planner = ScriptedModel([plan("a", "b", "c<a,b"), "why", plan("a2", "b2<a2", "c<a2,b2")])
    run = PlanExec(model=failing("do a", "do b"), planner=planner).run("go")
    assert [step.id for step in run.plan.steps] == ["c", "a2", "b2"]


def test_a_failed_last_step_that_a_repair_passes_over_is_warned_of():
    planner = ScriptedModel([plan("write", "send<write"), "why", plan("address<write")])
    with pytest.warns(UserWarning, match="failed step 'send'.* left to the new steps: address"):
        PlanExec(model=failing("do send"), planner=planner).run("go")


DRAFT = '{"steps": [{"id": "draft", "task": "删除订单"}]}'


@pytest.mark.parametrize(
    "reply",
    [
        DRAFT + '\n不对，应先备份：\n{"steps": [{"id": "a", "task": "备份"订单"表"}]}',
        DRAFT + '\nBetter: {"steps": [{"id": "a", "task": "back it up"}, {"id": "b"',
        DRAFT + ', {"id": "b", "task": "report", "needs": ["draft"]}]}',
        DRAFT + ', {"step_id": "b", "description": "report"}]}',
        DRAFT + '\n{"drop": ["a"]}',
    ],
    ids=["unescaped quotes", "cut off", "closed early", "other keys", "in two parts"],
)
def test_a_draft_does_not_run_in_place_of_a_broken_plan(reply):
    run = PlanExec(model=says("ok"), planner=ScriptedModel([reply, plan("good")])).run("go")
    assert [step.id for step in run.plan.steps] == ["good"]


@pytest.mark.parametrize(
    "reply",
    [
        '{"steps": [{"id": "a" "task"}]} No: ' + DRAFT,
        DRAFT + ' Prices are {"usd": a b}, or {"id": 1024, "price": 8}.',
        DRAFT + '\n每个步骤的格式为 {"id": ..., "task": ...}',
        DRAFT + "\n其中，“task”：要做的事。",
    ],
)
def test_other_broken_json_beside_a_plan_costs_no_call(reply):
    assert PlanExec(model=says("ok"), planner=ScriptedModel([reply])).run("go").output == "ok"


@pytest.mark.parametrize(
    ("written", "sent"),
    [
        ("#E1.city today", "Oslo today"),
        ("查 #E1.orders[0].id的物流", "查 7的物流"),
        ("${E1.city} 天气", "mended"),
        ("weather in ${E1}", "mended"),
        ("weather in {{E1}}", "mended"),
        ("E1 = [3]; print(E1[0]), E330[acid]", "E1 = [3]; print(E1[0]), E330[acid]"),
        ("查E1[city]的天气", "mended"),
        ("echo ${E1} > out/#E1[city].tar.gz", "echo ${E1} > out/Oslo.tar.gz"),
        ("#E1[city].txt", "Oslo.txt"),
        ("In #E1[city]. Then home.", "In Oslo. Then home."),
    ],
)
def test_a_reference_in_another_form_inside_a_text_is_looked_up_or_asked_for_again(written, sent):
    def where() -> dict:
        """Where the user is."""
        return {"city": "Oslo", "orders": [{"id": 7}]}

    def echo(text: str):
        """Say it."""
        return text

    def calls(text):
        return [{"id": "E1", "tool": "where", "args": {}}, {"id": "E2", "tool": "echo", "args": {"text": text}}]

    planner = ScriptedModel([{"steps": calls(written)}, {"steps": calls("mended")}])
    assert ReWOO(tools=[where, echo], planner=planner, model=says("done")).run("go").workspace["E2"].value == sent
