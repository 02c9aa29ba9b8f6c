"""Anthropic's and Google's own LangChain packages, against a loopback server that speaks their protocols."""

import asyncio
import inspect
from urllib.parse import urlsplit

import genai_prices
import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import HumanMessage
from langchain_core.tools import BaseTool, tool

import troupeflow as tf
from tests.support.model_server import ModelServer, Slowly, stream_of, whole
from troupeflow.models import endpoints
from troupeflow.models.call import call_model
from troupeflow.models.names import resolve_model
from troupeflow.models.tool_names import alias
from troupeflow.testing import ScriptedModel, tool_call

streamed_or_not = pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])
OVER_QUOTA = (
    "You exceeded your current quota, please check your plan and billing details. For more information on this error, "
    "head to: https://ai.google.dev/gemini-api/docs/rate-limits.\n* Quota exceeded for metric: "
    "generativelanguage.googleapis.com/generate_content_free_tier_input_token_count, limit: 1250"
)


def 搜索(query: str = "") -> str:
    """Looks a thing up."""
    return "It is 42."


def claude(server, **settings):
    kind = pytest.importorskip("langchain_anthropic").ChatAnthropic
    return kind(model="claude-sonnet-4-5", base_url=server.url, api_key="k", max_tokens=9, **settings)


def message(text, ending="end_turn", **usage):
    usage |= {"input_tokens": 5, "output_tokens": 3}
    content = [{"type": "text", "text": text}]
    return {
        "type": "message",
        "id": "m",
        "role": "assistant",
        "content": content,
        "stop_reason": ending,
        "usage": usage,
    }


def gemini(server, **settings):
    kind = pytest.importorskip("langchain_google_genai").ChatGoogleGenerativeAI
    return kind(model="gemini-2.5-flash", base_url=server.url, api_key="a-test-key", vertexai=False, **settings)


def candidate(*parts, ending="STOP"):
    usage = {"promptTokenCount": 5, "candidatesTokenCount": 3, "thoughtsTokenCount": 4, "totalTokenCount": 12}
    return {
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": ending}],
        "usageMetadata": usage,
    }


def google_error(code, status, text, *details):
    return whole({"error": {"code": code, "status": status, "message": text, "details": details}}, code)


def failure(model):
    return list(tf.Agent("a", model=model, retries=0).stream("t"))[-1].error


def test_claudes_paused_turn_is_continued():
    with ModelServer() as server:
        server.fail(whole(message("It is", "pause_turn")), whole(message(" 42.")))
        assert tf.Agent("a", model=claude(server)).run("t").output == "It is 42."
    assert server.requests[1]["messages"][-1]["role"] == "assistant"


def test_claudes_overload_inside_a_stream_may_be_retried():
    start = {"type": "message_start", "message": message("", None) | {"content": [], "model": "m"}}
    with ModelServer() as server:
        server.fail(stream_of(start, {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}))
        error = failure(claude(server))
    assert error.passing and "Overloaded" in error.cause


@pytest.mark.parametrize("hour", [None, 0, 400])
def test_claudes_cache_writes_cost_more(hour):
    split = None if hour is None else {"ephemeral_5m_input_tokens": 1000 - hour, "ephemeral_1h_input_tokens": hour}
    with ModelServer() as server:
        server.fail(whole(message("42.", cache_creation_input_tokens=1000, cache_creation=split)))
        cost = tf.Agent("a", model=claude(server)).run("t").usage.cost
    usage = genai_prices.Usage(
        input_tokens=1005, output_tokens=3, cache_write_tokens=1000, cache_write_1h_tokens=hour or 0
    )
    assert cost == pytest.approx(float(genai_prices.calc_price(usage, "claude-sonnet-4-5").total_price))
    assert cost > 1005 * 3e-6 + 3 * 15e-6


@streamed_or_not
def test_gemini_gets_its_signature_back_on_successive_loops(streamed):
    call = {"functionCall": {"name": alias("搜索"), "args": {"query": "飞书"}}, "thoughtSignature": "/+8Ac2ln"}
    replies = [candidate(call), candidate({"text": "Hm.", "thought": True}, {"text": "42."})]
    with ModelServer() as server:
        server.fail(*map(stream_of if streamed else whole, replies * 3))
        agent = tf.Agent("a", model=gemini(server, streaming=streamed), tools=[搜索], retries=0)
        runs = [asyncio.run(agent.arun("t")), asyncio.run(agent.arun("t")), agent.run("t")]
    assert [(run.output, run.usage.output_tokens) for run in runs] == [("42.", 14)] * 3 and runs[0].usage.cost > 0
    [part] = server.requests[-1]["contents"][1]["parts"]
    assert part["thoughtSignature"] in ("/+8Ac2ln", "_-8Ac2ln") and len(server.requests) == 6


