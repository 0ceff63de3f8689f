"""The `tune` tool: the tuner works on some constants of a specialist's code, one trial after another."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from trialforge.agents.brief.build import build_brief
from trialforge.agents.constants.find import find_constants
from trialforge.agents.protocol import ToolRefused, Workbench
from trialforge.agents.tuner.specialist import Tuner, tuned_axes
from trialforge.config.specialists import SpecialistSpec, TunerSpec
from trialforge.decide.revisions import final_trial
from trialforge.flows.engine.proposing.working_copy import WorkingCopy
from trialforge.records import Proposal, Trial, present

_NAMES_SHOWN = 60


class Tuning:
    def __init__(
        self, copy: WorkingCopy, spec: SpecialistSpec, bench: Workbench, names: Sequence[str]
    ) -> None:
        """Raises `ToolRefused` for a name that is no constant that the tuner can move."""
        self._copy, self._bench, self._task = copy, bench, copy.submissions.task
        self.gave_up = ""
        found = find_constants(copy.folder, bench.may_edit, self._task.parameters)
        # The task's own tuners say where values are safe.
        ranges = {
            name: given
            for other in self._task.specialists or ()
            for name, given in getattr(other, "ranges", {}).items()
        }
        whole = TunerSpec(name=spec.name, kind="tuner", ranges=ranges)
        movable = tuned_axes(whole, found, [])
        known = {name for axis in movable.values() for name in axis.constant.names}
        if not names or (unknown := [name for name in names if name not in known]):
            what = f"The tuner cannot move {unknown[0]}." if names else "Name at least one constant."
            raise ToolRefused(
                f"{what} It can move: {', '.join([*movable][:_NAMES_SHOWN]) or 'nothing here'}."
            )
        others = tuple(constant.name for constant in found if set(names).isdisjoint(constant.names))
        self._spec = whole.model_copy(update={"skip": others})

    def run(self, trials: int, submit_and_wait: Callable[[Proposal], None]) -> list[int]:
        """Each trial edits the best so far, and the checkout ends as that. Gives the trials' numbers."""
        copy, idea, state = self._copy, self._copy.idea, self._copy.state
        made: list[int] = []
        while len(made) < trials and idea.may_submit:
            best, base, reason = copy.parent, idea.base, idea.reason
            proposal = self._next_values(best)
            if proposal.gave_up:
                self.gave_up = proposal.gave_up
                break
            idea.reason = f"Its specialist had the tuner work on trial {best.number}."
            submit_and_wait(proposal)
            made.append(idea.latest)
            if not self._is_better(state.trials[idea.latest], best):
                idea.parent, idea.base, idea.reason = best.number, base, reason
                copy.replace_files(present(best.commit))
        return made

    def _next_values(self, parent: Trial) -> Proposal:
        state = self._copy.state
        with self._copy.submissions.ledger.lock:
            brief = build_brief(state, self._task, self._spec, len(state.trials), state.noise)
        excerpt = replace(brief.excerpt, parent=parent, sent_back=None)
        return Tuner(self._spec).propose(replace(brief, excerpt=excerpt), self._bench)

    def _is_better(self, trial: Trial, best: Trial) -> bool:
        if present(final_trial(self._copy.state, trial.number)).status == "keep":
            return True
        if trial.score is None or best.score is None or best.status in ("baseline", "keep"):
            return False  # against a keep, the contest has said that it is no better
        return self._task.metric.sign * (trial.score - best.score) > 0
