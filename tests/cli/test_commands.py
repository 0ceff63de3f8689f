"""The commands that need no Prefect."""

import csv
import io
import json
import logging
import os
import shutil
import subprocess
import sys

import pytest

from tests.support.logs import AUTORESEARCH
from tests.support.tasks.toy import cli, column, run_in_threads, setting, toy_task
from trialforge import api
from trialforge.cli.main import main
from trialforge.lineage.home import CampaignFolder

HOSTILE = "=cmd|'/c calc'!A1 [bold red]x[/] \x1b[2J\x1b]0;title\x07 <b>"


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    flood = "printf '%s\\n' 'print(\"\\x1b[2Jlog\"); raise SystemExit(1)' >> train.py"
    run_in_threads(toy_task(folder, [setting(A=1), flood]), trials=2, home=folder / "home")
    return folder / "home"


@pytest.fixture
def command(finished, home, monkeypatch, capsys):
    """Runs in this process, on a copy of the finished campaign. Gives what it printed on both streams."""
    shutil.copytree(finished, home, dirs_exist_ok=True)
    for setting_of_main, value in (("handlers", []), ("propagate", True)):
        monkeypatch.setattr(logging.getLogger("trialforge"), setting_of_main, value)
    monkeypatch.setattr(os, "environ", dict(os.environ))

    def command(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["trialforge", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        printed = capsys.readouterr()
        assert ended.value.code == status, printed
        return printed.err if status else printed.out

    return command


def test_status_keeps_best_seen_apart_from_certified(command):
    text = command("status", "toy")
    assert "best seen  11, trial 1" in text
    assert "certified  improved: a gain of 4 in loss, exact" in text and "dev split alone" in text
    assert json.loads(command("status", "--format", "json"))[0]["certified_gain"] == 4


def test_show_gives_a_trial_whole(command):
    assert "-A = 5\n+A = 1" in command("show", "toy", "head")
    failed = command("show", "toy", 2)
    assert "crash" in failed and "log" in failed and "\x1b" not in failed
    assert (
        json.loads(command("show", "toy", 1, "--format", "json"))["evaluations"][0]["metrics"]["loss"] == 11
    )


def test_hostile_text_stays_text_in_every_format(command):
    command("note", "toy", HOSTILE)
    query = "select note - 2 as n, text from notes"
    assert json.loads(command("sql", query, "--format", "json")) == [{"n": -1, "text": HOSTILE}]
    shown = HOSTILE.replace("\x1b", r"\x1b").replace("\x07", r"\x07")
    assert shown in command("sql", query)
    assert list(csv.reader(io.StringIO(command("sql", query, "--format", "csv"))))[1] == ["-1", f"'{shown}"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("status", "tyo"), "no campaign 'tyo'"),
        (("show", "toy", "99"), "from 0 to 2"),
        (("show", "../toy", "1"), "no campaign"),
        (("sql", "select nothing from trials"), "describe trials"),
        (("run", "no/such/folder"), "no task 'no/such/folder'"),
        (("run", "golf", "--time", "soon"), "--time: 'soon' is not a duration"),
        (("run", "golf", "--slots", "0"), "--slots: should be greater"),
        (("run", "golf", "--campaign", "../x"), "--campaign: '../x' is not a name"),
        (("run", "golf", "--gpus", "0"), "no stage asks for one"),
        (("note", "toy", " "), "1 to 4000 characters"),
        (("fork", "toy", "1", "--campaign", "toy"), "already"),
    ],
)
def test_bad_input_gets_its_cause_and_status_2(command, arguments, message):
    assert message in command(*arguments, status=2)


def test_a_docker_engine_that_is_down_gets_its_cure(command, tmp_path):
    os.environ["DOCKER_HOST"] = f"unix://{tmp_path}/none.sock"
    message = command("run", toy_task(tmp_path), "--campaign", "new", "--sandbox", "docker", status=1)
    assert "Docker" in message and "start it" in message
    assert column("campaign", "campaigns", order="1") == ["toy"]


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (
            lambda f: f.journal.write_text(f.journal.read_text().replace('"score": 11.0', '"score": 1.0')),
            "was edited",
        ),
        (lambda f: f.journal.write_text(f.journal.read_text()[:-1]), "lost its end"),
        (lambda f: [shutil.rmtree(path) for path in f.artifacts.iterdir()], "artifact of trial 0"),
        (lambda f: [path.unlink() for path in f.repository.glob("objects/??/*")], "recipe.git is damaged"),
    ],
)
def test_verify_names_the_first_break(command, home, harm, message):
    assert "hold" in command("verify", "toy")
    harm(CampaignFolder(home, "toy"))
    assert message in command("verify", "toy", status=1)


def test_a_replay_that_disagrees_fails(tmp_path):
    outside = tmp_path / "outside"
    outside.write_text("1")
    run_in_threads(
        toy_task(tmp_path / "task", [setting(A=f'int(open("{outside}").read())'.replace("/", r"\/"))]),
        trials=1,
    )
    assert "gave the recorded score" in api.verify("toy", replay=True, sandbox="process").replay
    outside.write_text("3")
    with pytest.raises(api.TrialforgeError, match="gave 13 for the recorded 11"):
        api.verify("toy", replay=True, sandbox="process")


def test_a_fork_starts_from_a_trials_code(command, tmp_path):
    command("fork", "toy", 1, "--campaign", "branch")
    summary = run_in_threads(toy_task(tmp_path, [setting(B=1)]), campaign="branch", trials=1)
    assert (summary.baseline_score, summary.head_score) == (11, 7)


def test_sql_and_help_load_nothing_heavy(tmp_path):
    script = """
import atexit, sys
from trialforge.cli.main import main
atexit.register(lambda: print(sorted({"prefect", "trialforge.records", "scipy", "openai"} & set(sys.modules))))
main()
"""
    (tmp_path / "results.tsv").write_text(AUTORESEARCH)
    api.import_log(tmp_path / "results.tsv", "old")
    cli("sql", "select 1")
    for arguments in (["sql", "from trials"], ["--help"]):
        printed = subprocess.check_output([sys.executable, "-P", "-c", script, *arguments], text=True)
        assert printed.endswith("[]\n")
