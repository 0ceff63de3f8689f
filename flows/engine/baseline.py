"""The baseline: the recipe as it lies on disk, measured under the task as it is now."""

import logging
import math
import threading

from trialforge import events
from trialforge.config.load import TaskFile
from trialforge.decide.budget import Ending
from trialforge.decide.early_stopping import head_without_curve, missing_curve
from trialforge.decide.gates import with_time_gate
from trialforge.decide.next_step import baseline_runs, decide_baseline, noise_warning
from trialforge.decide.next_trial import fresh_seed
from trialforge.decide.trial_plan import EvaluationRequest, failure_of
from trialforge.errors import BadInput
from trialforge.evaluators.data.held_out import held_out_paths
from trialforge.evaluators.watching.missing import missing_files
from trialforge.events import RECIPE
from trialforge.flows.engine.certifying.frugal import become_frugal_if_short
from trialforge.flows.engine.context import Campaign
from trialforge.flows.engine.evaluating.measure import measure_all
from trialforge.flows.engine.following.carry import keeps_to_carry
from trialforge.flows.engine.following.changes import changes_under
from trialforge.flows.engine.parameters import with_parameters
from trialforge.flows.engine.workers import Launch
from trialforge.lineage.export.repository import recipe_origin
from trialforge.records import Failure, Proposal, Trial, present
from trialforge.state.epoch import Epoch
from trialforge.state.file_use import file_use
from trialforge.text import printable, tail

log = logging.getLogger(__name__)


def snapshot_recipe(campaign: Campaign, taskfile: TaskFile) -> str:
    task, known = taskfile.task, campaign.state.task
    if known and known.forked_from:
        return known.digests[RECIPE]
    data = [stage.data_for("dev") for stage in task.stages.named().values()]
    # The task file may lie in the recipe, and its goal and budget may change without a new baseline.
    ours = [
        taskfile.path,
        campaign.ledger.folder.home,
        *task.knowledge,
        task.library,
        task.prompts,
        task.search.policy,
    ]
    given = [path for path in (*held_out_paths(taskfile), *data, *task.mounts, *ours) if path]
    exclude = [path for path in given if path.resolve() != task.recipe.resolve()]
    tree = campaign.repository.snapshot_recipe(
        task.recipe, ignore=task.ignore, exclude=exclude, max_bytes=task.limits.recipe_size
    )
    return with_parameters(campaign.repository, tree, task)


def changed_since(campaign: Campaign, digests: dict[str, str], epoch: Epoch | None = None) -> list[str]:
    state = campaign.state
    return changes_under(epoch or state.current, state.trials, campaign.task, campaign.repository, digests)


def needs_baseline(campaign: Campaign, changed: list[str], *, searching: bool) -> bool:
    """Whether a new one has to start. Refuses to go on where scores would mix."""
    state, name = campaign.state, campaign.state.name
    if not state.chain:
        if not searching:
            raise BadInput(f"The campaign {name} has no baseline yet; run it first")
        return bool(changed) or state.epoch not in state.pending
    if not changed:
        return False
    what = f"Since the campaign {name} last ran, this has changed: {', '.join(changed)}."
    if searching and campaign.task.on_change == "follow":
        log.warning("%s It measures a new baseline.", what)
        return True
    if searching and campaign.task.on_change == "restart":
        dropped = (
            f" Its head, trial {state.head.number}, is left behind: `trialforge export {name} --trial "
            f"{state.head.number}` still gives it, and `on_change: follow` carries a head over."
        )
        log.warning(
            "%s It starts from a new baseline, and its lessons stay.%s",
            what,
            dropped * (len(state.chain) > 1),
        )
        return True
    raise BadInput(
        f"{what} Its old scores would not compare with new ones. Undo the change, start another campaign "
        "with --campaign NAME, or put `on_change: follow` in the task file to carry the keeps over to a new "
        "baseline (`on_change: restart` drops them)"
    )


