import asyncio
import json
import random

import pytest
from langchain_core.messages import AIMessage
from pydantic import BaseModel

from tests.support.steps import fails, noted, plan, prompt_of, says, step_task, steps_with
from troupeflow import (
    Agent,
    Approve,
    Context,
    Function,
    ModelError,
    PlanError,
    PlanExec,
    Reject,
    RunFailed,
    Sequential,
    Setback,
    Tool,
)
from troupeflow.testing import FunctionModel, ScriptedModel, tool_call


def worker():
    return FunctionModel(lambda messages: f"did {step_task(messages)}" if step_task(messages) else "summary")


def failing_worker(*bad_tasks):
    def reply(messages):
        return ModelError("refused") if step_task(messages) in bad_tasks else f"did {step_task(messages)}"

    return FunctionModel(reply)


def test_a_plan_is_made_run_and_its_only_final_step_is_the_answer():
    def search(query: str):
        """Look things up."""

    planner, model = ScriptedModel([plan("a", "b", "c<a,b")]), worker()
    run = PlanExec(model=model, planner=planner, tools=[search], agents=[Agent("写手", "Writes well.")]).run("目标")
    assert (run.output, len(model.requests)) == ("did do c", 3)
    assert run.workspace["c"].input == {"a": "did do a", "b": "did do b"}
    assert "search(query): Look things up." in prompt_of(planner.requests[0])
    assert "写手: Writes well." in prompt_of(planner.requests[0])
    assert "do b" not in prompt_of(model.requests[0])
    kinds = [event.type for event in run.events if event.step != "@plan"]
    assert (kinds[1], kinds[-2], kinds.count("step_completed")) == ("plan_created", "plan_completed", 3)


def test_a_repair_that_gives_up_the_last_step_is_warned_of():
    def planner(goal):
        return {"steps": [], "drop": ["b", "c"]} if isinstance(goal, Setback) else plan("a", "b", "c<a,b")

    with pytest.warns(UserWarning, match="given up its last step, 'c'.* lack 'do c'"):
        assert PlanExec(model=failing_worker("do b"), planner=planner).run("go").output == "did do a"


@pytest.mark.parametrize(
    ("first", "repair", "notice"),
    [
        (plan("a", "b"), {"steps": [], "drop": ["b"]}, "given up its last step, 'b'"),
        (
            plan("b", "c<b"),
            [{"id": "b", "task": "other"}, {"id": "d", "task": "do c", "needs": "b"}],
            "'d' has the task of 'c'",
        ),
        (
            plan("a", "b", "c<a,b"),
            [{"id": "a", "task": "another way"}, {"id": "b", "task": "sum up", "needs": "a"}],
            "gives the finished step 'a' another task.* lack 'do a'",
        ),
        ([{"id": "1", "task": "查价格"}, {"id": "2", "task": "根据步骤1的结果写报告"}], None, "needs no step"),
    ],
)
def test_a_plan_that_may_lose_or_repeat_work_is_warned_of(first, repair, notice):
    flow = PlanExec(model=failing_worker("do b"), planner=lambda goal: repair if isinstance(goal, Setback) else first)
    with pytest.warns(UserWarning, match=notice):
        flow.run("go")


def test_a_repair_after_a_rejection_is_warned_of_and_the_planner_is_told():
    planner = ScriptedModel(["It was refused.", plan("a")])
    first = [{"id": "a", "task": "Send it", "agent": "mail"}]
    mail = Function(str, name="mail", approve="before")
    run = PlanExec(model=worker(), planner=planner, plan=first, agents=[mail]).run("go")
    with pytest.warns(UserWarning, match="A person rejected the step 'a'"):
        run.resume({run.pending[0].id: Reject("No.")})
    assert "do not do it in another way" in prompt_of(planner.requests[-1])


def test_needs_are_found_under_another_name_and_kept_when_a_model_leaves_them_out():
    first = [{"id": "a", "task": "do a"}, {"id": "b", "task": "do b", "前置步骤": ["a"]}]
    planner = ScriptedModel([json.dumps(first), "It failed.", '{"steps": [{"id": "b", "task": "other"}]}'])
    assert PlanExec(model=failing_worker("do b"), planner=planner).run("go").workspace["b"].input == "did do a"


