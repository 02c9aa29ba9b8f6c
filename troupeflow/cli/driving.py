"""Drives a run from a terminal: shows its progress, asks its questions, and reports how it ended."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn, TextIO

import typer
from rich.console import Console

from troupeflow.cli.failures import Exit, say_error
from troupeflow.cli.kept_runs import KeptRun
from troupeflow.cli.next_command import NextCommand
from troupeflow.cli.questions import Asker
from troupeflow.cli.results import deliver_result, say_marks, say_reruns
from troupeflow.cli.terminal import abandon_stdout, print_event, print_text, prints_aside, say
from troupeflow.journal.store import Store
from troupeflow.runs.run import Answers, Run
from troupeflow.state.errors import RunFailed, StoreError, UsageError
from troupeflow.state.events import Event
from troupeflow.state.usage import Budget
from troupeflow.views.edits import typed_answers
from troupeflow.views.progress import Progress


@dataclass(frozen=True)
class Sitting:
    """One command's time with a run."""

    store: Store
    next_command: NextCommand
    out: Path | None
    as_events: bool
    quiet: bool
    asks: bool
    asker: Asker = field(default_factory=Asker)

    def drive(self, run: Run, budget: Budget | None = None) -> None:
        try:
            if not run.pending or budget:
                self._advance(run, None, budget)
                self._ask_questions(run)
            elif not self._ask_questions(run):
                self._advance(run, None, None)  # Other branches may have work left.
        except KeyboardInterrupt:
            self._stop(run.id, Exit.INTERRUPTED, "Interrupted. Resume with:")
        except BrokenPipeError:
            abandon_stdout()
            if run.status == "done":
                raise
            self._stop(run.id, Exit.CLOSED_PIPE, "The output was closed. Resume with:")
        except (RunFailed, StoreError) as error:
            say_error(error)
            self._stop(run.id, Exit.FAILED, "Resume with:")
        self.conclude(KeptRun.read(self.store, run.id))

    def conclude(self, run: KeptRun) -> None:
        if run.parent and not self.quiet:
            say_reruns(run)
        if run.status == "done":
            if self.out or not self.as_events:
                deliver_result(run, self.out, remedy=f"The result is kept: {self.next_command.show(run.id)}")
            say_marks(run, quiet=self.quiet)
            return
        reason, text = run.pause
        if reason == "budget":
            if self.quiet:
                say(text)
            self._stop(run.id, Exit.PAUSED, "Resume with a larger budget:", run.options_to_go_on())
        self._stop(run.id, Exit.PAUSED, "Answer its questions with:" if run.pending else "Resume with:")

    def _ask_questions(self, run: Run) -> bool:
        """Each answer is stored before the next question, so that none is lost. Says whether any was given."""
        put_off: set[str] = set()
        answered = False
        while self.asks and (question := next((each for each in run.pending if each.id not in put_off), None)):
            if (answer := self.asker.ask(question)) is None:
                put_off.add(question.id)
                continue
            try:
                answers = {question.id: answer}
                # A tool and a plan read their own edits.
                is_value = question.kind in ("before", "after")
                self._advance(run, typed_answers(run, answers) if is_value else answers, None)
                answered = True
            except UsageError as error:
                self.asker.refuse(error)
        return answered

    def _advance(self, run: Run, answers: Answers | None, budget: Budget | None) -> None:
        with prints_aside() as stdout, self._progress(run, stdout) as show:
            stop_watching = run.watch(show, tokens=False)
            try:
                if not self.as_events:
                    run.resume(answers, budget=budget)
                    return
                # Not from a watcher, where a slow reader would hold up every step.
                with contextlib.closing(run.stream(answers, budget=budget)) as events:
                    for event in events:
                        print_event(event, stdout)
            finally:
                stop_watching()
        if error := run.error:
            raise RunFailed(error.cause, error.remedy, step=error.step) from error

    @contextlib.contextmanager
    def _progress(self, run: Run, stdout: TextIO) -> Iterator[Callable[[Event], None]]:
        if self.quiet or (self.as_events and stdout and stdout.isatty()):
            yield lambda event: None
            return
        console = Console(stderr=True, quiet=True)
        progress = Progress(console)
        for event in run.events:  # It learns the plan, and the time so far.
            progress.show(event)
        console.quiet = False
        with progress:
            yield progress.show

    def _stop(self, run_id: str, code: Exit, words: str, options: list[str] | None = None) -> NoReturn:
        password = "Set PGPASSWORD to the database's password. " if self.next_command.lacks_password else ""
        with contextlib.suppress(BrokenPipeError):
            # Not `say`, which could take a part of the command for a secret.
            print_text(f"{password}{words} {self.next_command.resume(run_id, options or ())}", sys.stderr)
        raise typer.Exit(code)
