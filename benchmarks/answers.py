"""Where a report with no model has the answer to a question about a manual: python -m benchmarks.answers

A model wrote questions.jsonl, and reworded.jsonl, which avoids the manuals' own words. Each question has a pattern that
its answer must match.
"""

import os
import re
import tempfile
from pathlib import Path

from benchmarks.measuring import shared_data
from benchmarks.search import read_questions, show
from troupeflow import research, search_folder

PLACES = "the top five passages", "a quotation", "the first quotation"
OUTCOMES = *(f"the answer is in {place}" for place in PLACES), "nothing is found"


def outcomes(case: dict) -> list[bool]:
    tool = search_folder(shared_data("manuals") / case["folder"])
    report = re.sub(r"\[S\w+\]|\\", "", research(tool).run(case["question"]).output)
    quotes = [line for line in report.splitlines() if line.startswith("- ")]
    passages = [hit.text for hit in tool.search(case["question"])]
    held = [any(re.search(case["answer"], text, re.I) for text in texts) for texts in (passages, quotes, quotes[:1])]
    return [*held, not quotes]


def main() -> None:
    os.environ.pop("TROUPEFLOW_MODEL", None)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TROUPEFLOW_CACHE"] = scratch
        for name in "questions", "reworded":
            found = [outcomes(case) for case in read_questions(Path(__file__).with_name(f"{name}.jsonl"))]
            for outcome, cases in zip(OUTCOMES, zip(*found, strict=True), strict=True):
                show(f"{name}: {outcome}", cases)


if __name__ == "__main__":
    main()
