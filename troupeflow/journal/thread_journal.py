"""The journal of a compiled graph, kept in a namespace of the graph's own thread.

Each record belongs to the node's task that made it, and each task names the superstep before its own. So the records
of any checkpoint are those of its own history: a resumed task finds what it has paid for, and a replayed one does not.
"""

import asyncio
import json
import re
import uuid
from collections import defaultdict
from collections.abc import Iterable
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointMetadata, CheckpointTuple

from troupeflow.journal.journal import Journal, Unwritable
from troupeflow.journal.packing import Packer, Record
from troupeflow.journal.store import FORMAT, Head, Store, anchor
from troupeflow.state.errors import StoreError
from troupeflow.state.text import dumps, shorten
from troupeflow.state.values import fingerprint

_ANCHOR = "00000000-0000-6000-8000-000000000000"
_NO_CHECKPOINT = "00000000-0000-6000-8000-000000000001"
_RUN_ID = re.compile("[0-9a-f]{20}")


@dataclass(eq=False)
class Task:
    """One node's turn. `notes` are about the node, and no part of the ledger."""

    id: str
    notes: dict[str, Any] = field(default_factory=dict)
    is_new: bool = True
    replaying: bool = False
    """Its pattern was started again, so steps that earlier tasks did still stand."""
    waiting: list[str] = field(default_factory=list)
    packer: Packer = field(default_factory=Packer)
    loaded: list[Record] = field(default_factory=list)
    """Its records from earlier calls."""


current_task: ContextVar[Task] = ContextVar("troupeflow_task")