@pytest.mark.parametrize(
    ("answer", "verdict", "words"),
    [
        (google_error(400, "INVALID_ARGUMENT", "API key not valid. Please pass a valid API key."), "fatal", "the key"),
        (google_error(429, "RESOURCE_EXHAUSTED", "Over quota.", {"retryDelay": "7s"}), "passing", "rate-limited"),
        (google_error(503, "UNAVAILABLE", "The model is overloaded."), "passing", "overloaded"),
        (google_error(429, "RESOURCE_EXHAUSTED", OVER_QUOTA), "passing", "input_token_count, limit: 1250"),
        (whole(candidate({"text": "It"}, ending="RECITATION")), "neither", "recitation"),
        (whole(candidate(ending="MALFORMED_FUNCTION_CALL")), "passing", "malformed_function_call"),
        (whole({"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}), "neither", "prohibited_content"),
    ],
)
def test_geminis_failures_are_sorted_after_one_attempt(answer, verdict, words):
    with ModelServer() as server:
        server.fail(answer)
        error = failure(gemini(server, streaming=False))
    assert (error.passing, error.fatal, len(server.requests)) == (verdict == "passing", verdict == "fatal", 1)
    assert words in error.cause.lower()


def using(name):
    return whole(message("", "tool_use") | {"content": [{"type": "tool_use", "id": "t", "name": name, "input": {}}]})


def test_claude_gets_a_tools_extras_and_each_call_once_under_its_own_id():
    cached = tool("look", extras={"cache_control": {"type": "ephemeral"}})(搜索)
    with ModelServer() as server:
        server.fail(using("look"), using("look"), whole(message("42.")))
        assert tf.Agent("a", model=claude(server), tools=[cached]).run("t").output == "42."
    last = server.requests[-1]
    [first], [second] = (turn["content"] for turn in last["messages"] if turn["role"] == "assistant")
    assert first["id"] != second["id"] and last["tools"][0]["cache_control"] == {"type": "ephemeral"}


def test_claude_gets_a_shorter_prompt_when_its_window_ends_in_mid_reply():
    def read() -> str:
        """Reads."""
        return "word " * 2000

    with ModelServer() as server, pytest.warns(UserWarning, match="clipped"):
        server.fail(using("read"), whole(message("It", "model_context_window_exceeded")), whole(message("42.")))
        run = tf.Agent("a", model=claude(server), tools=[read]).run("t")
    assert (run.output, run.usage.calls) == ("42.", 3)
    assert len(server.requests[2].text) < len(server.requests[1].text) * 0.6


def test_claude_is_asked_again_without_a_refused_setting_and_its_own_refusal_is_explained():
    with ModelServer() as server:
        complaint = whole({"type": "error", "error": {"message": "`temperature` is deprecated for this model."}}, 400)
        server.fail(complaint, whole(message("I", "refusal") | {"stop_details": {"explanation": "It is harmful."}}))
        with pytest.raises(tf.RunFailed, match="It is harmful"):
            tf.Agent("a", model=claude(server, temperature=0.3), retries=0).run("t")
    assert "temperature" not in server.requests[1]


def test_a_stream_that_stops_early_is_retried_for_gemini_and_warned_of_for_an_unknown_server():
    start = {"type": "message_start", "message": message("", None) | {"content": [], "model": "m"}}
    block = {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}
    delta = {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "It is 4"}}
    with ModelServer() as server:
        server.fail(stream_of(candidate({"text": "It is 4"}, ending=None)), stream_of(start, block, delta))
        error = failure(gemini(server))
        assert error.passing and "broke off" in error.cause
        with pytest.warns(UserWarning, match="may be cut off"):
            tf.Agent("a", model=claude(server, streaming=True)).run("t")


def test_geminis_signatures_follow_calls_that_share_an_id():
    calls = [{"functionCall": {"id": "1", "name": alias("搜索")}, "thoughtSignature": it} for it in ("b25l", "dHdv")]
    with ModelServer() as server:
        server.fail(*(whole(candidate(part)) for part in (*calls, {"text": "42."})))
        tf.Agent("a", model=gemini(server), tools=[搜索]).run("t")
    turns = [turn for turn in server.requests[-1]["contents"] if turn["role"] == "model"]
    assert [turn["parts"][0].get("thoughtSignature") for turn in turns] == ["b25l", "dHdv"]


@streamed_or_not
def test_geminis_own_words_for_any_bad_ending_are_quoted(streamed):
    ended = {"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL", "finishMessage": "Bad call: print(x"}]}
    with ModelServer() as server:
        server.fail(stream_of(ended) if streamed else whole(ended))
        assert "(Bad call: print(x)" in failure(gemini(server, streaming=streamed)).cause


