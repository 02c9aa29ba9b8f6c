"""LangChain's cache of replies, as one call uses it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from langchain_core.caches import BaseCache
from langchain_core.globals import get_llm_cache
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage


def cache_of(model: BaseChatModel) -> BaseCache | None:
    if isinstance(model.cache, BaseCache):
        return model.cache
    return None if model.cache is False else get_llm_cache()


def is_from_cache(message: AIMessage) -> bool:
    return dict(message.usage_metadata or {}).get("total_cost") == 0


@dataclass
class CacheView(BaseCache):
    """With `fresh` it finds nothing, so a new reply replaces the stored one. `complete` gets a reply to be stored."""

    inner: BaseCache
    fresh: bool
    complete: Callable[[BaseMessage], None] | None

    def lookup(self, prompt: str, llm_string: str) -> Any:
        return self.inner.lookup(prompt, llm_string)

    def update(self, prompt: str, llm_string: str, return_val: Any) -> None:
        self.inner.update(prompt, llm_string, return_val)

    def clear(self, **kwargs: Any) -> None:
        self.inner.clear(**kwargs)

    async def alookup(self, prompt: str, llm_string: str) -> Any:
        return None if self.fresh else await self.inner.alookup(prompt, llm_string)

    async def aupdate(self, prompt: str, llm_string: str, return_val: Any) -> None:
        if self.complete:
            self.complete(return_val[0].message)
        await self.inner.aupdate(prompt, llm_string, return_val)
