"""How long to wait before a step or a tool call is tried again."""

import random

from troupeflow.state.errors import ModelError, TroupeflowError

FIRST_WAIT_FOR_A_SERVICE, FIRST_WAIT, LONGEST_WAIT = 1.0, 0.1, 30.0
# A service that asks for more than this is better met by a failed run that can be resumed.
LONGEST_RETRY_AFTER = 300.0


def wait_before_retry(attempt: int, error: TroupeflowError) -> float:
    first = FIRST_WAIT_FOR_A_SERVICE if isinstance(error, ModelError) and error.retry_after is None else FIRST_WAIT
    backoff: float = min(first * 2 ** min(attempt - 1, 20), LONGEST_WAIT)
    return (error.retry_after or 0) + backoff * random.uniform(0.5, 1)
