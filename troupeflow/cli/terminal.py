"""Standard output holds a command's result and nothing else; all that is said about it goes to standard error."""

import codecs
import contextlib
import io
import json
import logging
import os
import sys
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, TextIO

if TYPE_CHECKING:
    from troupeflow.state.events import Event

_ERRORS = "troupeflow"
_STAND_INS = dict(zip("○–▶‖✓↳✎✗■↶⊘◆→←↻·…⚠“”‘’—─", "o->=+>*x#<x*><~-~!\"\"''--", strict=True))


def _stand_in(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    lacking = error.object[error.start : error.end]
    return "".join(_STAND_INS.get(each) or ascii(each)[1:-1] for each in lacking), error.end


def tolerate_any_encoding() -> None:
    """A GBK or ASCII terminal gets a stand-in or an escape for a character that it lacks. A file or pipe gets UTF-8."""
    codecs.register_error(_ERRORS, _stand_in)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors=_ERRORS)


def read_input(*, whole: bool = False) -> str:
    """A line of standard input, or all of it."""
    from troupeflow.state.errors import UsageError

    try:
        text: str = sys.stdin.read() if whole else sys.stdin.readline()
        text.encode()  # In the C locales, Python lets bytes that it cannot decode through as surrogates.
    except UnicodeError:
        encoding = sys.stdin.encoding
        raise UsageError(f"standard input is not {encoding} text", f"Save or convert it as {encoding}.") from None
    return text.removeprefix("\ufeff")


def say(text: str) -> None:
    """One line on standard error."""
    from troupeflow.state.secrets import redact
    from troupeflow.views.wording import printable

    with contextlib.suppress(BrokenPipeError):
        print(printable(" ".join(redact(text).splitlines())), file=sys.stderr, flush=True)


def print_text(text: str, stream: TextIO | None = None) -> None:
    from troupeflow.views.wording import printable

    print(printable(text).removesuffix("\n"), file=stream or sys.stdout, flush=True)


def print_json(data: Any, stream: TextIO | None = None, *, indent: int | None = None) -> None:
    stream = stream or sys.stdout
    data = json.loads(json.dumps(data), parse_constant=lambda _: None)  # JSON has no NaN and no infinity.
    text = json.dumps(data, ensure_ascii=False, indent=indent)
    if codecs.lookup(stream.encoding).name != "utf-8" or not text.replace("\n", "").isprintable():
        text = json.dumps(data, indent=indent)
    print(text, file=stream, flush=True)


def print_event(event: "Event", stream: TextIO | None = None) -> None:
    print_json(event._data(), stream)


@contextlib.contextmanager
def prints_aside() -> Iterator[TextIO]:
    """Sends what a user's code prints to standard error, and gives the real standard output."""
    stdout, is_original = sys.stdout, sys.stdout is sys.__stdout__
    with contextlib.redirect_stdout(sys.stderr):
        if stdout is None or not is_original:
            yield stdout
            return
        # A program that a step starts, or a library in C, writes to the descriptor and not to `sys.stdout`.
        with open(os.dup(1), "w", encoding=stdout.encoding, errors=stdout.errors) as real:
            os.dup2(2, 1)
            try:
                yield real
            finally:
                with contextlib.suppress(OSError):
                    stdout.flush()
                os.dup2(real.fileno(), 1)


def abandon_stdout() -> None:
    """Its reader has gone, and Python would complain of that at exit."""
    with contextlib.suppress(io.UnsupportedOperation):
        descriptor = sys.stdout.fileno()
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(f"warning: {record.getMessage()}")


@contextlib.contextmanager
def warnings_said() -> Iterator[None]:
    logger, handler = logging.getLogger("troupeflow"), _Warnings(logging.WARNING)
    logger.addHandler(handler)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
            yield
    finally:
        logger.removeHandler(handler)
