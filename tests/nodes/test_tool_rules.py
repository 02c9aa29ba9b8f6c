"""`Tool`: approval, retries, time limits and undoing, for one call."""

import asyncio
import operator
import threading
from typing import Annotated

import pytest
from langchain_core.tools import StructuredTool, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from troupeflow import (
    Agent,
    Answer,
    Approve,
    Competitive,
    Context,
    Edit,
    Function,
    Reject,
    ReWOO,
    RunFailed,
    Sequential,
    Tool,
    UsageError,
    WorkflowState,
)
from troupeflow.testing import FunctionModel, ScriptedModel, tool_call

THREAD = {"configurable": {"thread_id": "t"}}


def calling(*calls):
    """A model that makes these calls, and then repeats their results."""
    return FunctionModel(
        lambda messages: " | ".join(it.text for it in messages if it.type == "tool") or list(calls),
    )


@pytest.fixture
def paid():
    return []


@pytest.fixture
def refund(paid):
    def refund(order: str, amount: float, note: str = "") -> str:
        """Pay money back."""
        paid.append((order, amount))
        return f"paid {amount:g}"

    return refund


def clerk(given, *amounts, **options):
    model = calling(*(tool_call("refund", order="A", amount=amount) for amount in amounts))
    return Agent("clerk", model=model, tools=[given], **options)


@pytest.mark.parametrize("made", [lambda fn: fn, tool], ids=["function", "langchain"])
@pytest.mark.parametrize(
    ("answer", "effects", "told"),
    [
        (Approve(), [("A", 500)], "paid 500"),
        (Edit({"order": "A", "amount": "90"}), [("A", 90)], '"amount": "90"}. The result:\npaid 90'),
        (Reject("Too much."), [], "did not run: Too much."),
    ],
)
def test_a_call_waits_for_its_answer_across_a_restart(tmp_path, refund, paid, made, answer, effects, told):
    store, given = tmp_path / "runs.db", Tool(made(refund), approve=True)
    run = clerk(given, 500).run("go", checkpointer=store)
    [question] = run.pending
    assert (question.kind, question.tool, question.value) == ("tool", "refund", {"order": "A", "amount": 500})
    assert question.json_schema["required"] == ["order", "amount"] and not paid
    later = clerk(given, 500)
    assert later.load(run.id, checkpointer=store).resume({question.id: answer}).output.endswith(told)
    assert paid == effects and len(later.model.requests) == 1


@pytest.mark.parametrize("described_by", ["function", "pydantic", "json"])
@pytest.mark.parametrize(
    "wrong", [Edit({"order": "A", "amount": "much"}), Edit({"order": "A"}), Edit("A"), Answer("yes")], ids=repr
)
def test_a_wrong_edit_is_refused_and_changes_nothing(refund, paid, described_by, wrong):
    schema = tool(refund).tool_call_schema.model_json_schema()
    kinds = {"function": refund, "pydantic": tool(refund)}
    given = kinds.get(described_by) or StructuredTool(name="refund", args_schema=schema, func=refund)
    run = clerk(Tool(given, approve=True), 5).run("go")
    with pytest.raises(UsageError, match="q1"):
        run.resume({"q1": wrong})
    assert [it.id for it in run.pending] == ["q1"] and not paid


@pytest.mark.parametrize(
    "condition",
    [lambda amount: amount > 100, lambda order, amount, note: amount > 100, lambda args: args["amount"] > 100],
)
def test_calls_of_one_turn_wait_each_for_itself(refund, paid, condition):
    run = clerk(Tool(refund, approve=condition), 500, "20", 500, "junk").run("go")
    first, second = run.pending
    assert paid == [("A", 20)]
    assert run.resume({second.id: Approve()}).pending == [first] and len(paid) == 2
    told = run.resume({first.id: Reject("Twice.")}).output.split(" | ")
    assert "Twice." in told[0] and told[1:3] == ["paid 20", "paid 500"] and "wrong arguments" in told[3]
    assert len(paid) == 2


def test_a_condition_that_raises_does_not_let_the_call_through(refund, paid):
    with pytest.raises(RunFailed, match="ZeroDivisionError"):
        clerk(Tool(refund, approve=lambda amount: 1 / 0), 5).run("go")
    assert not paid


