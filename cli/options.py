"""The arguments and options that several commands share."""

from typing import Annotated, Literal

import typer

from trialforge.lineage.home import all_campaigns, find_home


def campaign_names(incomplete: str) -> list[str]:
    return [folder.name for folder in all_campaigns(find_home()) if folder.name.startswith(incomplete)]


CampaignName = Annotated[str, typer.Argument(metavar="CAMPAIGN", autocompletion=campaign_names)]
TaskName = Annotated[
    str,
    typer.Argument(
        metavar="TASK", help="A bundled task's name, a folder that holds task.yaml, or that file."
    ),
]
TrialName = Annotated[str, typer.Argument(metavar="TRIAL", help="A number, `head` or `baseline`.")]
Format = Annotated[Literal["text", "json"], typer.Option("--format", help="How to print the result.")]
Slots = Annotated[
    int | None, typer.Option(metavar="N", help="Evaluations at once. Default: what the machine fits.")
]
Gpus = Annotated[
    str | None, typer.Option(metavar="2,3", help="The GPUs to use. Default: CUDA_VISIBLE_DEVICES.")
]
Sandbox = Annotated[
    str,
    typer.Option(
        metavar="[auto|docker|bubblewrap|apptainer|process|PLUGIN]",
        help="Where stages run. auto takes Docker, else bubblewrap, else Apptainer.",
    ),
]
Store = Annotated[
    str | None,
    typer.Option(
        metavar="s3://BUCKET/PREFIX", help="Holds a copy of the campaign. Default: TRIALFORGE_STORE."
    ),
]
Ray = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Evaluate on this Ray cluster. Default: TRIALFORGE_RAY."),
]
Slurm = Annotated[
    str | None,
    typer.Option(metavar="PARTITION", help="Evaluate as Slurm jobs. Default: TRIALFORGE_SLURM."),
]
Executor = Annotated[
    str | None,
    typer.Option(
        metavar="PLUGIN", help="Evaluate with another package's executor. Default: TRIALFORGE_EXECUTOR."
    ),
]
Image = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The Docker image that stages run in, whatever the task says."),
]
Model = Annotated[
    str | None, typer.Option(metavar="NAME", help="The model of the llm specialists, at OPENAI_BASE_URL.")
]
