"""Agents' instructions that a fork has edited. They are kept in the run's first record."""

from collections.abc import Iterable, Mapping

from troupeflow.engine import definitions
from troupeflow.engine.member import Member, member_at
from troupeflow.journal.ledger import Ledger, StepState
from troupeflow.journal.packing import Record
from troupeflow.state.errors import UsageError
from troupeflow.state.text import well_formed


def instructions_at(ledger: Ledger, flow: Member, path: str) -> str | None:
    """Those of the agent that did the step. `None` if no agent did, and empty if a function writes them."""
    trace = ledger.traces.get(path) or StepState()
    member = member_at(flow, trace.origin) if path and (trace.key or trace.entry or trace.failure) else None
    if member is None or member.kind != "agent" or (trace.entry or {}).get("note"):
        return None
    edited, own = definitions.edited_instructions(ledger.creation, trace.origin), getattr(member, "instructions", None)
    return edited if edited is not None else own if own is None or isinstance(own, str) else ""


def edited_by_hand(ledger: Ledger, steps: Iterable[str]) -> list[str]:
    """A fork keeps such a value whatever changes, unless it is asked to run that very step."""
    return [path for path in steps if (ledger.trace(path).entry or {}).get("details", {}).get("edited")]


def with_instructions(ledger: Ledger, flow: Member, edits: Mapping[str, str]) -> Record:
    """For a fork's first record: the run's own edited instructions, and these."""
    if not isinstance(edits, Mapping) or not all(isinstance(text, str) for text in edits.values()):
        raise UsageError("instructions= must map paths to texts", 'Write, for example, {"writer": "Be brief."}.')
    texts = {tuple(origin): text for origin, text in ledger.creation.get("instructions", ())}
    for path, text in edits.items():
        if instructions_at(ledger, flow, path) is None:
            raise UsageError(f"no agent has done a step {path!r} in this run", "Give the path of an agent's step.")
        texts[tuple(ledger.traces[path].origin)] = well_formed(text)
    return {"instructions": [[list(origin), text] for origin, text in texts.items()]} if texts else {}
