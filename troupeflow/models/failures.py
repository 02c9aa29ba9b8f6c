"""Turns whatever a provider raised into one line of cause and remedy, and says whether trying again can help."""

import contextlib
import json
import math
import re
import ssl
import time
from collections.abc import Iterator
from email.utils import parsedate_to_datetime
from typing import Any

from langchain_core import exceptions as langchain

from troupeflow.models.endpoints import Endpoint
from troupeflow.models.providers import DASHSCOPE, OLLAMA
from troupeflow.state.errors import ModelError
from troupeflow.state.secrets import redact

_LONGEST_QUOTE = 240
# Two retries then outlast a limit that is counted by the minute.
_HALF_A_MINUTE = 30.0
_SECONDS_TO_LOAD = 20.0
# LangChain has a type for this, but knows the words of few providers.
_OVERFLOW = re.compile(
    r"\b(prompt|inputs?|context|messages?|request|tokens?|conversation)\b[^.']{0,40}(?<!took )too (long|large)"
    r"|exceed[^.']{0,40}(context|token|max\w* (\w+ )?length|max_(seq|model)_len)|too many (\w+ )?tokens"
    r"|(context|token|prompt|input)s?.?(length|size|window|limit|count)[^.']{0,40}exceed|tokens exceed"
    r"|max\w* (context|prompt|model|input|sequence) length|than the (model's )?context|range of input length"
    r"|reduce the (length|prompt|input)|tokens.{0,30}must be <=|must have less than \d+ tokens"
    r"|context.?(the )?overflow|n_keep.{0,20}>= ?n_ctx|content'?: string too long|greater than max_model_len"
    r"|(输入|上下文|提示词|prompt|token).{0,12}(超长|过长|太长|超过|超出)",
    re.I,
)
# For llama.cpp's 500, a gateway's 502 and Together's 403, which count only if they say so plainly.
_PLAIN_OVERFLOW = re.compile(r"context.?(size|length|window)|(prompt|input) is too long|max_new_tokens", re.I)
# Waiting helps with a limit by the minute, unless one request alone is over it.
_OVER_THE_RATE = re.compile(r"request too large|tokens must be reduced|reduce your message size", re.I)
_THROTTLED = re.compile(r"rate.?limit|per.min|quota|throttl|please wait", re.I)
_WINDOW = re.compile(
    r"(?:(?:context|prompt) length is(?: only)?|max_model_len=\D*|should be \[\d+,|n_ctx':|tokens >"
    r"|\(TPM\): Limit|context length of only|>= ?n_ctx[:( ]+|context limit: \d+ \+ \d+ >) ?(\d+)"
)
_OUTPUT = re.compile(
    r"(\d+) (?:in the (?:completion|output)|output tokens)"
    r"|(?:tokens' is too large: |max_\w*tokens=|limit: \d+ \+ )(\d+)"
)
_MOST_OUTPUT = re.compile(
    r"max_(?:completion_)?tokens\W? (?:(?:should|must) be|is) (?:less (?:than )?or equal to|\[1,) ?\W?(\d[\d,]*)"
    r"|max_tokens(?:: \d+ > |.{0,30}数值范围\[1,)(\d+)"
    r"|supports at most (\d[\d,]*) completion tokens"
)
_REQUESTED = re.compile(r"(\d+)(?: input tokens| \+ \d+ > )|requested (?:about )?(\d+) tokens")
_LEAST_OUTPUT = 1024
_SPENT = re.compile(
    r"insufficient.(quota|balance|credits)|arrearage|FreeTierOnly|free allocated quota|credit balance is too low"
    r"|credits are depleted|spend(ing)?.(cap|limit)|reached your specified|exceeded_current_quota|余额不足|欠费"
    r"|budget.(has been )?exceeded|in arrears, please recharge|blocked_api_access"
    r"|Plan.(套餐已到期|package has expired)",
    re.I,
)
# These last for hours at least, which no retry outwaits.
_USED_UP = re.compile(
    r"PerDay|-per-day|limit: 0\b|(session|weekly|monthly) (usage )?limit|usage.limit.reached|使用上限"
    r"|TPD rate limit|(hour|week|month)(ly)? (usage|allocated) quota|many tokens per day|daily call limit|今日调用次数",
    re.I,
)
_BAD_KEY = re.compile(r"api.key.(not valid|invalid|expired)|(incorrect|invalid|valid) api.key", re.I)
_FILTERED = re.compile(
    r"moderation|flagged|guardrail|content.(filter|policy|exists risk)|data.?inspection"
    r"|unsafe or sensitive content|不安全或敏感内容",
    re.I,
)
_BAD_GENERATION = re.compile(r"tool_use_failed|failed_generation|error parsing tool call")
_DELAY = re.compile(r"(?:retryDelay\W+|(?:retry|try again) (?:in|after) )((?:[\d.]+ ?[a-z]+ ?)+)", re.I)
_AMOUNT = re.compile(r"(\d+\.?\d*) ?(ms|milli|[hms])")
_SECONDS_IN = {"h": 3600, "m": 60, "s": 1, "ms": 0.001, "milli": 0.001}
_NO_SUCH_MODEL = re.compile(
    r"model_not_found|model not exist|supported API model names|(in|not a )valid model|No models loaded"
    r"|model identifier is invalid|model does not exist[.,] please|模型不存在",
    re.I,
)
_NO_TOOLS = re.compile(r"not support tools|support tool use|calling is not enabled|auto-tool-choice|requires --jinja")
# Google's pointer to its documentation would push the cause out of the quote.
_POINTER = re.compile(r"For more information on this error, head to: \S+( To monitor [^:]*: \S+)?")
_LATE = re.compile(
    "rate_limit|overloaded|server_error|(throttling|serviceUnavailable|internalServer|modelStreamError)Exception"
)
_OTHER_LOOP = re.compile("Event loop is closed|bound to a different event loop")
# NVIDIA's package and Tongyi's raise plain exceptions.
_STATUS_IN_WORDS = re.compile(r"(?:\[(?=\d+] )|request_id: \S*\s+status_code: )(\d{3})\b")
_STATUS_OF_KIND = {
    langchain.ModelAuthenticationError: 401,
    langchain.ModelPermissionDeniedError: 403,
    langchain.ModelNotFoundError: 404,
    langchain.ModelRateLimitError: 429,
}


