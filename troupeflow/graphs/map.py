from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, Unpack

from troupeflow import extend
from troupeflow.extend import END, START, MemberLike, Options, Result, Step, StepError, TroupeflowError, UsageError

MOST_ITEMS = 100_000


@dataclass
class _Skipped:
    causes: dict[str, str] = field(default_factory=dict)


class Map(extend.Workflow[list[Any]]):
    """Runs `body` on each item of its input, or of `over(input)`, and gives the results as a list, in order.

    With `on_failure="skip"`, items that fail are left out, and listed in the entry's `details["failed"]`.
    """

    kind = "map"

    def __init__(
        self,
        body: MemberLike,
        *,
        over: Callable[[Any], Iterable[Any]] | None = None,
        max_parallel: int = 8,
        on_failure: Literal["fail", "skip"] = "fail",
        **options: Unpack[Options],
    ) -> None:
        super().__init__(**options)
        if on_failure not in ("fail", "skip"):
            raise UsageError(f"Map(on_failure={on_failure!r}) is unknown", 'Give "fail" or "skip".')
        self.over, self.on_failure = extend.function_or_none("over", over), on_failure
        self.max_parallel = extend.whole_number("max_parallel", max_parallel, 1)
        self._body = self.add_member(extend.to_member(body))

    def wire(self, graph: extend.Wiring) -> None:
        graph.node("@items", self._list)
        graph.node(self._body, self._one, runs=self._body)
        graph.node("@collect", self._collect)
        graph.edge(START, "@items")
        graph.fan_out("@items", self._body, then="@collect", max_parallel=self.max_parallel)
        graph.edge("@collect", END)

    async def _list(self, step: Step) -> None:
        items = step.carry = await extend.call_once(step, self.over) if self.over else step.given
        if (count := items.count()) is None:
            cause = f"'{self.name}' needs a list, and was given {type(items.value).__name__}"
            remedy = "Pass over=, a function that gives the list. If the task is a list of chat messages, put it in a "
            raise StepError(cause, remedy + "dict, or it is read as a conversation.", layer="orchestration")
        if count > MOST_ITEMS:
            raise UsageError(f"'{self.name}' was given {count:,} items", f"Give it at most {MOST_ITEMS:,}.", fatal=True)

    async def _one(self, step: Step) -> None:
        try:
            await extend.run_child(step, self._body, step.carry, name=step.item, alone=True)
        except TroupeflowError as error:
            if self.on_failure == "fail" or error.fatal:
                raise
            step.local(_Skipped).causes[step.item] = error.cause
            await extend.call_off(step, step.item)

    def _collect(self, step: Step) -> None:
        names, causes = list(step.carry.items(self._body)), step.local(_Skipped).causes
        failed = [
            {"index": n, "step": it, "error": causes.get(it)} for n, it in enumerate(names) if not step.finished(it)
        ]
        step.details.update({"failed": failed} if failed else {})
        step.carry = Result.listing([step.result(name) for name in names if step.finished(name)])

    def settings(self) -> dict[str, Any]:
        return {"`over`": self.over, "settings": self.on_failure}
