"""A run's events to one socket. It reads them from the journal at the client's pace, so it needs no queue."""

import asyncio
import contextlib
from collections import deque

from fastapi import WebSocket, WebSocketDisconnect

from troupeflow.runs.run import Run
from troupeflow.runs.stored_run import journal_of
from troupeflow.serving.run_cache import RunCache
from troupeflow.state.events import Event
from troupeflow.state.text import dumps

_SECONDS_BETWEEN_LOOKS = 1
_EVENTS_A_READ = 32
_TOKENS_KEPT = 2000
"""Tokens are not stored. A client that falls further behind loses the oldest, and has the text when the step ends."""
_ENDINGS = ("run_completed", "run_failed", "run_cancelled")


async def send_events(socket: WebSocket, cache: RunCache, run: Run, after: int, tokens: bool) -> None:
    feed = _Feed(socket, cache, run, after)
    for so_far in cache.activity(run).replies() if tokens else ():
        feed.note(so_far)
    stop_watching = run.watch(feed.note, tokens)
    try:
        await socket.accept()
        with cache.following(run), contextlib.suppress(WebSocketDisconnect):
            sending, listening = asyncio.create_task(feed.send_all()), asyncio.create_task(_until_it_leaves(socket))
            try:
                await asyncio.wait([sending, listening], return_when=asyncio.FIRST_COMPLETED)
            finally:
                has_left = listening.done()
                sending.cancel()
                listening.cancel()
                await asyncio.gather(sending, listening, return_exceptions=True)
            if not has_left:
                sending.result()
                await socket.close()
    finally:
        stop_watching()


async def _until_it_leaves(socket: WebSocket) -> None:
    while (await socket.receive())["type"] != "websocket.disconnect":
        pass


class _Feed:
    def __init__(self, socket: WebSocket, cache: RunCache, run: Run, after: int) -> None:
        self._socket, self._cache, self._run, self._sent = socket, cache, run, after
        self._tokens: deque[Event] = deque(maxlen=_TOKENS_KEPT)
        self._news = asyncio.Event()

    def note(self, event: Event) -> None:
        if event.type == "token":
            self._tokens.append(event)
        self._news.set()

    async def send_all(self) -> None:
        while True:
            self._news.clear()
            events = self._run.events_after(self._sent, _EVENTS_A_READ)
            for event in events:
                await self._send_tokens()
                await self._send(event)
                self._sent = event.seq
            if len(events) == _EVENTS_A_READ:
                await asyncio.sleep(0)  # A send that need not wait gives the loop to no one.
                continue
            await self._send_tokens()
            if not self._has_sent_an_ending():
                await self._news.wait()
            elif await self._has_ended():
                return
            else:  # It was resumed and waits for its turn. Leaving the queue is no event.
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_SECONDS_BETWEEN_LOOKS):
                        await self._news.wait()

    async def _send_tokens(self) -> None:
        while self._tokens and self._tokens[0].seq <= self._sent:
            await self._send(self._tokens.popleft())

    async def _send(self, event: Event) -> None:
        await self._socket.send_text(dumps(event._data()))

    def _has_sent_an_ending(self) -> bool:
        events = journal_of(self._run).ledger.events
        return 0 < len(events) <= self._sent and events[-1]["type"] in _ENDINGS

    async def _has_ended(self) -> bool:
        if await self._cache.is_queued(self._run):
            return False
        if self._run.status != "done":  # It may have left the queue for a worker just now.
            await self._cache.get(self._run.id)
        return len(journal_of(self._run).ledger.events) <= self._sent
