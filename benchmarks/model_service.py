"""A chat endpoint on loopback that costs next to nothing, in a process of its own. Model "slow" takes 0.2 s."""

import asyncio
import contextlib
import json
import re
import subprocess
import sys

SLOW_SECONDS = 0.2
REPLY = "The quick brown fox jumps over the lazy dog."
_BODY = json.dumps(
    {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1,
        "model": "stand-in",
        "choices": [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": REPLY}}],
        "usage": {"prompt_tokens": 20, "completion_tokens": 10, "total_tokens": 30},
    }
).encode()
TOKENS = 1000


def _event(delta, finish_reason=None):
    choices = [{"index": 0, "delta": delta, "finish_reason": finish_reason}]
    chunk = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "stand-in"}
    return f"data: {json.dumps(chunk | {'choices': choices})}\n\n".encode()


_STREAM = (
    _event({"role": "assistant"}) + _event({"content": "word."}) * TOKENS + _event({}, "stop") + b"data: [DONE]\n\n"
)


async def _serve():
    calls = 0

    async def connection(reader, writer):
        nonlocal calls
        with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError), contextlib.closing(writer):
            while head := await reader.readuntil(b"\r\n\r\n"):
                if head.startswith(b"GET"):
                    body = str(calls).encode()
                else:
                    asked = await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
                    calls, body = calls + 1, _BODY
                    body = _STREAM if re.search(rb'"stream": ?true', asked) else body
                    if b'"slow"' in asked:
                        await asyncio.sleep(SLOW_SECONDS)
                kind = b"text/event-stream" if body is _STREAM else b"application/json"
                writer.write(
                    b"HTTP/1.1 200 OK\r\ncontent-type: %s\r\ncontent-length: %d\r\n\r\n%s" % (kind, len(body), body)
                )

    server = await asyncio.start_server(connection, "127.0.0.1", 0, backlog=4096)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1", flush=True)
    await server.serve_forever()


@contextlib.contextmanager
def model_service():
    """Gives its base URL. A GET of it answers with the number of calls so far."""
    with subprocess.Popen([sys.executable, __file__], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()


if __name__ == "__main__":
    asyncio.run(_serve())