class ThreadJournal(Journal):
    def __init__(self, head: Head, saver: BaseCheckpointSaver[Any] | None, thread_id: str) -> None:
        super().__init__(head)
        self._saver = saver
        place = {"thread_id": thread_id, "checkpoint_ns": f"troupeflow:{head.run_id}"}
        self._place: RunnableConfig = {"configurable": place}
        self._anchor: RunnableConfig = {"configurable": place | {"checkpoint_id": _ANCHOR}}
        self._rows = -1
        self._lines: list[tuple[str, str]] = []
        """What was stored before this invocation, each with its task."""
        self.links: dict[str, Record] = {}
        """The first record of each task whose records have not been applied. It says where the task stands."""
        self._tasks: dict[str, Task] = {}
        self.asking: dict[Task, None] = {}
        """The tasks in the ledger that have asked or failed, oldest first."""
        self.newest: dict[str | None, str] = {}
        """By the task around it: the newest stored superstep of a graph."""
        self._values: dict[str, Any] = {}
        self._unwritten: list[str] = []
        self._writing = asyncio.Lock()

    @classmethod
    async def find(cls, store: Store, run_id: str) -> Journal | None:
        """A copy of a compiled graph's run, as of its newest task."""
        wanted = {"troupeflow": "thread", "troupeflow_run": run_id}
        if not _RUN_ID.fullmatch(run_id):
            return None
        if not (found := await store.call(lambda: list(store.saver.list(None, filter=wanted)))):
            return None
        journal = cls(Head(run_id=run_id, workflow="", task="", created=0), None, "")
        store.attempt(journal._take, found[0])
        store.attempt(journal.load, journal.links[journal._lines[-1][0]]["superstep"])
        journal.head = journal.head.model_copy(update={"workflow": cast(Record, found[0].metadata)["workflow"]})
        return journal.scratch_copy()

    async def read(self) -> None:
        if self._saver and (found := await self._saver.aget_tuple(self._anchor)):
            self._take(found)

    def load(self, *supersteps: str | None) -> None:
        """Apply the records of these supersteps, of all before them, and of all inside those."""
        members, inner = defaultdict(list), defaultdict(list)
        for name, link in self.links.items():
            members[link["superstep"]].append(name)
            inner[link["inside"]].append(link["superstep"])
        wanted, work = set(), list(supersteps)
        while work:
            for name in members.pop(work.pop(), ()):
                wanted.add(name)
                work += [self.links[name]["after"], *inner[name]]
        for name, line in self._lines:
            if name in wanted:
                task = self._tasks.setdefault(name, Task(name, is_new=False))
                task.loaded.append(self._apply_line(task, line))
        self._lines = [(name, line) for name, line in self._lines if name not in wanted]
        self.links = {name: link for name, link in self.links.items() if name not in wanted}
        self.announced = len(self.ledger.events)

    def open_task(self, name: str, superstep: str, after: str | None, inside: str | None, known: Iterable[Any]) -> Task:
        """`known` are values that earlier tasks have stored, and that this one's records may therefore refer to."""
        if any(link["superstep"] in (superstep, after) for link in self.links.values()):
            self.load(superstep, after)
        if name in self._tasks:
            self._tasks[name].is_new = False
            if self._tasks[name].notes.get("failed"):
                self.note(self._tasks[name], failed=False)
        else:
            shared = [key for key in map(fingerprint, known) if key in self._values] if self._saver else []
            link = {"superstep": superstep, "after": after, "inside": inside, "shared": shared}
            self._tasks[name] = Task(name)
            self.note(self._tasks[name], **link)
        return self._tasks[name]

    @cached_property
    def stored(self) -> dict[str, list[Record]]:
        """Each earlier task's records, applied or not. The first is its link. Values may still be packed."""
        stored = {name: task.loaded for name, task in self._tasks.items() if task.loaded}
        for name, line in self._lines:
            stored.setdefault(name, []).append(json.loads(line))
        return stored

    def links_at(self, place: str) -> dict[str, Record]:
        """The `links` of the tasks that asked or failed at this node."""
        return {name: self.links[name] for name in self._stopped_at.get(place, ()) if name in self.links}

    @cached_property
    def _stopped_at(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for name, records in self.stored.items():
            for place in {it["place"] for it in records if it["type"] == "task" and "place" in it}:
                found[place].append(name)
        return found

    def records_of(self, name: str) -> list[Record]:
        packer = self._packer_for(self.links[name])
        return [packer.unpack(line) for owner, line in self._lines if owner == name]

    def _packer_for(self, link: Record) -> Packer:
        packer = Packer()
        for key in link["shared"]:
            packer.pack({"type": "created", "task": self._values[key]})
        return packer

    def note(self, task: Task, **notes: Any) -> None:
        line = dumps({"type": "task", **notes})
        self._apply_line(task, line)
        self._queue(task, line)

    def waits_for(self, question_id: str) -> None:
        current_task.get().waiting.append(question_id)

    async def flush(self) -> None:
        if self._unwritten or self._writing.locked():
            await asyncio.shield(self._write_all())
        if self._broken:
            raise Unwritable(self._broken)

    def _send(self, record: Record) -> None:
        self._announce([record])
        if self._saver:
            self._queue(task := current_task.get(), task.packer.pack(record))
            self._keep_values(record)

    def _queue(self, task: Task, line: str) -> None:
        if self._saver:
            self._unwritten.append(f"{task.id} {line}")

    async def _write_all(self) -> None:
        async with self._writing:
            lines, self._unwritten = self._unwritten, []
            if self._saver is None or self._broken or not lines:
                return
            try:
                if self._rows < 0:
                    await self._put_anchor(self._saver)
                self._rows += 1
                # Two branches of a thread can be run at once, and then count the same numbers.
                row = f"{self._rows:08d}-{uuid.uuid4().hex[:8]}"
                await self._saver.aput_writes(self._anchor, [("records", "\n".join(lines))], row)
            except StoreError as error:
                self._broken = error
            except Exception as error:
                cause = f"cannot use the checkpointer: {shorten(str(error) or type(error).__name__, 200)}"
                self._broken = StoreError(cause, "Check it, then resume the thread.", fatal=True)
                self._broken.__cause__ = error

    async def _put_anchor(self, saver: BaseCheckpointSaver[Any]) -> None:
        """The checkpoint whose pending writes are the records."""
        about = {"troupeflow": "thread", "troupeflow_run": self.head.run_id, "format": FORMAT}
        metadata = cast(CheckpointMetadata, about | {"workflow": self.head.workflow})
        await saver.aput(self._place, anchor(_ANCHOR), metadata, {})
        # A shallow saver gives its one checkpoint for any id. The workspace is stored as changes, so it would be lost.
        if await saver.aget_tuple({"configurable": self._place["configurable"] | {"checkpoint_id": _NO_CHECKPOINT}}):
            cause = "the checkpointer keeps only the newest checkpoint of a thread, so it would lose the workspace"
            raise StoreError(cause, "Give a checkpointer that is not shallow.", fatal=True)

    def _take(self, found: CheckpointTuple) -> None:
        if (written := cast(Record, found.metadata)["format"]) > FORMAT:
            raise StoreError(f"this thread is stored in format {written}, which is newer", "Upgrade troupeflow.")
        self._rows = 0
        for row, _, text in sorted(found.pending_writes or (), key=lambda write: write[0]):
            self._rows = int(row.partition("-")[0])
            for name, _, line in (each.partition(" ") for each in text.split("\n")):
                self._lines.append((name, line))
                if name not in self.links:
                    self.links[name] = json.loads(line)
                self.newest[self.links[name]["inside"]] = self.links[name]["superstep"]

    def _apply_line(self, task: Task, line: str) -> Record:
        record = task.packer.unpack(line)
        if record["type"] == "task":
            task.notes |= record
            task.packer = self._packer_for(record) if "shared" in record else task.packer
            self.asking |= {task: None} if "place" in record else {}
            return record
        if "seq" in record:  # Counted again, since other branches' events are left out.
            record["seq"] = len(self.ledger.events) + 1
        self.ledger.apply(record)
        self._keep_values(record)
        return record

    def _keep_values(self, record: Record) -> None:
        if record["type"] in ("created", "step_completed"):
            value = record["task" if record["type"] == "created" else "value"]
            self._values[fingerprint(value)] = value
