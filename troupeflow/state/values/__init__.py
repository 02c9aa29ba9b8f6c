"""Values as tagged JSON, so that a step receives what the step before it returned, and reading imports nothing."""

from troupeflow.state.values.comparing import fingerprint, fingerprinted_text, same_json
from troupeflow.state.values.decoding import argument_for, decode, received, restore
from troupeflow.state.values.encoding import (
    as_data,
    as_text,
    encode,
    fingerprint_in_any_order,
    stored_as_text,
    typed_like,
)
from troupeflow.state.values.prose import Prose, gist_of
from troupeflow.state.values.set_order import has_inner_set, in_one_order, with_sets_sorted
from troupeflow.state.values.tags import items_in, pinned, plain, within_limits

__all__ = [
    "Prose",
    "argument_for",
    "as_data",
    "as_text",
    "decode",
    "encode",
    "fingerprint",
    "fingerprint_in_any_order",
    "fingerprinted_text",
    "gist_of",
    "has_inner_set",
    "in_one_order",
    "items_in",
    "pinned",
    "plain",
    "received",
    "restore",
    "same_json",
    "stored_as_text",
    "typed_like",
    "with_sets_sorted",
    "within_limits",
]
