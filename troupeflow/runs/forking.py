"""What a fork takes over from its run, as the fork's first records.

This settles what has changed in the workflow. Whether a step's input and reads are the same shows only when the fork
reaches it: see `memo`.
"""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from troupeflow.engine import definitions, outages, reads, updates
from troupeflow.engine.approval import checked_edit, edit_like
from troupeflow.engine.execution import ExecutionContext
from troupeflow.engine.member import member_at
from troupeflow.engine.memo import edited_entry, fields_of
from troupeflow.engine.received import CLASS
from troupeflow.engine.step import OF_THE_PROMPT, TRANSFER
from troupeflow.journal.ledger import Ledger, StepState
from troupeflow.journal.packing import Record
from troupeflow.runs.changes import Definitions, records_of
from troupeflow.runs.sharing import Origin, Shared
from troupeflow.state import paths
from troupeflow.state.errors import UsageError
from troupeflow.state.messages import senders_in
from troupeflow.state.questions import Edit
from troupeflow.state.text import shorten

_ASKED = "it was named in `rerun`"
_OUTAGE = "it had failed, for a cause that may have passed"
_STRAIGHT = ("sequential", "pipeline")
"""The patterns that run each member once, whatever the others give."""


async def inheritance(
    parent: ExecutionContext,
    assumed: Mapping[Origin, definitions.Definition | None],
    now: Definitions,
    creation: Record,
    edits: Mapping[str, Any],
    rerun: list[str],
) -> list[Record]:
    """Entries that the changes cannot reach are taken over. Those made from a changed one are kept aside as spares."""
    ledger = parent.journal.ledger
    _refuse_unknown(ledger, edits, rerun)
    edited = {path: await _edited_entry(parent, now, path, value) for path, value in edits.items()}
    old, new = ([it.get("initial"), senders_in(it)] for it in (ledger.creation, creation))
    fork = _Fork(ledger, assumed, now, edited, rerun, old != new)
    for path in edits:
        _warn_of_stale_updates(ledger, path, [it for it in (*fork.reasons, *edits) if not paths.is_within(it, path)])
        if paths.join(path, TRANSFER) in ledger.entries:
            cause = f"'{path}' had handed the request on. Its edit becomes the answer, and the next agent does not run"
            warnings.warn(f"{cause}. To change the hand-off, fork with instructions=.", stacklevel=1)
    records = [creation, {"type": "reasons", "step": "", "reasons": fork.reasons}]
    records += [{"type": "source", "step": "", "id": name, "source": it} for name, it in ledger.sources.items()]
    for path, trace in ledger.traces.items():
        if path not in fork.gone:
            records += fork.step_records(path, trace)
        elif path in edits and trace.entry and trace.messages:  # A next turn must know what its tools did.
            records.append({"type": "sent", "step": path, "at": 0, "messages": trace.messages})
    return [*records, *fork.entries(), *fork.earlier_outcomes(), *fork.answers()]


