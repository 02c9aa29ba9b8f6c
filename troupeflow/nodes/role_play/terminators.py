"""When a role play is over, and when a side has left its role."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from troupeflow.engine import user_code
from troupeflow.nodes.role_play.dialogue import Ending, Line

Terminator = Callable[[list[Line]], Any]

_MARK = r"(?:CAMEL\\?_)?TASK\\?_DONE"
# Without its brackets it counts only as a sentence of its own, since code may have a constant of that name.
_DONE = re.compile(rf"[<＜]{_MARK}[>＞]|<\s*task[ _]done\s*>|(?:^|(?<=[.!:。！：]))[ *`]*{_MARK}(?=[ *`.。]*$)", re.M)
_SPEAKS_OF_IT = re.compile(
    r"\b(?:say|reply|respond|write|output|send|print)(?: (?:me|with|only|just|the \w+))*\W*$"
    r"|(?:回复|输出|发送|说)我?[ ：:“`]*$"
    r"|\b(?:until|when|once|after|before|if|not|never|will|then (?:we|I) can (?:mark|say|give))\b|n['’]t\b"
    r"|之前|之后|完成后|完成时|后我?[再就](?:给出|回复|标记|输出)|直到|如果|不要|不能|还没|尚未|(?<![刚方人])才"
    r"|\bcannot (?:mark|declare|give|end)|(?:暂不|不会|无法)(?:标记|给出|结束)|任务仍?(?:未|没有?)完成",
    re.IGNORECASE | re.ASCII,
)
_SENTENCE_GOES_ON = re.compile(
    r"[ *`\"'”]*(?:(?:once|when|after|until|if|as soon|yet|is (?:premature|not|too)|will|would|token)\b|之前)"
)
_SENTENCE_END = re.compile(r"[.!?。！？\n]")
_LABEL = r"[ \t>#*_-]*(?:\d+[.)][ *]*)?(?:{})[ \d*_]*[:：]"
_INSTRUCTS = _LABEL.format("(?:(?:next|final|last) )?instruction|(?:下一[条步个]|最[终后]的?(?:一条)?)?(?:指令|指示)")
_INSTRUCTION = re.compile(f"(?im)^{_INSTRUCTS}")
# Beside the mark more labels count, since to miss one would end the play with work still to do. A recap is none.
_ANY_INSTRUCTION = re.compile(
    rf"(?im)(?:^|(?<=[.!。！])){_INSTRUCTS}"
    r"|(?:\bhere is \w+ (?:next|final|last) instruction:"
    r"|^[ #*]*(?:(?:第\w{1,3}[条步个]指[令示]|instruction[ \d]*\((?:final|last)\))[ *]*[:：]|【指[令示][ \d]*】))"
    r"(?!.*(?:已|[✓✔✅]))|^[ #*]*(?:instruction|指令)[ \d*]*$"
)
_SOLUTION = re.compile("(?im)^" + _LABEL.format("solution|解决方案|解答"))
_NO_INSTRUCTION = re.compile(
    r"(?:no (?:further|more) (?:instruction|change|step|action|work)s?(?: is| are)?(?: needed| required)?|looks good"
    r"|(?:无需|不需要|没有)(?:进一步|更多|其他|新)的?(?:操作|指令|修改)了?|很好|none|n/a|无|input|输入"
    r"|(?:the )?task is (?:now )?(?:completed?|done|finished)|任务已?经?(?:全部)?完成了?|[\W_])*",
    re.IGNORECASE,
)
_COURTESIES = re.compile(
    r"\b(?:thanks?|you(?:['’]re| are)?|too|so|very|much|a lot|again|for|your|the|all|help|welcome|most|my|pleasure"
    r"|no problem|good ?bye|bye|see|take care|have a (?:nice|great|good) day|glad|happy|to|great|ok(?:ay)?|and"
    r"|next request|instruction|solution)\b"
    r"|谢谢|多谢|感谢|不客气|别客气|不用谢|不用客气|再见|辛苦|非常|十分|再次|帮助|合作愉快|应该|解决方案|指令|[你您的了也好啦]",
    re.IGNORECASE,
)
_THANKS = re.compile(r"thank|welcome|pleasure|bye|no problem|谢|客气|再见|辛苦", re.IGNORECASE)
_SAME_SOLUTIONS = 3


def has_flipped(line: Line) -> bool:
    """The solver gives an instruction before any solution, or the instructor a solution and no instruction."""
    instruction, solution = _INSTRUCTION.search(line.content), _SOLUTION.search(line.content)
    if line.side == "user":
        return bool(solution and not instruction and not says_done(line.content))
    # Further down it may be part of the work, such as a data set of instructions.
    return bool(instruction and not solution and line.content[: instruction.start()].strip().count("\n") == 0)


def says_done(text: str) -> bool:
    """It uses the mark, rather than speaking of it or adding it to one more instruction."""
    marks = list(_DONE.finditer(text))
    if not marks:
        return False
    before = text[: marks[-1].start()]
    if _SPEAKS_OF_IT.search(_SENTENCE_END.split(before)[-1]) or _SENTENCE_GOES_ON.match(text, marks[-1].end()):
        return False
    label = _ANY_INSTRUCTION.search(text)
    return not label or bool(_NO_INSTRUCTION.fullmatch(_DONE.sub("", text[label.end() :])))


async def ending(lines: list[Line], max_turns: int, terminators: Sequence[Terminator]) -> Ending | None:
    """Why the play stops after its last line, if it does."""
    last = lines[-1]
    if last.side == "user" and says_done(last.content):
        if len(lines) == 1:
            return "no_start", "the instructor called the task done before it gave any instruction"
        return "done", "the instructor said that the task is done"
    for terminator in terminators:
        if said := await user_code.call(terminator, list(lines)):
            name = getattr(terminator, "__name__", "<lambda>")
            unnamed = "a terminator stopped it" if name == "<lambda>" else f"the terminator '{name}' stopped it"
            return "terminator", said if isinstance(said, str) else unnamed
    if last.side == "user":
        return None
    if why := _going_round(lines):
        return "repetition", why
    return ("max_turns", f"it reached max_turns={max_turns}") if len(lines) >= 2 * max_turns else None


def _going_round(lines: list[Line]) -> str | None:
    """One side alone may well repeat itself: "Go on" can bring something new each time."""
    if all(_is_courtesy(line.content) for line in lines[-2:]):
        return "the two sides only exchange thanks"
    said = [" ".join(line.content.casefold().split()).rstrip(".!。！") for line in lines]
    turns = list(zip(said[::2], said[1::2], strict=True))
    if turns[-1] in turns[:-1]:
        return f"turn {len(turns)} repeats turn {turns.index(turns[-1]) + 1}"
    if said[1::2][-_SAME_SOLUTIONS:] == [said[-1]] * _SAME_SOLUTIONS:
        return f"the solver gave the same reply {_SAME_SOLUTIONS} times in a row"
    return None


def _is_courtesy(text: str) -> bool:
    return bool(_THANKS.search(text)) and not any(map(str.isalnum, _COURTESIES.sub("", text)))
