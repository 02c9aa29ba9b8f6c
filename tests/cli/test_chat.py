from pathlib import Path

APP = """
from troupeflow import Agent
from troupeflow.testing import FunctionModel

def answer(messages):
    return RuntimeError("down") if messages[-1].text == "break" else "|".join(it.text for it in messages[::2])

flow = Agent("a", model=FunctionModel(answer), retries=0)
asking = Agent("a", model=FunctionModel(answer), approve="after")
"""


def test_each_line_is_a_turn_and_a_thread_goes_on_later(troupeflow):
    Path("app.py").write_text(APP)
    assert troupeflow("chat", "app.py:flow", "--thread", "t", typed="你好\n\nbreak\ntwo\n").stdout == "你好\n你好|two\n"
    assert troupeflow("chat", "app.py:flow", "--thread", "t", typed="three\n").stdout == "你好|two|three\n"
    assert troupeflow("chat", "app.py:flow", typed="one\n").stdout == "one\n"


def test_a_question_that_was_left_open_is_asked_first(troupeflow):
    Path("app.py").write_text(APP)
    troupeflow("chat", "app.py:asking", "--thread", "t", typed="one\n", code=3)
    assert troupeflow("chat", "app.py:asking", "--thread", "t", typed="a\ntwo\na\n").stdout == "one\none|two\n"


def test_piped_lines_end_as_their_last_turn_did(troupeflow):
    Path("app.py").write_text(APP)
    assert troupeflow("chat", "app.py:flow", typed="one\nbreak\n\n", code=1).stdout == "one\n"
