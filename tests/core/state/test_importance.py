from tests.support.lineages import Story
from trialforge.state.importance import importances


def test_the_setting_that_moves_the_score_comes_first_however_large_its_values():
    story = Story()
    trials = [
        story.state.trials[story.trial("tuner", scores=[n])].model_copy(
            update={"parameters": {"IDLE": n * 7 % 3, "TOKENS": 10**20 + n}}
        )
        for n in range(12)
    ]
    first, second = importances(trials)
    assert first.name == "TOKENS" and first.share > 0.8 > 0.1 > second.share
