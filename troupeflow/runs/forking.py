"""What a fork takes over from its run, as the fork's first records."""

from collections.abc import Iterator, Mapping
from typing import Any

from troupeflow.engine.approval import checked_edit
from troupeflow.engine.member import Member, member_at
from troupeflow.engine.memo import edited_entry, fields_of
from troupeflow.journal.journal import Journal
from troupeflow.journal.ledger import Ledger, StepState
from troupeflow.journal.packing import Record
from troupeflow.runs.settings import Snapshot
from troupeflow.state import paths
from troupeflow.state.errors import UsageError
from troupeflow.state.questions import Edit
from troupeflow.state.values import shorten


async def inheritance(
    journal: Journal, settings: Snapshot, flow: Member, edits: Mapping[str, Any], rerun: list[str]
) -> list[Record]:
    """Entries that the changes cannot reach are taken over. Those made from a changed one are kept aside as spares."""
    ledger = journal.scratch_copy().ledger  # The run itself may be going on.
    _refuse_unknown(ledger, edits, rerun)
    edited = {path: await _edited_entry(ledger, flow, path, value) for path, value in edits.items()}
    notes = {path for path in (*edits, *rerun) if (ledger.traces[path].entry or {}).get("note")}
    dropped = [next(paths.ancestors(path)) if path in notes else path for path in rerun]
    dropped += [path for path, trace in ledger.traces.items() if trace.undo == "done" or trace.must_discard]
    reopened = [""]
    for path, trace in ledger.traces.items():
        if (trace.key or trace.failure) and path not in edited and settings.has_changed(trace.origin, flow):
            member = member_at(flow, trace.origin)
            (reopened if member and not member.leaf else dropped).append(path)
    stale, enclosing = ledger.affected([*dropped, *edited], reopened)
    gone = {inner for path in (*dropped, *edited) for inner in (path, *ledger.below(path))}
    # An edited note leaves the step that wrote it alone: run again, it would write over the edit.
    owners = {next(paths.ancestors(path)) for path in notes & edited.keys()}
    unsettled = {ancestor for path in (*gone, *reopened) for ancestor in paths.ancestors(path)} | {*reopened}
    unsettled -= owners
    doubtful = (stale | enclosing) - owners

    records = [{**ledger.creation, "forked_from": journal.head.run_id}]
    records += [{"type": "budget", "step": "", "limits": ledger.budget}] if ledger.budget else []
    records += [{"type": "source", "step": "", "id": name, "source": it} for name, it in ledger.sources.items()]
    for path, trace in ledger.traces.items():
        if path not in gone:
            records += _trace_records(ledger, path, trace, settled=path not in unsettled)
    for path, entry in ledger.finished():
        if path in edited:
            records.append(edited.pop(path))
        elif path not in gone and path not in unsettled:
            standing = ledger.traces[path].standing
            standing = "spare" if standing == "live" and path in doubtful else standing
            kind = "step_completed" if standing == "live" and not entry.get("note") else "entry"
            records.append({"type": kind, "step": path, **fields_of(entry), "inherited": True, "standing": standing})
    return [*records, *edited.values(), *_answers(ledger, gone)]


def _refuse_unknown(ledger: Ledger, edits: object, rerun: list[str]) -> None:
    if not isinstance(edits, Mapping):
        raise UsageError("edits must map paths to values", "To run steps again, give rerun=[path].")
    known = [path for path, trace in ledger.traces.items() if path and (trace.entry or trace.key or trace.failure)]
    for path in (*edits, *rerun):
        if path not in known:
            raise UsageError(
                f"this run has no step {path!r}", f"Its steps are: {shorten(', '.join(known), 400) or 'none'}."
            )
    for path in edits:
        others = (*(other for other in edits if other != path), *rerun)
        if outer := next((other for other in others if paths.is_within(path, other)), None):
            raise UsageError(f"the edit of '{path}' would be lost with '{outer}'", "Change one or the other.")


async def _edited_entry(ledger: Ledger, flow: Member, path: str, value: Any) -> Record:
    trace = ledger.traces[path]
    old = trace.entry or {}
    member = None if old.get("note") else member_at(flow, trace.origin)
    edit = await checked_edit(member, value if isinstance(value, Edit) else Edit(value), f"'{path}'")
    return edited_entry(ledger, path, edit["value"], member, trace.origin) | {"inherited": True}


def _trace_records(ledger: Ledger, path: str, trace: StepState, settled: bool) -> Iterator[Record]:
    yield {
        "type": "inherited",
        "step": path,
        "key": trace.key,
        "origin": trace.origin,
        "feedback": trace.feedback,
        "failure": trace.failure if settled else None,
        # Calls matter only to a step that may go on, and an agent does when a workflow that it called has changed.
        "calls": trace.calls if not trace.entry or ledger.children(path) else {},
        "messages": trace.messages,
        "decisions": {about: it for about, it in trace.decisions.items() if settled or "plan_completed" not in about},
        "version": ledger.versions.get(path, 0),
    }
    yield from (event for event in trace.plan_events if settled or event["type"] != "plan_completed")


def _answers(ledger: Ledger, gone: set[str]) -> Iterator[Record]:
    answered = [each for name, each in ledger.questions.items() if name in ledger.answers and each["step"] not in gone]
    for number, question in enumerate(answered, 1):
        yield {**question, "type": "inherited_answer", "id": f"q{number}", "answer": ledger.answers[question["id"]]}
