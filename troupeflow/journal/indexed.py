"""Heads found through indexes of our own on LangGraph's `checkpoints` table, which SQLite and PostgreSQL share.

The database keeps them true, whichever release writes. A query uses one index, which also gives the order, so that no
planner has a choice to get wrong. `Store.heads` applies the other filters.
"""

from collections.abc import Iterator
from typing import Any

from langgraph.checkpoint.base import CheckpointTuple

from troupeflow.journal.head import as_copied
from troupeflow.journal.store import HEADS, THREAD_PREFIX, Store, address

# Those that pick the fewest runs come first. `task` is indexed only for heads that have no `task_key`.
_FIELDS = ("parent", "thread", "task_key", "task", "reason", "status", "workflow")
_LONGEST_PAGE = 1000
_MOST_VALUES = 500  # An old SQLite takes 999 in a query.


class IndexedStore(Store):
    keeps_history = True
    placeholder: str

    def _field(self, name: str) -> str:
        """The SQL for a field of a checkpoint's metadata."""
        raise NotImplementedError

    def _select(self, clauses: str, values: list[str]) -> list[tuple[str, str, Any, Any]]:
        """Each row's thread, id, checkpoint and metadata."""
        raise NotImplementedError

    def _indexes(self) -> dict[str, str]:
        """Each one's name, and the statement that makes it."""
        columns = {name: f"({self._field(name)}), checkpoint_id" for name in _FIELDS} | {"age": "checkpoint_id"}
        return {
            f"troupeflow_by_{name}": f"CREATE INDEX IF NOT EXISTS troupeflow_by_{name} "
            f"ON checkpoints ({indexed}) WHERE {self._rows_of(name)}"
            for name, indexed in columns.items()
        }

    def _rows_of(self, index: str) -> str:
        conditions = [f"checkpoint_ns = '{HEADS}'"]
        conditions += [f"{self._field(index)} IS NOT NULL"] if index in _FIELDS else []
        conditions += [f"{self._field('task_key')} IS NULL"] if index == "task" else []
        return " AND ".join(conditions)

    def _stored_heads(self, run_ids: list[str]) -> dict[str, CheckpointTuple]:
        threads, found = [THREAD_PREFIX + run_id for run_id in run_ids], dict[str, CheckpointTuple]()
        for start in range(0, len(threads), _MOST_VALUES):
            some = threads[start : start + _MOST_VALUES]
            clauses = f"WHERE checkpoint_ns = '{HEADS}' AND thread_id IN ({', '.join([self.placeholder] * len(some))})"
            for thread, cursor, checkpoint, metadata in self._select(clauses, some):
                run_id = thread.removeprefix(THREAD_PREFIX)
                found[run_id] = CheckpointTuple(address(run_id, HEADS, cursor), checkpoint, metadata)
        return found

    def _newest_first(self, limit: int | None, before: str | None, equal: dict[str, str]) -> Iterator[CheckpointTuple]:
        usable = (name for name in _FIELDS if as_copied(equal.get(name)))
        index = next((name for name in usable if name != "task" or equal.get("task_key") == ""), "age")
        wanted = {} if index == "age" else {f"{self._field(index)} =": as_copied(equal[index])}
        size = min(limit or _LONGEST_PAGE, _LONGEST_PAGE)
        while True:
            tests = wanted | ({"checkpoint_id <": before} if before else {})
            where = " AND ".join([self._rows_of(index), *(f"{test} {self.placeholder}" for test in tests)])
            rows = self._select(f"WHERE {where} ORDER BY checkpoint_id DESC LIMIT {size}", list(tests.values()))
            for thread, before, checkpoint, metadata in rows:
                if thread.startswith(THREAD_PREFIX):
                    place = address(thread.removeprefix(THREAD_PREFIX), HEADS, before)
                    yield CheckpointTuple(place, checkpoint, metadata)
            if len(rows) < size:
                return
            size = min(size * 4, _LONGEST_PAGE)
