import random

import pytest
from pydantic import BaseModel

from tests.support.steps import fails, noted, plan, says, step_task
from troupeflow import (
    Agent,
    Competitive,
    Context,
    Function,
    Loop,
    ModelError,
    Pipeline,
    PlanExec,
    RunFailed,
    Sequential,
    UsageError,
)
from troupeflow.testing import FunctionModel, ScriptedModel, tool_call


def review(calls, **replaced):
    step = {name: replaced.get(name) or noted(name, calls) for name in ("research", "bull", "bear", "writer")}
    analysis = Competitive([step["bull"], step["bear"]], merge=joined, name="analysis")
    return Sequential([step["research"], analysis, step["writer"]])


def joined(values):
    return "+".join(values.values())


def test_each_step_runs_exactly_one_member_at_any_depth():
    calls = []
    run = review(calls).start("t")
    assert (run.status, run.next, calls, run.events) == ("ready", ["research"], [], [])
    assert sorted(run.step().next) == ["analysis/bear", "analysis/bull"]
    assert (run.step().status, len(calls), len(run.next)) == ("paused", 2, 1)
    assert (run.step().next, run.step().next) == (["analysis/@merge"], ["writer"])
    assert (run.step().status, run.next, run.step().output) == ("done", [], review([]).run("t").output)


def test_stepping_goes_through_a_plan_and_its_repair():
    model = FunctionModel(lambda messages: ModelError("no") if step_task(messages) == "do b" else "ok")
    run = PlanExec(model=model, planner=ScriptedModel([plan("a", "b"), "why", plan("c", drop=["b"])])).start("t")
    seen = []
    while run.next:
        seen.append(run.next)
        run.step()
    assert seen == [["@plan"], ["a", "b"], ["b"], ["@reflect"], ["@replan"], ["c"], ["@synthesize"]]
    assert run.status == "done"


def test_a_step_that_waits_for_an_answer_does_not_block_the_others():
    calls = []
    asker = Agent("a", model=ScriptedModel([tool_call("pay", task="x")]), tools=[noted("pay", [], approve="before")])
    run = Pipeline().add("a", asker).add("b", noted("b", calls)).start("t").step()
    assert (run.next, run.step().next, calls) == (["b"], [], ["b"])


def test_an_edit_pays_only_for_what_it_affects_and_leaves_the_original_alone(checkpointer):
    calls = []
    flow = review(calls)
    run = flow.run("t", checkpointer=checkpointer)
    calls.clear()
    fork = flow.load(run.fork({"analysis/bear": "mine"}).id, checkpointer=checkpointer)
    assert (sorted(fork.workspace), fork.next) == (["analysis/bear", "analysis/bull", "research"], ["analysis/@merge"])
    assert (fork.resume().output, calls) == ("writer(bull(research(t))+mine)", ["writer"])
    assert fork.workspace["analysis/bear"].version == 2
    assert flow.load(run.id, checkpointer=checkpointer).workspace["analysis/bear"].value == "bear(research(t))"
    diff = run.diff(fork)
    assert sorted(diff) == ["analysis", "analysis/@merge", "analysis/bear", "writer"]
    assert diff["analysis/bear"].after.value == "mine"


def test_a_step_run_again_to_the_same_value_spares_all_after_it():
    calls = []
    run = review(calls).run("t")
    calls.clear()
    fork = run.fork(rerun="research").resume()
    assert (calls, len(run.diff(fork)), len(fork.workspace)) == (["research"], 0, len(run.workspace))


def test_an_edit_holds_when_its_input_is_edited_too_but_not_in_a_later_fork():
    fork = review([]).run("t").fork({"research": "R", "analysis/bear": "mine"}).resume()
    assert fork.output == "writer(bull(R)+mine)"
    assert fork.fork({"research": "S"}).resume().output == "writer(bull(S)+bear(S))"


def test_a_changed_workflow_reruns_changed_agents_and_functions_only():
    model, calls = FunctionModel(lambda messages: messages[0].text), []
    same = {"research": noted("research", calls), "writer": noted("writer", calls)}

    def flow(bear):
        return review(calls, bull=Agent("bull", "For.", model=model), bear=Agent("bear", bear, model=model), **same)

    run = (first := flow("Against.")).run("t")
    calls.clear()
    fork = run.fork(flow=flow("Strongly against.")).resume()
    assert (fork.output, fork.usage.calls, calls) == ("writer(For.+Strongly against.)", 1, ["writer"])
    same["writer"] = noted("writer", calls, str.upper)
    assert run.fork(flow=flow("Against.")).resume().output == "FOR.+AGAINST."
    first["analysis/bull"].instructions = "In place."
    assert run.fork().resume().output == "writer(In place.+Against.)"


def test_what_a_step_read_or_wrote_through_its_context_is_followed():
    def write(context: Context):
        context.workspace.write("k", 1)
        return "same"

    def read(context: Context):
        return context.workspace["write/k"].value

    calls = []
    run = Sequential([write, noted("between", calls), Sequential([read])]).run("t")
    assert (run.fork({"write/k": 2}).resume().output, calls) == (2, ["between"])


