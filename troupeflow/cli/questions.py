"""Asks a paused run's questions at the terminal, or reads their answers from a pipe."""

import contextlib
import json
import os
import sys
from pathlib import Path
from typing import Any

from troupeflow.cli.failures import say_error
from troupeflow.cli.terminal import print_text, read_input, say
from troupeflow.state.errors import UsageError
from troupeflow.state.questions import Answer, AnyAnswer, Approve, Edit, Question, Reject
from troupeflow.state.text import shorten
from troupeflow.state.values import as_text
from troupeflow.views.wording import clipped, value_text

_ABOUT = {
    "before": "is about to run on this input",
    "after": "gave this result",
    "plan": "made this plan",
    "tool": "is about to call the tool '{tool}' with",
    "input": "asks",
}
_LONGEST_VALUE = 8000


class _WrongAnswer(UsageError):
    """Unlike input that cannot be decoded, it does not end the command."""


def worded(question: Question) -> str:
    who = f"Step '{question.step}'" if question.step else "The workflow"
    value = value_text(question.value)
    if question.kind == "plan":
        steps = (f"  {as_text(step)}" for step in json.loads(value)["steps"])
        value = '{"steps": [\n' + ",\n".join(steps) + "\n]}"
    return f"{question.id}: {who} {_ABOUT[question.kind].format(tool=question.tool)}:\n{clipped(value, _LONGEST_VALUE)}"


class Asker:
    """Made before a command changes directory, since a file's name starts from where the user is."""

    def __init__(self) -> None:
        self._directory, self._is_out_of_step = Path.cwd(), False

    def ask(self, question: Question) -> AnyAnswer | None:
        """`None` leaves it open."""
        print_text(f"\n{worded(question)}", sys.stderr)
        with contextlib.suppress(EOFError):
            while True:
                try:
                    return _value(question, self._directory) if question.kind == "input" else self._choice(question)
                except _WrongAnswer as error:
                    self.refuse(error)
        return None

    def refuse(self, error: UsageError) -> None:
        say_error(error)
        # A person answers again. A file's next lines were written for the next questions.
        self._is_out_of_step = not sys.stdin.isatty()

    def _choice(self, question: Question) -> AnyAnswer | None:
        while not (choice := _line("[a]pprove, [e]dit, [r]eject or [l]ater? ").strip().lower()):
            pass
        match choice:
            case "a" | "approve" | "y" | "yes" if self._is_out_of_step:
                say("Nothing is approved after a wrong answer in a pipe, as this may be meant for another question.")
                return None
            case "a" | "approve" | "y" | "yes":
                return Approve()
            case "r" | "reject" | "n" | "no":
                return Reject(_line("Why? ", at_end="").strip())
            case "l" | "later":
                return None
            case "e" | "edit":
                return _edit(question, self._directory)
        raise _WrongAnswer(f"{shorten(choice, 40)!r} is not one of the choices", "Give a, e, r or l.")


def _value(question: Question, directory: Path) -> Answer | None:
    """Text stays text, even "42", unless the question's schema wants another type or it begins as JSON does."""
    wanted = (question.json_schema or {}).get("type", None if question.json_schema else "any")
    if not (line := _line("Your answer: text, JSON or @FILE (nothing for later): ")).strip():
        return None
    text = _text_of(line, directory)
    looks_like_json = text.lstrip().startswith(("{", "[", '"')) or text.strip() in ("true", "false")
    if wanted == "any" and looks_like_json:
        return Answer(_json(text))
    with contextlib.suppress(_WrongAnswer):  # The schema then refuses the text, and says what it wants.
        return Answer(text if wanted in ("any", "string") else _json(text))
    return Answer(text)


def _edit(question: Question, directory: Path) -> Edit:
    is_text = isinstance(question.value, str)
    line = _line(f"The new {'text' if is_text else 'JSON'} on one line, or @FILE (@@ for an @): ")
    if not line.strip():
        raise _WrongAnswer("the edit is empty", "Nothing was changed.")
    text = _text_of(line, directory)
    return Edit(text if is_text else _json(text))


def _text_of(line: str, directory: Path) -> str:
    if line.startswith("@@") or not line.startswith("@"):
        return line.removeprefix("@")
    try:
        file = directory / os.path.expanduser(line[1:].strip())
        return file.read_text(encoding="utf-8-sig").removesuffix("\n")
    except (OSError, UnicodeError) as error:
        raise _WrongAnswer(f"cannot read {line[1:]}: {error}", "Name a UTF-8 file.") from None


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise _WrongAnswer(f"that is not JSON: {error}", "Nothing was changed.") from None


def _line(prompt: str, at_end: str | None = None) -> str:
    print(prompt, end="", file=sys.stderr, flush=True)
    line = read_input()
    if not line or not sys.stdin.isatty():
        say(line)
    if not line and at_end is None:
        raise EOFError
    return line.rstrip("\r\n")
