"""Removes old runs. A fork holds its own copy of all that it inherited, so it outlives its parent."""

import uuid
from collections.abc import Iterator

from troupeflow.journal.store import Store
from troupeflow.state.errors import RunBusy

_PAGE = 1000


def delete_if_older(store: Store, moment: float) -> Iterator[tuple[str, bool]]:
    """Each run that was last stored before `moment`, with whether it was deleted. One that is being driven is not."""
    # While any lease is held, SQLite's store does not sync its file after each run.
    store.wait_for(store.take, name := uuid.uuid4().hex, holder := object())
    try:
        before = None
        while heads := store.wait_for(store.heads, _PAGE, before):
            before = heads[-1].cursor
            for run_id in (head.run_id for head in heads if head.updated < moment):
                try:
                    if store.wait_for(_delete, store, run_id, moment):
                        yield run_id, True
                except RunBusy:
                    yield run_id, False
    finally:
        store.wait_for(store.release, name, holder)


def _delete(store: Store, run_id: str, moment: float) -> bool:
    with store.holding(run_id):
        head = store.head(run_id)  # It may have been resumed or deleted since it was listed.
        if is_old := bool(head and head.updated < moment):
            store.erase(run_id)
    return is_old
