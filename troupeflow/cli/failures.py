"""How a command ends badly: one line with the cause and the remedy, and an exit code."""

import contextlib
import io
import os
import sys
import traceback
from collections.abc import Iterator
from enum import IntEnum
from typing import Any

import typer
from typer.core import TyperGroup

from troupeflow.cli.terminal import abandon_stdout, say, tolerate_any_encoding, warnings_said


class Exit(IntEnum):
    FAILED = 1
    BAD_INPUT = 2
    PAUSED = 3
    INTERRUPTED = 130
    CLOSED_PIPE = 141


class Commands(TyperGroup):
    """Any command may simply raise a `TroupeflowError`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        tolerate_any_encoding()
        sys.stdin = sys.stdin or io.StringIO()  # A service manager may start it with none.
        with _reported():
            return super().parse_args(ctx, args or ["--help"])

    def invoke(self, ctx: Any) -> Any:
        with _reported(), warnings_said():
            return super().invoke(ctx)


def say_error(error: BaseException) -> None:
    if os.environ.get("TROUPEFLOW_TRACEBACK"):
        traceback.print_exception(error)
    say(f"error: {error}")


@contextlib.contextmanager
def _reported() -> Iterator[None]:
    try:
        yield
    except (typer.Exit, typer.Abort):
        raise
    except typer.TyperException as error:
        command = getattr(getattr(error, "ctx", None), "command_path", "troupeflow")
        message = error.format_message().replace("Value error, ", "")
        say(f"error: {message}{'' if message.endswith(('.', '?', ')')) else '.'} See '{command} --help'.")
        raise typer.Exit(Exit.BAD_INPUT) from None
    except BrokenPipeError:
        abandon_stdout()
        raise typer.Exit(Exit.CLOSED_PIPE) from None
    except Exception as error:
        from troupeflow.state.errors import RunNotFound, TroupeflowError, UsageError

        if not isinstance(error, TroupeflowError | OSError):
            raise
        say_error(error)
        raise typer.Exit(Exit.BAD_INPUT if isinstance(error, UsageError | RunNotFound) else Exit.FAILED) from None