def refuse_keywords(keywords: Mapping[str, Any]) -> None:
    if "task" in keywords:
        remedy = "Start a new run. To pay only for new items, have a first step give the list, and edit that step."
        raise UsageError("a fork keeps its run's task", remedy)
    if keywords:
        remedy = "It takes edits, flow, rerun, instructions and run_id. For others, call run(…, reuse=True)."
        raise UsageError(f"fork takes no {min(keywords)}=", remedy)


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
        self._has_new_state = has_new_state
        # An edited note leaves the step that wrote it alone: run again, it would write over the edit.
        owners = {next(paths.ancestors(path)) for path in notes & edited.keys()}
        self._work_out(dropped, reopened, mended, owners)
        while sharers := {path: why for path, why in self._sharers() if path not in self.gone | reopened}:
            for path, why in sharers.items():
                if (member := member_at(now.flow, ledger.traces[path].origin)) and not member.leaf:
                    reopened.add(path)
                else:
                    dropped[path] = why
            self._work_out(dropped, reopened, mended, owners)

    def _work_out(self, dropped: dict[str, str], reopened: set[str], mended: dict[str, str], owners: set[str]) -> None:
        """What the changes reach."""
        ledger, edited = self._ledger, self._edited
        self.gone = {inner for path in (*dropped, *edited) for inner in (path, *ledger.below(path))}
        self.reasons = mended | {inner: why for path, why in dropped.items() for inner in (path, *ledger.below(path))}
        self._redefined = reopened
        self._changed = _with_ancestors([*dropped, *reopened, *mended])
        self._touched = self.gone | reopened | mended.keys()
        self._changed_inside = self._changed | _with_ancestors(self.gone)
        self._unsettled = (self._changed_inside | {""}) - owners
        stale, enclosing = ledger.affected([*dropped, *edited], ["", *reopened, *mended])
        self._doubtful = (stale | enclosing) - owners
        differs = self._differs = bool(self._changed or edited or self._has_new_state)
        self._restarted = {path for path in ledger.traces if differs and self._must_restart(path, set(mended), stale)}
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
                member = member_at(self._now.flow, trace.origin)
                why = self._now.why_not_kept(trace.origin, recorded, trace.failed_once)
                if why := why or self._now.changed_class(records_of(self._ledger, path)):
                    keys = [it.get(definitions.STATE_KEYS) for it in (recorded or {}, self._now.at(trace.origin) or {})]
                    if member and not member.leaf:
                        reopened.add(path)
                        dropped |= dict.fromkeys(self._ledger.children(path) if keys[0] != keys[1] else (), why)
                    else:
                        dropped[path] = why
                elif trace.failure and not trace.failure["key"]:  # It never started, so it recorded no definition.
                    dropped[path] = "its `input` had failed"
                elif member and member.leaf and (why := _outage_in(trace)):
                    dropped[path] = why
                elif trace.failure and trace.failure["error"]["step"] == path and outages.is_outage(trace.failure):
                    reopened.add(path)
        return dropped, reopened

    def _sharers(self) -> Iterator[tuple[str, str]]:
        """The steps that must run again, with why, since another that shares a variable with them may."""
        for shared in self._now.shared:
            origins = shared.writers | shared.readers
            traces = {path: it for path, it in self._ledger.traces.items() if it.key and tuple(it.origin) in origins}
            if self._now.flow.leaf:  # The graph around it has its origin too.
                traces.pop("", None)
            if self._may_be_used(shared, traces):
                for path, trace in traces.items():
                    if tuple(trace.origin) in shared.writers:
                        yield path, f"it changes `{shared.name}`, which a step reads"
                    else:
                        yield path, f"it reads `{shared.name}`, which a step changes"

    def _may_be_used(self, shared: Shared, traces: dict[str, StepState]) -> bool:
        goes_on = self._differs or self._ledger.status != "done"
        if goes_on and (shared.readers | shared.writers) - {tuple(trace.origin) for trace in traces.values()}:
            return True
        around = {outer for path in traces for outer in paths.ancestors(path)} & self._unsettled
        patterns = [member_at(self._now.flow, self._ledger.traces[path].origin) for path in around]
        if goes_on and any(it and not it.leaf and it.kind not in _STRAIGHT for it in patterns):
            return True
        if len(traces) < 2:
            return False
        for path, trace in traces.items():
            outcome = trace.entry or trace.failure
            if not outcome or path in self.gone or path in self._changed or (path and path in self._doubtful):
                return True
            if self._differs and _reads_beyond_its_input(outcome):
                return True
        return bool(around & self._redefined)

    def _why(self, path: str, outcome: Record) -> str | None:
        if any(paths.is_within(path, asked) for asked in self._rerun) and "error" in outcome:
            return _ASKED
        recorded = outcome.get("definition") or self._assumed.get(tuple(outcome["origin"]))
        why = self._now.why_not_kept(outcome["origin"], recorded, "error" in outcome)
        return why or self._now.changed_class([outcome]) or (_OUTAGE if outages.is_outage(outcome) else None)

    def _must_restart(self, path: str, mended: set[str], stale: set[str]) -> bool:
        """Whether a pattern that replanned or tried again must go through its earlier rounds anew."""
        trace, ledger = self._ledger.traces[path], self._ledger
        setbacks = [it for about, it in trace.decisions.items() if about.startswith("setback ")]
        if path in self.gone or not (setbacks or (trace.feedback and ledger.children(path))):
            return False
        if path in stale:
            return True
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
        decides_anew = restarted or (path in self._changed and not has_plan)
        decisions = {
            about: it for about, it in trace.decisions.items() if not decides_anew or about.startswith(OF_THE_PROMPT)
        }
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
                if path in self._redefined and self._now.input_may_differ(trace.origin, choice):
                    continue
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
                edits = {name: self._edited.get(paths.join(path, name)) for name in last["notes"]}
                outcomes.append(
                    last | {"notes": last["notes"] | {name: it["value"] for name, it in edits.items() if it}}
                )
            for outcome in outcomes if not any(paths.is_within(path, asked) for asked in self._rerun) else ():
                kept = fields_of(outcome) | {"messages": outcome.get("messages", [])}
                kept["usable"] = usable and not outcome.get("spent")
                yield {"type": "earlier", "step": path, "outcome": kept}

    def answers(self) -> Iterator[Record]:
        ledger = self._ledger
        answered = [
            it for name, it in ledger.questions.items() if name in ledger.answers and it["step"] not in self.gone
        ]
        # What was asked inside a step's work holds only if the fork goes on with that same work.
        answered = [it for it in answered if "slot" not in it or self._keeps_calls(it["step"])]
        answered = [it for it in answered if it["kind"] != "before" or self._still_holds(it)]
        for number, question in enumerate(answered, 1):
            yield {**question, "type": "inherited_answer", "id": f"q{number}", "answer": ledger.answers[question["id"]]}

    def _still_holds(self, approval: Record) -> bool:
        """An approval to start is matched by the input alone. Other work on the same input needs a new one."""
        trace = self._ledger.trace(path := approval["step"])
        if path not in self._changed_inside and not (self._differs and self._may_read_anew(path, trace.entry)):
            return True
        member, answer = member_at(self._now.flow, trace.origin), self._ledger.answers[approval["id"]]
        if not member or member.leaf or answer["action"] != "edit":
            return False
        # A new question would be about the input as it was before that edit.
        cause = f"'{path or member.name}' was approved with an edited input, so the fork keeps that and does not ask"
        warnings.warn(f"{cause} again, though steps in it may run on other data.", stacklevel=1)
        return True

    def _may_read_anew(self, path: str, entry: Record | None) -> bool:
        if not (path and entry):  # What an unfinished step will read is not known, and the root's entry lists no reads.
            return True
        if not _reads_beyond_its_input(entry):
            return False
        made_from_it, _ = self._ledger.affected([path], [])
        return self._has_new_state or not self._touched <= made_from_it


