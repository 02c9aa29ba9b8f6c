import io
import sys

import pytest

from troupeflow.cli.terminal import print_text, tolerate_any_encoding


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
