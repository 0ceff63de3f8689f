"""The task file's `search` section: what to build on, and who proposes."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, WithJsonSchema

from trialforge.config.fields import ExistingPath, Section, Text, lower_case
from trialforge.policy import BUILT_IN


def _built_in(value: Any) -> Any:
    if not isinstance(value, str) or Path(value).suffix:
        return value
    if (name := lower_case(value)) not in BUILT_IN:
        raise ValueError(f"there is no policy {value!r}; use {', '.join(BUILT_IN)} or the path of a .py file")
    return BUILT_IN[name]


class Search(Section):
    """How the next trial is chosen."""

    policy: Annotated[ExistingPath, BeforeValidator(_built_in), WithJsonSchema({"type": "string"})] = Field(
        default_factory=lambda: BUILT_IN["widen"]
    )
    """What to build on: `widen` (the default), `head`, or a Python file of your own."""
    turns: Annotated[Literal["earned", "equal"], BeforeValidator(lower_case)] = "earned"
    """Who proposes: by real gain per unit of cost, or in rotation."""
    niches: dict[Text, Annotated[float, Field(gt=0)]] = {}
    """Numbers of an evaluation that give a recipe its niche, each with a niche's width."""
