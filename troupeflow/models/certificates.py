"""The certificates that HTTP clients trust. Reading them blocks the event loop for 30 ms, so it is done once."""

import os
import ssl
import threading
from functools import lru_cache


def trusted() -> ssl.SSLContext:
    return _trusted(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"), threading.get_ident())


@lru_cache(maxsize=16)
def _trusted(file: str | None, folder: str | None, thread: int) -> ssl.SSLContext:
    """Threads share none, since on Windows and macOS a context changes its settings during a handshake."""
    import httpx2

    return httpx2.create_ssl_context()
