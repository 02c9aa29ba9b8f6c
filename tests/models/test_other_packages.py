"""Anthropic's and Google's own LangChain packages, against a loopback server that speaks their protocols."""

import asyncio

import genai_prices
import pytest

import troupeflow as tf
from tests.support.model_server import ModelServer, stream_of, whole
from troupeflow.models.tool_names import alias

streamed_or_not = pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])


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
