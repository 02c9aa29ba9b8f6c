"""LiteLLM calls a reply that broke off "stop". The replies here have the forms that its release 1.108 gives."""

import json
import sys
import warnings
from dataclasses import replace
from itertools import product
from types import SimpleNamespace
from typing import Any
from uuid import uuid4

import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult

from tests.support.model_server import ModelServer, stream_of, whole
from troupeflow import Agent, RunFailed

BROKEN = "insufficient_system_resource"


@pytest.fixture(autouse=True)
def litellm(monkeypatch):
    module = SimpleNamespace(callbacks=[], CustomLogger=object)
    monkeypatch.setitem(sys.modules, "litellm", module)
    return module


class LikeChatLiteLLM(BaseChatModel):
    model: str
    client: Any
    custom_llm_provider: str | None = None
    use_responses_api: bool | None = None

    @property
    def _llm_type(self):
        return "litellm-chat"

    def _generate(self, *_, **__):
        raise NotImplementedError

    async def _agenerate(self, *_, **__):
        [choice] = (await self.client.acompletion())["choices"]
        told, text = {"finish_reason": choice["finish_reason"]}, choice["message"]["content"]
        message = text if isinstance(text, AIMessage) else AIMessage(text)
        message.additional_kwargs["provider_specific_fields"] = choice["message"].get("provider_specific_fields")
        return ChatResult(generations=[ChatGeneration(message=message, generation_info=told)])

    def bind_tools(self, tools):
        return self

    async def _astream(self, *_, **__):
        yield ChatGenerationChunk(message=AIMessageChunk("It is 4", response_metadata={"finish_reason": "stop"}))


class Counting(LikeChatLiteLLM):
    calls: int = 0

    async def _agenerate(self, *_, **__):
        self.calls += 1
        result = await super()._agenerate()
        result.generations[0].message.additional_kwargs.clear()
        return result


class Response(dict):
    def __init__(self, choice, proxied_model):
        super().__init__(choices=[choice])
        headers = {"llm_provider-x-litellm-model-name": proxied_model} if proxied_model else {}
        self.hidden_params = {"additional_headers": headers}


def chat_litellm(*replies, provider="deepseek", kind=LikeChatLiteLLM, behind_proxy="", body="not JSON", **settings):
    left, hooks = list(replies), ["aresponses"] * settings.get("use_responses_api", False) + ["acompletion"]

    async def acompletion():
        text, reason = left.pop(0)
        native = {"provider_specific_fields": {"native_finish_reason": reason}}
        choice = {"message": {"content": text}, "finish_reason": "stop"}
        details = {"original_response": json.dumps({"choices": [native]}) if behind_proxy and reason else body}
        request = {"litellm_logging_obj": SimpleNamespace(model_call_details=details)}
        response = Response(choice if behind_proxy else choice | native, behind_proxy)
        for callback, hook in product(sys.modules["litellm"].callbacks, hooks):
            await callback.async_post_call_success_deployment_hook(request, response, hook)
        return response

    return kind(model=f"{provider}/{uuid4()}", client=SimpleNamespace(acompletion=acompletion), **settings)


def by_proxy(answer, model="deepseek/deepseek-chat"):
    return replace(answer, headers=answer.headers | {"x-litellm-call-id": "1", "x-litellm-model-name": model})


def warnings_of(*calls):
    with warnings.catch_warnings(record=True, action="always") as caught:
        for call in calls:
            call()
    return [str(it.message) for it in caught if "LiteLLM" in str(it.message)]


def streaming(model, **options):
    return lambda: list(Agent("a", model=model, retries=0, **options).stream("t"))


def test_a_whole_reply_of_chat_litellm_that_broke_off_is_no_answer_nor_is_it_from_the_cache():
    agent = Agent("a", model=chat_litellm(("It is 4", BROKEN), ("42.", "end_turn"), cache=InMemoryCache()), retries=0)
    with pytest.raises(RunFailed, match=BROKEN):
        agent.run("t")
    assert agent.run("t").output == agent.run("t").output == "42."


def test_a_tool_does_not_run_on_its_defaults_when_chat_litellm_has_dropped_its_arguments():
    def find(query: str = "everything") -> str:
        return f"Found {query}."

    def calling(arguments):
        raw = {"tool_calls": [{"id": "1", "function": {"name": "find", "arguments": arguments}}]}
        return AIMessage("", tool_calls=[{"id": "1", "name": "find", "args": {}}], additional_kwargs=raw), None

    model = chat_litellm(calling('[{"query": "it"}]'), calling("{}"), ("42.", None))
    refused, found = (
        it.text for it in Agent("a", model=model, tools=[find]).run("t").messages("a") if it.type == "tool"
    )
    assert "not a JSON object" in refused and found == "Found everything."


def test_a_stream_of_chat_litellm_warns_once_and_the_remedies_work():
    [warning] = warnings_of(*[streaming(chat_litellm())] * 2)
    assert "disable_streaming=True" in warning
    assert not warnings_of(streaming(chat_litellm(require_finish_signal=False)))
    assert BROKEN in streaming(chat_litellm(("It is 4", BROKEN), disable_streaming=True))()[-1].error.cause


