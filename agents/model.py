"""One model on one server, through the openai client: waits out outages and learns what is refused."""

import logging
import random
import re
import threading
import time
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import Any

import openai

from trialforge.agents.completion import Answer, Fault, read_response
from trialforge.agents.endpoint import find_endpoint
from trialforge.errors import Cancelled, ModelRefused, ModelUnavailable
from trialforge.team import LlmSpec
from trialforge.text import one_line, redact, secrets_in_environment
from trialforge.units import format_duration

FIRST_WAIT = 0.5
_LONGEST_WAIT = 60
_CONNECT_SECONDS = 10
_SHORTEST_REPLY = 256
_REJECTIONS_IN_A_ROW = 3
_TOO_MUCH = re.compile(r"too large|at most|less than|exceed|maximum|range|greater than|<=|>")
_WINDOW = re.compile(r"(?:context (?:length|size|window)|model length)\D{1,12}(\d{3,9})")

log = logging.getLogger(__name__)


class Stopped(Exception):
    """This proposal can ask nothing more; the message says why."""


class ModeRefused(Exception):
    """The server does not take tools, or schemas."""


class Overflow(Exception):
    """The prompt does not fit the model's context."""


@dataclass
class Allowance:
    """What one proposal has left."""

    deadline: float
    """On the monotonic clock. Outages and smoke runs move it."""
    cancel: threading.Event

    def check(self) -> None:
        if self.cancel.is_set():
            raise Cancelled
        if time.monotonic() >= self.deadline:
            raise Stopped("its time (`timeout`) ran out")


