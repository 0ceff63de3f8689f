"""A whole campaign against a server that takes tools through the Responses API alone."""

import shutil
from pathlib import Path

import pytest
import yaml

from tests.support.services.scripted_model import ScriptedModel, calls
from tests.support.services.scripted_responses import NO_TOOLS
from tests.support.tasks.toy import column, run_in_threads

GOLF = Path(__file__).parents[3] / "tasks/golf"


def short_golf(folder, specialist):
    """With a fifth of the training, and time limits that a busy machine keeps."""
    shutil.copytree(GOLF, folder)
    train, file = folder / "recipe/train.py", folder / "task.yaml"
    train.write_text(train.read_text().replace("EXAMPLES = 200_000", "EXAMPLES = 40_000"))
    task = yaml.safe_load(file.read_text())
    for stage in task["stages"].values():
        stage["timeout"] = "60s"
    file.write_text(yaml.safe_dump(task | {"specialists": [specialist]}))
    return file


@pytest.mark.service
def test_golf_runs_to_its_certificate_with_tools(tmp_path, bubblewrap):
    script = [
        calls(("edit", {"path": "train.py", "old": "LEARNING_RATE = 0.003", "new": "LEARNING_RATE = 0.01"})),
        calls(("submit", {"hypothesis": "A higher rate converges sooner."})),
    ]
    with ScriptedModel(script, responses=True) as model:
        specialist = {"name": "optimizer", "kind": "llm", "model": "gpt-6.2-sol", "base_url": model.url}
        task = short_golf(tmp_path / "golf", specialist)
        run_in_threads(task, trials=1, slots=2, sandbox="bubblewrap")

    assert model.refused == [NO_TOOLS]
    assert [(request.api, request.mode) for request in model.requests] == [("responses", "tools")] * 2
    assert column("(head, verdict)", "certificates", order="look") == [(1, "improved")]
    assert column("cost_usd > 0", "model_calls") == [True, True]