class NotAChatReply(Exception):
    """The server answered, but with something else, such as a web page."""


class EmptyReply(Exception):
    """The server answered 200 with an error or nothing, as those do that hold a connection open while it queues."""

    def __init__(self, answer: Any) -> None:
        self.body = answer.get("error", answer) if isinstance(answer, dict) else None
        super().__init__("it sent no reply")


def is_overflow(error: Exception) -> bool:
    status, complaint = _status(error), complaint_in(error)
    # A spent account or a busy server may speak of tokens too, and a clipped prompt would then pass for the whole.
    if status in (403, 500, 502):
        return bool(_PLAIN_OVERFLOW.search(complaint))
    if status not in (None, 400, 413, 422, 429):
        return False
    if isinstance(error, langchain.ContextOverflowError):
        return True
    if status == 429 or _THROTTLED.search(complaint):
        return bool(_OVER_THE_RATE.search(complaint))
    # These two quote the prompt or the reply, which may hold any words.
    quotes = _FILTERED.search(complaint) or _BAD_GENERATION.search(complaint)
    return status == 413 or (not quotes and bool(_OVERFLOW.search(complaint)))


def window_in(error: Exception) -> int | None:
    """The context window, if a complaint of overflow gives it."""
    found = _WINDOW.search(complaint_in(error))
    return int(found[1]) if found else None