class Model:
    """Shared by all of a specialist's proposals, so that each lesson about the server is learned once."""

    def __init__(self, spec: LlmSpec) -> None:
        self._spec = spec
        self._endpoint = find_endpoint(spec)
        self.title = f"{spec.model} at {self._endpoint.shown} ({spec.who})"
        self.secrets = secrets_in_environment([spec.api_key_env])
        for name in ("httpx", "httpx2"):  # they announce every request
            logging.getLogger(name).setLevel(logging.WARNING)
        # The client insists on a key; without one, the placeholder's header is withheld.
        key = self._endpoint.key
        self._client = openai.OpenAI(base_url=self._endpoint.url, api_key=key or "none", max_retries=0)
        self._headers: dict[str, Any] = dict.fromkeys(self._endpoint.withheld_headers, openai.omit)
        self._headers["Authorization"] = f"Bearer {key}" if key else openai.omit
        self._limit_name = "max_tokens"
        self._reply_tokens = spec.reply_tokens
        self._temperature = spec.temperature
        self._accepted: set[str | None] = set()  # the features that it has answered with
        self._rejections = 0
        self._went_silent = False

    def ask(self, request: dict[str, Any], reply_tokens: int, allowance: Allowance) -> tuple[Answer, float]:
        """The answer, and the seconds that it took."""
        feature = next((name for name in ("tools", "response_format") if name in request), None)
        down_since, pause = None, FIRST_WAIT
        while True:
            allowance.check()
            body = {**request, "model": self._spec.model}
            body[self._limit_name] = min(reply_tokens, self._reply_tokens)
            if self._temperature is not None:
                body["temperature"] = self._temperature
            started = time.monotonic()
            outcome = self._send(body, allowance)
            if isinstance(outcome, Answer):
                self._accepted.add(feature)
                self._rejections, self._went_silent = 0, False
                return outcome, time.monotonic() - started
            if self._adapt(outcome, body):
                continue
            self._raise_unless_outage(outcome, feature)
            if down_since is None:
                down_since = started
                log.warning("%s is not answering (%s); waiting for it", self.title, self._describe(outcome))
            self._wait(outcome, down_since, pause, allowance.cancel)
            pause = min(2 * pause, _LONGEST_WAIT)
            allowance.deadline += time.monotonic() - started

    def _send(self, body: dict[str, Any], allowance: Allowance) -> Answer | Fault:
        """The request runs in a daemon thread, which neither a cancel nor the process's end waits for."""
        seconds = max(0, allowance.deadline - time.monotonic())
        future: Future[Answer | Fault] = Future()

        def post() -> None:
            try:
                future.set_result(self._post(body, seconds + 5))
            except Exception as error:  # noqa: BLE001 - raised again in the caller's thread
                future.set_exception(error)

        threading.Thread(target=post, name="model-request", daemon=True).start()
        while not wait([future], timeout=0.1).done:
            try:
                allowance.check()
            except Stopped:
                if seconds < self._spec.timeout / 2:  # it was never given time to answer
                    raise
                # One late answer costs its trial. A server that stays silent must not cost them all.
                was_silent, self._went_silent = self._went_silent, True
                if not was_silent:
                    raise
                return Fault(
                    None, f"no answer in {format_duration(seconds)}; a slow model needs more `timeout`"
                )
        return future.result()

    def _post(self, body: dict[str, Any], seconds: float) -> Answer | Fault:
        timeout = openai.Timeout(seconds, connect=_CONNECT_SECONDS)
        create = self._client.chat.completions.with_raw_response.create
        try:
            response = create(**body, extra_headers=self._headers, timeout=timeout).http_response
        except openai.APIStatusError as error:
            response = error.response
        except openai.APIConnectionError as error:
            return Fault(None, str(error.__cause__ or "") or error.message)
        text = redact(response.text, [key for key in self.secrets if key == self._endpoint.key])
        return read_response(response.status_code, text, response.headers.get("retry-after"))

    def _adapt(self, fault: Fault, body: dict[str, Any]) -> bool:
        """Change a parameter that the server objects to. Each can change only so often."""
        if fault.cause not in ("rejected", "overflow"):
            return False
        name = "max_tokens" if "max_tokens" in body else "max_completion_tokens"
        window = _WINDOW.search(fault.said)
        if "temperature" in body and fault.mentions("temperature"):
            log.warning("%s refuses this `temperature`; it runs at its own", self.title)
            self._temperature = None
        elif window and body[name] > max(int(window[1]) // 3, _SHORTEST_REPLY):
            self._reply_tokens = max(int(window[1]) // 3, _SHORTEST_REPLY)
        elif window or not fault.mentions("max_tokens"):
            return False
        elif _TOO_MUCH.search(fault.said) and body[name] >= 2 * _SHORTEST_REPLY:
            self._reply_tokens = body[name] // 2
        elif name == "max_tokens" and fault.cause == "rejected":
            self._limit_name = "max_completion_tokens"
        else:
            return False
        return True

    def _raise_unless_outage(self, fault: Fault, feature: str | None) -> None:
        said, cause = self._describe(fault), fault.cause
        if cause == "overflow":
            raise Overflow(said)
        if cause == "key":
            raise ModelRefused(f"{self.title} refused the key: {said}\n{self._endpoint.key_advice}")
        if cause == "quota":
            raise ModelRefused(f"{self.title} has no quota left: {said}\nAdd credit, or use another model.")
        if feature and (fault.lacks(feature) or (cause == "rejected" and feature not in self._accepted)):
            raise ModeRefused(said)
        if cause == "model":
            raise ModelRefused(
                f"{self.title} was not found: {said}\n"
                "Check the model's name, and the server's URL, which usually ends in /v1."
            )
        if cause == "rejected":
            self._rejections += 1
            if self._accepted and self._rejections < _REJECTIONS_IN_A_ROW:
                raise Stopped(f"the server rejected a request ({said})")
            raise ModelRefused(
                f"{self.title} rejects its requests: {said}\n"
                "Check that it is a chat model on an OpenAI-compatible server."
            )

    def _wait(self, fault: Fault, down_since: float, pause: float, cancel: threading.Event) -> None:
        left = down_since + self._spec.patience - time.monotonic()
        if left <= fault.retry_after:
            asked = f" It asks for a wait of {format_duration(fault.retry_after)}." if left > 0 else ""
            raise ModelUnavailable(
                f"{self.title} is away for longer than `patience` ({format_duration(self._spec.patience)}): "
                f"{self._describe(fault)}\nCheck the server and its URL, then run again to continue.{asked}"
            )
        if cancel.wait(min(left, max(fault.retry_after, pause * random.uniform(0.75, 1)))):
            raise Cancelled

    def _describe(self, fault: Fault) -> str:
        said = one_line(redact(fault.said, self.secrets), 300)
        return f"HTTP {fault.status}, {said}" if fault.status else said
