"""HTTP connections for a model object that is used on several event loops.

An open connection works only on the loop that made it, yet one model is used from the background loop, from successive
`asyncio.run` calls and by its owner. So a model with a default HTTP client is given a new one on each loop. A client of
the user's own cannot be copied, so it is used as it is, and our calls leave no connection open in it.
"""

import asyncio
import socket
import warnings
from collections.abc import AsyncGenerator
from typing import TYPE_CHECKING, Any, TypeAlias
from urllib.request import getproxies
from weakref import WeakKeyDictionary, WeakSet, WeakValueDictionary

from troupeflow.models.certificates import trusted
from troupeflow.state.secrets import remember_secret

if TYPE_CHECKING:
    from httpx2 import AsyncClient

# OpenAI's async client or Anthropic's, which are generated alike but share no class.
SdkClient: TypeAlias = Any

CONNECT_SECONDS = 10
_MOST_CONNECTIONS, _IDLE_SECONDS = 1000, 5
_copies: WeakKeyDictionary[SdkClient, dict[asyncio.AbstractEventLoop, tuple[SdkClient, object]]] = WeakKeyDictionary()
_direct: WeakSet[object] = WeakSet()  # The HTTP clients that `without_proxy` has made.
_last_callers: WeakValueDictionary[int, asyncio.Task[Any]] = WeakValueDictionary()  # By the id of an HTTP client.


def has_proxy() -> bool:
    return bool(getproxies().keys() & {"http", "https", "all"})


def without_proxy() -> dict[str, Any]:
    """`ChatOpenAI`'s settings for a server on this machine, which a proxy named in the environment cannot reach."""
    from openai import DefaultAsyncHttpxClient, DefaultHttpxClient

    _direct.add(http := DefaultAsyncHttpxClient(trust_env=False))
    return {"openai_proxy": None, "http_client": DefaultHttpxClient(trust_env=False), "http_async_client": http}


async def client_for_call(original: SdkClient, *, customized: bool = False, **options: Any) -> SdkClient:
    """A copy of `original` that is safe on this loop, with the SDK's retries off.

    `customized` says that the model has settings of its own in an HTTP client that looks like a default one.
    """
    # A model's fields do not tell, since a user or a subclass may have built the SDK's client.
    own = getattr(original, "_client", original)
    if customized or not (_is_default(own) or own in _direct):
        _warn_if_used_on_another_loop(own)
        return _copy(original, default_headers={"Connection": "close"}, **options)
    loop, by_loop = asyncio.get_running_loop(), _copies.setdefault(original, {})
    if loop not in by_loop:
        for ended in [other for other in list(by_loop) if other.is_closed()]:
            by_loop.pop(ended, None)
        http = _new_client(direct=own in _direct)
        # Asyncio has no hook for a loop's end, except that it finishes open async generators, as it does dropped ones.
        closer = _close_at_end(http)
        by_loop[loop] = _copy(original, http_client=http, **options), closer
        await anext(closer)
    return by_loop[loop][0]


def _is_default(http: object) -> bool:
    """Anthropic's older SDKs are built on `httpx`, and refuse a client of ours in place of theirs."""
    import httpx2

    return isinstance(http, httpx2.AsyncClient) and type(http).__name__.endswith("AsyncHttpxClientWrapper")


def _warn_if_used_on_another_loop(http: object) -> None:
    """Waiting for the other loop instead could deadlock, since its thread may be waiting for this one."""
    if (task := asyncio.current_task()) is None:
        return
    last, _last_callers[id(http)] = _last_callers.get(id(http)), task
    if last and not last.done() and last.get_loop() is not task.get_loop():
        warnings.warn(
            "A model's own async HTTP client is used on the event loops of two threads at once, so a call may hang. "
            "Make a model for each thread, or use the sync methods, such as run().",
            stacklevel=1,
        )


def _copy(original: SdkClient, **options: Any) -> SdkClient:
    remember_secret(getattr(original, "api_key", None) or "")  # The client for Vertex AI has none.
    client = original.copy(max_retries=0, **options)
    if hasattr(original, "project"):
        # Where these are None, `copy` fills them in from OpenAI's variables.
        client.organization, client.project = original.organization, original.project
    return client


def _new_client(direct: bool) -> "AsyncClient":
    """aiohttp takes much less CPU for a request than httpx's own transport, which is kept for its proxies."""
    import aiohttp
    import httpx2
    from httpx_aiohttp.httpx2 import AiohttpTransport

    if has_proxy() and not direct:
        limits = httpx2.Limits(max_connections=_MOST_CONNECTIONS, max_keepalive_connections=100)
        return httpx2.AsyncClient(verify=trusted(), limits=limits, follow_redirects=True)
    connector = aiohttp.TCPConnector(
        ssl=trusted(), limit=_MOST_CONNECTIONS, keepalive_timeout=_IDLE_SECONDS, socket_factory=_kept_alive
    )
    session = aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())
    return httpx2.AsyncClient(transport=AiohttpTransport(verify=trusted(), client=session), follow_redirects=True)


def _kept_alive(address: Any) -> socket.socket:
    """Routers drop a connection that is silent while a model thinks."""
    made = socket.socket(*address[:3])
    made.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    if hasattr(socket, "TCP_KEEPIDLE"):
        made.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 60)
    return made


async def _close_at_end(http: "AsyncClient") -> AsyncGenerator[None]:
    try:
        yield
    finally:
        await http.aclose()
