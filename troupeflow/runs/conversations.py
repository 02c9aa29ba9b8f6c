"""Runs as the turns of a conversation. Each names the turn before it, and holds no copy of what was said."""

import contextlib
import logging
import warnings
from collections.abc import AsyncIterator

from langchain_core.runnables import RunnableConfig

from troupeflow.engine.updates import final_state
from troupeflow.journal.journal import Journal
from troupeflow.journal.packing import Record
from troupeflow.journal.store import Store
from troupeflow.runs.setup import Setup
from troupeflow.runs.turn_cache import TurnCache
from troupeflow.state.errors import RunBusy, RunNotFound
from troupeflow.state.messages import load_message
from troupeflow.state.turns import Turn
from troupeflow.state.typed_state import Values
from troupeflow.state.workspace import written_by

# A finished turn never changes, so the next one need not read them all again.
_known = TurnCache()


def turn_of(journal: Journal) -> Turn:
    ledger, creation = journal.ledger, journal.ledger.creation | {"task": journal.ledger.task()}
    steps = {path: (entry, ledger.traces[path].messages) for path, entry in ledger.entries.items()}
    return Turn.of(creation, steps, ledger.ending["value"], ledger.sources)


def link_to(journal: Journal) -> list[object]:
    """With its time, since the id of a deleted run may be used again."""
    return [journal.head.run_id, journal.head.created]


async def earlier_turns(journal: Journal) -> list[Turn]:
    """Oldest first."""
    link, store = journal.ledger.creation.get("previous"), journal.store
    if not (link and store):
        return []
    turns: dict[tuple[str, float], Turn] = {}
    later = (journal.head.run_id, journal.head.created)
    while link:
        # Known also by the turn after it: copies of a store can each finish a paused turn in their own way.
        if (turn := _known.get(before := (store.name, *link, *later))) is None:
            if (earlier := await _opened_or_logged(store, link)) is None:
                break
            _known.keep(before, turn := turn_of(earlier))
        later = (link[0], link[1])
        turns[later], link = turn, turn.previous
    # Any process may have deleted a turn since this one read it.
    created = await store.call(store.creation_times, [run_id for run_id, _ in turns])
    for place, key in enumerate(turns):
        if created.get(key[0]) != key[1] and not await _opened_or_logged(store, list(key)):
            return list(turns.values())[:place][::-1]
    return list(turns.values())[::-1]


async def state_after(last: Journal, setup: Setup) -> tuple[Values, Record]:
    """The typed state that the next turn starts with, and a record of which turns hold other workflows' keys.

    Only a workflow that has a key knows its reducer. So the others cannot work out its value, and pass on a link.
    """
    ledger, state, ours = last.ledger, dict(final_state(setup.execution(last))), setup.schema.hints
    written = (
        key for entry in (ledger.trace("").entry or {}, *ledger.entries.values()) for key, *_ in written_by(entry)
    )
    own = dict.fromkeys([*ledger.creation.get("initial", ()), *written], link_to(last))
    links = ledger.creation.get("keys_in", {}) | own
    for key in (key for key in links if key in ours and key not in own):
        if last.store and (holder := await _opened_or_logged(last.store, links[key])):
            try:
                state |= {name: it for name, it in final_state(setup.execution(holder)).items() if name == key}
            except TypeError:  # Our reducer cannot add what another workflow wrote under the same name.
                warnings.warn(
                    f"the state's key '{key}' starts anew, since an earlier turn gave it another type.", stacklevel=1
                )
    others = {key: link for key, link in links.items() if key not in ours}
    return state, {"keys_in": others} if others else {}


async def opened(store: Store, link: list[object] | None) -> Journal | None:
    with contextlib.suppress(RunNotFound):
        journal = await Journal.open(store, str(link[0])) if link else None
        return journal if journal and link_to(journal) == link else None
    return None


async def _opened_or_logged(store: Store, link: list[object] | None) -> Journal | None:
    if (journal := await opened(store, link)) is None and link:
        logging.getLogger("troupeflow").warning("The turn %r was deleted, so it is forgotten.", link[0])
    return journal


@contextlib.asynccontextmanager
async def next_turn(store: Store, thread: str) -> AsyncIterator[Journal | None]:
    """Holds the thread while a turn is added. Gives its last finished turn: one that failed or died is left out."""
    async with contextlib.AsyncExitStack() as held:
        try:
            await held.enter_async_context(store.leased(f"\x1fthread {thread}"))
        except RunBusy:
            raise RunBusy(f"another turn of the thread '{thread}' is starting", "Wait for it to end.") from None
        heads = await store.call(lambda: store.heads(1, thread=thread))
        last = await Journal.open(store, heads[0].run_id) if heads else None
        if last and last.ledger.status != "done":
            await refuse_if_open(last)
            if last.ledger.status == "running":
                warnings.warn(
                    f"the thread '{thread}' leaves out its last turn, run '{last.head.run_id}', whose process died or "
                    "lost the store. What its tools did may be done again. To keep such a turn, resume it first.",
                    stacklevel=1,
                )
            last = await _opened_or_logged(store, last.ledger.creation.get("previous"))
        yield last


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


def warn_of_repeated_turn(creation: Record, last: Journal) -> None:
    asked = [str(load_message(it).text) for it in creation["conversation"] if it["type"] == "human"]
    if asked and asked[-1] == last.ledger.creation["task"]:
        warnings.warn(
            "the task's messages repeat the conversation's last turn, so the model gets it twice. "
            "Pass only the new message, since the earlier turns are stored.",
            stacklevel=1,
        )


def warn_of_thread_id(config: RunnableConfig | None) -> None:
    if "thread_id" in (config or {}).get("configurable", {}):
        warnings.warn("a thread_id in config= gives a run no memory. For a conversation, pass thread=.", stacklevel=1)
