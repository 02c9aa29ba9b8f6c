"""Fetches a URL that a model chose: only from public addresses, and only so much."""

import asyncio
import socket
from dataclasses import dataclass

import httpx2

from troupeflow.models.certificates import trusted
from troupeflow.state.errors import missing_extra
from troupeflow.state.text import shorten
from troupeflow.tools.errors import PageError

_MAX_REDIRECTS = 10
_HEADERS = {"User-Agent": "Mozilla/5.0 (compatible; troupeflow)", "Accept": "text/html, application/pdf, */*;q=0.5"}
ANOTHER_PAGE = "Use the search's snippet, or another page"


@dataclass(frozen=True)
class Download:
    url: str
    media_type: str
    content_type: str
    content: bytes


async def download(url: str, *, allow_private: bool | list[str], max_bytes: int, timeout: float) -> Download:
    try:
        async with asyncio.timeout(timeout):
            target = httpx2.URL(url)
            for _ in range(_MAX_REDIRECTS + 1):
                transport = await _transport(target, allow_private)
                async with (
                    httpx2.AsyncClient(transport=transport, verify=trusted(), headers=_HEADERS, timeout=None) as client,
                    client.stream("GET", target) as response,
                ):
                    if not response.has_redirect_location:
                        return await _body(response, target, max_bytes)
                    target = target.join(response.headers["location"])
    except TimeoutError:
        raise PageError(f"{shorten(url, 200)} took over {timeout:g} s", ANOTHER_PAGE, passing=True) from None
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError, UnicodeError) as error:
        reason = str(error) or type(error).__name__
        raise PageError(f"{shorten(url, 200)} could not be fetched ({reason})", ANOTHER_PAGE) from None
    raise PageError(f"{shorten(url, 200)} redirects more than {_MAX_REDIRECTS} times", ANOTHER_PAGE)


async def _transport(url: httpx2.URL, allow_private: bool | list[str]) -> httpx2.AsyncBaseTransport | None:
    """One that can connect only to the address that was checked, whatever DNS says next."""
    try:
        import safehttpx  # type: ignore[import-untyped]
    except ImportError:
        raise missing_extra("web", "Reading web pages") from None
    if url.scheme not in ("http", "https") or not url.host or not 0 <= (url.port or 0) <= 65535:
        raise PageError(f"{shorten(str(url), 200)!r} is not a web address", "Give a whole http:// or https:// URL")
    if allow_private is True or safehttpx.matches_domain_whitelist(url.host, allow_private or []):
        return None
    # Not safehttpx.get: it sends each name that it refuses, an intranet's too, to a public DNS service.
    found = await asyncio.get_running_loop().getaddrinfo(url.raw_host.decode(), None, type=socket.SOCK_STREAM)
    addresses = [str(address[0]) for *_, address in found]
    if not all(map(safehttpx.is_public_ip, addresses)):
        remedy = "Read a public page. The workflow's author can allow it with read_page.with_options(allow_private=…)"
        raise PageError(f"{url.host} is a private or loopback address", remedy)
    # Only one address is tried, and more networks route IPv4.
    pinned: httpx2.AsyncBaseTransport = safehttpx.AsyncSecureTransport(min(addresses, key=lambda each: ":" in each))
    return pinned


async def _body(response: httpx2.Response, url: httpx2.URL, max_bytes: int) -> Download:
    if not response.is_success:
        raise PageError(f"{url} answered HTTP {response.status_code}", ANOTHER_PAGE)
    too_large = PageError(f"{url} is over {max_bytes:,} bytes", ANOTHER_PAGE)
    declared = response.headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > max_bytes:
        raise too_large
    content = bytearray()
    async for chunk in response.aiter_bytes():
        content += chunk
        if len(content) > max_bytes:
            raise too_large
    content_type = response.headers.get("content-type", "text/html")
    media_type = content_type.partition(";")[0].strip().lower()
    return Download(str(url.copy_with(userinfo=b"")), media_type, content_type, bytes(content))