def lower_cap(error: Exception, tried: int | None) -> int | None:
    """The model's largest `max_tokens`, or one that fits beside the whole prompt and leaves room for a useful reply."""
    complaint, window = complaint_in(error), window_in(error)
    found = _MOST_OUTPUT.search(complaint)
    # A small number is the room that a long prompt leaves, or the start of one such as "32k".
    if found and (most := int(found[found.lastindex or 0].replace(",", ""))) >= _LEAST_OUTPUT:
        return most if not tried or most < tried else None
    if not (window and is_overflow(error) and (output := _OUTPUT.search(complaint))):
        return None
    cap, size = int(output[1] or output[2]), _REQUESTED.search(complaint)
    room = window - (int(size[1] or int(size[2]) - cap) if size else 0)
    # Newer vLLM stops counting at the first token too many, so the real room is unknown.
    lower = room if room < cap - 1 else cap // 2
    return lower if min(_LEAST_OUTPUT, window // 8) <= lower < (tried or cap) else None


def is_busy(error: Exception) -> bool:
    """Whatever its words, the same request may pass later. Some servers give a 500 for a request that never will."""
    return _status(error) in (429, 502, 503, 504, 529)


def is_stale_connection(error: Exception) -> bool:
    """Whether the call picked up a connection that another event loop had left open."""
    return any(_OTHER_LOOP.search(str(link)) for link in _chain(error) if isinstance(link, RuntimeError))


def complaint_in(error: Exception) -> str:
    """All that the server said, codes included."""
    return f"{error} {_body(error) or ''}"


def explain(error: Exception, endpoint: Endpoint) -> ModelError:
    who = f"model '{endpoint.model}'" + (f" at {endpoint.url}" if endpoint.url else "")
    status, complaint, said = _status(error), complaint_in(error), _quote(error)
    provider = endpoint.provider
    address = provider.url_variables[0] if provider.url_variables else "the base URL"
    # DashScope's limit on tokens a minute has the code and the words of OpenAI's spent quota.
    by_the_minute = "insufficient_quota" in complaint and (provider is DASHSCOPE or "model-studio" in complaint)
    if is_overflow(error):
        remedy = "Shorten the task or the step's input, lower max_tokens, or use a model with a larger context window."
        return ModelError(f"the prompt is too long for {who}: {said}", remedy)
    if _BAD_GENERATION.search(complaint):
        return ModelError(f"{who} wrote a reply that its server could not read: {said}", "Try again.", passing=True)
    is_refusal = status in (400, 403) or (status is None and _body(error))
    # With "raw", a gateway passes on another company's refusal, which says nothing about the key.
    if is_refusal and (_FILTERED.search(complaint) or (status == 403 and "'raw':" in complaint)):
        return ModelError(f"{who} declined the request: {said}", "Reword the task, or use another model.")
    if status == 402 or _SPENT.search(complaint.replace("insufficient_quota", "") if by_the_minute else complaint):
        return ModelError(f"the account for {who} is out of credit: {said}", "Top it up, then resume.", fatal=True)
    if status == 429 and _USED_UP.search(complaint):
        return ModelError(f"{who} has no quota left for now: {said}", "Raise the quota, or resume later.", fatal=True)
    if status == 401 or (status in (400, None) and _BAD_KEY.search(complaint)):
        key = provider.key_variable or "the model's api_key, or its variable such as OPENAI_API_KEY"
        return ModelError(f"{who} refused the key", f"Check {key}, and that it is for this address.", fatal=True)
    if status == 403 or (status == 400 and "location is not supported" in complaint):
        return ModelError(f"{who} denied access: {said}", "Check what the key may use, and from where.", fatal=True)
    if status and _NO_TOOLS.search(complaint):
        return ModelError(f"{who} cannot call tools: {said}", "Use a model and server settings that can.", fatal=True)
    if status == 404 and re.search("No endpoints found (that|matching)", complaint):
        return ModelError(f"{who} cannot take this request: {said}", "Use a model that can.", fatal=True)
    if status in (404, 405) or (status == 400 and _NO_SUCH_MODEL.search(complaint)):
        pull = f" (`ollama pull {endpoint.model}` fetches it)" if provider is OLLAMA else ""
        remedy = f"Check the model's name{pull}, and {address}, which usually ends in /v1."
        return ModelError(f"{who} was not found: {said}", remedy, fatal=True)
    if status == 429:
        remedy = "Wait and resume, lower max_parallel, or give the model a rate_limiter."
        wait = _retry_after(error, _HALF_A_MINUTE if by_the_minute or ".AllocationQuota" in complaint else None)
        return ModelError(f"{who} is rate-limited: {said}", remedy, passing=True, retry_after=wait)
    # Groq sends 498 when it has no capacity, and Google 499 when it drops a request.
    if status and (status >= 498 or status in (408, 409)):
        wait = _retry_after(error, _SECONDS_TO_LOAD if re.search("loading model|is loading", said, re.I) else None)
        return ModelError(
            f"{who} failed with HTTP {status}: {said}", "Try again later.", passing=True, retry_after=wait
        )
    if status:
        return ModelError(
            f"{who} refused the request (HTTP {status}): {said}", "Check the model's settings and the prompt."
        )
    if isinstance(error, NotAChatReply):
        remedy = f"Check {address}, which usually ends in /v1."
        return ModelError(f"{who} did not answer as a chat API does: {said}", remedy, fatal=True)
    return _without_status(error, who, f"Check that the server is running, and {address}.")


def _without_status(error: Exception, who: str, where_to_look: str) -> ModelError:
    chain = list(_chain(error))
    # By name, since each SDK and each HTTP library has classes of its own for these.
    kinds = " ".join(kind.__name__ for link in chain for kind in type(link).__mro__)
    said = _quote(next((link for link in reversed(chain) if str(link)), error))
    if any(isinstance(link, ssl.SSLCertVerificationError) for link in chain):
        remedy = "Check the address, or set SSL_CERT_FILE to your organisation's certificates."
        return ModelError(f"{who} has a certificate that is not trusted: {said}", remedy, fatal=True)
    if is_stale_connection(error):
        remedy = "Try again, or make one model object for each event loop."
        return ModelError(f"{who} kept a connection from another event loop", remedy, passing=True)
    if "Timeout" in kinds and "ConnectTimeout" not in kinds:
        return ModelError(f"{who} did not answer in time", "Try again, or raise the model's timeout.", passing=True)
    if re.search("IncompleteStream|RemoteProtocolError|ReadError|JSONDecodeError", kinds):
        return ModelError(f"the reply of {who} broke off", "Try again.", passing=True)
    if re.search("Connect|TransportError", kinds):
        return ModelError(f"cannot reach {who}: {said}", where_to_look, passing=True)
    # An SDK's error with no status, with Ollama's -1 or with one of these codes, came after an answer of 200.
    late = re.search("APIError|EmptyReply", kinds) or _LATE.search(said) or getattr(error, "status_code", None) == -1
    passing = bool(late) or getattr(error, "is_retryable", False)
    remedy = "Try again later." if passing else "Check the model's settings."
    cause = f"{who} failed: {type(error).__name__}: {_quote(error)}"
    return ModelError(cause, remedy, passing=passing, retry_after=_retry_after(error, None) if late else None)


def _chain(error: BaseException) -> Iterator[BaseException]:
    link: BaseException | None = error
    for _ in range(10):
        if link is None:
            return
        yield link
        link = link.__cause__ or (link.args[0] if link.args and isinstance(link.args[0], BaseException) else None)


def _body(error: BaseException) -> Any:
    """Google's SDK calls it `details`, OpenRouter's leaves it as text, and httpx in the response."""
    body: Any = getattr(error, "body", None) or next(
        (vars(it)["details"] for it in _chain(error) if "details" in vars(it)), None
    )
    with contextlib.suppress(Exception):  # It may be no JSON, or a stream that was not read.
        return json.loads(body or vars(error)["response"].text)
    return body


def _status(error: Exception) -> int | None:
    body, response = _body(error), getattr(error, "response", None)
    candidates = (
        getattr(error, "status_code", None),
        getattr(response, "status_code", None),
        response.get("ResponseMetadata", {}).get("HTTPStatusCode") if isinstance(response, dict) else None,  # AWS
        body.get("code") if isinstance(body, dict) else getattr(error, "code", None),
        getattr(error.__cause__, "code", None),
        int(told[1]) if (told := _STATUS_IN_WORDS.match(str(error))) else None,
        *(status for kind, status in _STATUS_OF_KIND.items() if isinstance(error, kind)),
    )
    return next((status for status in candidates if isinstance(status, int) and 300 <= status < 600), None)


def _quote(error: BaseException) -> str:
    body = _body(error)
    while body and isinstance(body, dict | list):
        body = body[0] if isinstance(body, list) else _cause_in(body)
    # Masked before it is shortened, or half a key could be left.
    text = _POINTER.sub("", redact(str(body or error)))
    if title := re.search(r"<title>([^<]*)</title>", text, re.I):
        text = f"a web page titled '{title[1]}'"
    line = " ".join("".join(char if char.isprintable() else " " for char in text[: _LONGEST_QUOTE * 4]).split())
    return line if len(line) <= _LONGEST_QUOTE else f"{line[:_LONGEST_QUOTE]}…"


def _cause_in(body: dict[str, Any]) -> Any:
    # OpenRouter's own message may be no more than "Provider returned error".
    about = body.get("metadata")
    if isinstance(about, dict) and (cause := about.get("raw") or about.get("reasons")):
        return f"{body.get('message')}: {cause}"
    return body.get("message") or body.get("error") or body.get("detail") or body.get("status_msg") or str(body)


def _retry_after(error: Exception, otherwise: float | None) -> float | None:
    headers = getattr(getattr(error, "response", None), "headers", None) or {}
    try:
        if milliseconds := headers.get("retry-after-ms"):
            seconds = float(milliseconds) / 1000
        elif (value := headers.get("retry-after", "")).endswith("GMT"):
            seconds = parsedate_to_datetime(value).timestamp() - time.time()
        elif not value and (told := _AMOUNT.findall("".join(_DELAY.findall(complaint_in(error))[:1]).lower())):
            seconds = sum(float(number) * _SECONDS_IN[unit] for number, unit in told)
        else:
            seconds = float(value)
    except ValueError:
        return otherwise
    return max(seconds, 0) if math.isfinite(seconds) else otherwise
