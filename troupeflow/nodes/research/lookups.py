"""What a run's tools were asked to look up, and what they gave."""

from collections.abc import Iterator
from typing import Any

from troupeflow.journal.ledger import Ledger
from troupeflow.journal.packing import Record
from troupeflow.state.values import as_text


def pages_read(ledger: Ledger) -> dict[str, str]:
    """Where each address that `read_page` was given led. After a redirect, its passages have only the last one."""
    calls = ((url, call) for url, call in calls_with("url", ledger) if call["tool"] == "read_page")
    found = ((url, name) for url, call in calls for name in call["source_ids"] if name in ledger.sources)
    return {url.strip(): ledger.sources[name]["location"] for url, name in found}


def calls_with(argument: str, ledger: Ledger) -> Iterator[tuple[str, Record]]:
    """The value of `argument`, and the result, of each tool call that had it."""
    values: dict[tuple[str, str], Any] = {}
    for record in list(ledger.records):
        if record["type"] == "tool_called" and isinstance(record["arguments"], dict):
            values[record["step"], record["call"]] = record["arguments"].get(argument)
        elif record["type"] == "tool_returned" and (value := values.get((record["step"], record["call"]))):
            yield as_text(value), record
