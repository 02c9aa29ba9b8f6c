"""What every agent, function and pattern can do."""

from collections.abc import AsyncGenerator, Callable, Collection, Generator, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from troupeflow.engine.member import Member, Rules
from troupeflow.engine.step import Result, Step
from troupeflow.graphs import options
from troupeflow.graphs.wiring import END, START, Wiring
from troupeflow.journal.background import blocking, iterate
from troupeflow.journal.opening import Checkpointer, refuse_blocked_saver
from troupeflow.runs.batch import run_batch
from troupeflow.runs.run import Run
from troupeflow.state import paths
from troupeflow.state.errors import UsageError
from troupeflow.state.events import Event
from troupeflow.state.outline import Outline
from troupeflow.state.usage import Budget
from troupeflow.state.workspace import Entry, Workspace

if TYPE_CHECKING:
    from langchain_core.messages import BaseMessage
    from langchain_core.runnables import Runnable
    from langchain_core.tools import BaseTool
    from langgraph.graph.state import CompiledStateGraph

    from troupeflow.state.graph_state import WorkflowState


class Workflow:
    """A pattern fills `members` and overrides `wire` and `settings`. A leaf overrides `perform`."""

    kind = "workflow"
    leaf = False
    PROMPTS: ClassVar[Mapping[str, str]] = {}
    DEFAULT_RETRIES = 0
    PLANS = False

    def __init__(
        self,
        *,
        name: str | None = None,
        description: str = "",
        input: Callable[[Workspace], Any] | None = None,
        check: Callable[[Any], Any] | None = None,
        retries: int | None = None,
        timeout: float | None = None,
        approve: options.Moment | Collection[options.Moment] | None = None,
        compensate: Callable[[Entry], Any] | None = None,
        prompts: Mapping[str, str] | None = None,
    ) -> None:
        self.name = paths.checked_name(self.kind if name is None else name)
        self.description = description
        self.rules = Rules(
            input=options.function_or_none("input", input),
            check=options.function_or_none("check", check),
            retries=options.whole_number("retries", self.DEFAULT_RETRIES if retries is None else retries, 0),
            timeout=options.seconds_or_none("timeout", timeout),
            approve=options.moments(approve),
            compensate=options.function_or_none("compensate", compensate),
        )
        self.prompts = options.chosen_prompts(self.PROMPTS, prompts)
        self.members: dict[str, Member] = {}
        self.last_run: Run | None = None
        """The run that `run` or `stream` began last, for when Ctrl-C kept it from being returned."""
        self._wiring: Wiring | None = None

    def run(
        self,
        task: Any,
        *,
        checkpointer: Checkpointer = None,
        run_id: str | None = None,
        budget: Budget | None = None,
        deps: Any = None,
    ) -> Run:
        """Run to the end or to a pause. Raises `RunFailed`, whose `run` can be resumed."""
        self.last_run = run = self.start(task, checkpointer=checkpointer, run_id=run_id, budget=budget, deps=deps)
        return run.resume()

    async def arun(
        self,
        task: Any,
        *,
        checkpointer: Checkpointer = None,
        run_id: str | None = None,
        budget: Budget | None = None,
        deps: Any = None,
    ) -> Run:
        run = await self.astart(task, checkpointer=checkpointer, run_id=run_id, budget=budget, deps=deps)
        return await run.aresume()

    def start(
        self,
        task: Any,
        *,
        checkpointer: Checkpointer = None,
        run_id: str | None = None,
        budget: Budget | None = None,
        deps: Any = None,
    ) -> Run:
        """A run that has executed nothing yet."""
        refuse_blocked_saver(checkpointer)
        return blocking(self.astart(task, checkpointer=checkpointer, run_id=run_id, budget=budget, deps=deps))

    async def astart(
        self,
        task: Any,
        *,
        checkpointer: Checkpointer = None,
        run_id: str | None = None,
        budget: Budget | None = None,
        deps: Any = None,
    ) -> Run:
        self.validate()
        return await Run.create(self, task, checkpointer=checkpointer, run_id=run_id, budget=budget, deps=deps)

    def stream(self, task: Any, **start: Any) -> Generator[Event, None, None]:
        """The events of a new run, which takes `start`'s keywords. A failure is the last event, and is not raised."""
        self.last_run = run = self.start(task, **start)
        return iterate(run.astream())

    async def astream(self, task: Any, **start: Any) -> AsyncGenerator[Event, None]:
        events = (await self.astart(task, **start)).astream()
        try:
            async for event in events:
                yield event
        finally:
            await events.aclose()

    def load(self, run_id: str, *, checkpointer: Checkpointer, deps: Any = None) -> Run:
        """A stored run, in any process."""
        refuse_blocked_saver(checkpointer)
        return blocking(self.aload(run_id, checkpointer=checkpointer, deps=deps))

    async def aload(self, run_id: str, *, checkpointer: Checkpointer, deps: Any = None) -> Run:
        return await Run.load(self, run_id, checkpointer=checkpointer, deps=deps)

    def batch(self, tasks: Iterable[Any], **settings: Any) -> list[Run]:
        """A run for each task, failed ones too, under one budget. Takes `abatch`'s keywords."""
        refuse_blocked_saver(settings.get("checkpointer"))
        return blocking(self.abatch(tasks, **settings))

    async def abatch(
        self,
        tasks: Iterable[Any],
        *,
        ids: Sequence[str] | None = None,
        max_parallel: int = 8,
        checkpointer: Checkpointer = None,
        budget: Budget | None = None,
        deps: Any = None,
        progress: bool = True,
        temporal: str | None = None,
    ) -> list[Run]:
        self.validate()
        options.whole_number("max_parallel", max_parallel, 1)
        return await run_batch(self, tasks, ids, max_parallel, checkpointer, budget, deps, progress, temporal)

    def compile(
        self, checkpointer: Checkpointer = None, *, state: "type[WorkflowState] | None" = None
    ) -> "CompiledStateGraph[Any, Any, Any, Any]":
        """A LangGraph graph from `{"task": …}` or `{"messages": […]}` to `output`, `workspace` and a new message."""
        from troupeflow.graphs.interop.compiling import compile_workflow

        self.validate()
        return compile_workflow(self, self.wiring(), checkpointer, state)

    def as_agent(self) -> "Runnable[Any, BaseMessage]":
        """A LangChain runnable from messages to the reply, which streams the final answer alone."""
        from troupeflow.graphs.interop.adapters import as_agent

        return as_agent(self)

    def as_tool(self, *, name: str | None = None, description: str | None = None) -> "BaseTool":
        """A LangChain tool with one argument, `task`."""
        from troupeflow.graphs.interop.adapters import as_tool

        return as_tool(self, name or self.name, description or self.description)

    def draw(self, format: Literal["svg", "mermaid", "dot"] = "svg") -> str:
        from troupeflow.views.drawing import draw

        return draw(self.outline(), None, format)

    def to_networkx(self) -> Any:
        from troupeflow.views.drawing import to_networkx

        return to_networkx(self.outline())

    def __getitem__(self, path: str) -> Any:
        member: Member = self
        for name in path.split("/"):
            key = name if name in member.members else name.partition("#")[0]
            if key not in member.members:
                raise KeyError(
                    f"'{member.name}' has no member '{name}' (members: {', '.join(member.members) or 'none'})"
                )
            member = member.members[key]
        return member

    __iter__ = None  # `__getitem__` takes paths, so it is no sequence.

    def __repr__(self) -> str:
        members = [key for key in self.members if not key.startswith("@")]
        return f"{type(self).__name__}({self.name!r}" + (f", members={members})" if members else ")")

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        from troupeflow.views.drawing import mimebundle

        return mimebundle(self.outline())

    # The rest is how the engine sees a workflow: see `Member`.

    def wire(self, graph: Wiring) -> None:
        """A leaf's graph is one node, which only `compile()` builds."""

        async def work(step: Step) -> None:
            value = await self.perform(step)
            step.carry = value if isinstance(value, Result) else step.result_of(value)

        graph.node(self.name, work)
        graph.edge(START, self.name)
        graph.edge(self.name, END)

    def wiring(self) -> Wiring:
        if self._wiring is None:
            self.wire(wiring := Wiring())
            self._wiring = wiring
        return self._wiring

    async def perform(self, step: Step) -> Any:
        await self.wiring().run(step)
        return step.carry

    def child(self, key: str) -> Member:
        return self.members[key]

    def accept(self, value: Any) -> Any:
        return value

    def settings(self) -> tuple[Any, ...]:
        return ()

    def outline(self) -> Outline:
        nodes, edges = ([], []) if self.leaf else self.wiring().outline(self)
        return Outline(name=self.name, kind=self.kind, description=self.description, nodes=nodes, edges=edges)

    def enlist(self, member: Member, name: str | None = None) -> str:
        """Add a member, and give its key: its name, numbered if that is taken."""
        if any(each is self for each in _with_all_inside(member)):
            raise UsageError(f"'{self.name}' cannot be a member of itself", "Use Loop to repeat a workflow.")
        name, turn = name or member.name, 1
        while (key := paths.numbered(name, turn)) in self.members:
            turn += 1
        self.members[key], self._wiring = member, None
        return key

    def check_whole(self) -> None:
        """Raise `UsageError` for what only shows once all members are added."""

    def validate(self) -> None:
        for member in _with_all_inside(self):
            if not isinstance(member, Workflow):
                continue
            member.check_whole()
            if "plan" in member.rules.approve and not any(getattr(it, "PLANS", 0) for it in _with_all_inside(member)):
                raise UsageError(f"'{member.name}' has approve=\"plan\" but makes no plan", 'Use "before" or "after".')


def _with_all_inside(member: Member) -> Iterable[Member]:
    yield member
    for inner in member.members.values():
        yield from _with_all_inside(inner)
