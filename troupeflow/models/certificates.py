"""The certificates that HTTP clients trust. Reading them blocks the event loop for 30 ms, so it is done once."""

import os
import ssl
import threading
from functools import lru_cache


def trusted() -> ssl.SSLContext:
    named = (os.environ.get(name, "") for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"))
    versions = tuple((path, os.path.exists(path) and os.path.getmtime(path)) for path in named)
    return _trusted(versions, threading.get_ident())


@lru_cache(maxsize=16)
def _trusted(versions: object, thread: int) -> ssl.SSLContext:
    """Threads share none, since on Windows and macOS a context changes its settings during a handshake."""
    import httpx2

    return httpx2.create_ssl_context()
