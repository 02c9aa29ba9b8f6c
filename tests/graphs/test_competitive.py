import asyncio

import pytest
from langchain.agents import create_agent
from langchain_core.prompts import ChatPromptTemplate
from pydantic import BaseModel

from tests.support.steps import fails, noted, prompt_of, says, steps_with
from troupeflow import (
    Agent,
    Competitive,
    Context,
    Function,
    ModelError,
    OutputError,
    RunFailed,
    Sequential,
    UsageError,
    Vote,
)
from troupeflow.testing import FunctionModel, ScriptedModel


def answering(*answers):
    return [noted(f"author{n}", [], lambda _, answer=answer: answer) for n, answer in enumerate(answers)]


def test_the_lead_reads_the_results_without_names_and_says_why():
    lead = ScriptedModel([{"choice": 2, "reason": "更完整"}])
    run = Competitive(answering("short", "thorough"), lead=lead).run("go")
    assert run.output == "thorough"
    assert run.workspace["@merge"].details == {"winner": "author1", "reason": "更完整"}
    assert "thorough" in prompt_of(lead.requests[0])
    assert "author" not in prompt_of(lead.requests[0])


@pytest.mark.parametrize("verdict", ["the second, I think", {"choice": 0}, {"choice": 3}, {"choice": True}, {}])
def test_an_unreadable_verdict_never_becomes_a_pick(verdict):
    lead = ScriptedModel([verdict] * 3)
    with pytest.raises(RunFailed) as caught:
        Competitive(answering("a", "b"), lead=lead).run("go")
    assert isinstance(caught.value.run.error, OutputError)
    assert list(caught.value.run.workspace) == ["author0", "author1"]
    lead.assert_finished()


@pytest.mark.parametrize(
    ("answers", "winner"),
    [
        (["Rome", "New York.", " new  york"], "New York."),
        (["上海", "北京。", "北 京"], "北京。"),
        (["1 2", "12", "12!"], "12"),
        (["C", "C#", "c#"], "C#"),
        (["15", "1.5", "1.5."], "1.5"),
        (["b", "a"], "b"),
        ([{"x": 0}, {"x": 1, "y": 2}, {"y": 2, "x": 1}], {"x": 1, "y": 2}),
    ],
)
def test_votes_agree_across_case_spacing_and_final_punctuation(answers, winner):
    run = Competitive(answering(*answers), merge="vote").run("go")
    assert run.output == winner
    assert len(run.workspace["@merge"].details["ballots"]) == len(answers)


def test_a_tie_goes_to_the_lead_who_sees_only_the_tied():
    lead = ScriptedModel([{"choice": 2}])
    assert Competitive(answering("a", "a", "loner", "b", "b"), merge="vote", lead=lead).run("go").output == "b"
    assert "loner" not in prompt_of(lead.requests[0])


@pytest.mark.parametrize(("merge", "reply", "output"), [("best", {"choice": 2}, "c"), ("fusion", "b and c", "b and c")])
def test_a_first_member_whose_model_is_down_does_not_fail_the_merge(merge, reply, output):
    down = FunctionModel(lambda _: ModelError("no credit"))
    rivals = [Agent("a", model=down), Agent("b", model=ScriptedModel(["b", reply])), Agent("c", model=says("c"))]
    with pytest.warns(UserWarning, match="The next model is tried, since no credit"):
        assert Competitive(rivals, merge=merge).run("go").output == output


def test_other_merges():
    assert Competitive(answering("x 1", "y 2", "z 2"), merge=Vote(key=lambda text: text[-1])).run("go").output == "y 2"
    assert Competitive(answering(1, 2), merge=lambda values: values).run("go").output == {"author0": 1, "author1": 2}
    assert Competitive(answering("a", "b"), lead=lambda candidates: len(candidates)).run("go").output == "b"
    lead = says("both")
    assert (
        Competitive(answering("pro", "con"), merge="fusion", lead=Agent("lead", model=lead)).run("go").output == "both"
    )
    assert all(word in prompt_of(lead.requests[0]) for word in ("pro", "con", "Write one answer"))


