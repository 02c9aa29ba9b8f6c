import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PROGRAM = ROOT / "tests/support/typed_program.py"


def check(*command):
    ended = subprocess.run([sys.executable, "-m", *map(str, command)], cwd=ROOT, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout + ended.stderr


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_a_users_program_passes_strict_mypy():
    check("mypy", "--strict", "--follow-imports=silent", PROGRAM)


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_a_users_program_passes_pyright(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM.read_text("utf-8"), "utf-8")
    settings = {"extraPaths": [str(ROOT)], "reportUnnecessaryTypeIgnoreComment": "error"}
    (tmp_path / "pyrightconfig.json").write_text(json.dumps(settings))
    check("pyright", "--pythonpath", sys.executable, "--project", tmp_path)
