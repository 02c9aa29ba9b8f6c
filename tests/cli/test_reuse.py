import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from watchfiles import Change

APP = """
from helpers import shout
from troupeflow import Sequential

def clean(text):
    return text.strip()  # {comment}

def finish(text):
    return shout(text)

flow = Sequential([clean, finish])
"""


def save(mark, comment=""):
    Path("app.py").write_text(APP.format(comment=comment))
    Path("helpers.py").write_text(f"def shout(text):\n    return text.upper() + {mark!r}\n")


def test_reuse_sees_an_edit_of_a_helper_and_none_of_a_comment(troupeflow, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run(mark, comment=""):
        save(mark, comment)
        for module in "app", "helpers":
            sys.modules.pop(module, None)
        return troupeflow("run", "app.py:flow", " hi ", "--reuse")

    first = run("!").stderr
    assert "Ran " not in first and "no earlier run" in first
    assert "Ran 0 steps and kept 2." in run("!", "a comment").stderr
    edited = run("?")
    assert edited.stdout == "HI?\n" and "Ran finish: its code changed.\nRan 1 step and kept 1." in edited.stderr
    assert "--id" in troupeflow("run", "app.py:flow", "hi", "--watch", "--id", "x", code=2).stderr


def test_a_run_that_pauses_before_any_step_counts_none(troupeflow):
    Path("app.py").write_text(APP.replace("[clean, finish]", "[clean], approve='before'").replace("from helpers", "#"))
    troupeflow("run", "app.py:flow", "hi", "--reuse", code=3)
    assert "Ran " not in troupeflow("run", "app.py:flow", "hi", "--reuse", code=3).stderr


@pytest.mark.slow
def test_watch_runs_again_on_each_save(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("!")
    command = [sys.executable, "-m", "troupeflow", "run", "app.py:flow", "hi", "--watch", "--max-calls", "5"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(
        command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler), **pipes
    ) as watching:

        def said():
            return "".join(iter(watching.stdout.readline, "Waiting for a change. Ctrl-C stops.\n"))

        try:
            assert "HI!" in said()
            Path("helpers.py").write_text("def shout(text):\n    return text.upper() + '?'\n")
            assert all(
                part in text for text in [said()] for part in ("helpers.py", "HI?", "its code changed", "kept 1")
            )
        finally:
            watching.send_signal(signal.SIGINT)
        assert "Traceback" not in watching.stdout.read()


READS_FILES = """
import sys
from pathlib import Path
sys.path.append(str(Path("../elsewhere").resolve()))
from shared import MARK
from troupeflow import Function

PROMPT = Path("prompt.txt").read_text()

def answer(text):
    Path("made.py").write_text(text)
    return PROMPT + MARK + Path("late.txt").read_text()

flow = Function(answer)
"""


@pytest.mark.slow
def test_watch_follows_the_files_that_a_run_reads_and_none_that_it_writes(troupeflow, tmp_path, monkeypatch):
    for folder in "project", "elsewhere":
        (tmp_path / folder).mkdir()
    monkeypatch.chdir(tmp_path / "project")
    shared = "../elsewhere/shared.py"
    for name, text in {"app.py": READS_FILES, "prompt.txt": "a", "late.txt": "!", shared: "MARK = 'x'"}.items():
        Path(name).write_text(text)
    outputs, run = [], subprocess.run

    def watch(*folders, **_):
        yield set()
        yield {(Change.added, str(Path("made.py").resolve()))}
        for name, text in ("prompt.txt", "b"), (shared, "MARK = '"), (shared, "MARK = 'y'"), ("late.txt", "?"):
            Path(name).write_text(text)
            yield set()

    def noted(command, check):
        outputs.append((ended := run(command, check=check, capture_output=True, text=True)).stdout.strip())
        return ended

    monkeypatch.setattr("troupeflow.cli.watching.watch", watch)
    monkeypatch.setattr(subprocess, "run", noted)
    said = troupeflow("run", "app.py:flow", "hi", "--watch").stderr
    assert outputs == ["ax!", "bx!", "", "by!"] and "late.txt has changed, but a step opens it" in said


@pytest.fixture
def watched(troupeflow, monkeypatch):
    """Gives what each run said. `looks` yields what the file system reports, each time that `--watch` asks."""

    def start(app, looks):
        Path("app.py").write_text(
            f"import atexit, os\nfrom pathlib import Path\nfrom troupeflow import Function\n{app}"
        )
        ended, run = [], subprocess.run

        def noted(command, check):
            ended.append(run(command, check=check, capture_output=True, text=True))
            return ended[-1]

        monkeypatch.setattr("troupeflow.cli.watching.watch", lambda *folders, **_: looks)
        monkeypatch.setattr(subprocess, "run", noted)
        return ended, troupeflow("run", "app.py:flow", "hi", "--watch").stderr

    return start


@pytest.mark.slow
@pytest.mark.parametrize(
    ("writing", "runs"),
    [
        ("Path('made.py').touch(); raise ValueError", 1),
        ("Path('made.py').touch(); os._exit(1)", 1),
        ("atexit.register(Path('notes.txt').write_text, NOTES + 'more')", 1),
        ("os.system('echo more >> notes.txt')", 3),
    ],
)
def test_watch_does_not_go_on_for_ever_after_a_run_that_writes(watched, writing, runs):
    Path("notes.txt").touch()
    app = f"NOTES = Path('notes.txt').read_text()\nflow = Function(str.upper)\n{writing}"
    made = {(Change.modified, str(Path("made.py").resolve()))} if "made" in writing else set()
    ended, said = watched(app, [set(), made, set(), set(), set()])
    assert len(ended) == runs and ("the run itself seems to change" in said) == (runs > 1)


@pytest.mark.slow
def test_watch_tries_a_failed_step_again_when_its_file_is_mended(watched):
    def looks():
        for text in "one", "1":
            Path("number.txt").write_text(text)
            yield set()

    (failed, mended), _ = watched("flow = Function(lambda _: int(Path('number.txt').read_text()), name='a')", looks())
    assert "-m troupeflow resume" in failed.stderr and mended.stdout == "1\n"


def test_watch_is_not_set_off_by_what_a_run_writes_among_the_documents(troupeflow, tmp_path, monkeypatch):
    Path("kelp.md").write_text("Kelp costs $9.")
    runs, counts = [], {}

    def watch(*folders, watch_filter=lambda change, name: True, **_):
        yield set()
        for name in "runs.db", "runs.db-wal", "out.md", "log.txt", "~$kelp.docx", "kelp.md":
            with open(name, "a") as file:
                file.write("more")
            yield {it for it in [(Change.modified, str(tmp_path / name))] if watch_filter(*it)}
            counts[name] = len(runs)

    def fstat(descriptor, real=os.fstat):
        return os.stat("log.txt") if descriptor == 2 else real(descriptor)

    Path("log.txt").touch()
    monkeypatch.setattr(os, "fstat", fstat)
    monkeypatch.setattr("troupeflow.cli.watching.watch", watch)
    monkeypatch.setattr(subprocess, "run", lambda command, check: runs.append(command))
    troupeflow("run", "kelp", "--docs", ".", "--watch", "--checkpointer", "runs.db", "--out", "out.md")
    assert list(counts.values()) == [1, 1, 1, 1, 1, 2]
