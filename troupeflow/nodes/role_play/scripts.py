"""A role play's processing: the task specifier, and the script that each side is given."""

from typing import Any

from troupeflow.engine.step import Step
from troupeflow.nodes.builtin import Adviser, Builtin, consult
from troupeflow.nodes.judging import REPLY_FORMAT
from troupeflow.nodes.prompts import earlier_conversation, request_text, section
from troupeflow.state.errors import OutputError
from troupeflow.state.values import as_text

PROMPTS = {
    "specify": """\
Two people will work on a task: {user_role} gives the instructions, and {assistant_role} carries them out.
Restate the task so that it is concrete and it is plain when it is finished. Keep every requirement, name and number,
and add no new goal. Reply with the restated task alone, in the language of the task, in 80 words at most.
{constraints}""",
    "user": """\
Your role: {user_role}. You direct a partner, whose role is {assistant_role}, until this task is finished:

{task}

- Each message of yours is one instruction, with any data that it needs. Begin it with "Instruction:".
- You never do the work yourself, and the two of you never change places.
- Read each solution. If it falls short, say what to mend. Send no thanks or small talk.
- Make your last instruction a request for the whole result in one piece, unless you have that already.
- When the task is finished, and only then, reply with <TASK_DONE> and nothing else.
- Write in the language of the task.
{constraints}""",
    "assistant": """\
Your role: {assistant_role}. A partner, whose role is {user_role}, directs you until this task is finished:

{task}

- Each message that you get is one instruction. Carry it out in full, and begin your reply with "Solution:".
- Give the work itself, not a promise of it. If you cannot do it, say so and why.
- You never give instructions, and the two of you never change places. Send no thanks or small talk.
- Keep any source marks in square brackets beside the claims that they support.
- Write in the language of the task.
{constraints}""",
    "begin": "Give your first instruction.",
    "correct_user": "You did the work yourself, but your part is to direct. Give one instruction instead.",
    "correct_assistant": "You gave an instruction, but your part is to solve. Carry out the last instruction instead.",
    "critic": f"""\
You review one solution in a longer piece of work. Pass it unless it is wrong or does not do what its instruction asks.
{{constraints}}
{REPLY_FORMAT}""",
    "revise": "A reviewer sent that back: {lesson}\nGive the solution again, whole, with this put right.",
}


def specify_step(adviser: Adviser, prompt: str) -> Builtin:
    async def specify(step: Step) -> str:
        return await consult(step, prompt, _as_task)

    return Builtin("@specify", specify, adviser=adviser, settings=(prompt,), accept=_as_task)


def task_for_the_scripts(step: Step, specified: str | None) -> str:
    """A specifier restates the task, but the material that came with it must reach both sides as it is."""
    earlier = "\n".join(f"{message.type}: {message.text}" for message in earlier_conversation(step))
    parts = [section("earlier_conversation", earlier)] if earlier else []
    asked = request_text(step)
    parts += [asked] if specified in (None, asked) else [str(specified), section("as_first_asked", asked)]
    return "\n\n".join(parts)


def _as_task(answer: Any) -> str:
    if not (task := "" if answer is None else as_text(answer).strip()):
        raise OutputError("the task is empty")
    return task
