"""What a step is made of, as a fingerprint for each aspect, so that a change can be named."""

import marshal
import os
from collections.abc import Iterable, Mapping
from typing import Any

from troupeflow.engine.fingerprints import Masking, NoFingerprint, Survey, digest
from troupeflow.engine.fingerprints.refusal import UNKNOWN
from troupeflow.engine.member import EVERYTHING, Member

Definition = dict[str, str]

INPUT, STATE_KEYS, LIMITS = "`input`", "`reads`, `writes` or `sees`", "`timeout` or `retries`"
_SCALARS = frozenset((str, int, float, bool, type(None)))
_MOST_KEPT, _LONGEST_KEPT = 2048, 20_000
_of_plain_data: dict[tuple[bytes, tuple[str, ...]], str] = {}
"""By the whole content and never by identity, so that no edit can be missed."""


def edited_instructions(creation: Mapping[str, Any], origin: Iterable[str]) -> str | None:
    """What a fork has put in place of the instructions of the agent at `origin`."""
    return next((text for place, text in creation.get("instructions", ()) if place == list(origin)), None)


def definition_of(
    member: Member, instructions: str | None = None, masking: Masking | None = None, surveys: list[Survey] | None = None
) -> Definition:
    """`surveys` gains one for each aspect that is more than plain data."""
    rules, settings = member.rules, member.settings()
    aspects: dict[str, Any] = dict(settings) if isinstance(settings, Mapping) else {"settings": settings}
    if instructions is not None:
        aspects["instructions"] = instructions
    if "model" in aspects and aspects["model"] is None:
        aspects["model"] = os.environ.get("TROUPEFLOW_MODEL")
    aspects |= {"prompts": dict(getattr(member, "prompts", {})), "members": list(member.members)}
    aspects |= {INPUT: rules.input, "`check`": rules.check, "`approve`": sorted(rules.approve - {"before"})}
    hidden = sorted(EVERYTHING - rules.sees)
    aspects[STATE_KEYS] = [rules.reads, rules.writes, hidden] if rules.reads or rules.writes or hidden else None
    if not type(member).__module__.startswith("troupeflow."):
        aspects["class"] = member
    masking = masking or Masking()
    used = {name: fingerprint_of(value, masking, surveys) for name, value in aspects.items() if not _is_blank(value)}
    return used | {"kind": member.kind, LIMITS: f"{rules.timeout} {rules.retries}"}


def fingerprint_of(value: Any, masking: Masking | None = None, surveys: list[Survey] | None = None) -> str:
    masking = masking or Masking()
    try:
        if (written := _written_out(value)) is None:
            if surveys is not None:
                surveys.append(Survey())
            return digest(value, masking, surveys[-1] if surveys else None)[:12]
        if (known := _of_plain_data.get(key := (written, masking.secrets))) is None:
            if len(_of_plain_data) >= _MOST_KEPT:
                _of_plain_data.clear()
            known = _of_plain_data[key] = digest(value, masking)[:12]
        return known
    except NoFingerprint as refusal:
        return UNKNOWN + str(refusal)


def is_same(old: str | None, new: str | None) -> bool:
    return old == new and not (old or "").startswith(UNKNOWN)


def changed_aspect(old: Definition, new: Definition, failed: bool = False) -> str | None:
    """One that is known to differ. The limits bear only on whether a step fails."""
    for name in new | old:
        before, now = old.get(name, ""), new.get(name, "")
        if before != now and (failed or name != LIMITS) and not (before.startswith(UNKNOWN) or now.startswith(UNKNOWN)):
            return name
    return None


def why_not_kept(old: Definition, new: Definition, failed: bool = False) -> str | None:
    if aspect := changed_aspect(old, new, failed):
        return f"its {aspect} changed"
    unknown = (text.removeprefix(UNKNOWN) for text in (*new.values(), *old.values()) if text.startswith(UNKNOWN))
    return next((f"it has no fingerprint, since {reason}" for reason in unknown), None)


def _written_out(value: Any) -> bytes | None:
    """All of a scalar, or of a short list or dict of them, such as a model's name or an agent's prompts."""
    kind = type(value)
    parts = (*value, *value.values()) if kind is dict else value if kind in (list, tuple) else (value,)
    if not _SCALARS.issuperset(map(type, parts)):
        return None
    written = marshal.dumps(value, 2)
    return written if len(written) <= _LONGEST_KEPT else None


def _is_blank(value: Any) -> bool:
    return value is None or (type(value) in (str, list, tuple, dict) and not value)
