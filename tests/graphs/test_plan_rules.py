"""A plan's rules hold for every kind of expert, and no step is lost between the planner and the run."""

import asyncio

import pytest
from langchain.agents import create_agent

from tests.support.steps import noted, plan, prompt_of, says, step_task
from troupeflow import Agent, Function, ModelError, PlanExec, ReWOO, RunFailed, Sequential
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


def failing(*tasks):
    return FunctionModel(lambda sent: ModelError("refused") if step_task(sent) in tasks else "ok")


def test_a_chain_of_new_steps_stands_in_for_one_failed_step_only():
    planner = ScriptedModel([plan("a", "b"), "why", plan("a1", "a2<a1"), plan("a1", "a2<a1", "b2", drop=["a", "b"])])
    run = PlanExec(model=failing("do a", "do b"), planner=planner).run("go")
    assert "step 'b' failed and is left as it was" in prompt_of(planner.requests[3])
    assert [step.id for step in run.plan.steps] == ["a1", "a2", "b2"]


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
    ],
    ids=["unescaped quotes", "cut off", "closed early"],
)
def test_a_draft_does_not_run_in_place_of_a_broken_plan(reply):
    run = PlanExec(model=says("ok"), planner=ScriptedModel([reply, plan("good")])).run("go")
    assert [step.id for step in run.plan.steps] == ["good"]


@pytest.mark.parametrize("reply", ['{"steps": [{"id": "a" "task"}]} No: ' + DRAFT, DRAFT + ' Prices are {"usd": a b}.'])
def test_other_broken_json_beside_a_plan_costs_no_call(reply):
    assert PlanExec(model=says("ok"), planner=ScriptedModel([reply])).run("go").output == "ok"


@pytest.mark.parametrize(
    ("written", "sent"),
    [("#E1.city today", "Oslo today"), ("查 #E1.at.zip的天气", "查 150的天气"), ("#E1[city].txt", "Oslo.txt")],
)
def test_a_field_after_a_dot_is_looked_up_inside_a_text(written, sent):
    def where() -> dict:
        """Where the user is."""
        return {"city": "Oslo", "at": {"zip": 150}}

    def echo(text: str):
        """Say it."""
        return text

    calls = [{"id": "E1", "tool": "where", "args": {}}, {"id": "E2", "tool": "echo", "args": {"text": written}}]
    run = ReWOO(tools=[where, echo], model=ScriptedModel([{"steps": calls}, "done"])).run("go")
    assert run.workspace["E2"].value == sent
