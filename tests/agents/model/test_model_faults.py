"""Provider faults, keys and cost, through the real openai client."""

import logging
import socket
import threading
import time
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from types import SimpleNamespace

import pytest

from tests.support.llm_bench import GOOD, Lab, specialist
from tests.support.services.scripted_model import (
    HANG,
    HANG_UP,
    USAGE,
    Response,
    ScriptedModel,
    calls,
    error,
    says,
)
from trialforge.agents.model.endpoint import find_endpoint
from trialforge.config.specialists import LlmSpec
from trialforge.errors import BadInput, Cancelled, ModelRefused, ModelUnavailable

KEY = "sk-test-0123456789"


@pytest.fixture
def lab(tmp_path, monkeypatch):
    monkeypatch.setattr("trialforge.agents.model.client.FIRST_WAIT", 0.01)
    return Lab(tmp_path)


def test_passing_faults_are_retried_and_cost_no_turn(lab):
    script = [
        error(429, "Rate limit reached"),
        Response("<html>Bad gateway</html>", 502),
        Response("<html>Please wait</html>"),
        error(200, "Provider returned error", code=502),
        HANG_UP,
        Response({"choices": []}),
        GOOD,
    ]
    with ScriptedModel(script) as model:
        assert not lab.propose(specialist(model, max_turns=1)).gave_up
    assert (len(model.requests), len(lab.calls)) == (7, 1)


def test_retry_after_is_obeyed_and_an_outage_is_not_the_proposals_time(lab, monkeypatch):
    waits = []

    def sleep(seconds):
        waits[-1] += seconds

    def reply(_):
        waits.append(0)
        return script.pop(0)

    clock = SimpleNamespace(monotonic=lambda: began + sum(waits), sleep=sleep)
    began = time.monotonic()
    for module in ("agents.model.client", "retry"):
        monkeypatch.setattr(f"trialforge.{module}.time", clock)
    date = format_datetime(datetime.now(UTC) + timedelta(seconds=400), usegmt=True)
    script = [error(429, "Slow down", headers={"Retry-After": value}) for value in ("200", date)]
    script += [*[error(503, "Busy")] * 2, GOOD]
    with ScriptedModel(reply) as model:
        assert not lab.propose(specialist(model, timeout=100)).gave_up
    assert waits[0] == pytest.approx(200) and 300 < waits[1] <= 400
    assert waits[2] < waits[3]


@pytest.mark.parametrize("fault", [error(503, "Busy"), error(429, "Busy", headers={"Retry-After": "9999"})])
def test_a_long_outage_has_a_named_end(lab, fault):
    with ScriptedModel([fault]) as model, pytest.raises(ModelUnavailable, match=r"`patience`.*Busy"):
        lab.propose(specialist(model, patience=0.2))
    assert not lab.calls


def test_a_server_that_is_not_running_is_an_outage(lab):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        server = SimpleNamespace(url=f"http://127.0.0.1:{unheard.getsockname()[1]}/v1")
        with pytest.raises(ModelUnavailable, match=server.url):
            lab.propose(specialist(server, patience=0.1))


def test_a_server_that_stays_silent_costs_one_trial_only(lab):
    with ScriptedModel([HANG]) as model:
        ada = specialist(model, timeout=1, patience=0.1)
        assert lab.propose(ada).gave_up
        with pytest.raises(ModelUnavailable, match="no answer"):
            lab.propose(ada)


@pytest.mark.parametrize("reply", [HANG, error(429, "Later", headers={"Retry-After": "800"})])
def test_a_cancel_waits_for_neither_a_request_nor_a_retry(lab, reply):
    before = set(threading.enumerate())

    def script(_):
        threading.Timer(0.2, lab.cancel.set).start()
        return reply

    with ScriptedModel(script) as model:
        with pytest.raises(Cancelled):
            lab.propose(specialist(model))
        assert all(thread.daemon for thread in set(threading.enumerate()) - before)


