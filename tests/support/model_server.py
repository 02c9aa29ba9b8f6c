"""A loopback server that speaks OpenAI's chat protocol as a given provider does.

    with ModelServer(reply=lambda request: "Hello", provider="deepseek") as server:
        model = server.model()            # a ChatOpenAI pointed at it; or setenv(server.environment)
        ...
        server.requests[0]["messages"]

`reply` gets each `Request` and returns text, a dict (sent as JSON text), a `Say` or a `Refuse`. It may also be one such
value, or a list of them to give in order. `server.fail(Refuse(429), ...)` puts errors ahead of the next replies.
"""

import itertools
import json
import re
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.provider_rules import (
    REASONING_FIELD,
    UNNAMED,
    Refuse,
    objection,
    overflow,
    reasoning_details,
    signature,
)

__all__ = ["ModelServer", "Refuse", "Request", "Say", "Slowly", "stream_of", "whole"]
CHARACTERS_A_TOKEN = 4
_used_ports = set()


@dataclass
class Say:
    """A reply. Each of `calls` is (name, arguments), with the arguments a dict or raw text.

    With `finish=None` a stream just stops. `usage` is True to count it, False to leave it out, or the object to send.
    """

    text: str = ""
    calls: list = field(default_factory=list)
    reasoning: str = ""
    finish: str | None = "stop"
    usage: bool | dict = True
    call_id: str | None = None
    delay: float = 0


@dataclass
class Slowly:
    """What `whole` or `stream_of` gave, with a pause of so many seconds before each of its first events."""

    answer: Refuse
    pauses: list


class Request(dict):
    """A request's JSON body, with its `headers`, its `path` and the client's `port`."""

    @property
    def text(self):
        return "\n".join(str(message.get("content") or "") for message in self["messages"])

    @property
    def tool_names(self):
        return [tool["function"]["name"] for tool in self.get("tools", ())]

    @property
    def tool_results(self):
        return [message["content"] for message in self["messages"] if message["role"] == "tool"]


class ModelServer:
    """`requests` holds all that came, `refusals` the errors sent, and the two token counts the usage told."""

    def __init__(
        self, reply="Hello.", provider="openai", *, key=None, window=None, usage_in_every_chunk=False, tls=None
    ):
        self.reply, self.provider, self.key, self.window = reply, provider, key, window
        self.usage_in_every_chunk, self.tls = usage_in_every_chunk, tls
        self.requests, self.refusals, self.connections = [], [], set()
        self.input_tokens = self.output_tokens = 0
        self._failures, self._reasoned_calls = [], {}
        self._ids, self._turns, self._lock = itertools.count(1), itertools.count(), threading.Lock()

    def __enter__(self):
        # Clients remember what an address has refused, so no two servers may share one.
        while (http := _Listener(("127.0.0.1", 0), _Handler)).server_port in _used_ports:
            http.server_close()
        _used_ports.add(http.server_port)
        self._http = http
        self._http.owner = self
        if self.tls:
            http.socket = self.tls.wrap_socket(http.socket, server_side=True)
        self.url = f"{'https' if self.tls else 'http'}://127.0.0.1:{self._http.server_port}/v1"
        threading.Thread(target=self._http.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    @property
    def environment(self):
        """The variables that make this server the default model."""
        name = "openai" if self.provider in UNNAMED else self.provider
        prefix = name.upper()
        return {
            "TROUPEFLOW_MODEL": f"{name}:test-model",
            f"{prefix}_BASE_URL": self.url,
            f"{prefix}_API_KEY": self.key or "test-key",
        }

    def model(self, **settings):
        from langchain_openai import ChatOpenAI

        return ChatOpenAI(**{"model": "test-model", "base_url": self.url, "api_key": self.key or "test-key"} | settings)

    def fail(self, *refusals):
        self._failures.extend(refusals)

    def answer(self, request):
        with self._lock:
            self.requests.append(request)
            if self._failures:
                return self._failures.pop(0)
        given_key = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if not request.path.partition("?")[0].endswith("/chat/completions") or not request.path.startswith("/v1/"):
            return Refuse(404, body="404 page not found")
        if self.key and given_key != self.key:
            if self.provider == "gemini":
                return Refuse(400, "API key not valid. Please pass a valid API key.", 400)
            return Refuse(401, f"Incorrect API key provided: {given_key}.", "invalid_api_key")
        if reason := objection(self.provider, request, self._reasoned_calls):
            return Refuse(400, reason)
        if self.window and (tokens := _tokens(request.text)) > self.window:
            return overflow(self.provider, tokens, self.window)
        reply = self.reply
        if isinstance(reply, list):
            turn = next(self._turns)
            reply = reply[turn] if turn < len(reply) else Refuse(400, f"the script has only {len(reply)} replies")
        if callable(reply):
            reply = reply(request)
        if isinstance(reply, dict):
            reply = json.dumps(reply, ensure_ascii=False)
        return Say(reply) if isinstance(reply, str) else reply

    def message(self, request, say):
        """The assistant message for `say`, its finish reason and its usage."""
        cap = request.get("max_tokens")
        if self.provider in ("openai", "vllm"):
            cap = request.get("max_completion_tokens", cap)
        text = say.text[: cap and cap * CHARACTERS_A_TOKEN]
        finish = "length" if text != say.text else "tool_calls" if say.calls and say.finish == "stop" else say.finish
        message = {"role": "assistant", "content": text or (None if say.calls else "")}
        if say.reasoning and self.provider in REASONING_FIELD:
            message[REASONING_FIELD[self.provider]] = say.reasoning
        for name, arguments in say.calls:
            call_id = f"call_{next(self._ids)}" if say.call_id is None else say.call_id
            arguments = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
            function = {"name": name, "arguments": arguments}
            message.setdefault("tool_calls", []).append({"id": call_id, "type": "function", "function": function})
            self._reasoned_calls[call_id] = say.reasoning
        if self.provider == "gemini" and say.calls:
            message["tool_calls"][0]["extra_content"] = signature(message["tool_calls"][0]["id"])
            finish = say.finish
        if self.provider == "openrouter" and say.reasoning:
            message["reasoning_details"] = reasoning_details(say.reasoning)
        if not say.usage or (request.get("stream") and not request.get("stream_options", {}).get("include_usage")):
            return message, finish, None
        spent = {"prompt_tokens": _tokens(request.text), "completion_tokens": _tokens(text) + 5 * len(say.calls)}
        usage = spent | {"total_tokens": sum(spent.values())} if say.usage is True else say.usage
        thinking = _tokens(say.reasoning) if self.provider == "gemini" and say.usage is True else 0
        if thinking:
            usage["total_tokens"] += thinking
        with self._lock:
            self.output_tokens += thinking
            self.input_tokens += usage.get("prompt_tokens") or 0
            self.output_tokens += usage.get("completion_tokens") or 0
        return message, finish, usage

    def deltas(self, message):
        yield {"role": "assistant", "content": ""}
        for name in ("reasoning_content", "reasoning", "content"):
            yield from ({name: piece} for piece in _pieces(message.get(name) or ""))
        if details := message.get("reasoning_details"):
            text, encrypted = details
            pieces = [text | {"text": piece, "signature": ""} for piece in _pieces(text["text"])]
            yield from ({"reasoning_details": [part]} for part in (*pieces, text | {"text": ""}, encrypted))
        for index, call in enumerate(message.get("tool_calls", ())):
            if self.provider == "gemini":
                yield {"tool_calls": [call]}  # Whole, and with no index.
                continue
            if self.provider == "ollama":
                # Whole calls, which some releases all number 0.
                yield {"tool_calls": [call | {"index": 0}]}
                continue
            yield {"tool_calls": [call | {"index": index, "function": call["function"] | {"arguments": ""}}]}
            for piece in _pieces(call["function"]["arguments"]):
                yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}


