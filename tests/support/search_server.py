"""A loopback server that answers as Tavily, Baidu Qianfan or SearXNG does, and serves pages.

    with SearchServer("tavily", [("https://a.test/", "Title", "Snippet")]) as server:
        tool = server.tool()              # or setenv(server.environment), for `troupeflow run --web`
        server.fail("throttled")          # the next search meets this: throttled, quota, down, slow or garbage
        server.least_gap = 1              # it refuses a search within a second of the last
        server.pages["/a"] = Page("<p>…</p>")    # at server.url + "/a"

A search returns the hits that share a word with the query; `hits` may also be a function of the query.
"""

import json
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

from troupeflow.tools.documents.terms import keywords, terms
from troupeflow.tools.search.web import search_web

KEY = "search-key-123456"


@dataclass
class Page:
    """`body` is text, bytes, or an iterable of bytes that is sent piece by piece with no length."""

    body: object = ""
    status: int = 200
    headers: dict = field(default_factory=lambda: {"Content-Type": "text/html"})


def _json(body, status=200, **headers):
    return Page(json.dumps(body), status, {"Content-Type": "application/json", **headers})


_AT_ONCE = {"Retry-After": "0"}
_INFOBOX = {
    "infobox": "Kelp",
    "id": "https://wiki.test/Kelp",
    "content": "A seaweed.",
    "attributes": [{"label": "Length", "value": "45 m"}],
}
_FAILURES = {
    "tavily": {
        "throttled": _json({"detail": {"error": "Rate limit exceeded"}}, 429, **_AT_ONCE),
        "quota": _json({"detail": {"error": "This request exceeds your plan's set usage limit"}}, 432),
    },
    "qianfan": {
        "throttled": _json({"code": "RATE_LIMIT_QPS", "message": "too fast"}, 429, **_AT_ONCE),
        "quota": _json({"code": "QUOTA_USER_DAILY_FREE", "message": "used up"}, 429),
        "down": _json({"code": 500, "message": "internal error"}),
    },
    "searxng": {
        "throttled": _json({"results": [], "unresponsive_engines": [["brave", "Suspended: too many requests"]]}),
        "down": _json({"results": [], "unresponsive_engines": [["brave", "timeout"]]}),
        "captcha": _json({"results": [], "unresponsive_engines": [["duckduckgo", "CAPTCHA"]]}),
        "all blocked": _json({"results": [], "unresponsive_engines": [[name, "CAPTCHA"] for name in "abcd"]}),
        "infobox": _json({"results": [], "infoboxes": [_INFOBOX], "unresponsive_engines": [["brave", "timeout"]]}),
        "json off": Page("Forbidden", 403),
    },
}
_ANY_ENGINE = {"down": Page("<h1>Bad gateway</h1>", 502), "garbage": Page("<h1>Sign in to the Wi-Fi</h1>")}
_PATHS = {"tavily": "/search", "qianfan": "/v2/ai_search/web_search", "searxng": "/search"}


class SearchServer:
    """`queries` holds what was searched for, and `visits` the paths of the pages asked for."""

    def __init__(self, engine="tavily", hits=(), *, host="127.0.0.1", port=0):
        self.engine, self.hits, self._address = engine, hits, (host, port)
        self.queries, self.visits, self.pages, self._failures = [], [], {}, []
        self.closing = threading.Event()
        self.least_gap, self._last, self._counting = 0, float("-inf"), threading.Lock()

    def __enter__(self):
        self._http = ThreadingHTTPServer(self._address, _Handler)
        self._http.owner, self.port = self, self._http.server_port
        self.url = f"http://{self._address[0]}:{self.port}"
        threading.Thread(target=self._http.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._http.shutdown()
        self._http.server_close()

    @property
    def environment(self):
        """The variables that make this server the only engine of `search_web()`."""
        key = {} if self.engine == "searxng" else {f"{self.engine.upper()}_API_KEY": KEY}
        return {"TROUPEFLOW_SEARCH": self.engine, "TROUPEFLOW_SEARCH_URL": self.url, **key}

    def tool(self, **options):
        return search_web(self.engine, **{"url": self.url, "api_key": KEY} | options)

    def fail(self, *kinds):
        self._failures.extend(kinds)

    def search(self, path, headers, body):
        if path != _PATHS[self.engine]:
            return Page("Not found", 404)
        if self.engine != "searxng" and headers["Authorization"] != f"Bearer {KEY}":
            return _json({"detail": {"error": f"Unauthorized: {headers['Authorization'][7:]}"}}, 401)
        query = self._query(body)
        self.queries.append(query)
        if self.engine == "qianfan" and sum(1 if each.isascii() else 2 for each in query) > 72:
            return _json({"code": 400, "message": "query too long"}, 400)
        with self._counting:
            if time.monotonic() - self._last < self.least_gap:
                return _json({"code": "RATE_LIMIT_QPS", "message": "too fast"}, 429)
            self._last = time.monotonic()
        if failure := self._failures and self._failures.pop(0):
            if failure == "slow":
                self.closing.wait(30)
            return (_ANY_ENGINE | _FAILURES[self.engine]).get(failure, Page())
        found = [{"url": url, "title": title, "content": text} for url, title, text in self._matching(query)]
        if self.engine == "qianfan":
            return _json({"request_id": "r1"} | ({"references": found} if found else {}))
        return _json({"query": query, "results": found})

    def _query(self, body):
        if self.engine == "searxng":
            form = parse_qs(body.decode())
            assert form["format"] == ["json"]
            return form["q"][0]
        request = json.loads(body)
        return request["query"] if self.engine == "tavily" else request["messages"][-1]["content"]

    def _matching(self, query):
        if callable(self.hits):
            return self.hits(query)
        return [hit for hit in self.hits if set(keywords(query)) & set(terms(f"{hit[1]} {hit[2]}"))]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self._send(self.server.owner.search(self.path, self.headers, body))

    def do_GET(self):
        self.server.owner.visits.append(self.path)
        self._send(self.server.owner.pages.get(self.path, Page("Not found", 404)))

    def _send(self, page):
        body = page.body.encode() if isinstance(page.body, str) else page.body
        length = {"Content-Length": len(body)} if isinstance(body, bytes) else {}
        with suppress(ConnectionError):
            self.send_response(page.status)
            for name, value in (page.headers | length).items():
                self.send_header(name, value)
            self.end_headers()
            for piece in [body] if length else body:
                self.wfile.write(piece)

    def log_message(self, *_):
        pass
