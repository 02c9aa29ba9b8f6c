"""Compares a run's recorded steps with a workflow as it is now."""

import functools
import time
import warnings
from collections.abc import Iterable, Iterator, Mapping

from troupeflow.engine import definitions, passed, received
from troupeflow.engine.definitions import Definition, changed_aspect, definition_of, edited_instructions, why_not_kept
from troupeflow.engine.fingerprints import Masking, Survey
from troupeflow.engine.fingerprints.libraries import counts_used_tools
from troupeflow.engine.member import Member, member_at
from troupeflow.journal.ledger import Ledger
from troupeflow.journal.packing import Record
from troupeflow.runs.setup import Live, Setup
from troupeflow.runs.sharing import Origin, Shared, shared_variables
from troupeflow.state import paths
from troupeflow.state.scoped import scoped
from troupeflow.state.text import shorten

_PROCESS_BEGAN = time.time()


class Definitions:
    """Those of one workflow's members, each taken once. `ledger` is the run that they are compared with."""

    def __init__(self, flow: Member, ledger: Ledger, creation: Record | None = None, live: Live | None = None) -> None:
        """Of `config` and `deps`, only what `live` names is compared."""
        self.flow, self._ledger, self._creation = flow, ledger, creation or ledger.creation
        self._known: dict[Origin, Definition | None] = {}
        self._with_used_tools: dict[Origin, Definition] = {}
        self._surveys: dict[Origin, list[Survey]] = {}
        self._classes: dict[str, set[str]] = {}
        self._class_surveys: dict[str, list[Survey]] = {}
        self._masking, live = Masking(), live or {}
        found = passed.fingerprints(live.get("config"), live.get("deps"), self._masking)
        compared = [passed.CONFIG, passed.METADATA] * ("config" in live) + [passed.DEPS] * ("deps" in live)
        self._passed = {aspect: found.get(aspect, "") for aspect in compared}

    def at(self, origin: Iterable[str]) -> Definition | None:
        if (place := tuple(origin)) not in self._known:
            member, edited = member_at(self.flow, place), edited_instructions(self._creation, place)
            surveys = self._surveys[place] = []
            self._known[place] = definition_of(member, edited, self._masking, surveys) if member else None
        return self._known[place]

    def as_recorded(self, origin: Iterable[str]) -> Definition | None:
        """What a step that started now would record."""
        return (now := self.at(origin)) and now | {aspect: it for aspect, it in self._passed.items() if it}

    def may_read(self, origin: Iterable[str], aspect: str) -> bool:
        self.at(origin)
        return any(passed.may_read(aspect, survey) for survey in self._surveys[tuple(origin)])

    def why_not_kept(self, origin: Iterable[str], recorded: Definition | None, failed: bool) -> str | None:
        if (now := self._to_compare(origin, recorded)) is None:
            return "it is no longer in the workflow"
        if not recorded:
            return None
        read = [aspect for aspect in self._other_passed(recorded) if self.may_read(origin, aspect)]
        if why := why_not_kept(passed.without_passed(recorded), now, failed):
            return self._or_shared(tuple(origin), why)
        return why_not_kept({it: recorded.get(it, "") for it in read}, {it: self._passed[it] for it in read})

    def why_stale(self, origin: Iterable[str], recorded: Definition) -> str | None:
        aspect = (now := self._to_compare(origin, recorded)) and changed_aspect(passed.without_passed(recorded), now)
        return self._or_shared(tuple(origin), f"its {aspect} changed") if aspect else None

    def changed_class(self, records: Iterable[Record], doubt: bool = True) -> str | None:
        """Of the classes whose instances a step's code was handed. With `doubt`, also one that has no fingerprint."""
        for read, old in (pair for record in records for pair in record.get("seen", {}).items()):
            if read.startswith(received.CLASS):
                name = received.reference_of(read)["name"].rpartition(".")[2]
                for new in self._class_now(read) or [""] * self._has_any_edit:
                    aspect = f"class `{name}`"
                    if changed_aspect({aspect: old}, {aspect: new}):
                        return f"the {aspect} of a value that it uses {'changed' if new else 'may have changed'}"
                    if doubt and (why := why_not_kept({aspect: old}, {aspect: new})):
                        return why
                for aspect in self._ever_other_passed:
                    if any(passed.may_read(aspect, survey) for survey in self._class_surveys[read]):
                        return f"its {aspect} may have changed, which the class `{name}` reads"
        return None

    def input_may_differ(self, origin: Iterable[str], choice: Record) -> bool:
        """Whether a step's `input=` function may give another value, though its own code and reads are the same."""
        reads_more = any(self.may_read(origin, aspect) for aspect in self._passed)
        return bool(
            reads_more or self.changed_class([choice]) or any(tuple(origin) in it.readers for it in self.shared)
        )

    @functools.cached_property
    def shared(self) -> list[Shared]:
        return list(shared_variables(self._all_surveys))

    def _to_compare(self, origin: Iterable[str], recorded: Definition | None) -> Definition | None:
        """The definition as an earlier release took it, if only that is the recorded one."""
        now, old = self.at(place := tuple(origin)), passed.without_passed(recorded or {})
        if not (now and old and changed_aspect(old, now) and (member := member_at(self.flow, place))):
            return now
        if place not in self._with_used_tools:
            with scoped(counts_used_tools, True):
                edited = edited_instructions(self._creation, place)
                self._with_used_tools[place] = definition_of(member, edited, self._masking)
        return now if changed_aspect(old, self._with_used_tools[place]) else self._with_used_tools[place]

    def _or_shared(self, origin: Origin, why: str) -> str:
        name = next((it.name for it in self.shared if origin in it.onlookers), None)
        return f"it reads `{name}`, which a step changes" if name else why

    def _class_now(self, read: str) -> set[str]:
        """Empty if there is no telling, as for a class that a step defines when it runs."""
        if read not in self._classes:
            name, found = received.reference_of(read)["name"].partition("[")[0], received.class_of(read)
            # The workflow may have moved on to a namesake, from another module or another call of a factory.
            in_use = [kind for kind in self._classes_in_use if kind.__qualname__ == name]
            if found and (found in in_use or not (in_use or "<locals>" in name)):
                in_use = [found]
            surveys = self._class_surveys[read] = []
            self._classes[read] = {definitions.fingerprint_of(kind, self._masking, surveys) for kind in in_use}
        return self._classes[read]

    def _other_passed(self, recorded: Definition) -> list[str]:
        return [aspect for aspect, it in self._passed.items() if not definitions.is_same(recorded.get(aspect, ""), it)]

    @functools.cached_property
    def _ever_other_passed(self) -> set[str]:
        recorded = [trace.definition for trace in list(self._ledger.traces.values()) if trace.definition]
        return {aspect for each in recorded for aspect in self._other_passed(each)}

    @functools.cached_property
    def _classes_in_use(self) -> set[type]:
        given = received.reads_in([self._creation["task"], self._creation.get("initial")])
        kinds = {kind for read in given if (kind := received.class_of(read))}
        return kinds.union(*(survey.classes for found in self._all_surveys.values() for survey in found))

    @functools.cached_property
    def _has_any_edit(self) -> bool:
        traces = list(self._ledger.traces.items())
        recorded = [it for path, it in traces if it.definition and (path or not self.flow.leaf)]
        return any(self.why_stale(it.origin, it.definition or {}) for it in recorded)

    @functools.cached_property
    def _all_surveys(self) -> dict[Origin, list[Survey]]:
        for origin in (*_origins(self.flow, ()), *(trace.origin for trace in list(self._ledger.traces.values()))):
            self.at(origin)
        return dict(self._surveys)


