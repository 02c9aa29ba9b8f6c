"""A wrapper of the SDK's `chat.completions` that makes any compatible server behave as OpenAI's does."""

import inspect
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

from openai import APIStatusError
from openai.resources.chat import AsyncCompletions
from openai.types.chat import ChatCompletion

from troupeflow.models.adjustments import BRIDGE
from troupeflow.models.endings import NATIVE_REASON, STREAMED
from troupeflow.models.failures import complaint_in, explain, is_overflow, lower_cap
from troupeflow.models.invoking import ModelCall
from troupeflow.models.litellm import hidden_by_proxy
from troupeflow.models.openai_compat.dialect import Dialect
from troupeflow.models.openai_compat.extras import Body, Extras, with_extras
from troupeflow.models.openai_compat.replies import StreamedReply, as_chunk, asks_for_one_reply, completion_in, split
from troupeflow.models.openai_compat.tool_results import with_plain_results

_SDK_ARGUMENTS = frozenset(inspect.signature(AsyncCompletions.create).parameters)
# A whole answer of a word or two may well fill a smaller limit exactly.
_SMALLEST_TELLING_CAP = 16
_REPORTS_LENGTH = re.compile(r"\w+://[^/]*\b(openai(\.azure)?|anthropic|deepseek|googleapis)\.com(/|$)")


@dataclass
class Completions:
    """Serves one call of a model, as its `async_client`. Afterwards, `extras` holds what LangChain was not given."""

    inner: Any
    call: ModelCall
    dialect: Dialect
    needs_sdk_objects: bool
    extras: Extras = field(default_factory=Extras)

    @property
    def with_raw_response(self) -> Any:
        return SimpleNamespace(create=self._raw_response)

    async def create(self, **request: Any) -> Any:
        return (await self._raw_response(**request)).parse()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.inner, name)

    async def _raw_response(self, *, stream: bool = False, **request: Any) -> Any:
        request |= request.pop("extra_body", None) or {}
        if self.call.max_tokens:  # The model's own limit may also be in `extra_body`, or under its other name.
            request["max_tokens"] = self.call.max_tokens
        if "//api.openai.com" not in self.call.endpoint.url:  # It sends none. Azure also serves other makers' models.
            request["messages"] = with_extras(request["messages"], self.call.messages)
        request["messages"] = with_plain_results(request["messages"], bridge=BRIDGE in self.call.adjustments)
        response, streamed = await self._send(request, stream=stream)
        headers = (response.response if streamed else response).headers
        self.extras.metadata = hidden_by_proxy(headers) if streamed else {}
        reply: Any
        if stream:
            reply = aclosing(self._chunks(response, request))
        else:
            whole = await self._joined(response, request) if streamed else completion_in(response.text)
            reply = self._accept(whole, request)
            reply = ChatCompletion.model_construct(**reply) if self.needs_sdk_objects else reply
        return SimpleNamespace(headers=headers, parse=lambda: reply)

    async def _send(self, request: Body, *, stream: bool) -> tuple[Any, bool]:
        """Asks again for as long as a refusal says what to change. Gives the response, and whether it is a stream."""
        while True:
            body = self.dialect.fit(request, stream=stream)
            arguments = {name: value for name, value in body.items() if name in _SDK_ARGUMENTS}
            if others := {name: value for name, value in body.items() if name not in _SDK_ARGUMENTS}:
                arguments["extra_body"] = others
            try:
                completions = self.inner if body["stream"] else self.inner.with_raw_response
                return await completions.create(**arguments), body["stream"]
            except APIStatusError as refusal:
                if is_overflow(refusal) or lower_cap(refusal, None) or explain(refusal, self.call.endpoint).fatal:
                    raise  # No other option gets past these.
                if not self.dialect.learn(request, body, refusal.status_code, complaint_in(refusal)):
                    raise

    async def _chunks(self, stream: Any, request: Body) -> AsyncGenerator[Body]:
        reply = StreamedReply(request)
        async with stream:
            if stream.response.headers.get("content-type", "").startswith(("text/html", "application/json")):
                await stream.response.aread()
                yield as_chunk(self._accept(completion_in(stream.response.text), request), with_text=True)
                return
            async for chunk in stream:
                yield reply.add(chunk.to_dict(warnings=False))
        yield as_chunk(self._accept(reply.completion(), request), with_text=False)

    async def _joined(self, stream: Any, request: Body) -> Body:
        """For a model that only streams."""
        reply = StreamedReply(request)
        self.extras.metadata[STREAMED] = True
        async with stream:
            async for chunk in stream:
                reply.add(chunk.to_dict(warnings=False))
        return reply.completion()

    def _accept(self, completion: Body, request: Body) -> Body:
        first, *others = completion["choices"]
        if others and asks_for_one_reply(request):
            calls = [call for it in (first, *others) for call in (it.get("message") or {}).get("tool_calls") or ()]
            first["message"]["tool_calls"] = calls
        completion = split(completion, self.extras)
        choice = completion["choices"][0]
        cap = request.get("max_tokens") or request.get("max_completion_tokens")
        used = (completion["usage"] or {}).get("completion_tokens")
        if is_cut_unreported(used, cap, self.call.endpoint.url) and _may_hide_a_cut(choice):
            choice["finish_reason"] = "length"
        if choice.get("finish_reason") == "stop" and not str(choice["message"].get("content") or "").strip():
            self.dialect.note_blank_reply(request)
        return completion


def is_cut_unreported(used: int | None, cap: int | None, url: str) -> bool:
    """Whether a reply has filled its limit on tokens exactly, at a server that is not known to say so."""
    return bool(cap and used == cap >= _SMALLEST_TELLING_CAP and not _REPORTS_LENGTH.match(url))


def _may_hide_a_cut(choice: Body) -> bool:
    """vLLM hides one behind a call, and some gateways behind any reply. OpenRouter passes on its provider's reason."""
    reason = choice.get("finish_reason")
    return reason == "tool_calls" or (reason == "stop" and not choice.get(NATIVE_REASON))
