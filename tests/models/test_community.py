"""Stand-ins for two classes of `langchain-community`, with the faults that they have in its release 0.4.2."""

import httpx
import pytest
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from pydantic import Field

from troupeflow import Agent, Function, RunFailed

STOP = {"finish_reason": "stop"}


class Community(BaseChatModel):
    replies: list = Field(default_factory=list)
    sent: list = Field(default_factory=list)
    streaming: bool = False

    @property
    def _llm_type(self):
        return "community"

    def bind_tools(self, tools):
        return self

    def _generate(self, messages, *_, **__):
        self.sent.append(messages)
        if isinstance(reply := self.replies.pop(0), Exception):
            raise reply
        return ChatResult(generations=[ChatGeneration(message=reply)])


class Tongyi(Community):
    dashscope_api_key: str = "k"

    def _stream(self, *_, incremental_output=False, **__):
        for before, piece in zip(["", "1", "00"], ["1", "00", "00"], strict=True):
            yield ChatGenerationChunk(
                message=AIMessageChunk(piece if incremental_output else piece.replace(before, ""))
            )
        yield ChatGenerationChunk(message=AIMessageChunk(""), generation_info=STOP)


class Zhipu(Community):
    zhipuai_api_key: str = "0123abcd4567efgh"

    def _stream(self, *_, **__):
        if isinstance(self.replies[0], Exception) or self.replies[0].text == "busy":
            raise httpx.TransportError("Expected response header Content-Type to contain 'text/event-stream', got ''")
        yield ChatGenerationChunk(message=AIMessageChunk("Streamed."), generation_info=STOP)


def find(query: str) -> str:
    return "Found."


def calling(*arguments):
    calls = [{"id": f"c{n}", "function": {"name": "find", "arguments": text}} for n, text in enumerate(arguments)]
    return AIMessage("", additional_kwargs={"tool_calls": calls})


def test_a_stream_of_tongyi_keeps_a_piece_that_repeats_the_one_before():
    assert Agent("a", model=Tongyi(streaming=True), tools=[find]).run("t").output == "10000"


def test_tongyi_gets_no_malformed_arguments_back_and_gets_another_models_calls():
    others = AIMessage("", tool_calls=[{"id": "d", "name": "find", "args": {"query": "飞书"}}])
    model = Tongyi(replies=[calling('{"query": '), others, AIMessage("42.")])
    Agent("a", model=model, tools=[find]).run("t")
    calls = [call for it in model.sent[-1] for call in it.additional_kwargs.get("tool_calls", ())]
    assert [call["function"]["arguments"] for call in calls] == ["{}", '{"query": "飞书"}']


@pytest.mark.parametrize("names", [("input_tokens", "output_tokens"), ("prompt_tokens", "completion_tokens")])
def test_tokens_are_counted_from_the_servers_own_fields(names):
    told = {"token_usage": dict(zip(names, (11, 7), strict=True), total_tokens=18)}
    model = Community(replies=[AIMessage("42.", response_metadata=told) for _ in "ab"])
    for flow in Agent("a", model=model), Function(lambda task: model.invoke(task).text, name="a"):
        usage = flow.run("t").usage
        assert (usage.input_tokens, usage.output_tokens) == (11, 7)


def test_a_refusal_that_a_stream_hides_is_read_from_a_whole_reply_and_later_calls_stream_again():
    model = Zhipu(
        replies=[
            RuntimeError("余额不足"),
        ],
        streaming=True,
    )
    agent = Agent("a", model=model, retries=0)
    with pytest.raises(RunFailed, match="out of credit"):
        agent.run("t")
    model.replies[:] = [AIMessage("busy")]
    assert agent.run("t").output == "busy"
    model.replies[:] = [AIMessage("")]
    assert agent.run("t").output == "Streamed."


@pytest.mark.parametrize(("words", "fatal"), [("Invalid API key:", True), ("Cannot sign with", False)])
def test_a_key_that_is_a_plain_text_is_never_shown(words, fatal):
    with pytest.raises(RunFailed) as caught:
        Agent("a", model=Zhipu(replies=[ValueError(f"{words} 0123abcd4567efgh")])).run("t")
    assert "0123abcd" not in str(caught.value) and caught.value.run.error.fatal == fatal


def test_zhipu_warns_when_the_model_cannot_tell_which_call_gave_which_result():
    def run(*arguments):
        Agent("a", model=Zhipu(replies=[calling(*arguments), AIMessage("42.")]), tools=[find]).run("t")

    run('{"query": "a"}')
    with pytest.warns(UserWarning, match="without their calls"):
        run('{"query": "a"}', '{"query": "b"}')
