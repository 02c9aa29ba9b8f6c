"""What a user has done to a `ChatOpenAI`, by subclass, setting or client, is obeyed."""

import asyncio
import json

import httpx2
import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.load import dumps, loads
from langchain_core.messages import AIMessage, HumanMessage
from langchain_openai import ChatOpenAI
from openai import AsyncOpenAI

from tests.support.model_server import ModelServer, Refuse, Say
from troupeflow import Agent
from troupeflow.models.call import call_model

ASK = [HumanMessage("Say something.")]
LOOK = [{"type": "function", "function": {"name": "look", "parameters": {"type": "object", "properties": {}}}}]
streamed_or_not = pytest.mark.parametrize("on_token", [None, len], ids=["whole", "streamed"])


def at(server, kind, **settings):
    return kind(model="m", base_url=server.url, api_key="k", **settings)


class RedactsStreams(ChatOpenAI):
    async def _astream(self, *args, **kwargs):
        async for chunk in super()._astream(*args, **kwargs):
            chunk.text = chunk.message.content = chunk.text.replace("7", "#")
            yield chunk


class RedactsWholeReplies(ChatOpenAI):
    async def _agenerate(self, *args, **kwargs):
        result = await super()._agenerate(*args, **kwargs)
        result.generations[0].message.content = result.generations[0].text.replace("7", "#")
        return result


class RedactsTheSdksObject(ChatOpenAI):
    def _create_chat_result(self, response, generation_info=None):
        response.choices[0].message.content = response.choices[0].message.content.replace("7", "#")
        return super()._create_chat_result(response, generation_info)


@pytest.mark.parametrize("kind", [RedactsStreams, RedactsWholeReplies, RedactsTheSdksObject])
def test_what_a_subclass_redacts_is_in_no_event(kind):
    with ModelServer("The PIN is 7777.") as server:
        events = list(Agent("teller", model=at(server, kind)).stream("What is my PIN?"))
    assert "".join(event.text for event in events if event.type == "token") == events[-1].value == "The PIN is ####."


async def test_a_subclass_that_overrides_only_blocking_methods_gets_a_warning():
    class Blocking(ChatOpenAI):
        def _generate(self, *args, **kwargs):
            return super()._generate(*args, **kwargs)

    with ModelServer() as server, pytest.warns(UserWarning, match="Blocking overrides only blocking"):
        await call_model(at(server, Blocking), ASK)


async def test_a_subclass_binds_the_tools():
    class OneAtATime(ChatOpenAI):
        def bind_tools(self, tools, **options):
            return super().bind_tools(tools, parallel_tool_calls=False, **options)

    with ModelServer() as server:
        await call_model(at(server, OneAtATime), ASK, tools=LOOK)
    assert server.requests[0]["parallel_tool_calls"] is False


async def test_reasoning_goes_back_with_its_own_turn_when_a_subclass_drops_others():
    class Forgetful(ChatOpenAI):
        def _get_request_payload(self, messages, **options):
            return super()._get_request_payload(messages[2:], **options)

    replies = [AIMessage(text, additional_kwargs={"reasoning_content": f"why {text}"}) for text in "ab"]
    with ModelServer(provider="deepseek") as server:
        await call_model(at(server, Forgetful), [*ASK, replies[0], *ASK, replies[1], *ASK])
    assert server.requests[0]["messages"][1] == {"role": "assistant", "content": "b", "reasoning_content": "why b"}


async def test_a_subclass_that_needs_whole_replies_can_use_a_model_that_only_streams():
    with ModelServer(lambda it: "PIN 7" if it["stream"] else Refuse(400, "only support stream mode")) as server:
        assert (await call_model(at(server, RedactsWholeReplies), ASK, on_token=len)).message.text == "PIN #"


async def test_usage_is_not_asked_for_in_a_stream_if_the_model_says_so():
    with ModelServer() as server:
        reply = await call_model(server.model(stream_usage=False), ASK, on_token=len)
    assert server.requests[0]["stream"] and "stream_options" not in server.requests[0]
    assert (reply.message.text, reply.usage.tokens) == ("Hello.", None)


