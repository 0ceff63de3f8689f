"""What a run is asked for, beside its task file."""

import os
import re
from pathlib import Path
from typing import Any, Self

from pydantic import Field, ValidationError, field_validator

from trialforge.config.fields import Duration, Name, Section, StoreAddress, Text
from trialforge.errors import BadInput
from trialforge.plugins import check_plugin_name

SANDBOXES = ("auto", "docker", "bubblewrap", "apptainer", "process")
SandboxChoice = str
"""One of `SANDBOXES`, an entry point's name, or an import path."""
MOST_SLOTS = 1024


def from_environment(option: str) -> str | None:
    return os.environ.get(f"TRIALFORGE_{option.upper()}", "").strip() or None


class RunOptions(Section):
    home: Path
    campaign: Name | None = None
    trials: int | None = Field(default=None, ge=0)
    time: Duration | None = None
    slots: int | None = Field(default=None, ge=1, le=MOST_SLOTS)
    gpus: str | None = None
    certify: bool = True
    sandbox: SandboxChoice = "auto"
    model: Text | None = None
    seed: int | None = Field(default=None, ge=0)
    store: StoreAddress | None = None
    ray: Text | None = None
    slurm: Text | None = None
    executor: Text | None = None
    image: str | None = None
    for_an_edit: bool = False
    """The run only tries a person's edit."""

    @field_validator("slurm")
    @classmethod
    def _is_a_partition(cls, name: str | None) -> str | None:
        if name and not re.fullmatch(r"[\w.,@+-]+", name):
            raise ValueError(f"{name!r} is no partition's name; give one that `sinfo` lists")
        return name

    @field_validator("sandbox")
    @classmethod
    def _is_known(cls, name: str) -> str:
        return check_plugin_name("sandboxes", name, SANDBOXES)

    @classmethod
    def for_a_run(cls, *, store: str | None = None, ray: str | None = None, **given: Any) -> Self:
        """With the defaults that the environment holds."""
        where = {"ray": ray, "slurm": given.pop("slurm", None), "executor": given.pop("executor", None)}
        if not any(where.values()):
            where = {option: from_environment(option) for option in where}
        return cls.checked(store=store or from_environment("store"), **where, **given)

    @classmethod
    def checked(cls, **given: Any) -> Self:
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            problem = error.errors()[0]
            cause = problem["msg"].removeprefix("Value error, ").replace("Input should", "should")
            raise BadInput(f"--{problem['loc'][0]}: {cause}") from error
