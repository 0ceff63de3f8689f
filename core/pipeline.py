"""How far ahead of the slots to work."""

from collections.abc import Sequence
from statistics import median

_SLOW_PROPOSAL_SECONDS = 1.5


def lookahead(slots: int, proposal_seconds: Sequence[float], evaluation_seconds: float) -> int:
    """How many proposals to prepare beyond the slots. Each keeps a slot busy, but sees fewer results."""
    proposing = median(proposal_seconds or [0])
    if proposing < _SLOW_PROPOSAL_SECONDS:
        return 0
    return min(3 * slots, int(slots * proposing / max(evaluation_seconds, 0.01) + 0.9))
