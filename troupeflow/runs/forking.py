"""What a fork takes over from its run, as the fork's first records.

This settles what has changed in the workflow. Whether a step's input and reads are the same shows only when the fork
reaches it: see `memo`.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from troupeflow.engine import definitions, reads
from troupeflow.engine.approval import checked_edit
from troupeflow.engine.member import Member, member_at
from troupeflow.engine.memo import edited_entry, fields_of
from troupeflow.journal.ledger import Ledger, StepState
from troupeflow.journal.packing import Record
from troupeflow.runs.changes import Definitions, Origin
from troupeflow.state import paths
from troupeflow.state.errors import UsageError
from troupeflow.state.questions import Edit
from troupeflow.state.values import shorten, well_formed

_ASKED = "it was named in `rerun`"


async def inheritance(
    ledger: Ledger,
    assumed: Mapping[Origin, definitions.Definition | None],
    flow: Member,
    creation: Record,
    edits: Mapping[str, Any],
    rerun: list[str],
) -> list[Record]:
    """Entries that the changes cannot reach are taken over. Those made from a changed one are kept aside as spares."""
    _refuse_unknown(ledger, edits, rerun)
    now = Definitions(flow, creation)
    edited = {path: await _edited_entry(ledger, now, path, value) for path, value in edits.items()}
    fork = _Fork(ledger, assumed, now, edited, rerun, creation.get("initial") != ledger.creation.get("initial"))
    records = [creation, {"type": "reasons", "step": "", "reasons": fork.reasons}]
    records += [{"type": "source", "step": "", "id": name, "source": it} for name, it in ledger.sources.items()]
    for path, trace in ledger.traces.items():
        if path not in fork.gone:
            records += fork.step_records(path, trace)
    return [*records, *fork.entries(), *fork.earlier_outcomes(), *fork.answers()]


def instructions_at(ledger: Ledger, flow: Member, path: str) -> str | None:
    """Those of the agent that did the step. `None` if no agent did, and empty if a function writes them."""
    trace = ledger.traces.get(path) or StepState()
    member = member_at(flow, trace.origin) if path and (trace.key or trace.entry or trace.failure) else None
    if member is None or member.kind != "agent" or (trace.entry or {}).get("note"):
        return None
    edited, own = definitions.edited_instructions(ledger.creation, trace.origin), getattr(member, "instructions", None)
    return edited if edited is not None else own if own is None or isinstance(own, str) else ""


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


class _Fork:
    def __init__(
        self,
        ledger: Ledger,
        assumed: Mapping[Origin, definitions.Definition | None],
        now: Definitions,
        edited: dict[str, Record],
        rerun: list[str],
        has_new_state: bool,
    ) -> None:
        self._ledger, self._assumed, self._now, self._edited = ledger, assumed, now, edited
        notes = {path for path in (*edited, *rerun) if (ledger.trace(path).entry or {}).get("note")}
        self._rerun = [next(paths.ancestors(path)) if path in notes else path for path in rerun]
        dropped, reopened = self._changed_steps()
        dropped |= dict.fromkeys(self._rerun, _ASKED)
        # A step that a replan or a retry has replaced may be what was mended.
        mended = {
            path: why for path, earlier in ledger.earlier.items() for it in earlier if (why := self._why(path, it))
        }
        self.gone = {inner for path in (*dropped, *edited) for inner in (path, *ledger.below(path))}
        self.reasons = mended | {inner: why for path, why in dropped.items() for inner in (path, *ledger.below(path))}
        self._redefined = reopened
        self._changed = _with_ancestors([*dropped, *reopened, *mended])
        # An edited note leaves the step that wrote it alone: run again, it would write over the edit.
        owners = {next(paths.ancestors(path)) for path in notes & edited.keys()}
        self._unsettled = (self._changed | _with_ancestors(self.gone) | {""}) - owners
        stale, enclosing = ledger.affected([*dropped, *edited], ["", *reopened, *mended])
        self._doubtful = (stale | enclosing) - owners
        differs = bool(self._changed or edited or has_new_state)
        self._restarted = {path for path in ledger.traces if differs and self._must_restart(path, set(mended))}
        self._unsettled |= _with_ancestors(self._restarted)
        self._doubtful |= {inner for path in self._restarted for inner in ledger.below(path)}

    def _changed_steps(self) -> tuple[dict[str, str], set[str]]:
        """The steps to do again whole, with why; and the patterns to go through again, whose members may be kept."""
        dropped, reopened = {}, set()
        for path, trace in self._ledger.traces.items():
            if trace.undo == "done" or trace.must_discard or trace.standing == "refused":
                dropped[path] = "it was undone" if trace.undo else "its result was turned down"
            elif (trace.key or trace.failure) and path not in self._edited and (path or not self._now.flow.leaf):
                recorded = trace.definition or self._assumed.get(tuple(trace.origin))
                member, fault = member_at(self._now.flow, trace.origin), (trace.failure or {}).get("error", {})
                if why := self._now.why_not_kept(trace.origin, recorded, trace.failed_once):
                    keys = [it.get(definitions.STATE_KEYS) for it in (recorded or {}, self._now.at(trace.origin) or {})]
                    if member and not member.leaf:
                        reopened.add(path)
                        dropped |= dict.fromkeys(self._ledger.children(path) if keys[0] != keys[1] else (), why)
                    else:
                        dropped[path] = why
                elif _is_outage(fault) and member and member.leaf:
                    dropped[path] = "it had failed, for a cause that may have passed"
        return dropped, reopened

    def _why(self, path: str, outcome: Record) -> str | None:
        if any(paths.is_within(path, asked) for asked in self._rerun) and "error" in outcome:
            return _ASKED
        recorded = outcome.get("definition") or self._assumed.get(tuple(outcome["origin"]))
        return self._now.why_not_kept(outcome["origin"], recorded, "error" in outcome)

    def _must_restart(self, path: str, mended: set[str]) -> bool:
        """Whether a pattern that replanned or tried again must go through its earlier rounds anew."""
        trace, ledger = self._ledger.traces[path], self._ledger
        setbacks = [it for about, it in trace.decisions.items() if about.startswith("setback ")]
        if path in self.gone or not (setbacks or (trace.feedback and ledger.children(path))):
            return False
        inside = list(ledger.below(path))
        outcomes = [it for each in inside for it in (*ledger.earlier.get(each, ()), ledger.traces[each].entry or {})]
        seen = [read for outcome in outcomes for read in outcome.get("seen", ())]
        if path in self._redefined or any(reads.is_outside(read, path) for read in seen) or mended.intersection(inside):
            return True
        before = [paths.join(path, name) for setback in setbacks for name in setback["finished"]]
        touched = (self._changed | self.gone).intersection(inside)
        return any(trace.feedback or paths.is_within(each, it) for each in touched for it in before or [path + "/"])

    def step_records(self, path: str, trace: StepState) -> Iterator[Record]:
        ledger, settled, restarted = self._ledger, path not in self._unsettled, path in self._restarted
        has_plan = bool(trace.plan_events)
        decisions = {} if restarted or (path in self._changed and not has_plan) else trace.decisions
        yield {
            "type": "inherited",
            "step": path,
            "key": trace.key,
            "origin": trace.origin,
            "definition": None if path in self._redefined else trace.definition,
            "feedback": "" if restarted else trace.feedback,
            "failure": trace.failure if settled else None,
            "calls": trace.calls if self._keeps_calls(path) else {},
            "messages": trace.messages,
            "decisions": {about: it for about, it in decisions.items() if settled or "plan_completed" not in about},
            "version": ledger.versions.get(path, 0),
        }
        if not restarted:
            yield from (event for event in trace.plan_events if settled or event["type"] != "plan_completed")
        member = member_at(self._now.flow, trace.origin)
        for about, choice in ledger.choices.get(path, {}).items():
            if member and about == "input" and (trace.key or trace.failure):
                if definitions.is_same(choice.get("by"), definitions.fingerprint_of(member.rules.input)):
                    yield choice
            elif about != "input" and path not in self._redefined:
                yield choice

    def _keeps_calls(self, path: str) -> bool:
        """Calls matter only to a step that may go on, and an agent does when a workflow that it called has changed."""
        return not self._ledger.traces[path].entry or bool(self._ledger.children(path))

    def entries(self) -> Iterator[Record]:
        edited = dict(self._edited)
        for path, entry in self._ledger.finished():
            if path in edited:
                yield edited.pop(path)
            elif path not in self.gone and path not in self._unsettled:
                standing = self._ledger.traces[path].standing
                standing = "spare" if standing == "live" and path in self._doubtful else standing
                kind = "step_completed" if standing == "live" and not entry.get("note") else "entry"
                yield {"type": kind, "step": path, **fields_of(entry), "inherited": True, "standing": standing}
        yield from edited.values()

    def earlier_outcomes(self) -> Iterator[Record]:
        """What the steps of earlier rounds gave. A pattern that goes through them again need not pay."""
        ledger = self._ledger
        for path in ledger.traces:
            usable = any(paths.is_within(path, pattern) and path != pattern for pattern in self._restarted)
            outcomes = [it for it in ledger.earlier.get(path, ()) if not self._why(path, it)]
            if usable and path in self._edited:
                outcomes.append(self._edited[path])
            elif usable and path not in self.gone and (last := ledger.outcome(path)):
                outcomes.append(last)
            for outcome in outcomes if not any(paths.is_within(path, asked) for asked in self._rerun) else ():
                kept = fields_of(outcome) | {"messages": outcome.get("messages", []), "usable": usable}
                yield {"type": "earlier", "step": path, "outcome": kept}

    def answers(self) -> Iterator[Record]:
        ledger = self._ledger
        answered = [
            it for name, it in ledger.questions.items() if name in ledger.answers and it["step"] not in self.gone
        ]
        # What was asked inside a step's work holds only if the fork goes on with that same work.
        answered = [it for it in answered if "slot" not in it or self._keeps_calls(it["step"])]
        for number, question in enumerate(answered, 1):
            yield {**question, "type": "inherited_answer", "id": f"q{number}", "answer": ledger.answers[question["id"]]}


def _with_ancestors(steps: Iterable[str]) -> set[str]:
    return {each for path in steps for each in (path, *paths.ancestors(path))}


def _is_outage(fault: Record) -> bool:
    return bool(fault.get("fatal") or (fault.get("passing") and fault["type"] != "StepTimeout"))


def _refuse_unknown(ledger: Ledger, edits: object, rerun: list[str]) -> None:
    if not isinstance(edits, Mapping):
        raise UsageError("edits must map paths to values", "To run steps again, give rerun=[path].")
    known = [path for path, trace in ledger.traces.items() if path and (trace.entry or trace.key or trace.failure)]
    for path in (*edits, *rerun):
        if path not in known and not (path in rerun and path in ledger.earlier):
            raise UsageError(
                f"this run has no step {path!r}", f"Its steps are: {shorten(', '.join(known), 400) or 'none'}."
            )
    for path in edits:
        others = (*(other for other in edits if other != path), *rerun)
        if outer := next((other for other in others if paths.is_within(path, other)), None):
            raise UsageError(f"the edit of '{path}' would be lost with '{outer}'", "Change one or the other.")


async def _edited_entry(ledger: Ledger, now: Definitions, path: str, value: Any) -> Record:
    trace = ledger.traces[path]
    member = None if (trace.entry or {}).get("note") else member_at(now.flow, trace.origin)
    edit = await checked_edit(member, value if isinstance(value, Edit) else Edit(value), f"'{path}'")
    entry = edited_entry(ledger, path, edit["value"], member, trace.origin)
    return entry | {"inherited": True, "definition": now.at(trace.origin) if member else None}
