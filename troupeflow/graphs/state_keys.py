"""Finds a workflow's typed state, and refuses uses of it that cannot work before anything runs."""

from collections.abc import Iterable, Iterator

from troupeflow.engine.member import Member, with_all_inside
from troupeflow.engine.updates import two_writers
from troupeflow.graphs.options import state_class
from troupeflow.state import paths
from troupeflow.state.errors import UsageError
from troupeflow.state.typed_state import TypedState, typed_state


def checked_state(flow: Member, also: type | None = None) -> TypedState:
    members = list(with_all_inside(flow))
    schema = typed_state(*dict.fromkeys(filter(None, [*(member.rules.state for member in members), state_class(also)])))
    for member in members:
        for key in member.rules.reads:
            schema.known(key, f"'{member.name}' reads")
        if member.rules.writes is not None:
            schema.known(member.rules.writes, f"'{member.name}' writes")
    if not ((flow.leaf or flow.kind == "sequential") and all(member.leaf for member in members[1:])):
        schema.warn_of_fleeting(schema.hints, "steps may miss its value, or see an old one")
    if single := {key for key in schema.hints if not schema.has_reducer(key)}:
        for member in members:
            _refuse_two_writers(member, single)
    return schema


def _refuse_two_writers(pattern: Member, keys: set[str]) -> None:
    nodes = pattern.wiring().nodes.values() if not pattern.leaf and hasattr(pattern, "wiring") else ()
    for name in (node.runs for node in nodes if node.for_each and node.runs):
        for path, key in _writes_in(name, pattern.members[name], keys):
            raise UsageError(*two_writers(path, f"{path}#2", key))
    if (side_by_side := getattr(pattern, "side_by_side", None)) is None:
        return
    writers: dict[str, list[tuple[str, str]]] = {}
    for name, member in pattern.members.items():
        for path, key in _writes_in(name, member, keys):
            for other, other_path in writers.setdefault(key, []):
                if other != name and side_by_side(other, name):
                    raise UsageError(*two_writers(other_path, path, key))
            writers[key].append((name, path))


def _writes_in(path: str, member: Member, keys: Iterable[str]) -> Iterator[tuple[str, str]]:
    if member.rules.writes is not None and member.rules.writes in keys:
        yield path, member.rules.writes
    for name, inner in member.members.items():
        yield from _writes_in(paths.join(path, name), inner, keys)
