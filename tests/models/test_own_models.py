"""A user's own model object keeps its settings, and keeps working wherever else it is used."""

import asyncio
import gc
import json
import threading
import time
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.callbacks import BaseCallbackHandler, get_usage_metadata_callback
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessageChunk, HumanMessage
from langchain_core.outputs import ChatGenerationChunk
from langchain_core.rate_limiters import BaseRateLimiter
from langchain_core.runnables import RunnableLambda
from langchain_openai import AzureChatOpenAI, ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from openai import DefaultAsyncHttpxClient

from tests.support.model_server import ModelServer, Refuse, Say
from troupeflow.models.call import call_model
from troupeflow.models.connections import without_proxy
from troupeflow.models.fallbacks import Binding
from troupeflow.models.tool_names import alias
from troupeflow.state.errors import ModelError

ASK = [HumanMessage("Say something.")]


class Watcher(BaseCallbackHandler):
    def __init__(self):
        self.seen = []

    def on_chat_model_start(self, *_, **__):
        self.seen.append("start")

    def on_llm_new_token(self, token, **_):
        self.seen += [token] if token else []

    def on_llm_end(self, response, **_):
        self.seen.append(response.generations[0][0].text)


def eventually(condition):
    deadline = time.monotonic() + 10
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.005)
    return condition()


@pytest.mark.parametrize(
    ("settings", "warns"),
    [(dict, False), (without_proxy, False), (lambda: {"http_async_client": httpx.AsyncClient()}, True)],
    ids=["default", "ours for this machine", "the user's"],
)
def test_only_a_users_client_on_two_loops_at_once_is_warned_of(settings, warns):
    first_came, second_came = threading.Event(), threading.Event()

    def reply(request):
        (second_came if first_came.is_set() else first_came).set()
        return "Hello." if second_came.wait(10) else "Alone."

    with ModelServer(reply) as server, ThreadPoolExecutor() as threads, warnings.catch_warnings(record=True) as told:
        warnings.simplefilter("always")
        model = server.model(**settings())
        first = threads.submit(asyncio.run, call_model(model, ASK))
        assert first_came.wait(10)
        replies = [asyncio.run(call_model(model, ASK)), first.result()]
        replies.append(asyncio.run(call_model(model, ASK)))
    assert [each.message.text for each in replies] == ["Hello."] * 3
    assert sum("two threads at once" in str(each.message) for each in told) == warns


@pytest.mark.parametrize(
    ("http", "at_once"),
    [(lambda: None, 3), (DefaultAsyncHttpxClient, 1), (httpx.AsyncClient, 1)],
    ids=["default", "sdk", "httpx"],
)
def test_one_model_serves_successive_loops_and_its_owner(http, at_once):
    """httpx's pool is not safe in two threads at once, so a client of the user's own gets one loop at a time."""
    with ModelServer() as server:
        model = server.model(http_async_client=http())
        with asyncio.Runner() as own:
            for _ in range(2):
                assert own.run(model.ainvoke(ASK)).text == "Hello."
                with ThreadPoolExecutor(at_once) as threads:
                    replies = threads.map(lambda _: asyncio.run(call_model(model, ASK)), range(3))
                    assert [reply.message.text for reply in replies] == ["Hello."] * 3
                assert model.invoke(ASK).text == "Hello."
    assert type(model) is ChatOpenAI and not model.disable_streaming


def test_connections_are_reused_and_close_with_their_loop():
    async def bursts(model):
        for _ in range(3):
            await asyncio.gather(*(call_model(model, ASK, on_token=len) for _ in range(4)))

    with ModelServer() as server:
        model = server.model()
        asyncio.run(bursts(model))
        assert len({request.port for request in server.requests}) == 4
        assert eventually(lambda: not server.connections)


async def test_a_model_that_is_dropped_takes_its_connections_with_it():
    with ModelServer() as server:
        model = server.model()
        await call_model(model, ASK)
        client = weakref.ref(model.root_async_client)
        del model
        gc.collect()
        assert client() is None
        assert await asyncio.to_thread(eventually, lambda: not server.connections)


async def test_a_cancelled_call_does_not_spoil_the_next():
    with ModelServer([Say("Late.", delay=0.5), "Next."]) as server:
        model = server.model()
        call = asyncio.create_task(call_model(model, ASK))
        await asyncio.to_thread(eventually, lambda: server.requests)
        call.cancel()
        with pytest.raises(asyncio.CancelledError):
            await call
        assert (await call_model(model, ASK)).message.text == "Next."