@pytest.mark.parametrize(
    ("bad", "repair", "step", "given"),
    [
        ("do b", [{"id": "b", "task": "other", "prerequisites": ["a"]}], "b", "did do a"),
        ("do a", [{"id": "b", "task": "first"}, {"id": "a", "task": "then", "needs": ["b"]}], "a", "did first"),
    ],
)
def test_a_repair_may_name_a_finished_step_in_other_words_or_turn_two_steps_round(bad, repair, step, given):
    planner = ScriptedModel(["It failed.", json.dumps(repair)])
    run = PlanExec(model=failing_worker(bad), planner=planner, plan=plan("a", "b<a")).run("go")
    assert run.workspace[step].input == given


@pytest.mark.parametrize("change", ["an inner step", "an earlier task"])
def test_a_fork_repeats_no_call_of_a_step_that_was_shown_the_plan(change):
    charged = []

    def charge():
        """Charges the card."""
        charged.append(1)

    def send():
        """Sends it."""

    def reply(messages):
        calls = [tool_call("charge"), tool_call("receipt", task="x"), tool_call("send"), "Sent."]
        return calls[sum(it.type == "tool" for it in messages)] if step_task(messages) == "do c" else "42"

    receipt = Agent("receipt", "Writes it.", model=FunctionModel(lambda _: "Paid."))
    tools = [charge, receipt, Tool(send, approve=True)]
    run = PlanExec(model=FunctionModel(reply), tools=tools, plan=plan("a", "b", "c<a,b")).run("go")
    if change == "an inner step":
        fork = run.resume({run.pending[0].id: Approve()}).fork(rerun=["c/receipt"])
    else:
        (reworded := plan("a", "b", "c<a,b"))["steps"][0]["task"] = "do a with care"
        fork = run.fork({"@plan": reworded})
    assert (fork.resume().error, charged) == (None, [1])


def test_a_later_step_is_shown_the_plans_input_and_whose_results_it_has():
    model = FunctionModel(lambda _: "45")
    load = Function(lambda _: "The contract.", name="load")
    run = Sequential([load, PlanExec(model=model, plan=plan("a", "b", "c<a,b"))]).run("go")
    assert all(text in model.requests[-1][-1].text for text in ("The contract.", "a: do a\nb: do b"))
    run.fork({"load": "Another."}).resume()
    assert "Another." in model.requests[-1][-1].text and step_task(model.requests[-1]) == "do c"


def test_a_step_that_began_without_those_sections_repeats_no_call(monkeypatch):
    def send():
        """Sends it."""

    model = ScriptedModel(["One.", "Two.", tool_call("send"), "Sent."])
    with monkeypatch.context() as patch:
        patch.setattr("troupeflow.graphs.agent.plan_sections", lambda step: [])
        run = PlanExec(model=model, tools=[Tool(send, approve=True)], plan=plan("a", "b", "c<a,b")).run("go")
    assert run.resume({run.pending[0].id: Approve()}).output == "Sent." and len(model.requests) == 4


def test_the_answer_covers_every_final_step():
    model = worker()
    assert PlanExec(model=model, plan=plan("a", "b", "c<a")).run("go").output == "summary"
    assert all(text in prompt_of(model.requests[-1]) for text in ("did do b", "did do c"))


def test_typed_output_from_one_final_step_costs_no_further_call():
    class Answer(BaseModel):
        n: int

    assert PlanExec(model=ScriptedModel(["x", {"n": 1}]), plan=plan("a", "b<a"), output=Answer).run("go").output.n == 1
    assert (
        PlanExec(model=ScriptedModel(["x", "y", {"n": 2}]), plan=plan("a", "b"), output=Answer).run("go").output.n == 2
    )