@pytest.mark.parametrize(
    ("fault", "cure"),
    [
        (error(401, f"Incorrect API key provided: {KEY}"), "Check the key in MY_LLM"),
        (error(200, "No auth credentials found", code=401), "Check the key in MY_LLM"),
        (error(404, "The model `m` does not exist", code="model_not_found"), "model's name"),
        (error(400, "m is not a valid model ID"), "model's name"),
        (error(429, "You exceeded your current quota", code="insufficient_quota"), "Add credit"),
        (error(402, "Insufficient credits"), "Add credit"),
    ],
)
def test_what_no_retry_mends_stops_at_once(lab, monkeypatch, fault, cure):
    monkeypatch.setenv("MY_LLM", KEY)
    with ScriptedModel([fault]) as model, pytest.raises(ModelRefused, match=cure) as refusal:
        lab.propose(specialist(model, api_key_env="MY_LLM"))
    assert len(model.requests) == 1
    assert KEY not in str(refusal.value)


@pytest.mark.parametrize(
    "fault",
    [
        error(429, "Too many tokens, please wait before trying again."),
        error(
            429, "Tool calls are not allowed at this rate; insufficient quota", headers={"Retry-After": "0"}
        ),
        error(402, "Insufficient credits", headers={"Retry-After": "0.01"}),
        error(402, "Insufficient credits", metadata={"reason": "in_flight_budget_exhausted"}),
        error(503, "The tool service is unavailable for this context length"),
    ],
)
def test_a_passing_fault_is_waited_out_whatever_its_words(lab, fault):
    with ScriptedModel([fault, fault, GOOD]) as model:
        assert not lab.propose(specialist(model)).gave_up
    assert [request.body for request in model.requests] == [model.requests[0].body] * 3


def test_an_empty_account_stops_at_once_and_is_named(lab, monkeypatch):
    monkeypatch.setenv("MY_LLM", KEY)
    empty = error(429, "Try later.", type="insufficient_quota", code="credit_balance_exhausted")
    with ScriptedModel([empty]) as model, pytest.raises(ModelRefused, match="account of the key in MY_LLM"):
        lab.propose(specialist(model, api_key_env="MY_LLM"))
    assert len(model.requests) == 1


@pytest.mark.parametrize(("api", "name"), [("chat", "max_tokens"), ("responses", "max_output_tokens")])
def test_a_limit_that_reasoning_uses_up_is_raised_for_good(lab, api, name):
    def script(request):
        return GOOD if request.body[name] > 40_000 else says("", finish_reason="length")

    with ScriptedModel(script, responses=api == "responses") as model:
        ada = specialist(model, api=api)
        assert not lab.propose(ada).gave_up and not lab.propose(ada).gave_up
    assert [request.body[name] for request in model.requests] == [16_000, 32_000, 64_000, 64_000]
    assert len({request.prompt for request in model.requests}) == 1 and len(lab.calls) == 4


def test_a_limit_is_not_raised_again_past_what_the_server_takes(lab):
    def script(request):
        too_much = error(400, "max_tokens is too large")
        return too_much if request.body["max_tokens"] > 16_000 else says("", finish_reason="length")

    with ScriptedModel(script) as model:
        assert "cut off" in lab.propose(specialist(model)).gave_up
    assert [request.body["max_tokens"] for request in model.requests].count(32_000) == 1


@pytest.mark.parametrize(("given", "requests"), [({"reasoning_content": ""}, 3), ({}, 4)])
def test_an_empty_reasoning_content_is_sent_back(lab, given, requests):
    listing = [{"id": "a", "function": {"name": "list"}}]

    def script(request):
        turns = [message for message in request.body["messages"] if message["role"] == "assistant"]
        if any("reasoning_content" not in turn for turn in turns):
            return error(400, "The `reasoning_content` in the thinking mode must be passed back to the API.")
        return [says(None, tool_calls=listing, **given), says("Hm.", **given), GOOD][len(turns)]

    with ScriptedModel(script) as model:
        assert not lab.propose(specialist(model)).gave_up
    assert len(model.requests) == requests


