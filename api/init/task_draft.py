"""From what a repository holds to a first task for it, with a line on each guess."""

import os
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from trialforge.api.init import scan_script as reading
from trialforge.api.init.scan_repository import Survey, model_caches, named_caches, own_python, survey
from trialforge.errors import BadInput
from trialforge.files import read_text
from trialforge.sandbox.host.gpus import available_gpus

_LARGEST_PROGRAM = 200_000
_SEEDING = {"torch": "torch.manual_seed", "jax": "key = jax.random.key", "numpy": "numpy.random.seed"}


@dataclass
class TaskDraft:
    name: str
    script: str
    autoresearch: bool
    language_model: bool
    metric: reading.PrintedMetric | None
    program: str | None = None
    python: str | None = None
    gpus: bool = False
    arguments: str = ""
    links: list[str] = field(default_factory=list)
    """Commands that put each mount where the script looks for it."""
    mounts: list[str] = field(default_factory=list)
    missing_mount: str | None = None
    ignore: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    guesses: list[str] = field(default_factory=list)
    steps: list[str] = field(default_factory=list)
    """What is left for the user to do."""

    def command(self, script: str, arguments: str = "") -> str:
        return " && ".join([*self.links, f"python {_word(script)}{arguments}"])


def _word(path: str) -> str:
    return shlex.quote(f"./{path}" if path.startswith("-") else path)


def draft_task(root: Path, script: str | None) -> TaskDraft:
    found = survey(root)
    if script is not None:
        script = os.path.relpath(root / script, root)
        if script not in found.sources:
            raise BadInput(
                f"--script: {root / script} is no Python file that trials would get; give its path from {root}"
            )
    chosen = script or found.training_script()
    source = found.sources.get(chosen or "", "")
    autoresearch = (
        chosen == "train.py" and "prepare.py" in found.sources and (root / "program.md").is_file()
    ) and "val_bpb" in source
    draft = TaskDraft(
        name=re.sub(r"[^A-Za-z0-9_.-]+", "-", root.name).strip("_.-")[:64] or "my-task",
        script=chosen or "train.py",
        autoresearch=autoresearch,
        language_model=autoresearch or reading.is_causal_language_model(found.code),
        metric=reading.printed_metric(source),
    )
    if chosen is None:
        draft.steps.append("No training script was found: put its command under `stages.run` in task.yaml.")
    elif script is None:
        draft.guesses.append(f"The training script is {chosen} (--script names another).")
    if autoresearch:
        draft.metric = reading.PrintedMetric("val_bpb", "minimize", r"^val_bpb:\s+(\S+)", 0)
        draft.program = read_text(root / "program.md", _LARGEST_PROGRAM).strip()
        draft.guesses.append(
            "This is the autoresearch layout: train.py is editable, prepare.py is fixed, program.md is the goal."
        )
    _find_runtime(draft, root, found)
    _find_data(draft, root, found)
    _find_seed(draft, source, found)
    return draft


def _find_runtime(draft: TaskDraft, root: Path, found: Survey) -> None:
    if python := own_python(root):
        draft.python = f"./{python.relative_to(root)}" if python.is_relative_to(root) else str(python)
        draft.guesses.append(f"The stages run with {draft.python}.")
    else:
        draft.guesses.append("No virtual environment was found, so the stages run with trialforge's Python.")
    # An editable install would lead imports to the repository itself, and not to the candidate.
    if any(path.startswith("src/") for path in found.sources):
        draft.env["PYTHONPATH"] = "src:."
    elif "/" in draft.script:
        draft.env["PYTHONPATH"] = "."
    use = reading.cuda_use(found.code)
    draft.gpus = use == "needed" or (use == "optional" and bool(available_gpus(None)))
    if draft.gpus:
        draft.guesses.append("The code uses CUDA, so each run gets one GPU.")


def _find_data(draft: TaskDraft, root: Path, found: Survey) -> None:
    inputs = found.inputs()
    for path in inputs:
        draft.mounts.append(f"./{path}")
        parent = f"mkdir -p {_word(str(Path(path).parent))} && " if "/" in path else ""
        draft.links.append(f"{parent}ln -s {shlex.quote(str(root / path))} {_word(path)}")
        draft.guesses.append(
            f"{path} is data: it is not copied, but mounted read-only and linked where the script looks for it. "
            "As a stage's `data`, it would also be part of the evidence."
        )
    for path in found.bulky:
        if path not in inputs:
            draft.ignore.append("/" + re.sub(r"([][*?\\ ])", r"\\\1", path))
            draft.guesses.append(f"{path} is large and seems to be no input, so trials do not get it.")
    for cache in named_caches(found.code):
        mount = f"~/.cache/{cache.name}"
        if cache.is_dir():
            draft.mounts.append(mount)
            draft.guesses.append(
                f"{cache} is mounted read-only, and linked into each stage's own home folder."
            )
        elif draft.autoresearch and cache.name == "autoresearch":
            draft.missing_mount = mount
            draft.steps.append(
                f"Run prepare.py once to fill {cache}, then switch on its line under `mounts`."
            )
        else:
            continue
        draft.links.append(f"mkdir -p ~/.cache && ln -s {shlex.quote(str(cache))} ~/.cache/")
    for cache, variables in model_caches(found.sources):
        draft.mounts.append(str(cache))
        draft.env |= variables
        draft.guesses.append(f"The model cache {cache} is mounted read-only, since stages have no network.")


def _find_seed(draft: TaskDraft, source: str, found: Survey) -> None:
    if "TRIAL_SEED" in found.code:
        return
    if option := reading.seed_option(source):
        draft.arguments = f" {option} $TRIAL_SEED"
        draft.guesses.append(f"The script takes its seed from {option}, which is given $TRIAL_SEED.")
        return
    used = reading.imports(source)
    also = "" if "os" in used else ", with `import os`"
    if seeds := reading.fixed_seeds(source):
        edits = "".join(
            f"\n  {draft.script}, line {seed.line}\n  - {seed.old}\n  + {seed.new}" for seed in seeds
        )
        draft.steps.append(f"Make the script read TRIAL_SEED{also}:{edits}")
        return
    library = "numpy" if "sklearn" in used else next((name for name in _SEEDING if name in used), "random")
    line = f"{_SEEDING.get(library, 'random.seed')}({reading.SEED_FROM_ENVIRONMENT.format(0)})"
    draft.steps.append(
        f"Make the script read TRIAL_SEED, near the top of {draft.script}:\n  + import os, {library}\n  + {line}"
    )
