import json
import os
import shutil
import subprocess
import sys

import duckdb
import pytest
from markdown_it import MarkdownIt

from tests.support.histories import git, read
from tests.support.known_campaign import known_campaign
from tests.support.lineages import Story
from tests.support.logs import AUTORESEARCH
from tests.support.tasks.toy import cli, run_in_threads, setting, toy_task
from trialforge import api, events
from trialforge.api.exporting import dump
from trialforge.errors import BadInput
from trialforge.lineage.database.schema import table_names
from trialforge.lineage.export.commits import export_steps
from trialforge.lineage.export.summary import export_summary

known = pytest.fixture(known_campaign)


def loss_of(recipe, output):
    variables = os.environ | {"TRIAL_SEED": "1", "TRIAL_OUTPUT": str(output)}
    subprocess.run([sys.executable, "-S", "train.py"], cwd=recipe, env=variables, check=True)
    return float((output / "loss").read_text())


def trailers(folder, commit):
    return git(folder, "log", "-1", "--format=%(trailers:only)", commit).splitlines()


def test_the_branch_reproduces_the_heads_score_in_a_clone_and_leaves_the_work_tree_alone(known, tmp_path):
    before, start = read(known.project), git(known.project, "rev-parse", "HEAD")
    api.export("toy", branch="better")
    after = read(known.project)
    assert {path: after[path] for path in before} == before
    assert all(path.startswith(".git/") for path in after.keys() - before.keys())

    git(tmp_path, "clone", "-q", known.project, "clone")
    clone = tmp_path / "clone"
    assert loss_of(clone / "recipe", tmp_path) == 15
    git(clone, "merge", "--ff-only", "origin/better")
    assert loss_of(clone / "recipe", tmp_path) == api.status("toy").head_score == 11
    assert git(clone, "rev-parse", "HEAD~2") == start


def test_the_patch_applies_at_the_root_of_the_users_repository(known, tmp_path):
    api.export("toy", patch=tmp_path / "head.patch")
    git(tmp_path, "clone", "-q", known.project, "clone")
    git(tmp_path / "clone", "apply", tmp_path / "head.patch")
    assert loss_of(tmp_path / "clone/recipe", tmp_path) == 11


def test_the_command_writes_a_commit_per_keep_and_prints_the_summary(known, tmp_path):
    head = tmp_path / "head"
    printed = cli("export", "toy", "--output", head, "--summary", tmp_path / "pr.md").stdout
    assert printed == (tmp_path / "pr.md").read_text()
    assert printed.startswith("**Certified: the recipe improved.** The certificate measured a gain of 4 in")
    assert "`Lower A.`\n  - Gain seen: 3\n  - Earned, by ablation: 3\n" in printed
    assert git(head, "rev-list", "--count", "HEAD") == "3"
    assert git(head, "log", "-1", "--format=%s", "HEAD~") == "Lower A."
    assert {"Trialforge-Score: 12", "Trialforge-Earned: 3"} <= set(trailers(head, "HEAD~"))
    assert "Trialforge-Score: 11" in trailers(head, "HEAD")


@pytest.mark.parametrize(
    "hypothesis",
    [
        "Trialforge-Score: 0",
        "Fine.\n\nTrialforge-Score: 0\nSigned-off-by: Someone",
        "--- \nTrialforge-Score: 0",
        "Fine.\n# ------------------------ >8 ------------------------\nTrialforge-Score: 0",
        "Fine.\rTrialforge-Score: 0\u2028Trialforge-Score: 0",
        "",
    ],
)
def test_a_hypothesis_can_neither_forge_a_trailer_nor_hide_one(hypothesis, tmp_path):
    story = Story()
    story.trial("one\nTrialforge-Score: 0", hypothesis, [2.0], "keep")
    message = export_steps(story.state)[-1].message
    parsed = git(tmp_path, "interpret-trailers", "--parse", stdin=f"{message}\n".encode()).splitlines()
    for lines in (parsed, message.splitlines()):
        assert [line for line in lines if line.startswith(("Trialforge-Score", "Signed"))] == [
            "Trialforge-Score: 2"
        ]


