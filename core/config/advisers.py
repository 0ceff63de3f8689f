"""The task file's `lessons` and `review` sections: models that advise the search and never score it."""

from typing import ClassVar

from pydantic import Field

from trialforge.config.fields import Duration, Text
from trialforge.config.specialists import LlmSpec, ModelSpec
from trialforge.records import Role


class AdviserSpec(LlmSpec):
    """An adviser as the model client takes it. Its name is its key in the task file."""

    @property
    def who(self) -> str:
        return f"`{self.name}`"


class Advising(ModelSpec):
    role: ClassVar[Role]
    model: Text
    """Its name on the server."""
    timeout: Duration = 300
    """Time for one answer."""
    patience: Duration = 60
    """How long an outage may last before the search goes on without it."""

    @property
    def spec(self) -> AdviserSpec:
        # A default `api_key_env` must stay a default, or another server would be sent the shared key.
        given = {*self.model_fields_set, "timeout", "patience"} & ModelSpec.model_fields.keys()
        return AdviserSpec(name=self.role, kind="llm", **self.model_dump(include=given))


class Distilling(Advising):
    """A model distils the lineage into lessons."""

    role = "lessons"
    every: int = Field(default=10, ge=1)
    """Finished proposals between two readings of the lineage."""


class Reviewing(Advising):
    """A second model reads each proposal before it is evaluated."""

    role = "review"
    drafts: int = Field(default=1, ge=1, le=8)
    """How many a specialist writes for one trial. The reviewer picks one."""
    audit: float = Field(default=0.2, ge=0.01, le=1)
    """The share of its rejections that is run anyway, to measure what it is worth."""


def adviser_specs(*sections: Advising | None) -> list[AdviserSpec]:
    return [section.spec for section in sections if section]
