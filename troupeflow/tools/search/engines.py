"""Each search service's request, and what its answers mean."""

import html
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any, ClassVar

import httpx2

from troupeflow.models.certificates import trusted
from troupeflow.state.errors import TroupeflowError, UsageError, missing_extra
from troupeflow.state.secrets import redact
from troupeflow.state.sources import Source
from troupeflow.state.text import shorten, well_formed
from troupeflow.tools.documents.terms import is_chinese, without_filler
from troupeflow.tools.errors import SearchError, SearchOutOfQuota, SearchThrottled, SearchUnavailable
from troupeflow.tools.search.source_tool import off_loop

_SNIPPET_CHARACTERS = 1500
_HIGHLIGHT = re.compile(r"</?(?:em|b|strong|span|mark)>")


@dataclass(frozen=True)
class Engine(ABC):
    name: ClassVar[str]
    key_variable: ClassVar[str] = ""
    url_variable: ClassVar[str] = ""
    default_url: ClassVar[str] = ""

    url: str
    key: str = field(repr=False)
    timeout: float

    @abstractmethod
    async def search(self, query: str, limit: int) -> list[Source]: ...

    def throttled(self, detail: str, retry_after: float | None = None) -> SearchThrottled:
        wait = f"{retry_after:g} s" if retry_after else "a while"
        remedy = f"Wait {wait} and repeat it, or use another engine; the keywords are not at fault"
        return SearchThrottled(f"{self.name} is throttling ({detail})", remedy, passing=True, retry_after=retry_after)

    def out_of_quota(self, detail: str) -> SearchOutOfQuota:
        remedy = "Use another engine or source, or top up the account; repeating it or other keywords will not help"
        return SearchOutOfQuota(f"{self.name} is out of quota ({detail})", remedy)

    def unavailable(self, detail: str) -> SearchUnavailable:
        remedy = "Try again later, or use another engine or source; the keywords are not at fault"
        return SearchUnavailable(f"{self.name} is unavailable ({detail})", remedy, passing=True)


class _JsonEngine(Engine):
    path: ClassVar[str]
    hits_field: ClassVar[str] = "results"

    @abstractmethod
    def request(self, query: str, limit: int) -> dict[str, Any]:
        """The keywords of the POST."""

    async def search(self, query: str, limit: int) -> list[Source]:
        address = self.url.rstrip("/").removesuffix(self.path) + self.path
        headers = {"Authorization": f"Bearer {self.key}"} if self.key else {}
        try:
            async with httpx2.AsyncClient(verify=trusted(), timeout=None) as client:
                response = await client.post(address, headers=headers, **self.request(query, limit))
        except httpx2.HTTPError as error:
            raise self.unavailable(f"{address}: {str(error) or type(error).__name__}") from None
        try:
            body = response.json()
        except ValueError:
            body = None
        if failure := self.failure(response, body if isinstance(body, dict) else {}):
            raise failure
        hits = self.hits(body) if isinstance(body, dict) else None
        if not isinstance(hits, list):
            raise self.unavailable(f"{address} did not answer with search results")
        return _sources(hits, "url", "content")[:limit]

    def hits(self, body: dict[str, Any]) -> Any:
        return body.get(self.hits_field) or []

    def failure(self, response: httpx2.Response, body: dict[str, Any]) -> TroupeflowError | None:
        status = response.status_code
        # A gateway before the service may report its error with status 200, which is not an empty search.
        if response.is_success and (self.hits(body) or not any(map(body.get, ("error", "error_code", "detail")))):
            return None
        if status in (401, 403):
            return self.key_refused(_detail(response))
        if status == 429:
            return self.throttled(_detail(response), _retry_after(response))
        if status in (400, 422):
            return SearchError(f"{self.name} refused the query ({_detail(response)})", "Use fewer, plainer keywords")
        return self.unavailable(_detail(response))

    def key_refused(self, detail: str) -> UsageError:
        remedy = f"Check {self.key_variable or self.url_variable}"
        return UsageError(f"{self.name} refused the key ({detail})", remedy, fatal=True)


class Tavily(_JsonEngine):
    name = "tavily"
    key_variable = "TAVILY_API_KEY"
    default_url = "https://api.tavily.com"
    path = "/search"

    def request(self, query: str, limit: int) -> dict[str, Any]:
        return {"json": {"query": query[:400], "max_results": min(limit, 20)}}

    def failure(self, response: httpx2.Response, body: dict[str, Any]) -> TroupeflowError | None:
        if response.status_code in (432, 433):
            return self.out_of_quota(_detail(response))
        return super().failure(response, body)