def _origins(member: Member, origin: Origin) -> Iterator[Origin]:
    yield origin
    for key, inner in member.members.items():
        yield from _origins(inner, (*origin, key))


def records_of(ledger: Ledger, path: str) -> list[Record]:
    """All that is stored of what the step's own code gave."""
    trace = ledger.traces[path]
    return [*filter(None, (trace.entry, trace.failure)), *trace.calls.values(), *ledger.choices.get(path, {}).values()]


def assumed(ledger: Ledger, setup: Setup) -> dict[Origin, Definition | None]:
    """Format 1 has no fingerprints. Its steps count as made by the workflow that the run was loaded with."""
    if not (origins := {tuple(it.origin) for it in ledger.traces.values() if it.key and not it.definition}):
        return {}
    now = Definitions(setup.flow, ledger, live=setup.live)
    return {origin: now.as_recorded(origin) for origin in origins}


def stale_steps(ledger: Ledger, flow: Member) -> dict[str, str]:
    """The finished steps whose definition is known to have changed, each with what did."""
    now, stale = Definitions(flow, ledger), {}
    for path, entry in list(ledger.entries.items()):
        recorded = None if entry.get("note") else entry.get("definition")
        if not recorded or not now.at(entry["origin"]):
            continue
        if why := now.why_stale(entry["origin"], recorded) or now.changed_class(records_of(ledger, path), doubt=False):
            stale[path] = why
    return stale


