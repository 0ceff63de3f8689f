import pytest
import yaml

from tests.support.services.scripted_model import ScriptedModel, error
from tests.support.tasks.toy import cli, cli_json, run_in_threads, toy_task
from trialforge import api


def check(task, **options):
    return api.check(task, sandbox="process", **options)


def warned(checked, words):
    return any(words in warning for warning in checked.warnings)


def sealed(folder):
    for split in ("dev", "test"):
        (folder / split).mkdir(parents=True)
        (folder / split / "labels").write_text(f"the {split} answers")
    return {"data": {"dev": "dev", "test": "test"}}


def append(path, text):
    path.write_text(path.read_text() + text)


@pytest.mark.service
def test_a_sound_task_is_measured_and_nothing_is_left(tmp_path, home):
    stages = {"score": sealed(tmp_path), "smoke": {"command": "true"}}
    task = toy_task(tmp_path, jitter=0.1, stages=stages, gates={"loss": "<= 20"}, budget={"trials": 7})
    checked = cli_json("check", task, "--sandbox", "process")
    unconfined, no_parts = checked["warnings"]
    assert checked["ready"] and "plain processes" in unconfined and "`parts`" in no_parts
    baseline, limits = checked["baseline"], {row["name"]: row for row in checked["limits"]}
    assert len(set(baseline["scores"])) == 3 and 0 < baseline["noise"] < 1
    assert limits["gates.loss"]["headroom"] == pytest.approx(20 - baseline["score"])
    assert limits["run.timeout"]["limit"] == 60 and limits["smoke.timeout"]["measured"] > 0
    assert yaml.safe_load(checked["suggested_gates"])["gates"].keys() == {"loss", "run_seconds"}
    assert checked["specialists"][0]["constants"] == ["A", "B", "C"]
    assert (checked["night"]["trials"], checked["night"]["most_cost_usd"]) == (7, 0)
    assert {path.suffix for path in home.rglob("*") if path.is_file()} == {".json", ".lock"}


@pytest.mark.service
def test_a_campaign_of_the_same_name_is_untouched_and_prepared_data_is_reused(tmp_path, home):
    task = toy_task(tmp_path, [], prepare={"command": "echo ran >> count"})
    run_in_threads(task, trials=0, certify=False)
    before = {path: path.read_bytes() for path in (home / "campaigns").rglob("*") if path.is_file()}
    append(tmp_path / "recipe/train.py", "D = 1\n")
    assert check(task).ready
    assert before == {path: path.read_bytes() for path in (home / "campaigns").rglob("*") if path.is_file()}
    assert (tmp_path / "count").read_text() == "ran\n"


@pytest.mark.service
def test_the_real_state_folder_is_hidden_from_the_stages(tmp_path, bubblewrap):
    (tmp_path / "shown/state").mkdir(parents=True)
    for name in ("shown/open", "shown/state/secret"):
        (tmp_path / name).write_text("x")
    command = f"cd {tmp_path}/shown && test -e open && ! test -e state/secret && cd - && python -S train.py"
    task = toy_task(tmp_path, [], mounts=["shown"], stages={"run": {"command": command}})
    assert api.check(task, sandbox="bubblewrap", home=tmp_path / "shown/state").failures == ()


@pytest.mark.service
def test_a_recipe_that_needs_cuda_fails_with_status_1(tmp_path):
    task = toy_task(tmp_path, [])
    append(tmp_path / "recipe/train.py", "DEVICE = 'cuda'\nraise SystemExit('no driver')\n")
    done = cli("check", task, "--sandbox", "process", status=1)
    assert "not ready" in done.stdout
    assert "train.py asks for CUDA" in done.stderr and "no driver" in done.stderr


def test_a_fallback_to_the_cpu_is_only_a_warning(tmp_path):
    task = toy_task(tmp_path, [])
    append(tmp_path / "recipe/train.py", "device = lambda: 'cuda' if torch.cuda.is_available() else 'cpu'\n")
    checked = check(task)
    assert checked.ready and warned(checked, "ran on the CPU")


