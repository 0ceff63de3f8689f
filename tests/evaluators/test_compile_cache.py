import pytest

from tests.support.tasks.toy import column, run_in_threads, setting, toy_task

COMPILE = """
mkdir -p "$TORCHINDUCTOR_CACHE_DIR"; echo "found: $(ls "$TORCHINDUCTOR_CACHE_DIR" | xargs)."
touch "$TORCHINDUCTOR_CACHE_DIR/$(sed -n 's/^A = /kernel/p' train.py)"
python -S train.py > /dev/null
"""
PREDICT = 'ls "$TRIAL_CACHE"; touch "$TRIAL_CACHE/inputs"; cp "$TRIAL_ARTIFACTS/loss" "$TRIAL_OUTPUT"'


@pytest.mark.service
@pytest.mark.parametrize(("sandbox", "needs"), [("bubblewrap", "bubblewrap"), ("docker", "docker_host")])
def test_every_run_starts_from_the_baselines_cache_and_none_writes_to_it(tmp_path, request, sandbox, needs):
    request.getfixturevalue(needs)
    stages = {
        "run": {"command": COMPILE + 'test ! -e "$TRIAL_CACHE/inputs"'},
        "predict": {"command": PREDICT},
    }
    task = toy_task(tmp_path, [setting(A=4), setting(A=3)], stages=stages, compile_cache=True)
    for _ in range(2):
        run_in_threads(task, trials=1, certify=False, sandbox=sandbox)
    assert column("status") == ["baseline", "keep", "keep"]
    assert column("log_tail", "evaluations") == ["found: kernel5."] * 3


def test_the_warm_up_counts_as_evaluator_time_once_and_is_not_scored(tmp_path):
    count = tmp_path / "count"
    slow_when_cold = f'echo >> {count}; [ -e "$TRIAL_CACHE/it" ] || {{ touch "$TRIAL_CACHE/it"; sleep 60; }}'
    stages = {"run": {"command": f"{slow_when_cold}; python -S train.py", "timeout": 1.5}}
    task = toy_task(tmp_path / "task", stages=stages, jitter=1, compile_cache=True)
    run_in_threads(task, trials=0, slots=2)
    assert len(count.read_text()) == 4
    assert column("failure_label", "evaluations") == [None] * 3
    assert sum(column("evaluator_seconds - run_seconds >= 1.5", "evaluations")) == 1
