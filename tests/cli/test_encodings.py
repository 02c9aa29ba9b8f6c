import io
import sys
from pathlib import Path

import pytest

from troupeflow import UsageError
from troupeflow.cli.terminal import print_text, read_input, tolerate_any_encoding


@pytest.mark.parametrize(("terminal", "written"), [(False, "云 ✓".encode()), (True, rb"\u4e91 +")])
def test_a_file_gets_utf_8_and_a_terminal_what_it_can_show(terminal, written, monkeypatch):
    class Output(io.BytesIO):
        def isatty(self):
            return terminal

    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(Output(), "cp1252"))
    monkeypatch.setattr(sys, "stderr", io.StringIO())
    tolerate_any_encoding()
    print_text("云 ✓")
    assert sys.stdout.buffer.getvalue().strip() == written


@pytest.mark.parametrize("encoding", ["gbk", "utf-16"])
def test_input_in_another_encoding_is_refused_where_python_would_let_it_through(encoding, monkeypatch):
    typed = io.BytesIO("价格是多少".encode(encoding))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(typed, "utf-8", "surrogateescape"))
    with pytest.raises(UsageError, match="not utf-8 text"):
        read_input()


def test_each_command_that_reads_input_refuses_another_encoding(troupeflow):
    Path("app.py").write_text("from troupeflow import Function\nflow = Function(str.upper, approve='before')")
    troupeflow("run", "app.py:flow", "-", "--id", "r", typed="价格 😀", code=3)
    for command in (["run", "app.py:flow", "-"], ["chat", "app.py:flow"], ["resume", "r"]):
        assert "not utf-8 text" in troupeflow(*command, typed="价格\n".encode("gbk"), code=2).stderr
