"""Compares a run's recorded steps with a workflow as it is now."""

import warnings
from collections.abc import Iterable, Mapping

from troupeflow.engine.definitions import Definition, changed_aspect, definition_of, edited_instructions, why_not_kept
from troupeflow.engine.member import Member, member_at
from troupeflow.journal.ledger import Ledger
from troupeflow.journal.packing import Record
from troupeflow.state.values import shorten

Origin = tuple[str, ...]


class Definitions:
    """Those of one workflow's members, each taken once."""

    def __init__(self, flow: Member, creation: Record) -> None:
        self.flow, self._creation = flow, creation
        self._known: dict[Origin, Definition | None] = {}

    def at(self, origin: Iterable[str]) -> Definition | None:
        if (place := tuple(origin)) not in self._known:
            member = member_at(self.flow, place)
            self._known[place] = definition_of(member, edited_instructions(self._creation, place)) if member else None
        return self._known[place]

    def why_not_kept(self, origin: Iterable[str], recorded: Definition | None, failed: bool) -> str | None:
        if (now := self.at(origin)) is None:
            return "it is no longer in the workflow"
        return why_not_kept(recorded, now, failed) if recorded else None


def assumed(ledger: Ledger, flow: Member) -> dict[Origin, Definition | None]:
    """Format 1 has no fingerprints. Its steps count as made by the workflow that the run was loaded with."""
    now = Definitions(flow, ledger.creation)
    return {tuple(it.origin): now.at(it.origin) for it in ledger.traces.values() if it.key and not it.definition}


def stale_steps(ledger: Ledger, flow: Member) -> dict[str, str]:
    """The finished steps whose definition is known to have changed, each with what did."""
    now, stale = Definitions(flow, ledger.creation), {}
    for path, entry in list(ledger.entries.items()):
        recorded = None if entry.get("note") else entry.get("definition")
        if recorded and (new := now.at(entry["origin"])) and (aspect := changed_aspect(recorded, new)):
            stale[path] = f"its {aspect} changed"
    return stale


def doubts(ledger: Ledger, flow: Member) -> dict[str, str]:
    """Each recorded step that this workflow might do otherwise, with why. The workflow as a whole has its name."""
    now, found = Definitions(flow, ledger.creation), {}
    for path, trace in list(ledger.traces.items()):
        if trace.key and (path or not flow.leaf):
            why = now.why_not_kept(trace.origin, trace.definition, trace.failed_once)
            if why := why or (None if trace.definition else "an earlier release stored it with no fingerprint"):
                found[path or flow.name] = why
    for path, outcomes in ledger.earlier.items():
        for outcome in outcomes:
            if why := now.why_not_kept(outcome["origin"], outcome.get("definition"), "error" in outcome):
                found.setdefault(path, why)
    return found


def warn_of(what: str, steps: Mapping[str, str], remedy: str) -> None:
    listed = shorten("; ".join(f"'{path}': {why}" for path, why in steps.items()), 300)
    warnings.warn(f"{what} ({listed}). {remedy}", stacklevel=1)