@pytest.mark.parametrize(
    ("bad", "fault"),
    [
        (plan("a<b", "b<a"), "cycle: 'a' needs 'b' needs 'a'"),
        (plan("a<a"), "cycle: 'a' needs 'a'"),
        (plan("s1", "s2<s9"), "'s2' needs 's9'"),
        (plan("s1", "s1"), "2 steps have the id 's1'"),
        (plan(), "no steps"),
        (plan(*(f"s{n}" for n in range(201))), "201 steps"),
        ({"steps": [{"id": "a", "task": "x", "agent": "ghost"}]}, "'ghost', which does not exist (agents: 写手)"),
        ({"steps": [{"id": "a"}]}, 'no "task"'),
        (json.dumps(plan("a", "b"))[:-20], "no complete JSON"),
        (AIMessage(json.dumps(plan("a")), response_metadata={"finish_reason": "length"}), "cut off"),
        ({"type": "object", "properties": {"steps": {"type": "array"}}}, "no complete JSON"),
    ],
    ids=range(11),
)
def test_a_bad_plan_is_asked_for_twice_more_with_its_fault_and_never_run(bad, fault):
    planner, model = ScriptedModel([bad] * 3), worker()
    with pytest.raises(RunFailed) as caught:
        PlanExec(model=model, planner=planner, agents=[Agent("写手")]).run("go")
    assert isinstance(caught.value.run.error, PlanError)
    assert fault in str(caught.value)
    assert fault in planner.requests[1][-1].text
    assert (len(planner.requests), model.requests, caught.value.layer) == (3, [], "processing")


@pytest.mark.parametrize(
    "reply",
    [
        'Sure!\n```json\n{"steps": [{"id": 1, "task": "x"}, {"id": 2, "task": "y", "needs": [1]},]}\n```\nDone [1].',
        '[{"id": "1", "description": "x", "depends_on": null}, {"id": "2", "description": "y", "depends_on": "1"}]',
        '{"plan": {"steps": [{"step": 1, "task": "x", "agent": "none"}, {"step": 2, "task": "y", "dependsOn": [1]}]}}',
        '<think>{"steps": []}</think>{"tasks": [{"task": "x", "needs": "none"}, {"task": "y", "dependencies": ["1"]}]}',
        '{"步骤": [{"编号": "1", "任务": "x", "依赖": "无"}, {"编号": "2", "任务": "y", "依赖": ["1"]}]}',
    ],
)
def test_plans_are_read_as_models_write_them(reply):
    run = PlanExec(model=worker(), planner=ScriptedModel([reply])).run("go")
    assert [(step.id, step.task, step.needs) for step in run.plan.steps] == [("1", "x", []), ("2", "y", ["1"])]


def test_a_models_ids_are_made_safe():
    run = PlanExec(model=worker(), planner=ScriptedModel([plan("a/b", "@plan<a/b")])).run("go")
    assert list(run.workspace) == ["@plan", "a_b", "_plan"]


def test_an_empty_search_is_replanned_with_other_keywords_and_finished_steps_are_kept():
    searched = []

    def search(query: str):
        searched.append(query)
        return [] if query == "Lark" else [f"facts on {query}"]

    def work(messages):
        task = step_task(messages)
        if task.startswith("search") and messages[-1].type != "tool":
            return tool_call("search", query=task.split()[1])
        return messages[-1].text

    first = [{"id": "a", "task": "search Lark"}, {"id": "b", "task": "search 钉钉"}]
    first += [{"id": "report", "task": "write", "needs": ["a", "b"]}]
    planner = ScriptedModel(
        [{"steps": first}, "Use its Chinese name.", {"steps": [{"id": "a", "task": "search 飞书"}]}]
    )
    run = PlanExec(model=FunctionModel(work), planner=planner, tools=[search]).run("分析飞书和钉钉")
    assert sorted(searched) == sorted(["Lark", "钉钉", "飞书"])
    assert "facts on 飞书" in run.output
    assert "facts on 钉钉" in run.output
    assert "Lark" in prompt_of(planner.requests[1])
    assert "Use its Chinese name." in prompt_of(planner.requests[2])
    assert [event.replaced for event in run.events if event.type == "plan_revised"] == [["a"]]


async def hang(_):
    await asyncio.sleep(60)


@pytest.mark.parametrize(
    ("expert", "why"),
    [
        (Function(fails("boom"), name="x"), "boom"),
        (Function(hang, name="x", timeout=0.01), "took over 0.01 s"),
        (Function(str, name="x", check=lambda _: False), "check"),
    ],
)
def test_each_kind_of_failure_reaches_the_replanner_which_may_choose_another_expert(expert, why):
    planner = ScriptedModel(["because", {"steps": [{"id": "a", "task": "t", "agent": "Y"}]}])
    fixed = [{"id": "a", "task": "t", "agent": "x"}]
    assert PlanExec(planner=planner, agents=[expert, noted("y", [])], plan=fixed).run("go").output == "y(go)"
    assert why in prompt_of(planner.requests[0])