def test_a_prompt_that_gemini_blocks_for_no_reason_is_not_blocked():
    with ModelServer() as server:
        server.fail(
            whole(candidate({"text": "42."}) | {"promptFeedback": {"blockReason": "BLOCKED_REASON_UNSPECIFIED"}})
        )
        assert tf.Agent("a", model=gemini(server)).run("t").output == "42."


def test_geminis_server_error_leaves_no_coroutine_unawaited():
    class Listener(BaseCallbackHandler):
        def on_llm_error(self, error, *, response, **_):
            bodies.append(response.generations[0][0].message.response_metadata.get("body"))

    bodies = []
    with ModelServer() as server:
        server.fail(google_error(503, "UNAVAILABLE", "The model is overloaded."))
        assert failure(gemini(server, streaming=False, callbacks=[Listener()])).passing
    [body] = bodies
    assert not inspect.iscoroutine(body) or inspect.getcoroutinestate(body) == inspect.CORO_CLOSED


@pytest.fixture
def named(monkeypatch):
    """Points the providers' names at a server, and makes the default time-out short."""
    monkeypatch.setattr(endpoints, "_PATIENCE", 0.5)

    def name(package, server):
        pytest.importorskip(f"langchain_{package}")
        for variable in ("ANTHROPIC_API_URL", "GOOGLE_GEMINI_BASE_URL"):
            monkeypatch.setenv(variable, server.url)
        for variable in ("ANTHROPIC_API_KEY", "GOOGLE_API_KEY"):
            monkeypatch.setenv(variable, "a-test-key")
        # A name is made into a model once, so each server needs its own.
        return resolve_model(f"{package}:at-{urlsplit(server.url).port}")

    return name


def answer_of(package, words, pauses):
    events = [candidate({"text": word}, ending=None) for word in words] + [candidate({"text": "."})]
    if package == "anthropic":
        deltas = [{"type": "text_delta", "text": word} for word in (*words, ".")]
        events = [
            {"type": "message_start", "message": message("", None) | {"content": [], "model": "m"}},
            {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
            *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
            {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 3}},
        ]
    return Slowly(stream_of(*events), pauses)


@pytest.mark.parametrize("package", ["anthropic", "google_genai"])
@pytest.mark.slow
async def test_a_named_model_times_out_on_silence_but_not_on_a_long_stream(package, named):
    with ModelServer() as server:
        model = named(package, server)
        for stalled, on_token in ((Slowly(whole({}), [2]), None), (answer_of(package, "ab", [0, 0, 2]), len)):
            server.fail(stalled)
            with pytest.raises(tf.ModelError, match="in time") as caught:
                await call_model(model, [HumanMessage("t")], on_token=on_token)
            assert caught.value.passing
        server.fail(answer_of(package, "abcdefgh", [0.08] * 8))
        assert (await call_model(model, [HumanMessage("t")], on_token=len)).message.text == "abcdefgh."


@pytest.mark.parametrize(("make", "answer"), [(claude, message("42.")), (gemini, candidate({"text": "42."}))])
def test_a_users_own_object_gets_no_default_time_out(make, answer, named):
    with ModelServer() as server:
        server.fail(Slowly(whole(answer), [0.6]))
        assert tf.Agent("a", model=make(server), retries=0).run("t").output == "42."


def test_a_class_that_binds_only_tool_objects_can_call_tools():
    class AsCohere(ScriptedModel):
        def bind_tools(self, tools, **options):
            if not all(isinstance(it, BaseTool) for it in tools):
                raise ValueError("Unsupported dict type.")
            return super().bind_tools(tools, **options)

    model = AsCohere([tool_call(alias("搜索")), "Done."])
    assert tf.Agent("a", model=model, tools=[搜索]).run("go").messages("a")[-2].text == "It is 42."


def test_a_result_has_its_tools_name_which_mistrals_package_sends():
    model = ScriptedModel([tool_call(alias("搜索")), "Done.", "Again."])
    tf.Agent("a", model=model, tools=[搜索]).run("go").follow_up("more")
    assert [it.name for sent in model.requests for it in sent if it.type == "tool"] == [alias("搜索")] * 2
