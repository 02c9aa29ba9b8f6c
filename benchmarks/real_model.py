"""SmolLM3-3B on eight tasks of the shipped suite: python -m benchmarks.real_model STORE.db [options of `eval`]

It downloads 6 GB once, and takes minutes a task on one thread. The runs stay in STORE.db, so a second call asks the
model nothing, and checks the same replies again. Each report is printed, to be read against its documents.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import ROOT
from tests.support.small_model import SMOLLM3, small_model

SUITE = ROOT / "examples/suite/competitors.jsonl"
TASKS_A_LANGUAGE = 4


def first_tasks(path: Path) -> Path:
    cases = [json.loads(line) for line in SUITE.read_bytes().splitlines()]
    chosen = [
        case | {"folder": str(SUITE.parent / language)}
        for language in ("en", "zh")
        for case in [case for case in cases if case["folder"] == language][:TASKS_A_LANGUAGE]
    ]
    path.write_text("".join(json.dumps(case) + "\n" for case in chosen))
    return path


def troupeflow(*arguments: object) -> str:
    command = [sys.executable, "-m", "troupeflow", *map(str, arguments), "--checkpointer", sys.argv[1]]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    # A reply may take a quarter of the window, and this model can repeat itself until it is cut off.
    os.environ.setdefault("TROUPEFLOW_CONTEXT_WINDOW", "4096")
    options = "--model", f"local:{small_model(SMOLLM3)}", "--no-faults", "--parallel", 1, "--json", *sys.argv[2:]
    with tempfile.TemporaryDirectory() as scratch:
        sheet = json.loads(troupeflow("eval", first_tasks(Path(scratch, "suite.jsonl")), *options))
    for mode, result in sheet.items():
        for run in result["runs"]:
            print(f"\n===== {mode}: {run['task']} ({run['why_not'] or 'success'}; {run['tokens']} tokens)", flush=True)
            if run["success"] or run["missing"]:
                print(troupeflow("show", run["run_id"], "--out", "-"), flush=True)
        successes, tokens = (sum(run[name] or 0 for run in result["runs"]) for name in ("success", "tokens"))
        print(f"\n{mode}: {successes} of {len(result['runs'])} succeeded, with {tokens} tokens in all")


if __name__ == "__main__":
    main()
