"""An option holds wherever the docs say that it does: in every kind of member, and beside a user's own prompts."""

import pytest
from langchain.agents import create_agent
from langchain_core.output_parsers import StrOutputParser

from tests.support.model_server import ModelServer
from tests.support.steps import plan, prompt_of, says
from troupeflow import (
    Agent,
    Approve,
    Context,
    Function,
    Map,
    Pipeline,
    PlanExec,
    Reflexion,
    ReWOO,
    RolePlay,
    Router,
    RunFailed,
    Sequential,
    WorkflowState,
    evaluate,
)
from troupeflow.testing import FunctionModel, ScriptedModel, tool_call

PASSED = '{"passed": true}'


def sent(model):
    return "\n".join(map(prompt_of, model.requests))


class Noted(WorkflowState):
    notes: str


@pytest.mark.parametrize(("sees", "shown"), [("task", ["hello", "NOTE"]), (None, ["INPUT", "NOTE"])])
def test_a_patterns_sees_and_reads_hold_for_a_graph_inside(sees, shown):
    flow = Sequential([lambda _: "INPUT", create_agent(model := says("ok"))], sees=sees, state=Noted, reads="notes")
    flow.run("hello", initial={"notes": "NOTE"})
    assert [word for word in ("INPUT", "hello", "NOTE") if word in sent(model)] == shown


def test_a_sees_or_reads_that_cannot_hold_for_a_compiled_member_is_not_passed_over():
    member = Agent("a", model=(model := says("ok"))).compile()
    with pytest.raises(RunFailed, match="`sees` leaves out its input"):
        Sequential([member], sees="task").run("hello")
    assert not model.requests
    with pytest.warns(UserWarning, match="`reads` does not reach into step 'a'"):
        Sequential([member], state=Noted, reads="notes").run("hello", initial={"notes": "NOTE"})


def test_a_compiled_agent_and_a_critic_that_see_only_their_input_are_not_told_the_task():
    model = says(PASSED)
    blind = Agent("blind", model=model, sees="input")
    Pipeline().add("redact", lambda _: "hi").add("w", blind.compile(), needs="redact", task="Reply.").run("ann@x.test")
    RolePlay("a", "b", model=says("x"), specify=False, max_turns=1, critic=blind).run("ann@x.test")
    assert (len(model.requests), "ann@" in sent(model)) == (2, False)


def test_a_compiled_members_plan_needs_the_approval_that_a_pattern_around_it_asks_for():
    model = says("ok")
    inner = PlanExec(model=model, plan=plan("a"))
    run = Sequential([PlanExec(model=says("ok"), plan=plan("a"), name="first"), inner.compile()], approve="plan").run(
        "t"
    )
    run.resume({run.pending[0].id: Approve()})
    assert (run.status, model.requests) == ("paused", [])
    assert run.resume({run.pending[0].id: Approve()}).output == "ok"


@pytest.mark.parametrize("form", ["compile", "as_agent", "as_tool"])
def test_undoing_that_cannot_reach_into_a_member_is_warned_of(form):
    inner = Sequential([Function(str.upper, compensate=print)], name="inner")
    with pytest.warns(UserWarning, match="'inner' has steps with `compensate`, but they are not undone"):
        Sequential([getattr(inner, form)()])


def test_criteria_that_cannot_reach_a_judge_are_warned_of():
    with pytest.warns(UserWarning, match="gets only the answer, and not `criteria`"):
        Reflexion(Agent("a", model=says("x")), judge=says(PASSED) | StrOutputParser(), criteria="Short.")


def look():
    """Look."""
    return "seen"


@pytest.mark.parametrize(
    ("reply", "flow"),
    [
        (PASSED, lambda model: Reflexion(str.upper, judge=model, criteria="WANTED", prompts={"judge": "Mine."})),
        ("ok", lambda model: PlanExec(model=model, plan=plan("a"), instructions="WANTED", prompts={"work": "Mine."})),
        ("WANTED", lambda model: Router({"WANTED": str, "b": str}, choose=model, prompts={"route": "Mine."})),
        (
            '{"steps": []}',
            lambda model: ReWOO(tools=[look], model=model, instructions="WANTED", prompts={"plan": "Mine."}),
        ),
    ],
    ids=["criteria", "instructions", "routes", "ReWOO"],
)
def test_a_prompt_of_ones_own_with_no_place_for_an_option_gets_it_at_the_end(reply, flow):
    flow(model := says(reply)).run("go")
    assert model.requests[0][0].text.startswith("Mine.")
    assert "WANTED" in model.requests[0][0].text


def test_a_script_of_ones_own_still_gets_the_task_and_the_constraints():
    model = says("x")
    RolePlay("a", "b", model=model, specify=False, max_turns=1, constraints="RULE", prompts={"user": "Lead."}).run(
        "JOB"
    )
    assert model.requests[0][0].text == "Lead.\n\nRULE\n\nJOB"


def test_a_forks_instructions_hold_in_its_follow_up():
    model = says("x")
    Agent("a", "OLD", model=model).run("one").fork(instructions={"a": "NEW"}).resume().follow_up("two")
    assert [request[0].text for request in model.requests] == ["OLD", "NEW", "NEW"]


def test_an_item_of_a_map_that_is_a_tool_is_not_told_to_do_the_whole_list():
    each = Map(Agent("one", model=(model := says("ok"))), over=str.split, name="each")
    Agent("boss", model=ScriptedModel([tool_call("each", task="kelp dulse"), "done"]), tools=[each]).run("go")
    assert sorted(request[-1].text for request in model.requests) == ["dulse", "kelp"]


def test_a_scorer_that_is_a_workflow_gets_the_deps():
    def score(case, context: Context):
        return context.deps

    assert evaluate(Function(str.upper), ["a"], score=Function(score), deps=0.5)["upper"].scores == [0.5]


@pytest.mark.parametrize(
    "model",
    [
        lambda server, **both: server.model().bind(**both),
        lambda server, extra_body, **others: server.model(model_kwargs=others).bind(extra_body=extra_body),
        lambda server, extra_body, **others: server.model(extra_body=extra_body).bind(**others),
    ],
)
def test_an_extra_body_hides_neither_the_response_format_nor_the_agents_temperature(model):
    with ModelServer("{}") as server:
        bound = model(server, extra_body={"top_k": 5, "temperature": 1}, response_format={"type": "json_object"})
        Agent("a", model=bound, temperature=0).run("Reply in json.")
    wanted = {"top_k": 5, "temperature": 0, "response_format": {"type": "json_object"}}
    assert {name: server.requests[0].get(name) for name in wanted} == wanted


def test_a_model_with_no_temperature_field_gets_it_as_a_bound_option_or_a_warning():
    class Plain(FunctionModel):
        async def _agenerate(self, messages, *args, **options):
            got.append(options.get("temperature"))
            return await super()._agenerate(messages, *args)

    got, model = [], Plain(lambda _: "x")
    Agent("a", model=model.bind(temperature=0.7), temperature=0.1).run("q")
    with pytest.warns(UserWarning, match="Plain has no `temperature` field"):
        Agent("a", model=model, temperature=0.1).run("q")
    assert got == [0.1, None]