def test_a_stand_in_under_a_new_id_replaces_the_failed_step():
    planner = ScriptedModel([plan("a", "b<a"), "why", plan("a2"), plan("a2", "b<a2")])
    run = PlanExec(model=failing_worker("do a"), planner=planner).run("go")
    assert [step.id for step in run.plan.steps] == ["b", "a2"]
    assert "step 'a' failed and is left as it was" in planner.requests[3][-1].text


def test_replanning_stops_at_its_cap_and_a_resume_tries_the_last_plan_again():
    down = [True]
    model = FunctionModel(lambda m: ModelError("refused") if down[0] and step_task(m) == "do b" else "ok")
    planner = ScriptedModel([plan("a", "b<a"), "why", plan("b<a"), "why", plan("b<a")])
    with pytest.raises(RunFailed, match="step 'b': it still fails after 2 replans") as caught:
        PlanExec(model=model, planner=planner, max_replans=2).run("go")
    run, down[0] = caught.value.run, False
    assert len(steps_with(run, "plan_revised")) == 2
    assert (run.resume().output, len(model.requests), len(planner.requests)) == ("ok", 5, 5)


def test_a_wrong_key_is_not_replanned():
    planner = ScriptedModel([plan("a")])
    with pytest.raises(RunFailed, match="wrong key"):
        PlanExec(model=ScriptedModel([ModelError("wrong key", fatal=True)]), planner=planner).run("go")
    assert len(planner.requests) == 1


def test_a_function_planner_gets_the_goal_and_then_a_setback():
    given = []

    def planner(goal):
        given.append(goal)
        return plan("b", drop=["a"]) if isinstance(goal, Setback) else plan("a")

    assert PlanExec(model=failing_worker("do a"), planner=planner).run("go").output == "did do b"
    assert (given[0], given[1].goal, list(given[1].failed)) == ("go", "go", ["a"])


def test_an_agent_may_plan():
    planner = Agent("lead", "Plan small.", model=ScriptedModel(["no plan", plan("a")]))
    run = PlanExec(model=worker(), planner=planner).run("go")
    assert (run.output, run.workspace["@plan/lead#2"].author) == ("did do a", "lead")


def test_a_step_with_several_agents_is_a_competition_and_an_expert_is_any_workflow():
    def task_of(value, context: Context):
        return context.task

    agents = [Agent("a", model=says("no")), Agent("b", model=says("Pick")), Sequential([task_of], name="c")]
    fixed = [{"id": "s", "task": "pick", "agent": ["a", "b", "c"], "merge": "vote"}]
    run = PlanExec(agents=agents, plan=fixed).run("go")
    assert (run.output, run.workspace["s/c/task_of"].value) == ("Pick", "pick")


def test_built_in_prompts_can_be_replaced():
    planner = ScriptedModel([plan("a")])
    PlanExec(model=worker(), planner=planner, prompts={"plan": 'Mine {"x": 1} {tools}'}).run("go")
    assert planner.requests[0][0].text == 'Mine {"x": 1} (none)'


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.sampled
def test_any_dag_with_any_failures_ends_with_each_good_step_run_once_after_its_needs(seed):
    rng = random.Random(seed)
    names = [f"s{n}" for n in range(rng.randint(2, 14))]
    needs = {name: rng.sample(names[:n], rng.randint(0, min(n, 3))) for n, name in enumerate(names)}
    flaky, order = set(rng.sample(names, 2)), []

    async def expert(value, context: Context):
        await asyncio.sleep(rng.random() / 500)
        if context.task == "flaky":
            raise RuntimeError
        order.append(context.step)
        return context.step

    def planner(goal):
        again = isinstance(goal, Setback)
        return [
            {
                "id": name,
                "task": "flaky" if name in flaky and not again else "ok",
                "needs": needs[name],
                "agent": "expert",
            }
            for name in (goal.failed if again else names)
        ]

    run = PlanExec(planner=planner, agents=[expert], max_parallel=3).start("go")
    while run.status != "done":
        run.step() if seed % 2 else run.resume()
    assert sorted(order) == sorted(names)
    assert all(order.index(needed) < order.index(name) for name in names for needed in needs[name])
