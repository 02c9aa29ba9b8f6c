"""Fingerprints of definitions: what a step is made of, as a short text that is the same in every process.

`walk` goes through a value. `bytecode` and `uses` read a function, `following` leads from its names to what they hold,
and `own_state` keeps out what the code itself changes. `classes` and `libraries` say which parts of an object count.
`survey` notes what the walk meets.
"""

from troupeflow.engine.fingerprints.masking import Masking
from troupeflow.engine.fingerprints.refusal import NoFingerprint
from troupeflow.engine.fingerprints.survey import Survey
from troupeflow.engine.fingerprints.walk import digest

__all__ = ["Masking", "NoFingerprint", "Survey", "digest"]
