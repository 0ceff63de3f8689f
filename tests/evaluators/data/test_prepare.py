import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.tasks.toy_task import toy_task
from trialforge.errors import BadInput, TrialforgeError
from trialforge.evaluators.data.digests import Digests
from trialforge.evaluators.data.prepare import prepare

COUNTED = 'echo >> ../runs; cp source "$PREPARED/train"'


def prepared(root, command=COUNTED, source="one", **changes):
    step = {"command": command, "inputs": "source", "timeout": changes.pop("timeout", 60)}
    taskfile = toy_task(
        root, {"prepare": step, "stages.run.data": "$PREPARED/train", **changes}, {"source": source}
    )
    prepare(taskfile, Digests(root / "digests.json"))
    return taskfile


def runs(root):
    return len((root / "runs").read_text())


def test_it_runs_again_only_for_a_new_command_input_or_interpreter(tmp_path):
    prepared(tmp_path)
    prepared(tmp_path, goal="Another goal.")
    assert runs(tmp_path) == 1
    assert (prepared(tmp_path, source="second").prepared / "train").read_text() == "second"
    prepared(tmp_path, COUNTED + " # edited", "second")
    (tmp_path / "python").symlink_to(sys.executable)
    prepared(tmp_path, COUNTED + " # edited", "second", python="../python")
    assert runs(tmp_path) == 4


def test_campaigns_that_start_together_prepare_once(tmp_path):
    taskfile = toy_task(tmp_path, {"prepare.command": "echo >> ../runs; sleep 0.2"})
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: prepare(taskfile, Digests(tmp_path / "digests.json")), range(4)))
    assert runs(tmp_path) == 1


def test_python_is_ours_with_its_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", os.defpath)
    taskfile = prepared(tmp_path, "python -c 'import sys; print(sys.prefix)' > \"$PREPARED/train\"")
    assert (taskfile.prepared / "train").read_text().strip() == sys.prefix


def test_a_failure_shows_its_log_without_keys_and_keeps_the_last_good_data(tmp_path, monkeypatch):
    monkeypatch.setenv("HUB_TOKEN", "a-long-secret")
    good = prepared(tmp_path).prepared
    with pytest.raises(TrialforgeError, match=r"(?s)status 3.*refused \[redacted\]"):
        prepared(tmp_path, 'echo half > "$PREPARED/train"; echo "refused $HUB_TOKEN" >&2; exit 3')
    assert [path.read_text() for path in good.parent.rglob("train")] == ["one"]


def test_a_command_that_hangs_is_stopped(tmp_path):
    with pytest.raises(TrialforgeError, match=r"prepare\.timeout"):
        prepared(tmp_path, "sleep 100", timeout=0.1)


def test_data_that_was_not_written_is_named(tmp_path):
    with pytest.raises(BadInput, match=r"stages\.run\.data: .*train does not exist"):
        prepared(tmp_path, "true")


def test_an_evaluator_folder_that_holds_the_state_folder_is_refused(tmp_path):
    with pytest.raises(BadInput, match=r"stages\.score\.files: .* holds the state folder"):
        prepared(tmp_path, **{"stages.score.files": ".."})
