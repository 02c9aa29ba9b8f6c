"""Who may reach the server, how often and with how much. It stands before every route and the socket."""

import hashlib
import hmac
import ipaddress
from typing import Literal
from urllib.parse import parse_qs, urlsplit

from fastapi.requests import HTTPConnection
from fastapi.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from token_bucket import Limiter, MemoryStorage

from troupeflow.serving.page import sign_in_page
from troupeflow.serving.refusals import refusal
from troupeflow.state.errors import UsageError
from troupeflow.state.secrets import remember_secret

LARGEST_BODY = 8 * 1024 * 1024
_SHORTEST_TOKEN = 8
_TOO_LARGE = "the request's body is over 8 MB. Put large material in a folder that a tool searches."

Token = str | Literal[False] | None


def checked_token(token: Token) -> Token:
    if token is None or token is False:
        return token
    token = token.strip() if isinstance(token, str) else ""
    if len(token) < _SHORTEST_TOKEN or not (token.isascii() and token.isprintable()):
        remedy = 'Make one with: python -c "import secrets; print(secrets.token_urlsafe())".'
        raise UsageError(f"a token needs at least {_SHORTEST_TOKEN} characters, all of them ASCII", remedy)
    remember_secret(token)
    return token


def is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host == "localhost"


class Guard:
    def __init__(self, app: ASGIApp, token: Token, hosts: list[str], max_rate: int) -> None:
        self._app, self._token, self._max_rate = app, token, max_rate
        self._limiter = Limiter(max_rate, max_rate, MemoryStorage())
        self._hosts = {_host_of(host) for host in hosts}
        # Browsers send a cookie to every port of a host, so each token has a cookie of its own name.
        digest = hashlib.sha256(f"troupeflow {token}".encode()).hexdigest()
        self._cookie_name, self._cookie = f"troupeflow-{digest[:8]}", digest[8:]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        caller = HTTPConnection(scope)
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        at_page = path == "/" and scope["type"] == "http"
        signs_in = bool(self._token) and at_page and scope["method"] == "POST"
        answer = self._foreign(caller) or (None if signs_in else self._unknown(caller, at_page))
        # Strangers must not use up the rate. The page's files do not count, since a browser asks for each only once.
        if answer is None and not at_page and not path.startswith("/static/"):
            answer = self._too_fast()
        if answer is None and scope["type"] == "http":
            body = await _body(caller, receive, 4096 if signs_in else LARGEST_BODY)
            if body is None:
                answer = refusal(413, _TOO_LARGE)
            elif signs_in:
                answer = self._sign_in(caller, body)
            else:
                receive = _replaying(body, receive)
        await (answer or self._app)(scope, receive, send)

    def _foreign(self, caller: HTTPConnection) -> Response | None:
        """A foreign `Host` is a page that has had its own name pointed here; a foreign `Origin` is any other page."""
        own, host = (caller.scope.get("server") or ("",))[0], caller.headers.get("host", "")
        if self._token is None and _address(own) and not is_loopback(own):
            return refusal(403, "this server has no token, so it answers on loopback only. Start it with one.")
        name = _host_of(host)
        if not name or not (is_loopback(name) or name in self._hosts or name == str(_address(own) or own)):
            return refusal(403, f"the Host {host!r} is not this server's. Allow it with --allow-host, or `hosts`.")
        origin = caller.headers.get("origin")
        if origin is not None and origin.partition("://")[2].lower() != host.lower():
            return refusal(403, f"the Origin {origin!r} is not this server's, and pages of other sites may not use it.")
        return None

    def _unknown(self, caller: HTTPConnection, at_page: bool) -> Response | None:
        scheme, _, given = caller.headers.get("authorization", "").partition(" ")
        if not self._token or (scheme.lower() == "bearer" and _same(given.strip(), self._token)):
            return None
        if _same(caller.cookies.get(self._cookie_name, ""), self._cookie):
            return None
        if at_page and "text/html" in caller.headers.get("accept", ""):
            return sign_in_page(refused=False)
        detail = "the token is missing or wrong. Send it as 'Authorization: Bearer TOKEN'."
        return refusal(401, detail, {"WWW-Authenticate": "Bearer"})

    def _too_fast(self) -> Response | None:
        if self._limiter.consume("all callers"):
            return None
        cause = f"the server is over its limit of {self._max_rate:,} requests a second"
        remedy = "Try again in a second, or raise the limit with --max-rate, or `max_rate`."
        return refusal(429, f"{cause}. {remedy}", {"Retry-After": "1"})

    def _sign_in(self, caller: HTTPConnection, form: bytes) -> Response:
        """A browser can give its socket no header, and a token in a URL would reach logs. So it gets a cookie."""
        if not _same(parse_qs(form.decode("latin-1")).get("token", [""])[0].strip(), str(self._token)):
            return sign_in_page(refused=True)
        response = RedirectResponse("./", 303)
        secure = caller.url.scheme == "https"
        response.set_cookie(self._cookie_name, self._cookie, httponly=True, samesite="strict", secure=secure)
        return response


def _same(given: str, wanted: str) -> bool:
    return hmac.compare_digest(given.encode(), wanted.encode())


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def _host_of(text: str) -> str:
    """From `name`, `name:port` or a URL."""
    try:
        return text if _address(text) else urlsplit(text if "://" in text else f"//{text}").hostname or ""
    except ValueError:
        return ""


async def _body(caller: HTTPConnection, receive: Receive, limit: int) -> bytes | None:
    """`None` as soon as it is known to be too large."""
    declared = caller.headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > limit:
        return None
    body, more = bytearray(), True
    while more and len(body) <= limit:
        message = await receive()
        body += message.get("body", b"")
        more = message.get("more_body", False)
    return bytes(body) if len(body) <= limit else None


def _replaying(body: bytes, receive: Receive) -> Receive:
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay
