"""Winners become the head one at a time, so that every keep was measured on top of all before it."""

from trialforge import events
from trialforge.flows.engine.context import Campaign


def advance_merge_queue(campaign: Campaign) -> None:
    state, record = campaign.state, campaign.ledger.record
    # A merge that has won is already measured on the head, so it goes first.
    for number in sorted(state.winners, key=lambda number: state.trials[number].kind != "merge"):
        winner, head = state.trials[number], state.head.number
        if number not in state.merged_into:
            if any(state.trials[other].kind == "merge" for other in state.pending - set(state.winners)):
                continue
            if winner.base == head:
                keep(campaign, number, winner.feedback)
                continue
            record(
                events.TrialStarted(
                    trial=len(state.trials),
                    kind="merge",
                    parent=head,
                    base=head,
                    merged_from=number,
                    specialist=winner.specialist,
                    reason=f"Trial {number} beat trial {winner.base}, which is no longer the head.",
                )
            )
        feedback = (
            f"{winner.feedback} The head had moved, so it goes on as trial {state.merged_into[number]}."
        )
        record(events.Decided(trial=number, status="discard", feedback=feedback))


def keep(campaign: Campaign, number: int, feedback: str) -> None:
    campaign.ledger.record(events.Decided(trial=number, status="keep", feedback=feedback))
    campaign.repository.set_head(campaign.state.head.commit or "")
