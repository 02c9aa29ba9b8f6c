"""One execution of a workflow, which can be stepped, resumed, forked and cancelled."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Coroutine, Generator, Iterable, Mapping
from typing import Any, Literal, Never, Self, TypeVar, Unpack, cast

from troupeflow.engine.outcomes import run_failed
from troupeflow.engine.updates import final_state
from troupeflow.journal.background import blocking, iterate
from troupeflow.journal.journal import Journal
from troupeflow.journal.opening import Checkpointer, aopen_store, refuse_blocked_saver
from troupeflow.journal.packing import Record
from troupeflow.journal.store import Store
from troupeflow.journal.thread_journal import ThreadJournal
from troupeflow.runs import changes, conversations, forking, tasks
from troupeflow.runs.edited_instructions import edited_by_hand, instructions_at, with_instructions
from troupeflow.runs.reuse import newest_on_task, warn_of_kept, warn_of_uncompared
from troupeflow.runs.runner import Runner
from troupeflow.runs.setup import Flow, Live, Setup
from troupeflow.runs.stored_run import Output, StoredRun
from troupeflow.state.errors import RunBusy, StoreError, UsageError, missing_extra
from troupeflow.state.events import Event
from troupeflow.state.outline import Outline, described_as
from troupeflow.state.text import shorten
from troupeflow.state.usage import Budget

T = TypeVar("T")

Answers = Mapping[str, Mapping[str, Any]]


class Run(StoredRun[Output]):
    """One execution of a workflow on a task. You get one from a workflow's `run`, `start`, `batch` or `load`."""

    def __init__(self, setup: Setup, journal: Journal) -> None:
        super().__init__(journal)
        self._driver = Runner(setup, journal)
        self._assumed = changes.assumed(journal.ledger, setup)
        self._stale_told: set[str] | None = None
        self._forks_go_to = journal.store
        self._next_turn: Journal | None = None

    @classmethod
    async def create(
        cls,
        flow: Flow,
        task: Any,
        *,
        checkpointer: Checkpointer = None,
        run_id: str | None = None,
        budget: Budget | None = None,
        initial: Mapping[str, Any] | None = None,
        reuse: bool = False,
        thread: str | None = None,
        recipe: dict[str, Any] | None = None,
        sample: str = "",
        **live: Unpack[Live],
    ) -> Self:
        """Store a new run. `Workflow.start` calls this. `reuse` forks only a run of the same `sample`."""
        setup = flow.setup(**live)
        creation = tasks.creation_record(task) | tasks.checked_initial(setup.schema, initial or {}, {})
        creation |= {"sample": sample} if sample else {}
        limits, records = [] if budget is None else [tasks.budget_record(budget)], [creation]
        head = tasks.new_head(flow.name, creation, run_id, recipe)
        store = None if checkpointer is None else await aopen_store(checkpointer)
        if thread is not None:
            if store is None or reuse:
                wrong = "cannot go with reuse=True" if reuse else "needs a checkpointer to keep its turns in"
                raise UsageError(f"thread= {wrong}", "Without one, call run.follow_up(task)." * (not reuse))
            async with conversations.next_turn(store, tasks.checked_id(thread, "a thread's name")) as last:
                return await cls._turn(setup, [creation, *limits], thread, last, store, run_id, recipe, initial)
        if store and not reuse:
            conversations.warn_of_thread_id(live.get("config"))
        if reuse and (parent := await newest_on_task(store, head, creation)):
            head.parent = creation["forked_from"] = parent.head.run_id
            now = changes.Definitions(flow, parent.ledger, creation, setup.live)
            records = await forking.inheritance(setup.execution(parent), {}, now, creation, {}, [])
        run = cls(setup, await Journal.create(head, store, [*records, *limits]))
        if head.parent:
            warn_of_kept(run._journal.ledger, head.parent)
            warn_of_uncompared(run._journal.ledger, now, setup)
        return run

    @classmethod
    async def _turn(
        cls,
        setup: Setup,
        records: list[Record],
        thread: str,
        last: Journal | None,
        store: Store | None,
        run_id: str | None,
        recipe: dict[str, Any] | None,
        initial: Mapping[str, Any] | None = None,
    ) -> Self:
        creation = records[0] | {"thread": thread}
        if last:
            creation |= {"previous": conversations.link_to(last), "remembered": last.ledger.remembered()}
            state, elsewhere = await conversations.state_after(last, setup)
            creation |= tasks.checked_initial(setup.schema, initial or {}, state) | elsewhere
            conversations.warn_of_repeated_turn(creation, last)
        head = tasks.new_head(setup.flow.name, creation, run_id, recipe)
        journal = await Journal.create(head, store, [creation, *records[1:]])
        if last and store is None:
            journal.turns = [*(last.turns or ()), conversations.turn_of(last)]
        return cls(setup, journal)

    @classmethod
    async def load(
        cls, flow: Flow, run_id: str, *, checkpointer: Checkpointer, in_threads: bool = False, **live: Unpack[Live]
    ) -> Self:
        """Open a stored run. With `in_threads`, it may also be a copy of a compiled graph's run."""
        store = await aopen_store(checkpointer, create=False)
        journal = await ThreadJournal.find(store, tasks.checked_id(run_id)) if in_threads else None
        journal = journal or await Journal.open(store, tasks.checked_id(run_id))
        run = cls(flow.setup(**live), journal)
        run._forks_go_to = store
        await run.arefresh()
        return run

    @property
    def state(self) -> dict[str, Any]:
        """The keys that the workflow's `state=` class adds, as they now stand."""
        return dict(final_state(self._driver.setup.execution(self._journal)))

    def state_after(self, path: str) -> dict[str, Any]:
        """`state`, as it stood when the step `path` had finished."""
        return dict(final_state(self._driver.setup.execution(self._journal), until=self.workspace[path].path))

    def instructions(self, path: str) -> str | None:
        """The instructions of the agent that did the step `path`, with a fork's edits. `None` if no agent did."""
        return instructions_at(self._journal.ledger, self._driver.root, path)

    @property
    def stale(self) -> list[str]:
        """The finished steps whose definition has changed since. `resume` keeps them, and a fork runs them again."""
        return list(changes.stale_steps(self._journal.ledger, self._driver.root))

    @property
    def next(self) -> list[str]:
        """The paths of the steps that are ready."""
        return self._blocking(self.anext())

    async def anext(self) -> list[str]:
        """The async form of `next`."""
        return await self._driver.ready()

    def step(self, answers: Answers | None = None, *, budget: Budget | None = None) -> Self:
        """Run exactly one more agent or function, at any depth."""
        return self._blocking(self.astep(answers, budget=budget))

    async def astep(self, answers: Answers | None = None, *, budget: Budget | None = None) -> Self:
        """The async form of `step`."""
        return await self._drive(permits=1, answers=answers, budget=budget)

    def resume(self, answers: Answers | None = None, *, budget: Budget | None = None) -> Self:
        """Run to the end or the next pause, also after a failure or a crash. Raises `RunFailed`."""
        return self._blocking(self.aresume(answers, budget=budget))

    async def aresume(self, answers: Answers | None = None, *, budget: Budget | None = None) -> Self:
        """The async form of `resume`."""
        return await self._drive(answers=answers, budget=budget)

    def stream(self, answers: Answers | None = None, *, budget: Budget | None = None) -> Generator[Event, None, None]:
        """`resume`, as events. A failure is the last event, and is not raised. Leaving early pauses the run."""
        refuse_blocked_saver(self._journal.store)
        return iterate(self.astream(answers, budget=budget))

    async def astream(
        self, answers: Answers | None = None, *, budget: Budget | None = None
    ) -> AsyncGenerator[Event, None]:
        """The async form of `stream`."""
        events: asyncio.Queue[Event | None] = asyncio.Queue()
        stop_watching = self.watch(events.put_nowait)
        driving = asyncio.create_task(self._drive(raises=False, answers=answers, budget=budget))
        driving.add_done_callback(lambda _: events.put_nowait(None))
        try:
            while event := await events.get():
                yield event
            await driving
        finally:
            stop_watching()
            driving.cancel()
            await asyncio.gather(driving, return_exceptions=True)

    def pause(self) -> None:
        """Let the steps in flight finish, and start no more. Returns at once."""
        self._driver.pause()

    def cancel(self) -> Self:
        """Stop the calls in flight. What finished stays, and `resume` goes on from there."""
        return self._blocking(self.acancel())

    async def acancel(self) -> Self:
        """The async form of `cancel`."""
        await self._driver.cancel()
        self._abandoned_at = None
        return self

    def refresh(self) -> None:
        """Read what another process has stored since this run was loaded."""
        self._blocking(self.arefresh())

    def fork(
        self,
        edits: Mapping[str, Any] | None = None,
        *,
        flow: Flow | None = None,
        rerun: str | Iterable[str] = (),
        instructions: Mapping[str, str] | None = None,
        run_id: str | None = None,
        **refused: Never,
    ) -> Self:
        """A new run with entries changed or dropped, or on a changed workflow. Only what that affects runs again.

        `instructions` maps a step's path to new instructions for its agent. They are stored with the fork.
        """
        return self._blocking(
            self.afork(edits, flow=flow, rerun=rerun, instructions=instructions, run_id=run_id, **refused)
        )

    async def afork(
        self,
        edits: Mapping[str, Any] | None = None,
        *,
        flow: Flow | None = None,
        rerun: str | Iterable[str] = (),
        instructions: Mapping[str, str] | None = None,
        run_id: str | None = None,
        **refused: Never,
    ) -> Self:
        """The async form of `fork`."""
        forking.refuse_keywords(refused)
        flow = cast(Flow, self._driver.root) if flow is None else flow
        if not hasattr(flow, "setup"):
            raise UsageError(f"flow={flow!r} is not a workflow", "Wrap a function in Function(…).")
        setup = flow.setup(**self._driver.setup.live)
        dropped = [rerun] if isinstance(rerun, str) else list(rerun)
        parent = setup.execution(self._journal.scratch_copy())  # The run itself may be going on.
        ledger = parent.journal.ledger
        creation = ledger.creation | {"forked_from": self.id}
        creation |= with_instructions(ledger, flow, instructions or {})
        dropped += edited_by_hand(ledger, [it for it in instructions or () if it not in (edits or ())])
        # A run that was loaded without its config has no other one.
        given = cast(Live, {name: it for name, it in setup.live.items() if it is not None})
        now = changes.Definitions(flow, ledger, creation, given)
        records = await forking.inheritance(parent, self._assumed, now, creation, edits or {}, dropped)
        records += [{"type": "budget", "step": "", "limits": ledger.own_budget}] if ledger.own_budget else []
        head = tasks.new_head(flow.name, creation, run_id, self._journal.head.recipe)
        journal = await Journal.create(head, self._forks_go_to, records)
        journal.turns = None if self._journal.store else self._journal.turns  # A stored one may have been deleted.
        return type(self)(setup, journal)

    def follow_up(self, task: Any, *, budget: Budget | None = None, run_id: str | None = None) -> Self:
        """The conversation's next turn, run to its end or to a pause. It knows this turn and those before it."""
        return self._blocking(self.afollow_up(task, budget=budget, run_id=run_id))

    async def afollow_up(self, task: Any, *, budget: Budget | None = None, run_id: str | None = None) -> Self:
        """The async form of `follow_up`."""
        return await (await self.astart_follow_up(task, budget=budget, run_id=run_id)).aresume()

    async def astart_follow_up(self, task: Any, *, budget: Budget | None = None, run_id: str | None = None) -> Self:
        """The next turn, with nothing executed yet."""
        await self.arefresh()
        if self.status != "done":
            busy = RunBusy if self.status in ("ready", "running", "paused") else UsageError
            raise busy(f"run '{self.id}' is {self.status}, so it cannot be followed up", "Resume it first.")
        records = [tasks.creation_record(task), *([] if budget is None else [tasks.budget_record(budget)])]
        thread, store, journal = self.thread or self.id, self._journal.store, self._journal
        records[0] |= with_instructions(journal.ledger, self._driver.root, {})
        async with conversations.next_turn(store, thread) if store else contextlib.nullcontext(self._next_turn) as last:
            if last:
                await conversations.refuse_if_open(last)
                conversations.warn_of_later_turns(journal, last)
            turn = await self._turn(self._driver.setup, records, thread, journal, store, run_id, journal.head.recipe)
            self._next_turn = None if store else turn._journal
            return turn

    def outline(self) -> Outline:
        """The shape of the run's workflow as plain data, from which pictures are drawn."""
        outline = self._driver.root.outline()
        for origin, text in self._journal.ledger.creation.get("instructions", ()):  # A fork's own.
            outline = described_as(outline, origin, shorten(text, 200))
        return outline

    def draw(self, format: Literal["svg", "mermaid", "dot"] = "svg") -> str:
        """A picture of what happened, as text. `"svg"` needs the `notebook` extra; `"mermaid"` and `"dot"` do not."""
        from troupeflow.views.drawing import draw

        return draw(self.outline(), self._to_draw(self.events), format, self.status)

    def to_networkx(self) -> Any:
        """The steps as a `networkx.DiGraph`, each with its status, seconds and tokens."""
        from troupeflow.views.drawing import to_networkx

        return to_networkx(self.outline(), self._to_draw(self.events), self.status)

    def widget(self) -> Any:
        """A live view for Jupyter, with buttons to step, run, pause, answer and fork."""
        try:
            from troupeflow.views.widget import RunWidget
        except ImportError:
            raise missing_extra("notebook", "run.widget()") from None
        return RunWidget(self)

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        from troupeflow.views.run_display import run_bundle

        return run_bundle(self)

    async def _drive(self, *, raises: bool = True, warns: bool = True, **how: Any) -> Self:
        self._abandoned_at = None
        if self._forks_go_to and not self._journal.store and self.status != "done":
            raise UsageError(f"run '{self.id}' belongs to a compiled graph's thread", "Resume that, or fork this run.")
        if warns and (self._stale_told is None or how.get("permits") is None):
            self._warn_if_stale()
        try:
            self._raised = await self._driver.drive(**how)
        except StoreError:
            with contextlib.suppress(StoreError):
                await self._journal.catch_up()  # So that it shows only what was stored.
            self._abandoned_at = None if self._journal.ledger.status == "ready" else len(self._journal.ledger.events)
            raise
        if self._raised and raises:
            raise run_failed(self._journal.ledger, self) from self._raised
        return self

    def _warn_if_stale(self) -> None:
        ledger, flow = self._journal.ledger, self._driver.root
        told, stale = self._stale_told or set(), changes.stale_steps(ledger, flow)
        is_ours = flow.name == self._journal.head.workflow  # Any other is refused.
        if self._stale_told is None and is_ours and (misplaced := changes.misplaced_steps(ledger, flow)):
            what = f"run '{self.id}' began on a workflow with other steps, so it may repeat work or leave some out"
            changes.warn_of(what, misplaced, "Load it with its own workflow, or fork it onto this one.")
        if self._stale_told is None and (lost := changes.lost_variables(ledger, flow)):
            what = f"run '{self.id}' goes on without what its steps put into variables in another process"
            changes.warn_of(what, lost, "To run them again, fork it. To have such data stored, use the typed state.")
        self._stale_told = told | stale.keys()
        if stale.keys() - told:
            what = f"run '{self.id}' keeps the results of steps that have changed since they ran"
            changes.warn_of(what, stale, "To run them again, fork it.")

    def _blocking(self, twin: Coroutine[Any, Any, T]) -> T:
        try:
            refuse_blocked_saver(self._journal.store)
        except UsageError:
            twin.close()
            raise
        return blocking(twin)


def runner_of(run: Run) -> Runner:
    """For the package's own use, like `journal_of`."""
    return run._driver


async def drive_run(run: Run, **how: Any) -> None:
    """`resume`, for servers and batches: it takes `Runner.drive`'s options, and leaves a failure in `run.error`."""
    await run._drive(raises=False, **how)
