"""The commands that spend evaluator time."""

from typing import Annotated

import typer

from trialforge import api
from trialforge.cli.options import (
    CampaignName,
    Executor,
    Format,
    Gpus,
    Image,
    Model,
    Ray,
    Sandbox,
    Slots,
    Slurm,
    Store,
    TaskName,
)
from trialforge.cli.output import print_json, print_table, say
from trialforge.errors import BadInput, TrialforgeError
from trialforge.lineage.home import find_home

app = typer.Typer()


@app.command()
def run(
    task: TaskName,
    campaign: Annotated[str | None, typer.Option(metavar="NAME", help="Default: the task's name.")] = None,
    trials: Annotated[int | None, typer.Option(metavar="N", help="This run's new proposals.")] = None,
    time: Annotated[str | None, typer.Option(metavar="D", help="This run's wall time: 90s, 5m, 8h.")] = None,
    slots: Slots = None,
    gpus: Gpus = None,
    certify: Annotated[bool, typer.Option(help="End with a certificate if the head has none.")] = True,
    sandbox: Sandbox = "auto",
    model: Model = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="All other seeds follow from it.")] = None,
    store: Store = None,
    ray: Ray = None,
    slurm: Slurm = None,
    executor: Executor = None,
    image: Image = None,
    output_format: Format = "text",
) -> None:
    """Start or continue a campaign."""
    from trialforge.config.load import load_task
    from trialforge.config.run_options import RunOptions

    options = RunOptions.for_a_run(
        home=find_home(),
        campaign=campaign,
        trials=trials,
        time=time,
        slots=slots,
        gpus=gpus,
        certify=certify,
        sandbox=sandbox,
        model=model,
        seed=seed,
        store=store,
        ray=ray,
        slurm=slurm,
        executor=executor,
        image=image,
    )
    taskfile = load_task(task, options.home)

    from trialforge.api.campaigns import run_watched
    from trialforge.cli.progress import live_progress
    from trialforge.cli.summaries import print_next_steps, print_summary
    from trialforge.events import BAD_INPUT_ENDS, FAILED_ENDS

    summary = run_watched(taskfile, options, live_progress)
    failed = summary.state in FAILED_ENDS
    if output_format == "json":
        print_json(summary)
    else:
        print_summary(summary.model_copy(update={"reason": None}) if failed else summary)
        if summary.head is not None and not failed:
            print_next_steps(summary)
    if failed:
        raise (BadInput if summary.state in BAD_INPUT_ENDS else TrialforgeError)(summary.reason)


@app.command()
def certify(
    campaign: CampaignName,
    slots: Slots = None,
    gpus: Gpus = None,
    sandbox: Sandbox = "auto",
    output_format: Format = "text",
) -> None:
    """Compare head and baseline on fresh seeds."""
    from trialforge.cli.summaries import print_certificate

    certificate = api.certify(campaign, slots=slots, gpus=gpus, sandbox=sandbox)
    if output_format == "json":
        print_json({"campaign": campaign, **certificate.model_dump()})
    else:
        say(f"{campaign}: trial {certificate.head} against the baseline")
        print_certificate(certificate, api.status(campaign).metric or "the metric")


@app.command()
def ablate(
    campaign: CampaignName,
    drop: Annotated[
        bool, typer.Option("--drop", help="Take the keeps that earn nothing out of the head.")
    ] = False,
    slots: Slots = None,
    gpus: Gpus = None,
    sandbox: Sandbox = "auto",
    output_format: Format = "text",
) -> None:
    """Measure what each keep earned, by leaving it out."""
    rows = api.ablate(campaign, drop=drop, slots=slots, gpus=gpus, sandbox=sandbox)
    if output_format == "json":
        print_json(rows)
    elif rows:
        columns = ["keep", "earned", "low", "high", "seeds", "dropped", "feedback"]
        print_table(columns, [[row[column] for column in columns] for row in rows])
    else:
        say(f"{campaign} has no keep to leave out.")


@app.command()
def verify(
    campaign: CampaignName,
    replay: Annotated[
        bool, typer.Option("--replay", help="Also run the head again from its commit.")
    ] = False,
    sandbox: Sandbox = "auto",
    output_format: Format = "text",
) -> None:
    """Check the journal's chain and the evidence."""
    verified = api.verify(campaign, replay=replay, sandbox=sandbox)
    if output_format == "json":
        print_json(verified)
        return
    say(
        f"{campaign}: the journal's {verified.lines} lines and their evidence hold. The last hash is {verified.hash}"
    )
    if verified.replay:
        say(verified.replay)
