"""What a fork has really taken over from its parent.

Its first events hold plans and results that it may later find no use for, and none of the failures that it reuses.
"""

from collections.abc import Iterator, Sequence
from itertools import takewhile

from troupeflow.journal.ledger import Ledger
from troupeflow.journal.packing import Record
from troupeflow.state.errors import Fault
from troupeflow.state.events import Event
from troupeflow.state.paths import ancestors, join
from troupeflow.state.plan import Plan
from troupeflow.state.values import decode, fingerprint

_ANNOUNCED_BY = {"@plan": "plan_created", "@replan": "plan_revised"}
_LIST_THEIR_FAILURES = ("map", "competitive", "rewoo")


def as_it_stands(ledger: Ledger, events: Sequence[Event]) -> Sequence[Event]:
    """The events to draw. One that is added has the number of its neighbour."""
    if "forked_from" not in ledger.creation or not events:
        return events
    taken = {record["step"]: record for record in list(ledger.records) if record["type"] == "inherited"}
    plans, finished, unreached, setbacks = set[int](), set[str](), set[str](), []
    for owner in {event.step or "" for event in events if event.plan}:
        revisions = [record for record in _revisions(ledger, owner) if record["seq"] <= len(events)]
        for number, record in enumerate(revisions):
            plans.add(record["seq"])
            about = f"setback {number} {fingerprint(record['plan'])}"
            if not (setback := ledger.traces[owner].decisions.get(about)):
                continue
            finished |= {join(owner, name) for name in setback["finished"]}
            if record is revisions[-1]:  # What the others gave belongs to a repair that may not come.
                unreached = unreached | {join(owner, it["id"]) for it in record["plan"]["steps"]} - finished
            for name, cause in setback["failed"].items() if about in taken.get(owner, {}).get("decisions", ()) else ():
                fault = Fault(type="StepError", cause=cause).model_dump()
                setbacks.append(_failed(join(owner, name), {"error": fault}, events[record["seq"] - 1]))

    inherited = _inherited_events(ledger)

    def counts(event: Event) -> bool:
        if event.type in _ANNOUNCED_BY.values():
            return event.seq in plans or event.seq > inherited
        if event.type != "step_completed" or not event.inherited or event.step in finished:
            return True
        path = event.step or ""
        return bool(ledger.entries.get(path, {}).get("inherited")) and unreached.isdisjoint([path, *ancestors(path)])

    kept = list(filter(counts, events))
    last = {event.step or "": event for event in (*setbacks, *kept)} | {"": events[-1]}
    return sorted([*_reused_failures(ledger, taken, last), *kept, *setbacks], key=lambda event: event.seq)


def outermost_plan(ledger: Ledger) -> Plan | None:
    """The plan last announced, or a fork's edit, which is announced only once it is reached and approved."""
    edited = {path for path, entry in list(ledger.entries.items()) if entry.get("details", {}).get("edited")}
    owners = [path for path, trace in list(ledger.traces.items()) if trace.plan_events or join(path, "@plan") in edited]
    if (owner := min(owners, key=lambda path: path.count("/") + bool(path), default=None)) is None:
        return None
    made = _plans_made(ledger, owner)
    if made and made[-1][1]["step"] in edited:
        return _plan_in(made[-1][1])
    revisions = _revisions(ledger, owner)
    return Plan(**revisions[-1]["plan"]) if revisions else None


def _plans_made(ledger: Ledger, owner: str) -> list[tuple[str, Record]]:
    """The planner's entries, oldest first, each with the type of event that announces it."""
    named = ((path.rpartition("/")[2].partition("#")[0], ledger.entries.get(path)) for path in ledger.children(owner))
    made = [(_ANNOUNCED_BY[name], entry) for name, entry in named if entry and name in _ANNOUNCED_BY]
    return sorted(made, key=lambda it: it[1]["order"])


def _plan_in(entry: Record) -> Plan:
    return Plan.model_validate(decode(entry["value"]))


def _inherited_events(ledger: Ledger) -> int:
    return sum(1 for _ in takewhile(lambda event: event["type"] != "run_started", ledger.events))


def _revisions(ledger: Ledger, owner: str) -> list[Record]:
    """The events of a plan and its repairs. An inherited one counts only while an entry of the planner holds it."""
    inherited = _inherited_events(ledger)
    held = [(kind, _plan_in(entry)) for kind, entry in _plans_made(ledger, owner)] if inherited else []
    revisions: list[Record] = []
    for record in (it for it in ledger.traces[owner].plan_events if it["type"] != "plan_completed"):
        if record["seq"] <= inherited:
            if (said := (record["type"], Plan(**record["plan"]))) not in held:
                continue
            held.remove(said)
        revisions = [record] if record["type"] == "plan_created" else [*revisions, record]
    return revisions


def _reused_failures(ledger: Ledger, taken: dict[str, Record], last: dict[str, Event]) -> Iterator[Event]:
    """As with a result, it shows only from the pattern around a failure whether the fork has reached it."""
    failed = {it["step"]: it["error"] for it in list(ledger.records) if it["type"] == "step_failed"}
    reused = {path for path, event in last.items() if event.type == "step_failed" and event.inherited}
    for path, record in taken.items():  # The outer come first.
        if not (failure := record["failure"]) or path in last:
            continue
        outer, _, name = path.rpartition("/")
        if (entry := ledger.traces[outer].entry) and entry.get("kind") in _LIST_THEIR_FAILURES:
            listed = decode(entry["details"]).get("failed", {})
            is_reached = name in ([it["step"] for it in listed] if isinstance(listed, list) else listed)
        elif not entry and (error := failed.get(outer)):
            own = failure["error"]
            is_reached = error["step"] in (outer, own["step"]) and own["cause"] in error["cause"]
        else:
            is_reached = outer in reused or bool(entry and entry.get("inherited"))
        if is_reached and outer in last and ledger.traces[outer].standing != "spare":
            reused.add(path)
            last[path] = _failed(path, failure, last[outer])
            yield last[path]


def _failed(path: str, failure: Record, beside: Event) -> Event:
    when = {"run_id": beside.run_id, "seq": beside.seq, "time": beside.time}
    outcome = {"error": failure["error"], "usage": failure.get("usage")}
    return Event.model_validate({"type": "step_failed", "step": path, "inherited": True} | when | outcome)