def test_one_rejected_request_costs_its_trial_and_three_running_stop_the_run(lab):
    with ScriptedModel([GOOD, error(400, "Flagged by the content policy")]) as model:
        ada = specialist(model)
        assert [bool(lab.propose(ada).gave_up) for _ in range(3)] == [False, True, True]
        with pytest.raises(ModelRefused, match="content policy"):
            lab.propose(ada)
    assert {request.mode for request in model.requests} == {"tools"}


def test_an_overflow_shrinks_the_brief_for_good(lab):
    overflow = error(400, "Too long", code="context_length_exceeded")
    with ScriptedModel(lambda request: overflow if len(request.prompt) > 25_000 else GOOD) as model:
        ada = specialist(model)
        assert not lab.propose(ada).gave_up and not lab.propose(ada).gave_up
    assert [int(request.last.split()[2]) for request in model.requests] == [24_000, 12_000, 6000, 6000]


def test_an_overflow_later_on_drops_old_tool_results_first(lab):
    read = ("read", {"path": "data.txt"})
    with ScriptedModel([calls(read, read), error(400, "prompt is too long"), GOOD]) as model:
        assert not lab.propose(specialist(model)).gave_up
    assert [request.prompt.count("read me only") for request in model.requests] == [0, 2, 1]
    assert "Brief of 24000" in model.requests[2].prompt


def test_a_context_that_holds_no_brief_is_refused(lab):
    overflow = error(400, "the request exceeds the available context size")
    with ScriptedModel([overflow]) as model, pytest.raises(ModelRefused, match="larger context"):
        lab.propose(specialist(model))


def test_refused_parameters_are_adapted_for_good(lab):
    def script(request):
        if "max_tokens" in request.body:
            return error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
        if "temperature" in request.body:
            return error(400, "Unsupported value: 'temperature' does not support 0.2 with this model.")
        if request.body["max_completion_tokens"] > 8192:
            return error(400, "max_tokens is too large. This model supports at most 8192 completion tokens")
        return GOOD

    with ScriptedModel(script) as model:
        ada = specialist(model, temperature=0.2)
        assert not lab.propose(ada).gave_up and not lab.propose(ada).gave_up
    assert [request.mode for request in model.requests] == ["tools"] * 5


def test_the_reply_makes_room_in_a_small_context(lab):
    with ScriptedModel([error(400, "This model's maximum context length is 6000 tokens."), GOOD]) as model:
        lab.propose(specialist(model, brief_tokens=2000))
    assert model.requests[1].body["max_tokens"] == 2000
    assert "Brief of 2000" in model.requests[1].prompt


def test_a_key_goes_only_to_the_server_that_it_is_for(lab, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY + "\n")
    monkeypatch.setenv("OPENAI_ORG_ID", "org-private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway-Key: private")
    with ScriptedModel([GOOD]) as shared, ScriptedModel([GOOD]) as own:
        monkeypatch.setenv("OPENAI_BASE_URL", shared.url)
        lab.propose(specialist(shared, base_url=None))
        lab.propose(specialist(shared))
        lab.propose(specialist(own))
        lab.propose(specialist(own, api_key_env="OPENAI_API_KEY"))
    sent = [request.headers.get("authorization") for request in shared.requests + own.requests]
    assert sent == [f"Bearer {KEY}", f"Bearer {KEY}", None, f"Bearer {KEY}"]
    assert "private" not in str(own.requests[0].headers)


def test_a_key_reaches_no_record_and_requests_are_not_logged(lab, monkeypatch, caplog):
    monkeypatch.setenv("MY_LLM", KEY)
    (lab.checkout / "notes.txt").write_text(KEY)
    script = [error(500, f"Oops {KEY}"), calls(("read", {"path": "notes.txt"})), f"{GOOD}\nWith {KEY}."]
    with ScriptedModel(script) as model, caplog.at_level(logging.INFO):
        proposal = lab.propose(specialist(model, api_key_env="MY_LLM"))
    assert "[redacted]" in lab.calls[1].prompt
    assert KEY not in f"{lab.calls} {proposal} {caplog.text}"
    assert "HTTP Request" not in caplog.text


