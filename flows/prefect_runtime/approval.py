"""Publishes a deployed run's head: its artifacts, its export and an event, if need be after a person's yes."""

import math
from contextlib import closing
from pathlib import Path

from prefect.client.orchestration import get_client
from prefect.exceptions import FlowPauseTimeout
from prefect.flow_runs import pause_flow_run
from prefect.input import RunInput
from pydantic import Field

from trialforge.files import write_whole
from trialforge.flows.prefect_runtime import markdown
from trialforge.flows.prefect_runtime.events import Artifacts, announce
from trialforge.flows.prefect_runtime.logs import safe
from trialforge.lineage.export.commits import export_steps
from trialforge.lineage.export.repository import export_repository
from trialforge.lineage.git.repository import Repository
from trialforge.lineage.home import CampaignFolder
from trialforge.records import present
from trialforge.state.fold import State

POLL_SECONDS = 3


class Approval(RunInput):
    publish: bool = Field(default=False, title="Publish this head")


def publish_head(state: State, folder: CampaignFolder, export: Path | None, patience: float | None) -> str:
    """Waits `patience` seconds for a yes, if that is given. Says what became of the head."""
    head, mark = state.head, folder.path / "published"
    output = export / f"{state.name}-trial-{head.number}" if export else None
    exported = output is None or (output / ".git").is_dir()
    known = mark.exists() and mark.read_text() == head.commit
    with closing(Repository(folder.repository)) as repository:
        shown = {"head": markdown.head_page(state, repository, head)}
        if state.certificate:
            shown["certificate"] = markdown.certificate_page(state, state.certificate)
        if patience is not None:
            if not known and (refusal := _ask("\n\n".join(reversed(shown.values())), patience)):
                return f"Trial {head.number} is not published: {refusal}."
            with get_client(sync_client=True) as client:
                for kind, page in shown.items():
                    Artifacts(client, state.name).show(kind, page)
        if known and exported:
            return f"Trial {head.number} was published before."
        if output and not exported:
            export_repository(repository, export_steps(state), output)
    announce("published", state, export=str(output) if output else None)
    write_whole(mark, present(head.commit))
    return f"Trial {head.number} is published" + (f" in {output}." if output else ".")


def _ask(question: str, patience: float) -> str | None:
    form = Approval.with_initial_data(description=safe(question))
    try:
        answer = pause_flow_run(wait_for_input=form, timeout=math.ceil(patience), poll_interval=POLL_SECONDS)
    except FlowPauseTimeout:
        return "nobody answered in time"
    return None if answer.publish else "the answer was no"
