"""A trial's third step: its code runs on one seed, in a slot."""

import threading
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

from trialforge import events
from trialforge.agenda import fresh_seed
from trialforge.budget import MARGIN, Ending, seconds_per_run
from trialforge.flows.campaign import Campaign, patiently
from trialforge.flows.inbox import take_requests
from trialforge.flows.workers import Launch, Step, Workers
from trialforge.narration import trial_name
from trialforge.records import Evaluation, Measurement, Purpose, Split


@dataclass(frozen=True)
class Order:
    """An evaluation that is asked for."""

    trial: int
    purpose: Purpose
    seed: int
    split: Split = "dev"
    rival: int | None = None


def evaluation_step(campaign: Campaign, order: Order) -> Step:
    name = f"{trial_name(campaign.state.trials[order.trial])}, {order.purpose}"
    return Step("evaluate", order.trial, name, partial(_evaluate, campaign, order, name))


def _evaluate(campaign: Campaign, order: Order, name: str, cancel: threading.Event) -> None:
    trial = campaign.state.trials[order.trial]
    tree = trial.tree or ""
    with campaign.slots.take(name, cancel) as gpus:
        if trial.status == "pending":
            if needs_preflight(campaign, tree):
                preflight(campaign, trial.number, tree, gpus, cancel)
            if campaign.state.preflights.get(tree):
                return

        def measure() -> tuple[datetime, Measurement]:
            started_at = datetime.now(UTC)
            with campaign.checkout(tree) as code:
                return started_at, campaign.evaluator.measure(
                    code,
                    seed=order.seed,
                    split=order.split,
                    gpus=gpus,
                    cancel=cancel,
                    proxy=order.purpose == "proxy",
                )

        started_at, measurement = patiently(measure, cancel)
        times = {"started_at": started_at, "finished_at": datetime.now(UTC)}
    patiently(campaign.check_unchanged, cancel)
    run = Evaluation.model_validate({**dict(measurement), **vars(order), **times, "commit": trial.commit})
    campaign.ledger.record(events.Evaluated(evaluation=run))


def needs_preflight(campaign: Campaign, tree: str) -> bool:
    return (
        bool(campaign.task.stages.smoke or campaign.task.rules.check)
        and tree not in campaign.state.preflights
    )


def preflight(
    campaign: Campaign, trial: int, tree: str, gpus: tuple[str, ...], cancel: threading.Event
) -> None:
    """The task's own check, then its smoke stage. The caller holds a slot."""

    def attempt() -> Measurement:
        with campaign.checkout(tree) as code:
            if campaign.task.rules.check and (refusal := campaign.evaluator.check(code, cancel=cancel)):
                return Measurement(failure=refusal)
            if not campaign.task.stages.smoke:
                return Measurement()
            seed = fresh_seed(campaign.state.seed, "smoke", trial)
            return campaign.evaluator.smoke(code, seed=seed, gpus=gpus, cancel=cancel)

    found = patiently(attempt, cancel)
    campaign.ledger.record(
        events.Preflown(trial=trial, tree=tree, seconds=found.seconds, failure=found.failure)
    )


def measure_all(campaign: Campaign, launch: Launch, orders: list[Order]) -> Ending | None:
    """Evaluate each, as slots come free. Gives the end that cut this short, if one did."""
    waiting, short = orders[::-1], None
    with Workers(launch) as workers:
        while workers.running or (waiting and not short):
            take_requests(campaign)
            if ending := campaign.halted or campaign.purse.lacks():
                return ending
            while waiting and not short and workers.evaluating < campaign.slots.count:
                seconds = seconds_per_run(campaign.state.trials[waiting[-1].trial])
                if not (short := campaign.purse.lacks(seconds, MARGIN * seconds * (workers.evaluating + 1))):
                    order = waiting.pop()
                    workers.start(order, evaluation_step(campaign, order))
            for _, done in workers.finished():
                done.result()
    return short
