import asyncio
import json
import socket
import time
import traceback
from email.utils import formatdate

import httpx
import pytest
from langchain_core import exceptions
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage, HumanMessage

from tests.support.model_server import ModelServer, Refuse, Say, stream_of, whole
from tests.support.provider_rules import OUT_OF_QUOTA, THROTTLED
from troupeflow.models.call import call_model
from troupeflow.models.providers import PROVIDER_KEY
from troupeflow.state.errors import ModelError
from troupeflow.testing import FunctionModel

ASK = [HumanMessage("Say something.")]


async def failure(model, **options):
    with pytest.raises(ModelError) as caught:
        await call_model(model, ASK, **options)
    assert caught.value.remedy and str(caught.value).isprintable() and len(str(caught.value)) < 500
    return caught.value


@pytest.mark.parametrize("on_token", [None, len], ids=["whole", "streamed"])
@pytest.mark.parametrize(
    ("answer", "verdict", "words"),
    [
        *((refusal, "passing", "") for refusal in THROTTLED.values()),
        *((refusal, "fatal", "out of credit") for refusal in OUT_OF_QUOTA.values()),
        (Refuse(403, "The free tier has been exhausted.", "AllocationQuota.FreeTierOnly"), "fatal", "out of credit"),
        (Refuse(403, "Country not supported"), "fatal", "Country not supported"),
        (Refuse(404, "The model `x` does not exist", "model_not_found"), "fatal", "name"),
        (Refuse(400, "Model Not Exist"), "fatal", "name"),
        (Refuse(400, "gemma:2b does not support tools"), "fatal", "cannot call tools"),
        (Refuse(400, "line\nbreak \x1b[2J" + "x" * 5000), "neither", "line break"),
        (Refuse(502, body="<html>\n<title>Bad Gateway</title></html>"), "passing", "Bad Gateway"),
        (Refuse(200, body="<html><title>Sign in</title></html>"), "fatal", "/v1"),
        (Refuse(200, "upstream fell over"), "passing", "upstream fell over"),
        (Refuse(200, body="\n\n"), "passing", "no reply"),
        (Refuse(200, "slow down", 429), "passing", "rate-limited"),
        (Refuse(400, "API key not valid. Please pass a valid API key."), "fatal", "refused the key"),
        (Refuse(429, extra={"details": [{"quotaId": "RequestsPerDayPerProject"}]}), "fatal", "no quota left"),
        (Refuse(403, "Your input was flagged", extra={"metadata": {"reasons": ["violence"]}}), "neither", "violence"),
        (
            Refuse(403, "Provider returned error", extra={"metadata": {"raw": "Blocked by X"}}),
            "neither",
            "Blocked by X",
        ),
        (Refuse(400, "Failed to call a function.", "tool_use_failed"), "passing", "call a function"),
        (Refuse(429, "This would exceed your rate limit of 9 input tokens per minute."), "passing", "rate-limited"),
        (Refuse(429, "Too many tokens, please wait before trying again."), "passing", "rate-limited"),
        (Refuse(500, "context deadline exceeded"), "passing", "500"),
        (Refuse(504, "The request took too long"), "passing", "504"),
        (Refuse(400, "max_tokens is too large: 9000"), "neither", "refused the request"),
        (Refuse(400, "Invalid 'tools[0].function.name': string too long"), "neither", "refused the request"),
        (Say("Half", finish="insufficient_system_resource"), "passing", "mid-reply"),
        (Say("Half", finish="content_filter"), "neither", "declined"),
    ],
)
@pytest.mark.sampled
async def test_a_failure_is_one_attempt_and_says_whether_to_try_again(answer, verdict, words, on_token):
    with ModelServer(answer) as server:
        error = await failure(server.model(max_retries=5), on_token=on_token)
    assert (error.passing, error.fatal) == (verdict == "passing", verdict == "fatal")
    assert words in str(error)
    assert len(server.requests) == 1


