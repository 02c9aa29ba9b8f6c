import os
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, ClassVar, Unpack

from langchain_core.messages import BaseMessage, SystemMessage

from troupeflow.engine.children import run_child
from troupeflow.engine.member import Settings
from troupeflow.engine.memo import once
from troupeflow.engine.step import OF_THE_PROMPT, Result, Step
from troupeflow.graphs.agent import Agent
from troupeflow.graphs.members import AdviserLike, to_adviser
from troupeflow.graphs.options import Options, whole_number
from troupeflow.graphs.play_export import export_plays
from troupeflow.graphs.play_session import Session
from troupeflow.graphs.wiring import END, START, Wiring
from troupeflow.graphs.workflow import Workflow
from troupeflow.models.names import ModelSpec
from troupeflow.nodes.judging import judge_step
from troupeflow.nodes.prompts import fill, fill_or_add, section, text_of, with_attachments
from troupeflow.nodes.role_play import scripts
from troupeflow.nodes.role_play.dialogue import Dialogue, Side
from troupeflow.nodes.role_play.terminators import Terminator, ending, has_flipped
from troupeflow.runs.run import Run
from troupeflow.state import paths
from troupeflow.state.errors import UsageError
from troupeflow.state.messages import load_message
from troupeflow.state.values import fingerprint

SPECIFY, CRITIC = "@specify", "@critic"


class Player(Agent):
    """An agent whose prompt is its script and the dialogue so far, with its own turns as assistant messages."""

    first_words = ""

    def settings(self) -> Settings:
        return {**dict(super().settings()), "opening": self.first_words}

    async def script(self, step: Step, task: str) -> str:
        return fill_or_add(await self.instructions_for(step), "{task}", task=task)

    async def opening(self, step: Step) -> list[BaseMessage]:
        if not (step.parent and isinstance(play := step.parent.member, RolePlay)):
            return [
                SystemMessage(await self.script(step, scripts.task_for_the_scripts(step, None))),
                *(await super().opening(step))[-1:],
            ]
        dialogue = step.parent.local(Dialogue)
        if self is play.members["user"]:
            first, rest = self.first_words, dialogue.seen_by("user")
        else:
            first, rest = dialogue.lines[0].content, dialogue.seen_by("assistant")[1:]
        return [SystemMessage(await self.script(step, dialogue.task)), with_attachments(step, first), *rest]


