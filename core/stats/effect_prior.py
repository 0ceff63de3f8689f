"""What edits do, as a mixture, and what one contest says about its edit. The unit is the noise's deviation.

An edit does nothing, or helps or harms by about one of SIZES. Each size is a normal component, so Bayes'
rule has a closed form. The shares of the components are what a campaign learns.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

SIZES = (0.5, 1.0, 2.0, 4.0, 8.0, 16.0)
EFFECTS = (0.0, *SIZES, *(-size for size in SIZES))
_VARIANCES = tuple((0.4 * effect) ** 2 for effect in EFFECTS)

_RARER = [0.7**rank for rank in range(len(SIZES))]
FIRST_GUESS = (
    0.25,
    *(0.15 * share / sum(_RARER) for share in _RARER),
    *(0.6 / len(SIZES) for _ in SIZES),
)
"""A quarter of edits do nothing, 15% help (mostly a little), and the rest harm by any amount."""


class Estimate(NamedTuple):
    """A true score, relative to where the head's was thought to be."""

    mean: float
    variance: float
    with_gain: float
    """Its covariance with the edit's gain."""
    with_real: float
    """Its covariance with that gain being real."""


class Posterior(NamedTuple):
    chances: list[float]
    """Of each of EFFECTS."""
    real: float
    """The chance that the edit helps."""
    candidate: Estimate
    head: Estimate

    @property
    def gain(self) -> float:
        return self.candidate.mean - self.head.mean


def posterior(shares: Sequence[float], lead: float, variance: float, head_variance: float) -> Posterior:
    """`lead` is the candidate's mean less the head's, and the variances are those of the two means."""
    # Past the largest size, a lead is all the edit's doing: a catastrophe says nothing about the head.
    seen = max(-SIZES[-1], min(SIZES[-1], lead))
    weights = []
    real = pull = real_pull = curvature = 0.0
    for share, effect, spread in zip(shares, EFFECTS, _VARIANCES, strict=True):
        total = spread + variance + head_variance
        slope = (seen - effect) / total
        weight = share * math.exp(-slope * slope * total / 2) / math.sqrt(total)
        weights.append(weight)
        pull += weight * slope
        curvature += weight * (slope * slope - 1 / total)
        if effect > 0:
            real += weight
            real_pull += weight * slope
    evidence = sum(weights)
    real, pull = real / evidence, pull / evidence
    curvature = curvature / evidence - pull * pull
    with_real = real_pull / evidence - real * pull

    # Tweedie's formula: each side's error follows from the slope and curvature of the lead's log density.
    ours = variance + variance**2 * curvature
    theirs = head_variance + head_variance**2 * curvature
    shared = -variance * head_variance * curvature
    return Posterior(
        [weight / evidence for weight in weights],
        real,
        Estimate(lead - variance * pull, ours, ours - shared, -variance * with_real),
        Estimate(head_variance * pull, theirs, shared - theirs, head_variance * with_real),
    )


def for_a_merge(shares: Sequence[float]) -> list[float]:
    """The shares for an edit that has won against an older head, as a small gain seldom does."""
    harms = [share * (effect < 0) for share, effect in zip(shares, EFFECTS, strict=True)]
    helps = [share * chance_to_win(effect) ** 2 for share, effect in zip(shares, EFFECTS, strict=True)]
    merged = [0.6 * up / sum(helps) + 0.1 * down / sum(harms) for up, down in zip(helps, harms, strict=True)]
    # Often enough, the newer head has already taken the same gain by other means.
    merged[EFFECTS.index(0)] = 0.3
    return merged


def chance_to_win(effect: float) -> float:
    """Roughly, for an edit with this true effect."""
    return max(0, min(1, effect / 3))
