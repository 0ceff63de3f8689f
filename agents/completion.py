"""What a model's server sent back: an answer, or a fault and what it calls for."""

import json
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

Cause = Literal["outage", "key", "quota", "model", "overflow", "rejected"]

_QUOTA = re.compile(r"insufficient[_ ](quota|credits|balance)|credit balance|billing_hard_limit")
_OVERFLOW = re.compile(
    r"context[_ ](length|size|window|limit)|(prompt|input) is too long|request too large|too many tokens"
    r"|maximum model length|input token count"
)
_BAD_KEY = re.compile(r"(invalid|incorrect)[_ ]api[_ ]key|api key not valid")
_NO_MODEL = re.compile(
    r"model_not_found|(unknown|invalid|no such|not a valid) model|model.{0,100}(not found|does not exist)"
)
_LACKS = re.compile(r"support|requires|not (allowed|permitted|enabled)|unavailable|unrecognized|unknown")
_FEATURE_WORDS = {
    "tools": re.compile(r"tool|function.call"),
    "response_format": re.compile(r"response.format|schema|grammar|structured"),
    "temperature": re.compile(r"temperature"),
    "max_tokens": re.compile(r"max_(completion_|output_?)?tokens"),
}


@dataclass(frozen=True)
class Fault:
    status: int | None
    """None where nothing came back."""
    said: str
    retry_after: float = 0

    @property
    def cause(self) -> Cause:
        said, status = self.said.lower(), self.status
        if status is None:
            return "outage"
        if status == 402 or _QUOTA.search(said):
            return "quota"
        if status == 413 or _OVERFLOW.search(said):
            return "overflow"
        if status in (408, 409, 425, 429) or status >= 500:
            return "outage"
        if status in (401, 403) or _BAD_KEY.search(said):
            return "key"
        if status in (404, 405) or _NO_MODEL.search(said):
            return "model"
        return "outage" if status < 300 else "rejected"

    def mentions(self, parameter: str) -> bool:
        return bool(_FEATURE_WORDS[parameter].search(self.said.lower()))

    def lacks(self, parameter: str) -> bool:
        """Servers say so under any status: llama.cpp with 500, OpenRouter with 404."""
        return self.mentions(parameter) and bool(_LACKS.search(self.said.lower()))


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


class Usage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    cost: float | None = None

    @field_validator("*", mode="before")
    @classmethod
    def _nonsense_is_unknown(cls, value: Any) -> Any:
        return value if isinstance(value, int | float) and 0 <= value < 1e12 else None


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
    def reasoning(self) -> dict[str, Any]:
        """What some providers want back beside their tool calls."""
        extra = self.choices[0].message.model_extra or {}
        return {name: extra[name] for name in ("reasoning_content", "reasoning_details") if extra.get(name)}


def json_object(text: str) -> dict[str, Any] | None:
    try:
        value = json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def read_response(status: int, body: str, retry_after: str | None) -> Answer | Fault:
    try:
        document = json.loads(body)
    except (ValueError, RecursionError):
        what = "a web page, not an API's answer" if body.lstrip().startswith("<") else body or "nothing"
        return Fault(status, what, _seconds(retry_after))
    error = (document.get("error") if isinstance(document, dict) else None) or document
    if status < 300:
        with suppress(ValidationError):
            answer = Answer.model_validate(document)
            if answer.choices[0].finish_reason != "error":
                return answer
            return Fault(status, "the reply broke off with an error")
    if not isinstance(error, dict):
        return Fault(status, str(error), _seconds(retry_after))
    code = error.get("code") or error.get("type")
    said = str(error.get("message") or json.dumps(error))
    if isinstance(error.get("metadata"), dict):  # OpenRouter keeps the provider's words here
        said += f" {error['metadata'].get('raw', '')}"
    if str(code).isdecimal():
        status = int(str(code)[:3]) if status < 300 else status
    elif code:
        said += f" ({code})"
        status = 400 if status < 300 and (_BAD_KEY.search(said) or _NO_MODEL.search(said)) else status
    return Fault(status, said, _seconds(retry_after))


def _seconds(retry_after: str | None) -> float:
    if retry_after and re.fullmatch(r"\d{1,9}(\.\d+)?", retry_after):
        return float(retry_after)
    try:
        return max(0, parsedate_to_datetime(retry_after or "").timestamp() - time.time())
    except ValueError:
        return 0