async def test_the_status_counts_before_the_words_and_the_cause_is_named():
    raw = json.dumps({"error": {"code": 403, "message": "Provider returned error", "metadata": {"raw": "Blocked"}}})
    table = [
        (Refuse(402, "Prompt tokens limit exceeded: 7000 > 4000."), "fatal", "out of credit"),
        (Refuse(503, "Too many tokens in flight"), "passing", "HTTP 503"),
        (Refuse(500, "Too many tokens in flight"), "passing", "HTTP 500"),
        (Refuse(400, "You have reached your specified workspace API usage limits."), "fatal", "out of credit"),
        (Refuse(429, "Your project has exceeded its monthly spending cap."), "fatal", "out of credit"),
        (Refuse(429, "Your prepayment credits are depleted."), "fatal", "out of credit"),
        (Refuse(429, "you (me) have reached your weekly usage limit"), "fatal", "no quota left"),
        (Refuse(429, "The usage limit has been reached", type="usage_limit_reached"), "fatal", "no quota left"),
        (Refuse(429, "Weekly/Monthly Limit Exhausted.", "1310"), "fatal", "no quota left"),
        (Refuse(429, "已达到 5 小时的使用上限。", "1308"), "fatal", "no quota left"),
        (Refuse(429, "request reached organization TPD rate limit, current: 9, limit: 8"), "fatal", "no quota left"),
        (Refuse(429, "You have exceeded the 5-hour usage quota."), "fatal", "no quota left"),
        (Refuse(429, "You have exceeded the weekly usage quota."), "fatal", "no quota left"),
        (Refuse(429, "该 API 已达今日调用次数限额", "1304"), "fatal", "no quota left"),
        (Refuse(429, "Daily call limit for this API reached.", "1304"), "fatal", "no quota left"),
        (Refuse(429, "Too many tokens per day, please wait before trying again."), "fatal", "no quota left"),
        (Refuse(429, "Your account is in arrears, please recharge and try again", "1113"), "fatal", "out of credit"),
        (Refuse(429, "您的 GLM Coding Plan 套餐已到期，暂无法使用", "1309"), "fatal", "out of credit"),
        (Refuse(400, "A spend alert threshold was met.", "blocked_api_access"), "fatal", "out of credit"),
        (Refuse(400, "模型不存在，请检查模型代码。", "1211"), "fatal", "not found"),
        (Refuse(400, "系统检测到输入或生成内容可能包含不安全或敏感内容", "1301"), "neither", "declined"),
        (Refuse(429, "month allocated quota exceeded."), "fatal", "no quota left"),
        (Refuse(429, "concurrency allocated quota exceeded."), "passing", "rate-limited"),
        (Refuse(429, "usage allocated quota exceeded. please try again later."), "passing", "rate-limited"),
        (Refuse(429, "request reached organization TPM rate limit, current: 9, limit: 8"), "passing", "rate-limited"),
        (Refuse(400, "No models loaded. Please load a model."), "fatal", "not found: No models loaded"),
        (Refuse(429, "Budget has been exceeded! Current cost: 10.1, Max budget: 10"), "fatal", "out of credit"),
        (Refuse(400, "User location is not supported for the API use."), "fatal", "denied access"),
        (Refuse(400, "Function calling is not enabled for models/gemma"), "fatal", "cannot call tools"),
        (Refuse(404, "No endpoints found that support tool use."), "fatal", "cannot call tools"),
        (Refuse(404, "No endpoints found that support image input"), "fatal", "cannot take this request"),
        (Refuse(400, "a/b is not a valid model ID"), "fatal", "not found"),
        (Refuse(498, "Flex tier capacity exceeded."), "passing", "capacity"),
        (Refuse(200, "Your prompt was flagged.", "invalid_prompt"), "neither", "declined"),
        (Refuse(200, "Inappropriate content.", "data_inspection_failed"), "neither", "declined"),
        (Refuse(403, body=raw), "neither", "error: Blocked"),
        (whole([{"error": {"code": 503, "message": "Overloaded."}}]), "passing", "Overloaded"),
        (whole({"choices": [{"finish_reason": "content_filter: OTHER"}]}), "neither", "declined"),
    ]
    with ModelServer() as server:
        model = server.model()
        for answer, verdict, words in table:
            server.fail(answer)
            with pytest.raises(ModelError, match=words) as caught:
                await call_model(model, [*ASK, AIMessage("word " * 700), *ASK])
            assert (caught.value.passing, caught.value.fatal) == (verdict == "passing", verdict == "fatal"), words
    assert len(server.requests) == len(table)


async def test_a_wrong_key_is_fatal_and_is_never_shown():
    key = "-".join(["wrong", "key", "0123456789"])
    with ModelServer(key="the-right-key") as server:
        error = await failure(server.model(api_key=key))
        server.fail(Refuse(400, "x" * 225 + key))
        echoed = await failure(server.model(api_key=key))
    assert error.fatal and "refused the key" in str(error)
    assert key[:9] not in "".join(traceback.format_exception(error) + traceback.format_exception(echoed))