async def test_settings_reach_the_server_even_if_changed_later():
    hooked = []

    async def hook(request):
        hooked.append(request.url.path)

    with ModelServer(key="from-a-function") as server:
        model = server.model(
            api_key=lambda: "from-a-function",
            seed=7,
            stop=["END"],
            extra_body={"enable_thinking": False},
            default_headers={"X-Team": "blue"},
            default_query={"tenant": "a"},
            model_kwargs={"extra_headers": {"X-Call": "1"}},
            http_async_client=httpx.AsyncClient(event_hooks={"request": [hook]}),
        )
        await call_model(model, ASK)
        model.temperature = 0.3
        await asyncio.gather(*(call_model(model, ASK) for _ in range(3)))
    request = server.requests[-1]
    assert [request[key] for key in ("seed", "stop", "enable_thinking", "temperature")] == [7, ["END"], False, 0.3]
    assert (request.headers["X-Team"], request.headers["X-Call"]) == ("blue", "1")
    assert request.path.endswith("?tenant=a") and "extra_headers" not in request
    assert len(hooked) == 4


async def test_a_request_is_what_the_model_itself_would_have_sent():
    with ModelServer() as server:
        model = server.model(default_headers={"X-Team": "blue"}, default_query={"tenant": "a"}, timeout=9)
        for text in ("a longer question", "飞书 🙂"):
            await call_model(model, [HumanMessage(text)])
        await model.ainvoke([HumanMessage(text)])
        model.model_kwargs = {"extra_headers": {"X-Team": "red"}}
        await call_model(model, ASK)
    _, ours, sdks, changed = server.requests
    our_headers, sdks_headers = ({name.lower(): it for name, it in each.headers.items()} for each in (ours, sdks))
    assert (ours, ours.path, our_headers) == (sdks, sdks.path, sdks_headers)
    assert changed.headers["X-Team"] == "red"


async def test_a_key_function_is_asked_on_every_call():
    keys = iter(["first", "second"])
    with ModelServer() as server:
        model = server.model(api_key=lambda: next(keys))
        for _ in range(2):
            await call_model(model, ASK)
    assert [request.headers["Authorization"] for request in server.requests] == ["Bearer first", "Bearer second"]


async def test_a_subclass_keeps_its_overrides_and_gains_the_handling():
    class Shouting(ChatOpenAI):
        suffix: str

        async def _agenerate(self, messages, stop=None, run_manager=None, **kwargs):
            louder = [HumanMessage(messages[0].text.upper() + self.suffix)]
            return await super()._agenerate(louder, stop, run_manager, **kwargs)

    with ModelServer(Say("Hello.", reasoning="R"), "deepseek") as server:
        reply = await call_model(Shouting(model="m", base_url=server.url, api_key="k", suffix="!"), ASK)
    assert server.requests[0].text == "SAY SOMETHING.!"
    assert reply.message.additional_kwargs["reasoning_content"] == "R"


async def test_chat_deepseek_sends_reasoning_back():
    deepseek = pytest.importorskip("langchain_deepseek")
    with ModelServer(Say("Hello.", reasoning="R"), "deepseek") as server:
        model = deepseek.ChatDeepSeek(model="deepseek-chat", base_url=server.url, api_key="k")
        reply = await call_model(model, ASK)
        await call_model(model, [*ASK, reply.message, *ASK], on_token=len)
    assert server.requests[1]["messages"][1]["reasoning_content"] == "R"
    assert reply.usage.cost > 0


def test_chat_anthropic_serves_successive_loops_with_its_sdks_retries_off():
    anthropic = pytest.importorskip("langchain_anthropic")
    call = {"type": "tool_use", "id": "1", "name": alias("搜索"), "input": {}}
    said = {"type": "message", "role": "assistant", "content": [call], "usage": {"input_tokens": 5, "output_tokens": 3}}
    answer = Refuse(200, body=json.dumps(said), headers={"Content-Type": "application/json"})
    tools = [{"type": "function", "function": {"name": "搜索", "parameters": {"type": "object", "properties": {}}}}]
    with ModelServer() as server:
        server.fail(answer, answer, Refuse(529))
        model = anthropic.ChatAnthropic(model="claude-sonnet-4-5", base_url=server.url, api_key="k", max_tokens=9)
        replies = [asyncio.run(call_model(model, ASK, tools=tools)) for _ in range(2)]
        with pytest.raises(ModelError, match="529"):
            asyncio.run(call_model(model, ASK))
    assert [(reply.message.tool_calls[0]["name"], reply.usage.tokens) for reply in replies] == [("搜索", 8)] * 2
    assert len(server.requests) == 3 and replies[0].usage.cost > 0