def test_rounds_that_a_fork_does_not_need_are_dropped():
    run = Loop(noted("up", [], lambda n: n + 1), until=lambda n: n >= 3, max_rounds=5).run(0)
    assert list(run.fork({"up": 9}).resume().workspace) == ["up"]


def test_a_plan_can_be_edited_after_a_replan():
    model = FunctionModel(lambda m: ModelError("no") if step_task(m) == "do b" else m[-1].text[-30:])
    planner = ScriptedModel([plan("a", "b<a"), "why", plan("c<a", drop=["b"])])
    fork = PlanExec(model=model, planner=planner).run("t").fork({"@plan": plan("a", "d<a")}).resume()
    assert (sorted(fork.workspace), fork.usage.calls, fork.plan.steps[1].id) == (["@plan", "a", "d"], 1, "d")


def test_a_failed_step_can_be_given_its_value_and_a_failed_rival_is_not_run_again():
    with pytest.raises(RunFailed) as caught:
        Sequential([Function(fails(), name="a"), str.upper]).run("t")
    assert caught.value.run.fork({"a": "mine"}).resume().output == "MINE"
    calls = []
    run = review(calls, bull=noted("bull", calls, fails())).run("t")
    run.fork({"analysis/bear": "mine"}).resume()
    assert calls.count("bull") == 1


def test_edits_are_typed_and_wrong_ones_are_refused():
    class Count(BaseModel):
        n: int

    run = Sequential([Sequential([Agent("a", model=says({"n": 1}), output=Count)], name="in")]).run("t")
    assert run.fork({"in/a": {"n": 2}}).resume().output == Count(n=2)
    for wrong, told in [
        ({"in/a": "text"}, "refused"),
        ({"b": 1}, "steps are: in, in/a"),
        ({"in": 1, "in/a": 2}, "lost"),
    ]:
        with pytest.raises(UsageError, match=told):
            run.fork(wrong)


def random_flow(rng, calls, values, names, depth=0):
    """Any nesting of patterns, over functions whose result `values` can force."""
    name = f"n{len(names)}"
    names.append(name)
    if depth == 3 or (depth and rng.random() < 0.4):
        return noted(name, calls, lambda value: values.get(name) or f"{name}:{hash(str(value)) % 997}")
    members = [random_flow(rng, calls, values, names, depth + 1) for _ in range(rng.randint(1, 3))]
    kind = rng.randrange(3)
    if kind == 0:
        return Sequential(members, name=name)
    if kind == 1:
        return Competitive(members, merge=str, name=name)
    flow = Pipeline(name=name)
    for index, member in enumerate(members):
        flow.add(member.name, member, needs=[each.name for each in members[:index] if rng.random() < 0.5])
    return flow


@pytest.mark.parametrize("seed", range(25))
@pytest.mark.sampled
def test_stepping_and_forking_any_workflow_agree_with_running_it(seed, tmp_path):
    rng, calls, values = random.Random(seed), [], {}
    flow = random_flow(rng, calls, values, [])
    clean, leaves = flow.run("t"), sorted(calls)
    calls.clear()
    run = flow.start("t", checkpointer=tmp_path / "runs.db")
    while ready := run.next:
        before = set(run.workspace)
        run = (flow.load(run.id, checkpointer=tmp_path / "runs.db") if rng.random() < 0.3 else run).step()
        assert len((set(run.workspace) - before) & set(ready)) == 1
    assert (run.output, sorted(calls), len(run.diff(clean))) == (clean.output, leaves, 0)

    path = rng.choice([path for path in run.workspace if path.rpartition("/")[2] in leaves])
    values[leaf := path.rpartition("/")[2]] = "edited"
    expected = flow.run("t")
    calls.clear()
    values.clear()  # Every function reads it, so it would count as an edit of them all.
    fork = run.fork({path: "edited"}).resume()
    assert (fork.output, len(fork.diff(expected))) == (expected.output, 0)
    moved = [each for each, entry in expected.workspace.items() if entry.input != clean.workspace[each].input]
    assert sorted(calls) == sorted({each.rpartition("/")[2] for each in moved} & set(leaves) - {leaf})


@pytest.mark.parametrize(
    ("one", "other", "differs"),
    [([1], [True], True), (float("nan"), float("nan"), False), ({"a": 1, "b": 2}, {"b": 2, "a": 1}, False)],
)
def test_a_diff_compares_values_as_json_has_them(one, other, differs):
    flow = Sequential([lambda task: task])
    assert bool(flow.run(one).diff(flow.run(other))) is differs


def test_a_diff_with_an_id_says_to_load_the_run():
    run = Sequential([lambda task: task]).run("t")
    with pytest.raises(UsageError, match="not its id"):
        run.diff(run.id)
