"""Specialists and sandboxes from other packages."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.tasks.toy import column, run_in_threads, setting, toy_task
from trialforge import api

ROOT = Path(__file__).parents[2]
EXAMPLE, MANUAL = ROOT / "examples/checklist", (ROOT / "docs/extending.md").read_text()
[TEAM] = [yaml.safe_load(block)["specialists"] for block in re.findall(r"(?s)```yaml\n(.*?)```", MANUAL)]
IDEAS = [
    {"why": "Raise A.", "old": "A = 5", "new": "A = 9"},
    {"why": "Lower B.", "old": "B = 5", "new": "B = 1"},
]


@pytest.mark.service
def test_an_installed_package_adds_a_specialist(tmp_path, monkeypatch):
    [documented] = TEAM
    team = [documented | {"settings": documented["settings"] | {"ideas": IDEAS}}]
    task = toy_task(tmp_path / "task", specialists=team)
    with pytest.raises(api.BadInput, match="'checklist' is none of the specialists"):
        run_in_threads(task)

    source, site = shutil.copytree(EXAMPLE, tmp_path / "source"), tmp_path / "site"
    install = ["install", "--no-index", "--no-deps", "--no-build-isolation", "--target", site, source]
    subprocess.run([sys.executable, "-m", "pip", "--disable-pip-version-check", *install], check=True)
    monkeypatch.syspath_prepend(site)
    assert run_in_threads(task, trials=2, slots=1, certify=False).head_score == 11
    assert column("hypothesis", where="kind = 'proposal'") == ["Raise A.", "Lower B."]


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        ("trialforge_checklist:Checklist", "correct its `settings`"),
        ("trialforge_checklist:Missing", "trialforge_checklist:Missing cannot be imported"),
        ("no_such_package:Class", "install its package"),
        ("math:pi", "no class or function"),
    ],
)
def test_a_specialist_that_cannot_be_made_is_refused(tmp_path, monkeypatch, kind, message):
    monkeypatch.syspath_prepend(EXAMPLE)
    with pytest.raises(api.BadInput, match=message):
        run_in_threads(toy_task(tmp_path, specialists=[{"name": "mine", "kind": kind}]), trials=1)


@pytest.mark.service
def test_a_sandbox_is_found_by_its_import_path_and_named_in_the_evidence(tmp_path, monkeypatch):
    [code] = [block for block in re.findall(r"(?s)```python\n(.*?)```", MANUAL) if "ProcessSandbox" in block]
    (tmp_path / "mine.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    task = toy_task(tmp_path / "task", [setting(A=1)])
    assert run_in_threads(task, trials=1, certify=False, sandbox="mine:Polite").head_score == 11
    assert set(column("evidence->>'sandbox'", "evaluations")) == {"mine:Polite"}
    assert "gave the recorded score" in api.verify("toy", replay=True, sandbox="mine:Polite").replay
    with pytest.raises(api.BadInput, match="--sandbox: 'polite' is none of the sandboxes; use auto, docker"):
        run_in_threads(task, sandbox="polite")