class RolePlay(Workflow):
    """One side instructs and the other solves, until the instructor says `<TASK_DONE>`. Gives a `RolePlayResult`."""

    kind = "role_play"
    PROMPTS: ClassVar = scripts.PROMPTS

    def __init__(
        self,
        assistant_role: str,
        user_role: str,
        *,
        model: ModelSpec = None,
        assistant_model: ModelSpec = None,
        user_model: ModelSpec = None,
        assistant_temperature: float | None = None,
        user_temperature: float | None = None,
        specify: bool | AdviserLike = True,
        critic: bool | AdviserLike = None,
        terminators: Sequence[Terminator] = (),
        max_turns: int = 10,
        tools: Sequence[Any] = (),
        constraints: str = "",
        **options: Unpack[Options],
    ) -> None:
        self._arguments = {name: it for name, it in locals().items() if name not in ("self", "options", "__class__")}
        self._arguments |= options
        self.roles = {"assistant": assistant_role, "user": user_role}
        if not all(isinstance(role, str) and role.strip() for role in self.roles.values()):
            raise UsageError("a role play needs two roles in words", 'Write RolePlay("programmer", "trader").')
        if not isinstance(terminators, list | tuple) or not all(map(callable, terminators)):
            raise UsageError(f"terminators={terminators!r} is not a list of functions", "Each gets the transcript.")
        options.setdefault("description", f"{user_role} directs {assistant_role}, turn by turn, through a task.")
        super().__init__(**options)
        self.terminators, self.max_turns = list(terminators), whole_number("max_turns", max_turns, 1)
        named = {"assistant_role": assistant_role, "user_role": user_role}
        script = {
            name: fill_or_add(fill(prompt, **named), self.PROMPTS[name], constraints=constraints).strip()
            for name, prompt in self.prompts.items()
        }

        def adviser(given: bool | AdviserLike) -> Any:
            return model or user_model or assistant_model if isinstance(given, bool) else to_adviser(given)

        def cast(side: Side, own: ModelSpec, **settings: Any) -> None:
            name = paths.safe_name(self.roles[side])
            self.add_member(
                Player(name, script[side], model=own or model, description=self.roles[side], **settings), side
            )

        if specify:
            self.add_member(scripts.specify_step(adviser(specify), script["specify"]))
        cast("user", user_model, temperature=user_temperature)
        self["user"].first_words = self.prompts["begin"]
        cast("assistant", assistant_model, temperature=assistant_temperature, tools=tools)
        if critic:
            self.add_member(judge_step(CRITIC, adviser(critic), script["critic"], _whole_task))

    def swapped(self) -> "RolePlay":
        """The same play with the roles exchanged. Models, temperatures and tools stay with their side."""
        roles: dict[str, Any] = {"assistant_role": self.roles["user"], "user_role": self.roles["assistant"]}
        return type(self)(**self._arguments | roles)

    def session(self, task: Any, **start: Any) -> Session:
        """A play to be driven one turn at a time. Takes `start`'s keywords."""
        return Session(self.start(task, **start))

    def export(self, runs: Iterable[Run], path: str | os.PathLike[str], *, only_done: bool = False) -> int:
        """Write this play's runs as chat-format JSON Lines, from the solver's side. Gives how many were written."""
        return export_plays(runs, path, self["assistant"].instructions, only_done)

    def wire(self, graph: Wiring) -> None:
        if SPECIFY in self.members:
            graph.node(SPECIFY, self._specify, runs=SPECIFY)
            graph.edge(SPECIFY, "user")
        graph.edge(START, SPECIFY if SPECIFY in self.members else "user")
        graph.node("user", partial(self._speak, "user"), runs="user")
        graph.node("assistant", partial(self._speak, "assistant"), runs="assistant")
        graph.branch("user", _route, {"instruction": "assistant", "corrected": "user", "stop": END})
        review = {"review": CRITIC} if CRITIC in self.members else {}
        graph.branch("assistant", _route, {"solution": "user", "corrected": "assistant", "stop": END} | review)
        if review:
            graph.node(CRITIC, self._review, runs=CRITIC)
            graph.branch(CRITIC, _route, {"solution": "user", "sent back": "assistant", "stop": END})
        graph.output(_result)

    async def _specify(self, step: Step) -> None:
        step.carry = await run_child(step, SPECIFY, feedback=step.feedback)

    async def _speak(self, side: Side, step: Step) -> None:
        dialogue = step.local(Dialogue)
        specified = step.result(SPECIFY).value if SPECIFY in self.members else None
        dialogue.task, dialogue.roles = scripts.task_for_the_scripts(step, specified), dict(self.roles)
        step.carry = await run_child(step, side, dialogue.cue(step.carry), turn=dialogue.steps[side] + 1)
        dialogue.steps[side] += 1
        line = dialogue.line(side, step.carry)
        if has_flipped(line) and dialogue.corrected:
            dialogue.ending = ("role_flip", f"{line.role} left its role, after one correction in this play")
        elif has_flipped(line):
            dialogue.corrected, dialogue.route = True, "corrected"
            dialogue.sent_back = (line.content, self.prompts[f"correct_{side}"])
        elif side == "assistant" and CRITIC in self.members and not dialogue.reviewed:
            dialogue.route, dialogue.said = "review", step.carry
        else:
            await self._hand_over(step, step.carry)

    async def _review(self, step: Step) -> None:
        dialogue = step.local(Dialogue)
        said = dialogue.said
        assert said is not None
        # The instruction is no part of the critic's input, so it goes into its task, where the memo sees it.
        task = "\n\n".join(filter(None, (step.task, section("instruction", dialogue.lines[-1].content))))
        step.carry = await run_child(step, CRITIC, step.carry, turn=dialogue.steps[CRITIC] + 1, task=task)
        dialogue.steps[CRITIC] += 1
        if step.carry.value.passed:
            await self._hand_over(step, said)
        else:
            dialogue.reviewed, dialogue.route = True, "sent back"
            revise = fill_or_add(self.prompts["revise"], "{lesson}", lesson=step.carry.value.advice)
            dialogue.sent_back = (text_of(said.data), "\n".join([revise, *_tool_results(step, said)]))

    async def _hand_over(self, step: Step, message: Result) -> None:
        dialogue = step.local(Dialogue)
        dialogue.add(message)
        lines = dialogue.lines
        dialogue.route = "instruction" if lines[-1].side == "user" else "solution"
        why = partial(ending, lines, self.max_turns, self.terminators)
        said = fingerprint([line.content for line in lines])
        found = await (once(step, f"ending {said}", why) if self.terminators else why())
        dialogue.ending = found and (found[0], found[1])

    def settings(self) -> tuple[Any, ...]:
        return (self.roles, self.terminators, self.max_turns)


def _tool_results(step: Step, solution: Result) -> list[str]:
    """A solver that is sent back would otherwise call its tools again."""
    ledger, turn = step.journal.ledger, step.local(Dialogue).steps["assistant"] + 1
    messages = map(load_message, ledger.trace(solution.path or "").messages)
    results = [section("tool_result", it.text) for it in messages if it.type == "tool"]
    if not results:
        return []
    about = f"{OF_THE_PROMPT}results {turn}"
    if step.decided(about) is None:  # An earlier release may have asked it again without them.
        again = ledger.traces.get(paths.join(step.path, paths.numbered("assistant", turn)))
        step.decide(about, not (again and (again.key or again.entry)))
    return ["Your tools have already run, and gave this:", *results] if step.decided(about) else []


def _route(step: Step) -> str:
    dialogue = step.local(Dialogue)
    return "stop" if dialogue.ending else dialogue.route


def _result(step: Step) -> Result:
    dialogue = step.local(Dialogue)
    return Result.of(dialogue.result(), *dialogue.spoken[-1:])


def _whole_task(step: Step) -> list[str]:
    is_hidden = any("task" not in critic.rules.sees for critic in step.member.child(CRITIC).members.values())
    return [] if is_hidden else [section("whole_task", step.local(Dialogue).task)]
