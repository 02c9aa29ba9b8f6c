"""Lets us read what an SDK's client receives, since LangChain drops some signs of how a reply ended."""

import asyncio
import contextlib
import inspect
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any, Self

# The names that lead from a client to a reply: Google's, and those of OpenAI's Responses API.
_WAY = {"aio", "models", "generate_content", "generate_content_stream"}
_WAY |= {"responses", "with_raw_response", "create", "parse"}


@dataclass(eq=False)
class Watched:
    """Stands for a client, or for what is reached through it. `note` gets each response, and each event of a stream."""

    inner: Any
    note: Callable[[Any], None]
    patience: float | None = None
    """The seconds that each of those may take."""
    on_headers: Callable[[Any], None] | None = None

    def __getattr__(self, name: str) -> Any:
        part = getattr(self.inner, name)
        return replace(self, inner=part) if name in _WAY else part

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        given = self.inner(*arguments, **options)
        return self._awaited(given) if inspect.isawaitable(given) else self._noted(given)

    async def _awaited(self, pending: Awaitable[Any]) -> Any:
        async with asyncio.timeout(self.patience):
            return self._noted(await pending)

    def _noted(self, given: Any) -> Any:
        if isinstance(given, AsyncIterable) or hasattr(given, "http_response"):  # It is yet to be read.
            if self.on_headers:
                self.on_headers(getattr(getattr(given, "response", given), "headers", {}))
            return replace(self, inner=given)
        self.note(given)
        return given

    async def __aiter__(self) -> AsyncIterator[Any]:
        events = aiter(self.inner)
        with contextlib.suppress(StopAsyncIteration):
            while True:
                yield await self._awaited(anext(events))

    async def __aenter__(self) -> Self:
        await self.inner.__aenter__()
        return self

    async def __aexit__(self, *error: Any) -> None:
        await self.inner.__aexit__(*error)
