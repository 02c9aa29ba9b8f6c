"""What every agent, function and pattern can do."""

import contextlib
import inspect
from collections.abc import AsyncGenerator, Callable, Collection, Generator, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, Never, Unpack

from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool

from troupeflow.engine.member import Member, Rules, Settings, with_all_inside
from troupeflow.engine.step import Result, Step
from troupeflow.graphs import builder, options
from troupeflow.graphs.interop import adapters
from troupeflow.graphs.interop.host_graph import compile_workflow
from troupeflow.graphs.solo import Solo
from troupeflow.graphs.state_keys import checked_state
from troupeflow.graphs.wiring import END, START, Wiring
from troupeflow.journal.background import blocking, iterate
from troupeflow.journal.opening import Checkpointer, refuse_blocked_saver
from troupeflow.runs.batch import run_batch
from troupeflow.runs.run import Run
from troupeflow.runs.setup import Live, Setup, Start
from troupeflow.runs.stored_run import Output
from troupeflow.state import paths
from troupeflow.state.errors import UsageError
from troupeflow.state.events import Event
from troupeflow.state.keywords import refuse_unknown
from troupeflow.state.outline import Outline
from troupeflow.state.usage import Budget
from troupeflow.state.workspace import Entry, Workspace


class Workflow(Generic[Output]):
    """An agent, a function or a pattern. All of them have these methods, and take these keywords.

    `name` is the step's name, and planners and routers read `description`. `input(workspace)` picks the step's input.
    If `check(value)` raises or returns `False`, the step fails. `retries` is how often it is tried again, and `timeout`
    is the seconds for each try. `approve` pauses for a person, and `compensate(entry)` undoes the step if the run
    fails. `prompts` replaces built-in prompts by name. `state` is the class of the typed state, whose keys `reads` and
    `writes` name. `sees` limits what a prompt may hold.

    To write a pattern, subclass this, call `add_member`, and override `wire` and `settings`. A workflow with no members
    overrides `perform`.
    """

    kind = "workflow"
    leaf = False
    PROMPTS: ClassVar[Mapping[str, str]] = {}
    DEFAULT_RETRIES = 0
    PLANS = False

    if not TYPE_CHECKING:

        def __new__(cls, *args, **keywords):
            if args or keywords:  # A copy is made with none.
                options.refuse_misplaced(cls, args, keywords)
            return super().__new__(cls)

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
        state: type | None = None,
        reads: str | Sequence[str] = (),
        writes: str | None = None,
        sees: options.Seen | Collection[options.Seen] | None = None,
        **unknown: Never,
    ) -> None:
        refuse_unknown(f"{type(self).__name__}()", unknown, _keywords_of(type(self)) if unknown else ())
        self.name = paths.checked_name(self.kind if name is None else name)
        self.description = description
        self.rules = Rules(
            input=options.function_or_none("input", input),
            check=options.function_or_none("check", check),
            retries=options.whole_number("retries", self.DEFAULT_RETRIES if retries is None else retries, 0),
            timeout=options.seconds_or_none("timeout", timeout),
            approve=options.moments(approve),
            compensate=options.function_or_none("compensate", compensate),
            state=options.state_class(state),
            reads=options.key_names(reads),
            writes=writes,
            sees=options.seen_parts(sees),
        )
        self.prompts = options.chosen_prompts(self.PROMPTS, prompts)
        self.members: dict[str, Member] = {}
        self.last_run: Run[Output] | None = None
        """The run that `run` or `stream` began last, for when Ctrl-C kept it from being returned."""
        self._wiring: Wiring | None = None
        self._solo: Solo | None = None

    def run(self, task: Any, **start: Unpack[Start]) -> Run[Output]:
        """Run to the end or to a pause. Takes `start`'s keywords. Raises `RunFailed`, whose `run` can be resumed."""
        self.last_run = run = self.start(task, **start)
        return run.resume()

    async def arun(self, task: Any, **start: Unpack[Start]) -> Run[Output]:
        """The async form of `run`."""
        return await (await self.astart(task, **start)).aresume()

    def start(self, task: Any, **start: Unpack[Start]) -> Run[Output]:
        """A run that has executed nothing yet.

        It is stored in `checkpointer` under `run_id`, and held to `budget`. `initial` fills keys of the typed state.
        With `thread`, it is the next turn of that conversation.
        With `reuse`, it is a fork of the newest stored run on this task, so only what has changed runs again.
        `deps`, LangChain's `config` and LangGraph's `store` reach every step, and are never stored.
        """
        refuse_blocked_saver(start.get("checkpointer"))
        return blocking(self.astart(task, **start))

    async def astart(self, task: Any, **start: Unpack[Start]) -> Run[Output]:
        """The async form of `start`."""
        refuse_unknown(f"{type(self).__name__}.run()", start, Start.__annotations__)
        return await Run.create(self, task, **start)

    def stream(self, task: Any, **start: Unpack[Start]) -> Generator[Event, None, None]:
        """The events of a new run, which takes `start`'s keywords. A failure is the last event, and is not raised."""
        self.last_run = run = self.start(task, **start)
        return iterate(run.astream())

    async def astream(self, task: Any, **start: Unpack[Start]) -> AsyncGenerator[Event, None]:
        """The async form of `stream`."""
        async with contextlib.aclosing((await self.astart(task, **start)).astream()) as events:
            async for event in events:
                yield event

    def load(self, run_id: str, *, checkpointer: Checkpointer, **live: Unpack[Live]) -> Run[Output]:
        """A stored run, in any process. Takes `deps`, `config` and `store` as `start` does."""
        refuse_blocked_saver(checkpointer)
        return blocking(self.aload(run_id, checkpointer=checkpointer, **live))

    async def aload(self, run_id: str, *, checkpointer: Checkpointer, **live: Unpack[Live]) -> Run[Output]:
        """The async form of `load`."""
        refuse_unknown(f"{type(self).__name__}.load()", live, ["checkpointer", *Live.__annotations__])
        return await Run.load(self, run_id, checkpointer=checkpointer, in_threads=True, **live)

    def batch(self, tasks: Iterable[Any], **settings: Any) -> list[Run[Output]]:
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
        initial: Mapping[str, Any] | None = None,
        reuse: bool = False,
        progress: bool = True,
        temporal: str | None = None,
        **live: Unpack[Live],
    ) -> list[Run[Output]]:
        """The async form of `batch`.

        `ids` names the runs, so that a second call finishes what the first left. `max_parallel` runs go at once.
        `progress=False` hides the progress bar, and `temporal` is the address of a Temporal server whose workers do the
        runs. The other keywords are those of `start`, but a batch has no `thread`.
        """
        known = {*inspect.signature(Workflow.abatch).parameters, *Live.__annotations__} - {"self", "live"}
        advice = "For the turns of a conversation, call run() for each." * ("thread" in live)
        refuse_unknown(f"{type(self).__name__}.batch()", live, known, advice=advice)
        self.setup(**live)
        options.whole_number("max_parallel", max_parallel, 1)
        return await run_batch(
            self, tasks, ids, max_parallel, checkpointer, budget, initial, reuse, progress, temporal, live
        )

    def compile(
        self, checkpointer: Checkpointer | bool = None, *, state: type | None = None, **options: Any
    ) -> builder.Compiled:
        """A LangGraph graph from `{"task": …}` or `{"messages": […]}` to `output`, `workspace` and a new message.

        `options` are those of `StateGraph.compile`, such as `store`, `interrupt_before` and `name`.
        """
        self.validate()
        return compile_workflow(self, self._outermost().wiring(), checked_state(self, state), checkpointer, **options)

    def as_agent(self) -> Runnable[Any, BaseMessage]:
        """A LangChain runnable from messages to the reply, which streams the final answer alone."""
        return adapters.as_agent(self)

    def as_tool(self, *, name: str | None = None, description: str | None = None) -> BaseTool:
        """A LangChain tool with one argument, `task`."""
        return adapters.as_tool(self, name or self.name, description or self.description)

    def draw(self, format: Literal["svg", "mermaid", "dot"] = "svg") -> str:
        """A picture, as text. `"svg"` needs the `notebook` extra; `"mermaid"` and `"dot"` do not."""
        from troupeflow.views.drawing import draw

        return draw(self.outline(), None, format)

    def to_networkx(self) -> Any:
        """The steps and their order, as a `networkx.DiGraph`."""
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
        """Declare the pattern's nodes and edges."""
        if type(self).perform is Workflow.perform:
            raise UsageError(f"{type(self).__name__} has no `wire` method", "Declare its nodes and edges there.")

        async def work(step: Step) -> None:
            value = await self.perform(step)
            step.carry = value if isinstance(value, Result) else step.result_of(value)

        graph.node(self.name, work)
        graph.edge(START, self.name)
        graph.edge(self.name, END)

    def wiring(self) -> Wiring:
        """What `wire` declared, checked once and then kept."""
        if self._wiring is None:
            self.wire(wiring := Wiring(self))
            self._wiring = wiring.checked()
        return self._wiring

    async def perform(self, step: Step) -> Any:
        """One try at a step. By default this runs the graph that `wire` declared."""
        return await builder.run_graph(step, self.wiring())

    def child(self, key: str) -> Member:
        """The member that has this key."""
        return self.members[key]

    def accept(self, value: Any) -> Any:
        """Check a value that a person put in place of this workflow's result, and give it its type."""
        return value

    def settings(self) -> Settings:
        """All that bears on the result, apart from the input and the members. It goes into the fingerprint."""
        return ()

    def outline(self) -> Outline:
        """The workflow's shape as plain data, from which pictures are drawn."""
        nodes, edges = ([], []) if self.leaf else self.wiring().outline()
        return Outline(name=self.name, kind=self.kind, description=self.description, nodes=nodes, edges=edges)

    def add_member(self, member: Member, name: str | None = None) -> str:
        """Add a member, and give its key: its name, numbered if that is taken."""
        if any(each is self for each in with_all_inside(member)):
            raise UsageError(f"'{self.name}' cannot be a member of itself", "Use Loop to repeat a workflow.")
        name, turn = name or member.name, 1
        while (key := paths.numbered(name, turn)) in self.members:
            turn += 1
        self.members[key], self._wiring = member, None
        return key

    enlist = add_member

    def check_whole(self) -> None:
        """Raise `UsageError` for what only shows once all members are added."""

    def validate(self) -> None:
        """Raise `UsageError` if this workflow, or one inside it, cannot run."""
        for member in with_all_inside(self):
            if not isinstance(member, Workflow):
                continue
            member.check_whole()
            if not member.leaf or type(member).perform is Workflow.perform:
                member.wiring()
            if "plan" in member.rules.approve and not any(getattr(it, "PLANS", 0) for it in with_all_inside(member)):
                raise UsageError(f"'{member.name}' has approve=\"plan\" but makes no plan", 'Use "before" or "after".')

    def setup(self, **live: Unpack[Live]) -> Setup:
        """All that a run needs besides its journal, once the whole workflow is checked."""
        self.validate()
        return Setup(self, self._outermost(), checked_state(self), **live)

    def _outermost(self) -> "Workflow | Solo":
        if self.leaf and (self._solo is None or self._solo.members != {self.name: self}):
            self._solo = Solo(self)
        return self._solo or self


def _keywords_of(kind: type) -> list[str]:
    signatures = [inspect.signature(vars(each)["__init__"]) for each in kind.__mro__[:-2] if "__init__" in vars(each)]
    parameters = [it for signature in signatures for it in signature.parameters.values()]
    return [it.name for it in parameters if it.name != "self" and it.kind is not it.VAR_KEYWORD]
