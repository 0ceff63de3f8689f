"""Takes hold of a campaign for one run, and lets go of it with a named end."""

import logging
import secrets
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial

from trialforge import events
from trialforge.agents.brief.sources import read_knowledge
from trialforge.agents.brief.templates import check_prompts
from trialforge.agents.command.specialist import confinement_gap
from trialforge.config.advisers import adviser_specs
from trialforge.config.load import TaskFile
from trialforge.config.run_options import RunOptions
from trialforge.config.specialists import CommandSpec, LlmSpec, SpecialistSpec
from trialforge.config.task import Bounds, Task
from trialforge.decide.budget import Ending, run_bounds
from trialforge.errors import BadInput, Cancelled, TrialforgeError
from trialforge.evaluators.data.digests import Digests, copied_digest, measurement_digests
from trialforge.evaluators.data.held_out import hidden_paths, key_files
from trialforge.evaluators.data.prepare import prepare
from trialforge.evaluators.data.stage_output import remove_tree
from trialforge.events import RECIPE
from trialforge.flows.engine.baseline import changed_since, needs_baseline, snapshot_recipe, start_baseline
from trialforge.flows.engine.context import Campaign, halting_on_signals
from trialforge.flows.engine.inbox import drop_stale_stops
from trialforge.flows.engine.team import active_specialists, form_team
from trialforge.flows.setup.executors import local_executor, local_slots, only_trusted_authors, ray_executor
from trialforge.flows.setup.store import mirroring, stoppable, store_of
from trialforge.lesson_records import Lessons
from trialforge.lineage.artifacts.retention import PrunedStore
from trialforge.lineage.database.build import publishing
from trialforge.lineage.database.learn_from import lessons_for
from trialforge.lineage.git.repository import Repository
from trialforge.lineage.home import CampaignFolder
from trialforge.policy import load_policy
from trialforge.records import present
from trialforge.sandbox.protocol import SandboxName
from trialforge.state.messages import narrate
from trialforge.text import secrets_in_environment

log = logging.getLogger(__name__)
UNCONFINED = "Candidates ran as plain processes, which can read the evaluator's files and the held-out data."


@contextmanager
def open_campaign(taskfile: TaskFile, options: RunOptions, *, searching: bool = True) -> Iterator[Campaign]:
    """A run that is not `searching` only measures what the campaign already has."""
    started, task = time.monotonic(), taskfile.task
    folder = CampaignFolder(options.home, options.campaign or task.name)
    specs = active_specialists(task, options.model) if searching and options.trials != 0 else []
    slots = local_slots(task, folder, options)
    policy = load_policy(task.search.policy)
    check_prompts(task.prompts)
    read_knowledge(task)  # refuses an unreadable file now, not at the first proposal
    lessons = lessons_for(folder, task.learn_from if searching else ())
    with ExitStack() as stack:
        ledger = stack.enter_context(publishing(folder))
        state = ledger.state
        if state.task and state.task.reference is None:
            raise BadInput(
                f"The campaign {folder.name} was imported and has no code to run; use --campaign NAME"
            )
        keyed = [*specs, *adviser_specs(task.lessons, task.review)]
        ledger.secrets = secrets_in_environment(name for spec in keyed for name in _key_names(spec))
        drop_stale_stops(folder, started)
        remove_tree(folder.scratch)
        folder.scratch.mkdir()
        stack.callback(remove_tree, folder.scratch)

        digests = Digests(options.home / "digests.json")
        store, mirror = PrunedStore(ledger), None
        with stoppable(folder) as stopped:
            if address := store_of(folder, options):
                from trialforge.lineage.s3.mirror import Mirror

                mirror = Mirror(address, ledger, store, stopped)
            prepare(taskfile, digests, stopped)
            if stopped():
                raise Cancelled
        trusted = only_trusted_authors(task, state, specs)
        if slots:
            executor = local_executor(taskfile, options, folder, digests, store, slots, trusted=trusted)
        else:
            assert mirror is not None, "a cluster needs a store"
            executor = ray_executor(taskfile, options, mirror, digests, stack, trusted=trusted)
        repository = stack.enter_context(closing(Repository(folder.repository, ledger.secrets)))
        bounds = run_bounds(task, options.trials, options.time) if searching else Bounds()
        if not searching:  # a measurement that the user asks for is not bound by the search's budget
            task = task.model_copy(update={"budget": task.budget.model_copy(update={"total": Bounds()})})
        campaign = Campaign(
            task,
            ledger,
            repository,
            executor.evaluator,
            executor.slots,
            bounds,
            options.certify,
            started,
            policy,
        )

        found = measurement_digests(task, digests)
        campaign.check_unchanged = partial(_check_unchanged, task, digests, dict(found))
        found |= copied_digest(task, digests, hidden_paths(taskfile, options.home))
        if searching:
            found[RECIPE] = snapshot_recipe(campaign, taskfile)
        if searching and state.before_restart and state.before_restart.digests == found:
            ledger.record(events.RestartUndone())
        fresh = needs_baseline(campaign, changed_since(campaign, found), searching=searching)
        with campaign.checkout(found[RECIPE] if searching else state.baseline.commit) as baseline:
            keys = key_files() if mirror or taskfile.downloads else ()
            campaign.team = form_team(task, specs, baseline, (*hidden_paths(taskfile, options.home), *keys))

        ledger.listeners.append(
            lambda event: log.info("%s", line) if (line := narrate(event, state)) else None
        )
        stack.enter_context(halting_on_signals(campaign.halt))
        if mirror:
            stack.enter_context(mirroring(campaign, mirror))
        _start_run(campaign, options, executor.sandbox, specs)
        stack.enter_context(_ending_the_run(campaign, searching=searching))
        if fresh:  # before the task is set, so that no crash can leave old scores under a new task
            start_baseline(campaign)
        if searching and (described := _described(taskfile, found, state.task, lessons)) != state.task:
            ledger.record(described)
        yield campaign


