"""Keeps every import path of a release working, wherever its names have moved since."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

# A released module, and where its names are. A word is a module that holds some of them, and
# `Old=module:New` is a name that has changed. All are under `trialforge`.
MOVED = {
    "addresses": "s3_address",
    "advisers": "config.advisers",
    "agenda": "decide.next_trial",
    "agents.adviser": "agents.advisers.base",
    "agents.axes": "agents.tuner.ranges",
    "agents.brief": "agents.brief.build",
    "agents.command": "agents.command.specialist",
    "agents.completion": "agents.model.response agents.model.server_fault",
    "agents.config_literals": "agents.constants.config",
    "agents.constants": "agents.constants.find",
    "agents.conversation": "agents.model.conversation",
    "agents.distiller": "agents.advisers.lessons",
    "agents.draft": "agents.llm.draft",
    "agents.edit_matching": "agents.editing.match",
    "agents.edits": "agents.editing.apply",
    "agents.endpoint": "agents.model.endpoint",
    "agents.excerpt": "agents.brief.history",
    "agents.experiments": "agents.brief.experiments",
    "agents.facts": "agents.brief.template_values",
    "agents.fitting": "agents.brief.token_budget",
    "agents.forecast": "agents.tuner.surrogate",
    "agents.literal": "agents.constants.literal",
    "agents.llm": "agents.llm.specialist",
    "agents.model": "agents.model.client",
    "agents.modes": "agents.llm.modes",
    "agents.python_literals": "agents.constants.python",
    "agents.reading": "agents.brief.sources",
    "agents.reply": "agents.editing.parse_reply",
    "agents.reviewer": "agents.advisers.reviewer",
    "agents.search": "agents.tuner.candidates Search=agents.tuner.candidates:CandidateSearch",
    "agents.templates": "agents.brief.templates",
    "agents.tools": "agents.llm.tools",
    "agents.tuner": "agents.tuner.specialist",
    "agents.unified_diff": "agents.editing.unified_diff",
    "api.check_limits": "api.checking.limits",
    "api.check_report": "api.checking.result Seat=api.checking.result:SpecialistCheck",
    "api.check_team": "api.checking.team seats=api.checking.team:check_specialists",
    "api.checking": "api.checking.run",
    "api.exchange_export": "api.exporting",
    "api.exchange_import": "api.importing",
    "api.initializing": "api.init.run",
    "api.script_reading": "api.init.scan_script api.init.scan_metric",
    "api.survey": "api.init.scan_repository",
    "api.task_draft": "api.init.task_draft Draft=api.init.draft:TaskDraft",
    "bandit": "stats.bandit",
    "budget": "decide.budget Purse=decide.budget:RemainingBudget",
    "certificate": "decide.certifying.certificate",
    "claims": "state.lesson_check",
    "cli.comparing": "cli.commands.comparing",
    "cli.exchange": "cli.commands.exchange",
    "cli.onboarding": "cli.commands.onboarding",
    "cli.reading": "cli.commands.reading",
    "cli.report": "cli.commands.report",
    "cli.report_facts": "cli.report.facts Step=state.story:StoryEdit story=state.story:head_story",
    "cli.report_page": "cli.report.page",
    "cli.report_trials": "cli.report.trials state.story",
    "cli.running": "cli.commands.running",
    "cli.serving": "cli.commands.serving",
    "cli.steering": "cli.commands.steering",
    "controls": "decide.controls",
    "decision": "decide.next_step",
    "descent": "state.ancestry",
    "edit_kind": "state.edit_kind",
    "effects": "stats.effect_prior",
    "evaluators.digests": "evaluators.data.digests",
    "evaluators.downloads": "evaluators.data.downloads",
    "evaluators.fingerprint": "evaluators.legality.fingerprint",
    "evaluators.handover": "evaluators.data.stage_output files survey=evaluators.data.stage_output:list_output",
    "evaluators.held_out": "evaluators.data.held_out",
    "evaluators.legality": "evaluators.legality.check",
    "evaluators.outpost": "evaluators.ray.worker Outpost=evaluators.ray.worker:RemoteWorker "
    "Posting=evaluators.ray.worker:WorkerConfig "
    "Errand=flows.released_calls:errand Bundle=evaluators.ray.worker:CodeBundle",
    "evaluators.prepare": "evaluators.data.prepare",
    "evaluators.ray_cluster": "evaluators.ray.cluster Answer=evaluators.ray.cluster:RemoteResult",
    "evaluators.remote": "evaluators.ray.evaluator",
    "evaluators.rules": "evaluators.legality.rules",
    "evaluators.scores": "Reading=evaluators.scores:ScoreReport",
    "evaluators.seed_edits": "evaluators.legality.seed_edits",
    "evaluators.shipment": "evaluators.ray.task_bundle Parcel=evaluators.ray.task_bundle:BundledPath "
    "Shipment=evaluators.ray.task_bundle:TaskBundle "
    "parcel_store=evaluators.ray.task_bundle:bundle_store "
    "ship=evaluators.ray.task_bundle:pack_task",
    "evaluators.stages": "Request=evaluators.stages:StageRequest",
    "evaluators.syntax": "source.syntax",
    "experience": "stats.estimates",
    "fields": "config.fields",
    "flows.ablation": "flows.operations.ablation",
    "flows.advice": "flows.engine.proposing.advice",
    "flows.announcements": "flows.prefect_runtime.events",
    "flows.baseline": "flows.engine.baseline",
    "flows.board": "flows.prefect_runtime.ui_updates "
    "on_the_board=flows.prefect_runtime.ui_updates:updating_ui",
    "flows.campaign": "flows.engine.context flows.engine.retries patiently=flows.engine.retries:with_retries",
    "flows.certifying": "flows.engine.certifying.certify",
    "flows.child_server": "flows.prefect_runtime.server",
    "flows.contest": "flows.released_calls",
    "flows.evaluate": "flows.engine.evaluating.measure flows.released_calls Order=decide.trial_plan:EvaluationRequest",
    "flows.exposure": "evaluators.data.leak_check",
    "flows.faults": "flows.engine.faults "
    "absorb=flows.engine.faults:handle_step_error "
    "breaker=decide.endings:circuit_breaker",
    "flows.flow_run": "flows.prefect_runtime.flow_run "
    "conduct_in_flow=flows.prefect_runtime.flow_run:run_in_flow",
    "flows.forms": "flows.prefect_runtime.forms",
    "flows.inbox": "flows.engine.inbox",
    "flows.loop": "flows.engine.loop conduct=flows.engine.loop:run_campaign",
    "flows.merge_queue": "flows.released_calls",
    "flows.opening": "flows.setup.open flows.setup.run_record",
    "flows.own_edit": "flows.operations.user_edit",
    "flows.pacing": "flows.released_calls",
    "flows.pages": "flows.prefect_runtime.markdown",
    "flows.probes": "flows.operations.probes",
    "flows.propose": "flows.released_calls",
    "flows.publishing": "flows.prefect_runtime.approval",
    "flows.rehearsal": "flows.operations.dry_run rehearsal=flows.operations.dry_run:dry_run",
    "flows.replay": "flows.operations.replay",
    "flows.run_log": "flows.prefect_runtime.logs",
    "flows.serving": "flows.serve",
    "flows.slots": "flows.engine.slots Seat=flows.engine.slots:SlotLease",
    "flows.storing": "flows.setup.store",
    "flows.submit": "flows.released_calls",
    "flows.tasks": "flows.prefect_runtime.tasks",
    "flows.team": "flows.engine.team lineup=flows.engine.team:active_specialists",
    "flows.venue": "flows.setup.executors.released_calls Venue=flows.setup.executors.protocol:OpenExecutor",
    "flows.workers": "flows.engine.workers",
    "gates": "decide.gates Reading=decide.gates:GateValue",
    "lesson_book": "state.active_lessons",
    "lessons": "lesson_records",
    "lineage.artifacts": "lineage.artifacts.store",
    "lineage.audit": "lineage.verify",
    "lineage.batch": "lineage.importer.batch",
    "lineage.bucket": "lineage.s3.bucket",
    "lineage.bucket_store": "lineage.s3.artifacts",
    "lineage.dump": "lineage.database.dump",
    "lineage.export": "lineage.export.repository Step=lineage.export.repository:ExportCommit",
    "lineage.export_steps": "lineage.export.commits",
    "lineage.export_summary": "lineage.export.summary",
    "lineage.git_command": "lineage.git.command",
    "lineage.ignores": "lineage.git.ignores",
    "lineage.journal": "lineage.journal.file Entry=lineage.journal.file:JournalEntry",
    "lineage.ledger": "lineage.journal.ledger",
    "lineage.lessons": "lineage.database.learn_from",
    "lineage.log_events": "lineage.importer.events",
    "lineage.log_import": "lineage.importer.run",
    "lineage.log_metric": "lineage.importer.metric",
    "lineage.log_rows": "lineage.importer.rows",
    "lineage.log_table": "lineage.importer.table",
    "lineage.merge": "lineage.git.merge",
    "lineage.mirror": "lineage.s3.mirror",
    "lineage.objects": "lineage.git.objects Entry=lineage.git.objects:TreeEntry",
    "lineage.outages": "lineage.retry riding_out=lineage.retry:retry_outages "
    "each_riding_out=lineage.retry:retry_each StoreAway=lineage.retry:StoreUnavailable",
    "lineage.publish": "lineage.database.build",
    "lineage.query": "lineage.database.query",
    "lineage.repository": "lineage.git.repository",
    "lineage.restore": "lineage.s3.restore",
    "lineage.retention": "lineage.artifacts.retention",
    "lineage.rows": "lineage.database.rows",
    "lineage.schema": "lineage.database.schema",
    "lineage.scratch": "lineage.git.snapshot_edit",
    "lineage.snapshot": "lineage.git.snapshot",
    "lineage.stamps": "lineage.database.stamps",
    "lineage.stored": "lineage.s3.campaign_copy",
    "lineage.unsealed": "lineage.database.specialist_sql",
    "narration": "state.messages",
    "noise": "stats.noise tame=stats.noise:without_outliers",
    "options": "config.run_options",
    "pipeline": "decide.lookahead",
    "promotion": "stats.promotion",
    "sandbox.build_context": "sandbox.docker.build_context",
    "sandbox.container": "sandbox.docker.container",
    "sandbox.docker": "sandbox.docker.sandbox",
    "sandbox.dockerfile": "sandbox.docker.dockerfile",
    "sandbox.family": "sandbox.host.process_tree OpenFamily=sandbox.host.process_tree:OpenProcessTree "
    "EnclosedFamily=sandbox.host.process_tree:EnclosedProcessTree",
    "sandbox.folders": "sandbox.host.folders",
    "sandbox.gpus": "sandbox.host.gpus",
    "sandbox.interpreter": "sandbox.host.interpreter",
    "sandbox.local": "sandbox.host.child",
    "sandbox.owner": "sandbox.host.orphans",
    "sandbox.private": "sandbox.host.root_only_files",
    "sandbox.promises": "sandbox.capabilities",
    "sandbox.shell": "sandbox.host_shell",
    "sandbox.usage": "sandbox.host.usage",
    "sandbox.view": "sandbox.host.mounts",
    "sandbox.watch": "sandbox.host.limits Usage=sandbox.host.limits:ResourceUsage",
    "standings": "state.archive Outcome=state.archive:TrialOutcome",
    "state": "state.fold",
    "strategy": "config.search",
    "summary": "state.summary",
    "task": "config.task",
    "taskfile": "config.load",
    "team": "config.specialists",
    "timing": "stats.timed_comparison race=stats.timed_comparison:compare_times",
}


class _ReleasedModule(ModuleType):
    """Python asks it only for what the module at that path lacks, if there is one."""

    def __getattr__(self, name: str) -> Any:
        places = MOVED[self.__name__.removeprefix("trialforge.")].split()
        renamed = dict(place.split("=") for place in places if "=" in place)
        if name in renamed:
            module, new_name = renamed[name].split(":")
            return getattr(import_module(f"trialforge.{module}"), new_name)
        modules = (import_module(f"trialforge.{place}") for place in places if "=" not in place)
        if name == "__all__":
            held = (vars(self), *map(vars, modules), renamed)
            return [found for names in held for found in names if not found.startswith("_")]
        if not name.startswith("__") and not PathFinder.find_spec(name, vars(self).get("__path__", [])):
            for source in modules:
                if name in vars(source):
                    return vars(source)[name]
        raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")


class _Loader(SourceFileLoader):
    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _ReleasedModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        if self.path:
            super().exec_module(module)


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None, /) -> ModuleSpec | None:
        if not name.startswith("trialforge.") or name.removeprefix("trialforge.") not in MOVED:
            return None
        spec = PathFinder.find_spec(name, path) or ModuleSpec(name, None)
        spec.loader = _Loader(name, spec.origin or "")
        return spec


def install() -> None:
    sys.meta_path.insert(0, _Finder())