@pytest.mark.parametrize(
    "settings",
    [{"streaming": False}, {"disable_streaming": "tool_calling"}, {"disable_streaming": True, "streaming": True}],
)
async def test_a_model_that_may_not_stream_does_not(settings):
    tokens = []
    with ModelServer() as server:
        await call_model(server.model(**settings), ASK, tools=LOOK, on_token=tokens.append)
    assert (server.requests[0]["stream"], tokens) == (False, ["Hello."])


@streamed_or_not
async def test_the_models_own_options_reach_the_server_and_its_headers_come_back(on_token):
    options = {"response_format": {"type": "json_object"}, "top_k": 5}
    with ModelServer("word " * 9, "vllm") as server:
        model = server.model(model_kwargs=options, max_tokens=2, include_response_headers=True)
        reply = await call_model(model, ASK, tools=LOOK, on_token=on_token)
    assert server.requests[0].items() >= options.items()
    assert reply.cut_off and "content-type" in reply.message.response_metadata["headers"]


async def test_an_sdk_client_of_the_users_keeps_its_http_client():
    with ModelServer() as server:
        http = httpx2.AsyncClient(headers={"X-Signed": "yes"})
        client = AsyncOpenAI(base_url=server.url, api_key="k", http_client=http)
        await call_model(server.model(root_async_client=client, async_client=client.chat.completions), ASK)
    assert server.requests[0].headers["X-Signed"] == "yes"


@streamed_or_not
async def test_a_patched_sdk_client_sees_the_call(on_token):
    seen = []
    with ModelServer() as server:
        model = server.model()
        create = model.async_client.create
        model.async_client.create = lambda **request: seen.append(request["messages"]) or create(**request)
        await call_model(model, ASK, on_token=on_token)
    assert seen == [[{"role": "user", "content": "Say something."}]]


def test_an_http_client_of_the_users_serves_every_loop_with_one_request_a_call():
    with ModelServer() as server:
        agent = Agent("a", model=server.model(http_async_client=httpx2.AsyncClient()), retries=0)
        runs = [agent.run("t"), asyncio.run(agent.arun("t")), asyncio.run(agent.arun("t")), agent.run("t")]
    assert [run.output for run in runs] == ["Hello."] * len(server.requests)


@streamed_or_not
@pytest.mark.filterwarnings("ignore:The function `loads`")
async def test_a_cached_reply_keeps_its_reasoning_and_its_malformed_call(on_token):
    class Stored(InMemoryCache):
        async def aupdate(self, prompt, llm_string, return_val):
            self.update(prompt, llm_string, loads(dumps(return_val), allowed_objects="core"))

    with ModelServer(Say(calls=[("look", {}), ("look", '{"a": "/ho')], reasoning="R"), "deepseek") as server:
        model = server.model(cache=Stored())
        first, again = [(await call_model(model, ASK, tools=LOOK, on_token=on_token)).message for _ in range(2)]
    assert len(server.requests) == len(again.tool_calls) == len(again.invalid_tool_calls) == 1
    assert again.additional_kwargs["reasoning_content"] == first.additional_kwargs["reasoning_content"] == "R"


@streamed_or_not
async def test_the_responses_api_never_completes_cut_off_arguments(on_token):
    call = {"type": "function_call", "id": "f", "call_id": "c", "name": "look", "arguments": '{"a": "/ho'}
    response = {"id": "r", "object": "response", "model": "m", "created_at": 1, "output": [call]}
    response |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    events = [
        {"type": "response.output_item.added", "output_index": 0, "item": call},
        {"type": "response.incomplete", "response": response},
    ]
    body = "".join(f"data: {json.dumps(event)}\n\n" for event in events) if on_token else json.dumps(response)
    with ModelServer() as server:
        kind = "text/event-stream" if on_token else "application/json"
        server.fail(Refuse(200, body=body, headers={"Content-Type": kind}))
        reply = await call_model(server.model(use_responses_api=True), ASK, tools=LOOK, on_token=on_token)
    assert (reply.cut_off, reply.message.tool_calls, len(reply.message.invalid_tool_calls)) == (True, [], 1)
