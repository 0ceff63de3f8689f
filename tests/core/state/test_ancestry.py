import pytest

from tests.support.lineages import Story
from trialforge.lesson_records import Claim
from trialforge.records import Proposal
from trialforge.state.ancestry import edits_in
from trialforge.state.lesson_check import makes_change, outcome_of


def grown(story, status, score=1.0, kind="proposal", **links):
    number = story.start("someone", kind, **links)
    story.propose(number, Proposal(hypothesis=""))
    story.measure(number, score=score)
    story.decide(number, status)
    return number


def test_a_merge_from_another_line_brings_its_edits_and_undoes_what_it_lacks():
    story = Story()
    line, displaced = grown(story, "discard"), grown(story, "keep")
    winner, later = grown(story, "discard", parent=line), grown(story, "keep")
    merge = grown(story, "keep", kind="merge", merged_from=winner)
    assert edits_in(story.state.trials, later, {}) == {displaced, later}
    assert edits_in(story.state.trials, merge, {}) == {line, later, merge}


def test_an_older_line_brings_a_dropped_edit_back():
    story = Story()
    keep, line = grown(story, "keep"), grown(story, "discard")
    ablation = grown(story, "keep", kind="ablation")
    back = grown(story, "keep", parent=line)
    assert edits_in(story.state.trials, ablation, {ablation: keep}) == set()
    assert edits_in(story.state.trials, back, {ablation: keep}) == {keep, line, back}


@pytest.mark.parametrize(("score", "outcome"), [(9, "better"), (14, None)])
def test_a_win_off_the_head_is_better_only_if_it_beats_its_parent(score, outcome):
    story = Story(baseline=[15])
    child = grown(story, "keep", score, parent=grown(story, "discard", 10))
    assert outcome_of(story.state.trials[child], story.state.trials) == outcome


@pytest.mark.parametrize(
    ("old", "new"), [("4096", "8 * 1024"), ("1000", "2**12"), ("3e-4", "0.001"), ("-1", "0")]
)
def test_a_claim_about_a_number_goes_by_its_value(old, new):
    def holds(change):
        claim = Claim(text="", subject="N", change=change, outcome="better", trials=(1,))
        return makes_change(f"-N = {old}\n+N = {new}\n", claim)

    assert holds("raise") and not holds("lower")
