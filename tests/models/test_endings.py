"""Only a normal ending is an answer."""

import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.messages import AIMessage

from tests.support.model_server import ModelServer, Refuse, Say, whole
from troupeflow import Agent
from troupeflow.testing import FunctionModel, ScriptedModel


def look(query: str) -> str:
    """Looks a thing up."""
    return "It is 42."


CALL = Say(calls=[("look", {"query": "it"})])
MARKUP = [
    '<tool_call>\n{"name": "look", "arguments": {"query": "it"}}\n</tool_call>',
    "Let me check.\n<tool_call>look\n<arg_key>query</arg_key></tool_call>",
    '<｜｜DSML｜｜tool_calls><｜｜DSML｜｜invoke name="look">',
    "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>look",
    "<|tool_calls_section_begin|>",
    '<function=look>{"query": "it"}</function>',
    '[TOOL_CALLS]look{"query": "it"}',
    '```json\n{"name": "look", "parameters": {"query": "it"}}\n```',
]


def ending(agent):
    return list(agent.stream("What is it?"))[-1]


@pytest.mark.parametrize(
    "first", ["", "<think>I will call it.</think>", Say(calls=[("look", '{"qu')], finish="length"), *MARKUP]
)
def test_a_call_that_went_wrong_is_asked_for_again_with_the_tools_on_offer(first):
    with ModelServer([first, CALL, "42."]) as server:
        assert Agent("a", model=server.model(), tools=[look]).run("What is it?").output == "42."
    assert all(request.tool_names for request in server.requests) and server.requests[-1].tool_results


@pytest.mark.parametrize("said", ["", MARKUP[0]])
def test_a_model_that_never_manages_a_call_fails(said):
    with ModelServer(said) as server:
        assert "no usable reply" in ending(Agent("a", model=server.model(), tools=[look])).error.cause
    assert len(server.requests) == 3


@pytest.mark.parametrize("said", ["Qwen writes <tool_call> tags, as we saw.", f"Like this:\n```\n{MARKUP[0]}\n```"])
def test_an_answer_may_talk_about_markup(said):
    assert Agent("a", model=FunctionModel(lambda _: said), tools=[look]).run("t").output == said


@pytest.mark.parametrize(("task", "output"), [("What is it?", "42."), ("Write a <tool_call> sample.", MARKUP[0])])
def test_without_tools_markup_is_an_answer_only_if_it_was_asked_for(task, output):
    assert Agent("a", model=ScriptedModel([MARKUP[0], "42."])).run(task).output == output


def test_markup_after_the_last_round_is_no_answer_and_readers_of_tokens_start_again():
    with ModelServer([CALL, MARKUP[0], "42."]) as server:
        events = list(Agent("a", model=server.model(), tools=[look], max_tool_rounds=1).stream("t"))
    shown = "".join("|" if event.type == "step_retried" else event.text or "" for event in events)
    assert shown.rpartition("|")[2] == events[-1].value == "42."


def test_the_last_call_gets_past_a_gateway_that_needs_tools_beside_their_history():
    def gateway(request):
        if request.tool_results and not request.tool_names:
            return Refuse(400, "The toolConfig field must be defined when using toolUse and toolResult content blocks.")
        return "42." if request.get("tool_choice") == "none" else CALL

    with ModelServer(gateway) as server:
        assert Agent("a", model=server.model(), tools=[look], max_tool_rounds=1).run("t").output == "42."


@pytest.mark.parametrize("finish", ["abort", "network_error", "sensitive", "MALFORMED_FUNCTION_CALL", "SAFETY", "new"])
def test_an_ending_that_is_not_normal_is_an_error_that_quotes_it(finish):
    with ModelServer(Say("It is", finish=finish)) as server:
        assert finish.lower() in ending(Agent("a", model=server.model(), retries=0)).error.cause


@pytest.mark.parametrize("finish", ["STOP", "eos", "end_turn", "stopstop", "COMPLETE", None])
def test_each_word_for_a_normal_ending_is_one(finish):
    model = FunctionModel(lambda _: AIMessage("42.", response_metadata={"finish_reason": finish}))
    assert Agent("a", model=model).run("t").output == "42."


def test_an_error_inside_a_choice_is_quoted():
    choice = {
        "message": {"content": "It"},
        "finish_reason": "error",
        "error": {"code": 502, "message": "upstream died"},
    }
    with ModelServer(whole({"choices": [choice]})) as server:
        error = ending(Agent("a", model=server.model(streaming=False), retries=0)).error
    assert error.passing and "upstream died" in error.cause


def test_a_paused_turn_is_continued_but_not_for_ever():
    with ModelServer([Say("It is ", finish="pause_turn"), "42.", *[Say(".", finish="pause_turn")] * 9]) as server:
        run = Agent("a", model=server.model()).run("t")
        assert (run.output, run.usage.calls, server.requests[1]["messages"][-1]["content"]) == (
            "It is 42.",
            2,
            "It is ",
        )
        assert "pause_turn" in ending(Agent("a", model=server.model())).error.cause


def test_a_failed_reply_never_comes_from_the_cache():
    replies = iter([AIMessage("It", response_metadata={"finish_reason": "error"}), "42."])
    with ModelServer([Say("It", finish="error"), "42."]) as server:
        for model in (
            server.model(cache=InMemoryCache()),
            FunctionModel(lambda _: next(replies), cache=InMemoryCache()),
        ):
            agent = Agent("a", model=model, retries=0)
            assert [ending(agent).value for _ in range(2)] == [None, "42."]