async def test_a_password_in_the_address_is_never_shown():
    with ModelServer(Refuse(500)) as server:
        error = await failure(server.model(base_url=server.url.replace("//", "//me:hunter2@")))
    assert server.url in str(error) and "hunter2" not in str(error)


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "7"}, 7),
        ({"Retry-After": "1", "retry-after-ms": "250"}, 0.25),
        ({"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"}, 0),
        ({"Retry-After": "soon"}, None),
        ({"Retry-After": "inf"}, None),
        ({}, None),
    ],
)
async def test_retry_after_is_read(headers, seconds):
    with ModelServer(Refuse(429, headers=headers)) as server:
        assert (await failure(server.model())).retry_after == seconds


async def test_dashscopes_limit_by_the_minute_asks_for_a_long_wait():
    with ModelServer(THROTTLED["dashscope"]) as server:
        assert (await failure(server.model())).retry_after == 30


@pytest.mark.parametrize(
    ("refusal", "seconds"),
    [
        (THROTTLED["gemini"], 37),
        (THROTTLED["llamacpp"], 20),
        (Refuse(429, "Please try again in 1m2.5s."), 62.5),
        (Refuse(429, "Please try again in 250ms."), 0.25),
        (Refuse(429, "Please retry after 60 seconds."), 60),
        (Refuse(429, "Try again in 1 minute 5 seconds."), 65),
        (Refuse(429, "Please try again in a while."), None),
    ],
)
async def test_a_wait_that_is_told_in_words_is_read(refusal, seconds):
    with ModelServer(refusal, "gemini") as server:
        error = await failure(server.model())
    assert error.retry_after == seconds and error.cause.endswith(refusal.message)


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (429, "Request too large for gpt-4o on tokens per min (TPM): Limit 300, Requested 900."),
        (400, "Input is too long for requested model."),
        (400, "This model's maximum prompt length is 300 but the request contains 900 tokens."),
        (400, "Please reduce the length of the messages or completion."),
        (400, "prompt token count of 900 exceeds the limit of 300"),
        (400, "The number of tokens to keep from the initial prompt is greater than the context length"),
        (400, "invalid params, context window exceeds limit"),
        (400, "Prompt contains 900 tokens, too large for model with 300 maximum context length"),
        (422, "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 300."),
        (400, "Prompt 超长"),
        (500, "Context size has been exceeded."),
    ],
)
@pytest.mark.sampled
async def test_any_wording_of_too_long_gets_a_shorter_prompt(status, words):
    history = [*ASK, AIMessage("word " * 700), *ASK]
    with ModelServer([Refuse(status, words), "Fine."]) as server, pytest.warns(UserWarning, match="clipped"):
        await call_model(server.model(), history)
    assert len(server.requests[1].text) < len(server.requests[0].text) * 0.6


async def test_an_account_that_may_not_stream_gets_plain_calls():
    tokens, refusal = [], Refuse(400, "Your organization must be verified to stream this model.", "unsupported_value")
    with ModelServer(lambda request: refusal if request["stream"] else "Fine.") as server:
        await asyncio.gather(*(call_model(server.model(), ASK, on_token=tokens.append) for _ in range(2)))
        await call_model(server.model(streaming=True), ASK, on_token=tokens.append)
    assert tokens == ["Fine."] * 3 and len(server.refusals) <= 2


async def test_a_wait_that_is_told_inside_a_stream_is_read():
    error = {"code": "rate_limit_exceeded", "message": "Please try again in 8.05s."}
    with ModelServer(stream_of({"error": error})) as server:
        assert (await failure(server.model(streaming=True))).retry_after == 8.05


async def test_retry_after_may_be_a_date():
    with ModelServer(Refuse(503, headers={"Retry-After": formatdate(time.time() + 3600, usegmt=True)})) as server:
        assert 3400 < (await failure(server.model())).retry_after <= 3600


async def test_an_unreachable_endpoint_is_named():
    with socket.socket() as deaf, ModelServer() as server:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/v1"
        error = await failure(server.model(base_url=url))
    assert error.passing and f"cannot reach model 'test-model' at {url}" in str(error)