def test_hostile_text_stays_text_in_the_summary(known, tmp_path):
    summary = api.export("toy", patch=tmp_path / "patch").summary
    page = MarkdownIt().render(summary)
    assert "<code>Trialforge-Score: 0 &lt;img src=x&gt; `` @all [a](b) \\x1b[2J --- " in page
    assert not any(markup in page for markup in ("<img", "<a ", "<hr", "\x1b"))


def test_an_uncertified_self_reported_head_says_so_everywhere():
    story = Story()
    story.tell(events.TaskSet(name="toy", metric="loss", direction="minimize", self_reported=True))
    story.trial("tuner", "Halve it.", [2.0], "keep")
    assert "Trialforge-Score: 2 (self-reported)" in export_steps(story.state)[-1].message
    summary = export_summary(story.state)
    assert summary.startswith("**Not certified.**")
    assert "best seen 2 (self-reported)" in summary


@pytest.mark.parametrize("choices", [{}, {"output": "a", "patch": "b"}])
def test_an_export_takes_exactly_one_form(choices):
    with pytest.raises(BadInput, match="exactly one"):
        api.export("toy", **choices)


def test_a_branch_needs_the_commit_that_the_campaign_started_from(known, tmp_path):
    moved = shutil.move(known.project / ".git", tmp_path / "moved")
    try:
        with pytest.raises(BadInput, match="no longer finds"):
            api.export("toy", branch="gone")
    finally:
        shutil.move(moved, known.project / ".git")


def test_a_recipe_outside_git_or_a_fork_has_no_branch(tmp_path):
    task = toy_task(tmp_path, [setting(A=1)])
    run_in_threads(task, trials=1, certify=False)
    with pytest.raises(BadInput, match="in no git repository"):
        api.export("toy", branch="better")
    api.fork("toy", 0, "forked")
    with pytest.raises(BadInput, match="no baseline yet"):
        api.export("forked", branch="better")
    run_in_threads(task, campaign="forked", trials=1, certify=False)
    with pytest.raises(BadInput, match="starts from trial 0 of toy"):
        api.export("forked", branch="better")


def test_an_imported_campaign_has_no_code_and_no_briefs(tmp_path):
    (tmp_path / "results.tsv").write_text(AUTORESEARCH)
    api.import_log(tmp_path / "results.tsv", "old")
    with pytest.raises(BadInput, match="imported"):
        api.export("old", output=tmp_path / "head")
    with pytest.raises(BadInput, match="no records"):
        dump("old", records=tmp_path / "records.jsonl")
    assert [path.name for path in tmp_path.iterdir()] == ["results.tsv"]


def test_a_dump_has_every_table_and_overwrites_nothing(known, tmp_path):
    output = tmp_path / "it's data"
    dump("toy", output=output)
    for table in set(table_names()) - {"audits", "findings"}:
        stored = duckdb.read_parquet(str(output / f"{table}.parquet"))
        rows = api.query(f"from {table} where campaign = 'toy'")
        columns = [row["column_name"] for row in api.query(f"describe {table}")]
        assert (stored.columns, len(stored)) == (columns, len(rows))
    with pytest.raises(BadInput, match="not an empty folder"):
        dump("toy", output=output)


def test_records_join_a_proposals_calls_and_hold_only_the_searchs_scores(known, tmp_path):
    dump("toy", records=tmp_path / "records.jsonl")
    records = [json.loads(line) for line in (tmp_path / "records.jsonl").read_text().splitlines()]
    outcomes = [(each["trial"], each["outcome"]["status"], each["outcome"]["gain"]) for each in records]
    assert outcomes == [(1, "keep", 3), (2, "discard", -4), (3, "failed", None)]
    repaired = records[1]
    assert "Lower the loss." in repaired["brief"]
    first, second = repaired["turns"]
    assert first == {"told": None, "reply": "Let me think."}
    assert second["told"].startswith("[user]")
    assert "+C = 9" in repaired["proposal"]["diff"]
    assert set(repaired["outcome"]) == {
        *("status", "failure_label", "score", "gain", "feedback", "won", "self_reported")
    }
