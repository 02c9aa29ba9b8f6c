import warnings
from dataclasses import dataclass, field
from typing import Any, ClassVar, Unpack

from troupeflow.engine.children import run_child
from troupeflow.engine.member import with_all_inside
from troupeflow.engine.step import Result, Step
from troupeflow.graphs.members import AdviserLike, MemberLike, to_adviser, to_member
from troupeflow.graphs.options import Options, whole_number
from troupeflow.graphs.runnable import RunnableMember
from troupeflow.graphs.wiring import END, START, Wiring
from troupeflow.graphs.workflow import Workflow
from troupeflow.nodes.judging import REPLY_FORMAT, ReflexionResult, judge_step
from troupeflow.nodes.prompts import fill_or_add, input_sections, section, text_of
from troupeflow.state import paths
from troupeflow.state.values import restore

JUDGE = "@judge"
PROMPTS = {
    "judge": f"""\
You judge whether an answer does its task: correct, complete, and in the form asked for. Matters of taste are no fault.
{{criteria}}
{REPLY_FORMAT}""",
    "retry": """\
Earlier tries at this were turned down. Do it again, whole, and heed every lesson.

{lessons}

{last_try}""",
}


@dataclass
class _Tries:
    verdicts: list[Result] = field(default_factory=list)

    @property
    def lessons(self) -> list[str]:
        return [verdict.value.advice for verdict in self.verdicts if not verdict.value.passed]


class Reflexion(Workflow):
    """`actor` tries until `judge` passes its answer, with the lessons of its misses. Gives a `ReflexionResult`."""

    kind = "reflexion"
    PROMPTS: ClassVar = PROMPTS

    def __init__(
        self,
        actor: MemberLike,
        *,
        judge: AdviserLike,
        max_rounds: int = 3,
        criteria: str = "",
        **options: Unpack[Options],
    ) -> None:
        member = to_member(actor)
        options.setdefault("description", member.description)
        super().__init__(**options)
        self.max_rounds = whole_number("max_rounds", max_rounds, 1)
        self._actor = self.add_member(member)
        prompt = fill_or_add(self.prompts["judge"], PROMPTS["judge"], criteria=criteria)
        if type(adviser := to_adviser(judge)) is RunnableMember and criteria:
            warnings.warn("The judge is a chain, which gets only the answer, and not `criteria`.", stacklevel=2)
        self.add_member(judge_step(JUDGE, adviser, prompt, lambda step: input_sections(step, step.given)))

    def wire(self, graph: Wiring) -> None:
        graph.node(self._actor, self._act, runs=self._actor)
        graph.node(JUDGE, self._judge, runs=JUDGE)
        graph.edge(START, self._actor)
        graph.edge(self._actor, JUDGE)
        graph.branch(JUDGE, self._again_or_done, {"again": self._actor, "done": END})
        graph.output(self._result)

    async def _act(self, step: Step) -> None:
        tries, given, lessons = step.local(_Tries), step.given, ""
        if tries.lessons:
            listed = "\n".join(section("lesson", lesson) for lesson in tries.lessons)
            last_try = section("last_try", text_of(step.carry.data))
            lessons = fill_or_add(self.prompts["retry"], "{lessons}", lessons=listed, last_try=last_try)
            given = given.after(tries.verdicts[-1])
            if any(it.rules.undoes for it in with_all_inside(self.members[self._actor])):
                warnings.warn(
                    f"'{self._actor}' tries again, and Reflexion does not undo its earlier try. "
                    "To have that undone, give the actor `check` and `retries` in place of a judge.",
                    stacklevel=1,
                )
        turn = len(tries.verdicts) + 1
        step.carry = await run_child(step, self._actor, given, turn=turn, feedback=step.feedback, lessons=lessons)

    async def _judge(self, step: Step) -> None:
        verdicts = step.local(_Tries).verdicts
        verdicts.append(await run_child(step, JUDGE, step.carry, turn=len(verdicts) + 1))

    def _again_or_done(self, step: Step) -> str:
        verdicts = step.local(_Tries).verdicts
        return "done" if verdicts[-1].value.passed or len(verdicts) >= self.max_rounds else "again"

    def _result(self, step: Step) -> Result:
        tries = step.local(_Tries)
        answer, verdict = step.result(paths.numbered(self._actor, len(tries.verdicts))), tries.verdicts[-1]
        about = {"passed": verdict.value.passed, "rounds": len(tries.verdicts), "lessons": tries.lessons}
        return Result.of(ReflexionResult(answer=restore(answer.data), **about), answer, verdict)

    def settings(self) -> tuple[Any, ...]:
        return (self.max_rounds,)
