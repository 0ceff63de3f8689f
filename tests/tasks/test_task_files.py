import pytest

from trialforge.agents.constants.find import find_constants
from trialforge.config.load import bundled_tasks, load_task
from trialforge.policy import BUILT_IN


@pytest.mark.parametrize("name", bundled_tasks())
def test_the_tuner_has_a_range_around_each_constant_that_it_does_not_skip(name, home):
    task = load_task(name, home).task
    (tuner,) = (specialist for specialist in task.specialists if specialist.kind == "tuner")
    recipe = BUILT_IN["widen"].parent if name == "policy" else task.recipe  # `prepare` copies it from there
    values = {constant.name: constant.value for constant in find_constants(recipe, lambda path: True)}
    assert values.keys() == {*tuner.ranges, *tuner.skip}
    for constant, span in tuner.ranges.items():
        assert values[constant] in span.choices if span.choices else span.low <= values[constant] <= span.high


@pytest.mark.parametrize("name", ["pretrain", "speedrun"])
def test_a_cuda_profile_is_the_same_task_on_a_gpu(name, home):
    small, large = load_task(name, home).task, load_task(f"{name}/cuda", home).task
    assert (small.stages.run.gpus, large.stages.run.gpus) == (0, 1)
    assert small.name != large.name
    for key in ("recipe", "metric", "gates", "specialists", "knowledge"):
        assert getattr(small, key) == getattr(large, key)
