import pytest

from tests.support.steps import noted, plan, prompt_of, says
from troupeflow import Agent, Router, RunFailed, UsageError
from troupeflow.testing import FunctionModel, ScriptedModel


def desks(calls):
    return {"账单": noted("bills", calls, description="Refunds and invoices."), "tech": noted("bugs", calls)}


def test_a_function_picks_the_one_route_that_runs():
    calls = []
    run = Router(desks(calls), choose=lambda task: "tech").run("x")
    assert (run.output, calls, run.workspace["@route"].value.route) == ("bugs(x)", ["bugs"], "tech")


def test_a_model_reads_the_descriptions_and_is_asked_again_for_a_route_that_exists():
    model = ScriptedModel([{"route": "sales"}, {"route": "账单", "reason": "It is a refund."}])
    run = Router(desks([]), choose=model).run("x")
    assert (run.output, run.workspace["@route"].value.reason) == ("bills(x)", "It is a refund.")
    assert "账单: Refunds and invoices." in prompt_of(model.requests[0])


@pytest.mark.parametrize("choose", [lambda task: "sales", says("sales")])
def test_an_unknown_route_never_becomes_a_pick(choose):
    calls = []
    with pytest.raises(RunFailed, match="no route 'sales'"):
        Router(desks(calls), choose=choose).run("x")
    assert not calls


def test_a_fork_can_take_another_route():
    fork = Router(desks([]), choose=lambda task: "tech").run("x").fork({"@route": "账单"}).resume()
    assert fork.output == "bills(x)" and "tech" not in fork.workspace


def choice(task, cheap=None, **options):
    run = Router.by_cost(model=ScriptedModel([]), cheap_model=cheap or ScriptedModel([]), **options).start(task).step()
    return run.workspace["@route"].value, run


@pytest.mark.parametrize(
    ("task", "route"),
    [
        ("你好", "direct"),
        ("What is 17 * 23?", "direct"),
        ("把“早上好”翻译成英文", "direct"),
        ("What is the capital of France?", "direct"),
        ("查一下今天北京的天气", "react"),
        ("Find the latest price of Slack", "react"),
        ("分析飞书和钉钉的竞品对比并生成报告", "plan"),
        ("Research three CRMs, compare them and write a report", "plan"),
    ],
)
def test_rules_route_plain_cases_at_no_tokens(task, route):
    picked, run = choice(task)
    assert (picked.route, run.usage.calls) == (route, 0) and picked.reason.startswith("By rule")
    assert 0 <= picked.score <= 1


@pytest.mark.parametrize(("score", "route"), [(0.3, "direct"), (0.31, "react"), (0.7, "react"), (0.71, "plan")])
def test_the_cheap_model_scores_what_the_rules_are_unsure_of(score, route):
    picked, run = choice("Postgres for us", says({"score": score, "reason": "So."}))
    assert (picked.route, picked.score, picked.reason, run.usage.calls) == (route, score, "By the model: So.", 1)


def test_an_unusable_score_falls_back_on_the_rules_and_says_so():
    picked, _ = choice("Postgres for us", says({"score": 7}))
    assert picked.route == "react" and "no usable score" in picked.reason


def test_thresholds_can_be_set_and_are_checked():
    assert choice("Find the latest price of Slack", thresholds=(0.1, 0.4))[0].route == "plan"
    with pytest.raises(UsageError, match="rising"):
        Router.by_cost(thresholds=(0.7, 0.3))


def test_a_short_question_goes_to_the_tools_that_may_hold_its_answer():
    def search(query: str) -> str:
        """Search."""
        return query

    assert choice("Who founded Larkspur?", tools=[search])[0].route == "react"
    assert choice("你好", tools=[search])[0].route == "direct"


def test_hard_tasks_go_to_the_team():
    steps = plan("a")
    steps["steps"][0]["agent"] = "lawyer"
    lead = FunctionModel(lambda messages: steps)
    lawyer = Agent("lawyer", description="Knows contracts.", model=says("Sign it."))
    run = Router.by_cost(agents=[lawyer], model=lead).run("Analyse the contract and write a report")
    assert (run.output, run.workspace["plan/a"].author) == ("Sign it.", "lawyer")
    assert "Knows contracts." in prompt_of(lead.requests[0])


@pytest.mark.parametrize("reason", [None, ["short", "plain"]])
def test_a_route_is_taken_however_its_reason_is_written(reason):
    router = Router({"a": str.upper, "b": str.lower}, choose=ScriptedModel([{"route": "a", "reason": reason}]))
    assert router.run("Hi").output == "HI"
