"""A state folder that release 0.1.0 wrote opens whole, verifies, exports and continues."""

import json
import math
import shutil
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from tests.support.services.prefect_api import Api, soon
from tests.support.tasks.toy import cli, run_in_threads
from trialforge import api
from trialforge.cli.main import app

HEAD_OF_THE_PENDING_TRIAL = {"A = 1", "B = 3", "C = -5"}


@pytest.fixture(params=["with its database", "without its database"])
def either_way(request, stored):
    if request.param == "without its database":
        (stored / "home/lineage.duckdb").unlink()
        for cache in stored.glob("home/campaigns/*/rows"):
            shutil.rmtree(cache)


def plain(value):
    return json.loads(json.dumps(value, default=str))


def holds(present, released):
    """Whether the two are the same, apart from keys that were added."""
    if isinstance(released, dict) and isinstance(present, dict):
        return all(key in present and holds(present[key], value) for key, value in released.items())
    if isinstance(released, list) and isinstance(present, list):
        return len(present) == len(released) and all(map(holds, present, released))
    if isinstance(released, float) and isinstance(present, float):
        return math.isclose(present, released, rel_tol=1e-9, abs_tol=1e-12)
    return type(present) is type(released) and present == released


def assert_holds(present, released):
    present = plain(present)
    changed = {key: present.get(key) for key in released if not holds(present, {key: released[key]})}
    assert not changed, f"It is {changed}, and was { ({key: released[key] for key in changed}) }"


def take_rows(view, released):
    """Finds each released row in the view, in any order, and gives the rows that are left over."""
    present = plain(api.query(f"from {view}"))
    for row in released:
        assert present, f"{view} has lost {row}"
        nearest = next((other for other in present if holds(other, row)), None) or max(
            present, key=lambda other: sum(other.get(key) == value for key, value in row.items())
        )
        assert_holds(nearest, row)
        present.remove(nearest)
    return present


def journal(stored):
    return (stored / "home/campaigns/toy/journal.jsonl").read_bytes()


def pending_trial(expected):
    [row] = [row for row in expected["rows"]["trials"] if row["status"] == "pending"]
    return row["trial"]


def assert_continued(stored, expected, before):
    assert journal(stored).startswith(before)
    summary = api.status("toy")
    assert (summary.state, summary.pending, summary.head) == ("trials_spent", 0, pending_trial(expected))
    assert summary.baseline_score == pytest.approx(expected["status"]["toy"]["baseline_score"])
    [certificate] = take_rows("certificates", expected["rows"]["certificates"])
    assert (certificate["head"], certificate["verdict"]) == (summary.head, "improved")
    assert take_rows("evaluations", expected["rows"]["evaluations"])
    assert api.verify("toy").lines > expected["verify"]["toy"]["lines"]
    api.export("toy", output=stored / "continued")
    assert set((stored / "continued/train.py").read_text().splitlines()) >= HEAD_OF_THE_PENDING_TRIAL


def test_every_view_gives_the_same_rows(either_way, expected):
    for view, rows in expected["rows"].items():
        assert rows, f"the data has nothing in {view}"
        assert take_rows(view, rows) == [], view


def test_status_show_and_verify_give_the_same_answers_and_change_no_journal(stored, expected):
    before = journal(stored)
    for campaign, summary in expected["status"].items():
        assert_holds(api.status(campaign).model_dump(mode="json"), summary)
        assert_holds(api.verify(campaign).model_dump(mode="json"), expected["verify"][campaign])
    for trial in expected["show"]:
        assert_holds(api.show("toy", trial["trial"]), trial)
    assert journal(stored) == before


def test_its_head_is_exported_and_every_campaign_is_reported(stored, expected):
    api.export("toy", patch=stored / "again.patch")
    subprocess.run(["git", "apply", stored / "again.patch"], cwd=stored / "task/recipe", check=True)
    api.export("toy", output=stored / "exported")
    code = (stored / "exported/train.py").read_text()
    assert "A = 1\nB = 3\nC = 5\n" in code and code == (stored / "task/recipe/train.py").read_text()
    for campaign in expected["status"]:
        page = stored / f"{campaign}.html"
        done = CliRunner().invoke(app, ["report", campaign, "--output", str(page)], catch_exceptions=False)
        assert done.exit_code == 0 and campaign in page.read_text()
    assert "Lower A." in (stored / "toy.html").read_text()


def test_it_continues_and_its_certificates_keep_their_verdicts(either_way, stored, expected):
    before = journal(stored)
    run_in_threads(stored / "task", trials=0, slots=1)
    assert_continued(stored, expected, before)


def test_its_fork_runs_and_its_import_takes_new_rows(stored, expected):
    forked = run_in_threads(stored / "task", campaign="forked", trials=0, slots=1, certify=False)
    assert forked.baseline_score == pytest.approx(1 + 3 + 5, abs=0.3)
    with (stored / "autoresearch.tsv").open("a") as log:
        log.write("f6a7b8c\t0.980000\t45.1\tkeep\tone more\n")
    api.import_log(stored / "autoresearch.tsv", "imported")
    imported = api.status("imported")
    assert (imported.head_score, imported.proposals) == (
        0.98,
        expected["status"]["imported"]["proposals"] + 1,
    )


@pytest.mark.service
def test_the_command_continues_it_and_prefect_gets_the_same_events(stored, expected, prefect_server):
    before = journal(stored)
    cli("run", stored / "task", "--trials", 0, "--slots", 1, "--sandbox", "process")
    assert_continued(stored, expected, before)

    form = {"task": str(stored / "task"), "home": str(stored / "home"), "trials": 0, "sandbox": "process"}
    deployed = f"from trialforge.flows.deployed import campaign; campaign(**{form!r})"
    subprocess.run([sys.executable, "-P", "-c", deployed], check=True)
    shared = {"campaign", "task", "metric", "self_reported", "head", "head_score", "baseline_score"}
    shared |= {"verdict", "gain", "low", "high"}
    server, head = Api(prefect_server), pending_trial(expected)
    for name, own in {"new-head": set(), "ended": {"end", "reason"}, "published": {"export"}}.items():
        payloads = soon(lambda name=name: [one for one in server.events("toy", name) if one["head"] == head])
        assert payloads[0].keys() >= shared | own, name
