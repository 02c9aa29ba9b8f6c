import ast
import re
from pathlib import Path

import pytest
from langgraph.checkpoint.memory import InMemorySaver

import troupeflow.graphs
from tests.support.steps import prompt_of, says
from troupeflow import Agent, Approve, Budget, Handoff, RunFailed, Sequential, Tool, UsageError
from troupeflow.testing import FunctionModel, ScriptedModel, tool_call


def order(number: int) -> str:
    """Look up an order."""
    return f"order {number} cost $30"


def desk(**options):
    def triage(messages):
        return (
            tool_call("transfer_to_billing", reason="money")
            if messages[-1].type == "tool"
            else tool_call("order", number=7)
        )

    first = Agent("triage", model=FunctionModel(triage), tools=[order], check=lambda _: False)
    billing = Agent("billing", "Bills.", model=FunctionModel(lambda messages: f"billing read: {messages[-1].text}"))
    return Handoff([first, billing], **options)


def test_the_next_agent_gets_the_request_the_reason_and_what_was_found():
    run = desk().run("Refund?")
    assert all(part in run.output for part in ("billing read", "Refund?", "money", "order 7 cost $30"))
    assert (run.details["agents"], run.usage.calls) == (["triage", "billing"], 3)
    assert desk().compile().invoke({"task": "Refund?"})["output"] == run.output
    assert desk(start="billing").run("Refund?").usage.calls == 1


def test_each_agent_has_a_tool_for_each_other_one_and_the_original_has_none():
    team = [Agent(name, f"Does {name}.", model=ScriptedModel([])) for name in ("a", "b", "c")]
    assert Handoff(team)["b"].outline().tools == [] and list(Handoff(team)["b"]._tools) == [
        "transfer_to_a",
        "transfer_to_c",
    ]
    assert not team[1]._tools


@pytest.mark.parametrize("nest", [lambda flow: flow, lambda flow: Sequential([flow])])
def test_a_threads_next_turn_starts_with_whoever_answered(nest, tmp_path):
    how = {"thread": "ann", "checkpointer": tmp_path / "runs.db"}
    assert [nest(desk()).run(task, **how).usage.calls for task in ("Refund?", "Thanks", "Bye")] == [3, 1, 1]
    graph, thread = nest(desk()).compile(InMemorySaver()), {"configurable": {"thread_id": "t"}}
    assert "money" in graph.invoke({"task": "Refund?"}, thread)["output"]
    assert graph.invoke({"task": "Thanks"}, thread)["output"] == "billing read: Thanks"


def test_it_steps_keeps_to_a_budget_and_forks():
    run = desk().start("Refund?")
    assert (run.next, run.step(budget=Budget(calls=1)).status, run.step(budget=Budget(calls=9)).next) == (
        ["triage"],
        "paused",
        ["billing"],
    )
    assert list(run.resume().fork(rerun="billing").resume().reruns) == ["billing"] and "billing" in run.draw()


def test_agents_that_only_pass_it_on_fail():
    def passes_to(name):
        return FunctionModel(lambda _: tool_call(f"transfer_to_{name}"))

    flow = Handoff([Agent("a", model=passes_to("b")), Agent("b", model=passes_to("a"))], max_handoffs=2)
    with pytest.raises(RunFailed, match=r"after 2 hand-offs .a → b → a → b"):
        flow.run("t")
    with pytest.raises(UsageError, match="no agent 'c'"):
        Handoff([Agent("a")], start="c")


def test_of_several_transfers_the_first_is_obeyed_and_the_next_agent_hears_of_the_others(caplog):
    def transfer_to_savings(reason: str) -> str:
        """Move money."""
        return "moved"

    calls = [tool_call(f"transfer_to_{name}", reason=f"for {name}") for name in ("savings", "nobody", "c", "b")]
    first = Agent("a", model=FunctionModel(lambda _: calls), tools=[Tool(transfer_to_savings, approve=True)])
    flow = Handoff([first, Agent("b", model=says("b")), Agent("c", model=FunctionModel(prompt_of))])
    run = flow.run("t")
    run.resume({run.pending[0].id: Approve()})
    assert (run.details["agents"], run.workspace["a"].details["not_transferred"]) == (["a", "c"], ["b"])
    assert re.search(r"to c\. for c\na also wanted b, .* for b\n", run.output) and "several transfers" in caplog.text
    assert "Transferred to b" not in str(run.events) and "Not transferred" in str(run.events)


def test_a_function_can_be_handed_the_request():
    flow = Handoff([Agent("a", model=ScriptedModel([tool_call("transfer_to_upper")])), str.upper])
    assert flow.run("t").output == "T" and prompt_of(flow["a"].model.requests[0]) == "t"


@pytest.mark.parametrize("name", ["map.py", "handoff.py"])
def test_it_is_written_with_extend_alone(name):
    source = ast.parse(Path(troupeflow.graphs.__file__).with_name(name).read_text("utf-8"))
    imports = [
        (it.module, [each.name for each in it.names]) for it in ast.walk(source) if isinstance(it, ast.ImportFrom)
    ]
    ours = [(module, names) for module, names in imports if module.startswith("troupeflow")]
    assert all(module == "troupeflow.extend" or names == ["extend"] for module, names in ours)


def test_an_edit_of_one_agents_instructions_runs_only_that_agent_again():
    def team(instructions):
        triage = Agent("triage", model=FunctionModel(lambda _: tool_call("transfer_to_billing")))
        model = FunctionModel(lambda messages: messages[0].text)
        return Handoff([triage, Agent("billing", instructions, description="Bills.", model=model)])

    store = InMemorySaver()
    team("Be brief.").run("Refund?", checkpointer=store)
    run = team("Be kind.").run("Refund?", checkpointer=store, reuse=True)
    assert "Be kind." in run.output and run.usage.calls == 1


def test_a_fork_may_send_the_request_to_another_agent():
    triage = Agent("triage", model=FunctionModel(lambda _: tool_call("transfer_to_billing")))
    run = Handoff([triage, Agent("billing", model=says("Paid.")), Agent("tech", model=says("Mended."))]).run("t")
    assert run.fork({"triage/@transfer": "tech"}).resume().output == "Mended."


def test_what_an_agent_wrote_beside_its_transfer_reaches_the_next():
    reply, billing = tool_call("transfer_to_billing"), says("Sent.")
    reply.content = "Return it to 1 Mill Road."
    Handoff([Agent("triage", model=ScriptedModel([reply])), Agent("billing", model=billing)]).run("Where? And my bill?")
    assert "1 Mill Road" in prompt_of(billing.requests[0])


@pytest.mark.parametrize(
    "written", ['好的，为您转接。transfer_to_billing(reason="退款")', "transfer_to_billing", "<transfer_to_billing/>"]
)
def test_a_transfer_written_as_text_is_no_answer(written):
    triage = Agent("triage", model=ScriptedModel([written, tool_call("transfer_to_billing")]))
    assert Handoff([triage, Agent("billing", model=says("Refunded."))]).run("退款").output == "Refunded."


def test_an_answer_may_speak_of_a_transfer():
    answer = "此问题无需调用 transfer_to_billing。"
    assert Handoff([Agent("triage", model=says(answer)), Agent("billing", model=says("x"))]).run("q").output == answer
