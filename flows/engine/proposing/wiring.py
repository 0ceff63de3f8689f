"""Gives the `propose` step the parts of a campaign that it needs."""

from functools import partial

from trialforge.flows.engine.context import Campaign
from trialforge.flows.engine.proposing.advice import account_for, distil_if_due, review_drafts
from trialforge.flows.engine.proposing.propose import Proposals


def proposals_of(campaign: Campaign) -> Proposals:
    return Proposals(
        campaign.task,
        campaign.ledger,
        campaign.repository,
        campaign.team,
        campaign.submissions,
        campaign.evaluations,
        account=partial(account_for, campaign),
        distil_if_due=partial(distil_if_due, campaign),
        review=partial(review_drafts, campaign),
        seconds_left=lambda: min(map(campaign.remaining.left, ("time", "evaluator_time"))),
        took=campaign.proposal_seconds.append,
    )
