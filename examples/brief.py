"""The README's example of edit and re-run: research a task, then sign the report. It works with or without a model."""

from pathlib import Path

from troupeflow import Sequential, research


def sign(report: str) -> str:
    return f"{report}\n\nStatus: draft"


flow = Sequential([research(Path(__file__).with_name("docs")), sign])