def start_baseline(campaign: Campaign, recipe: str | None = None) -> None:
    """`recipe` is its tree, to which a task that follows carries the keeps over."""
    state, follows = campaign.state, campaign.task.on_change == "follow"
    to_carry, merged = keeps_to_carry(state, campaign.repository, recipe) if follows and recipe else ([], [])
    for keeps, fate in ((merged, "are in the recipe already"), (to_carry, "will be measured again on it")):
        if keeps:
            log.info("These keeps %s: trial %s.", fate, ", ".join(map(str, keeps)))
    for number in sorted(state.pending) if state.chain else ():
        campaign.ledger.record(
            events.Decided(trial=number, status="discard", feedback="The task changed under it.")
        )
    number = len(state.trials) if state.chain else state.epoch
    campaign.ledger.record(
        events.TrialStarted(
            trial=number,
            kind="baseline",
            origin=recipe_origin(campaign.task.recipe),
            to_carry=tuple(to_carry),
        )
    )


def measure_baseline(campaign: Campaign, launch: Launch) -> Ending | None:
    """Gives the run's end if the baseline does not stand afterwards."""
    state, task, number = campaign.state, campaign.task, campaign.state.epoch
    if state.chain:
        if warning := head_without_curve(task.progress, state.head):
            log.warning("%s", warning)
        return None
    if state.trials[number].tree is None and state.task:
        forked = state.task.forked_from
        recipe = Proposal(hypothesis=f"The code of {forked}." if forked else "The recipe as it lay on disk.")
        campaign.ledger.record(
            events.Proposed(trial=number, proposal=recipe, tree=state.task.digests[RECIPE])
        )
    if state.trials[number].commit is None:
        campaign.submissions.submit(state.trials[number], threading.Event())

    done = {run.seed for run in state.trials[number].evaluations}
    seeds = [fresh_seed(state.seed, "baseline", number, index) for index in range(baseline_runs(task))]
    seeds = [seed for seed in seeds if seed not in done][: len(seeds) - len(done)]
    orders = [
        EvaluationRequest(number, "repeat" if done or index else "search", seed)
        for index, seed in enumerate(seeds)
    ]
    # One slot's worth at a time, so that a broken recipe is reported at once.
    while orders and not failure_of(state, state.trials[number]):
        if become_frugal_if_short(campaign):
            break
        # Until one run has shown its length, more of them could be most of the evaluator time.
        unknown = not state.trials[number].scores and campaign.remaining.left("evaluator_time") < math.inf
        size = 1 if unknown else campaign.slots.count
        if ending := measure_all(campaign, launch, orders[:size]):
            return ending
        orders = orders[size:]

    trial = state.trials[number]
    if warning := missing_files(task, file_use(state), campaign.repository.files(present(trial.tree))):
        log.warning("%s", warning)
    if failure := failure_of(state, trial) or decide_baseline(trial, task, frugal=state.frugal).failure:
        campaign.ledger.record(events.Decided(trial=number, status="failed", failure=failure))
        return Ending("baseline_failed", _explained(trial, failure))
    campaign.repository.set_head(present(trial.commit))
    campaign.ledger.record(events.Decided(trial=number, status="baseline"))
    campaign.task = with_time_gate(task, trial)
    if warning := missing_curve(task.progress, trial):
        log.warning("%s", warning)
    if warning := noise_warning(trial, task):
        log.warning("%s", warning)
    return None


def _explained(baseline: Trial, failure: Failure) -> str:
    run = next((run for run in baseline.evaluations if run.failure), None)
    logged = (run.held_out_log_tail or run.log_tail).strip() if run else ""
    shown = (
        f"\nIts log ends:\n{tail(logged, 3000)}" if logged and logged[-200:] not in failure.feedback else ""
    )
    return printable(
        f"The baseline failed with {failure.label}, so no trial was spent. {failure.feedback}{shown}\n"
        "Correct the recipe or the task file, and run the same command again."
    )
