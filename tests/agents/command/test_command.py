import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import psutil
import pytest

from tests.support.processes import eventually, running, unique_sleep
from trialforge.agents.command import specialist as module
from trialforge.agents.command.specialist import CommandSpecialist, confinement_gap
from trialforge.config.specialists import CommandSpec
from trialforge.config.task import Task
from trialforge.errors import Cancelled
from trialforge.records import Failure

CRASH = Failure(label="preflight_crash", stage="smoke", feedback="train.py, line 3: NameError")


class Setting:
    """A home folder with a project in it, and a checkout inside the hidden state folder."""

    def __init__(self, home):
        self.home, self.project, self.state = home, home / "project", home / "state"
        self.checkout = self.state / "scratch/checkout"
        for name in ("project/recipe/train.py", "state/scratch/checkout/train.py", "project/notes"):
            self.write(name, "open\n")
        for name in ("project/evaluator/score.py", "project/answers", "state/journal"):
            self.write(name, "SECRET\n")
        self.cancel = threading.Event()

    def write(self, name, text):
        (self.home / name).parent.mkdir(parents=True, exist_ok=True)
        (self.home / name).write_text(text)

    def propose(self, command, failures=(), **options):
        task = Task(
            name="toy",
            goal="Lower the loss.",
            recipe=self.project / "recipe",
            metric={"name": "loss", "direction": "minimize"},
            stages={"run": {"command": "true"}, "score": {"command": "true"}},
        )
        spec = CommandSpec(name="coder", kind="command", command=command, **options)
        hidden = (self.project / "evaluator", self.project / "answers", self.state, self.home / "missing")
        brief = SimpleNamespace(task=task, trial=7, render=lambda tokens: f"A brief of {tokens} tokens.")
        waiting = iter(failures)
        bench = SimpleNamespace(
            checkout=self.checkout,
            save=lambda proposal: None,
            smoke=lambda: next(waiting, None),
            cancel=self.cancel,
        )
        return CommandSpecialist(spec, hidden).propose(brief, bench)


@pytest.fixture
def setting(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    return Setting(tmp_path)


@pytest.fixture(params=["confined", "unconfined"])
def either_way(request, monkeypatch):
    if request.param == "confined":
        request.getfixturevalue("bubblewrap")
    else:
        monkeypatch.setattr(module, "bubblewrap_problem", lambda: "bubblewrap is not installed")


def test_it_reads_the_brief_edits_a_repository_and_prints_its_hypothesis(setting, either_way):
    proposal = setting.propose("cat >train.py; echo $TRIAL_ID; git status --short", brief_tokens=900)
    assert (proposal.hypothesis, proposal.gave_up) == ("7\n M train.py", None)
    assert (setting.checkout / "train.py").read_text() == "A brief of 900 tokens."
    assert not (setting.checkout / ".git").exists()


def test_it_gets_only_the_keys_that_it_names_and_they_stay_out_of_the_proposal(
    setting, either_way, monkeypatch
):
    monkeypatch.setenv("CODER_PASS", "key-for-the-coder")
    monkeypatch.setenv("OPENAI_API_KEY", "key-of-the-caller")
    monkeypatch.setenv("https_proxy", "proxy")
    proposal = setting.propose("env >seen; echo $CODER_PASS", env="CODER_PASS")
    seen = (setting.checkout / "seen").read_text()
    assert "key-for-the-coder" in seen and "https_proxy" in seen and "key-of-the-caller" not in seen
    assert proposal.hypothesis == "[redacted]"


def test_a_long_or_hostile_hypothesis_is_cut_to_its_printable_end(setting):
    hypothesis = setting.propose(r"yes | head -c 3000000; printf '\033[2J\377 the end'").hypothesis
    assert len(hypothesis) <= 2001
    assert hypothesis.endswith("\\x1b[2J\ufffd the end")


def test_an_error_gives_up_with_the_end_of_stderr(setting):
    assert (
        setting.propose("echo no credit >&2; exit 3").gave_up
        == "The command exited with status 3.\nno credit"
    )


def test_a_timeout_gives_up_and_kills_the_children(setting, either_way):
    sleep = unique_sleep()
    assert "timeout of 0.3s" in setting.propose(f"(setsid {sleep} &); {sleep}", timeout=0.3).gave_up
    assert not running(sleep)


def test_cancelling_ends_the_command_without_a_proposal(setting):
    sleep = unique_sleep()
    with ThreadPoolExecutor() as pool:
        future = pool.submit(setting.propose, sleep)
        eventually(lambda: running(sleep))
        setting.cancel.set()
        with pytest.raises(Cancelled):
            future.result(60)
    assert not running(sleep)


@pytest.mark.parametrize(
    ("failures", "rounds"),
    [([], 1), ([CRASH], 2), ([CRASH] * 9, 3), ([Failure(label="no_edit", feedback="Nothing changed.")], 1)],
)
def test_a_failed_edit_is_repaired_in_the_same_checkout_for_three_rounds_at_most(setting, failures, rounds):
    proposal = setting.propose("cat >>briefs; grep -o 'A brief' briefs | wc -l", failures)
    assert (proposal.hypothesis, proposal.gave_up) == (str(rounds), None)
    briefs = (setting.checkout / "briefs").read_text()
    assert briefs.count(CRASH.feedback) == briefs.count("`smoke` stage") == rounds - 1


def test_it_reads_the_machines_files_but_not_the_hidden_ones(setting, bubblewrap):
    proposal = setting.propose("cd; cat project/notes project/answers project/evaluator/* state/*; ls state")
    assert proposal.hypothesis == "open\nscratch"


def test_it_writes_in_its_home_but_cannot_change_or_move_the_recipe(setting, bubblewrap):
    setting.propose("cd; echo x >settings; echo x >project/recipe/train.py; mv project moved; mv state moved")
    assert (setting.home / "settings").exists()
    assert (setting.project / "recipe/train.py").read_text() == "open\n"
    assert not (setting.home / "moved").exists()


def test_it_keeps_the_network_but_loses_the_docker_socket(setting, bubblewrap, monkeypatch):
    monkeypatch.chdir(setting.home)
    monkeypatch.setenv("DOCKER_HOST", f"unix://{setting.home}/engine")
    with socket.create_server(("127.0.0.1", 0)) as server, socket.socket(socket.AF_UNIX) as engine:
        engine.bind("engine")
        engine.listen()
        script = f"""from socket import *
print(socket().connect_ex({server.getsockname()}) == 0, socket(AF_UNIX).connect_ex("engine") == 0)"""
        setting.write("reach.py", script)
        assert setting.propose(f"cd; {psutil.Process().exe()} reach.py").hypothesis == "True False"


def test_it_cannot_see_the_harnesss_process(setting, bubblewrap):
    setting.propose("cat /proc/[0-9]*/cmdline >seen")
    seen = (setting.checkout / "seen").read_text()
    assert "/proc/" in seen
    assert "\0".join(psutil.Process().cmdline()) not in seen


def test_what_cannot_be_enforced_is_said(bubblewrap, monkeypatch, tmp_path):
    monkeypatch.delenv("DOCKER_HOST", raising=False)
    assert confinement_gap() is None
    monkeypatch.setenv("DOCKER_HOST", "tcp://127.0.0.1:1")
    assert "through Docker" in confinement_gap()
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "bubblewrap is not installed" in confinement_gap()
