"""Search quality on XQuAD, and the cost of a second start: python -m benchmarks.search"""

import json
import os
import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import shared_data
from troupeflow.graphs.research import research
from troupeflow.tools.search.folder import search_folder

FILES = 10_000
FIRST_SEARCH = """
import sys, time
from troupeflow.tools.search.folder import search_folder
started = time.perf_counter()
assert search_folder(sys.argv[1]).search("Who discovered oxygen?")
print(time.perf_counter() - started)
"""


def quality(xquad: Path, language: str) -> None:
    lines = (xquad / f"questions.{language}.jsonl").read_text("utf-8").splitlines()
    random.Random(0).shuffle(lines)
    questions = [json.loads(line) for line in lines]
    tool = search_folder(xquad / language)
    top_five = [
        any(hit.location == each["file"] and each["answer"] in hit.text for hit in tool.search(each["question"]))
        for each in questions
    ]
    flow, both, longest = research(tool), [], 0
    for pair in zip(questions[::2], questions[1::2], strict=False):
        run = flow.run(" ".join(each["question"] for each in pair))
        # Only quotations count: a heading repeats the question, and an id may hold a number by chance.
        quotes = "\n".join(line for line in run.output.splitlines() if line.startswith("- "))
        both.append(all(each["answer"] in re.sub(r"\[S\w+\]|\\", "", quotes) for each in pair))
        longest = max(longest, len(run.report()))
    print(f"{language}: answer in the top five {sum(top_five) / len(top_five):.1%} of {len(top_five)} (target 97%)")
    print(f"{language}: reports with both answers {sum(both) / len(both):.1%} of {len(both)} (target 90%)")
    print(f"{language}: longest report {longest} characters")


def second_start(xquad: Path, folder: Path) -> None:
    paragraphs = [text for file in sorted(xquad.glob("*/*.md")) for text in file.read_text("utf-8").split("\n\n")[1:]]
    chance = random.Random(0)
    for number in range(FILES):
        file = folder / str(number % 100) / f"{number}.md"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("\n\n".join([f"# Note {number}", *chance.sample(paragraphs, 2)]), "utf-8")
    first, second = (float(subprocess.check_output([sys.executable, "-c", FIRST_SEARCH, folder])) for _ in range(2))
    print(f"{FILES} files: first start {first:.1f} s, second {second:.2f} s, ratio {second / first:.3f} (target 0.1)")


def main() -> None:
    xquad = shared_data("xquad")
    os.environ.pop("TROUPEFLOW_MODEL", None)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TROUPEFLOW_CACHE"] = f"{scratch}/cache"
        for language in ("en", "zh"):
            quality(xquad, language)
        second_start(xquad, Path(scratch, "docs"))


if __name__ == "__main__":
    main()
