"""What release 0.1.0 offered is still there. Additions pass; a removal or a change fails."""

import json

import jinja2
import pytest

from tests.released.surface import PARTS, breaks, released, value_facts
from tests.support.services.scripted_model import ScriptedModel, calls, edit
from tests.support.tasks.toy import run_in_threads, setting, toy_task
from trialforge import api

POLICY = """\
from trialforge.policy import Archive, Line


def choose(archive, random):
    assert isinstance(archive, Archive) and archive.stalled >= 0 and archive.noise >= 0
    for line in (archive.head, *archive.lines):
        assert isinstance(line, Line) and isinstance(line.niche, str) and isinstance(line.gains, tuple)
    assert 0 <= random.betavariate(1, 1) <= 1
    mate = archive.lines[0].trial if archive.lines else None
    return {"parent": archive.head.trial, "mate": mate, "reason": f"Its signed score is {archive.head.score:g}."}
"""
CANDIDATE = {"TRIAL_SEED", "TRIAL_TIME_LIMIT", "TRIAL_OUTPUT", "TRIAL_DATA", "MINE"}
VARIABLES = {
    "prepare": {"PREPARED"},
    "specialist": {"TRIAL_ID"},
    "check": {"TRIAL_CANDIDATE"},
    "smoke": CANDIDATE,
    "proxy": CANDIDATE,
    "run": CANDIDATE | {"TRIAL_CACHE"},
    "predict": CANDIDATE | {"TRIAL_ARTIFACTS"},
    "score": {"TRIAL_SEED", "TRIAL_TIME_LIMIT", "TRIAL_ARTIFACTS", "TRIAL_DATA", "TRIAL_SPLIT"},
}


@pytest.mark.parametrize("part", PARTS, ids=lambda part: part.__name__)
def test_nothing_that_was_released_is_gone_or_changed(part):
    assert breaks(released(part.__name__), set(part())) == []


def test_the_comparison_allows_additions_and_nothing_else():
    old = {"run: exists", "run.task: required", "run.seed: default None"}
    assert not breaks(old, old | {"run.slurm: default None", "audit: exists", "audit.task: required"})
    assert breaks(old, old - {"run.seed: default None"} | {"run.seed: default 0"})
    assert breaks(old, old | {"run.slurm: required"})
    assert breaks({"mode: may be a"}, {"mode: may be b"}) and not breaks({"mode: may be a"}, {"mode: string"})


def test_stages_get_their_variables_a_policy_its_archive_and_ablate_its_keys(tmp_path):
    def needing(stage, command):
        return "".join(f': "${{{name}:?}}"; ' for name in sorted(VARIABLES[stage])) + command

    (tmp_path / "data").mkdir()
    (tmp_path / "data/text").write_text("text")
    (tmp_path / "policy.py").write_text(POLICY)
    commands = {
        "smoke": "true",
        "proxy": "python -S train.py",
        "run": "python -S train.py",
        "predict": 'cp "$TRIAL_ARTIFACTS/loss" "$TRIAL_OUTPUT"',
    }
    stages = {name: {"command": needing(name, command), "data": "data"} for name, command in commands.items()}
    (tmp_path / "answers").write_text("answers")
    stages["score"] = {"command": needing("score", "python -S score.py"), "data": "answers"}
    task = toy_task(
        tmp_path,
        [needing("specialist", setting(A=1))],
        stages=stages,
        env={"MINE": "yes"},
        compile_cache=True,
        prepare={"command": needing("prepare", 'touch "$PREPARED/done"')},
        rules={"check": needing("check", "true")},
        search={"policy": "policy.py"},
    )
    summary = run_in_threads(task, trials=1, slots=1, certify=False)
    assert (summary.head_score, summary.failures) == (11, {}), summary.reason
    assert "Its signed score is -15." in api.show("toy", 1)["reason"]
    [row] = api.ablate("toy", sandbox="process")
    assert row.keys() >= {"head", "keep", "trial", "seeds", "earned", "low", "high", "feedback", "dropped"}


def prompt_values(stored, monkeypatch):
    """Runs every kind of specialist and adviser, with the release's templates as the task's own `prompts`."""
    seen, render = set(), jinja2.Template.render

    def watched(template, *values, **named):
        seen.update(value_facts(template.name, dict(*values, **named)))
        return render(template, *values, **named)

    monkeypatch.setattr(jinja2.Template, "render", watched)
    broken = "echo 'def (' >> train.py"
    scripts = {
        "tools": [
            calls(("trial", {"number": 1}), ("trial", {"number": 2})),
            calls(
                ("edit", {"path": "train.py", "old": "B = 5", "new": "B = 4"}),
                ("submit", {"hypothesis": "B"}),
            ),
        ],
        "reply": [edit("train.py", "C = 5", "C = ("), edit("train.py", "C = (", "C = 9")],
        "schema": [json.dumps({"hypothesis": "Lower.", "name": "C", "value": 1})],
        "review": ["no JSON here", json.dumps({"objection": "none"})],
    }
    lesson = {"text": "Lower A.", "subject": "A", "change": "lower", "outcome": "better", "trials": [1]}
    scripts["lessons"] = [json.dumps({"lessons": [lesson]})]

    def reply(request):
        script = scripts[request.body["model"]]
        return script.pop(0) if script[1:] else script[0]

    def run(edits=None, trials=1, **keys):
        task = toy_task(stored / "prompted", edits, prompts=str(stored / "prompts"), learn_from="toy", **keys)
        summary = run_in_threads(task, campaign="prompted", trials=trials, slots=1, certify=False)
        assert summary.state == "trials_spent", summary.reason

    run([setting(A=4), broken], trials=2)
    with ScriptedModel(reply) as model:
        advisers = {role: {"model": role, "base_url": model.url} for role in ("review", "lessons")}
        advisers["lessons"]["every"] = 1
        for mode in ("tools", "reply", "schema"):
            own = {"name": "thinker", "kind": "llm", "mode": mode, "model": mode, "base_url": model.url}
            run(specialists=[own | {"max_turns": 2}], **advisers)
    assert api.status("prompted").head_score == 4 + 4 + 1
    return seen


def test_the_released_templates_still_work_and_get_all_of_their_values(stored, monkeypatch):
    assert breaks(released("prompt_values"), prompt_values(stored, monkeypatch)) == []
