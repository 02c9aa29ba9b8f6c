"""`troupeflow eval` on the shipped suite and on those built from XQuAD and HotpotQA: python -m benchmarks.evaluation

With no model or, given --small, with SmolLM2-135M-Instruct, which takes about an hour. Other arguments, such as
--model, go to `eval`.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import ROOT, shared_data

TASKS_A_LANGUAGE = 50
SMALL_MODELS_TASKS_A_LANGUAGE = 5


def xquad_suite(path: Path, tasks_a_language: int) -> Path:
    """Each task is two questions, and its facts are their answers."""
    xquad, lines = shared_data("xquad").resolve(), []
    for language in ("en", "zh"):
        questions = list(map(json.loads, (xquad / f"questions.{language}.jsonl").read_bytes().splitlines()))
        chosen = random.Random(1).sample(questions, 2 * tasks_a_language)
        for pair in zip(chosen[::2], chosen[1::2], strict=True):
            task, facts = " ".join(each["question"] for each in pair), [each["answer"] for each in pair]
            lines.append(json.dumps({"task": task, "folder": str(xquad / language), "facts": facts}) + "\n")
    path.write_text("".join(lines))
    return path


def hotpotqa_suite(path: Path, tasks: int) -> Path:
    """Each question needs two documents. "Yes" and "no" are in many a wrong report, so those answers are left out."""
    hotpotqa = shared_data("hotpotqa").resolve()
    questions = map(json.loads, (hotpotqa / "questions.jsonl").read_bytes().splitlines())
    # Nor does it count to repeat the question, as in "Which is older, A or B?"
    usable = [
        each
        for each in questions
        if each["answer"] not in ("yes", "no") and each["answer"].casefold() not in each["question"].casefold()
    ]
    lines = [{"task": each["question"], "folder": str(hotpotqa / "docs"), "facts": [each["answer"]]} for each in usable]
    path.write_text("".join(json.dumps(line) + "\n" for line in lines[:tasks]))
    return path


def main() -> None:
    options, small = [each for each in sys.argv[1:] if each != "--small"], "--small" in sys.argv
    os.environ.pop("TROUPEFLOW_MODEL", None)
    if small:
        from tests.support.small_model import small_model

        os.environ["TROUPEFLOW_CONTEXT_WINDOW"] = "4096"
        options += ["--model", f"local:{small_model()}", "--mode", "plan", "--parallel", "1", "--max-seconds", "45"]
    with tempfile.TemporaryDirectory() as scratch:
        count = SMALL_MODELS_TASKS_A_LANGUAGE if small else TASKS_A_LANGUAGE
        xquad = xquad_suite(Path(scratch, "xquad.jsonl"), count)
        hotpotqa = hotpotqa_suite(Path(scratch, "hotpotqa.jsonl"), 2 * count)
        for suite in ROOT / "examples/suite/competitors.jsonl", xquad, hotpotqa:
            print(f"\n{suite.name} (targets: success over 80%, recovery over 50%)", flush=True)
            subprocess.run([sys.executable, "-m", "troupeflow", "eval", suite, *options], cwd=scratch, check=True)


if __name__ == "__main__":
    main()