def _check_unchanged(task: Task, digests: Digests, before: dict[str, str]) -> None:
    if changed := [
        name for name, digest in measurement_digests(task, digests).items() if digest != before[name]
    ]:
        raise BadInput(
            f"While the campaign ran, this changed: {', '.join(changed)}. No score from after that was recorded. "
            "Undo the change and run again, or set `on_change: restart` for a new baseline"
        )


def _key_names(spec: SpecialistSpec) -> tuple[str, ...]:
    """Of a command's variables, those that name a model or an address hold no key."""
    if isinstance(spec, CommandSpec):
        return tuple(name for name in spec.env if not name.upper().endswith(("MODEL", "URL", "BASE", "HOST")))
    return (spec.api_key_env,) if isinstance(spec, LlmSpec) else ()


def _described(
    taskfile: TaskFile, digests: dict[str, str], known: events.TaskSet | None, lessons: tuple[Lessons, ...]
) -> events.TaskSet:
    task = taskfile.task
    return events.TaskSet(
        name=task.name,
        reference=taskfile.reference,
        goal=task.goal,
        metric=task.metric.name,
        direction=task.metric.direction,
        self_reported=task.self_reported,
        noise=task.noise,
        niches=task.search.niches,
        digests=digests,
        forked_from=known.forked_from if known else None,
        lessons=lessons,
        command=task.stages.run.command if task.parameters else None,
    )


def _start_run(
    campaign: Campaign, options: RunOptions, sandbox: SandboxName, specs: list[SpecialistSpec]
) -> None:
    state, slots = campaign.state, campaign.slots.count
    caveats = [UNCONFINED] if sandbox == "process" else []
    if any(isinstance(spec, CommandSpec) for spec in specs) and (gap := confinement_gap()):
        log.warning("%s", gap)
        caveats.append(gap)
    seed = options.seed if options.seed is not None else state.seed or secrets.randbits(48)
    campaign.ledger.record(events.RunStarted(seed=seed, sandbox=sandbox, slots=slots, caveats=tuple(caveats)))
    team = f"; specialists: {', '.join(campaign.team)}" if campaign.team else ""
    log.info(
        "Campaign %s: %d slot%s in the %s sandbox%s.",
        state.name,
        slots,
        "s" * (slots != 1),
        sandbox,
        team,
    )
    if state.chain:
        campaign.repository.set_head(present(state.head.commit))
    for number in sorted(state.pending):
        if state.trials[number].kind == "ablation":
            campaign.ledger.record(
                events.Decided(trial=number, status="discard", feedback="It was broken off.")
            )


@contextmanager
def _ending_the_run(campaign: Campaign, *, searching: bool) -> Iterator[None]:
    fault = Ending("harness_fault", "trialforge failed unexpectedly; the run's output has the details.")
    try:
        yield
    except TrialforgeError as error:
        fault = Ending("bad_input" if isinstance(error, BadInput) else "harness_fault", str(error))
        raise
    finally:
        ending = campaign.search_ended or fault
        ended = (
            events.RunEnded(end=ending.end, reason=ending.reason) if searching else events.RunEnded(end=None)
        )
        campaign.ledger.record(ended)
