"""Where a report with no model has the answer to a question about a manual: python -m benchmarks.answers

A model wrote questions.jsonl. Each question has a pattern that its answer must match.
"""

import os
import re
import tempfile
from pathlib import Path

from benchmarks.measuring import shared_data
from benchmarks.search import read_questions, show
from troupeflow import research, search_folder

PLACES = "the top five passages", "a quotation", "the first quotation"


def places(case: dict) -> list[bool]:
    tool = search_folder(shared_data("manuals") / case["folder"])
    report = re.sub(r"\[S\w+\]|\\", "", research(tool).run(case["question"]).output)
    quotes = [line for line in report.splitlines() if line.startswith("- ")]
    passages = [hit.text for hit in tool.search(case["question"])]
    return [any(re.search(case["answer"], text, re.I) for text in texts) for texts in (passages, quotes, quotes[:1])]


def main() -> None:
    os.environ.pop("TROUPEFLOW_MODEL", None)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TROUPEFLOW_CACHE"] = scratch
        found = [places(case) for case in read_questions(Path(__file__).with_name("questions.jsonl"))]
    for place, outcomes in zip(PLACES, zip(*found, strict=True), strict=True):
        show(f"The answer is in {place}", outcomes)


if __name__ == "__main__":
    main()
