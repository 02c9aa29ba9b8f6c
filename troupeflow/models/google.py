"""Calls a model of `langchain-google-genai`."""

import inspect
from collections.abc import AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage

from troupeflow.models.invoking import ModelCall, invoke
from troupeflow.models.settings import with_settings


async def invoke_google(model: Any, call: ModelCall) -> AIMessage:
    told: dict[str, str] = {}
    if type(model).__module__.startswith("langchain_"):  # A user's subclass may keep state on the object itself.
        model = with_settings(model, client=_Client(model.client, told))
    reply = await invoke(model, call, [_UnreadBodies()], max_retries=1)  # Google counts the first try too.
    reply.response_metadata |= told
    return reply


@dataclass
class _Client:
    """Stands for the SDK's client, to note why a reply ended. LangChain keeps that only for a refusal."""

    inner: Any
    told: dict[str, str]

    def __getattr__(self, name: str) -> Any:
        part = getattr(self.inner, name)
        return _Client(part, self.told) if name in ("aio", "models") else part

    async def generate_content(self, **request: Any) -> Any:
        return self._noted(await self.inner.generate_content(**request))

    async def generate_content_stream(self, **request: Any) -> AsyncIterator[Any]:
        return self._chunks(await self.inner.generate_content_stream(**request))

    async def _chunks(self, stream: Any) -> AsyncIterator[Any]:
        async with aclosing(stream):
            async for chunk in stream:
                yield self._noted(chunk)

    def _noted(self, response: Any) -> Any:
        if response.candidates and (words := response.candidates[0].finish_message):
            self.told["finish_message"] = words
        return response


class _UnreadBodies(BaseCallbackHandler):
    """LangChain calls `json()` on a failed response. Google's is aiohttp's, so Python warns that nothing awaits it."""

    run_inline = True

    def on_llm_error(self, error: BaseException, *, response: Any = None, **_: Any) -> None:
        for generation in response.generations[0] if response and response.generations else ():
            if inspect.iscoroutine(body := generation.message.response_metadata.get("body")):
                body.close()