def misplaced_steps(ledger: Ledger, flow: Member) -> dict[str, str]:
    """The steps whose work or approval a resume may lose, since the workflow has another shape."""
    if ledger.status == "done":
        return {}
    traces, entries = dict(ledger.traces), dict(ledger.entries)
    asked = [it for it in list(ledger.questions.values()) if it["type"] != "inherited_answer"]
    origins = {path: it.origin for path, it in traces.items() if it.calls or path in entries}
    origins |= {it["step"]: it["origin"] for it in asked}
    found = {path: "it is not in this workflow" for path, it in origins.items() if member_at(flow, it) is None}
    for path, trace in traces.items():
        member = member_at(flow, trace.origin) if trace.key and not trace.entry else None
        new = None
        for key in member.members if member and member.kind == "sequential" and (path or not flow.leaf) else ():
            if (inner := paths.join(path, key)) not in traces:
                new = key
            elif new and inner in entries and not entries[inner].get("inherited"):
                found[inner] = f"'{new}' is new before it"
    # A finished step is kept whole, whatever is inside it now.
    return {path: why for path, why in found.items() if entries.keys().isdisjoint(paths.ancestors(path))}


def lost_variables(ledger: Ledger, flow: Member) -> dict[str, str]:
    """The steps that an earlier process finished, and that changed a variable which a step to come may read."""
    earlier = {path: it for path, it in list(ledger.entries.items()) if it.get("time", _PROCESS_BEGAN) < _PROCESS_BEGAN}
    if not earlier or ledger.status == "done":
        return {}
    finished = {tuple(entry["origin"]) for entry in list(ledger.entries.values())}
    unfinished = {tuple(trace.origin) for trace in list(ledger.traces.values()) if trace.key and not trace.entry}
    return {
        path: f"it changed `{shared.name}`"
        for shared in Definitions(flow, ledger).shared
        if shared.readers - (finished - unfinished)
        for path, entry in earlier.items()
        if tuple(entry["origin"]) in shared.writers
    }


def doubts(ledger: Ledger, flow: Member, live: Live | None = None) -> dict[str, str]:
    """Each recorded step that this workflow might do otherwise, with why. The workflow as a whole has its name."""
    now, found = Definitions(flow, ledger, live=live), {}
    for path, trace in list(ledger.traces.items()):
        if trace.key and (path or not flow.leaf):
            why = now.why_not_kept(trace.origin, trace.definition, trace.failed_once)
            why = why or now.changed_class(records_of(ledger, path))
            if why := why or (None if trace.definition else "an earlier release stored it with no fingerprint"):
                found[path or flow.name] = why
    for path, outcomes in ledger.earlier.items():
        for outcome in outcomes:
            why = now.why_not_kept(outcome["origin"], outcome.get("definition"), "error" in outcome)
            if why := why or now.changed_class([outcome]):
                found.setdefault(path, why)
    return found


def warn_of(what: str, steps: Mapping[str, str], remedy: str) -> None:
    listed = shorten("; ".join(f"'{path}': {why}" for path, why in steps.items()), 300)
    warnings.warn(f"{what} ({listed}). {remedy}", stacklevel=1)
