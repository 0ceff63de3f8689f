"""A trial's third step: its code runs on one seed, in a slot."""

import threading
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from trialforge import events
from trialforge.decide.budget import MARGIN, Ending, seconds_per_run
from trialforge.decide.lookahead import may_overlap
from trialforge.decide.next_trial import fresh_seed
from trialforge.flows.engine.context import Campaign, with_retries
from trialforge.flows.engine.inbox import take_requests
from trialforge.flows.engine.pacing import has_room
from trialforge.flows.engine.slots import SlotLease
from trialforge.flows.engine.workers import Launch, Step, Workers
from trialforge.records import Evaluation, Measurement, Purpose, Split
from trialforge.state.messages import trial_name


@dataclass(frozen=True)
class EvaluationRequest:
    """An evaluation that is asked for."""

    trial: int
    purpose: Purpose
    seed: int
    split: Split = "dev"
    rival: int | None = None


def evaluation_step(campaign: Campaign, order: EvaluationRequest) -> Step:
    name = f"{trial_name(campaign.state.trials[order.trial])}, {order.purpose}"
    return Step("evaluate", order.trial, name, partial(_evaluate, campaign, order, name))


def _evaluate(campaign: Campaign, order: EvaluationRequest, name: str, cancel: threading.Event) -> None:
    trial, overlaps = campaign.state.trials[order.trial], may_overlap(campaign.task)
    tree = trial.tree or ""
    with SlotLease(campaign.slots, name, cancel) as lease:
        if trial.status == "pending":
            if needs_preflight(campaign, tree):
                preflight(campaign, trial.number, tree, lease.take(), cancel)
            if campaign.state.preflights.get(tree):
                return

        def measure() -> tuple[datetime, Measurement]:
            asked_at, waited = datetime.now(UTC), lease.waited
            # A container is made with its GPUs, so only one that has none can be made before its turn.
            gpus = lease.take() if campaign.slots.has_gpus or not overlaps else ()
            with campaign.checkout(tree) as code, _cached_baseline(campaign) as baseline:
                measurement = campaign.evaluator.measure(
                    code,
                    seed=order.seed,
                    split=order.split,
                    gpus=gpus,
                    cancel=cancel,
                    proxy=order.purpose == "proxy",
                    baseline=baseline,
                    starting=lease.wait,
                    trained=lease.leave if overlaps else None,
                )
            return asked_at + timedelta(seconds=lease.waited - waited), measurement

        started_at, measurement = with_retries(measure, cancel)
        times = {"started_at": started_at, "finished_at": datetime.now(UTC)}
        lease.leave()
        with_retries(campaign.check_unchanged, cancel)
        facts = {**dict(measurement), **vars(order), **times, "commit": trial.commit}
        campaign.ledger.record(events.Evaluated(evaluation=Evaluation.model_validate(facts)))


def _cached_baseline(campaign: Campaign) -> AbstractContextManager[Path | None]:
    """The code that warms the compile cache, if the task has one."""
    baseline = campaign.state.trials[campaign.state.epoch]
    return campaign.checkout(baseline.tree) if campaign.task.compile_cache else nullcontext()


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
            with _cached_baseline(campaign) as baseline:
                return campaign.evaluator.smoke(code, seed=seed, gpus=gpus, cancel=cancel, baseline=baseline)

    found = with_retries(attempt, cancel)
    campaign.ledger.record(
        events.Preflown(trial=trial, tree=tree, seconds=found.seconds, failure=found.failure)
    )


def measure_all(campaign: Campaign, launch: Launch, orders: list[EvaluationRequest]) -> Ending | None:
    """Evaluate each, as slots come free. Gives the end that cut this short, if one did."""
    waiting, short = orders[::-1], None
    with Workers(launch) as workers:
        while workers.running or (waiting and not short):
            take_requests(campaign)
            if ending := campaign.halted or campaign.remaining.lacks():
                return ending
            while waiting and not short and has_room(campaign, workers):
                seconds = seconds_per_run(campaign.state.trials[waiting[-1].trial])
                if not (
                    short := campaign.remaining.lacks(seconds, MARGIN * seconds * (workers.evaluating + 1))
                ):
                    order = waiting.pop()
                    workers.start(order, evaluation_step(campaign, order))
            for _, done in workers.finished():
                done.result()
    return short
