"""What a model's server sent back: an answer, or a fault."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from trialforge.agents.model.cost import Usage
from trialforge.agents.model.responses_api import OUTPUT_ITEMS, as_completion, end_of_stream
from trialforge.agents.model.server_fault import Fault, read_fault


class Function(BaseModel):
    name: str
    arguments: str | dict[str, Any] | None = None

    @property
    def text(self) -> str:
        return json.dumps(self.arguments) if isinstance(self.arguments, dict) else self.arguments or "{}"


class ToolCall(BaseModel):
    model_config = ConfigDict(extra="allow")
    id: str | None = None
    function: Function


class _Message(BaseModel):
    model_config = ConfigDict(extra="allow")
    content: str | None = None
    tool_calls: list[ToolCall] | None = None

    @field_validator("content", mode="before")
    @classmethod
    def _join_parts(cls, content: Any) -> Any:
        if isinstance(content, list):
            return "".join(str(part.get("text") or "") for part in content if isinstance(part, dict))
        return content


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class Answer(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    usage: Usage | None = None

    @property
    def text(self) -> str:
        return self.choices[0].message.content or ""

    @property
    def calls(self) -> list[ToolCall]:
        return self.choices[0].message.tool_calls or []

    @property
    def cut_off(self) -> bool:
        return self.choices[0].finish_reason in ("length", "max_tokens", "content_filter")

    @property
    def thought_too_long(self) -> bool:
        """Reasoning took all of the reply's limit, or most of it."""
        if self.choices[0].finish_reason not in ("length", "max_tokens"):
            return False
        usage = self.usage or Usage()
        said = self.text.rpartition("</think>")[2].partition("<think>")[0].strip()
        return not (said or self.calls) or 2 * (usage.reasoning_tokens or 0) > (usage.written or 0)

    @property
    def reasoning(self) -> dict[str, Any]:
        """What some providers want back with the turn, even where it is empty."""
        extra = self.choices[0].message.model_extra or {}
        names = ("reasoning_content", "reasoning_details", OUTPUT_ITEMS)
        return {name: extra[name] for name in names if extra.get(name) is not None}


def json_object(text: str) -> dict[str, Any] | None:
    try:
        value = json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def read_response(status: int, body: str, headers: Mapping[str, str]) -> Answer | Fault:
    """Of either API, streamed or not."""
    try:
        document = json.loads(body)
    except (ValueError, RecursionError):
        if headers.get("content-type", "").startswith("text/event-stream"):
            document = end_of_stream(body)
        else:
            is_page = body.lstrip().startswith("<")
            document = "a web page, not an API's answer" if is_page else body or "nothing"
    if status < 300:
        document = as_completion(document)
        with suppress(ValidationError):
            answer = Answer.model_validate(document)
            if answer.choices[0].finish_reason != "error":
                return answer
            document = document["choices"][0].get("error") or "the reply broke off with an error"
    return read_fault(status, document, headers)