async def test_chat_anthropic_works_with_a_client_that_has_no_api_key():
    from anthropic import AsyncAnthropicVertex
    from langchain_anthropic import ChatAnthropic

    said = {"type": "message", "role": "assistant", "content": [{"type": "text", "text": "4"}]}
    said |= {"stop_reason": "end_turn", "usage": {"input_tokens": 5, "output_tokens": 3}}
    with ModelServer() as server:
        server.fail(Refuse(200, body=json.dumps(said), headers={"Content-Type": "application/json"}))
        client = AsyncAnthropicVertex(base_url=server.url, access_token="k", region="r", project_id="p")
        reply = await call_model(ChatAnthropic(model="claude-sonnet-4-5", async_client=client), ASK)
    assert reply.message.text == "4"


async def test_azure_keeps_its_path_and_key():
    with ModelServer() as server:
        model = AzureChatOpenAI(
            azure_endpoint=server.url, azure_deployment="mine", api_version="2025-01-01", api_key="k"
        )
        reply = await call_model(model, ASK)
    [request] = server.requests
    assert request.path == "/v1/openai/deployments/mine/chat/completions?api-version=2025-01-01"
    assert (request.headers["api-key"], reply.model) == ("k", "mine")


async def test_the_responses_api_is_used_when_asked_for_and_tried_once():
    with ModelServer() as server:
        server.fail(Refuse(500))
        with pytest.raises(ModelError) as caught:
            await call_model(server.model(use_responses_api=True), ASK)
    assert caught.value.passing and [request.path for request in server.requests] == ["/v1/responses"]


async def test_callbacks_see_the_call_from_the_model_a_parent_or_the_context():
    own, inherited = Watcher(), Watcher()
    with ModelServer() as server:
        await call_model(server.model(callbacks=[own]), ASK, on_token=len)

        async def step(_):
            await call_model(server.model(), ASK)

        await RunnableLambda(step).ainvoke(None, {"callbacks": [inherited]})
        with get_usage_metadata_callback() as counted:
            await step(None)
    assert own.seen == ["start", "Hell", "o.", "Hello."]
    assert inherited.seen == ["start", "Hello."]
    assert counted.usage_metadata["test-model"]["output_tokens"] == 2


async def test_a_host_graph_can_stream_the_messages():
    with ModelServer() as server:

        async def node(state):
            return {"messages": [(await call_model(server.model(), state["messages"])).message]}

        graph = StateGraph(MessagesState).add_node(node).add_edge(START, "node").compile()
        chunks = [chunk.text async for chunk, _ in graph.astream({"messages": ASK}, stream_mode="messages")]
    assert list(filter(None, chunks)) == ["Hell", "o."]


async def test_a_cached_reply_is_free_and_passes_the_rate_limiter_by():
    class Counting(BaseRateLimiter):
        count = 0

        def acquire(self, *, blocking=True):
            self.count += 1
            return True

        async def aacquire(self, *, blocking=True):
            return self.acquire()

    tokens, limiter = [], Counting()
    with ModelServer() as server:
        model = server.model(model="gpt-4o", cache=InMemoryCache(), rate_limiter=limiter)
        first = await call_model(model, ASK)
        again = await call_model(model, ASK, on_token=tokens.append)
        await call_model(model, ASK, binding=Binding(temperature=0.9))
    assert (len(server.requests), limiter.count, tokens) == (2, 2, ["Hello."])
    assert first.usage.cost > 0 and (again.usage.cost, again.usage.tokens) == (0, 0)
    assert (server.requests[1]["temperature"], model.temperature) == (0.9, None)


@pytest.mark.parametrize(("disabled", "expected"), [(False, ["H", "i"]), (True, ["Hi"])])
async def test_any_chat_model_streams_if_it_can(disabled, expected):
    tokens = []
    model = FakeListChatModel(responses=["<think>hm</think>Hi"], disable_streaming=disabled)
    reply = await call_model(model, ASK, on_token=tokens.append)
    assert (tokens, reply.message.text, reply.usage.tokens) == (expected, "Hi", None)


async def test_any_chat_models_cut_off_arguments_are_not_completed():
    class CutOff(FakeListChatModel):
        def bind_tools(self, tools, **_):
            return self

        async def _astream(self, *_, **__):
            half = {"name": "delete", "args": '{"path": "/ho', "id": "1", "index": 0}
            yield ChatGenerationChunk(
                message=AIMessageChunk("", tool_call_chunks=[half], response_metadata={"stop_reason": "max_tokens"})
            )

    tools = [{"type": "function", "function": {"name": "delete"}}]
    reply = await call_model(CutOff(responses=[]), ASK, tools=tools, on_token=len)
    assert (reply.cut_off, reply.message.tool_calls, len(reply.message.invalid_tool_calls)) == (True, [], 1)
