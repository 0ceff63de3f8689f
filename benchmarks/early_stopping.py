"""What early stopping saves on a real task that has `progress`, with the tuner in the real loop.

python -m benchmarks.early_stopping TASK [--seeds 3] [--trials 20]

One campaign makes so many trials in full. Another stops runs early, and searches until its head scores as well
on the dev split, or it has used as many evaluator seconds. Both heads are then certified.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

from trialforge.config.load import load_task
from trialforge.config.run_options import RunOptions
from trialforge.config.task import Budget
from trialforge.flows.engine.certifying.certify import certify_head
from trialforge.flows.engine.loop import run_campaign
from trialforge.flows.engine.workers import in_thread
from trialforge.flows.setup.open import open_campaign
from trialforge.state.messages import certificate_text


def campaign_of(taskfile, home, seed, *, stop_early, trials, target=None, most_seconds=None):
    """The head's dev score, and the evaluator seconds up to its promotion and in all."""
    task = taskfile.task
    progress = task.progress.model_copy(update={"stop_early": stop_early})
    changed = task.model_copy(update={"progress": progress, "budget": Budget(target=target)})
    taskfile = replace(taskfile, task=changed)
    name = f"{'stopping' if stop_early else 'full'}-{seed}"
    options = RunOptions(home=home, campaign=name, trials=trials, slots=1, seed=seed, certify=False)
    with open_campaign(taskfile, options) as campaign:
        state, reached = campaign.state, {}

        def heed(_event):
            if state.chain:
                reached.setdefault(state.head.number, state.spent.evaluator_time)
            if most_seconds and state.spent.evaluator_time >= most_seconds:  # a bound would make it frugal
                campaign.bounds = campaign.bounds.model_copy(update={"trials": 0})

        campaign.ledger.listeners.append(heed)
        run_campaign(campaign, in_thread)
        score, seconds, searched = state.head.score, reached[state.head.number], state.spent.evaluator_time
    with open_campaign(taskfile, options, searching=False) as campaign:
        certify_head(campaign, in_thread)
        print(
            f"{name}: {state.spent.trials} trials, {len(state.by_label['stopped_early'])} stopped; "
            f"the head scores {score:.5g} after {seconds:.0f} of {searched:.0f} evaluator seconds; "
            f"{certificate_text(campaign.state.certificate, task.metric.name)}",
            flush=True,
        )
    return score, seconds, searched


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--trials", type=int, default=20)
    given = parser.parse_args()
    full = stopping = 0
    with tempfile.TemporaryDirectory() as folder:
        taskfile = load_task(given.task, home := Path(folder))
        for seed in range(1, given.seeds + 1):
            score, seconds, most = campaign_of(taskfile, home, seed, stop_early=False, trials=given.trials)
            found, needed, spent = campaign_of(
                taskfile, home, seed, stop_early=True, trials=10**6, target=score, most_seconds=most
            )
            as_good = taskfile.task.metric.sign * (found - score) >= 0
            full, stopping = full + seconds, stopping + (needed if as_good else spent)
            short = "" if as_good else " (it fell short on this seed, so its seconds are a lower bound)"
            print(
                f"{seed} seeds: stopping took {stopping / full:.2f} of the evaluator seconds{short}",
                flush=True,
            )


if __name__ == "__main__":
    main()
