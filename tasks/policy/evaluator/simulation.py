"""A campaign on a landscape, with trialforge's own archive, bandit and promotion rule and one slot."""

from collections.abc import Callable
from random import Random
from statistics import fmean

from landscapes import EVALUATIONS, SPECIALISTS, Smooth

from trialforge.policy import Archive, Choice
from trialforge.state.archive import Standings, TrialOutcome, cell, real_gain
from trialforge.stats.bandit import whose_turn
from trialforge.stats.estimates import Contest, Experience
from trialforge.stats.promotion import next_step

BASELINE_RUNS = 3
Choose = Callable[[Archive, int], Choice]


def true_gain(
    choose: Choose, land: Smooth, seed: object, *, bandit: bool = True, niches: dict[str, float] | None = None
) -> float:
    """Of the head, once the evaluations are spent. `niches` may name `first_knob`."""
    # Each kind of luck has its own stream, so that policies meet the same luck for as long as they agree.
    edits = {name: Random(f"{name} {seed}") for name in SPECIALISTS}
    noise, seeds = Random(f"noise {seed}").gauss, Random(f"policy {seed}")
    recipes, scores, values = [land.start], [[noise(0, land.noise) for _ in range(BASELINE_RUNS)]], [0.0]
    experience, standings = Experience().with_runs(0, scores[0]), Standings()
    standings.place(
        TrialOutcome(0, fmean(scores[0]), cell=cell([{"first_knob": 0}], niches or {}), kept=True)
    )
    latest: dict[str, int] = {}
    head, spent = 0, BASELINE_RUNS

    while spent < EVALUATIONS:
        trial, models = len(recipes), dict.fromkeys(SPECIALISTS)
        weights = standings.bandit.weights(models, priced=False) if bandit else dict.fromkeys(models, 1.0)
        who = whose_turn({name: trial - latest[name] if name in latest else None for name in models}, weights)
        latest[who] = trial
        level = experience.level(head, scores[head], experience.cautious_noise(None)).mean
        parent, mate, _ = choose(standings.archive(level, experience.noise(None)), seeds.getrandbits(31))
        if mate is None:
            recipe = land.edit(recipes[parent], who, edits[who])
        else:
            recipe = land.cross(recipes[parent], recipes[mate], who, edits[who])
        recipes.append(recipe)
        values.append(land.value(recipe))
        scores.append(runs := [])
        spent += 1

        step, earlier = "discard", len(scores[head])
        if not land.fails(recipe, who, edits[who]):
            runs.append(noise(values[trial], land.noise))
            contest = Contest(trial, runs, head, scores[head])
            while True:
                step = next_step(contest, experience, None, 0, len(scores[head]) - earlier)
                if step in ("win", "discard") or spent >= EVALUATIONS:
                    break
                again = trial if step == "run" else head
                scores[again].append(noise(values[again], land.noise))
                spent += 1
            experience = experience.after_contest(contest, step == "win", None)

        score, won = fmean(runs) if runs else None, step == "win"
        niche = cell([{"first_knob": recipe[0]}], niches or {})
        outcome = TrialOutcome(trial, score, who, niche, None if parent == head else parent, won)
        gain = None if score is None else score - fmean(scores[parent])
        standings.credit(outcome, gain)
        standings.bandit.add(who, real_gain(outcome, gain, experience.noise(None), won=won), len(runs), 0)
        standings.place(outcome)
        head = trial if won else head
    return values[head]