def _reads_beyond_its_input(outcome: Record) -> bool:
    return not all(read.startswith(CLASS) for read in outcome.get("seen", ()))


def _with_ancestors(steps: Iterable[str]) -> set[str]:
    return {each for path in steps for each in (path, *paths.ancestors(path))}


def _outage_in(trace: StepState) -> str | None:
    """An agent may also have answered without a tool that was down."""
    if trace.failure and outages.is_outage(trace.failure):
        return _OUTAGE
    down = outages.tools_left_down(trace.calls.values())
    return next((f"its tool '{name}' had failed, for a cause that may have passed" for name in down), None)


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


def _warn_of_stale_updates(ledger: Ledger, path: str, changed: list[str]) -> None:
    if (writers := (ledger.traces[path].entry or {}).get("writers")) and changed:
        stale, _ = ledger.affected([it for it in changed if it not in paths.ancestors(path)], [])
        if outdated := [it for it in writers if it in stale]:
            warnings.warn(
                f"'{path}' is edited, so '{outdated[0]}' does not run again. The state keeps what it wrote, though a "
                "step before it has changed.",
                stacklevel=1,
            )


async def _edited_entry(parent: ExecutionContext, now: Definitions, path: str, value: Any) -> Record:
    ledger = parent.journal.ledger
    trace = ledger.traces[path]
    member = None if (trace.entry or {}).get("note") else member_at(now.flow, trace.origin)
    edit = edit_like(value if isinstance(value, Edit) else Edit(value), (trace.entry or {}).get("value"))
    edit = await checked_edit(member, edit, f"'{path}'", parent, path)
    entry = edited_entry(ledger, parent.schema, path, edit["value"], member, trace.origin)
    if entry.pop("writers", None) and trace.entry:  # The steps inside go, and what they wrote stays.
        updates.warn_of_unedited_keys(parent, path, trace.entry)
        entry["updates"] = updates.with_those_inside(parent, path, trace.entry)
    return entry | {"inherited": True, "definition": now.as_recorded(trace.origin) if member else None}
