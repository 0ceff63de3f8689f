"""The fields of the deployments' forms, and the checks that a form needs beyond a command's."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, WithJsonSchema

from trialforge.config.load import TaskFile, bundled_tasks, load_task
from trialforge.config.run_options import SANDBOXES, RunOptions
from trialforge.errors import BadInput
from trialforge.lineage.export.repository import check_export_folder
from trialforge.lineage.home import find_home
from trialforge.plugins import plugin_names
from trialforge.units import parse_duration

# The UI opens the choice whose type is null, which has no box. Nested, that one is not found, and the first opens.
_CHOICES = [{"title": "Number", "type": "integer"}, {"title": "Default", "anyOf": [{"type": "null"}]}]
Count = Annotated[int | None, WithJsonSchema({"anyOf": _CHOICES})]


def _field(title: str, default: object, description: str, **schema: Any) -> Any:
    # Prefect overwrites a field's own `title` with the parameter's name.
    return Field(default=default, description=description, json_schema_extra={"title": title, **schema})


TASK = _field("Task", ..., "A bundled task's name, or the absolute path of a task.yaml or its folder.")
NEW_CAMPAIGN = _field("Campaign", "", "One that exists goes on where it stopped. Default: the task's name.")
CAMPAIGN = _field("Campaign", ..., "The name of a campaign that exists.")
TRIALS = _field("Trials", None, "This run's new proposals. Default: the task's budget.")
TIME = _field("Time", "", "This run's wall time: 90s, 5m, 8h. Default: the task's budget.")
MODEL = _field("Model", "", "For the llm specialists, at the worker's OPENAI_BASE_URL. Default: none.")
SLOTS = _field("Slots", None, "Evaluations at once. Default: what the machine fits.")
GPUS = _field("GPUs", "", "Such as 2,3. Default: the worker's CUDA_VISIBLE_DEVICES.")
SANDBOX = _field(
    "Sandbox",
    "auto",
    "Where stages run. auto takes Docker, else bubblewrap, else Apptainer.",
    enum=plugin_names("sandboxes", SANDBOXES),
)
STORE = _field("Store", "", "s3://BUCKET/PREFIX, for a copy of the campaign. Default: TRIALFORGE_STORE.")
RAY = _field("Ray cluster", "", "The address of the cluster that evaluates. Default: TRIALFORGE_RAY.")
SLURM = _field("Slurm partition", "", "Evaluate as jobs in it. Default: TRIALFORGE_SLURM.")
IMAGE = _field("Image", "", "The Docker image that stages run in. Default: what the task says.")
CERTIFY = _field("Certify", True, "End with a certificate if the head has none.")
APPROVE = _field("Ask before publishing", False, "Pause for a person's yes before a new head is published.")
APPROVAL_TIME = _field("Time to answer", "12h", "With no answer by then, nothing is published.")
EXPORT = _field("Export folder", "", "An absolute path. Each published head becomes a git repository in it.")
HOME = _field("State folder", "", "The absolute path of the folder that holds the campaigns.")
HYPOTHESIS = _field("Hypothesis", ..., "What you expect the edit to do, and why.")
DIFF = _field("Diff", ..., "A unified diff against the head, as `git diff` prints it.")


def absolute(given: str, what: str) -> Path:
    if not (path := Path(given.strip())).is_absolute():
        raise BadInput(
            f"{what} is {given!r}. Give an absolute path, since a deployed run starts in a temporary folder"
        )
    return path


def export_folder(given: str) -> Path | None:
    if not given.strip():
        return None
    check_export_folder(folder := absolute(given, "The export folder"))
    return folder


def time_to_answer(given: str) -> float:
    try:
        return parse_duration(given)
    except ValueError as error:
        raise BadInput(f"The time to answer: {error}") from error


def options_from(home: str, **given: Any) -> RunOptions:
    """A box that is left empty takes its default."""
    stripped = {name: value.strip() if isinstance(value, str) else value for name, value in given.items()}
    filled = {name: value for name, value in stripped.items() if value != ""}
    return RunOptions.for_a_run(home=find_home(absolute(home, "The state folder")), **filled)


def task_from(given: str, home: Path) -> TaskFile:
    if (name := given.strip()) in bundled_tasks():
        return load_task(name, home)
    if not name:
        raise BadInput(f"No task is named. Give an absolute path, or one of: {', '.join(bundled_tasks())}")
    return load_task(absolute(name, "The task"), home)
