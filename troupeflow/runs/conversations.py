"""Runs as the turns of a conversation. Each names the turn before it, and holds no copy of what was said."""

import asyncio
import contextlib
import logging
import warnings
import weakref
from collections import OrderedDict
from collections.abc import AsyncIterator

from langchain_core.runnables import RunnableConfig

from troupeflow.journal.journal import Journal
from troupeflow.journal.store import Store
from troupeflow.state.errors import RunBusy, RunNotFound
from troupeflow.state.turns import Turn

_MOST_KEPT = 2000
# A finished turn never changes, so the next one need not read them all again.
_known: "weakref.WeakKeyDictionary[Store, OrderedDict[tuple[str, float], Turn]]" = weakref.WeakKeyDictionary()


def turn_of(journal: Journal) -> Turn:
    ledger, creation = journal.ledger, journal.ledger.creation | {"task": journal.ledger.task()}
    steps = {path: (entry, ledger.traces[path].messages) for path, entry in ledger.entries.items()}
    return Turn.of(creation, steps, ledger.ending["value"], ledger.sources)


def link_to(journal: Journal) -> list[object]:
    """With its time, since the id of a deleted run may be used again."""
    return [journal.head.run_id, journal.head.created]


async def earlier_turns(journal: Journal) -> list[Turn]:
    """Oldest first."""
    turns: list[Turn] = []
    link, store = journal.ledger.creation.get("previous"), journal.store
    while link and store:
        known = _known.setdefault(store, OrderedDict())
        if (turn := known.get(key := (link[0], link[1]))) is None:
            if (earlier := await opened(store, link)) is None:
                logging.getLogger("troupeflow").warning("The turn %r was deleted, so it is forgotten.", link[0])
                break
            turn = known[key] = turn_of(earlier)
            if len(known) > _MOST_KEPT:
                known.popitem(last=False)
        turns.append(turn)
        link = turn.previous
    return turns[::-1]


async def opened(store: Store, link: list[object] | None) -> Journal | None:
    with contextlib.suppress(RunNotFound):
        journal = await Journal.open(store, str(link[0])) if link else None
        return journal if journal and link_to(journal) == link else None
    return None


@contextlib.asynccontextmanager
async def next_turn(store: Store, thread: str) -> AsyncIterator[Journal | None]:
    """Holds the thread while a turn is added. Gives its last finished turn: one that failed is left out."""
    lease, holder = f"\x1fthread {thread}", object()  # No run's id can look like this.
    try:
        await store.call(store.take, lease, holder)
    except RunBusy:
        raise RunBusy(f"another turn of the thread '{thread}' is starting", "Wait for it to end.") from None
    try:
        heads = await store.call(lambda: store.heads(1, thread=thread))
        last = await Journal.open(store, heads[0].run_id) if heads else None
        if last and last.ledger.status != "done":
            await refuse_if_open(last)
            last = await opened(store, last.ledger.creation.get("previous"))
        yield last
    finally:
        await asyncio.shield(store.call(store.release, lease, holder))


async def refuse_if_open(turn: Journal) -> None:
    ledger, store, run_id = turn.ledger, turn.store, turn.head.run_id
    is_running = ledger.status == "running" and (store is None or await store.call(store.is_driven, run_id))
    if is_running or ledger.status in ("ready", "paused"):
        doing = "waits for an answer" if ledger.pending() else f"is {ledger.status}"
        raise RunBusy(f"the thread's last turn, run '{run_id}', {doing}", "Finish that run, or cancel it.")


def warn_of_later_turns(turn: Journal, last: Journal) -> None:
    """Going on from a fork is meant to leave the thread's other turns behind."""
    if last.ledger.status == "done" and last.head.run_id != turn.head.run_id and not turn.head.parent:
        warnings.warn(
            f"run '{turn.head.run_id}' is not the last turn of its conversation, which now forgets the turns after it. "
            f"To keep them, follow up on the last turn, such as run '{last.head.run_id}'.",
            stacklevel=1,
        )


def warn_of_thread_id(config: RunnableConfig | None) -> None:
    if "thread_id" in (config or {}).get("configurable", {}):
        warnings.warn("a thread_id in config= gives a run no memory. For a conversation, pass thread=.", stacklevel=1)
