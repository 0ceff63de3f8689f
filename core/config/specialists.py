"""The `specialists` key of the task file."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, JsonValue, field_validator, model_validator

from trialforge.config.fields import Duration, Name, OneOrMore, Section, Text, VariableName, lower_case


class _Specialist(Section):
    name: Name
    """Its name in the lineage."""
    editable: OneOrMore[Text] | None = None
    """The files that it may edit, inside the task's `editable`."""


class _Experimenting(Section):
    revisions: int = Field(default=3, ge=0)
    """How often it may submit an idea again after it has seen the outcome."""
    run_timeout: Duration = 120
    """Time for one command of its `run` tool."""


class Price(Section):
    """US dollars per million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cached_input: float | None = Field(default=None, ge=0)
    """For input that the server had cached. Default: as `input`."""


class ModelSpec(Section):
    """A model behind any OpenAI-compatible server."""

    model: Text | None = None
    """Default: `--model`."""
    base_url: Text | None = None
    """Default: `OPENAI_BASE_URL`."""
    api_key_env: VariableName = "OPENAI_API_KEY"
    """The variable that holds its key."""
    api: Annotated[Literal["auto", "responses", "chat"], BeforeValidator(lower_case)] = "auto"
    """The Responses API or chat completions. `auto` finds the one that works with tools."""
    reasoning_effort: Annotated[Text, BeforeValidator(lower_case)] | None = None
    """Such as `low` or `high`. Default: the server's."""
    extra_body: dict[str, JsonValue] = {}
    """More fields for every request."""
    price: Price | None = None
    """Default: the cost that the server reports, else the price list's."""
    temperature: float | None = Field(default=None, ge=0, le=2)
    """Default: the server's."""
    reply_tokens: int = Field(default=16_000, ge=16)
    """Output tokens for one request. Doubled whenever reasoning uses them up."""
    brief_tokens: int = Field(default=24_000, ge=500)
    """The size of its brief, the recipe's source included."""
    timeout: Duration = 900
    """Time for one proposal."""
    patience: Duration = 900
    """How long an outage may last before the run ends."""

    @field_validator("extra_body")
    @classmethod
    def _leaves_the_conversation_alone(cls, fields: dict[str, JsonValue]) -> dict[str, JsonValue]:
        if taken := sorted(fields.keys() & {"model", "messages", "input", "tools", "stream"}):
            raise ValueError(f"trialforge sets `{taken[0]}` itself; take it out")
        return fields


class LlmSpec(_Experimenting, ModelSpec, _Specialist):
    """A model that proposes."""

    kind: Literal["llm"]
    focus: Text | None = None
    """The surface of the recipe that it owns."""
    mode: Literal["tools", "reply", "schema"] = "tools"
    """Where it starts; a server that refuses one mode gets the next."""
    max_turns: int = Field(default=20, ge=1)
    """Requests for one proposal. Each revision is a proposal of its own."""
    max_tokens: int = Field(default=400_000, ge=1)
    """Input and output tokens for one proposal."""

    @property
    def who(self) -> str:
        return f"specialist {self.name}"


class Range(Section):
    """The values that the tuner may give a constant: `low` and `high`, or `choices`."""

    low: int | float | None = None
    high: int | float | None = None
    log: bool = False
    choices: tuple[bool | int | float | str, ...] | None = Field(default=None, min_length=2)

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if self.choices is not None:
            if self.low is not None or self.high is not None or self.log:
                raise ValueError("give `choices`, or `low` and `high`, not both")
        elif self.low is None or self.high is None or self.low >= self.high:
            raise ValueError("give `low` and a greater `high`, or `choices`")
        elif self.log and self.low <= 0:
            raise ValueError("a `log` range needs `low` above 0")
        return self


class TunerSpec(_Specialist):
    """Optuna over the recipe's constants."""

    kind: Literal["tuner"]
    ranges: dict[str, Range] = {}
    """By constant's name. Any other constant is tuned around its value."""
    skip: OneOrMore[Text] = ()
    """Constants to leave alone; `*` matches any text."""


class CommandSpec(_Experimenting, _Specialist):
    """Any program, such as a coding agent."""

    kind: Literal["command"]
    command: Text | None = None
    """Runs in `sh -c`, in a scratch checkout, with the brief on standard input."""
    agent: Annotated[Literal["codex", "claude", "opencode"], BeforeValidator(lower_case)] | None = None
    """A ready-made coding agent, in place of `command`."""
    model: Text | None = None
    """The `agent`'s model. Default: the one in its own settings."""
    tools: bool | None = None
    """Whether it gets the specialists' tools over MCP. Default: an `agent` does, and a `command` does not."""
    args: OneOrMore[Text] = ()
    """More arguments for the `agent`'s program, one word each."""
    price: Price | None = None
    """What the `agent`'s tokens cost. Default: the cost that it reports."""
    focus: Text | None = None
    """The surface of the recipe that it owns."""
    env: OneOrMore[VariableName] = ()
    """The caller's variables that it gets, such as its key."""
    brief_tokens: int = Field(default=24_000, ge=500)
    """The size of its brief."""
    timeout: Duration = 1800
    """Time for one proposal."""
    patience: Duration = 900
    """How long it may be out of quota, or its server away, before the run ends."""

    @model_validator(mode="after")
    def _runs_one_program(self) -> Self:
        if (self.command is None) == (self.agent is None):
            raise ValueError("give either `command` or `agent` (codex, claude or opencode)")
        if self.command and (self.model or self.args or self.price):
            raise ValueError(
                "`model`, `args` and `price` go with `agent`; a `command` holds its own arguments"
            )
        return self


def _kind_in_any_case(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return dict(
        ("kind", lower_case(item)) if lower_case(key) == "kind" else (key, item)
        for key, item in value.items()
    )


SpecialistSpec = Annotated[
    LlmSpec | TunerSpec | CommandSpec, Field(discriminator="kind"), BeforeValidator(_kind_in_any_case)
]

DEFAULT_MODEL_TEAM = tuple(
    LlmSpec(name=name, kind="llm", focus=focus)
    for name, focus in (
        ("architecture", "the model's structure"),
        ("optimizer", "the optimizer, its schedule and the initialization"),
        ("data", "the data's preparation, order and augmentation"),
        ("regularization", "the loss and the regularization"),
    )
)