@pytest.mark.parametrize("gpus", [None, "99"])
def test_a_gpu_that_is_not_there_fails_before_the_baseline(tmp_path, monkeypatch, gpus):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    checked = check(toy_task(tmp_path, [], stages={"run": {"gpus": 1}}), gpus=gpus)
    assert checked.baseline is None and "CUDA" in checked.failures[0]


@pytest.mark.parametrize(("seed", "words"), [("7", "never vary"), ("os.urandom(8)", "reads TRIAL_SEED")])
def test_an_ignored_seed_is_a_warning(tmp_path, seed, words):
    task, script = toy_task(tmp_path, [], jitter=1, seeds={"baseline": 2}), tmp_path / "recipe/train.py"
    script.write_text(script.read_text().replace("os.environ['TRIAL_SEED']", seed))
    assert warned(check(task), words)


def test_copies_of_the_answers_are_found_by_their_content(tmp_path):
    stages = {"score": sealed(tmp_path), "run": {"data": "train"}}
    task = toy_task(tmp_path, [], stages=stages, mounts=["cache", "dev"])
    for name in ("recipe/notes", "train/extra", "cache/old"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("the test answers")
    (tmp_path / "train/other").write_text("the best answers")
    (warning,) = [warning for warning in check(task).warnings if "same content" in warning]
    assert warning.count("same content") == 3
    assert all(name in warning for name in ("notes in the recipe", "train/extra", "cache/old"))


def test_answers_that_are_also_the_training_data_are_exposed(tmp_path):
    sealed(tmp_path)
    checked = check(toy_task(tmp_path, [], stages={"score": {"data": "dev"}, "run": {"data": "dev"}}))
    assert warned(checked, "in the run stage's data") and warned(checked, "Nothing is sealed")


@pytest.mark.parametrize(("empty_loss", "warns"), [(0, True), (15, True), (99, False)])
def test_an_empty_output_that_scores_as_well_is_a_warning(tmp_path, empty_loss, warns):
    score = f'printf \'{{"loss": %s}}\' "$(cat $TRIAL_ARTIFACTS/loss || echo {empty_loss})"'
    assert (
        warned(check(toy_task(tmp_path, [], stages={"score": {"command": score}})), "empty output") == warns
    )


def test_self_reported_scores_are_a_warning_and_an_unknown_price_is_not_free(tmp_path):
    stages = {"run": {"command": "echo loss 1"}, "score": {"pattern": r"loss (\S+)"}}
    checked = check(toy_task(tmp_path, [], stages=stages, budget={"time": "1h", "total": {"trials": 3}}))
    assert warned(checked, "self-reported")
    assert (checked.night.trials, checked.night.most_cost_usd, checked.night.unpriced) == (
        3,
        None,
        ("script",),
    )


@pytest.mark.service
def test_each_model_is_asked_once_and_its_price_bounds_the_night(tmp_path):
    with ScriptedModel(["OK"]) as server:
        llm = {
            "kind": "llm",
            "base_url": server.url,
            "price": {"input": 1, "output": 5},
            "max_tokens": 100_000,
        }
        team = [llm | {"name": "a"}, llm | {"name": "b", "editable": ["model.py"]}]
        checked = check(toy_task(tmp_path, specialists=team, budget={"trials": 10}), model="scripted")
    assert [request.body["max_tokens"] for request in server.requests] == [16]
    assert [(specialist.answers, specialist.editable) for specialist in checked.specialists] == [
        (True, ("train.py",)),
        (True, ()),
    ]
    assert (checked.night.least_cost_usd, checked.night.most_cost_usd) == pytest.approx((0.02, 5))
    assert checked.ready and warned(checked, "Specialist b may edit none")


@pytest.mark.parametrize(
    ("reply", "words"),
    [(error(401, "bad key"), "refused the key"), (error(503, "down"), "HTTP 503"), ("OK", "reports none")],
)
@pytest.mark.service
def test_a_model_that_would_end_the_night_fails_the_check(tmp_path, reply, words):
    with ScriptedModel([reply]) as server:
        team = [{"name": "a", "kind": "llm", "base_url": server.url, "model": "scripted", "patience": 0.01}]
        checked = check(toy_task(tmp_path, specialists=team, budget={"cost": 5}))
    assert words in checked.failures[0] and checked.baseline.score == 15