def test_members_run_at_once_and_do_not_see_each_other():
    barrier = asyncio.Barrier(40)

    async def rival(value, context: Context):
        await asyncio.wait_for(barrier.wait(), 10)
        return list(context.workspace)

    flow = Sequential([noted("before", []), Competitive([rival] * 40, merge="vote")])
    assert flow.run("go").output == flow.compile().invoke({"task": "go"})["output"] == ["before"]


def test_a_failed_member_is_recorded_and_left_out():
    async def slow(_):
        await asyncio.sleep(0.02)
        return "late"

    run = Competitive([Function(fails(), name="bad"), slow], name="c").run("go")
    assert (run.output, steps_with(run, "step_failed")) == ("late", ["bad"])


def test_with_no_survivor_it_fails_naming_each_cause():
    with pytest.raises(RunFailed, match=r"'a': RuntimeError: x; 'b': RuntimeError: y"):
        Competitive([Function(fails("x"), name="a"), Function(fails("y"), name="b")]).run("go")


def test_first_merges_early_and_cancels_the_rest():
    async def never(_):
        await asyncio.sleep(60)

    run = Competitive([never, Function(fails(), name="bad"), *answering(1, 2)], first=2, merge=dict).run("go")
    assert run.output == {"author0": 1, "author1": 2}
    assert "never" in steps_with(run, "step_cancelled")


def test_a_question_of_a_member_that_lost_is_withdrawn():
    run = Competitive([noted("asks", [], approve="before"), *answering(1)], first=1).run("go")
    assert (run.output, run.pending) == (1, [])


@pytest.mark.parametrize("settings", [{"merge": "worst"}, {"first": 3}, {"first": 0}])
def test_settings_that_cannot_work_are_refused(settings):
    with pytest.raises(UsageError):
        Competitive(answering(1, 2), **settings)


@pytest.mark.parametrize(
    "answers",
    [["No", "**Yes.**", "Yes"], ["否", "“是”", "是。"], [41, 42, 42.0], [{"a": "No"}, {"a": "Yes."}, {"a": "yes"}]],
)
def test_votes_agree_across_bold_quotes_and_a_numbers_form(answers):
    members = [lambda _, answer=answer: answer for answer in answers]
    assert Competitive(members, merge="vote").run("t").output == answers[1]


@pytest.mark.parametrize(
    "said", ["2", {"choice": "Candidate 2"}, {"reason": ["clear", "right"], "choice": 2}, {"reason": None, "choice": 2}]
)
def test_a_leads_clear_choice_is_read_in_a_loose_form(said):
    assert Competitive([str.upper, str.lower], lead=ScriptedModel([said])).run("Ab").output == "ab"


@pytest.mark.parametrize(
    "member",
    [
        lambda model: lambda task: model.invoke(task),
        lambda model: ChatPromptTemplate([("user", "{question}")]) | create_agent(model),
    ],
    ids=["message", "state"],
)
def test_replies_agree_in_a_vote_whatever_their_ids(member):
    run = Competitive([member(says(answer)) for answer in ("no", "yes", "Yes.")], merge="vote").run("q")
    assert run.workspace["@merge"].details["reason"] == "2 of 3 votes"


def vote_of(answers, **how):
    members = [Function(lambda _, said=said: said, name=f"m{n}") for n, said in enumerate(answers)]
    return Competitive(members, merge=Vote(**how)).run("x").output


def test_a_vote_warns_if_answers_that_its_key_cannot_read_lead():
    def number(answer):
        return answer if answer.isdigit() else None

    with pytest.warns(UserWarning, match="None for the leading answers"):
        vote_of(["It is 17", "99 it is", "No idea", "42", "42"], key=number)


@pytest.mark.parametrize("yes", ["'yes'", "‘yes’", "**“yes”**"])
def test_a_vote_looks_past_any_quotation_marks(yes):
    assert vote_of(["no", yes, "yes"]) == yes


class Picked(BaseModel):
    numbers: set[int]


def test_equal_sets_agree_in_a_vote_whatever_their_order():
    members = [Function(lambda _, it=it: Picked(numbers=it), name=f"m{it[0]}") for it in ([1], [0, 8], [8, 0])]
    assert Competitive(members, merge="vote").run("x").output == Picked(numbers={0, 8})


def test_a_vote_in_which_no_two_agree_is_warned_of():
    with pytest.warns(UserWarning, match="No two answers"):
        assert Competitive([str.upper, len], merge="vote").run("Ab").output == "AB"
