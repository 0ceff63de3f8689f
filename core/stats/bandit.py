"""Who proposes: turns in proportion to real gain per unit of cost, and nobody starves."""

from collections.abc import Mapping
from dataclasses import dataclass, field

LEAST_WEIGHT = 1 / 4
"""Beside the best one's. Of n specialists, none waits much longer than 4 n trials."""
FADE = 0.98
"""With each trial, since a surface's good edits run out."""
PRIOR_TRIALS = 4
"""A specialist starts as if it had made so many trials at its model's rate, and a model at the team's."""


@dataclass
class Tally:
    gain: float = 0
    evaluations: float = 0
    dollars: float = 0


@dataclass
class Bandit:
    tallies: dict[str, Tally] = field(default_factory=dict)

    def add(self, specialist: str, gain: float, evaluations: int, dollars: float) -> None:
        for tally in self.tallies.values():
            tally.gain *= FADE
            tally.evaluations *= FADE
            tally.dollars *= FADE
        tally = self.tallies.setdefault(specialist, Tally())
        tally.gain += gain
        tally.evaluations += max(evaluations, 1)  # a proposal that never ran still used up a trial
        tally.dollars += dollars

    def weights(self, models: Mapping[str, str | None], *, priced: bool) -> dict[str, float]:
        """By specialist, from LEAST_WEIGHT to 1. If `priced`, the dollars weigh as much as the evaluations."""
        tallies = {name: self.tallies.get(name) or Tally() for name in models}
        gain = sum(tally.gain for tally in tallies.values())
        if not gain:
            return dict.fromkeys(models, 1.0)
        evaluations = sum(tally.evaluations for tally in tallies.values())
        dollars = sum(tally.dollars for tally in tallies.values())
        exchange = evaluations / dollars if priced and dollars else 0
        costs = {name: tally.evaluations + exchange * tally.dollars for name, tally in tallies.items()}

        def rate(names: list[str], usual: float) -> float:
            earned = sum(tallies[name].gain for name in names) + PRIOR_TRIALS * usual
            return earned / (sum(costs[name] for name in names) + PRIOR_TRIALS)

        team, rates = gain / sum(costs.values()), {}
        for name, model in models.items():
            colleagues = [other for other in models if model and models[other] == model and other != name]
            rates[name] = rate([name], rate(colleagues, team) if colleagues else team)
        best = max(rates.values())
        return {name: max(LEAST_WEIGHT, rate / best) for name, rate in rates.items()}


def whose_turn(waited: Mapping[str, int | None], weights: Mapping[str, float]) -> str:
    """`waited` counts the trials since each one's last proposal. None, for one that has made none, goes first."""

    def claim(name: str) -> float:
        wait = waited[name]
        return float("inf") if wait is None else wait * weights[name]

    return max(waited, key=claim)
