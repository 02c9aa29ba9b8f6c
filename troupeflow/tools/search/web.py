"""The tool that searches the web."""

import asyncio
import logging
import os
from collections.abc import Sequence
from urllib.parse import urlsplit

from pydantic import BaseModel, Field, InstanceOf, create_model

from troupeflow.state.errors import UsageError
from troupeflow.state.secrets import remember_secret
from troupeflow.state.sources import Source
from troupeflow.state.text import well_formed
from troupeflow.tools.errors import SearchError, SearchThrottled, SearchUnavailable
from troupeflow.tools.search.engines import ENGINES, Ddgs, Engine
from troupeflow.tools.search.pacing import pace_of
from troupeflow.tools.search.source_tool import SourceTool, answer, checked_limit, checked_query, wait_for

_DESCRIPTION = (
    "Search the web by keywords. Returns the best pages' snippets, each with an id in square brackets to cite. "
    "Search for one thing at a time."
)
# Parallel steps easily pass a limit per second, and a model cannot wait, so short waits are made here.
_GAPS = (1.1, 2.2)
_LONGEST_GAP = 5.0
_MARGIN = 1.1
_log = logging.getLogger("troupeflow")


class _Query(BaseModel):
    query: str = Field(description="A few keywords")


class WebSearch(SourceTool):
    engines: list[InstanceOf[Engine]] = Field(exclude=True, repr=False)
    limit: int

    def fingerprint_parts(self) -> tuple[object, ...]:
        """Its settings, without the engines' keys."""
        return (self.name, self.description, self.limit, [(each.name, each.url) for each in self.engines])

    def search(self, query: str, *, engine: str | None = None) -> list[Source]:
        """The hits of the first engine that answers, starting with `engine`."""
        return wait_for(self.asearch(query, engine=engine))

    async def asearch(self, query: str, *, engine: str | None = None) -> list[Source]:
        return (await self._arun(query, engine))[1]

    def _run(self, query: str, engine: str | None = None) -> tuple[str, list[Source]]:
        return wait_for(self._arun(query, engine))

    async def _arun(self, query: str, engine: str | None = None) -> tuple[str, list[Source]]:
        names = [each.name for each in self.engines]
        if engine and engine not in names:
            raise UsageError(f"there is no engine {engine!r} here", f"Use {' or '.join(names)}")
        if not (query := checked_query(well_formed(query))):
            return answer([], "The query is empty. Give a few keywords.")
        failures: dict[Engine, SearchError | UsageError] = {}
        waiting = sorted(self.engines, key=lambda each: each.name != engine)
        while waiting:
            each = waiting.pop(0)
            try:
                found = await self._patiently(each, query)
            except (SearchError, UsageError) as failure:
                if isinstance(failure, SearchUnavailable) and each not in failures:
                    waiting.append(each)  # Once more, after the others.
                failures[each] = failure
                continue
            for refusal in (failure for failure in failures.values() if failure.fatal):
                _log.warning("%s was used, because %s", each.name, refusal)
            return answer(found, _advice(each, names))
        raise _combined(list(failures.values()))

    async def _patiently(self, engine: Engine, query: str) -> list[Source]:
        pace, gaps = pace_of(engine), list(_GAPS)
        while True:
            await pace.turn()
            try:
                return await asyncio.wait_for(engine.search(query, self.limit), engine.timeout)
            except TimeoutError:
                raise engine.unavailable(f"no answer in {engine.timeout:g} s") from None
            except SearchThrottled as throttled:
                if not gaps or (throttled.retry_after or 0) > _LONGEST_GAP:
                    raise
                usual = gaps.pop(0)
                pace.slow_to(usual if throttled.retry_after is None else throttled.retry_after * _MARGIN)


def _combined(failures: Sequence[SearchError | UsageError]) -> SearchError | UsageError:
    """If any engine may recover, its remedy is the one to follow. It is fatal only if each failure is."""
    best = max(failures, key=lambda failure: (failure.passing, not failure.fatal))
    causes = "; ".join(failure.cause for failure in failures)
    return type(best)(causes, best.remedy, passing=best.passing, fatal=best.fatal, retry_after=best.retry_after)


def search_web(
    engine: str | Sequence[str] | None = None,
    *,
    url: str | None = None,
    api_key: str | None = None,
    limit: int = 5,
    timeout: float = 20,
    name: str = "search_web",
    description: str = _DESCRIPTION,
) -> WebSearch:
    """A tool that searches with "tavily", "qianfan", "searxng" or "ddgs". Of several, the next takes over on a failure.

    With no `engine` it reads TROUPEFLOW_SEARCH, else takes each engine whose key or URL is set, else ddgs.
    """
    chosen = engine or os.environ.get("TROUPEFLOW_SEARCH", "").strip()
    if not chosen and (url or api_key or os.environ.get("TROUPEFLOW_SEARCH_URL")):
        raise UsageError("a search URL or key is given, but not its engine", "Set `engine` or TROUPEFLOW_SEARCH")
    names = (chosen.split(",") if isinstance(chosen, str) else chosen) if chosen else _configured()
    url = url or (None if engine else os.environ.get("TROUPEFLOW_SEARCH_URL"))
    if len(names) > 1 and (url or api_key):
        raise UsageError("one URL or key cannot serve several engines", "Set each engine's own variable instead")
    engines = [_engine(each.strip().lower(), url, api_key, timeout) for each in names]
    schema: type[BaseModel] = _Query
    if len(engines) > 1:
        choice = Field(None, description="Which to ask first: " + " or ".join(each.name for each in engines))
        schema = create_model("_Query", __base__=_Query, engine=(str | None, choice))
    return WebSearch(
        name=name, description=description, args_schema=schema, engines=engines, limit=checked_limit(limit)
    )


def _configured() -> list[str]:
    named = [name for name, kind in ENGINES.items() if os.environ.get(kind.key_variable or kind.url_variable)]
    return named or [Ddgs.name]


def _engine(name: str, url: str | None, key: str | None, timeout: float) -> Engine:
    if name not in ENGINES:
        raise UsageError(f"there is no search engine {name!r}", f"Use one of: {', '.join(ENGINES)}", fatal=True)
    kind = ENGINES[name]
    key = (key or os.environ.get(kind.key_variable, "")).strip()
    url = (url or os.environ.get(kind.url_variable) or kind.default_url).strip()
    remember_secret(key)
    if kind.key_variable and not key:
        raise UsageError(f"{name} needs a key", f"Set {kind.key_variable}", fatal=True)
    if not (key.isascii() and key.isprintable()):
        raise UsageError(f"the key for {name} holds characters that no key has", "Copy it again", fatal=True)
    if kind is not Ddgs and not (url.startswith(("http://", "https://")) and urlsplit(url).hostname):
        remedy = f"Set {kind.url_variable or 'TROUPEFLOW_SEARCH_URL'} or `url`, as in http://localhost:8080"
        raise UsageError(f"{name} needs a URL, and {url!r} is none", remedy, fatal=True)
    return kind(url, key, timeout)


def _advice(engine: Engine, names: list[str]) -> str:
    outcome = "found nothing, or was blocked" if isinstance(engine, Ddgs) else "found nothing"
    others = "".join(f", or engine={name!r}" for name in names if name != engine.name)
    return f"{engine.name} {outcome}. Try fewer or broader keywords, or the other language (English, 中文){others}."
