"""Starts calls that come at the same moment one after another, with no wait in between.

Asyncio takes each task a little further in turn. So a hundred requests would all leave only when the last was ready,
and their replies would all have to be read at once.
"""

import asyncio
from collections import deque
from weakref import WeakKeyDictionary

# A longer line moves faster, so that a loop which is busy with other work still gets through it.
_SHARE_EACH_TURN = 32
_lines: WeakKeyDictionary[asyncio.AbstractEventLoop, deque[asyncio.Future[None]]] = WeakKeyDictionary()


async def wait_for_turn() -> None:
    loop = asyncio.get_running_loop()
    if (line := _lines.get(loop)) is None:
        _lines[loop] = deque()
        loop.call_soon(_move_on, loop)
    else:
        line.append(turn := loop.create_future())
        await turn


def _move_on(loop: asyncio.AbstractEventLoop) -> None:
    if not (line := _lines[loop]):
        del _lines[loop]
        return
    for _ in range(1 + len(line) // _SHARE_EACH_TURN):
        if not (turn := line.popleft()).done():
            turn.set_result(None)
    loop.call_soon(_move_on, loop)