@pytest.mark.parametrize(
    ("url", "key", "said"),
    [
        (None, "", "OPENAI_API_KEY is not set"),
        (None, "sk-\u2026", "characters that no key has"),
        ("localhost:8000", "", "is not a URL"),
        ("http://localhost:port", "", "is not a URL"),
    ],
)
def test_settings_that_cannot_work_are_refused_before_any_client_exists(lab, monkeypatch, url, key, said):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    with pytest.raises(BadInput, match=said):
        find_endpoint(LlmSpec(name="ada", kind="llm", model="m", base_url=url))


@pytest.mark.parametrize(
    ("price", "reported", "cost"),
    [({"input": 2, "output": 10}, 9, 0.0004), (None, 0.25, 0.25), (None, None, None), (None, -1, None)],
)
def test_a_call_is_recorded_with_its_cost(lab, price, reported, cost):
    with ScriptedModel([says(GOOD, usage={**USAGE, "cost": reported})]) as model:
        lab.propose(specialist(model, price=price))
    (call,) = lab.calls
    assert (call.model, call.input_tokens, call.output_tokens, call.cost_usd) == ("m", 100, 20, cost)
    assert call.reply == GOOD and "[user]\nBrief of" in call.prompt


PRICE = {"input": 2, "output": 10}
CACHED = {"prompt_tokens_details": {"cached_tokens": 80}}


@pytest.mark.parametrize(
    ("price", "usage", "written", "cost"),
    [
        (PRICE, {"total_tokens": 150, "completion_tokens_details": {"reasoning_tokens": 30}}, 50, 0.0007),
        (PRICE, {"total_tokens": 120, "completion_tokens_details": {"reasoning_tokens": 15}}, 20, 0.0004),
        (PRICE | {"cached_input": 1}, CACHED, 20, 0.00032),
        (None, {"cost": 0, "cost_details": {"upstream_inference_cost": 0.5}}, 20, 0.5),
        (None, {"cost": 0.1, "is_byok": True, "cost_details": {"upstream_inference_cost": 2}}, 20, 2.1),
        (None, {"cost": 0.5, "is_byok": False, "cost_details": {"upstream_inference_cost": 0.5}}, 20, 0.5),
    ],
)
def test_the_real_bill_is_recorded(lab, price, usage, written, cost):
    with ScriptedModel([says(GOOD, usage=USAGE | usage)]) as model:
        lab.propose(specialist(model, price=price))
    assert (lab.calls[0].output_tokens, lab.calls[0].cost_usd) == (written, pytest.approx(cost))


def test_a_listed_model_needs_no_price_and_cached_input_costs_less(lab):
    with ScriptedModel([GOOD, says(GOOD, usage=USAGE | CACHED)], responses=True) as model:
        ada = specialist(model, needs_cost=True, model="claude-sonnet-4-5")
        lab.propose(ada), lab.propose(ada)
    # $3 in, $0.30 cached and $15 out, for a million tokens
    assert [call.cost_usd for call in lab.calls] == pytest.approx([0.0006, 0.000384])


def test_claude_is_told_where_the_shared_parts_of_the_brief_end(lab):
    script = [calls(("list", {})), GOOD, error(400, "cache_control is not allowed"), GOOD]
    with ScriptedModel(script) as server:
        ada = specialist(server, model="anthropic/claude-sonnet-4.5")
        lab.propose(ada), lab.propose(ada), lab.propose(specialist(server))
    shared, source, own = server.requests[0].body["messages"][1]["content"]
    assert ["cache_control" in part for part in (shared, source, own)] == [True, True, False]
    assert shared["text"] == "Brief of 24000 tokens.\n"
    assert [str(request.body).count("cache_control") for request in server.requests] == [2, 3, 2, 0, 0]


def test_an_unknown_cost_is_never_free(lab):
    with ScriptedModel([says(GOOD, usage=None)]) as model:
        with pytest.raises(BadInput, match="`price"):
            lab.propose(specialist(model, needs_cost=True))
        lab.propose(specialist(model, needs_cost=True, price={"input": 1, "output": 1}))
    unknown, estimated = lab.calls
    assert unknown.cost_usd is None
    assert estimated.cost_usd > 0 and estimated.input_tokens is None