@pytest.mark.parametrize("cache", [False, InMemoryCache()])
def test_a_subclass_of_chat_litellm_keeps_what_it_sets_on_itself_and_a_reply_that_broke_off_still_fails(cache):
    model = chat_litellm(("42.", "end_turn"), ("It is 4", BROKEN), kind=Counting, cache=cache)
    agent = Agent("a", model=model, retries=0)
    assert not warnings_of(lambda: agent.run("t"))
    with pytest.raises(RunFailed, match=BROKEN):
        agent.run("another")
    assert model.calls == 2


async def test_litellm_gets_one_callback_which_leaves_the_users_own_calls_alone(litellm):
    model = chat_litellm(*[("42.", "end_turn")] * 3)
    for _ in range(2):
        await Agent("a", model=model).arun("t")
    assert len(litellm.callbacks) == 1
    assert not (await model.ainvoke("t")).additional_kwargs["provider_specific_fields"]


@pytest.mark.parametrize("provider", ["openai", "litellm_proxy"])
def test_a_whole_reply_that_broke_off_behind_chat_litellm_and_the_proxy_is_no_answer(provider):
    model = chat_litellm(("42.", None), ("It is 4", BROKEN), provider=provider, behind_proxy="deepseek/chat")
    agent = Agent("a", model=model, retries=0)
    assert not warnings_of(lambda: agent.run("t"))
    with pytest.raises(RunFailed, match=BROKEN):
        agent.run("t")


@pytest.mark.filterwarnings("ignore:A prompt was clipped")
def test_a_reply_of_claude_that_ran_out_of_window_behind_chat_litellm_is_no_answer():
    body = json.dumps({"stop_reason": "model_context_window_exceeded"})
    with pytest.raises(RunFailed, match="cut off"):
        Agent("a", model=chat_litellm(*[("It is 4", None)] * 9, body=body), retries=0).run("t")


def test_a_reply_that_broke_off_is_no_answer_when_chat_litellm_speaks_anthropics_api():
    model = chat_litellm(("It is 4", None), behind_proxy="deepseek/chat", body=json.dumps({"stop_reason": BROKEN}))
    with pytest.raises(RunFailed, match=BROKEN):
        Agent("a", model=model, retries=0).run("t")


@pytest.mark.parametrize(
    ("provider", "settings", "passed_on", "remedy"),
    [
        ("openai", {"use_responses_api": True}, "openai/gpt-5", "use_responses_api=False"),
        ("anthropic", {"body": json.dumps({"stop_reason": "end_turn"})}, "anthropic/claude-x", "ChatOpenAI"),
    ],
)
def test_chat_litellm_warns_only_of_a_reply_that_the_proxy_has_translated(provider, settings, passed_on, remedy):
    def asking(behind):
        model = chat_litellm(("42.", None), provider=provider, behind_proxy=behind, **settings)
        return lambda: Agent("a", model=model).run("t")

    assert not warnings_of(asking(""), asking(passed_on))
    assert remedy in warnings_of(asking("hosted_vllm/qwen"))[0]


def test_only_a_streamed_text_from_the_proxy_warns():
    def said(text):
        return stream_of({"choices": [{"delta": {"content": text}, "finish_reason": "stop"}]})

    with ModelServer() as server:
        model = server.model(model=str(uuid4()))
        reply = whole({"choices": [{"message": {"content": "42."}, "finish_reason": "stop"}]})
        server.fail(said("42."), by_proxy(reply), by_proxy(said("[1, 2]")), *[by_proxy(said("It is 4"))] * 2)
        run_whole = Agent("a", model=model).run
        assert not warnings_of(streaming(model), lambda: run_whole("t"), streaming(model, output=list[int]))
        assert len(warnings_of(streaming(model), streaming(model))) == 1
    assert len(server.requests) == 5


@pytest.mark.parametrize(("behind", "count"), [("deepseek/deepseek-chat", 1), ("openai/gpt-5", 0)])
def test_a_response_that_the_proxy_has_translated_warns(behind, count):
    text = {"type": "output_text", "text": "It is 4", "annotations": []}
    item = {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": [text]}
    with ModelServer() as server:
        server.fail(by_proxy(whole({"id": "r", "status": "completed", "output": [item]}), behind))
        agent = Agent("a", model=server.model(model=str(uuid4()), use_responses_api=True))
        assert len(warnings_of(lambda: agent.run("t"))) == count


@pytest.mark.parametrize(
    ("behind", "count"),
    [("hosted_vllm/qwen", 1), ("gpt-5", 1), ("claude-sonnet-4-5", 0), ("bedrock/us.anthropic.claude-x", 0), ("", 0)],
)
def test_a_message_that_the_proxy_has_translated_for_chat_anthropic_warns(behind, count):
    kind = pytest.importorskip("langchain_anthropic").ChatAnthropic
    message = {"type": "message", "id": "m", "role": "assistant", "model": "m", "stop_reason": "end_turn"}
    message |= {"content": [{"type": "text", "text": "It is 4"}], "usage": {"input_tokens": 3, "output_tokens": 3}}
    with ModelServer() as server:
        server.fail(by_proxy(whole(message), behind) if behind else whole(message))
        agent = Agent("a", model=kind(model=str(uuid4()), base_url=server.url, api_key="k", max_tokens=9))
        assert len(warnings_of(lambda: agent.run("t"))) == count
