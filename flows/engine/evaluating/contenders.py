"""Gives the close calls more runs: in a slot that waits for a proposal, and in a playoff before the certificate."""

import math
from dataclasses import dataclass

from trialforge.decide.budget import Ending
from trialforge.decide.contenders import by_promise, contender_need, proposal_price, slowness
from trialforge.decide.trial_plan import EvaluationRequest
from trialforge.events import FAILED_ENDS
from trialforge.flows.engine.context import Campaign
from trialforge.flows.engine.workers import Workers
from trialforge.stats.promotion import IDLE_PRICE, PLAYOFF_PRICE, PLAYOFF_RUNS

_SLOW = 2
"""A proposal that takes this many evaluations' time is seldom kept waiting by one more run."""


def price_of_a_proposal(campaign: Campaign) -> float:
    return proposal_price(campaign.state, _slowness(campaign), campaign.slots.count)


def _slowness(campaign: Campaign) -> float:
    """Where evaluator time is what is rationed, a slot that waits costs nothing."""
    if campaign.remaining.left("evaluator_time") < math.inf:
        return 0
    return slowness(campaign.state, list(campaign.proposal_seconds))


@dataclass
class Contenders:
    campaign: Campaign
    workers: Workers
    playoff_runs: int = 0

    def advance(self, ending: Ending | None, *, has_time: bool) -> bool:
        """Use the slots that the pending trials have left. True if a contender won or was dismissed instead.

        `ending` is what bars new proposals, if anything does.
        """
        campaign, workers, state = self.campaign, self.workers, self.campaign.state
        playoff = ending is not None and not state.pending
        if not state.current.contenders or (price := self._price(ending, playoff=playoff)) is None:
            return False
        for number in by_promise(state):
            if (key := ("contender", number)) in workers.running:
                continue
            need = contender_need(state, campaign.task, number, price)
            if not isinstance(need, EvaluationRequest):
                campaign.ledger.record(need)
                return True
            if not has_time or not self._slot_is_idle() or (playoff and self.playoff_runs >= PLAYOFF_RUNS):
                break
            self.playoff_runs += playoff
            workers.start(key, campaign.evaluations.step(need))
        return False

    def _price(self, ending: Ending | None, *, playoff: bool) -> float | None:
        """None while the contenders have to wait."""
        campaign = self.campaign
        if campaign.state.frugal or (ending and ending.end in (*FAILED_ENDS, "stopped", "target_reached")):
            return None
        if playoff:
            return PLAYOFF_PRICE * price_of_a_proposal(campaign) if campaign.certifies else None
        return IDLE_PRICE if _slowness(campaign) >= _SLOW else None

    def _slot_is_idle(self) -> bool:
        """A trial that has its proposal holds a slot, or is about to need one."""
        state = self.campaign.state
        proposed = sum(
            state.trials[number].proposal is not None for number in state.pending - {*state.winners}
        )
        others = sum(
            not isinstance(key, int) and step.kind == "evaluate" for key, step in self.workers.running.items()
        )
        return proposed + others < self.campaign.slots.count