@pytest.mark.parametrize(("setting", "on_token"), [("timeout", None), ("stream_chunk_timeout", len)])
async def test_the_models_own_time_out_holds(setting, on_token):
    with ModelServer(Say("Late.", delay=2)) as server:
        error = await failure(server.model(**{setting: 0.05}), on_token=on_token)
    assert error.passing and "in time" in str(error)


@pytest.mark.parametrize("settings", [{"require_finish_signal": True}, {"metadata": {PROVIDER_KEY: "deepseek"}}])
async def test_a_stream_that_stops_early_is_not_a_reply(settings):
    with ModelServer(Say("The answer is", finish=None)) as server:
        error = await failure(server.model(**settings), on_token=len)
    assert error.passing and "broke off" in str(error)


async def test_an_unknown_server_may_leave_out_the_finish_reason_with_a_warning(recwarn):
    with ModelServer(Say("Yes.", finish=None)) as server:
        trusted = await call_model(server.model(require_finish_signal=False), ASK, on_token=len)
        assert not [warning for warning in recwarn if warning.category is UserWarning]
        with pytest.warns(UserWarning, match="may be cut off"):
            doubted = await call_model(server.model(), ASK, on_token=len)
    assert trusted.message.text == doubted.message.text == "Yes."


@pytest.mark.parametrize(
    ("raised", "passing", "fatal"),
    [
        (exceptions.ModelAuthenticationError("no"), False, True),
        (exceptions.ModelRateLimitError("slow"), True, False),
        (exceptions.ModelAPIError("oops"), True, False),
        (ConnectionResetError("reset"), True, False),
        (RuntimeError("Event loop is closed"), True, False),
        (TimeoutError(), True, False),
        (KeyError("bug"), False, False),
    ],
)
async def test_any_models_exception_is_classified(raised, passing, fatal):
    class Broken(FakeListChatModel):
        def _call(self, *_, **__):
            raise raised

    error = await failure(Broken(responses=[]))
    assert (error.passing, error.fatal) == (passing, fatal)


async def test_a_model_without_tool_calling_says_so():
    error = await failure(FakeListChatModel(responses=["x"]), tools=[{"type": "function", "function": {"name": "a"}}])
    assert error.fatal and "cannot call tools" in str(error)


def from_aws(code, words, status=None):
    error = Exception(f"An error occurred ({code}) when calling the Converse operation: {words}")
    error.response = {"Error": {"Code": code}} | ({"ResponseMetadata": {"HTTPStatusCode": status}} if status else {})
    return error


def from_httpx(status, words):
    response = httpx.Response(status, json={"error": {"message": words}})
    return httpx.HTTPStatusError("Client error", request=None, response=response)


@pytest.mark.parametrize(
    ("error", "verdict", "words"),
    [
        (from_aws("ThrottlingException", "Too many tokens, please wait.", 429), "passing", "rate-limited"),
        (from_aws("ServiceUnavailableException", "Try later.", 503), "passing", "HTTP 503"),
        (from_aws("throttlingException", "Too many tokens."), "passing", "Too many tokens"),
        (from_aws("UnrecognizedClientException", "The security token is invalid.", 403), "fatal", "denied"),
        (from_aws("ValidationException", "The provided model identifier is invalid.", 400), "fatal", "not found"),
        (Exception("[429] Too Many Requests"), "passing", "rate-limited"),
        (ValueError("request_id: 1 \n status_code: 401 \n code: InvalidApiKey"), "fatal", "refused the key"),
        (from_httpx(400, "The prompt is too long."), "neither", "too long for model"),
        (from_httpx(422, "Bad input: 'My account is in arrears, as my package has expired'"), "neither", "HTTP 422"),
        (from_httpx(400, "Bad input: 'model does not exist', 'sensitive content'"), "neither", "HTTP 400"),
        (from_httpx(400, "Model does not exist. Please check it carefully."), "fatal", "not found"),
    ],
)
async def test_the_errors_of_packages_with_no_status_code_or_body_are_sorted(error, verdict, words):
    def fail(messages):
        raise error

    found = await failure(FunctionModel(fail))
    assert ("passing" if found.passing else "fatal" if found.fatal else "neither") == verdict
    assert words in found.cause


async def test_an_error_inside_a_stream_of_ollamas_own_package_may_be_retried():
    class ResponseError(Exception):
        status_code = -1

    def crash(messages):
        raise ResponseError("an error was encountered while running the model: unexpected EOF")

    assert (await failure(FunctionModel(crash))).passing
