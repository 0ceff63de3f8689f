"""Reads from the state what a pending trial needs next, so that a continued run needs no memory of its own."""

from functools import partial

from trialforge import events
from trialforge.decide.next_step import decide
from trialforge.decide.next_trial import fresh_seed
from trialforge.flows.engine.baseline import failure_of
from trialforge.flows.engine.context import Campaign
from trialforge.flows.engine.evaluate import EvaluationRequest, evaluation_step
from trialforge.flows.engine.inbox import PERSON
from trialforge.flows.engine.propose import propose
from trialforge.flows.engine.submit import submit
from trialforge.flows.engine.workers import Step
from trialforge.records import Purpose, Trial
from trialforge.state.messages import trial_name


def next_move(campaign: Campaign, trial: Trial) -> Step | events.Won | events.Decided:
    state, number = campaign.state, trial.number
    if trial.proposal is None:
        here = trial.specialist in (*campaign.team, PERSON) or trial.kind == "merge" or number in state.drafts
        if not here:
            feedback = f"{trial.specialist} had not proposed yet, and does not play in this run."
            return events.Decided(trial=number, status="discard", feedback=feedback)
        return Step("propose", number, trial_name(trial), partial(propose, campaign, trial))
    if trial.commit is None and trial.tree is not None:
        return Step("submit", number, trial_name(trial), partial(submit, campaign, trial))
    if failure := failure_of(state, trial):
        return events.Decided(trial=number, status="failed", failure=failure)

    base = state.trials[trial.base or 0]
    decision = decide(trial, base, campaign.task, state.experience)
    said = (
        f" The scorer said: {words}"
        if (words := "".join(run.feedback for run in trial.full_runs[:1]))
        else ""
    )
    match decision.action:
        case "win":
            return events.Won(trial=number, reason=decision.reason + said)
        case "discard":
            return events.Decided(trial=number, status="discard", feedback=decision.reason + said)
        case "disqualify":
            return events.Decided(trial=number, status="failed", failure=decision.failure)
        case "run" | "proxy":
            purpose: Purpose = (
                "proxy" if decision.action == "proxy" else "repeat" if trial.scores else "search"
            )
            order = EvaluationRequest(number, purpose, fresh_seed(state.seed, number, len(trial.evaluations)))
        case "run_base" | "proxy_base":
            seed = fresh_seed(state.seed, base.number, len(base.evaluations), number)
            order = EvaluationRequest(
                base.number, "proxy" if decision.action == "proxy_base" else "repeat", seed, rival=number
            )
    return evaluation_step(campaign, order)
