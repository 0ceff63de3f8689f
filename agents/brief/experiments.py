"""A tuner's trials, read as experiments: these constants moved, and this is what happened."""

import json
import re
from dataclasses import dataclass
from functools import lru_cache

from trialforge.agents.constants.literal import Value
from trialforge.records import Trial

Moves = dict[str, tuple[Value, Value]]
"""By constant's name: its old value and its new one."""

_VALUE = r'"(?:[^"\\]|\\.)*"|true|false|-?\d+(?:\.\d+)?(?:e[-+]?\d+)?'


@dataclass(frozen=True)
class Experiment:
    trial: Trial
    base: Trial
    moves: Moves
    gain: float | None
    """Over the base, where both have a score. Positive is better."""


def describe(moves: Moves) -> str:
    """The hypothesis. It is also the lineage's record of the old values, which `read_moves` reads back."""
    parts = []
    for name, (old, new) in moves.items():
        verb = "change"
        if not isinstance(old, str | bool) and not isinstance(new, str | bool):
            verb = "raise" if new > old else "lower"
        parts.append(f"{verb} {name} from {json.dumps(old)} to {json.dumps(new)}")
    text = " and ".join(filter(None, (", ".join(parts[:-1]), parts[-1])))
    return text[0].upper() + text[1:]


def read_moves(trial: Trial) -> Moves:
    """Empty for a trial that no tuner described."""
    constants = trial.proposal.constants if trial.proposal else {}
    old = _old_values(trial.hypothesis, tuple(constants)) if constants else ()
    return dict(zip(constants, zip(old, constants.values(), strict=False), strict=False))


@lru_cache(maxsize=1024)  # each proposal reads the same trials again
def _old_values(hypothesis: str, names: tuple[str, ...]) -> tuple[Value, ...]:
    matches = [re.search(f" {re.escape(name)} from ({_VALUE}) to ", hypothesis) for name in names]
    try:
        return tuple(json.loads(match[1] if match else "") for match in matches)
    except ValueError:
        return ()


def as_experiment(trial: Trial, base: Trial, parent: Trial, sign: int) -> Experiment | None:
    """It counts from its parent. A follow-up counts from its base, so it includes its failed parent's moves."""
    moves = read_moves(trial)
    if not moves:
        return None
    if not parent.failure:
        base = parent
    elif parent.number != base.number:
        earlier = read_moves(parent)
        if not earlier or parent.parent != base.number:
            return Experiment(trial, parent, moves, None)
        moves = earlier | {name: (earlier.get(name, move)[0], move[1]) for name, move in moves.items()}
    # A winner that then failed to merge was still measured.
    scores = trial.scores if trial.won or trial.status != "failed" else []
    gain = sign * (sum(scores) / len(scores) - base.score) if scores and base.score is not None else None
    return Experiment(trial, base, moves, gain)