def test_an_approval_does_not_cover_the_same_call_in_a_retry_or_a_fork(refund, paid):
    verdicts = [False, True, True]
    run = clerk(Tool(refund, approve=True), 5, check=lambda _: verdicts.pop(0)).run("go")
    assert run.resume({"q1": Approve()}).pending and len(paid) == 1
    assert run.resume({"q2": Approve()}).status == "done"
    assert run.fork(rerun="clerk").resume().pending and len(paid) == 2


def test_calls_are_approved_under_compile(refund, paid):
    graph = clerk(Tool(refund, approve=True), 5, 5).compile(InMemorySaver())
    first, second = graph.invoke({"task": "go"}, THREAD)["__interrupt__"]
    assert (first.value["tool"], first.value["value"]) == ("refund", {"order": "A", "amount": 5})
    [again] = graph.invoke(Command(resume={first.id: Approve(), second.id: Edit({})}), THREAD)["__interrupt__"]
    assert "amount: Field required" in again.value["refused"]
    assert graph.invoke(Command(resume=Approve()), THREAD)["output"] == "paid 5 | paid 5" and len(paid) == 2


def test_a_planned_call_is_approved_and_undone(refund, paid):
    plan = {"steps": [{"id": "E1", "tool": "refund", "args": {"order": "A", "amount": 5}}]}
    given = Tool(refund, approve=True, compensate=lambda entry: paid.append(entry.input))
    flow = Sequential([ReWOO(model=ScriptedModel([plan, "Done."]), tools=[given]), lambda _: 1 / 0])
    run = flow.run("go")
    with pytest.raises(UsageError, match="amount"):
        run.resume({"q1": Edit({"order": "A"})})
    with pytest.raises(RunFailed):
        run.resume({"q1": Edit({"order": "B", "amount": 2})})
    assert paid == [("B", 2), {"order": "B", "amount": 2}]


