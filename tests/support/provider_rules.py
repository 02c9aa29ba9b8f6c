"""What each provider refuses, and in which words, after its documentation and its users' reports."""

import re
from dataclasses import dataclass, field


@dataclass
class Refuse:
    """An HTTP error. A `body` replaces the usual JSON."""

    status: int
    message: str = "refused"
    code: str | int | None = None
    type: str = "invalid_request_error"
    headers: dict = field(default_factory=dict)
    extra: dict = field(default_factory=dict)
    body: str | None = None


PROVIDERS = ("openai", "deepseek", "dashscope", "ollama", "vllm", "llamacpp", "gemini", "openrouter")
# These have no name of their own, and are reached through OPENAI_BASE_URL.
UNNAMED = ("gemini", "openrouter")
REASONING_FIELD = {
    "deepseek": "reasoning_content",
    "dashscope": "reasoning_content",
    "llamacpp": "reasoning_content",
    "ollama": "reasoning",
    "vllm": "reasoning",
    "openrouter": "reasoning",
}
_OVER_QUOTA = "You exceeded your current quota, please check your plan and billing details."
THROTTLED = {
    "openai": Refuse(429, "Rate limit reached for requests", "rate_limit_exceeded", "requests"),
    "deepseek": Refuse(429, "Rate Limit Reached"),
    "dashscope": Refuse(
        429,
        f"{_OVER_QUOTA} For details, see: https://help.aliyun.com/zh/model-studio/error-code#token-limit",
        "insufficient_quota",
        "insufficient_quota",
    ),
    "ollama": Refuse(503, "server busy, please try again.  maximum pending requests exceeded", type="api_error"),
    "vllm": Refuse(503, "Service Unavailable", 503),
    "llamacpp": Refuse(503, "Loading model", 503, "unavailable_error"),
    "gemini": Refuse(429, _OVER_QUOTA, 429, extra={"status": "RESOURCE_EXHAUSTED", "details": [{"retryDelay": "37s"}]}),
    "openrouter": Refuse(429, "Provider returned error", 429, extra={"metadata": {"raw": "rate-limited upstream"}}),
}
OUT_OF_QUOTA = {
    "openai": Refuse(429, _OVER_QUOTA, "insufficient_quota", "insufficient_quota"),
    "deepseek": Refuse(402, "Insufficient Balance", "invalid_request_error", "unknown_error"),
    "dashscope": Refuse(400, "Access denied, please make sure your account is in good standing.", "Arrearage"),
    "openrouter": Refuse(402, "Insufficient credits", 402),
}
_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


def overflow(provider, tokens, window):
    usual = f"This model's maximum context length is {window} tokens. However, you requested {tokens} tokens."
    return {
        "openai": Refuse(400, usual, "context_length_exceeded"),
        "deepseek": Refuse(400, usual, "invalid_request_error"),
        "dashscope": Refuse(400, f"Range of input length should be [1, {window}]", "invalid_parameter_error"),
        "ollama": Refuse(400, "the prompt is longer than the context length currently available to the model"),
        "vllm": Refuse(400, usual, 400, "BadRequestError"),
        "gemini": Refuse(400, f"The input token count ({tokens}) exceeds the maximum number of tokens allowed", 400),
        "openrouter": Refuse(400, usual.replace("model's", "endpoint's"), 400),
        "llamacpp": Refuse(
            400,
            "the request exceeds the available context size, try increasing it",
            400,
            "exceed_context_size_error",
            extra={"n_prompt_tokens": tokens, "n_ctx": window},
        ),
    }[provider]


def signature(call_id):
    return {"google": {"thought_signature": f"signed {call_id}"}}


def reasoning_details(reasoning):
    return [
        {"type": "reasoning.text", "text": reasoning, "signature": "c2ln", "format": "anthropic-claude-v1", "index": 0},
        {"type": "reasoning.encrypted", "data": "c2VjcmV0", "format": "anthropic-claude-v1", "index": 1},
    ]


def objection(provider, request, reasoned_calls):
    """Why the provider would answer 400, if it would. `reasoned_calls` maps call ids to their reasoning."""
    messages = request["messages"]
    calls = [call for message in messages for call in message.get("tool_calls") or ()]
    json_mode = request.get("response_format", {}).get("type")
    hosted = provider in ("openai", "deepseek", "dashscope")
    if [call["id"] for call in calls] != [message["tool_call_id"] for message in messages if message["role"] == "tool"]:
        return "An assistant message with 'tool_calls' must be followed by a tool message for each 'tool_call_id'"
    if len({call["id"] for call in calls}) < len(calls):
        return "Duplicate value for 'tool_call_id'"
    if request.get("tools") == []:
        return "Invalid 'tools': empty array"
    if "stream_options" in request and not request.get("stream"):
        return "The 'stream_options' parameter is only allowed when 'stream' is enabled"
    if hosted and json_mode == "json_object" and "json" not in request.text.lower():
        return "'messages' must contain the word 'json' in some form, to use 'response_format' of type 'json_object'"
    if provider in ("openai", "deepseek"):
        names = [item["function"]["name"] for item in (*request.get("tools", ()), *calls)]
        names += [message["name"] for message in messages if "name" in message]
        if not all(map(_NAME.fullmatch, names)):
            return "Invalid 'name': string does not match pattern '^[a-zA-Z0-9_-]+$'"
    if provider == "openai" and "max_tokens" in request:
        return "Unsupported parameter: 'max_tokens' is not supported here. Use 'max_completion_tokens' instead."
    if provider in ("deepseek", "dashscope"):
        if json_mode == "json_schema":
            return "This response_format type is unavailable now"
        if request.get("tool_choice") not in (None, "auto", "none"):
            return "Thinking mode does not support this tool_choice"
    if provider == "deepseek":
        for message in messages:
            reasoning = next((reasoned_calls.get(call["id"]) for call in message.get("tool_calls") or ()), None)
            if reasoning and message.get("reasoning_content") != reasoning:
                return "The `reasoning_content` in the thinking mode must be passed back to the API."
    for message in filter(lambda message: message.get("tool_calls"), messages):
        first = message["tool_calls"][0]
        signed = first.get("extra_content") == signature(first["id"]) or "skip_thought_signature" in str(first)
        if provider == "gemini" and not signed:
            return "Function call is missing a thought_signature in functionCall parts."
        reasoning = reasoned_calls.get(first["id"])
        if provider == "openrouter" and reasoning and message.get("reasoning_details") != reasoning_details(reasoning):
            return "The latest assistant message must keep its blocks as they were in the original response."
    if provider == "llamacpp" and [message["role"] for message in messages[-2:]] == ["assistant"] * 2:
        return "Cannot have 2 or more assistant messages at the end of the list."
    return None