class Qianfan(_JsonEngine):
    name = "qianfan"
    key_variable = "QIANFAN_API_KEY"
    default_url = "https://qianfan.baidubce.com"
    path = "/v2/ai_search/web_search"
    hits_field = "references"
    _MAX_UNITS = 72

    def request(self, query: str, limit: int) -> dict[str, Any]:
        # The limit counts a Chinese character twice, as GBK does.
        if len(query.encode("gb18030")) > self._MAX_UNITS:
            query = without_filler(query).encode("gb18030")[: self._MAX_UNITS].decode("gb18030", "ignore")
        body = {
            "messages": [{"role": "user", "content": query}],
            "search_source": "baidu_search_v2",
            "resource_type_filter": [{"type": "web", "top_k": min(limit, 50)}],
        }
        return {"json": body}

    def failure(self, response: httpx2.Response, body: dict[str, Any]) -> TroupeflowError | None:
        # One status, even 200, covers several causes, so the code decides.
        code = str(body.get("code") or "0").upper()
        if code.startswith(("QUOTA", "BILLING")):
            return self.out_of_quota(_detail(response))
        if code.startswith("RATE_LIMIT"):
            return self.throttled(_detail(response), _retry_after(response))
        if code != "0" and response.is_success:
            return self.unavailable(_detail(response))
        return super().failure(response, body)


class Searxng(_JsonEngine):
    name = "searxng"
    url_variable = "SEARXNG_BASE_URL"
    path = "/search"
    _MOST_BLOCKED = 2

    def request(self, query: str, limit: int) -> dict[str, Any]:
        return {"data": {"q": query, "format": "json"}}

    def hits(self, body: dict[str, Any]) -> Any:
        results = super().hits(body)
        return [*map(_infobox, _objects(body.get("infoboxes"))), *results] if isinstance(results, list) else results

    def failure(self, response: httpx2.Response, body: dict[str, Any]) -> TroupeflowError | None:
        if response.status_code == 403:
            remedy = "Add json to search.formats in its settings.yml"
            return UsageError("searxng does not answer in JSON (HTTP 403)", remedy, fatal=True)
        silent = body.get("unresponsive_engines")
        if self.hits(body) or not isinstance(silent, list):
            return super().failure(response, body)
        # Most instances have an engine or two that is blocked for days, and the others still answer.
        if len(silent) <= self._MOST_BLOCKED and all(re.search("(?i)captcha|denied", str(each)) for each in silent):
            return super().failure(response, body)
        detail = shorten(f"no hits, and these of its engines failed: {silent}", 200)
        limited = re.search("(?i)too many requests|captcha", str(silent))
        error = self.throttled(detail, 180) if limited else self.unavailable(detail)
        error.remedy = "Its other engines found nothing, so try other keywords, another engine, or again later"
        return error


class Ddgs(Engine):
    name = "ddgs"

    def __init__(self, url: str, key: str, timeout: float) -> None:
        if not find_spec("ddgs"):
            raise missing_extra("web", "Searching without TAVILY_API_KEY, QIANFAN_API_KEY or SEARXNG_BASE_URL")
        super().__init__(url, key, timeout)

    async def search(self, query: str, limit: int) -> list[Source]:
        return await off_loop(self._search, query, limit)

    def _search(self, query: str, limit: int) -> list[Source]:
        from ddgs import DDGS
        from ddgs.exceptions import DDGSException, RatelimitException

        try:
            hits = DDGS().text(query, region="cn-zh" if is_chinese(query) else "us-en", max_results=limit)
        except RatelimitException as error:
            raise self.throttled(shorten(str(error), 200)) from None
        except DDGSException as error:
            if str(error).startswith("No results"):
                return []
            raise self.unavailable(shorten(str(error), 200)) from None
        return _sources(hits, "href", "body")


ENGINES: dict[str, type[Engine]] = {kind.name: kind for kind in (Tavily, Qianfan, Searxng, Ddgs)}


def _objects(value: object) -> list[dict[str, Any]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _infobox(box: dict[str, Any]) -> dict[str, Any]:
    """SearXNG's summary of a subject, as a hit."""
    addresses = [box.get("id"), *(link.get("url") for link in _objects(box.get("urls")))]
    facts = [f"{each.get('label')}: {each['value']}" for each in _objects(box.get("attributes")) if each.get("value")]
    return {
        "url": next((each for each in addresses if str(each).startswith("http")), None),
        "title": box.get("infobox"),
        "content": f"{box.get('content') or ''} {'; '.join(facts)}",
    }


def _sources(hits: list[Any], url_field: str, text_field: str) -> list[Source]:
    def text(value: Any, limit: int) -> str:
        return shorten(well_formed(html.unescape(_HIGHLIGHT.sub("", str(value or "")))), limit)

    by_url: dict[str, Source] = {}
    for hit in hits:
        url = well_formed(str(hit.get(url_field))) if isinstance(hit, dict) else ""
        if url.startswith(("http://", "https://")) and url not in by_url:
            snippet = text(hit.get(text_field), _SNIPPET_CHARACTERS)
            by_url[url] = Source(location=url, title=text(hit.get("title"), 200), text=snippet)
    return list(by_url.values())


def _detail(response: httpx2.Response) -> str:
    is_page = "html" in response.headers.get("content-type", "")
    return f"HTTP {response.status_code} {'' if is_page else shorten(redact(response.text), 160)}".strip()


def _retry_after(response: httpx2.Response) -> float | None:
    seconds = response.headers.get("retry-after", "")
    return float(seconds) if seconds.isdecimal() else None