def test_a_call_is_tried_again_within_its_time_limit():
    tries = []

    async def flaky() -> str:
        tries.append(1)
        await asyncio.sleep(5 if len(tries) == 1 else 0)
        return str(6 // (len(tries) - 2))

    agent = Agent("a", model=calling(tool_call("flaky")), tools=[Tool(flaky, retries=2, timeout=0.05)])
    assert agent.run("go").output == "6"


def test_a_sync_call_that_runs_on_is_not_started_beside_itself():
    tries, release = [], threading.Event()

    def slow() -> None:
        tries.append(1)
        release.wait(5)

    agent = Agent("a", model=calling(tool_call("slow")), tools=[Tool(slow, retries=2, timeout=0.05)])
    assert "still runs" in agent.run("go").output and tries == [1]
    release.set()


def test_a_sync_call_that_came_too_late_is_undone_with_its_result():
    undone = []

    def slow() -> str:
        threading.Event().wait(0.2)
        return "booking 7"

    given = Tool(slow, timeout=0.05, compensate=lambda entry: undone.append(entry.value))
    assert "took over" in Agent("a", model=calling(tool_call("slow")), tools=[given]).run("go").output
    assert undone == ["booking 7"]


@pytest.mark.parametrize("compiled", [False, True])
def test_calls_are_undone_when_the_run_fails_and_made_again_when_it_resumes(refund, paid, compiled):
    divisors = [0, 1]
    given = Tool(refund, compensate=lambda entry: paid.append(entry.value))
    flow = Sequential([clerk(given, 5, compensate=lambda _: paid.append("step")), lambda _: 1 / divisors.pop(0)])
    graph = flow.compile(InMemorySaver())
    with pytest.raises(RunFailed) as failure:
        graph.invoke({"task": "go"}, THREAD) if compiled else flow.run("go")
    assert paid == [("A", 5), "step", "paid 5"]
    graph.invoke(None, THREAD) if compiled else failure.value.run.resume()
    assert paid[3:] == [("A", 5)]


def test_calls_are_undone_before_their_step_is_tried_again(refund, paid):
    verdicts = [False, True]
    clerk(Tool(refund, compensate=lambda _: paid.pop()), 5, check=lambda _: verdicts.pop(0)).run("go")
    assert paid == [("A", 5)] and not verdicts


def test_calls_are_undone_when_their_step_fails_or_its_result_is_rejected(refund, paid):
    given = Tool(refund, compensate=lambda _: paid.pop())
    with pytest.raises(RunFailed):
        Agent("a", model=ScriptedModel([tool_call("refund", order="A", amount=1)]), tools=[given]).run("go")
    run = clerk(given, 5, approve="after").run("go")
    assert paid == [("A", 5)]
    with pytest.raises(RunFailed):
        run.resume({"q1": Reject()})
    assert not paid


def test_the_calls_of_a_competitor_that_loses_the_race_are_undone(refund, paid):
    replies, undone = [tool_call("refund", order="A", amount=1)], []

    async def stalling(_):
        return replies.pop() if replies else await asyncio.sleep(5)

    async def quick(_):
        while not paid:
            await asyncio.sleep(0.01)
        return "won"

    slow = Agent("slow", model=FunctionModel(stalling), tools=[Tool(refund, compensate=undone.append)])
    assert Competitive([slow, Function(quick)], first=1).run("go").output == "won"
    assert [entry.value for entry in undone] == ["paid 1"]


@pytest.mark.parametrize(
    "options",
    [{"approve": "before"}, {"retries": -1}, {"timeout": 0}, {"compensate": 1}, {"approve": lambda order, sum: True}],
)
def test_rules_that_cannot_work_are_refused(refund, options):
    with pytest.raises(UsageError):
        clerk(Tool(refund, **options))


def test_a_fork_runs_the_agent_again_only_if_its_tools_rules_changed():
    def refund(order: str, amount: float) -> str:
        return "paid"

    agent = clerk(Tool(refund, approve=lambda amount: amount > 100), 5)
    run = agent.run("go")
    assert not run.fork().resume().reruns
    stricter = Agent("clerk", model=agent.model, tools=[Tool(refund, approve=lambda amount: amount > 1)])
    fork = run.fork(flow=stricter).resume()
    assert fork.pending and fork.reruns == {"clerk": "its tools changed"}


def test_a_condition_gets_all_the_arguments_only_if_it_takes_a_dict(refund, paid):
    def annotated(given: dict):
        return bool(given)

    for misnamed in lambda dollars: dollars == 500, lambda dollars=0: dollars == 500, lambda sum: "5" in sum:
        with pytest.raises(UsageError, match="Name any of: order, amount, note"):
            clerk(Tool(refund, approve=misnamed), 500)
    for condition in (
        annotated,
        lambda call: len(call) == 3,
        lambda x: x["amount"] > 100,
        lambda x, limit=100: x.get("amount") > limit,
        lambda x: any(letter in x["order"] for letter in "AB"),
    ):
        assert clerk(Tool(refund, approve=condition), 500).run("go").pending
    assert not paid


def test_an_unknown_option_says_what_to_write(refund):
    for option, remedy in ("needs_approval", "Write approve="), ("timeot", "Write timeout="), ("name", "It takes"):
        with pytest.raises(UsageError, match=remedy):
            Tool(refund, **{option: True})
    with pytest.raises(TypeError, match=r"Tool has no keyword 'name'.*@tool"):
        Tool(refund, name="pay")


class Account(WorkflowState):
    balance: int
    spent: Annotated[int, operator.add]


def test_calls_of_one_reply_cannot_both_set_a_key_without_a_reducer():
    def spend(key: str, context: Context):
        """Spends."""
        context.update(**{key: 30})

    def run(given, *calls):
        agent = Agent("a", model=calling(*calls), tools=[given], state=Account)
        return agent.run("t", initial={"balance": 100, "spent": 0})

    calls = [tool_call("spend", key=key) for key in ("spent", "spent", "balance", "balance")]
    assert (run(spend, *calls[:3]).state["spent"], run(spend, *calls[:3]).state["balance"]) == (60, 30)
    with pytest.raises(RunFailed, match="both set the state's key 'balance'"):
        run(spend, *calls)
    teller = Agent("teller", model=FunctionModel(lambda _: "1"), output=int, writes="balance")
    with pytest.raises(RunFailed, match="both set the state's key 'balance'"):
        run(teller, tool_call("teller", task="a"), tool_call("teller", task="b"))