def _tokens(text):
    return -(-len(text) // CHARACTERS_A_TOKEN)


def _pieces(text):
    return [text[start : start + CHARACTERS_A_TOKEN] for start in range(0, len(text), CHARACTERS_A_TOKEN)]


class _Listener(ThreadingHTTPServer):
    request_queue_size = 2048


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def log_message(self, *_):
        pass

    def handle(self):
        self.server.owner.connections.add(self.connection)
        # A client that cancels just hangs up.
        with suppress(ConnectionError):
            super().handle()
        self.server.owner.connections.discard(self.connection)

    def finish(self):
        with suppress(ConnectionError):
            super().finish()

    def do_POST(self):
        owner, length = self.server.owner, int(self.headers["Content-Length"])
        body = self.rfile.read(length)
        if len(body) < length:
            raise ConnectionResetError
        request = Request(json.loads(body))
        request.headers, request.path, request.port = self.headers, self.path, self.client_address[1]
        answer = owner.answer(request)
        if isinstance(answer, Slowly):
            self._send_slowly(answer.answer, answer.pauses)
            return
        if isinstance(answer, Refuse):
            owner.refusals.append(answer)
            error = {"message": answer.message, "type": answer.type, "code": answer.code} | answer.extra
            body = [{"error": error}] if owner.provider == "gemini" else {"error": error}
            self._send(answer.status, body if answer.body is None else answer.body, answer.headers)
            return
        time.sleep(answer.delay)
        message, finish, usage = owner.message(request, answer)
        head = {"id": f"chatcmpl-{len(owner.requests)}", "created": 1, "model": request["model"]}
        if request.get("stream"):
            self._stream(head | {"object": "chat.completion.chunk"}, message, finish, usage)
        else:
            choice = {"index": 0, "message": message, "finish_reason": finish}
            self._send(200, head | {"object": "chat.completion", "choices": [choice], "usage": usage}, {})

    def _send(self, status, body, headers):
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        kind = "text/html" if isinstance(body, str) else "application/json"
        for name, value in ({"Content-Type": kind, "Content-Length": len(data)} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def _send_slowly(self, answer, pauses):
        self.send_response(answer.status)
        for name, value in (answer.headers | {"Content-Length": len(answer.body.encode())}).items():
            self.send_header(name, str(value))
        self.end_headers()
        for event, pause in zip(
            re.split("(?<=\n\n)", answer.body), itertools.chain(pauses, itertools.repeat(0)), strict=False
        ):
            time.sleep(pause)
            self.wfile.write(event.encode())
            self.wfile.flush()

    def _stream(self, head, message, finish, usage):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        running = {"usage": usage} if self.server.owner.usage_in_every_chunk else {}
        for delta in self.server.owner.deltas(message):
            self._event(json.dumps(head | running | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}))
        if finish:
            self._event(json.dumps(head | {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]}))
            if usage:
                self._event(json.dumps(head | {"choices": [], "usage": usage}))
            self._event("[DONE]")
        self.wfile.write(b"0\r\n\r\n")

    def _event(self, data):
        event = f"data: {data}\n\n".encode()
        self.wfile.write(b"%x\r\n%b\r\n" % (len(event), event))
        self.wfile.flush()


def whole(body, status=200):
    """Any JSON as the answer, for `fail`, which takes a request to any path."""
    return Refuse(status, body=json.dumps(body), headers={"Content-Type": "application/json"})


def stream_of(*events):
    lines = (f"event: {it.get('type')}\n" * ("type" in it) + f"data: {json.dumps(it)}\n\n" for it in events)
    return Refuse(200, body="".join(lines), headers={"Content-Type": "text/event-stream"})
